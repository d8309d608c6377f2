//! A shard, and the chain of manifests that says who writes to it and what it has flushed.

use std::time::SystemTime;

use bytes::Bytes;
use lance_table::format::pb;
use prost::Message;
use uuid::Uuid;

use crate::error::parse;
use crate::{Error, Result, Stamp, Store, if_found, wire};

pub(super) const MANIFESTS: &str = "manifest";
pub(super) const LOG: &str = "wal";
const HINT: &str = "manifest/version_hint.json";
/// The last field of a shard's manifest that our Lance release knows, and the first of our own.
const LAST_LANCE_TAG: u32 = 15;
const FIRST_NOTE_TAG: u32 = 1000;

#[derive(Clone)]
pub struct Shard {
    pub id: Uuid,
    pub store: Store,
}

/// Our own fields in a shard's manifest. A Lance writer drops them when it claims the shard, which is what they need.
#[derive(Clone, Message)]
struct Notes {
    /// Makes our bytes differ from those of any rival for the same version.
    #[prost(fixed64, tag = "1000")]
    nonce: u64,
    #[prost(fixed64, tag = "1001")]
    owner: u64,
    #[prost(bool, tag = "1002")]
    retired: bool,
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
    stamp: Option<Stamp>,
}

/// Lance reverses the bits of a number in a name, to spread the names over an object store's partitions.
pub(super) fn numbered(folder: &str, number: u64, extension: &str) -> String {
    format!("{folder}/{:064b}.{extension}", number.reverse_bits())
}

pub(super) fn number_of(name: &str, extension: &str) -> Option<u64> {
    let digits = name
        .strip_suffix(extension)?
        .strip_suffix('.')
        .filter(|digits| digits.len() == 64)?;
    u64::from_str_radix(digits, 2).ok().map(u64::reverse_bits)
}

fn path(version: u64) -> String {
    numbered(MANIFESTS, version, "binpb")
}

impl Shard {
    pub fn new(dataset: &Store, tier_folder: &str, id: Uuid) -> Self {
        Self {
            id,
            store: dataset.child(&format!("{tier_folder}/{id}")),
        }
    }

    /// In the order of their ids.
    pub fn all_in(dataset: &Store, tier_folder: &str) -> Result<Vec<Self>> {
        let mut ids: Vec<_> = dataset
            .list(tier_folder)?
            .iter()
            .filter_map(|name| Uuid::try_parse(name).ok())
            .collect();
        ids.sort_unstable();
        Ok(ids
            .into_iter()
            .map(|id| Self::new(dataset, tier_folder, id))
            .collect())
    }

    pub(super) fn stamp(&self, path: &str) -> Result<Option<Stamp>> {
        if_found(self.store.stamp(path, None))
    }

