//! Moves the fresh tier's rows into the base, in a commit that also records how far each shard has
//! been folded.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::UInt64Type;
use pennon_format::mem_wal::{Folded, Tier};
use pennon_format::{
    Edit, Error, ErrorKind, Manifest, NewColumns, NewFragment, Result, Staging, Store,
};
use pennon_scan::{Hidden, Scan, Source, Sources, Worker, address, in_parallel, locate};
use roaring::RoaringBitmap;

use super::view::ShardView;
use super::{Fresh, flush_own, pending_restore, settle};
use crate::write::{Destination, commit_rebasing, keys_of, retrying, rows_of};
use crate::{Batches, Job, Snapshot};

/// Folds as much as possible without fencing any writer. Returns the numbers of rows added to the
/// base and deleted from it.
pub(crate) fn fold(store: &Store, job: &Job) -> Result<(u64, u64)> {
    let _span = tracing::info_span!("fold", dataset = store.root()).entered();
    flush_own(store, false, job)?;
    retrying(store, job, || {
        let snapshot = Snapshot::latest(store)?;
        if pending_restore(&snapshot.manifest)?.is_some() {
            return settle(store, job).map(|_| None);
        }
        let Some(fold) = Fold::write(&snapshot, &|_| false, job)? else {
            return trim(&snapshot.manifest, job).map(|()| Some((0, 0)));
        };
        let counts = (
            rows_of(&fold.added),
            fold.deleted.values().map(RoaringBitmap::len).sum(),
        );
        Ok(fold
            .commit(&Staging::new(store), &|_| Ok(true), job)?
            .map(|_| counts))
    })
}

/// The edit that folds a snapshot's tier, with its files written. A transaction may add its own
/// changes before the commit.
pub(crate) struct Fold<'a> {
    snapshot: &'a Snapshot,
    fresh: &'a Fresh,
    staging: Staging,
    folded: Vec<Folded>,
    pub(crate) deleted: BTreeMap<u64, RoaringBitmap>,
    pub(crate) added: Vec<NewFragment>,
    pub(crate) rewritten: Vec<NewColumns>,
}

impl<'a> Fold<'a> {
    /// Writes the tier's live rows as new fragments, except those whose addresses are `removed`.
    /// `None` if there is nothing to fold.
    ///
    /// A tail is folded without being flushed, since a flush would fence its writer. Its rows may
    /// come up again in that writer's next generation, where they hide their copies in the base.
    /// Without a key they would be duplicates, so a keyless table's tails are not folded.
    pub(crate) fn write(
        snapshot: &'a Snapshot,
        removed: &(dyn Fn(u64) -> bool + Sync),
        job: &Job,
    ) -> Result<Option<Self>> {
        let Some(fresh) = &snapshot.fresh else {
            return Ok(None);
        };
        let manifest = &snapshot.manifest;
        let folds_tails = fresh.columns.key.is_some();
        let mut folded = Vec::new();
        for ShardView {
            shard,
            generations,
            tail,
            ..
        } in &fresh.shards
        {
            let generation = generations.last().and_then(|layer| layer.listed()).cloned();
            let entry = if folds_tails && !tail.layers.is_empty() {
                Some((tail.end, shard.entry_checksum(tail.end)?))
            } else {
                None
            };
            if generation.is_some() || entry.is_some() {
                folded.push(Folded {
                    shard: shard.id,
                    generation,
                    entry,
                });
            }
        }
        if folded.is_empty() {
            return Ok(None);
        }
        fresh.require_one_shard_a_key(snapshot.fresh_sources(), job)?;
        fresh.shards.iter().try_for_each(|view| view.shard.sync())?;

        let base = &fresh.shadows[snapshot.fresh_sources().len()..];
        let hidden = in_parallel(job.threads, base.len(), |index| {
            Ok(base[index].rows(&job.meter)?
                - &*manifest.fragments[index].deleted()?.unwrap_or_default())
        })?;
        let deleted = manifest
            .fragments
            .iter()
            .map(|fragment| fragment.id())
            .zip(hidden)
            .filter(|(_, rows)| !rows.is_empty());

        let skipped = snapshot
            .fresh_sources()
            .iter()
            .take_while(|source| !folds_tails && source.fragment().is_none())
            .count();
        let sources = Sources::from(&snapshot.fresh_sources()[skipped..]);
        let width = manifest.schema.columns.len();
        let without_removed = |batch: Result<RecordBatch>| {
            let mut batch = batch?;
            let addresses = batch.remove_column(width);
            let kept = BooleanArray::from_unary(addresses.as_primitive::<UInt64Type>(), |row| {
                !removed(row + address(skipped, 0))
            });
            Ok(filter_record_batch(&batch, &kept)?)
        };
        let batches = Worker::new(&job.queue(Scan::new(
            &manifest.schema,
            &sources,
            (0..=width).collect(),
        ))?)
        .map(without_removed);
        let staging = Staging::new(&manifest.store);
        let added =
            Destination::of(&staging, manifest).write(Box::new(batches), &job.tally(None), job)?;
        let mut fold = Self {
            snapshot,
            fresh,
            staging,
            folded,
            deleted: deleted.collect(),
            added,
            rewritten: Vec::new(),
        };
        fold.trace_origins(job)?;
        Ok(Some(fold))
    }

