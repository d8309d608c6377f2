//! What the names in a statement stand for: registered tables, views, and paths.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use arrow::datatypes::{DataType, TimeUnit};
use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::logical_expr::{Expr, TableType};
use pennon_files::Input;
use pennon_format::{Manifest, Store, StoreOptions, is_url};
use pennon_table::Snapshot;

use crate::error::{EngineResult, from_files, to_engine};
use crate::provider::{FileTable, LanceTable};
use crate::session::OnWarning;
use crate::statement::lock;
use crate::{Error, FileFormat, ReadOptions, Result, Version, files};

/// Whether a path is to be read as a Lance dataset rather than as files.
pub(crate) fn is_dataset(path: &str) -> bool {
    let names_files = FileFormat::of_path(Path::new(path)).is_some() || path.contains('*');
    Path::new(path).is_dir()
        || path.trim_end_matches('/').ends_with(".lance")
        || path.contains("://") && !names_files
}

/// Whether a name that is not registered can only be meant as a path.
pub(crate) fn is_path(name: &str) -> bool {
    name.contains(['.', '/'])
}

#[derive(Clone)]
pub(crate) enum Entry {
    Path(String),
    Dataset(Store),
    Provider(Arc<dyn TableProvider>),
}

pub(crate) struct Catalog {
    store: StoreOptions,
    read_options: ReadOptions,
    on_warning: Option<OnWarning>,
    named: Mutex<BTreeMap<String, Entry>>,
}

impl fmt::Debug for Catalog {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_list().entries(self.names()).finish()
    }
}

impl Catalog {
    pub(crate) fn new(
        store: StoreOptions,
        read_options: ReadOptions,
        on_warning: Option<OnWarning>,
    ) -> Self {
        Self {
            store,
            read_options,
            on_warning,
            named: Mutex::default(),
        }
    }

    /// A catalog that holds only `named`, and opens paths with this one's options.
    pub(crate) fn with_only(&self, named: BTreeMap<String, Entry>) -> Self {
        Self {
            named: Mutex::new(named),
            ..Self::new(
                self.store.clone(),
                self.read_options.clone(),
                self.on_warning.clone(),
            )
        }
    }

    pub(crate) fn read_options(&self) -> &ReadOptions {
        &self.read_options
    }

    pub(crate) fn copy(&self) -> Self {
        self.with_only(lock(&self.named).clone())
    }

    pub(crate) fn names(&self) -> Vec<String> {
        lock(&self.named).keys().cloned().collect()
    }

    pub(crate) fn register_path(&self, name: &str, path: &str) -> Result<()> {
        let path = match is_dataset(path) {
            true if is_url(path) => path.to_owned(),
            true => Manifest::latest(&Store::open(path, &self.store)?)?
                .store
                .root()
                .to_owned(),
            false => files::find(&[path], &self.store).map(|_| path.to_owned())?,
        };
        lock(&self.named).insert(name.to_owned(), Entry::Path(path));
        Ok(())
    }

    pub(crate) fn register_provider(&self, name: &str, provider: Arc<dyn TableProvider>) {
        lock(&self.named).insert(name.to_owned(), Entry::Provider(provider));
    }

    /// Looks a name up exactly, or else ignoring case if that matches only one entry.
    fn find(&self, name: &str) -> Option<(String, Entry)> {
        let named = lock(&self.named);
        let lowercase = name.to_lowercase();
        let mut alike = named
            .iter()
            .filter(|(known, _)| known.to_lowercase() == lowercase);
        let found = named
            .get_key_value(name)
            .or_else(|| alike.next().filter(|_| alike.next().is_none()));
        found.map(|(name, entry)| (name.clone(), entry.clone()))
    }

    /// The path that a name was registered for.
    pub(crate) fn path_of(&self, name: &str) -> Option<String> {
        if let (_, Entry::Path(path)) = self.find(name)? {
            Some(path)
        } else {
            None
        }
    }

    /// The path registered under `name`, or `name` itself if it is an unregistered path.
    pub(crate) fn stored_at(&self, name: &str) -> Option<String> {
        self.path_of(name)
            .or_else(|| (is_path(name) && self.find(name).is_none()).then(|| name.to_owned()))
    }

    fn provider(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        Ok(Some(match self.find(name) {
            Some((_, Entry::Provider(provider))) => provider,
            Some((_, Entry::Path(path))) => self.open(&path)?,
            Some((_, Entry::Dataset(store))) => Arc::new(LanceTable::latest(&store)?),
            None if is_path(name) || Path::new(name).exists() => self.open(name)?,
            None => return Ok(None),
        }))
    }