    pub fn latest(&self) -> Result<ShardManifest> {
        let hint = self
            .store
            .read(HINT)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<serde_json::Value>(&bytes).ok());
        let mut version = match hint.and_then(|hint| hint["version"].as_u64()) {
            Some(hinted) if self.stamp(&path(hinted))?.is_some() => hinted,
            _ => self
                .store
                .list(MANIFESTS)?
                .iter()
                .filter_map(|name| number_of(name, "binpb"))
                .max()
                .unwrap_or(0),
        };
        while version < u64::MAX && self.stamp(&path(version + 1))?.is_some() {
            version += 1;
        }
        if version == 0 {
            Ok(ShardManifest::default())
        } else {
            self.manifest(version)
        }
    }

    pub fn manifest(&self, version: u64) -> Result<ShardManifest> {
        let path = path(version);
        let (stamp, bytes) = (self.store.stamp(&path, None)?, self.store.read(&path)?);
        let read = || {
            let stored = parse(|| pb::ShardManifest::decode(&bytes[..]))?;
            let counts = [
                version,
                stored.writer_epoch,
                stored.current_generation,
                stored.replay_after_wal_entry_position,
            ];
            if stored.version != version
                || stored.shard_id.is_none()
                || counts.iter().any(|count| count >> 62 != 0)
            {
                return Err(Error::damaged("it is truncated, or not a shard's manifest"));
            }
            let notes = parse(|| Notes::decode(&bytes[..]))?;
            Ok(ShardManifest {
                stored,
                notes,
                bytes: bytes.clone(),
                stamp: Some(stamp),
            })
        };
        read().map_err(|error| error.in_file(&self.store.locate(&path)))
    }

    pub fn is_latest(&self, manifest: &ShardManifest) -> Result<bool> {
        // In this order, since manifests are removed oldest first.
        let version = manifest.version();
        Ok(self.stamp(&path(version + 1))?.is_none()
            && self.stamp(&path(version))? == manifest.stamp)
    }

    /// Stores a changed manifest as the next version. `None` if another writer took that version.
    pub fn publish(&self, mut next: ShardManifest) -> Result<Option<ShardManifest>> {
        next.stored.version += 1;
        next.stored.shard_id = Some((&self.id).into());
        next.stored.current_generation = next.next_generation();
        next.notes.nonce = rand::random();
        let ours = [next.stored.encode_to_vec(), next.notes.encode_to_vec()].concat();
        next.bytes = wire::splice(&ours, &next.bytes, |tag| {
            tag <= LAST_LANCE_TAG || tag >= FIRST_NOTE_TAG
        })?
        .into();
        let path = path(next.version());
        if !self.store.put_new(&path, next.bytes.clone())? {
            return Ok(None);
        }
        let _ = self
            .store
            .put_unsynced(HINT, format!("{{\"version\":{}}}", next.version()));
        Ok(Some(ShardManifest {
            stamp: self.stamp(&path)?,
            ..next
        }))
    }

    /// Makes sure of the manifests and entries that another process wrote, and may not have lived to sync.
    pub fn sync(&self) -> Result<()> {
        [MANIFESTS, LOG, ""]
            .into_iter()
            .try_for_each(|folder| self.store.sync_folder(folder))
    }
}

impl ShardManifest {
    pub fn version(&self) -> u64 {
        self.stored.version
    }

    pub fn modified(&self) -> Option<SystemTime> {
        self.stamp.map(|stamp| stamp.modified)
    }

    pub fn epoch(&self) -> u64 {
        self.stored.writer_epoch
    }

    /// The [`Lock::owner`](super::Lock::owner) whose writers share this epoch, or 0 if it is another tool's.
    pub fn owner(&self) -> u64 {
        self.notes.owner
    }

    /// Whether its tier is gone, and its rows with it.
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

    pub fn next_generation(&self) -> u64 {
        self.stored.current_generation.max(1)
    }

    /// Those after a given one, oldest first.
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

    /// The value of the sharding spec that the shard is for, if it says.
    pub fn label(&self) -> Option<&[u8]> {
        self.stored
            .shard_field_entries
            .first()
            .map(|entry| &entry.value[..])
    }

    pub(super) fn set_label(&mut self, spec_id: u32, entry: Option<pb::ShardFieldEntry>) {
        (self.stored.shard_spec_id, self.stored.shard_field_entries) =
            (spec_id, entry.into_iter().collect());
    }

    pub fn begin_epoch(&mut self, epoch: u64, owner: u64) {
        (
            self.stored.writer_epoch,
            self.notes.owner,
            self.notes.retired,
        ) = (epoch, owner, false);
    }

    /// Records that some new generations hold the log up to an entry.
    pub fn flush(&mut self, generations: &[Listed], through: u64) {
        for Listed {
            number,
            folder,
            rows,
        } in generations
        {
            let (generation, path) = (*number, folder.clone());
            self.stored.sstables.push(pb::SsTable {
                generation,
                path,
                physical_rows: *rows,
                ..Default::default()
            });
            self.stored.current_generation = number + 1;
        }
        self.stored.replay_after_wal_entry_position = through;
        self.stored.wal_entry_position_last_seen =
            through.max(self.stored.wal_entry_position_last_seen);
    }

    /// Stops listing the generations up to one, and says whether there were any.
    pub fn trim(&mut self, folded: u64) -> bool {
        self.stored
            .sstables
            .extract_if(.., |table| table.generation <= folded)
            .count()
            > 0
    }

    /// Gives up every generation, and the log up to an entry.
    pub fn retire(&mut self, through: u64) {
        self.flush(&[], through);
        self.trim(u64::MAX);
        (self.notes.owner, self.notes.retired) = (0, true);
    }
}
