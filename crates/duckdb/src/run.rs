//! One execution of a scan, drained by DuckDB's threads a chunk at a time.

use std::sync::Arc;

use arrow::array::RecordBatch;
use pennon_format::Result;
use pennon_scan::aggregate::{Aggregation, Aggregator};
use pennon_scan::{Plan, Queue, Scan, Worker};
use pennon_table::Hits;

use crate::host::{CHUNK_ROWS, Context};
use crate::vector::{Conversion, RawChunk, fill};

/// What all the threads of a scan share.
pub struct Run {
    pub queue: Arc<Queue>,
    conversions: Arc<[Conversion]>,
    aggregation: Option<Arc<Aggregation>>,
}

impl Run {
    pub fn start(
        scan: Scan,
        conversions: Vec<Conversion>,
        aggregation: Option<Arc<Aggregation>>,
        threads: usize,
    ) -> Result<Self> {
        let meter = Arc::default();
        let plan = Plan::new(scan, threads, &meter)?;
        let queue = Queue::new(Arc::new(plan), &meter);
        Ok(Self {
            queue,
            conversions: conversions.into(),
            aggregation,
        })
    }

    pub fn cursor(&self) -> Cursor {
        let producer = match &self.aggregation {
            Some(aggregation) => {
                Producer::Partials(Box::new(Aggregator::new(aggregation, &self.queue)))
            }
            None => Producer::Rows(Box::new(Worker::new(&self.queue))),
        };
        Cursor::new(producer, self.conversions.clone())
    }
}

/// What a cursor did with a chunk.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Step {
    Finished,
    Rows,
    /// There are no rows yet, and the host may check whether to go on.
    Paused,
}

enum Producer {
    Rows(Box<Worker>),
    Partials(Box<Aggregator>),
    Hits(Box<Hits>),
}

/// One thread's place in a run.
pub struct Cursor {
    producer: Producer,
    conversions: Arc<[Conversion]>,
    batch: Option<RecordBatch>,
    /// How many of the batch's rows DuckDB already has.
    offset: usize,
    /// Where the last rows came from. DuckDB puts chunks back in order by this.
    pub morsel: usize,
}

impl Cursor {
    fn new(producer: Producer, conversions: Arc<[Conversion]>) -> Self {
        Self {
            producer,
            conversions,
            batch: None,
            offset: 0,
            morsel: 0,
        }
    }

    pub fn of_hits(hits: Hits, conversions: Arc<[Conversion]>) -> Self {
        Self::new(Producer::Hits(Box::new(hits)), conversions)
    }

    /// Puts the next rows into the chunk, which stays empty unless this returns [`Step::Rows`].
    ///
    /// # Safety
    /// The chunk is live and empty, nothing else is using it, and it has the types that the run's
    /// conversions give.
    pub unsafe fn next(&mut self, context: Context, chunk: RawChunk) -> Result<Step> {
        if self
            .batch
            .as_ref()
            .is_none_or(|batch| self.offset == batch.num_rows())
        {
            // Dropped first, so that the next batch can take its memory.
            self.batch = None;
            self.offset = 0;
            if !self.advance()? {
                return Ok(Step::Finished);
            }
        }
        let Some(batch) = self.batch.as_ref().filter(|batch| batch.num_rows() > 0) else {
            return Ok(Step::Paused);
        };
        let rows = (batch.num_rows() - self.offset).min(CHUNK_ROWS);
        // SAFETY: the contracts are the same.
        unsafe {
            fill(
                context,
                chunk,
                &self.conversions,
                batch.columns(),
                self.offset,
                rows,
            )
        }?;
        self.offset += rows;
        Ok(Step::Rows)
    }

    /// Gets the next batch or the next morsel. False if there is neither.
    fn advance(&mut self) -> Result<bool> {
        match &mut self.producer {
            Producer::Rows(worker) => {
                self.batch = worker.next_in_morsel()?;
                if self.batch.is_none() {
                    let Some(morsel) = worker.claim() else {
                        return Ok(false);
                    };
                    self.morsel = morsel;
                }
                Ok(true)
            }
            Producer::Partials(aggregator) => {
                self.batch = aggregator.next().transpose()?;
                Ok(self.batch.is_some())
            }
            Producer::Hits(hits) => {
                self.batch = hits.next().transpose()?;
                Ok(self.batch.is_some())
            }
        }
    }
}
