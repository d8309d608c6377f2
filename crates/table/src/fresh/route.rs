//! Sends each key to the one shard in which it hides its older rows.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use pennon_format::mem_wal::{Shard, ShardManifest, Sharding, Tier, Uuid};
use pennon_format::{Error, Manifest, Result};

use crate::{Job, Snapshot};

/// The sharding spec's value for a shard's rows. `None` if one shard takes every row.
pub(super) type Label = Option<Vec<u8>>;

pub(super) struct Router {
    pub(super) sharding: Sharding,
    shards: BTreeMap<Label, Uuid>,
}

impl Router {
    pub(super) fn new(base: &Manifest, tier: &Tier, job: &Job) -> Result<Self> {
        let sharding = Sharding::of(tier, &base.schema)?;
        let mut existing = Vec::new();
        for shard in tier.shards(&base.store)? {
            let manifest = shard.latest()?;
            existing.extend(
                (!manifest.is_retired() && manifest.version() > 0).then_some((shard, manifest)),
            );
        }
        let refuse = |cause: &str| {
            let ids: Vec<_> = existing
                .iter()
                .take(4)
                .map(|(shard, _)| shard.id.to_string())
                .collect();
            let root = base.store.root();
            let count = existing.len();
            let ids = ids.join(", ");
            Error::unsupported(format!(
                "cannot tell which of the {count} shards of {root} ({ids}) a key belongs to: {cause}"
            ))
        };
        let shards = match (&existing[..], sharding.column) {
            ([], None) => [(None, sharding.new_shard(&[]))].into(),
            ([(only, manifest)], column) if column.is_none() || manifest.label().is_none() => {
                [(None, only.id)].into()
            }
            (_, None) => return Err(refuse("no sharding spec tells them apart")),
            (_, Some(column)) => {
                let mut shards = BTreeMap::new();
                for (shard, manifest) in &existing {
                    let labels = labels_in(shard, manifest, base, &sharding, column, job)?;
                    if labels.len() > 1
                        || labels
                            .into_iter()
                            .any(|label| shards.insert(Some(label), shard.id).is_some())
                    {
                        return Err(refuse("their rows do not follow the sharding spec"));
                    }
                }
                shards
            }
        };
        Ok(Self { sharding, shards })
    }

    /// Splits the rows by shard, keeping their order.
    pub(super) fn split(&self, rows: &RecordBatch) -> Result<Vec<(Uuid, Label, RecordBatch)>> {
        if let Some(&only) = self.shards.get(&None) {
            return Ok(vec![(only, None, rows.clone())]);
        }
        let part = |(label, positions): (Vec<u8>, Vec<u32>)| {
            let new_shard = self.sharding.new_shard(&label);
            let label = Some(label);
            let shard = self.shards.get(&label).copied().unwrap_or(new_shard);
            Ok((
                shard,
                label,
                take_record_batch(rows, &UInt32Array::from(positions))?,
            ))
        };
        self.sharding
            .split(rows.column(self.sharding.column.unwrap_or(0)))?
            .into_iter()
            .map(part)
            .collect()
    }
}

/// The labels of a shard's rows. Lance's writer does not record a shard's label, so without one in
/// the manifest they are derived from the shard's keys.
fn labels_in(
    shard: &Shard,
    manifest: &ShardManifest,
    base: &Manifest,
    sharding: &Sharding,
    column: usize,
    job: &Job,
) -> Result<BTreeSet<Vec<u8>>> {
    if let Some(label) = manifest.label() {
        return Ok([label.to_vec()].into());
    }
    let snapshot = Snapshot::latest(&base.store)?;
    let mut labels = BTreeSet::new();
    let Some(fresh) = &snapshot.fresh else {
        return Ok(labels);
    };
    let (Some(view), Some(key)) = (fresh.shard(shard), &fresh.columns.key) else {
        return Ok(labels);
    };
    let place = key
        .columns
        .iter()
        .position(|&part| part == column)
        .unwrap_or(0);
    for layer in view.layers() {
        labels.extend(
            sharding
                .split(layer.keys(key, &job.meter)?.values.column(place))?
                .into_keys(),
        );
    }
    Ok(labels)
}
