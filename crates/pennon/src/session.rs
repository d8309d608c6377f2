//! Settings and named tables, on an engine.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
};
use datafusion::execution::SessionState;
use datafusion::prelude::{SessionConfig, SessionContext};
use pennon_format::{Manifest, Store, StoreOptions};
use pennon_scan::Meter;
use pennon_sql::OwnTables;
use pennon_table::{Job, OnProgress};
use tokio::sync::watch;

use crate::catalog::{Catalog, ScanFunction, snapshot_at};
use crate::engine::Engine;
use crate::error::{EngineResult, from_engine};
use crate::lookup::Lookups;
use crate::settings::Settings;
use crate::source::Reading;
use crate::statement::{Statement, lock};
use crate::{
    Change, Error, ImportOptions, Interrupt, Progress, Query, ReadOptions, Result, Rows, Source,
    Table, Version, files, rules, search,
};

/// Sets up a [`Session`].
#[derive(Clone, Default)]
pub struct SessionBuilder {
    threads: Option<usize>,
    memory_limit: Option<usize>,
    skips_sync: bool,
    storage_options: BTreeMap<String, String>,
    read_options: ReadOptions,
    folder: Option<String>,
    on_progress: Option<OnProgress>,
    on_warning: Option<OnWarning>,
    #[cfg(feature = "distributed")]
    workers: Vec<String>,
    #[cfg(feature = "distributed")]
    token: Option<String>,
    #[cfg(feature = "distributed")]
    tls_ca: Option<std::path::PathBuf>,
}

pub(crate) use pennon_scan::OnWarning;

impl SessionBuilder {
    /// How many threads do the work. By default, one a core.
    pub fn threads(self, threads: usize) -> Self {
        Self {
            threads: Some(threads),
            ..self
        }
    }

    /// The bytes that queries, writes and caches share. Past it, work spills to the temporary
    /// folder.
    ///
    /// By default, four fifths of the container's or the machine's memory.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self {
            memory_limit: Some(bytes),
            ..self
        }
    }

    /// Whether a write to a local disk is synced before it is reported. It is, by default.
    pub fn sync(self, sync: bool) -> Self {
        Self {
            skips_sync: !sync,
            ..self
        }
    }

    /// Settings of an object store, such as `endpoint`, which take precedence over the
    /// environment's.
    pub fn storage_options(
        mut self,
        options: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.storage_options = options
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()))
            .collect::<BTreeMap<_, _>>();
        self
    }

    /// Sets options that the readers of CSV and other files would otherwise detect.
    pub fn read_options(self, read_options: ReadOptions) -> Self {
        Self {
            read_options,
            ..self
        }
    }

    /// Where `CREATE TABLE name` puts `name.lance`. Without one, a new table must be given by its
    /// path.
    pub fn folder(self, folder: impl Into<String>) -> Self {
        Self {
            folder: Some(folder.into()),
            ..self
        }
    }

    /// Called, from any thread, as writes and upkeep go on.
    pub fn on_progress(self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self {
            on_progress: Some(Arc::new(report)),
            ..self
        }
    }

    /// Called, from any thread, with what a user should know though nothing failed.
    pub fn on_warning(self, report: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self {
            on_warning: Some(Arc::new(report)),
            ..self
        }
    }

    /// Spreads queries over the workers at these addresses, each `HOST:PORT`. Writes stay in this
    /// process.
    #[cfg(feature = "distributed")]
    pub fn workers(self, addresses: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            workers: addresses.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// The secret that a cluster's workers and its coordinators share.
    #[cfg(feature = "distributed")]
    pub fn token(self, token: impl Into<String>) -> Self {
        Self {
            token: Some(token.into()),
            ..self
        }
    }

    /// Calls the workers over TLS. `file` has the certificates, in PEM form, of the authorities
    /// that signed theirs. Workers check one another against the same ones.
    #[cfg(feature = "distributed")]
    pub fn tls_ca(self, file: impl Into<std::path::PathBuf>) -> Self {
        Self {
            tls_ca: Some(file.into()),
            ..self
        }
    }

    /// Starts the session's threads.
    pub fn build(self) -> Result<Session> {
        let engine = Engine::start(self.threads, self.memory_limit)?;
        let store = Arc::new(StoreOptions {
            sync: !self.skips_sync,
            remote: self.storage_options.clone(),
            ..StoreOptions::new(&engine.resources)
        });
        let catalog = Arc::new(Catalog::new(
            StoreOptions::clone(&store),
            self.read_options.clone(),
            self.on_warning.clone(),
        ));
        let shared = Shared {
            context: self
                .context(&engine, &store, &catalog)
                .map_err(from_engine)?,
            engine,
            store: store.clone(),
            catalog,
            stop: watch::Sender::new(()),
            meters: Mutex::default(),
            temporary_changes: Default::default(),
            lookups: Lookups::default(),
            #[cfg(feature = "distributed")]
            cluster: crate::cluster::Cluster::new(
                &self.workers,
                self.token.as_deref(),
                self.tls_ca.as_deref(),
                self.on_warning.clone(),
            )?,
            setup: self,
        };
        Ok(Session(Arc::new(shared), store))
    }

    fn context(
        &self,
        engine: &Engine,
        store: &StoreOptions,
        catalog: &Arc<Catalog>,
    ) -> EngineResult<SessionContext> {
        let mut config = SessionConfig::new()
            .with_target_partitions(engine.threads)
            .with_option_extension(Settings::default());
        let options = config.options_mut();
        options.catalog.create_default_catalog_and_schema = false;
        rules::configure(options);
        engine.fit_to_memory(options);
        let catalogs = MemoryCatalogProviderList::new();
        let schemas = MemoryCatalogProvider::new();
        schemas.register_schema(&options.catalog.default_schema, catalog.clone())?;
        catalogs.register_catalog(options.catalog.default_catalog.clone(), Arc::new(schemas));
        let state = pennon_sql::session_state(config, engine.environment.clone())
            .with_catalog_list(Arc::new(catalogs));
        let context = SessionContext::new_with_state(rules::install(state).build());
        context.register_udtf(
            "pennon_scan",
            Arc::new(ScanFunction(store.clone(), self.on_warning.clone())),
        );
        search::register_functions(&context, catalog);
        files::register_functions(&context, catalog);
        Ok(context)
    }
}

