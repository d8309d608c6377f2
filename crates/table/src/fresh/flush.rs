//! Turns the tail of a log into generations. A flush reads the entries back from storage, so a
//! writer need keep no rows in memory.

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::compute::take_record_batch;
use pennon_format::mem_wal::{GenerationWriter, Listed, Lock, Shard, ShardManifest, Tier};
use pennon_format::{ErrorKind, Manifest, Result, Staging, Store};
use pennon_scan::zones::Recorder;

use super::layer::Columns;
use super::log::{Log, retire_dead_shards};
use super::settle;
use super::tail::{Run, Start, run_bytes};
use crate::write::retrying;
use crate::{Job, Snapshot, Stats, search};

/// An encoder takes batches whole, so larger ones would make larger pages.
const BATCH_ROWS: usize = 65_536;

/// What `flush` did.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Flush {
    /// The rows written to generations: the newest write of each key, deletions included.
    pub rows: u64,
    pub generations: u64,
    pub stats: Stats,
}

/// Takes the writers' lock, and then lists the tier's live shards. `None` if the version has no
/// tier.
fn lock_shards(manifest: &Manifest, job: &Job) -> Result<Option<(Lock, Vec<Shard>)>> {
    let store = &manifest.store;
    if Tier::of(manifest)?.is_none() {
        return Ok(None);
    }
    manifest.check_writable()?;
    let lock = job.lock(store)?;
    retire_dead_shards(store, false, job)?;
    let mut live = Vec::new();
    for shard in
        Tier::of(&*Manifest::latest(store)?)?.map_or(Ok(Vec::new()), |tier| tier.shards(store))?
    {
        let manifest = shard.latest()?;
        live.extend((manifest.version() > 0 && !manifest.is_retired()).then_some(shard));
    }
    Ok(Some((lock, live)))
}

/// Flushes every log that has rows. This fences a log's writer, unless it is on this machine.
pub fn flush(store: &Store, job: &Job) -> Result<Flush> {
    let mut logs = Vec::new();
    if let Some((lock, shards)) = lock_shards(&*settle(store, job)?, job)? {
        for shard in &shards {
            let log = Log::survey(shard, job)?;
            if log.found_bytes > 0 {
                logs.push(if log.is_ours(&lock) {
                    log
                } else {
                    Log::claim(shard, &lock, |_| {}, job)?
                });
            }
        }
    }
    let written = flush_logs(store, logs, true, job)?;
    let rows = written.iter().filter_map(|listed| listed.rows).sum();
    Ok(Flush {
        rows,
        generations: written.len() as u64,
        stats: job.stats(),
    })
}

/// Flushes the logs that this machine writes, and fences nobody.
pub(crate) fn flush_own(store: &Store, stores_masks: bool, job: &Job) -> Result<()> {
    let Some((lock, shards)) = lock_shards(&*settle(store, job)?, job)? else {
        return Ok(());
    };
    let owner = lock.owner();
    drop(lock);
    let mut logs = Vec::new();
    for shard in shards {
        logs.extend(Log::of_owner(shard, owner)?);
    }
    flush_logs(store, logs, stores_masks, job).map(drop)
}

/// Stops every writer of the tier, and flushes every log if `flushes` is set. This machine's
/// writers resume once the returned lock is dropped.
pub(crate) fn take_over(store: &Store, flushes: bool, job: &Job) -> Result<Option<Lock>> {
    let base = match settle(store, job) {
        Err(error) if !flushes && error.kind() == ErrorKind::Damaged => Manifest::latest(store)?,
        settled => settled?,
    };
    let Some((lock, shards)) = lock_shards(&base, job)? else {
        return Ok(None);
    };
    let claim = |shard| Log::claim(shard, &lock, |_| {}, job);
    match flushes {
        true => drop(flush_logs(
            store,
            shards.iter().map(claim).collect::<Result<_>>()?,
            false,
            job,
        )?),
        // The tier is about to be replaced, so damage in it is no reason to fail.
        false => shards.iter().for_each(|shard| drop(claim(shard))),
    }
    Ok(Some(lock))
}

fn flush_logs(store: &Store, logs: Vec<Log>, stores_masks: bool, job: &Job) -> Result<Vec<Listed>> {
    let mut written = Vec::new();
    for mut log in logs {
        let _span =
            tracing::info_span!("flush", dataset = store.root(), through = log.end).entered();
        written.extend(retrying(store, job, || attempt(store, &mut log, job))?);
    }
    if stores_masks && !written.is_empty() {
        // Errors are ignored: the rows are already flushed, and a mask or an index that is not
        // stored is computed when it is needed.
        let store_both = |snapshot: Arc<Snapshot>| {
            if let Some(fresh) = &snapshot.fresh {
                fresh.store_masks(|listed| written.contains(listed), job)?;
            }
            search::index_generations(&snapshot, job)
        };
        let _ = Snapshot::latest(store).and_then(store_both);
    }
    Ok(written)
}

