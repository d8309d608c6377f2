//! A shard's log: files that are numbered from 1 with no gaps, each put only if its number is free.

use super::shard::{LOG, MANIFESTS, number_of, numbered};
use super::{Entry, Shard};
use crate::{Error, Result, Stamp, if_found};

const MOST_REQUESTS: u64 = 32;
/// How far past the end to look for entries that prove it a gap. Listing would cost as much as the log is long.
const LOOK_AHEAD: [u64; 16] = [
    1, 2, 3, 4, 5, 6, 7, 8, 16, 32, 64, 128, 256, 512, 1024, 4096,
];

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
    /// False if the position is taken.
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

    /// The last of the entries that follow `after` without a gap.
    pub fn end_of_log(&self, mut after: u64) -> Result<u64> {
        while self.entry_stamp(after + 1)?.is_some() {
            after += 1;
        }
        Ok(after)
    }

    /// Shows `visit` the entries that follow `after`, up to `last` or the end, and gives the last position.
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

    /// Fails if the entry after `end` is missing though a later one exists. Unless `thorough`, only the next is tried.
    ///
    /// That is damage only if the shard's manifest has not moved, since flushed entries may be vacuumed.
    pub fn check_end(&self, end: u64, thorough: bool) -> Result<()> {
        let ahead = &LOOK_AHEAD[..if thorough { LOOK_AHEAD.len() } else { 1 }];
        let later = self
            .store
            .map_requests(ahead, |ahead| self.entry_stamp(end + 1 + ahead))?;
        if later.iter().any(Option::is_some) && self.entry_stamp(end + 1)?.is_none() {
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
