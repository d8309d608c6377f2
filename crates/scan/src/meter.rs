//! Counts what work costs, and carries the request to stop it.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pennon_format::{Error, ErrorKind, Result};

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
}

/// Adds up the counters of a statement, or of one part of it, and carries the request to stop.
#[derive(Debug, Default)]
pub struct Meter {
    /// The meter that this one is a part of.
    whole: Option<Arc<Meter>>,
    totals: Mutex<Totals>,
    interrupted: AtomicBool,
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
