//! How much of each shard the base includes, as the tier's record says.
//!
//! A branch or a clone has the record without the shard's files. Pennon's writers then number the
//! shard from after the watermark. Lance's start again from 1, which is detected by a fingerprint
//! of what was folded.

use std::time::{Duration, UNIX_EPOCH};

use lance_table::format::pb;
use prost::Message;
use uuid::Uuid;

use super::tier::Extras;
use super::{Listed, Shard, ShardManifest, Tier};
use crate::error::parse;
use crate::{Manifest, Result, if_found, list_versions, wire};

const COMPACTED_TAG: u32 = 9;
/// The fields of the index's details that a commit changes: what is folded, and how far indices
/// have caught up.
pub(crate) const PROGRESS_TAGS: [u32; 2] = [COMPACTED_TAG, 10];
/// The fields that [`record_folded`] writes.
const RECORDED_TAGS: [u32; 3] = [COMPACTED_TAG, 1000, 1001];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Watermark {
    /// The newest generation that the base includes, or 0.
    pub generation: u64,
    /// The last entry of the log that was folded without being flushed, or 0.
    pub log_position: u64,
}

/// How much of a shard a commit folds into the base. With neither part, the commit clears the
/// shard's watermark.
#[derive(Clone, Debug)]
pub struct Folded {
    pub shard: Uuid,
    pub generation: Option<Listed>,
    /// The position and the checksum of the last log entry after the generations, if those are
    /// folded too.
    pub entry: Option<(u64, u32)>,
}

/// Identifies the generation and the log entry at a watermark, to tell them from those of a
/// restarted shard that reuses their numbers.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Fingerprint {
    #[prost(message, optional, tag = "1")]
    shard_id: Option<pb::Uuid>,
    #[prost(uint64, tag = "2")]
    generation: u64,
    #[prost(string, tag = "3")]
    folder: String,
    #[prost(uint64, tag = "4")]
    log_position: u64,
    #[prost(fixed32, tag = "5")]
    entry_checksum: u32,
}

impl Tier {
    /// Whether any shard has a watermark.
    pub fn has_folded(&self) -> bool {
        !self.details.compacted_sstables.is_empty() || !self.extras.folded_logs.is_empty()
    }

    /// The shard's watermark as recorded, without checking that it applies to the shard's files.
    pub fn recorded(&self, shard: Uuid) -> Watermark {
        let shard_id = Some((&shard).into());
        let number_in = |records: &[pb::CompactedSsTable]| {
            records
                .iter()
                .find(|record| record.shard_id == shard_id)
                .map_or(0, |record| record.generation)
        };
        Watermark {
            generation: number_in(&self.details.compacted_sstables),
            log_position: number_in(&self.extras.folded_logs),
        }
    }

    /// The watermark that applies to a shard's files. `manifest` must have been read after the
    /// tier's record.
    pub fn watermark(&self, shard: &Shard, manifest: &ShardManifest) -> Result<Watermark> {
        Ok(if self.has_restarted(shard, manifest)? {
            Watermark::default()
        } else {
            self.recorded(shard.id)
        })
    }

    /// Whether the shard was started afresh, reusing numbers that the watermark had passed.
    pub fn has_restarted(&self, shard: &Shard, manifest: &ShardManifest) -> Result<bool> {
        if manifest.version() == 0 {
            return Ok(false);
        }
        let recorded = self.recorded(shard.id);
        let shard_id = Some((&shard.id).into());
        let fingerprint = self
            .extras
            .fingerprints
            .iter()
            .find(|fingerprint| fingerprint.shard_id == shard_id);
        let is_other_generation = |listed: &Listed| {
            fingerprint.is_some_and(|folded| {
                folded.generation == listed.number && folded.folder != listed.folder
            })
        };
        if manifest.next_generation() <= recorded.generation
            || manifest
                .generations_after(0)
                .iter()
                .any(is_other_generation)
        {
            return Ok(true);
        }
        // Lance's own folds leave no fingerprint, and its index builds drop Pennon's.
        if fingerprint.is_none()
            && self.has_other_bases
            && let Some(first) = manifest.generations_after(0).first()
            && first.number <= recorded.generation
            && (self.is_older_than(shard, first)? || self.has_cloned_watermark(shard)?)
        {
            return Ok(true);
        }
        if recorded.log_position <= manifest.flushed_through() {
            return Ok(false);
        }
        let Some(checksum) = if_found(shard.entry_checksum(recorded.log_position))? else {
            return Ok(true);
        };
        let is_other_entry = |folded: &Fingerprint| {
            folded.log_position == recorded.log_position && folded.entry_checksum != checksum
        };
        Ok(fingerprint.is_some_and(is_other_entry))
    }

