//! One version of a shard's manifest: who writes to the shard, and what it has flushed.
//!
//! Pennon's manifests begin with a CRC-32 of the rest, in a field that Lance skips. Other tools'
//! manifests are checked against the previous version instead.

use std::time::SystemTime;

use bytes::Bytes;
use lance_table::format::pb;
use prost::Message;
use uuid::Uuid;

use super::Watermark;
use crate::error::parse;
use crate::{Error, Result, Stamp, wire};

/// The last field that our Lance release knows, and the first of our own.
const LAST_LANCE_TAG: u32 = 15;
const FIRST_NOTE_TAG: u32 = 1000;
/// The protobuf key of field 1003, of 32 fixed bits.
const CHECKSUM_KEY: &[u8] = &[0xdd, 0x3e];
/// How many log entries our writers may add before they note their progress in a new manifest.
const RESERVED_ENTRIES: u64 = 64;

/// Pennon's own fields. A Lance writer drops them when it claims the shard, as it should: they
/// describe only Pennon's writers.
#[derive(Clone, Message)]
struct Notes {
    /// Random, so that our bytes differ from those of any other writer of the same version.
    #[prost(fixed64, tag = "1000")]
    nonce: u64,
    #[prost(fixed64, tag = "1001")]
    owner: u64,
    #[prost(bool, tag = "1002")]
    retired: bool,
    /// Reveals damage to the checksum field's own key. Pennon's first release wrote no checksum.
    #[prost(bool, tag = "1004")]
    has_checksum: bool,
    #[prost(uint64, tag = "1005")]
    log_limit: u64,
    #[prost(bool, tag = "1006")]
    writers_see_restores: bool,
    /// The flushed position before a fold moved it past entries that their writer never flushed.
    #[prost(uint64, optional, tag = "1007")]
    flushed_by_writer: Option<u64>,
}

/// A generation, as its shard's manifest lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub number: u64,
    pub folder: String,
    pub rows: Option<u64>,
}

/// Version 0 stands for a shard that has no manifest yet.
#[derive(Clone, Default)]
pub struct ShardManifest {
    stored: pb::ShardManifest,
    notes: Notes,
    bytes: Bytes,
    pub(super) stamp: Option<Stamp>,
}

impl ShardManifest {
    pub(super) fn decode(bytes: Bytes, shard: Uuid, version: u64, stamp: Stamp) -> Result<Self> {
        let checksummed = bytes
            .strip_prefix(CHECKSUM_KEY)
            .and_then(<[u8]>::split_first_chunk);
        let stored = parse(|| pb::ShardManifest::decode(&bytes[..]))?;
        let notes = parse(|| Notes::decode(&bytes[..]))?;
        let is_intact = match checksummed {
            Some((checksum, rest)) => crc32fast::hash(rest) == u32::from_le_bytes(*checksum),
            None => !notes.has_checksum,
        };
        if !is_intact {
            return Err(Error::damaged("its checksum is wrong"));
        }
        let counts = [
            version,
            stored.writer_epoch,
            stored.current_generation,
            stored.replay_after_wal_entry_position,
            stored.wal_entry_position_last_seen,
        ];
        let is_of_shard = stored
            .shard_id
            .as_ref()
            .is_some_and(|id| id.uuid == shard.as_bytes());
        if stored.version != version || !is_of_shard || counts.iter().any(|count| count >> 62 != 0)
        {
            return Err(Error::damaged(
                "it is truncated, or not this shard's manifest",
            ));
        }
        let is_misnumbered = |table: &pb::SsTable| {
            let in_name = table
                .path
                .rsplit_once("_gen_")
                .and_then(|(_, number)| number.parse().ok());
            table.generation >= stored.current_generation
                || in_name.is_some_and(|name: u64| name != table.generation)
        };
        let is_elsewhere =
            |table: &pb::SsTable| table.path.contains('/') || table.path.starts_with('.');
        if stored.sstables.iter().any(is_elsewhere) {
            return Err(Error::damaged(
                "it lists a generation outside the shard's folder",
            ));
        }
        if stored.sstables.iter().any(is_misnumbered) {
            return Err(Error::damaged(
                "it lists a generation under the wrong number",
            ));
        }
        Ok(Self {
            stored,
            notes,
            bytes,
            stamp: Some(stamp),
        })
    }

