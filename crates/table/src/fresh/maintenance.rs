//! Keeps the tier small while a writer writes, on one thread of its own.

use std::thread::JoinHandle;
use std::time::Duration;

use pennon_format::mem_wal::Tier;
use pennon_format::{Error, ErrorKind, Manifest, Result, Store};

use super::flush_own;
use super::key_set::BYTES_PER_KEY;
use crate::{Job, VacuumOptions, compact, vacuum};

/// A flush is due at this many entries or `FLUSH_BYTES`, since a new process reads every unflushed
/// entry before its first query, and holds their rows in memory.
const FLUSH_ENTRIES: u64 = 256;
const FLUSH_BYTES: usize = 16 << 20;
/// A writer waits for the background thread once its backlog is worth this many flushes.
const MOST_FLUSHES_AHEAD: u64 = 4;
/// A fold is due at this many generations, since every query opens them all.
const FOLD_GENERATIONS: usize = 8;
/// A fold is also due at this many rows, since it holds every generation's keys in memory.
const FOLD_ROWS: usize = 2 << 20;

/// The number and the total size of some unflushed entries.
#[derive(Clone, Copy, Default)]
pub(super) struct Backlog {
    entries: u64,
    bytes: usize,
}

impl Backlog {
    pub(super) fn add(&mut self, entries: u64, bytes: usize) {
        self.entries += entries;
        self.bytes += bytes;
    }
}

/// What a writer does in the background, beside flushing and compacting.
#[derive(Clone, Copy, Debug, Default)]
pub struct Upkeep {
    /// After each compaction, vacuum what is older than this.
    pub retention: Option<Duration>,
}

pub(super) struct Maintenance {
    store: Store,
    upkeep: Upkeep,
    flush_bytes: usize,
    /// What has been written since the last flush began.
    backlog: Backlog,
    running: Option<JoinHandle<Result<()>>>,
}

impl Maintenance {
    pub(super) fn new(store: &Store, upkeep: Upkeep, job: &Job) -> Self {
        let flush_bytes = FLUSH_BYTES.min(job.buffer_bytes() / MOST_FLUSHES_AHEAD as usize);
        Self {
            store: store.clone(),
            upkeep,
            flush_bytes,
            backlog: Backlog::default(),
            running: None,
        }
    }

    fn flushes_due(&self) -> u64 {
        (self.backlog.entries / FLUSH_ENTRIES).max((self.backlog.bytes / self.flush_bytes) as u64)
    }

    /// Called before a write, to wait if the backlog is too long. Reports a failure of the last
    /// round of maintenance.
    pub(super) fn hold_back(&mut self) -> Result<()> {
        let is_done = self.running.as_ref().is_some_and(JoinHandle::is_finished);
        if is_done || self.flushes_due() >= MOST_FLUSHES_AHEAD {
            self.finish()
        } else {
            Ok(())
        }
    }

    /// Called after a write, to start a round of maintenance if one is due.
    pub(super) fn note(&mut self, written: Backlog) {
        self.backlog.add(written.entries, written.bytes);
        if self.running.is_none() && self.flushes_due() > 0 {
            let (store, upkeep) = (self.store.clone(), self.upkeep);
            let job = Job::new(1, store.resources());
            // If no thread can be started, the next write tries again.
            self.running = std::thread::Builder::new()
                .name("pennon-upkeep".into())
                .spawn(move || maintain(&store, upkeep, &job))
                .ok();
            if self.running.is_some() {
                self.backlog = Backlog::default();
            }
        }
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        match self.running.take().map(JoinHandle::join) {
            // A conflict is no failure: the rival is doing the same work, or has fenced the writer.
            Some(Ok(Err(error))) if error.kind() != ErrorKind::Conflict => Err(Error::new(
                error.kind(),
                format!(
                    "acknowledged rows are safe, but flushing or compacting them failed: {error}"
                ),
            )),
            Some(Err(panic)) => Err(Error::from_panic(panic)),
            _ => Ok(()),
        }
    }
}

impl Drop for Maintenance {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

/// One round of maintenance: compacts if the tier is full, and otherwise just flushes.
fn maintain(store: &Store, upkeep: Upkeep, job: &Job) -> Result<()> {
    let Some(tier) = Tier::of(&*Manifest::latest(store)?)? else {
        return Ok(());
    };
    let mut generations = 0;
    let mut rows = 0_u64;
    for shard in tier.shards(store)? {
        let listed = shard
            .latest()?
            .generations_after(tier.recorded(shard.id).generation);
        generations = generations.max(listed.len());
        rows = listed
            .iter()
            .filter_map(|listed| listed.rows)
            .fold(rows, u64::saturating_add);
    }
    let is_full = generations + 1 >= FOLD_GENERATIONS
        || rows >= FOLD_ROWS.min(job.buffer_bytes() / BYTES_PER_KEY) as u64;
    if !is_full {
        return flush_own(store, true, job);
    }
    compact(store, job)?;
    if let Some(retention) = upkeep.retention {
        vacuum(store, &VacuumOptions::default().older_than(retention), job)?;
    }
    Ok(())
}
