//! A shard's write-ahead log: files numbered from 1 with no gaps, each written only if its number
//! is still free.

use super::shard::{LOG, MANIFESTS, number_of, numbered};
use super::{Entry, Shard, ShardManifest};
use crate::{Error, Result, Stamp, if_found};

/// The most entries that a replay fetches from an object store at once.
const MOST_REQUESTS: u64 = 32;

/// What a file in a shard's folder is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShardFile<'a> {
    Manifest(u64),
    Entry(u64),
    /// Any file in a generation's folder.
    Generation {
        number: u64,
        folder: &'a str,
    },
    Other,
}

impl<'a> ShardFile<'a> {
    pub fn of(path: &'a str) -> Self {
        let known = path
            .split_once('/')
            .and_then(|(folder, name)| match folder {
                MANIFESTS => number_of(name, "binpb").map(Self::Manifest),
                LOG => number_of(name, "arrow").map(Self::Entry),
                _ => Some(Self::Generation {
                    number: folder.split_once("_gen_")?.1.parse().ok()?,
                    folder,
                }),
            });
        known.unwrap_or(Self::Other)
    }
}

fn path(position: u64) -> String {
    numbered(LOG, position, "arrow")
}

impl Shard {
    /// Stores an entry. Returns false if the position is taken.
    pub fn put_entry(&self, position: u64, bytes: bytes::Bytes) -> Result<bool> {
        self.store.put_new(&path(position), bytes)
    }

    pub fn entry_stamp(&self, position: u64) -> Result<Option<Stamp>> {
        self.stamp(&path(position))
    }

    pub fn entry(&self, position: u64) -> Result<Entry> {
        let path = path(position);
        Entry::decode(self.store.read(&path)?, self.store.locate(&path))
    }

    /// A checksum that distinguishes this entry from any other written at the same position.
    pub fn entry_checksum(&self, position: u64) -> Result<u32> {
        let bytes = self.store.read(&path(position))?;
        // A CRC of bytes that end in their own CRC is a constant, so the end of our trailer is left
        // out.
        Ok(crc32fast::hash(&bytes[..bytes.len().saturating_sub(8)]))
    }

    /// Copies an entry to the same position in another shard.
    pub fn copy_entry(&self, position: u64, to: &Self) -> Result<()> {
        to.put_entry(position, self.store.read(&path(position))?)
            .map(drop)
    }

    /// The log folder's stamp, which changes whenever an entry is added or removed. `None` in an
    /// object store, which has no folders.
    pub fn log_stamp(&self) -> Result<Option<Stamp>> {
        if self.store.is_remote() {
            Ok(None)
        } else {
            self.stamp(LOG)
        }
    }

    /// The highest position that has an entry, or 0, by a listing of the whole log.
    pub fn highest_entry(&self) -> Result<u64> {
        Ok(self
            .store
            .list(LOG)?
            .iter()
            .filter_map(|name| number_of(name, "arrow"))
            .max()
            .unwrap_or(0))
    }

    /// The position of the last entry that follows `after` without a gap, or `after` if none does.
    pub fn end_of_log(&self, mut after: u64) -> Result<u64> {
        while self.entry_stamp(after + 1)?.is_some() {
            after += 1;
        }
        Ok(after)
    }

    /// Calls `visit` with each entry past position `after`, up to `last` or the log's end. Returns
    /// the position reached.
    pub fn replay(
        &self,
        mut after: u64,
        last: u64,
        mut visit: impl FnMut(u64, Entry) -> Result<()>,
    ) -> Result<u64> {
        let mut at_once = 1;
        while after < last {
            let positions: Vec<_> = (after + 1..=last.min(after + at_once)).collect();
            for entry in self
                .store
                .map_requests(&positions, |&position| if_found(self.entry(position)))?
            {
                let Some(entry) = entry else { return Ok(after) };
                after += 1;
                visit(after, entry)?;
            }
            at_once = if self.store.is_remote() {
                MOST_REQUESTS.min(at_once * 4)
            } else {
                1
            };
        }
        Ok(after)
    }

    /// Fails if the log has a gap: entry `end + 1` is missing, but the log went on past it.
    ///
    /// That is damage only if the shard's manifest has not moved, since flushed entries may be
    /// vacuumed.
    pub fn check_end(&self, manifest: &ShardManifest, end: u64) -> Result<()> {
        match manifest.log_limit().filter(|&limit| limit >= end) {
            Some(limit) => self.check_up_to(manifest, end, limit),
            // Without a usable limit, the whole log must be listed.
            None => self.check_highest(manifest, end, self.highest_entry()?),
        }
    }

    /// Like [`Self::check_end`], but it looks for no entry past `last`.
    pub fn check_up_to(&self, manifest: &ShardManifest, end: u64, last: u64) -> Result<()> {
        let mut highest = end.max(manifest.last_seen());
        if highest == end {
            let positions: Vec<_> = (end + 2..=last).collect();
            let stamps = self
                .store
                .map_requests(&positions, |&position| self.entry_stamp(position))?;
            highest = stamps
                .iter()
                .rposition(Option::is_some)
                .map_or(end, |index| positions[index]);
        }
        self.check_highest(manifest, end, highest)
    }

    fn check_highest(&self, manifest: &ShardManifest, end: u64, highest: u64) -> Result<()> {
        let root = self.store.root();
        if manifest.version() == 0 && highest > 0 && self.latest()?.version() == 0 {
            return Err(Error::damaged(format!(
                "{root} is damaged: it has a log, but no manifest"
            )));
        }
        if (1..manifest.flushed_through()).contains(&highest) && !manifest.is_ours() {
            return Err(Error::damaged(format!(
                "{root} is damaged: its manifest says that more was flushed than logged"
            )));
        }
        if highest.max(manifest.last_seen()) > end && self.entry_stamp(end + 1)?.is_none() {
            return Err(self.missing_entry(end + 1));
        }
        Ok(())
    }

    pub fn missing_entry(&self, position: u64) -> Error {
        Error::damaged(format!(
            "the log has a gap: its entry {} is missing",
            self.store.locate(&path(position))
        ))
    }
}