    /// The dataset that a name or a path means. A statement's `own` tables hide this catalog's.
    pub(crate) fn dataset(&self, name: &str, own: Option<&Self>) -> Result<LanceTable> {
        let catalog = own.filter(|own| own.table_exist(name)).unwrap_or(self);
        let table = catalog.provider(name)?;
        let table = table.ok_or_else(|| Error::invalid(format!("unknown table \"{name}\"")))?;
        table.downcast_ref().cloned().ok_or_else(|| {
            Error::invalid(format!(
                "{name} is no Lance dataset, so it cannot be altered, merged into, indexed or searched"
            ))
        })
    }

    fn open(&self, path: &str) -> Result<Arc<dyn TableProvider>> {
        if is_dataset(path) {
            return Ok(Arc::new(LanceTable::latest(&Store::open(
                path,
                &self.store,
            )?)?));
        }
        self.open_files(&[path.to_owned()], &self.read_options)
    }

    /// Plain files, or globs of them, as one table.
    pub(crate) fn open_files(
        &self,
        patterns: &[String],
        options: &ReadOptions,
    ) -> Result<Arc<dyn TableProvider>> {
        let paths = files::find(patterns, &self.store)?;
        let input = Input::open(&paths, options, None).map_err(from_files)?;
        // Warned of now, since a column of text may be why the query can't be planned.
        if let Some(warn) = &self.on_warning {
            input.warnings().iter().for_each(|warning| warn(warning));
        }
        Ok(Arc::new(FileTable::new(&patterns.join(", "), input)))
    }
}

#[async_trait]
impl SchemaProvider for Catalog {
    fn table_names(&self) -> Vec<String> {
        self.names()
    }

    async fn table(&self, name: &str) -> EngineResult<Option<Arc<dyn TableProvider>>> {
        self.provider(name).map_err(to_engine)
    }

    async fn table_type(&self, name: &str) -> EngineResult<Option<TableType>> {
        Ok(self.find(name).map(|(_, entry)| {
            if let Entry::Provider(table) = entry {
                table.table_type()
            } else {
                TableType::Base
            }
        }))
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> EngineResult<Option<Arc<dyn TableProvider>>> {
        self.register_provider(&name, table);
        Ok(None)
    }

    fn deregister_table(&self, name: &str) -> EngineResult<Option<Arc<dyn TableProvider>>> {
        match self.find(name) {
            Some((name, Entry::Provider(provider))) => {
                Ok(lock(&self.named).remove(&name).map(|_| provider))
            }
            _ => Ok(None),
        }
    }

    fn table_exist(&self, name: &str) -> bool {
        self.find(name).is_some()
    }
}

/// `pennon_scan(path)` and `pennon_scan(path, version)`.
pub(crate) struct ScanFunction(pub(crate) StoreOptions, pub(crate) Option<OnWarning>);

impl fmt::Debug for ScanFunction {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("pennon_scan")
    }
}

impl TableFunctionImpl for ScanFunction {
    fn call_with_args(&self, args: TableFunctionArgs) -> EngineResult<Arc<dyn TableProvider>> {
        let values: Option<Vec<_>> = args.exprs().iter().map(Expr::as_literal).collect();
        let arguments = values.as_deref().and_then(|values| match values {
            [path] => Some((path.try_as_str()??, None)),
            [path, wanted] => Some((path.try_as_str()??, Some(version(wanted)?))),
            _ => None,
        });
        let Some((path, version)) = arguments else {
            return plan_err!(
                "pennon_scan takes a path, and then perhaps a version number, a tag or a timestamp"
            );
        };
        let store = Store::open(path, &self.0).map_err(to_engine)?;
        let table = version.map_or_else(
            || LanceTable::latest(&store),
            |version| snapshot_at(&store, &version, self.1.as_ref()).map(LanceTable::fixed),
        );
        Ok(Arc::new(table.map_err(to_engine)?))
    }
}

pub(crate) fn snapshot_at(
    store: &Store,
    version: &Version,
    on_warning: Option<&OnWarning>,
) -> Result<Arc<Snapshot>> {
    let snapshot = Snapshot::at(store, version)?;
    on_warning.into_iter().for_each(|warn| {
        snapshot
            .warning()
            .into_iter()
            .for_each(|warning| warn(&warning))
    });
    Ok(snapshot)
}

fn version(value: &ScalarValue) -> Option<Version> {
    let number = |value: ScalarValue| {
        u64::try_from(i64::try_from(value.cast_to(&DataType::Int64).ok()?).ok()?).ok()
    };
    match value.data_type() {
        integer if integer.is_integer() => number(value.clone()).map(Version::Number),
        DataType::Timestamp(..) | DataType::Date32 => {
            let nanoseconds = number(
                value
                    .cast_to(&DataType::Timestamp(TimeUnit::Nanosecond, None))
                    .ok()?,
            )?;
            Some(Version::Time(
                SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds),
            ))
        }
        _ => Some(Version::Tag(value.try_as_str()??.to_owned())),
    }
}
