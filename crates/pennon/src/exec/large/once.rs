//! Work that all partitions of an operator share, and work on all partitions of its input.

use std::sync::{Arc, Mutex};

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::{FutureExt, TryFutureExt};

use crate::statement::lock;

type Outcome<T> = Shared<BoxFuture<'static, Result<Arc<T>, Arc<DataFusionError>>>>;

/// A value that is computed once for a known number of users, and goes when they all drop it.
pub(super) struct Once<T>(Mutex<Option<(Outcome<T>, usize)>>);

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Send + Sync + 'static> Once<T> {
    /// Only the first user's `work` runs, when any of them first waits for it. It must not hold the
    /// owner of this value, or a cancelled query would leave both behind.
    pub(super) fn get<W: Future<Output = Result<T>> + Send + 'static>(
        &self,
        users: usize,
        work: W,
    ) -> impl Future<Output = Result<Arc<T>>> + use<T, W> {
        let mut state = lock(&self.0);
        let start = || (work.map_ok(Arc::new).map_err(Arc::new).boxed().shared(), 0);
        let (outcome, joined) = state.get_or_insert_with(start);
        let outcome = outcome.clone();
        *joined += 1;
        state.take_if(|(_, joined)| *joined >= users);
        outcome.map_err(DataFusionError::Shared)
    }
}

/// Runs each piece of work as a task of its own. They stop when one fails, or this is dropped.
pub(super) async fn in_tasks<T: Send + 'static>(
    work: impl Iterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    let tasks: Vec<_> = work.map(SpawnedTask::spawn).collect();
    let finish = async |task: SpawnedTask<Result<T>>| {
        let outcome = task.join_unwind().await;
        outcome.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
    };
    try_join_all(tasks.into_iter().map(finish)).await
}