/// Flushes up to the last entry that the log knows of. `None` if another flush got in between.
fn attempt(store: &Store, log: &mut Log, job: &Job) -> Result<Option<Vec<Listed>>> {
    log.refresh()?;
    let before = log.manifest.clone();
    let base = Manifest::latest(store)?;
    let Some(tier) = Tier::of(&base)?.filter(|_| log.unflushed_entries() > 0) else {
        return Ok(Some(Vec::new()));
    };
    let start = Start::of(&before, tier.watermark(&log.shard, &before)?);
    let mut generations = Generations::new(&log.shard, start.next_generation);
    let end = generations.write(&base, start, log.end, job);
    // Publish all the generations at once: Lance's log entries name their generation, and count as
    // flushed as soon as that number is taken.
    loop {
        log.refresh()?;
        if (
            log.manifest.flushed_through(),
            log.manifest.next_generation(),
        ) != (before.flushed_through(), before.next_generation())
        {
            return Ok(None);
        }
        if generations
            .publish(log.manifest.clone(), end.clone()?)?
            .is_some()
        {
            return Ok(Some(generations.written));
        }
    }
}

/// New generations of a shard. Their files are removed again unless they are published.
pub(super) struct Generations {
    shard: Shard,
    first_number: u64,
    written: Vec<Listed>,
    stagings: Vec<Staging>,
}

impl Generations {
    pub(super) fn new(shard: &Shard, first_number: u64) -> Self {
        Self {
            shard: shard.clone(),
            first_number,
            written: Vec::new(),
            stagings: Vec::new(),
        }
    }

    /// Writes the log's entries from `start` up to `last` as generations, and returns the position
    /// of the last entry read.
    pub(super) fn write(
        &mut self,
        base: &Arc<Manifest>,
        start: Start,
        last: u64,
        job: &Job,
    ) -> Result<u64> {
        let columns = Columns::of(base)?;
        let end = start.read(
            &self.shard,
            &columns.layout,
            last,
            run_bytes(&self.shard),
            |run| {
                for run in run.split_by_dictionaries(&columns.layout)? {
                    let listed = Listed::new(self.first_number + self.written.len() as u64);
                    let staging = Staging::new(&self.shard.store.child(&listed.folder));
                    self.written.push(Listed {
                        rows: Some(write_generation(&staging, &columns, &run, job)?),
                        ..listed
                    });
                    self.stagings.push(staging);
                }
                Ok(())
            },
        )?;
        if end < last {
            Err(self.shard.missing_entry(end + 1))
        } else {
            Ok(end)
        }
    }

    /// Publishes a shard manifest that lists these generations as holding the log up to `through`.
    /// `None` if the shard has a newer manifest than `latest`.
    pub(super) fn publish(
        &self,
        mut latest: ShardManifest,
        through: u64,
    ) -> Result<Option<ShardManifest>> {
        latest.flush(&self.written, through);
        let published = self.shard.publish(latest);
        if !matches!(published, Ok(None)) {
            self.stagings.iter().for_each(Staging::keep);
        }
        published
    }
}

/// Writes the newest row of each key, sorted by key so that zone maps can prune lookups. Without a
/// key, writes every row, oldest first. Returns the number of rows written.
fn write_generation(staging: &Staging, columns: &Columns, run: &Run, job: &Job) -> Result<u64> {
    let layout = &columns.layout;
    let mut order = run.newest_first().collect::<Vec<_>>();
    let keys = run.rows.project(&columns.table().key)?;
    if let Some(key) = &columns.key {
        let encoded = key.encode(keys.columns())?;
        let mut rows: Vec<_> = order
            .iter()
            .map(|&row| (encoded.row(row as usize), row))
            .collect();
        rows.sort_by_key(|(key, _)| *key);
        rows.dedup_by_key(|(key, _)| *key);
        order = rows.into_iter().map(|(_, row)| row).collect();
    } else {
        order.reverse();
    }
    let order = UInt32Array::from(order);
    let mut writer = GenerationWriter::create(staging, layout)?;
    let mut recorder = Recorder::new(&layout.schema);
    writer.admit(&run.rows)?;
    for start in (0..order.len()).step_by(BATCH_ROWS) {
        job.meter.check()?;
        let rows = take_record_batch(
            &run.rows,
            &order.slice(start, BATCH_ROWS.min(order.len() - start)),
        )?;
        recorder.record(&rows)?;
        writer.write(&rows)?;
    }
    let keys = arrow::compute::take_arrays(keys.columns(), &order, None)?;
    recorder.store(staging, &*writer.finish(&keys)?)?;
    Ok(order.len() as u64)
}
