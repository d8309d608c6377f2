use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use pennon_format::{Manifest, Store};
use pennon_table::Snapshot;

use crate::provider::LanceTable;
use crate::{
    Analysis, Change, Check, Commit, Compaction, Error, Info, MergeOptions, Result, Session, Source, Vacuum,
    VacuumOptions,
};

/// A Lance dataset, from [`Session::open`] or [`Session::open_at`].
#[derive(Clone)]
pub struct Table {
    pub(crate) session: Session,
    pub(crate) store: Store,
    /// The version that was asked for, if one was.
    fixed: Option<Arc<Snapshot>>,
}

impl Table {
    pub(crate) fn new(session: &Session, store: Store, fixed: Option<Arc<Snapshot>>) -> Self {
        Self { session: session.clone(), store, fixed }
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        self.fixed.clone().map_or_else(|| Snapshot::latest(&self.store), Ok)
    }

    pub(crate) fn writable(&self) -> Result<&Store> {
        match &self.fixed {
            Some(snapshot) => Err(read_only(snapshot)),
            None => Ok(&self.store),
        }
    }

    /// The dataset's absolute path, or its URL.
    pub fn path(&self) -> &str {
        self.store.root()
    }

    /// The table's columns.
    pub fn schema(&self) -> Result<SchemaRef> {
        let manifest =
            self.fixed.as_ref().map_or_else(|| Manifest::latest(&self.store), |fixed| Ok(fixed.manifest.clone()));
        Ok(manifest?.schema.arrow.clone())
    }

    /// The table for a DataFusion `SessionContext` of your own, whose threads, settings and SQL dialect then apply.
    ///
    /// Its scans prune, filter and take dynamic filters as a [`Session`]'s do. Each query sees the latest rows.
    pub fn provider(&self) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(
            self.fixed.clone().map_or_else(|| LanceTable::latest(&self.store), |fixed| Ok(LanceTable::fixed(fixed)))?,
        ))
    }

    /// Describes the table without reading its rows.
    pub fn info(&self) -> Result<Info> {
        pennon_table::info(&*self.snapshot()?)
    }

    /// The versions that still exist, oldest first.
    pub fn history(&self) -> Result<Vec<Commit>> {
        pennon_table::history(&self.store)
    }

    /// Updates, deletes and inserts rows by key, as one version.
    pub fn merge(&self, source: Source, options: MergeOptions) -> Result<Change> {
        let (store, job) = (self.writable()?, self.session.job());
        pennon_table::merge(store, source.feed(&self.session, Some(&*self.schema()?), &job)?, &options, &job)
    }

    /// Rewrites small and much-deleted fragments.
    pub fn compact(&self) -> Result<Compaction> {
        pennon_table::compact(self.writable()?, &self.session.job())
    }

    /// Stores zone maps for the data files that lack them. It makes no new version.
    pub fn analyze(&self) -> Result<Analysis> {
        pennon_table::analyze(&*self.snapshot()?, &self.session.job())
    }

    /// Reads every row, and names what is damaged.
    pub fn check(&self) -> Result<Check> {
        pennon_table::check(&*self.snapshot()?, &self.session.job())
    }

    /// Removes old versions, and the files that nothing needs.
    pub fn vacuum(&self, options: VacuumOptions) -> Result<Vacuum> {
        pennon_table::vacuum(self.writable()?, &options, &self.session.job())
    }
}

pub(crate) fn read_only(snapshot: &Snapshot) -> Error {
    let (root, version) = (snapshot.manifest.store.root(), snapshot.manifest.version());
    Error::invalid(format!("{root} was opened at version {version}, so it cannot be changed"))
}
