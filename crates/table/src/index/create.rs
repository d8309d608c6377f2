//! Makes and drops an index, each as one version.

use arrow::datatypes::DataType;
use pennon_format::{Column, Error, IndexKind, Manifest, Result, Staging, Store};
use pennon_index::key_order;
use pennon_text::Settings;
use pennon_vector::{Design, dimension_of};

use super::{Definition, Form, build, commit, live_rows};
use crate::{Job, Snapshot, Stats, fresh, search};

/// How to make an index.
#[derive(Clone, Debug, Default)]
pub struct IndexOptions {
    name: Option<String>,
    kind: Option<String>,
    settings: Vec<(String, String)>,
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

    /// `btree`, `bitmap`, `label_list`, `inverted` or `ivf_rq`, in any letter case. By default,
    /// `ivf_rq` for vectors and `btree` for anything else.
    pub fn kind(self, kind: impl Into<String>) -> Self {
        Self {
            kind: Some(kind.into()),
            ..self
        }
    }

    /// Sets an option of the index's kind, such as `language` or `metric`. A list's items are
    /// separated by spaces.
    pub fn option(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.settings.push((name.into(), value.to_string()));
        self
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

fn fits(kind: IndexKind, column: &Column) -> bool {
    match kind {
        IndexKind::Inverted => column.holds_text(),
        IndexKind::IvfRq => dimension_of(column).is_some(),
        _ => key_order(kind, column).is_some(),
    }
}

fn choose_kind(column: &Column, asked: Option<&str>) -> Result<IndexKind> {
    let name = column.field.name();
    let data_type = column.field.data_type();
    let is_vector = matches!(data_type, DataType::FixedSizeList(..));
    let asked = asked.unwrap_or(if is_vector { "ivf_rq" } else { "btree" });
    let kinds = || IndexKind::ALL.into_iter();
    let Some(kind) = kinds().find(|kind| kind.name().eq_ignore_ascii_case(asked)) else {
        let known = IndexKind::ALL.map(IndexKind::name).join(", ");
        return Err(Error::unsupported(format!(
            "not supported: an index of kind {asked}; the kinds are {known}"
        )));
    };
    if fits(kind, column) {
        return Ok(kind);
    }
    let fitting = kinds().find(|&kind| fits(kind, column));
    let advice = match fitting {
        _ if kind == IndexKind::IvfRq => {
            "; it needs floats of a fixed length, such as FLOAT[384]".to_owned()
        }
        Some(kind) => format!("; use {}", kind.name()),
        None => String::new(),
    };
    Err(Error::invalid(format!(
        "an index of kind {} cannot hold column {name}, which has type {data_type}{advice}",
        kind.name()
    )))
}

fn choose_form(column: &Column, options: &IndexOptions) -> Result<Form> {
    match (
        choose_kind(column, options.kind.as_deref())?,
        &options.settings[..],
    ) {
        (IndexKind::Inverted, settings) => Settings::of_options(settings).map(Form::Text),
        (IndexKind::IvfRq, settings) => Design::of_options(column, settings).map(Form::Vector),
        (kind, []) => Ok(Form::Scalar(kind.layout())),
        (kind, [(option, _), ..]) => Err(Error::unsupported(format!(
            "not supported: the option {option} of a {} index",
            kind.name()
        ))),
    }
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
        let position = manifest.schema.find_path(column);
        let unknown = || Error::invalid(format!("there is no column {column} to index"));
        let column = manifest.schema.column(position.ok_or_else(unknown)?);
        let form = choose_form(column, options)?;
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
            form,
        };
        let is_for_search = !matches!(index.form, Form::Scalar(_));
        let added = build(manifest, index, &manifest.fragments, &staging, job)?;
        let rows = added
            .iter()
            .map(|new| live_rows(&new.fragments))
            .sum::<Result<_>>()?;
        let version = commit(manifest, added, replaced, &staging, job)?;
        if version.is_some() && is_for_search {
            // The index is made, and a generation that has none beside it is still searched.
            let _ = Snapshot::latest(store).and_then(|now| search::index_generations(&now, job));
        }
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
