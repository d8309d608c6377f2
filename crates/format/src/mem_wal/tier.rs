//! The record in a manifest that names a tier, and says how much of it the base includes.

use lance_table::format::{IndexMetadata, pb};
use lance_table::system_index::mem_wal::{
    MEM_WAL_INDEX_NAME, MemWalIndexDetails, new_mem_wal_index_meta,
};
use prost::Message;
use uuid::Uuid;

use super::{Shard, ShardManifest, sharding};
use crate::error::parse;
use crate::{Error, Manifest, Result, Store, if_found, list_versions, wire};

pub const INDEX_NAME: &str = MEM_WAL_INDEX_NAME;
/// The fields of the index's details that a commit changes: what is folded, and how far indices have caught up.
pub(crate) const PROGRESS_TAGS: [u32; 2] = [9, 10];
const FOLDED_LOGS_TAG: u32 = 1000;
/// Every tier without an id of its own uses this folder, and so may find the shards of an earlier one there.
const SHARED_FOLDER: &str = "_mem_wal";

/// The fields of the index's details that our Lance release lacks.
#[derive(Clone, PartialEq, Message)]
struct Extras {
    #[prost(string, tag = "13")]
    dir_id: String,
    /// Ours. Each `generation` is a log position. If another writer drops these, the rows just count as fresh again.
    #[prost(message, repeated, tag = "1000")]
    folded_logs: Vec<pb::CompactedSsTable>,
}

/// How much of a shard a commit folds into the base.
#[derive(Clone, Copy, Debug)]
pub struct Folded {
    pub shard: Uuid,
    pub generation: Option<u64>,
    /// The last of the log entries after the generations, if those are folded too.
    pub log_position: Option<u64>,
}

#[derive(Clone, PartialEq)]
pub struct Tier {
    pub folder: String,
    record: pb::IndexMetadata,
    pub(super) details: pb::MemWalIndexDetails,
    extras: Extras,
}

fn progress(records: &[pb::CompactedSsTable], shard: Uuid) -> u64 {
    let is_of_shard = |record: &&pb::CompactedSsTable| {
        record
            .shard_id
            .as_ref()
            .is_some_and(|id| id.uuid == shard.as_bytes())
    };
    records
        .iter()
        .find(is_of_shard)
        .map_or(0, |record| record.generation)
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
            }))
        };
        read().map_err(|error| error.in_file(&manifest.store.locate(&manifest.path())))
    }

    /// The folders of a dataset that hold a tier, live or dead.
    pub fn folders(store: &Store) -> Result<Vec<String>> {
        let mut names = store.list("")?;
        names.retain(|name| name.starts_with('_') && name.ends_with(SHARED_FOLDER));
        Ok(names)
    }

    /// The folder that a tier without an id uses. A new one of ours has none, so that Lance 14 finds it too.
    pub fn shared_folder() -> &'static str {
        SHARED_FOLDER
    }

    /// The newest generation of a shard that the base includes, or 0.
    pub fn folded_generation(&self, shard: Uuid) -> u64 {
        progress(&self.details.compacted_sstables, shard)
    }

    /// The last entry of a shard's log that was folded without being flushed, or 0.
    pub fn folded_log(&self, shard: Uuid) -> u64 {
        progress(&self.extras.folded_logs, shard)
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

    /// Whether a shard belongs to an earlier tier in the same folder, as after an overwrite and a new start by Lance 14.
    ///
    /// Only file times tell. They count only if the history proves an earlier tier, and a tie keeps the shard.
    pub fn inherited(&self, manifest: &Manifest, shard: &ShardManifest) -> Result<bool> {
        let (Some(changed), Some(created)) = (shard.modified(), self.record.created_at) else {
            return Ok(false);
        };
        let is_older = changed
            .duration_since(std::time::UNIX_EPOCH)
            .is_ok_and(|time| time.as_millis() < u128::from(created));
        let has_folded =
            !self.details.compacted_sstables.is_empty() || !self.extras.folded_logs.is_empty();
        if !is_older || has_folded || self.folder != SHARED_FOLDER {
            return Ok(false);
        }
        let (store, mut first, mut has_gap) = (&manifest.store, manifest.path(), false);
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

/// Notes in the tier's record which log entries a commit folds.
pub(crate) fn record_logs(index: &mut pb::IndexMetadata, folded: &[Folded]) -> Result<()> {
    let Some(details) = index.index_details.as_mut().filter(|_| !folded.is_empty()) else {
        return Ok(());
    };
    let mut logs = parse(|| Extras::decode(&details.value[..]))?.folded_logs;
    for shard in folded {
        let shard_id = Some((&shard.shard).into());
        logs.retain(|log| log.shard_id != shard_id);
        logs.extend(shard.log_position.map(|generation| pb::CompactedSsTable {
            shard_id,
            generation,
        }));
    }
    let new = Extras {
        folded_logs: logs,
        dir_id: String::new(),
    }
    .encode_to_vec();
    details.value = wire::splice(&new, &details.value, |tag| tag == FOLDED_LOGS_TAG)?;
    // A rival's commit sees by the id that the record has changed.
    index.uuid = Some((&Uuid::new_v4()).into());
    Ok(())
}
