//! An open dataset: its writes, its upkeep and its description.

use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use pennon_format::{Manifest, Store};
use pennon_table::Snapshot;

use crate::catalog::Entry;
use crate::provider::LanceTable;
use crate::source::Reading;
use crate::statement::lock;
use crate::{
    Analysis, Change, Check, Commit, Compaction, Error, Flush, IndexInfo, IndexOptions, Indexing,
    Info, MergeOptions, Result, Search, Session, Source, UpsertOptions, Vacuum, VacuumOptions,
    Writer, WriterOptions, Written,
};

/// A Lance dataset, from [`Session::open`] or [`Session::open_at`].
#[derive(Clone)]
pub struct Table {
    pub(crate) session: Session,
    pub(crate) store: Store,
    /// The version that was asked for, if one was.
    fixed: Option<Arc<Snapshot>>,
    /// Kept between upserts, and shared among clones so that their writes can share a sync.
    writer: Arc<Mutex<Option<Arc<Writer>>>>,
}

impl Table {
    pub(crate) fn new(session: &Session, store: Store, fixed: Option<Arc<Snapshot>>) -> Self {
        Self {
            session: session.clone(),
            store,
            fixed,
            writer: Arc::default(),
        }
    }

    fn manifest(&self) -> Result<Arc<Manifest>> {
        self.fixed.as_ref().map_or_else(
            || Manifest::latest(&self.store),
            |fixed| Ok(fixed.manifest.clone()),
        )
    }

    pub(crate) fn entry(&self) -> Entry {
        let fixed = |snapshot| Entry::Provider(Arc::new(LanceTable::fixed(snapshot)));
        self.fixed
            .clone()
            .map_or_else(|| Entry::Dataset(self.store.clone()), fixed)
    }

    pub(crate) fn snapshot(&self) -> Result<Arc<Snapshot>> {
        self.fixed
            .clone()
            .map_or_else(|| Snapshot::latest(&self.store), Ok)
    }

    pub(crate) fn writable(&self) -> Result<&Store> {
        match &self.fixed {
            Some(snapshot) => Err(read_only(snapshot)),
            None => Ok(&self.store),
        }
    }

    pub(crate) fn warn_of_set_aside_writes(&self) {
        let latest = self.writable().and_then(Manifest::latest).ok();
        if let Some(warning) = latest.and_then(|latest| pennon_table::set_aside_warning(&latest)) {
            self.session.warn(&warning);
        }
    }

    /// The dataset's absolute path, or its URL.
    pub fn path(&self) -> &str {
        self.store.root()
    }