    /// Advances this manifest to the next version, and returns its encoding.
    pub(super) fn encode_next(&mut self, shard: Uuid) -> Result<Bytes> {
        self.stored.version += 1;
        self.stored.shard_id = Some((&shard).into());
        self.stored.current_generation = self.next_generation();
        self.notes.nonce = rand::random();
        self.notes.has_checksum = true;
        let ours = [self.stored.encode_to_vec(), self.notes.encode_to_vec()].concat();
        let fields = wire::splice(&ours, &self.bytes, |tag| {
            tag <= LAST_LANCE_TAG || tag >= FIRST_NOTE_TAG
        })?;
        self.bytes = [
            CHECKSUM_KEY,
            &crc32fast::hash(&fields).to_le_bytes(),
            &fields,
        ]
        .concat()
        .into();
        Ok(self.bytes.clone())
    }

    pub(super) fn is_ours(&self) -> bool {
        self.notes.nonce != 0
    }

    /// Whether Lance could have made this manifest from `previous`: only a flush advances the
    /// flushed position, and a flush lists the generation that it wrote.
    pub(super) fn can_follow(&self, previous: &Self) -> bool {
        let listed = self.generations_after(0);
        let has_flushed = self.next_generation() != previous.next_generation();
        let progress_agrees = if has_flushed {
            self.next_generation() > previous.next_generation()
                && listed
                    .last()
                    .is_some_and(|newest| newest.number + 1 == self.next_generation())
                && self.flushed_through() <= self.last_seen()
        } else {
            self.flushed_through() == previous.flushed_through()
        };
        // A compactor takes generations off the list, the oldest first.
        let oldest_kept = if has_flushed || self.epoch() != previous.epoch() {
            1
        } else {
            listed.first().map_or(u64::MAX, |oldest| oldest.number)
        };
        let is_kept = |old: &Listed| {
            listed
                .iter()
                .any(|new| new.number == old.number && new.folder == old.folder)
        };
        progress_agrees
            && self.epoch() >= previous.epoch()
            && previous
                .generations_after(oldest_kept.saturating_sub(1))
                .iter()
                .all(is_kept)
    }

    pub fn version(&self) -> u64 {
        self.stored.version
    }

    pub fn modified(&self) -> Option<SystemTime> {
        self.stamp.map(|stamp| stamp.modified)
    }

    pub fn epoch(&self) -> u64 {
        self.stored.writer_epoch
    }

    /// The [`Lock::owner`](super::Lock::owner) whose writers share this epoch, or 0 if it is
    /// another tool's.
    pub fn owner(&self) -> u64 {
        self.notes.owner
    }

    /// Whether the shard's tier is gone, and the shard's rows with it.
    pub fn is_retired(&self) -> bool {
        self.notes.retired
    }

    /// Whether the table is being dropped.
    pub fn is_sealed(&self) -> bool {
        self.stored.status != 0
    }

    /// The last log entry that the generations include.
    pub fn flushed_through(&self) -> u64 {
        self.stored.replay_after_wal_entry_position
    }

    /// The last log entry that nobody will read again.
    ///
    /// After [`Self::skip_folded`], a Lance writer that still runs may finish an earlier flush, and
    /// so move the flushed position back.
    pub fn unneeded_through(&self) -> u64 {
        let flushed = self.flushed_through();
        self.notes.flushed_by_writer.unwrap_or(flushed)
    }

    /// A position that the log is known to have reached.
    pub(super) fn last_seen(&self) -> u64 {
        self.stored.wal_entry_position_last_seen
    }

    /// No entry is put past this position until a newer manifest raises it. Lance's writers promise
    /// no such limit.
    pub fn log_limit(&self) -> Option<u64> {
        Some(self.notes.log_limit).filter(|&limit| limit > 0)
    }

