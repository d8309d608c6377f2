//! A statement's result, and the task that computes it ahead of its reader.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use datafusion::execution::SendableRecordBatchStream;
use futures::{FutureExt, StreamExt};
use pennon_table::{Feed, Job};
use tokio::sync::{mpsc, oneshot};
use tracing::Instrument;

use crate::error::{from_engine, interrupted};
use crate::{Error, Result, Session, Stats};

/// The rows of a statement, batch by batch. Dropping it stops the work.
///
/// A write gives one row with its `count`. A statement such as `SET` has no columns.
pub struct Rows {
    schema: SchemaRef,
    /// `None` is sent after the last batch, so that a task that died is not taken to have finished.
    batches: mpsc::Receiver<Result<Option<RecordBatch>>>,
    job: Job,
    /// Each worker's address, and its part in the job.
    workers: Vec<(String, Job)>,
    finished: Option<Stats>,
    /// Keeps the threads running.
    _session: Session,
}

impl Rows {
    /// Runs `start` on the session's threads, whose stacks are large enough to plan any statement.
    pub(crate) fn spawn<
        Start: Future<Output = Result<SendableRecordBatchStream>> + Send + 'static,
    >(
        session: Session,
        job: Job,
        workers: Vec<(String, Job)>,
        start: Start,
    ) -> impl Future<Output = Result<Self>> + use<Start> {
        let (sender, batches) = mpsc::channel(2);
        let (started, schema) = oneshot::channel();
        let mut stop = session.0.stop.subscribe();
        let meter = job.meter.clone();
        let task = async move {
            // A write runs within `start`, and checks for interrupts itself, so that it never
            // commits after a failure has been reported.
            let stream = caught(start).await;
            let _ = started.send(
                stream
                    .as_ref()
                    .map(|stream| stream.schema())
                    .map_err(Error::clone),
            );
            let Ok(mut stream) = stream else { return };
            let forward = async {
                while let Some(batch) = stream.next().await.transpose().map_err(from_engine)? {
                    if batch.num_rows() > 0 && sender.send(Ok(Some(batch))).await.is_err() {
                        break;
                    }
                }
                Ok(None)
            };
            let stopped = async { while stop.changed().await.is_ok() && meter.check().is_ok() {} };
            let end = tokio::select! {
                biased;
                () = stopped => Err(interrupted()),
                () = sender.closed() => return,
                // Polled last, since busy work uses up the task's budget and would starve later
                // branches.
                end = caught(forward) => end,
            };
            drop(stream);
            let _ = sender.send(end).await;
        };
        session
            .0
            .engine
            .workers()
            .spawn(task.instrument(tracing::info_span!("statement")));
        async move {
            let schema = schema.await.unwrap_or_else(|_| Err(interrupted()))?;
            Ok(Self {
                schema,
                batches,
                job,
                workers,
                finished: None,
                _session: session,
            })
        }
    }

    /// The result's columns.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// What the statement has cost so far.
    pub fn stats(&self) -> Stats {
        let mut stats = self.finished.unwrap_or_else(|| self.job.stats());
        stats.partitions = stats.partitions.max(
            self.worker_stats()
                .iter()
                .map(|(_, part)| part.partitions)
                .sum(),
        );
        stats
    }

    /// On a cluster, each worker's address and its part of [`Self::stats`], which it reports after
    /// the last row.
    pub fn worker_stats(&self) -> Vec<(String, Stats)> {
        self.workers
            .iter()
            .map(|(address, part)| (address.clone(), part.stats()))
            .collect()
    }

    /// What the iterator would give next, for async code on any runtime. Dropping the future loses
    /// no rows.
    pub async fn next_batch(&mut self) -> Option<Result<RecordBatch>> {
        if self.finished.is_some() {
            return None;
        }
        let next = self
            .batches
            .recv()
            .await
            .unwrap_or_else(|| Err(interrupted()))
            .transpose();
        if !matches!(next, Some(Ok(_))) {
            self.finished = Some(self.job.stats());
        }
        next
    }

    /// The same rows, for whatever takes an Arrow reader, such as
    /// [`Source::batches`](crate::Source::batches).
    pub fn into_reader(self) -> impl RecordBatchReader + Send {
        let schema = self.schema();
        let batches =
            self.map(|batch| batch.map_err(|error| ArrowError::ExternalError(Box::new(error))));
        arrow::array::RecordBatchIterator::new(batches, schema)
    }

    pub(crate) fn into_feed(self) -> Feed<'static> {
        Feed::new(self.schema(), self)
    }

    /// A feed for a new table, with every column nullable: a query that happens to give no NULLs
    /// must not make the table forbid them.
    pub(crate) fn into_nullable_feed(self) -> Feed<'static> {
        let fields = self
            .schema
            .fields()
            .iter()
            .map(|field| field.as_ref().clone().with_nullable(true));
        let schema = Arc::new(Schema::new_with_metadata(
            fields.collect::<Vec<_>>(),
            self.schema.metadata().clone(),
        ));
        Feed::new(
            schema.clone(),
            self.map(move |batch| {
                Ok(RecordBatch::try_new(
                    schema.clone(),
                    batch?.columns().to_vec(),
                )?)
            }),
        )
    }
}

/// Blocks on a future. Unlike an executor's `block_on`, this may be called inside another executor.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Arc::new(Unpark(thread::current())).into();
    let mut future = std::pin::pin!(tokio::task::unconstrained(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Pending => thread::park(),
            Poll::Ready(output) => return output,
        }
    }
}

async fn caught<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .unwrap_or_else(|payload| Err(Error::from_panic(payload)))
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        block_on(self.next_batch())
    }
}
