//! Makes and drops an index, each as one version.

use std::sync::Arc;

use arrow::datatypes::DataType;
use pennon_format::{Column, Error, IndexKind, Manifest, Result, Staging, Store, TableSchema};
use pennon_index::key_order;

use super::{Definition, build, commit, live_rows};
use crate::{Job, Stats, fresh};

/// How to make an index.
#[derive(Clone, Debug, Default)]
pub struct IndexOptions {
    name: Option<String>,
    kind: Option<String>,
    replace: bool,
    if_not_exists: bool,
}

impl IndexOptions {
    /// The index's name. By default, the column's with `_idx` after it.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// `btree`, which is the default, `bitmap` or `label_list`, in any letter case.
    pub fn kind(self, kind: impl Into<String>) -> Self {
        Self {
            kind: Some(kind.into()),
            ..self
        }
    }

    /// Whether to replace an index of the same name, rather than fail.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Whether to keep an index of the same name, rather than fail.
    pub fn if_not_exists(self, if_not_exists: bool) -> Self {
        Self {
            if_not_exists,
            ..self
        }
    }
}

/// What making an index did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Indexing {
    pub name: String,
    pub version: u64,
    /// The rows that were indexed. Those of the fresh tier are, once `compact` folds them.
    pub rows: u64,
    pub stats: Stats,
}

/// A column or a struct's field: of exactly that name, or else the only one in any letter case.
fn find_column<'a>(schema: &'a TableSchema, name: &str) -> Result<&'a Arc<Column>> {
    let lowercase = name.to_lowercase();
    let columns = schema.all_columns().map(|(_, column)| column);
    let mut alike = columns.filter(|column| column.field.name().to_lowercase() == lowercase);
    let exact = schema
        .position_of_path(name)
        .map(|position| schema.column(position));
    exact
        .or_else(|| alike.next().filter(|_| alike.next().is_none()))
        .ok_or_else(|| Error::invalid(format!("there is no column {name} to index")))
}

fn choose_kind(column: &Column, asked: Option<&str>) -> Result<IndexKind> {
    let name = column.field.name();
    let data_type = column.field.data_type();
    let is_vector = matches!(data_type, DataType::FixedSizeList(..));
    let asked = asked.unwrap_or(if is_vector { "ivf_rq" } else { "btree" });
    let mut kinds = IndexKind::ALL.into_iter();
    let kind = kinds.find(|kind| kind.name().eq_ignore_ascii_case(asked)).ok_or_else(|| {
        Error::unsupported(format!(
            "not supported: an index of kind {asked}; the kinds are btree, bitmap and label_list"
        ))
    })?;
    if key_order(kind, column).is_some() {
        return Ok(kind);
    }
    let fitting = IndexKind::ALL
        .into_iter()
        .find(|&kind| key_order(kind, column).is_some());
    let advice = fitting.map_or(String::new(), |kind| format!("; use {}", kind.name()));
    Err(Error::invalid(format!(
        "a {} index cannot hold column {name}, which has type {data_type}{advice}",
        kind.name()
    )))
}

fn folders_of(manifest: &Manifest, name: &str) -> Vec<String> {
    let named = manifest.segments().filter(|index| index.name == name);
    named.map(|index| index.folder.clone()).collect()
}

/// Indexes a column in every fragment of the base. Writers are not held up meanwhile, and what they
/// add is scanned until `compact` covers it.
pub fn create_index(
    store: &Store,
    column: &str,
    options: &IndexOptions,
    job: &Job,
) -> Result<Indexing> {
    let _span = tracing::info_span!("index", dataset = store.root()).entered();
    fresh::on_settled(store, job, |manifest| {
        manifest.check_writable()?;
        let column = find_column(&manifest.schema, column)?;
        let layout = choose_kind(column, options.kind.as_deref())?.layout();
        let default_name = || format!("{}_idx", column.field.name());
        let name = options.name.clone().unwrap_or_else(default_name);
        if name.is_empty() || name.starts_with("__lance_") {
            return Err(Error::invalid(
                "an index's name can neither be empty nor start with __lance_",
            ));
        }
        let done = |version, rows| Indexing {
            name: name.clone(),
            version,
            rows,
            stats: job.stats(),
        };

        let replaced = folders_of(manifest, &name);
        if !replaced.is_empty() && options.if_not_exists {
            return Ok(Some(done(manifest.version(), 0)));
        }
        if !replaced.is_empty() && !options.replace {
            return Err(Error::invalid(format!(
                "{} has an index named {name} already; drop or replace it, or choose another name",
                store.root()
            )));
        }
        let staging = Staging::new(store);
        let index = Definition {
            name: &name,
            column,
            layout,
        };
        let rows = live_rows(&manifest.fragments)?;
        let added = build(manifest, &index, &manifest.fragments, &staging, job)?;
        let version = commit(manifest, added, replaced, &staging, job)?;
        Ok(version.map(|version| done(version, rows)))
    })
}

/// Drops an index of any kind, which is named exactly or else in any letter case. Its files stay
/// until `vacuum` removes the versions that list it.
pub fn drop_index(store: &Store, name: &str, if_exists: bool, job: &Job) -> Result<()> {
    fresh::on_settled(store, job, |manifest| {
        manifest.check_writable()?;
        let names = manifest.index_names();
        let mut alike = names
            .iter()
            .filter(|known| known.to_lowercase() == name.to_lowercase());
        let exact = names.iter().find(|known| *known == name);
        let Some(found) = exact.or_else(|| alike.next().filter(|_| alike.next().is_none())) else {
            let known = if names.is_empty() {
                "none".to_owned()
            } else {
                names.join(", ")
            };
            let message = format!("{} has no index named {name}; it has {known}", store.root());
            return if_exists
                .then_some(Some(()))
                .ok_or_else(|| Error::not_found(message));
        };
        let removed = folders_of(manifest, found);
        let version = commit(manifest, Vec::new(), removed, &Staging::new(store), job)?;
        Ok(version.map(drop))
    })
}
