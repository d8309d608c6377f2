//! The right to write to a shard, and appending to its log.
//!
//! As in Lance, a writer raises the shard's epoch and puts an empty entry where the last writer would write next. The
//! writers who share a [`Lock`] count as one, and carry on in each other's epoch.

use arrow::array::RecordBatch;
use pennon_format::mem_wal::{Entry, Layout, Lock, Shard, ShardManifest, Tier};
use pennon_format::{Error, ErrorKind, Manifest, Result, Store, if_found};

use crate::Job;
use crate::write::retrying;

pub(super) struct Log {
    pub(super) shard: Shard,
    pub(super) manifest: ShardManifest,
    /// The last entry that we know of.
    pub(super) end: u64,
    /// The size of the entries with rows that were unflushed when the log was opened.
    pub(super) found_bytes: usize,
    last_epoch: u64,
}

fn fenced(cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Conflict,
        format!(
            "this writer was fenced: {cause}; every write that was acknowledged before is kept"
        ),
    )
}

impl Log {
    /// Reads every unflushed entry, so that nothing is written on top of damage. It changes nothing.
    pub(super) fn survey(shard: &Shard, job: &Job) -> Result<Self> {
        retrying(&shard.store, job, || {
            let manifest = shard.latest()?;
            let (mut found_bytes, mut last_epoch) = (0, None);
            let end = shard.replay(manifest.flushed_through(), u64::MAX, |_, entry| {
                found_bytes += if entry.is_fence() { 0 } else { entry.bytes };
                last_epoch = Some(entry.epoch);
                job.meter.check()
            });
            let end = end.and_then(|end| shard.check_end(end, true).map(|()| end));
            if !shard.is_latest(&manifest)? {
                return Ok(None);
            }
            let end = end?;
            // Damage in a flushed entry costs only a new epoch.
            let last_epoch = last_epoch
                .or_else(|| shard.entry(end).ok().map(|entry| entry.epoch))
                .unwrap_or(0);
            Ok(Some(Self {
                shard: shard.clone(),
                manifest,
                end,
                found_bytes,
                last_epoch,
            }))
        })
    }

    /// The log as it is now, unread, if its epoch is that of a lock's owner.
    pub(super) fn of_owner(shard: Shard, owner: u64) -> Result<Option<Self>> {
        let manifest = shard.latest()?;
        let end = if manifest.owner() == owner {
            shard.end_of_log(manifest.flushed_through())?
        } else {
            return Ok(None);
        };
        // Until the epoch's first entry is there, the writer before may still be at work.
        let last_epoch = if_found(shard.entry(end))?
            .map(|entry| entry.epoch)
            .filter(|&epoch| epoch == manifest.epoch());
        Ok(last_epoch.map(|last_epoch| Self {
            shard,
            manifest,
            end,
            found_bytes: 0,
            last_epoch,
        }))
    }

    /// Whether the epoch is ours, and its first entry, which is what stops the writer before, was written.
    pub(super) fn is_ours(&self, lock: &Lock) -> bool {
        self.manifest.owner() == lock.owner() && self.last_epoch == self.manifest.epoch()
    }

    /// Fences any other writer. `mark` may add to the manifest that begins a new epoch.
    pub(super) fn claim(
        shard: &Shard,
        lock: &Lock,
        mark: impl Fn(&mut ShardManifest),
        job: &Job,
    ) -> Result<Self> {
        let log = retrying(&shard.store, job, || {
            let before = shard.latest()?;
            if before.is_retired() && shard.highest_entry()? > before.flushed_through() {
                return retire(shard, before).map(|_| None);
            }
            let log = Self::survey(shard, job)?;
            if log.manifest.is_sealed() {
                return Err(Error::invalid(format!(
                    "{} is sealed, because its table is being dropped",
                    shard.store.root()
                )));
            }
            if log.is_ours(lock) {
                return Ok(Some(log));
            }
            let mut next = log.manifest.clone();
            next.begin_epoch(log.last_epoch.max(next.epoch()) + 1, lock.owner());
            mark(&mut next);
            let Some(manifest) = shard.publish(next)? else {
                return Ok(None);
            };
            Ok(Some(Self {
                end: put_fence(shard, log.end, manifest.epoch())?,
                last_epoch: manifest.epoch(),
                manifest,
                ..log
            }))
        })?;
        shard.sync()?;
        Ok(log)
    }

    /// Takes up a newer manifest of the same epoch, and fails for any other.
    pub(super) fn refresh(&mut self) -> Result<()> {
        if !self.shard.is_latest(&self.manifest)? {
            let latest = self.shard.latest()?;
            if (latest.epoch(), latest.owner()) != (self.manifest.epoch(), self.manifest.owner()) {
                return Err(fenced(format!(
                    "another writer has claimed {} with epoch {}",
                    self.shard.store.root(),
                    latest.epoch()
                )));
            }
            self.manifest = latest;
        }
        Ok(())
    }

    /// Puts one entry, durably, and gives its size.
    pub(super) fn append(&mut self, layout: &Layout, batches: &[RecordBatch]) -> Result<usize> {
        let bytes = Entry::encode(layout, self.manifest.epoch(), batches)?;
        loop {
            let position = self.end.max(self.manifest.flushed_through()) + 1;
            let is_put = self.shard.put_entry(position, bytes.clone())?;
            self.end = if is_put {
                position
            } else {
                self.shard.end_of_log(position)?
            };
            self.refresh()?;
            // The position may have been free because vacuum had freed it. Putting the same rows twice does no harm.
            if is_put && position > self.manifest.flushed_through() {
                return Ok(bytes.len());
            }
        }
    }

    pub(super) fn unflushed_entries(&self) -> u64 {
        self.end.saturating_sub(self.manifest.flushed_through())
    }
}

/// Gives its position.
fn put_fence(shard: &Shard, mut end: u64, epoch: u64) -> Result<u64> {
    while !shard.put_entry(end + 1, Entry::fence(epoch)?)? {
        end = shard.end_of_log(end + 1)?;
    }
    Ok(end + 1)
}

/// Fences a dead shard's writer and gives up its rows. False if its manifest has moved.
fn retire(shard: &Shard, mut manifest: ShardManifest) -> Result<bool> {
    let highest = shard.highest_entry()?.max(manifest.flushed_through());
    manifest.begin_epoch(manifest.epoch() + 1, 0);
    manifest.retire(highest);
    let Some(mut manifest) = shard.publish(manifest)? else {
        return Ok(false);
    };
    manifest.retire(put_fence(shard, highest, manifest.epoch())?);
    Ok(shard.publish(manifest)?.is_some())
}

/// Retires the shards that earlier tiers left in the shared folder, where the next tier would take them for its own.
///
/// `even_unnamed` says whether to do so while the latest version names no tier in that folder.
pub(crate) fn retire_dead_shards(store: &Store, even_unnamed: bool, job: &Job) -> Result<()> {
    for shard in Shard::all_in(store, Tier::shared_folder())? {
        retrying(store, job, || {
            // In this order: a writer of a newer tier would have to claim the shard, and so move this manifest.
            let (manifest, base) = (shard.latest()?, if_found(Manifest::latest(store))?);
            let tier = base
                .as_deref()
                .map(Tier::of)
                .transpose()?
                .flatten()
                .filter(|tier| tier.folder == Tier::shared_folder());
            let is_dead = match tier.zip(base) {
                _ if manifest.is_retired() => false,
                Some((tier, base)) => tier.inherited(&base, &manifest)?,
                None => even_unnamed,
            };
            Ok((!is_dead || retire(&shard, manifest)?).then_some(()))
        })?;
    }
    Ok(())
}
