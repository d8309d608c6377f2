//! Creates a dataset, appends to one, or replaces its rows.

use std::sync::Arc;

use pennon_format::{
    Edit, Error, Manifest, NewFragment, Result, Staging, Store, TableSchema, commit,
};

use super::transaction::{Outcome, Removed, keys_of, rows_of};
use super::{Change, Destination, FRAGMENT_ROWS, retrying, transact, widen};
use crate::feed::{Extra, Fit};
use crate::keys::{KeyColumns, find_key};
use crate::{Feed, Job, fresh};

/// What an import does if the dataset exists. If it does not, every mode creates it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Fail.
    #[default]
    Create,
    /// Add the rows, matching columns by name.
    Append,
    /// Replace its rows and its columns. Earlier versions stay readable.
    Overwrite,
}

/// How to import rows.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    mode: Mode,
    pub(super) key: Option<Vec<String>>,
    rows_per_fragment: Option<usize>,
    extra: Extra,
}

impl ImportOptions {
    /// What to do if the dataset exists. By default, fail.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// The columns that identify a row: never NULL, never repeated.
    pub fn key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            key: Some(columns.into_iter().map(Into::into).collect()),
            ..self
        }
    }

    /// The most rows in one fragment. By default, 1,048,576.
    pub fn rows_per_fragment(self, rows: usize) -> Self {
        Self {
            rows_per_fragment: Some(rows),
            ..self
        }
    }

    /// Whether an append adds the columns and struct fields that the table lacks, in a version of their own.
    pub fn add_columns(self, adds: bool) -> Self {
        Self {
            extra: self.extra.with(Extra::Add, adds),
            ..self
        }
    }

    /// Whether to leave them out instead. By default, they are an error.
    pub fn ignore_extra(self, ignores: bool) -> Self {
        Self {
            extra: self.extra.with(Extra::Ignore, ignores),
            ..self
        }
    }

    #[doc(hidden)]
    pub fn takes_extra(&self) -> bool {
        self.extra != Extra::Refuse
    }

    #[doc(hidden)]
    pub fn appends(&self) -> bool {
        self.mode == Mode::Append
    }
}

fn exists(store: &Store) -> Error {
    Error::invalid(format!(
        "{} already exists; append to it or overwrite it",
        store.root()
    ))
}

pub fn import(store: &Store, mut feed: Feed, options: &ImportOptions, job: &Job) -> Result<Change> {
    const MOST_FRAGMENT_ROWS: usize = 1 << 30;
    let _span = tracing::info_span!("import", dataset = store.root()).entered();
    let fragment_rows = options.rows_per_fragment.unwrap_or(FRAGMENT_ROWS);
    if !(1..=MOST_FRAGMENT_ROWS).contains(&fragment_rows) {
        return Err(Error::invalid(format!(
            "a fragment holds from 1 to {MOST_FRAGMENT_ROWS} rows"
        )));
    }
    let existing = Manifest::try_latest(store)?;
    let schema = match (&existing, options.mode) {
        (Some(_), Mode::Create) => return Err(exists(store)),
        (Some(manifest), Mode::Append) => {
            let own = appended_schema(manifest, options)?;
            let schema = options
                .extra
                .widened(&feed.schema, manifest)?
                .unwrap_or(own);
            feed = options.extra.trim_feed(feed, &schema)?;
            schema
        }
        _ => {
            let key = options
                .key
                .as_ref()
                .map(|names| find_key(&feed.schema, names))
                .transpose()?;
            TableSchema::design(&feed.schema, key.as_deref())?
        }
    };
    if let Some(manifest) = &existing {
        manifest.check_writable()?;
    }

    let staging = &Staging::new(store);
    let mut fit = Fit::whole(&feed.schema, &schema)?;
    let batches = Box::new(feed.batches.map(|batch| fit.apply(&batch?)));
    let destination = Destination {
        staging,
        schema: &schema,
        dataset: existing.as_deref(),
        fragment_rows,
    };
    let added = destination.write(batches, &job.tally(feed.rows), job)?;
    let inserted = rows_of(&added);
    if let Some(key) = KeyColumns::of(&schema)? {
        key.check_unique(&|| keys_of(&key, &schema, &added, job), inserted, job)?;
    }

    let replaced = match (&existing, options.mode) {
        (Some(manifest), Mode::Append) if schema.same_columns(&manifest.schema) => None,
        (Some(manifest), Mode::Append) => {
            widen(store, &manifest.schema, &schema, job).map(|_| None)?
        }
        _ => replace(staging, &schema, &added, options.mode, job)?,
    };
    let version = replaced.map_or_else(|| append(staging, &schema, &added, job), Ok)?;
    Ok(Change {
        version,
        inserted,
        stats: job.stats(),
        ..Change::default()
    })
}