/// Runs SQL and opens tables. Its clones share everything, and may be used from several threads at
/// once.
#[derive(Clone)]
pub struct Session(pub(crate) Arc<Shared>, Arc<StoreOptions>);

pub(crate) struct Shared {
    pub(crate) engine: Engine,
    /// The builder's storage options, which paths in SQL use.
    store: Arc<StoreOptions>,
    pub(crate) context: SessionContext,
    pub(crate) catalog: Arc<Catalog>,
    /// Signalled on any interrupt. Each running task then checks its meter to see if it must stop.
    pub(crate) stop: watch::Sender<()>,
    meters: Mutex<Vec<Weak<Meter>>>,
    /// Held while a temporary table changes.
    pub(crate) temporary_changes: tokio::sync::Mutex<()>,
    pub(crate) lookups: Lookups,
    #[cfg(feature = "distributed")]
    pub(crate) cluster: Option<crate::cluster::Cluster>,
    setup: SessionBuilder,
}

impl Session {
    /// A session with the default settings.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts from the default settings.
    pub fn builder() -> SessionBuilder {
        SessionBuilder::default()
    }

    /// Runs one statement. A query's rows are computed as they are read. Any other statement is
    /// done on return.
    pub fn sql(&self, sql: &str) -> Result<Rows> {
        self.query(sql).run()
    }

    /// Starts a statement that has parameters, or tables of its own.
    pub fn query(&self, sql: &str) -> Query {
        let session = Self(self.0.clone(), self.0.store.clone());
        Query {
            session,
            sql: sql.to_owned(),
            parameters: Default::default(),
            tables: Vec::new(),
        }
    }

    /// A clone that opens and imports with extra object-store options. Paths in SQL still use the
    /// builder's options.
    pub fn with_storage_options(
        &self,
        options: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let mut store = StoreOptions::clone(&self.1);
        store.remote.extend(
            options
                .into_iter()
                .map(|(key, value)| (key.into(), value.into())),
        );
        Self(self.0.clone(), Arc::new(store))
    }

    /// Registers a dataset, a file or a glob as a table. Each statement sees its current contents.
    pub fn register(&self, name: &str, path: &str) -> Result<()> {
        self.0.catalog.register_path(name, path)
    }

    /// Names a table that is open.
    pub fn register_table(&self, name: &str, table: &Table) -> Result<()> {
        self.0.catalog.register_provider(name, table.provider()?);
        Ok(())
    }

