//! Reads several morsels at once, and gives their rows in stored order.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::projection::Projector;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use futures::stream::BoxStream;
use pennon_scan::{Queue, Window, Worker};
use tokio::sync::{Semaphore, mpsc};

use super::stream_of;

/// How many bytes of rows a morsel may have ready before its turn comes.
const AHEAD_BYTES: usize = 32 << 20;

type Batches = BoxStream<'static, Result<RecordBatch>>;

struct Ordered {
    queue: Arc<Queue>,
    projector: Option<Arc<Projector>>,
    running: VecDeque<Batches>,
    /// How many morsels may run at once. Under a limit it starts at one and doubles, since later
    /// morsels may not be needed.
    width: usize,
    window: Window,
}

pub(super) fn stream(
    queue: Arc<Queue>,
    projector: Option<Arc<Projector>>,
    schema: SchemaRef,
) -> SendableRecordBatchStream {
    let window = queue.plan.window_left;
    let width = if window.fetch.is_some() {
        1
    } else {
        queue.plan.workers()
    };
    let ordered = Ordered {
        queue,
        projector,
        running: VecDeque::new(),
        width,
        window,
    };
    let next = async |mut ordered: Ordered| Ok(ordered.next().await?.map(|batch| (batch, ordered)));
    Box::pin(RecordBatchStreamAdapter::new(
        schema,
        futures::stream::try_unfold(ordered, next),
    ))
}

impl Ordered {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.window.fetch != Some(0) {
            while let Some(morsel) = (self.running.len() < self.width)
                .then(|| self.start_morsel())
                .flatten()
            {
                self.running.push_back(morsel);
            }
            let Some(first) = self.running.front_mut() else {
                break;
            };
            let Some(batch) = first.next().await.transpose()? else {
                self.running.pop_front();
                self.width = (self.width * 2).min(self.queue.plan.workers());
                tokio::task::coop::consume_budget().await;
                continue;
            };
            let skipped = self.window.skip.min(batch.num_rows());
            let taken = (batch.num_rows() - skipped).min(self.window.fetch.unwrap_or(usize::MAX));
            self.window = Window {
                skip: self.window.skip - skipped,
                fetch: self.window.fetch.map(|fetch| fetch - taken),
            };
            if taken > 0 {
                return Ok(Some(batch.slice(skipped, taken)));
            }
        }
        Ok(None)
    }

    fn start_morsel(&self) -> Option<Batches> {
        let mut worker = Worker::new(&self.queue);
        let projector = self.projector.clone();
        worker.claim()?;
        let batches = stream_of(
            self.queue.schema(),
            std::iter::from_fn(move || worker.next_in_morsel().transpose()),
        );
        let project = move |batch: Result<_>| {
            projector
                .iter()
                .try_fold(batch?, |batch, projector| projector.project_batch(&batch))
        };
        let batches = batches.map(project).boxed();
        Some(if self.width == 1 {
            batches
        } else {
            ahead(batches)
        })
    }
}

/// Computes the batches in a task of their own, which ends when the stream is dropped.
fn ahead(mut batches: Batches) -> Batches {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let room = Arc::new(Semaphore::new(AHEAD_BYTES));
    let task = SpawnedTask::spawn(async move {
        while let Some(batch) = batches.next().await {
            let bytes = batch
                .as_ref()
                .map_or(0, RecordBatch::get_array_memory_size)
                .min(AHEAD_BYTES);
            let _ = sender.send((batch, room.clone().acquire_many_owned(bytes as u32).await));
        }
    });
    let received = futures::stream::poll_fn(move |context| receiver.poll_recv(context))
        .map(|(batch, _)| batch);
    let failure = futures::stream::once(task.join_unwind()).filter_map(async |joined| joined.err());
    received
        .chain(failure.map(|error| Err(DataFusionError::ExecutionJoin(Box::new(error)))))
        .boxed()
}