fn appended_schema(manifest: &Manifest, options: &ImportOptions) -> Result<Arc<TableSchema>> {
    let schema = &manifest.schema;
    match &options.key {
        Some(names) if find_key(&schema.arrow, names)? != schema.key => {
            Err(Error::invalid(format!(
                "the key of {} is not {}, and an append cannot change it",
                manifest.store.root(),
                names.join(", ")
            )))
        }
        _ => Ok(schema.clone()),
    }
}

/// Creates or overwrites the dataset, and returns the version. `None` if the rows must be appended
/// after all, because another writer created the dataset first.
fn replace(
    staging: &Staging,
    schema: &Arc<TableSchema>,
    added: &[NewFragment],
    mode: Mode,
    job: &Job,
) -> Result<Option<u64>> {
    let edit = Edit::Overwrite {
        schema: schema.clone(),
        added: added.to_vec(),
    };
    retrying(&staging.store, job, || {
        let store = &staging.store;
        let is_replaced = mode == Mode::Overwrite && Manifest::try_latest(store)?.is_some();
        let lock = if is_replaced {
            fresh::take_over(store, false, job)?
        } else {
            None
        };
        let previous = Manifest::try_latest(store)?;
        match (&previous, mode) {
            (Some(_), Mode::Create) => return Err(exists(&staging.store)),
            (Some(_), Mode::Append) => return Ok(Some(None)),
            _ => {}
        }
        let committed = commit(staging, previous.as_deref(), &edit)?;
        if committed.is_some() && lock.is_some() {
            // If this fails, starting the next tier retires the shards.
            let _ = fresh::retire_dead_shards(store, true, job);
        }
        if let (Some(previous), Some(_)) = (&previous, &committed) {
            warn_of_losses(previous, schema, job);
        }
        Ok(committed.map(|manifest| Some(manifest.version())))
    })
}

/// Warns if an overwrite dropped the table's key or indices, which its user may not expect.
fn warn_of_losses(previous: &Manifest, schema: &TableSchema, job: &Job) {
    let root = previous.store.root();
    let key = previous.schema.key_names();
    if !key.is_empty() && key != schema.key_names() {
        job.warn(&format!(
            "the overwrite of {root} dropped its key ({}); name it as the key to keep it",
            key.join(", ")
        ));
    }
    let indices = previous.index_names();
    if !indices.is_empty() {
        let noun = if indices.len() == 1 {
            "index"
        } else {
            "indices"
        };
        job.warn(&format!(
            "the overwrite of {root} dropped its {noun} {}",
            indices.join(", ")
        ));
    }
}

fn append(
    staging: &Staging,
    schema: &Arc<TableSchema>,
    added: &[NewFragment],
    job: &Job,
) -> Result<u64> {
    let change = transact(&staging.store, job, |transaction| {
        transaction.require_columns(schema)?;
        let outcome = Outcome {
            staging,
            removed: Removed::default(),
            added: added.to_vec(),
            rewritten: Vec::new(),
            replaced: Vec::new(),
            allows: None,
        };
        let version = match KeyColumns::of(schema)? {
            Some(key) => transaction.commit_new_keys(&key, outcome)?,
            None => transaction.commit(outcome)?,
        };
        Ok(version.map(|version| Change {
            version,
            ..Change::default()
        }))
    })?;
    Ok(change.version)
}
