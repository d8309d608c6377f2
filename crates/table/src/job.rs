//! The resources of one operation, and what it reports as it goes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use pennon_format::mem_wal::Lock;
use pennon_format::{Resources, Result, Share, Store};
use pennon_scan::index::Work;
use pennon_scan::{Meter, Plan, Queue, Scan};

/// The size of one buffer of an operation. An operation has a few.
const BUFFER: Share = Share {
    one_in: 8,
    most_bytes: 256 << 20,
};

/// How far a long operation has come, in rows.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    pub done: u64,
    /// Unknown for a stream.
    pub total: Option<u64>,
}

pub type OnProgress = Arc<dyn Fn(Progress) + Send + Sync>;

/// What a statement or an operation cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// Wall time.
    pub seconds: f64,
    /// The most workers that any one scan had.
    pub partitions: u64,
    /// Stored rows in which at least one column was decoded or tested.
    pub rows_scanned: u64,
    /// Data-file bytes fetched, or handed to a decoder from a mapping.
    pub bytes_read: u64,
    /// Zones that statistics ruled out.
    pub zones_skipped: u64,
    /// Fragments and generations whose data files were touched.
    pub sources_opened: u64,
    /// Values that went through the reference decoder.
    pub fallback_values: u64,
    /// How often a segment of an index gave a scan its candidate rows.
    pub index_searches: u64,
}

/// One operation's threads, memory, meter and callbacks.
#[derive(Clone)]
pub struct Job {
    pub threads: usize,
    pub resources: Arc<Resources>,
    pub meter: Arc<Meter>,
    pub on_progress: Option<OnProgress>,
    /// Whether each version that the job commits also indexes the rows that no index covers.
    pub(crate) covers_rows: bool,
    started: Instant,
}

impl Job {
    pub fn new(threads: usize, resources: &Arc<Resources>) -> Self {
        Self {
            threads: threads.max(1),
            resources: resources.clone(),
            meter: Arc::default(),
            on_progress: None,
            covers_rows: false,
            started: Instant::now(),
        }
    }

    /// Tells the user something, once however often the job comes across it.
    pub fn warn(&self, warning: &str) {
        self.meter.warn(warning);
    }

    /// Takes the lock that this machine's writers of a dataset share, waiting if need be.
    pub(crate) fn lock(&self, store: &Store) -> Result<Lock> {
        Lock::take(store, &|| self.meter.check(), &|warning| self.warn(warning))
    }

    pub fn stats(&self) -> Stats {
        let counters = self.meter.counters();
        Stats {
            seconds: self.started.elapsed().as_secs_f64(),
            partitions: counters.partitions,
            rows_scanned: counters.rows_scanned,
            bytes_read: counters.bytes_read,
            zones_skipped: counters.zones_skipped,
            sources_opened: counters.sources_opened,
            fallback_values: counters.fallback_values,
            index_searches: counters.index_searches,
        }
    }

    pub fn buffer_bytes(&self) -> usize {
        self.resources.share(BUFFER).max(1 << 20)
    }

    pub(crate) fn queue(&self, scan: Scan) -> Result<Arc<Queue>> {
        Ok(Queue::new(
            Arc::new(Plan::new(scan, self.threads, &self.meter)?),
            &self.meter,
        ))
    }

    /// What building or checking an index may use. `count` is told of the rows that are done.
    pub(crate) fn work<'a>(&'a self, count: &'a (dyn Fn(usize) -> Result<()> + Sync)) -> Work<'a> {
        Work {
            threads: self.threads,
            buffer_bytes: self.buffer_bytes(),
            meter: &self.meter,
            count,
        }
    }

    pub(crate) fn tally(&self, total: Option<u64>) -> Tally<'_> {
        Tally {
            job: self,
            done: AtomicU64::new(0),
            total,
        }
    }
}

/// Counts the rows that a job has processed, and reports its progress.
pub(crate) struct Tally<'a> {
    job: &'a Job,
    done: AtomicU64,
    total: Option<u64>,
}

impl Tally<'_> {
    /// Reports more rows as done. Fails once the job has been asked to stop.
    pub(crate) fn add(&self, rows: usize) -> Result<()> {
        let done = self.done.fetch_add(rows as u64, Ordering::Relaxed) + rows as u64;
        self.job.on_progress.iter().for_each(|report| {
            report(Progress {
                done,
                total: self.total,
            })
        });
        self.job.meter.check()
    }
}