    /// Records `end` as the end of the log, all of which must be durable, and raises
    /// [`Self::log_limit`] to allow some more entries.
    pub fn reserve(&mut self, end: u64) {
        self.stored.wal_entry_position_last_seen = end.max(self.last_seen());
        self.notes.log_limit = self.last_seen() + RESERVED_ENTRIES;
    }

    /// Whether the shard's writers, after a restore, acknowledge nothing until they have settled
    /// it.
    pub fn writers_see_restores(&self) -> bool {
        self.notes.writers_see_restores
    }

    pub fn set_writers_see_restores(&mut self) {
        self.notes.writers_see_restores = true;
    }

    /// Makes a new shard number its generations and log entries from just after `taken`.
    pub fn start_after(&mut self, taken: Watermark) {
        self.stored.current_generation = taken.generation + 1;
        self.flush(&[], taken.log_position);
    }

    pub fn next_generation(&self) -> u64 {
        self.stored.current_generation.max(1)
    }

    /// The listed generations with numbers above `number`, oldest first.
    pub fn generations_after(&self, number: u64) -> Vec<Listed> {
        let listed = |table: &pb::SsTable| Listed {
            number: table.generation,
            folder: table.path.clone(),
            rows: table.physical_rows,
        };
        let mut generations: Vec<_> = self
            .stored
            .sstables
            .iter()
            .filter(|table| table.generation > number)
            .map(listed)
            .collect();
        generations.sort_by_key(|generation| generation.number);
        generations
    }

    /// The sharding spec's value for this shard's rows, if recorded.
    pub fn label(&self) -> Option<&[u8]> {
        self.stored
            .shard_field_entries
            .first()
            .map(|entry| &entry.value[..])
    }

    pub(super) fn set_label(&mut self, spec_id: u32, entry: Option<pb::ShardFieldEntry>) {
        self.stored.shard_spec_id = spec_id;
        self.stored.shard_field_entries = entry.into_iter().collect();
    }

    pub fn begin_epoch(&mut self, epoch: u64, owner: u64) {
        self.stored.writer_epoch = epoch;
        self.notes.owner = owner;
        self.notes.retired = false;
    }

    /// Records a flush: the new `generations` hold the log up to position `through`.
    pub fn flush(&mut self, generations: &[Listed], through: u64) {
        for Listed {
            number,
            folder,
            rows,
        } in generations
        {
            let generation = *number;
            let path = folder.clone();
            self.stored.sstables.push(pb::SsTable {
                generation,
                path,
                physical_rows: *rows,
                ..Default::default()
            });
            self.stored.current_generation = number + 1;
        }
        self.notes.flushed_by_writer = None;
        self.stored.replay_after_wal_entry_position = through;
        self.stored.wal_entry_position_last_seen =
            through.max(self.stored.wal_entry_position_last_seen);
    }

    /// Unlists the generations numbered up to `folded`. Returns whether there were any.
    pub fn trim(&mut self, folded: u64) -> bool {
        self.stored
            .sstables
            .extract_if(.., |table| table.generation <= folded)
            .count()
            > 0
    }

    /// Moves the flushed position past the entries that were folded without a flush, so that the
    /// shard's next writer doesn't replay them. Returns whether there were any.
    pub fn skip_folded(&mut self, folded: Watermark) -> bool {
        let tail_start = self.tail_start(folded);
        if tail_start == self.flushed_through() {
            return false;
        }
        let unneeded = self.unneeded_through();
        self.flush(&[], tail_start);
        self.notes.flushed_by_writer = Some(unneeded);
        true
    }

    /// The position after which the log's entries are neither flushed nor folded.
    pub fn tail_start(&self, folded: Watermark) -> u64 {
        // A fold may have taken unflushed entries. But a generation flushed since then hides their
        // copies in the base, so the entries after that generation must count again.
        if self.generations_after(folded.generation).is_empty() {
            self.flushed_through().max(folded.log_position)
        } else {
            self.flushed_through()
        }
    }

    /// Marks the shard as retired, discarding every generation and the log up to `through`.
    pub fn retire(&mut self, through: u64) {
        self.flush(&[], through);
        self.trim(u64::MAX);
        self.notes.owner = 0;
        self.notes.retired = true;
    }
}
