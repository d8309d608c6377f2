//! The record in a manifest that names a tier, and says how much of it the base includes.

use lance_table::format::{IndexMetadata, pb};
use lance_table::system_index::mem_wal::{
    MEM_WAL_INDEX_NAME, MemWalIndexDetails, new_mem_wal_index_meta,
};
use prost::Message;

use super::watermark::Fingerprint;
use super::{Shard, ShardManifest, sharding};
use crate::error::parse;
use crate::{Error, Manifest, Result, Store, if_found, list_versions};

pub const INDEX_NAME: &str = MEM_WAL_INDEX_NAME;
/// Holds copies of the shards whose writes a restore has set aside.
pub const SET_ASIDE_FOLDER: &str = "_set_aside";
/// The folder of every tier that has no id of its own. Such a tier may therefore find an earlier
/// tier's shards there.
const SHARED_FOLDER: &str = "_mem_wal";

/// The fields of the index's details that our Lance release lacks.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Extras {
    #[prost(string, tag = "13")]
    pub(super) dir_id: String,
    /// Pennon's own field: how far each shard's log is folded. Each `generation` holds a log
    /// position. If another writer drops these, the rows just count as fresh again.
    #[prost(message, repeated, tag = "1000")]
    pub(super) folded_logs: Vec<pb::CompactedSsTable>,
    #[prost(message, repeated, tag = "1001")]
    pub(super) fingerprints: Vec<Fingerprint>,
}

/// A dataset's fresh tier, as the MemWAL index in one manifest describes it.
#[derive(Clone, PartialEq)]
pub struct Tier {
    pub folder: String,
    pub(super) record: pb::IndexMetadata,
    pub(super) details: pb::MemWalIndexDetails,
    pub(super) extras: Extras,
    /// Whether the dataset keeps files in another, as a branch or a clone does.
    pub(super) has_other_bases: bool,
}

pub(crate) fn is_tier_folder(name: &str) -> bool {
    name.starts_with('_') && name.ends_with(SHARED_FOLDER)
}

impl Tier {
    pub fn of(manifest: &Manifest) -> Result<Option<Self>> {
        let Some(index) = manifest
            .indices
            .iter()
            .find(|index| index.name == INDEX_NAME)
        else {
            return Ok(None);
        };
        let read = || {
            let bytes = index
                .stored
                .index_details
                .as_ref()
                .ok_or_else(|| Error::damaged("its MemWAL has no details"))?;
            let details = parse(|| pb::MemWalIndexDetails::decode(&bytes.value[..]))?;
            let extras = parse(|| Extras::decode(&bytes.value[..]))?;
            let folder = match &extras.dir_id[..] {
                "" => SHARED_FOLDER.to_owned(),
                id if id.contains('/') => {
                    return Err(Error::damaged(format!("its MemWAL has the id {id}")));
                }
                id => format!("_{id}{SHARED_FOLDER}"),
            };
            Ok(Some(Self {
                folder,
                record: index.stored.clone(),
                details,
                extras,
                has_other_bases: manifest.base_paths().next().is_some(),
            }))
        };
        read().map_err(|error| error.in_file(&manifest.store.locate(&manifest.path())))
    }

    /// The folders of a dataset that hold a tier, live or dead.
    pub fn folders(store: &Store) -> Result<Vec<String>> {
        let mut names = store.list("")?;
        names.retain(|name| is_tier_folder(name));
        Ok(names)
    }

    /// The folder of a tier without an id. Pennon gives new tiers no id, so that Lance 14 finds
    /// them too.
    pub fn shared_folder() -> &'static str {
        SHARED_FOLDER
    }

    /// Whether every version from `first` to `last` that survives names this tier's folder.
    pub fn spans(&self, store: &Store, first: u64, last: u64) -> Result<bool> {
        for file in list_versions(store)?
            .into_iter()
            .filter(|file| (first..=last).contains(&file.version))
        {
            if let Some(manifest) = if_found(file.load(store))?
                && Self::of(&manifest)?.is_none_or(|tier| tier.folder != self.folder)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether a shard belongs to an earlier tier in the same folder, as after an overwrite and a
    /// new start by Lance 14.
    ///
    /// Only file times can tell. They are trusted only if the history shows an earlier tier, and on
    /// a tie the shard counts as this tier's.
    pub fn inherited(&self, manifest: &Manifest, shard: &ShardManifest) -> Result<bool> {
        let (Some(changed), Some(created)) = (shard.modified(), self.record.created_at) else {
            return Ok(false);
        };
        let is_older = changed
            .duration_since(std::time::UNIX_EPOCH)
            .is_ok_and(|time| time.as_millis() < u128::from(created));
        if !is_older || self.has_folded() || self.folder != SHARED_FOLDER {
            return Ok(false);
        }
        let store = &manifest.store;
        let mut first = manifest.path();
        let mut has_gap = false;
        for file in list_versions(store)?
            .into_iter()
            .rev()
            .filter(|file| file.version < manifest.version())
        {
            let Some(older) = if_found(file.load(store))? else {
                continue;
            };
            match Self::of(&older)?.is_some_and(|tier| tier.folder == self.folder) {
                true if has_gap => return Ok(changed < store.stamp(&first, None)?.modified),
                true => first = file.path(),
                false => has_gap = true,
            }
        }
        Ok(false)
    }

    pub fn shards(&self, store: &Store) -> Result<Vec<Shard>> {
        Shard::all_in(store, &self.folder)
    }
}

pub(crate) fn new_index(manifest: &Manifest) -> Result<IndexMetadata> {
    let sharding_specs = vec![sharding::one_shard().into()];
    let details = MemWalIndexDetails {
        num_shards: 1,
        sharding_specs,
        ..MemWalIndexDetails::default()
    };
    new_mem_wal_index_meta(manifest.version(), details).map_err(Error::internal)
}
