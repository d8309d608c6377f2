//! One attempt to delete some of a snapshot's rows and add others.

use std::collections::BTreeMap;
use std::sync::Arc;

use pennon_format::{Edit, Error, NewColumns, NewFragment, Result, Staging, Store};
use pennon_scan::{Scan, Sources, Worker, locate, take};
use roaring::RoaringBitmap;

use super::absorb::TinyFragments;
use super::{Change, commit_rebasing, retrying};
use crate::fresh::{self, Fold};
use crate::keys::KeyColumns;
use crate::snapshot::sources_of;
use crate::{Batches, Job, Snapshot};

/// Runs `attempt` on the latest snapshot, and again whenever it gives `None` because another writer
/// got in its way.
///
/// The fresh tier's writers are stopped meanwhile, and the change's version folds the tier in.
pub fn transact(
    store: &Store,
    job: &Job,
    mut attempt: impl FnMut(&Transaction) -> Result<Option<Change>>,
) -> Result<Change> {
    let change = retrying(store, job, || {
        let lock = fresh::take_over(store, true, job)?;
        let snapshot = Snapshot::latest(store)?;
        snapshot.manifest.check_writable()?;
        let has_tail = snapshot
            .sources
            .iter()
            .any(|source| source.fragment().is_none());
        let is_restored = fresh::pending_restore(&snapshot.manifest)?.is_some();
        if has_tail || is_restored || lock.is_none() && snapshot.fresh.is_some() {
            return Ok(None);
        }
        snapshot
            .set_aside_warning()
            .iter()
            .for_each(|warning| job.warn(warning));
        attempt(&Transaction { snapshot, job })
    })?;
    Ok(Change {
        stats: job.stats(),
        ..change
    })
}

/// Like [`transact`], on a table whose fresh tier is empty: a version of its own first folds that.
pub(crate) fn transact_folded(
    store: &Store,
    job: &Job,
    mut attempt: impl FnMut(&Transaction) -> Result<Option<Change>>,
) -> Result<Change> {
    transact(store, job, |unfolded| {
        let Some(fold) = Fold::write(&unfolded.snapshot, &|_| false, job)? else {
            return attempt(unfolded);
        };
        let Some(folded) = fold.commit(&Staging::new(store), &|_| Ok(true), job)? else {
            return Ok(None);
        };
        let snapshot = Snapshot::base(folded);
        attempt(&Transaction { snapshot, job })
    })
}

/// One attempt at a change, based on one snapshot.
pub struct Transaction<'a> {
    pub snapshot: Arc<Snapshot>,
    pub(super) job: &'a Job,
}

/// Rows of a snapshot, by the position of their source.
#[derive(Default)]
pub(super) struct Removed(BTreeMap<usize, RoaringBitmap>);

impl Removed {
    pub(super) fn extend(&mut self, addresses: impl IntoIterator<Item = u64>) {
        for (source, row) in addresses.into_iter().map(locate) {
            self.0.entry(source).or_default().insert(row);
        }
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        let (source, row) = locate(address);
        self.0.get(&source).is_some_and(|rows| rows.contains(row))
    }

    pub(super) fn count(&self) -> u64 {
        self.0.values().map(RoaringBitmap::len).sum()
    }
}

/// What an attempt wants to commit.
pub(super) struct Outcome<'a> {
    /// Holds the added fragments' files.
    pub(super) staging: &'a Staging,
    pub(super) removed: Removed,
    pub(super) added: Vec<NewFragment>,
    pub(super) rewritten: Vec<NewColumns>,
    /// The addresses of the rows that the first added rows replace, in the same order. Needed only
    /// for stable row ids.
    pub(super) replaced: Vec<u64>,
    /// Given the rows that other writers have added meanwhile, says whether the change still
    /// stands.
    pub(super) allows: Option<Check<'a>>,
}

type Check<'a> = &'a dyn Fn(&Sources) -> Result<bool>;