    /// The names of the tables and views, sorted.
    pub fn table_names(&self) -> Vec<String> {
        self.0.catalog.names()
    }

    /// The name and the path of every `NAME.lance` in a folder, on a disk or in an object store,
    /// sorted.
    pub fn datasets_in(&self, folder: &str) -> Result<Vec<(String, String)>> {
        let store = self.store(folder)?;
        if !store.is_remote() {
            std::fs::read_dir(store.root()).map_err(|error| Error::io("list", folder, &error))?;
        }
        let dataset = |entry: &String| {
            Some((
                entry.strip_suffix(".lance")?.to_owned(),
                store.location_of(entry),
            ))
        };
        let mut datasets: Vec<_> = store.list("")?.iter().filter_map(dataset).collect();
        datasets.sort();
        Ok(datasets)
    }

    /// Opens a dataset. The table follows later writes, this process's or another's.
    pub fn open(&self, path: &str) -> Result<Table> {
        let store = self.store(path)?;
        Manifest::latest(&store)?;
        Ok(Table::new(self, store, None))
    }

    /// Opens one version of a dataset, for reading. That is the base alone, without the fresh tier.
    pub fn open_at(&self, path: &str, version: Version) -> Result<Table> {
        let store = self.store(path)?;
        let snapshot = snapshot_at(&store, &version, self.0.setup.on_warning.as_ref())?;
        Ok(Table::new(self, store, Some(snapshot)))
    }

    /// Writes a source's rows to a dataset, as one version.
    pub fn import(&self, source: Source, dataset: &str, options: ImportOptions) -> Result<Change> {
        let store = self.store(dataset)?;
        let job = self.job();
        let existing = if options.appends() {
            Manifest::try_latest(&store)?
        } else {
            None
        };
        let feed = source.feed(
            self,
            existing.as_ref().map(|manifest| &*manifest.schema.arrow),
            Reading {
                takes_extra: options.takes_extra(),
                ..Reading::default()
            },
            &job,
        )?;
        pennon_table::import(&store, feed, &options, &job)
    }

    /// Makes the statements and operations that are running fail with
    /// [`Interrupted`](crate::ErrorKind::Interrupted), promptly.
    pub fn interrupt(&self) {
        lock(&self.0.meters)
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|meter| meter.interrupt());
        self.0.stop.send_replace(());
    }

    pub(crate) fn store(&self, path: &str) -> Result<Store> {
        self.0.engine.open(path, &self.1)
    }

    pub(crate) fn store_options(&self) -> &StoreOptions {
        &self.1
    }

    pub(crate) fn has_workers(&self) -> bool {
        #[cfg(feature = "distributed")]
        return self.0.cluster.is_some();
        #[cfg(not(feature = "distributed"))]
        false
    }

    /// The state in which to plan a new statement, whose own tables hide the session's.
    pub(crate) fn state_for(&self, job: &Job, own_tables: &Arc<Catalog>) -> SessionState {
        let mut state = self.0.context.state();
        let config = state.config_mut();
        Statement::begin(config, job, None);
        config.set_extension(Arc::new(OwnTables(own_tables.clone())));
        state
    }

    pub(crate) fn warn(&self, warning: &str) {
        self.0
            .setup
            .on_warning
            .iter()
            .for_each(|report| report(warning));
    }

    pub(crate) fn read_options(&self) -> &ReadOptions {
        &self.0.setup.read_options
    }

    pub(crate) fn folder(&self) -> Option<&str> {
        self.0.setup.folder.as_deref()
    }

    #[cfg(feature = "distributed")]
    pub(crate) fn token(&self) -> Option<&str> {
        self.0.setup.token.as_deref()
    }

    pub(crate) fn syncs(&self) -> bool {
        self.0.store.sync
    }

    /// The resources of a new operation, which [`Self::interrupt`] reaches.
    pub(crate) fn job(&self) -> Job {
        let mut job = Job::new(self.0.engine.threads, &self.0.engine.resources);
        job.on_progress = self.0.setup.on_progress.clone();
        job.meter = Interrupt::new_meter(&self.0.stop);
        if let Some(report) = &self.0.setup.on_warning {
            job.meter.listen(report.clone());
        }
        let mut meters = lock(&self.0.meters);
        meters.retain(|meter| meter.strong_count() > 0);
        meters.push(Arc::downgrade(&job.meter));
        job
    }
}
