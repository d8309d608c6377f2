//! One snapshot of a dataset, with its columns as DuckDB sees them.

use std::sync::Arc;

use pennon_format::{Error, Result, Store, StoreOptions, TableSchema, Version, is_url};
use pennon_scan::{Key, Order, Scan, Sources};
use pennon_table::Snapshot;

use crate::host::{Context, LogicalType, Value};
use crate::types::{SqlType, readable};
use crate::vector::{Route, columns_of};

/// The parameters of `pennon_scan`. All but the first are optional.
pub const PARAMETERS: [&str; 3] = ["path", "version", "storage_options"];

/// Opens a location, if DuckDB's settings allow access to it.
pub fn store(context: Context, location: &str, storage_options: Option<Value>) -> Result<Store> {
    let mut options = StoreOptions::default();
    if let Some(given) = storage_options {
        // DuckDB's own message would quote the credentials.
        let malformed = || {
            Error::invalid(
                "storage_options must map names to values, as in MAP {'region': 'eu-west-1'}",
            )
        };
        let map = given
            .cast(
                context,
                &LogicalType::parse(context, "MAP(VARCHAR, VARCHAR)")?,
            )
            .map_err(|_| malformed())?;
        let mut entries = map.children()?.into_iter();
        while let (Some(name), Some(value)) = (entries.next(), entries.next()) {
            options.remote.insert(
                name.text()?,
                value.present()?.ok_or_else(malformed)?.text()?,
            );
        }
    }
    match location.strip_prefix("file://") {
        None if is_url(location) && context.setting("enable_external_access")?.integer()? == 0 => {
            Err(Error::invalid(
                "cannot reach an object store while enable_external_access is false",
            ))
        }
        None if is_url(location) => Store::open(location, &options),
        path => Store::open(&context.local_path(path.unwrap_or(location))?, &options),
    }
}

/// What a call of `pennon_scan` names.
pub struct Target {
    store: Store,
    version: Option<Version>,
}

impl Target {
    pub fn new(context: Context, [path, version, storage_options]: [Value; 3]) -> Result<Self> {
        let path = path
            .present()?
            .ok_or_else(|| Error::invalid("the path of a dataset cannot be NULL"))?
            .text()?;
        let version = version
            .present()?
            .map(|version| version.text())
            .transpose()?;
        let version = version.map(|text| text.parse().map_or(Version::Tag(text), Version::Number));
        Ok(Self {
            store: store(context, &path, storage_options.present()?)?,
            version,
        })
    }

    pub fn open(&self, context: Context) -> Result<Arc<Table>> {
        let snapshot = match &self.version {
            Some(version) => Snapshot::at(&self.store, version)?,
            None => Snapshot::latest(&self.store)?,
        };
        let (schema, sources) = (snapshot.schema().clone(), snapshot.sources.clone());
        let fields: Vec<_> = schema
            .columns
            .iter()
            .map(|column| readable(&column.field))
            .collect();
        let mut columns = Vec::new();
        for (((name, sql_type), field), stored) in columns_of(context, &fields)?
            .into_iter()
            .zip(fields)
            .zip(&schema.columns)
        {
            let seen_as = sql_type.known()?;
            let known = SqlType::of(stored.field.data_type())
                .filter(|(expected, _)| Some(*expected) == seen_as);
            let route = if let Some((same, 1)) = known {
                Route::Direct(same)
            } else {
                Route::Imported(field)
            };
            columns.push(Column {
                name,
                sql_type,
                known,
                route,
            });
        }
        Ok(Arc::new(Table {
            location: self.store.root().to_owned(),
            schema,
            sources,
            columns,
        }))
    }
}

pub struct Table {
    pub location: String,
    pub schema: Arc<TableSchema>,
    pub sources: Sources,
    pub columns: Vec<Column>,
}

pub struct Column {
    pub name: String,
    pub sql_type: LogicalType,
    /// See [`SqlType::of`].
    pub known: Option<(SqlType, i128)>,
    pub route: Route,
}

impl Column {
    /// Whether its values are integers, decimals or dates that DuckDB holds in at most 64 bits.
    pub fn is_whole(&self) -> bool {
        self.known.is_some_and(|(of, _)| {
            (of.exact().is_some() || of == SqlType::Date) && of.order() != Order::Signed(16)
        })
    }

    /// Bounds as the numbers that DuckDB can make values of this column from.
    pub fn whole_numbers(&self, bounds: &[Key; 2]) -> Option<[i64; 2]> {
        let ((of, _), &[Key::Number(least), Key::Number(greatest)]) = (self.known?, bounds) else {
            return None;
        };
        // Arrow does not hold a decimal to its precision.
        let is_valid = self.is_whole()
            && of
                .exact()
                .is_none_or(|(range, _)| range.0 <= least && greatest <= range.1);
        is_valid.then_some([least.try_into().ok()?, greatest.try_into().ok()?])
    }
}

impl Table {
    /// At least as many as are live.
    pub fn most_rows(&self) -> u64 {
        self.sources
            .iter()
            .map(|source| u64::from(source.known_live_rows().unwrap_or(source.rows())))
            .sum()
    }

    pub fn route(&self, column: usize) -> Route {
        match self.columns.get(column) {
            Some(column) => column.route.clone(),
            None if column == self.columns.len() => Route::Direct(SqlType::Unsigned(8)),
            None => Route::Nowhere,
        }
    }

    /// A scan of some columns, and their routes. The column past the last is each row's address, and any later is none.
    pub fn scan(&self, columns: &[usize]) -> (Scan, Vec<Route>) {
        let read = columns
            .iter()
            .copied()
            .filter(|&column| column <= self.columns.len())
            .collect();
        (
            Scan::new(&self.schema, &self.sources, read),
            columns.iter().map(|&column| self.route(column)).collect(),
        )
    }
}
