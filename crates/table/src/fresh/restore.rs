//! Brings the tier in line with what another tool did to the base: a restore, or a shard begun anew
//! in a branch.
//!
//! After a restore the table is the restored version, so the unfolded writes from before it no
//! longer count. Readers leave them out. The next change *settles* the restore: it moves them to a
//! folder of their own, and then commits a version. So a restore matters only until a commit of
//! Pennon's follows it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use pennon_format::mem_wal::{Folded, Listed, Lock, Shard, ShardManifest, Tier, Uuid, Watermark};
use pennon_format::{Edit, Manifest, Restore, Result, Staging, Store, commit, if_found};

use super::flush::Generations;
use super::log::Log;
use super::set_aside;
use super::tail::Start;
use crate::Job;
use crate::write::retrying;

/// For each shard with a write under way, that write's first log position. Entries from there on
/// count as later than the restore.
pub(super) type InFlight = BTreeMap<Uuid, u64>;

/// The unfolded writes that a shard had at a restore.
pub(super) struct Cut {
    pub(super) generations: Vec<Listed>,
    /// The log entries that follow the generations, up to `end`.
    pub(super) start: Start,
    pub(super) end: u64,
}

impl Cut {
    /// `None` if the shard had no unfolded writes at the restore. Entries past `last` are ignored.
    pub(super) fn find(
        shard: &Shard,
        manifest: &ShardManifest,
        watermark: Watermark,
        restore: Restore,
        last: u64,
    ) -> Result<Option<Self>> {
        // Another tool's writer keeps writing through a restore, so only file times tell which of
        // its writes came first.
        let is_earlier = |time: SystemTime| manifest.writers_see_restores() || time <= restore.time;
        let mut then = manifest.clone();
        while !then.modified().is_some_and(is_earlier) {
            let Some(older) = if_found(shard.manifest(then.version().saturating_sub(1)))? else {
                return Ok(None);
            };
            then = older;
        }
        if then.is_retired() || watermark.generation >= then.next_generation() {
            return Ok(None);
        }
        let generations = then.generations_after(watermark.generation);
        let start = Start::of(&then, watermark);
        let mut end = start.after;
        while end < last
            && shard
                .entry_stamp(end + 1)?
                .is_some_and(|stamp| is_earlier(stamp.modified))
        {
            end += 1;
        }
        let mut has_rows = !generations.is_empty();
        if !has_rows {
            shard.replay(start.after, end, |_, entry| {
                has_rows |= entry.is_unflushed(start.next_generation);
                Ok(())
            })?;
        }
        Ok(has_rows.then_some(Self {
            generations,
            start,
            end,
        }))
    }

    /// Where the writes since the restore start. They are read from the log, since a generation may
    /// mix them with earlier ones.
    pub(super) fn rest(&self) -> Start {
        Start {
            after: self.end,
            next_generation: 0,
        }
    }
}

/// The restore that must be settled before anything is committed on top of this version.
pub(crate) fn pending_restore(base: &Manifest) -> Result<Option<Restore>> {
    if base.is_ours() || Tier::of(base)?.is_none() && Tier::folders(&base.store)?.is_empty() {
        return Ok(None);
    }
    base.unsettled_restore()
}