    /// Whether the record was written before a generation, and so can't have folded it.
    fn is_older_than(&self, shard: &Shard, generation: &Listed) -> Result<bool> {
        let written = Manifest::try_latest(&shard.store.child(&generation.folder))?;
        let recorded = self
            .record
            .created_at
            .map(|time| UNIX_EPOCH + Duration::from_millis(time));
        Ok(written.zip(recorded).is_some_and(|(written, recorded)| {
            recorded + Duration::from_millis(1) < written.time()
        }))
    }

    /// Whether the dataset is a branch or a clone that got this watermark at its start. All its
    /// shard's files are then newer than the watermark.
    fn has_cloned_watermark(&self, shard: &Shard) -> Result<bool> {
        let folder = format!("{}/{}", self.folder, shard.id);
        let Some(dataset) = shard.store.parent_of(&folder) else {
            return Ok(false);
        };
        let oldest = list_versions(&dataset)?.into_iter().next();
        let Some(oldest) = oldest.map_or(Ok(None), |file| if_found(file.load(&dataset)))? else {
            return Ok(false);
        };
        let generation = |tier: &Self| tier.recorded(shard.id).generation;
        let is_start = oldest.operation().as_deref() == Some("clone");
        Ok(is_start
            && Self::of(&oldest)?.is_some_and(|first| generation(&first) == generation(self)))
    }
}

/// Adds to the tier's record what Lance's commit leaves out: the folded log positions and the
/// fingerprints.
pub(crate) fn record_folded(index: &mut pb::IndexMetadata, folded: &[Folded]) -> Result<()> {
    let Some(details) = index.index_details.as_mut().filter(|_| !folded.is_empty()) else {
        return Ok(());
    };
    let mut lance = parse(|| pb::MemWalIndexDetails::decode(&details.value[..]))?;
    let mut extras = parse(|| Extras::decode(&details.value[..]))?;
    for Folded {
        shard,
        generation,
        entry,
    } in folded
    {
        let shard_id = Some(pb::Uuid::from(shard));
        let earlier = extras
            .fingerprints
            .extract_if(.., |fingerprint| fingerprint.shard_id == shard_id)
            .last();
        extras.folded_logs.retain(|log| log.shard_id != shard_id);
        if generation.is_none() && entry.is_none() {
            lance
                .compacted_sstables
                .retain(|table| table.shard_id != shard_id);
            continue;
        }
        let mut fingerprint = Fingerprint {
            shard_id: shard_id.clone(),
            ..earlier.unwrap_or_default()
        };
        if let Some(listed) = generation {
            fingerprint.generation = listed.number;
            fingerprint.folder = listed.folder.clone();
        }
        (fingerprint.log_position, fingerprint.entry_checksum) = entry.unwrap_or_default();
        extras.fingerprints.push(fingerprint);
        extras
            .folded_logs
            .extend(entry.map(|(generation, _)| pb::CompactedSsTable {
                shard_id,
                generation,
            }));
    }
    let new = [lance.encode_to_vec(), extras.encode_to_vec()].concat();
    details.value = wire::splice(&new, &details.value, |tag| RECORDED_TAGS.contains(&tag))?;
    // A new id tells a concurrent commit that the record has changed.
    index.uuid = Some((&Uuid::new_v4()).into());
    Ok(())
}
