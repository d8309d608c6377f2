//! The right to write to a shard, and appending to its log.
//!
//! As in Lance, a new writer fences the old one: it raises the shard's epoch, and puts an empty
//! entry where the old writer would write next. Writers that share a [`Lock`] count as one, and
//! carry on in each other's epoch.

use arrow::array::RecordBatch;
use pennon_format::mem_wal::{Entry, Layout, Lock, Shard, ShardManifest, Tier};
use pennon_format::{Error, ErrorKind, Manifest, Result, Store, if_found};

use crate::Job;
use crate::write::retrying;

pub(super) struct Log {
    pub(super) shard: Shard,
    pub(super) manifest: ShardManifest,
    /// The position of the last known entry.
    pub(super) end: u64,
    /// The size of the entries with rows that were unflushed when the log was opened.
    pub(super) found_bytes: usize,
    /// The epoch of the entry at `end`, or 0 if it is unknown.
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
    /// Opens the log without changing it. Reads every unflushed entry, so that nothing is written
    /// on top of damage.
    pub(super) fn survey(shard: &Shard, job: &Job) -> Result<Self> {
        retrying(&shard.store, job, || {
            let manifest = shard.latest()?;
            let mut found_bytes = 0;
            let mut last_epoch = None;
            let end = shard.replay(manifest.flushed_through(), u64::MAX, |_, entry| {
                found_bytes += if entry.is_fence() { 0 } else { entry.bytes };
                last_epoch = Some(entry.epoch);
                job.meter.check()
            });
            let end = end.and_then(|end| shard.check_end(&manifest, end).map(|()| end));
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

    /// Opens the log without replaying it. `None` unless its current epoch belongs to `owner`.
    pub(super) fn of_owner(shard: Shard, owner: u64) -> Result<Option<Self>> {
        let manifest = shard.latest()?;
        let end = if manifest.owner() == owner {
            shard.end_of_log(manifest.flushed_through())?
        } else {
            return Ok(None);
        };
        if let Err(error) = shard.check_end(&manifest, end) {
            // If the manifest has changed, the cause is a concurrent flush and not damage.
            return if shard.is_latest(&manifest)? {
                Err(error)
            } else {
                Ok(None)
            };
        }
        // Until the epoch's first entry exists, the previous writer may still be writing.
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

    /// Whether the epoch belongs to the lock's owner, and its first entry, which fences the
    /// previous writer, has been written.
    pub(super) fn is_ours(&self, lock: &Lock) -> bool {
        self.manifest.owner() == lock.owner() && self.last_epoch == self.manifest.epoch()
    }

    /// Opens the log for writing, and fences any other writer. `mark` may amend the manifest that
    /// begins a new epoch.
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
            let end = log.end.max(next.flushed_through());
            shard.sync()?;
            next.reserve(end);
            let Some(manifest) = shard.publish(next)? else {
                return Ok(None);
            };
            Ok(Some(Self {
                end: put_fence(shard, end, manifest.epoch())?,
                last_epoch: manifest.epoch(),
                manifest,
                ..log
            }))
        })?;
        shard.sync()?;
        Ok(log)
    }

    /// Moves to the shard's latest manifest. Fails as fenced if the epoch or its owner has changed.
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

    /// The first position to try for the next entry. Another writer may have taken it.
    pub(super) fn next_position(&self) -> u64 {
        self.end.max(self.manifest.flushed_through()) + 1
    }

    /// Raises the manifest's limit on log positions. Readers look for gaps only up to that limit,
    /// so no entry may be written beyond it.
    fn reserve(&mut self) -> Result<()> {
        self.refresh()?;
        self.shard.sync()?;
        let mut next = self.manifest.clone();
        next.reserve(self.next_position() - 1);
        next.set_writers_see_restores();
        if let Some(published) = self.shard.publish(next)? {
            self.manifest = published;
        }
        Ok(())
    }

    /// Writes one entry durably, and returns its size. The caller must then check for a restore.
    pub(super) fn append(&mut self, layout: &Layout, batches: &[RecordBatch]) -> Result<usize> {
        let bytes = Entry::encode(layout, self.manifest.epoch(), batches)?;
        loop {
            let position = self.next_position();
            if self.manifest.log_limit() < Some(position) || !self.manifest.writers_see_restores() {
                self.reserve()?;
                continue;
            }
            let is_put = self.shard.put_entry(position, bytes.clone())?;
            self.end = if is_put {
                position
            } else {
                self.shard.end_of_log(position)?
            };
            self.refresh()?;
            // A position that is already flushed was free only because vacuum had emptied it, so
            // try again. Writing the same rows twice does no harm.
            if is_put && position > self.manifest.flushed_through() {
                return Ok(bytes.len());
            }
        }
    }

    pub(super) fn unflushed_entries(&self) -> u64 {
        self.end.saturating_sub(self.manifest.flushed_through())
    }
}

/// Writes an empty entry at the first free position after `end`, and returns that position.
fn put_fence(shard: &Shard, mut end: u64, epoch: u64) -> Result<u64> {
    while !shard.put_entry(end + 1, Entry::fence(epoch)?)? {
        end = shard.end_of_log(end + 1)?;
    }
    Ok(end + 1)
}

/// Fences a dead shard's writer and abandons its rows. False if its manifest changed meanwhile.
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

/// Retires the shards that earlier tiers left in the shared folder, where the next tier would take
/// them for its own.
///
/// `even_unnamed` retires them even when the latest version names no tier in that folder.
pub(crate) fn retire_dead_shards(store: &Store, even_unnamed: bool, job: &Job) -> Result<()> {
    for shard in Shard::all_in(store, Tier::shared_folder())? {
        retrying(store, job, || {
            // Read the shard's manifest before the base's. A writer of a newer tier would have to
            // claim the shard, which changes its manifest and makes `retire` try again.
            let manifest = shard.latest()?;
            let base = if_found(Manifest::latest(store))?;
            let tier = base
                .as_deref()
                .map(Tier::of)
                .transpose()?
                .flatten()
                .filter(|tier| tier.folder == Tier::shared_folder());
            let awaits_settling = base
                .as_ref()
                .map_or(Ok(None), |base| base.unsettled_restore())?
                .is_some();
            let is_dead = match tier.zip(base) {
                _ if manifest.is_retired() || awaits_settling => false,
                Some((tier, base)) => tier.inherited(&base, &manifest)?,
                None => even_unnamed,
            };
            Ok((!is_dead || retire(&shard, manifest)?).then_some(()))
        })?;
    }
    Ok(())
}
