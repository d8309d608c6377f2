//! What the parts of one statement share. It travels in the configuration of the statement's own
//! DataFusion state.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use datafusion::prelude::SessionConfig;
use pennon_format::Store;
use pennon_table::{Job, Snapshot};

use crate::Result;

/// Locks a mutex, ignoring poisoning.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Statement {
    pub(crate) job: Job,
    pub(crate) started: Instant,
    /// One for each dataset, however often the statement names it.
    snapshots: Mutex<HashMap<String, Arc<Snapshot>>>,
}

impl Statement {
    /// Attaches a new statement to a configuration. If `seen` is given, the statement reads that
    /// snapshot of its dataset instead of the latest.
    pub(crate) fn begin(config: &mut SessionConfig, job: &Job, seen: Option<&Arc<Snapshot>>) {
        let snapshots = seen
            .into_iter()
            .map(|seen| (seen.manifest.store.root().to_owned(), seen.clone()))
            .collect();
        let statement = Self {
            job: job.clone(),
            started: Instant::now(),
            snapshots: Mutex::new(snapshots),
        };
        config.set_extension(Arc::new(statement));
    }

    pub(crate) fn snapshot(
        &self,
        store: &Store,
        latest: impl FnOnce() -> Result<Arc<Snapshot>>,
    ) -> Result<Arc<Snapshot>> {
        let mut snapshots = lock(&self.snapshots);
        if let Some(known) = snapshots.get(store.root()) {
            return Ok(known.clone());
        }
        let snapshot = latest()?;
        snapshot
            .set_aside_warning()
            .iter()
            .for_each(|warning| self.job.warn(warning));
        snapshots.insert(store.root().to_owned(), snapshot.clone());
        Ok(snapshot)
    }
}