    /// Lets each row keep the stable id of the row that it replaces.
    fn trace_origins(&mut self, job: &Job) -> Result<()> {
        let manifest = &self.snapshot.manifest;
        let Some(key) = self
            .fresh
            .columns
            .key
            .as_ref()
            .filter(|_| manifest.has_stable_row_ids())
        else {
            return Ok(());
        };
        let mut origins = vec![NewFragment::NO_ORIGIN; rows_of(&self.added) as usize];
        let keys = || keys_of(key, &manifest.schema, &self.added, job);
        for found in key.search(&keys, &Snapshot::base(manifest.clone()).sources, job)? {
            let (source, row) = locate(found.address);
            origins[found.sought as usize] = manifest.fragments[source].id() << 32 | u64::from(row);
        }
        let mut origins = origins.into_iter();
        self.added.iter_mut().for_each(|new| {
            new.origins = origins
                .by_ref()
                .take(new.fragment.rows() as usize)
                .collect()
        });
        Ok(())
    }

    /// Commits the fold. `staging` and `allows` belong to the change that was added to it, if any.
    /// `None` if the whole attempt must be redone.
    pub(crate) fn commit(
        self,
        staging: &Staging,
        allows: &dyn Fn(&Sources) -> Result<bool>,
        job: &Job,
    ) -> Result<Option<Arc<Manifest>>> {
        // The tier also hides rows that other writers have added meanwhile. This edit does not
        // delete those, so it must be redone if there are any.
        let allows = |newer: &Sources| {
            for shadow in self
                .fresh
                .shadows_on(newer.iter().filter_map(|source| source.fragment()), None)
            {
                if !shadow.rows(&job.meter)?.is_empty() {
                    return Ok(false);
                }
            }
            allows(newer)
        };
        let edit = Edit::Update {
            deleted: self.deleted,
            added: self.added,
            rewritten: self.rewritten,
            folded: self.folded,
        };
        let committed = commit_rebasing(staging, &self.snapshot.manifest, &edit, &allows, job);
        match &committed {
            Ok(Some(manifest)) => {
                self.staging.keep();
                // If trimming fails, the next fold or vacuum does it.
                let _ = trim(manifest, job);
            }
            Err(error) if !matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Conflict) => {
                self.staging.keep()
            }
            _ => {}
        }
        committed
    }
}

/// Takes the folded generations and log entries out of their shards' manifests. Otherwise Lance's
/// scanner and its next writer would let them hide newer changes to the base.
pub(crate) fn trim(manifest: &Manifest, job: &Job) -> Result<()> {
    let Some(tier) = Tier::of(manifest)? else {
        return Ok(());
    };
    let store = &manifest.store;
    for shard in tier.shards(store)? {
        retrying(store, job, || {
            let mut next = shard.latest()?;
            let folded = tier.watermark(&shard, &next)?;
            let had_generations = next.trim(folded.generation);
            let had_entries = next.skip_folded(folded);
            if !had_generations && !had_entries {
                return Ok(Some(()));
            }
            // The process that committed the fold may have died before syncing it.
            store.sync_folder("_versions")?;
            Ok(shard.publish(next)?.map(drop))
        })?;
    }
    Ok(())
}

impl Fresh {
    /// Fails if several shards hold the same key. Shards don't hide each other's rows, and nothing
    /// says which of two rows is the newer.
    pub(super) fn require_one_shard_a_key(&self, sources: &[Arc<Source>], job: &Job) -> Result<()> {
        let shards = self
            .shards
            .iter()
            .filter(|view| view.layers().next().is_some())
            .count();
        let Some(key) = self.columns.key.as_ref().filter(|_| shards > 1) else {
            return Ok(());
        };
        let scan = Scan::new(self.columns.table(), &sources.into(), key.columns.clone());
        let keys = || Ok(Box::new(Worker::new(&job.queue(scan.clone())?)) as Batches);
        let checked = key.check_unique(
            &keys,
            sources.iter().map(|source| u64::from(source.rows())).sum(),
            job,
        );
        checked.map_err(|error| match error.kind() {
            ErrorKind::Invalid => Error::invalid(format!(
                "{error} in several shards of the fresh tier; delete it from all but one"
            )),
            _ => error,
        })
    }
}