    /// The table's columns. Queries give a dictionary 32-bit keys if it is declared with narrower
    /// ones.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.manifest()?.schema.declared.clone())
    }

    /// The names of the key's columns. Empty if the table has no key.
    pub fn key(&self) -> Result<Vec<String>> {
        Ok(self.manifest()?.schema.key_names())
    }

    /// The version of the base table.
    pub fn version(&self) -> Result<u64> {
        Ok(self.manifest()?.version())
    }

    /// The table for a DataFusion `SessionContext` of your own, whose threads, settings and SQL
    /// dialect then apply.
    ///
    /// Its scans prune, filter and take dynamic filters as a [`Session`]'s do. Each query sees the
    /// latest rows.
    pub fn provider(&self) -> Result<Arc<dyn TableProvider>> {
        let table = match &self.fixed {
            Some(snapshot) => LanceTable::fixed(snapshot.clone()),
            None => LanceTable::latest(&self.store)?,
        };
        Ok(Arc::new(table.keeping(&self.session.0.engine)))
    }

    /// Starts a search, which sees every acknowledged write.
    pub fn search(&self) -> Search {
        Search::new(self)
    }

    /// Describes the table. It reads no values but the keys, and those only if there are fresh
    /// rows.
    pub fn info(&self) -> Result<Info> {
        self.warn_of_set_aside_writes();
        pennon_table::info(&*self.snapshot()?)
    }

    /// The versions that still exist, oldest first.
    pub fn history(&self) -> Result<Vec<Commit>> {
        pennon_table::history(&self.store)
    }

    /// Updates, deletes and inserts rows by key, as one version.
    pub fn merge(&self, source: Source, options: MergeOptions) -> Result<Change> {
        let store = self.writable()?;
        let job = self.session.job();
        let reading = Reading {
            is_partial: options.is_partial(),
            takes_extra: options.takes_extra(),
        };
        let feed = source.feed(
            &self.session,
            Some(&self.manifest()?.schema.arrow),
            reading,
            &job,
        )?;
        pennon_table::merge(store, feed, &options, &job)
    }

    /// Adds the source's columns, as one version that writes only those. Rows are matched `on` some
    /// columns, by default the key, and one with no match gets NULL.
    pub fn add_columns(&self, source: Source, on: Option<&[String]>) -> Result<Change> {
        let store = self.writable()?;
        let job = self.session.job();
        let feed = source.feed(
            &self.session,
            Some(&self.manifest()?.schema.arrow),
            Reading::default(),
            &job,
        )?;
        pennon_table::add_columns(store, feed, on, &job)
    }

    /// Adds each row, or replaces the whole row that has its key, through the fresh tier. See
    /// [`Writer::upsert`].
    ///
    /// Unlike a [`Writer`], each call takes over from any other writer. Dropping the table waits
    /// for upkeep.
    pub fn upsert(&self, source: Source) -> Result<Written> {
        self.own_writer()?.upsert(source)
    }

    /// Like [`Self::upsert`], for a stream of changes. See [`Writer::upsert_with`].
    pub fn upsert_with(&self, source: Source, options: &UpsertOptions) -> Result<Written> {
        self.own_writer()?.upsert_with(source, options)
    }

    /// Deletes the rows that have the source's keys, through the fresh tier.
    pub fn delete(&self, keys: Source) -> Result<Written> {
        self.own_writer()?.delete(keys)
    }

    /// A writer for a stream of upserts and deletes. The table must have a key.
    pub fn writer(&self, options: WriterOptions) -> Result<Writer> {
        self.warn_of_set_aside_writes();
        Writer::open(self, options)
    }

    fn own_writer(&self) -> Result<Arc<Writer>> {
        let mut kept = lock(&self.writer);
        match &*kept {
            Some(writer) if writer.is_current()? => Ok(writer.clone()),
            _ => Ok(kept
                .insert(Arc::new(self.writer(WriterOptions::default())?))
                .clone()),
        }
    }

    /// Turns the fresh tier's unflushed log entries into generations. This fences another tool's
    /// writer of those entries.
    pub fn flush(&self) -> Result<Flush> {
        self.warn_of_set_aside_writes();
        pennon_table::flush(self.writable()?, &self.session.job())
    }

    /// Folds the fresh tier into the base, rewrites small and much-deleted fragments, and brings
    /// the indices up to date. It fences no writer.
    pub fn compact(&self) -> Result<Compaction> {
        self.warn_of_set_aside_writes();
        pennon_table::compact(self.writable()?, &self.session.job())
    }

    /// Reapplies the upserts and deletes that another tool's restore set aside, except for keys
    /// that have changed since.
    pub fn keep_set_aside(&self) -> Result<Written> {
        pennon_table::keep_set_aside(self.writable()?, &self.session.job())
    }

    /// Removes for good the upserts and deletes that another tool's restore set aside. Says whether
    /// there were any.
    pub fn drop_set_aside(&self) -> Result<bool> {
        pennon_table::drop_set_aside(self.writable()?, &self.session.job())
    }

    /// Indexes a column, or a struct's field such as `point.x`, as one version. Other writers may go
    /// on meanwhile, and [`Self::compact`] covers what they add.
    pub fn create_index(&self, column: &str, options: IndexOptions) -> Result<Indexing> {
        pennon_table::create_index(self.writable()?, column, &options, &self.session.job())
    }

    /// Drops an index of any kind, as one version.
    pub fn drop_index(&self, name: &str) -> Result<()> {
        pennon_table::drop_index(self.writable()?, name, false, &self.session.job())
    }

    /// The table's indices, whichever tool made them.
    pub fn indexes(&self) -> Result<Vec<IndexInfo>> {
        pennon_table::list_indices(&*self.snapshot()?, &self.session.job())
    }

    /// Stores zone maps for the data files that lack them, and the masks of the fresh tier. It
    /// makes no new version.
    pub fn analyze(&self) -> Result<Analysis> {
        pennon_table::analyze(&*self.snapshot()?, &self.session.job())
    }

    /// Reads every row and every index that Pennon uses, and names what is damaged.
    pub fn check(&self) -> Result<Check> {
        self.warn_of_set_aside_writes();
        match &self.fixed {
            Some(snapshot) => pennon_table::check(snapshot, &self.session.job()),
            None => pennon_table::check_latest(&self.store, &self.session.job()),
        }
    }

    /// Removes old versions, and the files that nothing needs.
    pub fn vacuum(&self, options: VacuumOptions) -> Result<Vacuum> {
        self.warn_of_set_aside_writes();
        pennon_table::vacuum(self.writable()?, &options, &self.session.job())
    }
}

pub(crate) fn read_only(snapshot: &Snapshot) -> Error {
    let root = snapshot.manifest.store.root();
    let version = snapshot.manifest.version();
    Error::invalid(format!(
        "{root} was opened at version {version}, so it cannot be changed"
    ))
}