impl Transaction<'_> {
    /// Whether a table whose tier was empty has changed since, as by a writer on another machine.
    pub(crate) fn is_overtaken(&self) -> Result<bool> {
        let latest = Snapshot::latest(&self.snapshot.manifest.store)?;
        Ok(
            latest.manifest.version() != self.snapshot.manifest.version()
                || !latest.fresh_sources().is_empty(),
        )
    }

    /// `None` for a source of the fresh tier.
    fn fragment_id(&self, source: usize) -> Option<u64> {
        let in_base = source.checked_sub(self.snapshot.fresh_sources().len())?;
        self.snapshot
            .manifest
            .fragments
            .get(in_base)
            .map(|fragment| fragment.id())
    }

    /// For each address, the base row whose stable id it has, as `fragment id << 32 | row`. A fresh
    /// row has the id of the base row that it hides, if any.
    fn origins_of(&self, addresses: &[u64]) -> Result<Vec<u64>> {
        let origin = |&address: &u64| {
            let (source, row) = locate(address);
            self.fragment_id(source)
                .map_or(NewFragment::NO_ORIGIN, |id| id << 32 | u64::from(row))
        };
        let mut origins: Vec<_> = addresses.iter().map(origin).collect();
        let fresh: Vec<_> = (0..origins.len())
            .filter(|&index| origins[index] == NewFragment::NO_ORIGIN)
            .collect();
        if fresh.is_empty() {
            return Ok(origins);
        }
        let manifest = &self.snapshot.manifest;
        let Some(key) = KeyColumns::of(&manifest.schema)? else {
            return Ok(origins);
        };
        let scan = self.snapshot.scan(key.columns.clone());
        let fresh_addresses: Vec<_> = fresh.iter().map(|&index| addresses[index]).collect();
        let keys = take(&scan, &fresh_addresses, &self.job.meter)?;
        let hidden = key.find_rows(&keys, &Snapshot::base(manifest.clone()).sources, self.job)?;
        for (index, hidden) in fresh.into_iter().zip(hidden) {
            if let Some((source, row)) = hidden.map(locate) {
                origins[index] = manifest.fragments[source].id() << 32 | u64::from(row);
            }
        }
        Ok(origins)
    }

    /// Gives the version that holds the outcome, or `None` if the attempt must be redone.
    pub(super) fn commit(&self, outcome: Outcome) -> Result<Option<u64>> {
        let Outcome {
            staging,
            removed,
            mut added,
            rewritten,
            replaced,
            allows,
        } = outcome;
        let manifest = &self.snapshot.manifest;
        let mut origins = self.origins_of(&replaced)?.into_iter();
        for new in &mut added {
            new.origins = origins
                .by_ref()
                .take(new.fragment.rows() as usize)
                .collect();
        }
        if removed.0.is_empty() && added.is_empty() && rewritten.is_empty() {
            return Ok(Some(manifest.version()));
        }
        let fold = Fold::write(
            &self.snapshot,
            &|address| removed.contains(address),
            self.job,
        )?;
        let deleted = removed
            .0
            .into_iter()
            .filter_map(|(source, rows)| Some((self.fragment_id(source)?, rows)));
        if let Some(mut fold) = fold {
            deleted.for_each(|(id, rows)| *fold.deleted.entry(id).or_default() |= rows);
            fold.added.extend(added);
            fold.rewritten = rewritten;
            let committed = fold.commit(staging, allows.unwrap_or(&|_| Ok(true)), self.job)?;
            return Ok(committed.map(|manifest| manifest.version()));
        }
        let deleted: BTreeMap<_, _> = deleted.collect();
        let is_whole_rows = rewritten.is_empty();
        let edit = if is_whole_rows && added.is_empty() {
            Edit::Delete { deleted }
        } else if let Some(tiny) = TinyFragments::of(manifest).filter(|_| is_whole_rows) {
            tiny.absorb(deleted, added, staging, self.job)?
        } else if is_whole_rows && deleted.is_empty() && allows.is_none() {
            Edit::Append { added }
        } else {
            // Lance makes a racing merge on a key retry after an update, but not after an append.
            Edit::Update {
                deleted,
                added,
                rewritten,
                folded: Vec::new(),
            }
        };
        let committed = commit_rebasing(
            staging,
            manifest,
            &edit,
            allows.unwrap_or(&|_| Ok(true)),
            self.job,
        )?;
        Ok(committed.map(|manifest| manifest.version()))
    }

    /// Commits an outcome, unless an added row has the key of a row that the table keeps. The
    /// caller must have checked that the added rows' keys are unique.
    pub(super) fn commit_new_keys(
        &self,
        key: &KeyColumns,
        outcome: Outcome,
    ) -> Result<Option<u64>> {
        let added = outcome.added.clone();
        let keys = || keys_of(key, &self.snapshot.manifest.schema, &added, self.job);
        let matches = key.search(&keys, &self.snapshot.sources, self.job)?;
        if let Some(taken) = matches
            .iter()
            .find(|found| !outcome.removed.contains(found.address))
        {
            let taken = key.describe_nth(&keys, taken.sought)?;
            return Err(Error::invalid(format!(
                "the table already has the key {taken}"
            )));
        }
        let own = outcome.allows.unwrap_or(&|_| Ok(true));
        let allows =
            |newer: &Sources| Ok(own(newer)? && key.search(&keys, newer, self.job)?.is_empty());
        self.commit(Outcome {
            allows: Some(&allows),
            ..outcome
        })
    }
}

/// Reads the keys back from fragments that were just written.
pub(crate) fn keys_of(
    key: &KeyColumns,
    schema: &Arc<pennon_format::TableSchema>,
    added: &[NewFragment],
    job: &Job,
) -> Result<Batches<'static>> {
    let scan = Scan::new(
        schema,
        &sources_of(added.iter().map(|new| &new.fragment)),
        key.columns.clone(),
    );
    Ok(Box::new(Worker::new(&job.queue(scan)?)))
}

pub(crate) fn rows_of(added: &[NewFragment]) -> u64 {
    added.iter().map(|new| u64::from(new.fragment.rows())).sum()
}
