//! Counts what work costs, and carries its warnings and the request to stop it.

use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use pennon_format::{ColumnReader, Error, ErrorKind, Result};

/// What some work has cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// The most workers that any one scan had.
    pub partitions: u64,
    /// Stored rows in which at least one column was decoded or tested.
    pub rows_scanned: u64,
    pub bytes_read: u64,
    pub zones_skipped: u64,
    pub sources_opened: u64,
    /// Values that Lance's own decoder read, instead of a fast one.
    pub fallback_values: u64,
    /// How often a segment of an index gave a scan its candidate rows.
    pub index_searches: u64,
}

pub type OnWarning = Arc<dyn Fn(&str) + Send + Sync>;

/// Passes each warning on once, however often the work comes across it.
struct Listener {
    report: OnWarning,
    heard: Mutex<HashSet<String>>,
}

impl fmt::Debug for Listener {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Listener")
    }
}

/// Adds up the counters of a statement, or of one part of it, and carries the request to stop.
#[derive(Debug, Default)]
pub struct Meter {
    /// The meter that this one is a part of.
    whole: Option<Arc<Meter>>,
    totals: Mutex<Totals>,
    interrupted: AtomicBool,
    listener: OnceLock<Listener>,
}

#[derive(Debug, Default)]
struct Totals {
    counters: Counters,
    opened: HashSet<u64>,
}

impl Meter {
    /// A meter whose counts also go to this one, and that stops when this one does.
    pub fn part(self: &Arc<Self>) -> Arc<Self> {
        Arc::new(Self {
            whole: Some(self.clone()),
            ..Self::default()
        })
    }

    fn totals(&self) -> MutexGuard<'_, Totals> {
        self.totals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_wholes(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |meter| meter.whole.as_deref())
    }

    pub fn add(&self, more: Counters) {
        for meter in self.with_wholes() {
            let total = &mut meter.totals().counters;
            total.partitions = total.partitions.max(more.partitions);
            total.rows_scanned += more.rows_scanned;
            total.bytes_read += more.bytes_read;
            total.zones_skipped += more.zones_skipped;
            total.sources_opened += more.sources_opened;
            total.fallback_values += more.fallback_values;
            total.index_searches += more.index_searches;
        }
    }

    /// Counts a source as opened, once for each distinct `source` hash.
    pub(crate) fn opened(&self, source: u64) {
        for meter in self.with_wholes() {
            let mut totals = meter.totals();
            totals.counters.sources_opened += u64::from(totals.opened.insert(source));
        }
    }

    pub fn counters(&self) -> Counters {
        self.totals().counters
    }

    /// Says where the warnings of this meter and of its parts go, unless that is settled.
    pub fn listen(&self, report: OnWarning) {
        let heard = Mutex::default();
        self.listener.get_or_init(|| Listener { report, heard });
    }

    /// Tells the user something, though nothing has failed.
    pub fn warn(&self, warning: &str) {
        for listener in self.with_wholes().filter_map(|meter| meter.listener.get()) {
            let mut heard = listener
                .heard
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            let is_new = heard.insert(warning.to_owned());
            drop(heard);
            if is_new {
                (listener.report)(warning);
            }
        }
    }

    /// Adds what a column's reader has cost since it was last asked.
    pub fn add_usage(&self, reader: &mut ColumnReader) {
        let usage = reader.take_usage();
        self.add(Counters {
            bytes_read: usage.bytes_read,
            fallback_values: usage.fallback_values,
            ..Counters::default()
        });
    }

    pub fn interrupt(&self) {
        self.interrupted.store(true, Ordering::Relaxed);
    }

    /// Fails once the work has been asked to stop.
    pub fn check(&self) -> Result<()> {
        if self
            .with_wholes()
            .any(|meter| meter.interrupted.load(Ordering::Relaxed))
        {
            Err(Error::new(ErrorKind::Interrupted, "interrupted"))
        } else {
            Ok(())
        }
    }
}
