//! Adds columns with their values, and commits any change of columns.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use pennon_format::{
    Alteration, Edit, Error, ErrorKind, Manifest, NewColumns, NewField, Result, Staging, Store,
    TableSchema, find_column,
};
use pennon_scan::in_parallel;

use super::assigned::{Assigned, Rest};
use super::backfill::backfill;
use super::{Change, Transaction, commit_rebasing, transact_folded};
use crate::feed::{Fit, Held, addable};
use crate::keys::{KeyColumns, find_key};
use crate::{Batches, Feed, Job, Snapshot};

/// The table's columns with some more, and those alone.
fn with_more(
    manifest: &Manifest,
    fields: &[Arc<Field>],
) -> Result<(Arc<TableSchema>, Arc<TableSchema>)> {
    if fields.is_empty() {
        return Err(Error::invalid("the source has no column to add"));
    }
    let mut columns = Alteration::of(manifest);
    for field in fields {
        let untyped = || {
            Error::invalid(format!(
                "column {} has only NULLs, so give it a type",
                field.name()
            ))
        };
        let field = addable(field)
            .ok_or_else(untyped)?
            .with_nullable(field.is_nullable());
        columns.add(&NewField {
            parents: Vec::new(),
            field,
        })?;
    }
    let schema = columns.finish()?;
    let added: Vec<_> = (manifest.schema.columns.len()..schema.columns.len()).collect();
    Ok((schema.clone(), schema.select(&added)?))
}

/// Adds the columns that `compute` gives for a snapshot's live rows, in stored order. Each row's
/// address must follow them.
pub fn add_computed(
    store: &Store,
    job: &Job,
    mut compute: impl FnMut(&Arc<Snapshot>) -> Result<Feed<'static>>,
) -> Result<Change> {
    transact_folded(store, job, |transaction| {
        let manifest = &transaction.snapshot.manifest;
        let feed = compute(&transaction.snapshot)?;
        let fields = feed.schema.fields();
        let (schema, added) = with_more(manifest, &fields[..fields.len().saturating_sub(1)])?;
        transaction.change_columns(schema, |staging| {
            backfill(&added, feed.batches, manifest, staging, job)
        })
    })
}

/// Adds a source's columns, but for those to match rows `on`. A row with no match gets NULL.
pub fn add_columns(store: &Store, feed: Feed, on: Option<&[String]>, job: &Job) -> Result<Change> {
    let manifest = Manifest::latest(store)?;
    let table = &manifest.schema;
    let on = on.map_or_else(
        || Ok(table.key.clone()),
        |names| find_key(&table.arrow, names),
    )?;
    if on.is_empty() {
        let message = format!(
            "{} has no key, so name the columns to match rows on",
            store.root()
        );
        return Err(Error::invalid(message));
    }
    let place = |&column: &usize| {
        let name = table.arrow.field(column).name();
        find_column(&feed.schema, name)
            .ok_or_else(|| Error::invalid(format!("the source lacks the key column {name}")))
    };
    let key_places = on.iter().map(place).collect::<Result<Vec<_>>>()?;
    let mut places: Vec<_> = (0..feed.schema.fields().len()).collect();
    places.retain(|place| !key_places.contains(place));
    let nullable = |&place: &usize| Arc::new(feed.schema.field(place).clone().with_nullable(true));
    let fields: Vec<_> = places.iter().map(nullable).collect();

    let (_, added) = with_more(&manifest, &fields)?;
    let mut fit = Fit::whole(&Schema::new(fields.clone()), &added)?;
    let mut fit_keys = Fit::whole(&feed.schema.project(&key_places)?, &*table.select(&on)?)?;
    let mut held_keys = Held::new(job.buffer_bytes());
    let values = feed.batches.map(|batch| {
        let batch = batch?;
        job.meter.check()?;
        held_keys.push(fit_keys.apply(&batch.project(&key_places)?)?)?;
        fit.apply(&batch.project(&places)?)
    });
    let values = Held::of(values, job.buffer_bytes())?;
    let key = KeyColumns::new(table, on)?;
    let keys = || Ok(Box::new(held_keys.iter().map(Ok)) as Batches);
    key.check_unique(&keys, values.rows, job)?;

    transact_folded(store, job, |transaction| {
        let snapshot = &transaction.snapshot;
        transaction.require_columns(table)?;
        let (schema, added) = with_more(&snapshot.manifest, &fields)?;
        let matches = key.search(&keys, &snapshot.sources, job)?;
        let pairs = matches.iter().map(|found| (found.sought, found.address));
        let values = Assigned::pair(added, &values, pairs)?;
        let manifest = &*snapshot.manifest;
        let updated = values.entries.len() as u64;
        let tally = job.tally(Some(updated));
        let change = transaction.change_columns(schema, |staging| {
            in_parallel(job.threads, manifest.fragments.len(), |source| {
                let fragment = (manifest, &manifest.fragments[source]);
                let entries = values.of_source(source);
                let new = values.write(fragment, entries, Rest::Null, staging, job)?;
                tally.add(entries.len()).map(|()| new)
            })
        })?;
        Ok(change.map(|change| Change { updated, ..change }))
    })
}

/// Gives a table the empty columns that `widened` has beyond those it had `before`. False if another
/// writer has changed its columns meanwhile.
pub(crate) fn widen(
    store: &Store,
    before: &TableSchema,
    widened: &Arc<TableSchema>,
    job: &Job,
) -> Result<bool> {
    let mut is_done = false;
    transact_folded(store, job, |transaction| {
        let now = transaction.snapshot.schema();
        is_done = now.same_columns(before) || now.same_columns(widened);
        transaction.change_columns(if is_done { widened } else { now }.clone(), |_| {
            Ok(Vec::new())
        })
    })?;
    Ok(is_done)
}

impl Transaction<'_> {
    /// Fails unless the table still has the columns that a change was made for.
    pub(super) fn require_columns(&self, schema: &TableSchema) -> Result<()> {
        if self.snapshot.schema().same_columns(schema) {
            return Ok(());
        }
        let root = self.snapshot.manifest.store.root();
        let message = format!("another writer changed the columns of {root}; nothing was written");
        Err(Error::new(ErrorKind::Conflict, message))
    }

    /// Commits other columns, with the files that `write` makes. The tier must be folded.
    pub(super) fn change_columns(
        &self,
        schema: Arc<TableSchema>,
        write: impl FnOnce(&Staging) -> Result<Vec<NewColumns>>,
    ) -> Result<Option<Change>> {
        let manifest = &self.snapshot.manifest;
        let change = |version| Change {
            version,
            ..Change::default()
        };
        if schema.same_columns(&manifest.schema) {
            return Ok(Some(change(manifest.version())));
        }
        let staging = &Staging::new(&manifest.store);
        let written = write(staging)?;
        if self.is_overtaken()? {
            return Ok(None);
        }
        let edit = Edit::Columns { schema, written };
        let Some(next) = commit_rebasing(staging, manifest, &edit, &|_| Ok(false), self.job)?
        else {
            return Ok(None);
        };
        let kept = next.index_names();
        for name in manifest
            .index_names()
            .iter()
            .filter(|name| !kept.contains(name))
        {
            self.job.warn(&format!(
                "the index {name} was dropped with its column's old values"
            ));
        }
        Ok(Some(change(next.version())))
    }
}
