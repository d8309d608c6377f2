//! Turns the tail of a log into generations. It reads the entries back, so a writer keeps no rows in memory.

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::compute::take_record_batch;
use pennon_format::mem_wal::{GenerationWriter, Listed, Lock, Shard, Tier};
use pennon_format::{Manifest, Result, Staging, Store};
use pennon_scan::zones::Recorder;

use super::layer::Columns;
use super::log::{Log, retire_dead_shards};
use super::tail::{RUN_BYTES, Run, Start};
use crate::write::retrying;
use crate::{Job, Snapshot, Stats};

/// An encoder takes batches whole, so larger ones would make larger pages.
const BATCH_ROWS: usize = 65_536;

/// What `flush` did.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Flush {
    /// The newest write of each key, deletions included.
    pub rows: u64,
    pub generations: u64,
    pub stats: Stats,
}

/// The lock, and the shards of the tier as they are once it is held. `None` if there is no tier.
fn lock_shards(store: &Store, job: &Job) -> Result<Option<(Lock, Vec<Shard>)>> {
    let manifest = Manifest::latest(store)?;
    if Tier::of(&manifest)?.is_none() {
        return Ok(None);
    }
    manifest.check_writable()?;
    let lock = Lock::take(store, &|| job.meter.check())?;
    retire_dead_shards(store, false, job)?;
    let mut live = Vec::new();
    for shard in
        Tier::of(&*Manifest::latest(store)?)?.map_or(Ok(Vec::new()), |tier| tier.shards(store))?
    {
        live.extend((!shard.latest()?.is_retired()).then_some(shard));
    }
    Ok(Some((lock, live)))
}

/// Flushes every log that has rows, which fences its writer unless that is one of this machine's.
pub fn flush(store: &Store, job: &Job) -> Result<Flush> {
    let mut logs = Vec::new();
    if let Some((lock, shards)) = lock_shards(store, job)? {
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
    let Some((lock, shards)) = lock_shards(store, job)? else {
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

/// Stops every writer of the tier, and flushes every log. This machine's writers go on once the lock is dropped.
pub(crate) fn take_over(store: &Store, flushes: bool, job: &Job) -> Result<Option<Lock>> {
    let Some((lock, shards)) = lock_shards(store, job)? else {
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
        // A tier that is about to be replaced may as well be damaged.
        false => shards.iter().for_each(|shard| drop(claim(shard))),
    }
    Ok(Some(lock))
}

fn flush_logs(store: &Store, logs: Vec<Log>, stores_masks: bool, job: &Job) -> Result<Vec<Listed>> {
    let mut written = Vec::new();
    for mut log in logs {
        written.extend(retrying(store, job, || attempt(store, &mut log, job))?);
    }
    if stores_masks && !written.is_empty() {
        // The rows are flushed all the same, and a mask that is not stored is found when it is needed.
        let store_masks = |snapshot: Arc<Snapshot>| {
            snapshot
                .fresh
                .iter()
                .try_for_each(|fresh| fresh.store_masks(|listed| written.contains(listed), job))
        };
        let _ = Snapshot::latest(store).and_then(store_masks);
    }
    Ok(written)
}

/// Flushes up to the last entry that the log knows of. `None` if another flush got in between.
fn attempt(store: &Store, log: &mut Log, job: &Job) -> Result<Option<Vec<Listed>>> {
    log.refresh()?;
    let (shard, before, base) = (
        log.shard.clone(),
        log.manifest.clone(),
        Manifest::latest(store)?,
    );
    let Some(tier) = Tier::of(&base)?.filter(|_| log.unflushed_entries() > 0) else {
        return Ok(Some(Vec::new()));
    };
    let (columns, start) = (Columns::of(&base)?, Start::of(&shard, &before, &tier));
    let (mut written, mut stagings) = (Vec::new(), Vec::new());
    let end = start.read(
        &shard,
        &columns.layout,
        log.end,
        RUN_BYTES.min(job.buffer_bytes()),
        |run| {
            let listed = Listed::new(start.next_generation + written.len() as u64);
            let staging = Staging::new(&shard.store.child(&listed.folder));
            written.push(Listed {
                rows: Some(write_generation(&staging, &columns, &run, job)?),
                ..listed
            });
            stagings.push(staging);
            Ok(())
        },
    );
    // All at once: Lance's entries name their generation, and count as flushed as soon as that number is taken.
    loop {
        log.refresh()?;
        if (
            log.manifest.flushed_through(),
            log.manifest.next_generation(),
        ) != (before.flushed_through(), before.next_generation())
        {
            return Ok(None);
        }
        let (end, mut next) = (end.clone()?, log.manifest.clone());
        if end < log.end {
            return Err(shard.missing_entry(end + 1));
        }
        next.flush(&written, end);
        let published = shard.publish(next);
        if !matches!(published, Ok(None)) {
            stagings.iter().for_each(Staging::keep);
            return published.map(|_| Some(written));
        }
    }
}

/// Keeps the newest row of each key, in the order of the keys, which lets zone maps find one. Gives the count.
fn write_generation(staging: &Staging, columns: &Columns, run: &Run, job: &Job) -> Result<u64> {
    let (layout, mut order) = (&columns.layout, run.newest_first().collect::<Vec<_>>());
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
    let (mut writer, mut recorder) = (
        GenerationWriter::create(staging, layout)?,
        Recorder::new(&layout.schema),
    );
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
