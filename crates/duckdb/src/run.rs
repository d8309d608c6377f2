//! One execution of a scan, drained by DuckDB's threads a chunk at a time.

use std::sync::Arc;

use arrow::array::RecordBatch;
use pennon_format::Result;
use pennon_scan::aggregate::{Aggregation, Aggregator};
use pennon_scan::{Plan, Queue, Scan, Worker};

use crate::host::{CHUNK_ROWS, Context};
use crate::vector::{Chunk, Route, fill};

pub struct Run {
    pub queue: Arc<Queue>,
    routes: Arc<[Route]>,
    aggregation: Option<Arc<Aggregation>>,
}

impl Run {
    pub fn start(
        scan: Scan,
        routes: Vec<Route>,
        aggregation: Option<Arc<Aggregation>>,
        threads: usize,
    ) -> Result<Self> {
        let meter = Arc::default();
        Ok(Self {
            queue: Queue::new(Arc::new(Plan::new(scan, threads, &meter)?), &meter),
            routes: routes.into(),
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
        Cursor {
            producer,
            routes: self.routes.clone(),
            batch: None,
            given: 0,
            morsel: 0,
        }
    }
}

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
}

/// One thread's place in a run.
pub struct Cursor {
    producer: Producer,
    routes: Arc<[Route]>,
    batch: Option<RecordBatch>,
    given: usize,
    /// Where the last rows came from. DuckDB puts chunks back in order by this.
    pub morsel: usize,
}

impl Cursor {
    pub fn next(&mut self, context: Context, chunk: Chunk) -> Result<Step> {
        if self
            .batch
            .as_ref()
            .is_none_or(|batch| self.given == batch.num_rows())
        {
            // Dropped first, so that the next batch can take its memory.
            (self.batch, self.given) = (None, 0);
            if !self.advance()? {
                return Ok(Step::Finished);
            }
        }
        let Some(batch) = self.batch.as_ref().filter(|batch| batch.num_rows() > 0) else {
            return Ok(Step::Paused);
        };
        let rows = (batch.num_rows() - self.given).min(CHUNK_ROWS);
        fill(
            context,
            chunk,
            &self.routes,
            batch.columns(),
            self.given,
            rows,
        )?;
        self.given += rows;
        Ok(Step::Rows)
    }

    /// Gets the next batch or the next morsel. False if there is neither.
    fn advance(&mut self) -> Result<bool> {
        self.batch = match &mut self.producer {
            Producer::Rows(worker) => worker.next_in_morsel()?,
            Producer::Partials(aggregator) => aggregator.next().transpose()?,
        };
        Ok(match &mut self.producer {
            Producer::Rows(worker) if self.batch.is_none() => {
                worker.claim().map(|morsel| self.morsel = morsel).is_some()
            }
            _ => self.batch.is_some(),
        })
    }
}
