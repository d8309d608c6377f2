//! Replays the writes that a restore set aside: the newest of each key, unless the key has changed
//! since the restore.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::filter_record_batch;
use pennon_format::mem_wal::Watermark;
use pennon_format::{Result, Store, Version, if_found};
use pennon_scan::{Scan, Sources, Worker, take};

use super::key_set::hash;
use super::set_aside::SetAside;
use super::shadow::Shadow;
use super::tail::{Start, Tail};
use super::view::{ShardView, open_generations, shadows_within};
use super::{Fresh, Write, Writer};
use crate::keys::KeyColumns;
use crate::{Feed, ImportOptions, Job, Mode, Snapshot, import};

/// Returns the number of rows and deletions written.
pub(super) fn put_back(store: &Store, aside: &SetAside, job: &Job) -> Result<u64> {
    let now = Snapshot::latest(store)?;
    let columns = Fresh::columns_for(now.fresh.as_ref(), &now.manifest)?;
    let schema = now.schema();
    let shard = aside.shard.clone();
    let manifest = shard.latest()?;
    let generations = open_generations(&shard, &manifest.generations_after(0), &columns, None)?;
    let tail = Tail::read(
        &shard,
        &manifest,
        Start::of(&manifest, Watermark::default()),
        &columns,
        None,
    )?;
    let view = ShardView {
        shard,
        manifest,
        is_live: true,
        generations,
        tail,
    };
    let sources: Sources = shadows_within(&columns, &view)
        .iter()
        .map(Shadow::source)
        .collect();
    let rows = Worker::new(&job.queue(Scan::new(
        schema,
        &sources,
        (0..schema.columns.len()).collect(),
    ))?);
    let Some(key) = &columns.key else {
        let options = ImportOptions::default().mode(Mode::Append);
        return Ok(import(store, Feed::new(schema.arrow.clone(), rows), &options, job)?.inserted);
    };

    let restored = if_found(Snapshot::at(store, &Version::Number(aside.version)))?;
    let since = Since {
        key,
        now: &now,
        restored,
        job,
    };
    let writer = Writer::open(store, None, job)?;
    let upserts = Feed::new(schema.arrow.clone(), rows)
        .in_batches_of(None)
        .batches
        .map(|rows| {
            let rows = rows?;
            Ok(filter_record_batch(
                &rows,
                &since.untouched(&rows.project(&key.columns)?)?.into(),
            )?)
        });
    let mut written = writer
        .write(
            Write::Upsert,
            Feed::new(schema.arrow.clone(), upserts),
            |_| Ok(()),
            job,
        )?
        .rows;
    for layer in view.layers() {
        let keys = layer.keys(key, &job.meter)?;
        // If a key has no live row, its last write was a deletion.
        let live = key.find_rows(&keys.values, &sources, job)?;
        let is_deleted = |row: usize| live[row].is_none() && !keys.superseded.contains(row as u32);
        let deleted: Vec<_> = (0..live.len()).map(is_deleted).collect();
        let deleted = filter_record_batch(&keys.values, &deleted.into())?;
        let deleted = filter_record_batch(&deleted, &since.untouched(&deleted)?.into())?;
        let feed = Feed::new(deleted.schema(), std::iter::once(Ok(deleted))).in_batches_of(None);
        written += writer.write(Write::Delete, feed, |_| Ok(()), job)?.rows;
    }
    Ok(written)
}

/// What has happened to a table since a restore.
struct Since<'a> {
    key: &'a KeyColumns,
    now: &'a Snapshot,
    /// The version that the restore made. `None` if another tool's cleanup has removed it, and then
    /// only changes that are still in the tier can be detected.
    restored: Option<Arc<Snapshot>>,
    job: &'a Job,
}

impl Since<'_> {
    /// For each key, whether it is unchanged since the restore.
    fn untouched(&self, keys: &RecordBatch) -> Result<Vec<bool>> {
        let mut untouched = self.same_in_base(keys)?;
        let encoded = self.key.encode(keys.columns())?;
        for layer in self.now.fresh.iter().flat_map(Fresh::layers) {
            let written = layer.keys(self.key, &self.job.meter)?;
            for (key, is_untouched) in encoded.iter().zip(&mut untouched) {
                *is_untouched &= !written.contains(key, hash(key));
            }
        }
        Ok(untouched)
    }

    /// For each key, whether the base has the same row as at the restore, or still has none.
    fn same_in_base(&self, keys: &RecordBatch) -> Result<Vec<bool>> {
        let now = Snapshot::base(self.now.manifest.clone());
        let mut same = vec![true; keys.num_rows()];
        let Some(then) = &self.restored else {
            return Ok(same);
        };
        let position_then = |column: usize| {
            let column = &now.schema().columns[column];
            let position = then
                .schema()
                .columns
                .iter()
                .position(|old| old.id() == column.id())?;
            (then.schema().arrow.field(position).data_type() == column.field.data_type())
                .then_some(position)
        };
        let Some(old_key) = self
            .key
            .columns
            .iter()
            .map(|&column| position_then(column))
            .collect()
        else {
            return Ok(same);
        };
        let old_rows =
            KeyColumns::new(then.schema(), old_key)?.find_rows(keys, &then.sources, self.job)?;
        let new_rows = self.key.find_rows(keys, &now.sources, self.job)?;
        let mut in_both = Vec::new();
        for (row, addresses) in old_rows.into_iter().zip(new_rows).enumerate() {
            match addresses {
                (Some(old), Some(new)) => in_both.push((row, old, new)),
                (old, new) => same[row] = old == new,
            }
        }
        if in_both.is_empty() {
            return Ok(same);
        }
        let old_addresses: Vec<_> = in_both.iter().map(|&(_, old, _)| old).collect();
        let new_addresses: Vec<_> = in_both.iter().map(|&(_, _, new)| new).collect();
        for column in 0..now.schema().columns.len() {
            let Some(old_column) = position_then(column) else {
                continue;
            };
            let old = self.values(then, old_column, &old_addresses)?;
            let new = self.values(&now, column, &new_addresses)?;
            for (index, &(row, ..)) in in_both.iter().enumerate() {
                same[row] &= old.slice(index, 1).to_data() == new.slice(index, 1).to_data();
            }
        }
        Ok(same)
    }

    fn values(&self, snapshot: &Snapshot, column: usize, addresses: &[u64]) -> Result<ArrayRef> {
        Ok(
            take(&snapshot.scan(vec![column]), addresses, &self.job.meter)?
                .column(0)
                .clone(),
        )
    }
}