/// Whether a restore that is not settled yet hides any writes.
pub(super) fn hides_writes(base: &Manifest) -> Result<bool> {
    let Some(restore) = pending_restore(base)? else {
        return Ok(false);
    };
    for (shard, tier) in all_shards(base)? {
        let manifest = shard.latest()?;
        let watermark = watermark_in(tier.as_ref(), &shard, &manifest)?;
        if Cut::find(&shard, &manifest, watermark, restore, u64::MAX)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Settles any pending restore or restarted shard, and returns the latest version.
pub(crate) fn settle(store: &Store, job: &Job) -> Result<Arc<Manifest>> {
    let base = Manifest::latest(store)?;
    if pending_restore(&base)?.is_none() && restarted_shards(&base)?.is_empty() {
        return Ok(base);
    }
    base.check_writable()?;
    settle_with(store, &job.lock(store)?, &InFlight::new(), job)
}

pub(super) fn settle_with(
    store: &Store,
    lock: &Lock,
    in_flight: &InFlight,
    job: &Job,
) -> Result<Arc<Manifest>> {
    retrying(store, job, || {
        let base = Manifest::latest(store)?;
        let restarted = restarted_shards(&base)?;
        let restore = pending_restore(&base)?;
        if restore.is_none() && restarted.is_empty() {
            return Ok(Some(base));
        }
        if let Some(restore) = restore {
            for (shard, tier) in all_shards(&base)? {
                let last = in_flight.get(&shard.id).map_or(u64::MAX, |first| first - 1);
                if !settle_shard(&base, restore, &shard, tier.as_ref(), last, lock, job)? {
                    return Ok(None);
                }
            }
        }
        commit(
            &Staging::new(store),
            Some(&base),
            &Edit::Settle { restarted },
        )
    })
}

/// Sets aside a shard's writes from before the restore, and flushes the later ones into new
/// generations. False if another writer got in between. Each step is safe to repeat.
fn settle_shard(
    base: &Arc<Manifest>,
    restore: Restore,
    shard: &Shard,
    tier: Option<&Tier>,
    last: u64,
    lock: &Lock,
    job: &Job,
) -> Result<bool> {
    let unclaimed = shard.latest()?;
    let watermark = watermark_in(tier, shard, &unclaimed)?;
    if Cut::find(shard, &unclaimed, watermark, restore, last)?.is_none() {
        return Ok(true);
    }
    let is_live = tier.map_or(Ok(false), |tier| {
        tier.inherited(base, &unclaimed)
            .map(|is_inherited| !is_inherited)
    })?;
    let log = Log::claim(shard, lock, |_| {}, job)?;
    // Another machine may have settled the restore, and written since.
    if Manifest::latest(&base.store)?.unsettled_restore()? != Some(restore) {
        return Ok(false);
    }
    let Some(cut) = Cut::find(shard, &log.manifest, watermark, restore, last)? else {
        return Ok(true);
    };
    // Once an entry is flushed, a vacuum may remove it.
    let entry = shard.entry_stamp(cut.end)?.map(|stamp| stamp.modified);
    let written = entry.or(unclaimed.modified()).unwrap_or(restore.time);
    set_aside::copy(&base.store, restore, shard, &cut, written)?;

    let mut later = Generations::new(shard, log.manifest.next_generation());
    if is_live {
        later.write(base, cut.rest(), log.end, job)?;
    }
    let mut next = log.manifest;
    next.trim(u64::MAX);
    Ok(later.publish(next, log.end)?.is_some())
}

/// Every shard in every tier folder, each with the version's tier if that names its folder. A
/// restore can bring back a version that names no tier.
fn all_shards(base: &Manifest) -> Result<Vec<(Shard, Option<Tier>)>> {
    let named = Tier::of(base)?;
    let mut shards = Vec::new();
    for folder in Tier::folders(&base.store)? {
        let tier = named.as_ref().filter(|tier| tier.folder == folder);
        shards.extend(
            Shard::all_in(&base.store, &folder)?
                .into_iter()
                .map(|shard| (shard, tier.cloned())),
        );
    }
    Ok(shards)
}

fn watermark_in(tier: Option<&Tier>, shard: &Shard, manifest: &ShardManifest) -> Result<Watermark> {
    tier.map_or(Ok(Watermark::default()), |tier| {
        tier.watermark(shard, manifest)
    })
}

/// The shards that were begun anew. Their watermarks must be cleared before the new generation
/// numbers catch up with them.
fn restarted_shards(base: &Manifest) -> Result<Vec<Folded>> {
    let Some(tier) = Tier::of(base)?.filter(Tier::has_folded) else {
        return Ok(Vec::new());
    };
    let mut restarted = Vec::new();
    for shard in tier.shards(&base.store)? {
        let manifest = shard.latest()?;
        if tier.has_restarted(&shard, &manifest)? && shard.is_latest(&manifest)? {
            restarted.push(Folded {
                shard: shard.id,
                generation: None,
                entry: None,
            });
        }
    }
    Ok(restarted)
}

/// Runs an attempt on the latest version until it gives `Some`. A restore is settled first, since a
/// commit on top of it would hide it.
pub(crate) fn on_settled<T>(
    store: &Store,
    job: &Job,
    mut attempt: impl FnMut(&std::sync::Arc<Manifest>) -> Result<Option<T>>,
) -> Result<T> {
    retrying(store, job, || {
        let latest = Manifest::latest(store)?;
        match pending_restore(&latest)? {
            Some(_) => settle(store, job).map(|_| None),
            None => attempt(&latest),
        }
    })
}
