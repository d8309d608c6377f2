//! A searched column's values in one source, which get an index of their own if none covers them.
//!
//! Such an index has every stored row, so it stays right whichever of them die.

use std::sync::Arc;

use pennon_format::{Column, Error, Fragment, Result, TableSchema};
use pennon_scan::{Scan, Sources};

use crate::Snapshot;

/// A smaller generation is indexed in less time than the files would take to open.
const LEAST_STORED_ROWS: u32 = 1024;

/// Names values that never change, for the cache.
#[derive(Hash, PartialEq, Eq)]
pub(super) enum Values {
    /// The folder and the name of a file, and the id of a field in it.
    File(String, String, i32),
    /// The id of a run of log entries, and that of a field.
    Run(u64, i32),
}

#[derive(Clone, Copy)]
pub(super) struct Searched<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) position: usize,
}

impl<'a> Searched<'a> {
    pub(super) fn field(self) -> i32 {
        self.snapshot.schema().column(self.position).id()
    }

    /// The id of each of the base's fragments, with its source's position.
    pub(super) fn base(self) -> impl Iterator<Item = (u32, usize)> {
        let ids = self
            .snapshot
            .manifest
            .fragments
            .iter()
            .map(|of| of.id() as u32);
        ids.zip(self.snapshot.fresh_sources().len()..)
    }

    /// `None` if the source lacks the column.
    pub(super) fn values(self, source: usize) -> Option<Values> {
        let Some(fragment) = self.snapshot.sources[source].fragment() else {
            let run = self.snapshot.fresh.as_ref()?.run_of(source)?;
            return Some(Values::Run(run, self.field()));
        };
        let files = fragment.files_of(self.snapshot.schema().column(self.position));
        let root = fragment.store().root();
        (!files.is_empty()).then(|| Values::File(root.to_owned(), files.join(" "), self.field()))
    }

    /// Every stored row's value and address in one source.
    pub(super) fn scan(self, source: usize) -> Scan {
        let schema = self.snapshot.schema();
        let sources = Sources::from([self.snapshot.sources[source].unmasked()]);
        Scan::new(schema, &sources, vec![self.position, schema.columns.len()])
    }

    /// If a source is a large generation, its rows and where an index of some kind and settings
    /// lies beside them.
    pub(super) fn beside(
        self,
        source: usize,
        kind: &str,
        checksum: u32,
    ) -> Option<(&'a Fragment, String)> {
        let fragment = self.snapshot.fresh_sources().get(source)?.fragment()?;
        self.values(source)
            .filter(|_| fragment.rows() >= LEAST_STORED_ROWS)?;
        let path = format!(
            "_pennon/{kind}/{}-{}-{checksum:08x}",
            fragment.id(),
            self.field()
        );
        Some((fragment, path))
    }
}

/// What a search can look in: text, or vectors.
pub(super) struct Content {
    pub(super) name: &'static str,
    /// The argument that names a column of it.
    pub(super) argument: &'static str,
    pub(super) is_in: fn(&Column) -> bool,
}

impl Content {
    pub(super) fn position(&self, schema: &TableSchema, name: &str) -> Result<usize> {
        let unknown = || Error::invalid(format!("there is no column {name} to search"));
        let position = schema.find_path(name).ok_or_else(unknown)?;
        let column = schema.column(position);
        if !(self.is_in)(column) {
            return Err(Error::invalid(format!(
                "column {name} has type {}, and so holds no {}",
                column.field.data_type(),
                self.name
            )));
        }
        Ok(position)
    }

    /// The column that a search means if it names none: the only one of the `indexed`, or else the
    /// only one with this content.
    pub(super) fn only_column(
        &self,
        snapshot: &Snapshot,
        indexed: impl Iterator<Item = Arc<Column>>,
    ) -> Result<String> {
        let mut columns: Vec<_> = indexed.collect();
        if columns.is_empty() {
            columns = snapshot.schema().columns.to_vec();
            columns.retain(|column| (self.is_in)(column));
        }
        let mut names: Vec<_> = columns.iter().map(|of| of.field.name().as_str()).collect();
        names.sort_unstable();
        names.dedup();
        let root = snapshot.manifest.store.root();
        match names[..] {
            [only] => Ok(only.to_owned()),
            [] => Err(Error::invalid(format!(
                "{root} has no column of {}",
                self.name
            ))),
            _ => Err(Error::invalid(format!(
                "name the {} to search, since {root} has several: {}",
                self.argument,
                names.join(", ")
            ))),
        }
    }
}
