//! One snapshot of a dataset, with its columns as DuckDB sees them.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, FieldRef};
use pennon_format::{Error, Resources, Result, Store, StoreOptions, TableSchema, Version, is_url};
use pennon_scan::{Key, Order, Scan, Sources};
use pennon_table::Snapshot;

use crate::host::{Context, LogicalType, Value};
use crate::types::{Mapping, SqlType, readable};
use crate::vector::{Conversion, Declaration, declarations};

/// The extension is one engine, which lasts as long as its process. DuckDB lends it the threads.
static RESOURCES: LazyLock<Arc<Resources>> = LazyLock::new(|| Resources::new(None));

/// Opens a location, if DuckDB's settings allow access to it.
pub fn store(context: Context, location: &str, storage_options: Option<Value>) -> Result<Store> {
    let mut options = StoreOptions::new(&RESOURCES);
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
        let Some(path) = path.present()? else {
            return Err(Error::invalid("the path of a dataset cannot be NULL"));
        };
        let path = path.text()?;
        let version = version
            .present()?
            .map(|version| version.text())
            .transpose()?;
        let version = version.map(|text| text.parse().map_or(Version::Tag(text), Version::Number));
        let store = store(context, &path, storage_options.present()?)?;
        Ok(Self { store, version })
    }

    pub fn open(&self, context: Context) -> Result<Arc<Table>> {
        let snapshot = match &self.version {
            Some(version) => Snapshot::at(&self.store, version)?,
            None => Snapshot::latest(&self.store)?,
        };
        let schema = snapshot.schema().clone();
        let fields: Vec<_> = schema
            .columns
            .iter()
            .map(|column| readable(&column.field))
            .collect();
        let mut columns = Vec::new();
        for ((declaration, field), stored) in declarations(context, &fields)?
            .into_iter()
            .zip(fields)
            .zip(&schema.columns)
        {
            columns.push(Column::new(declaration, field, stored.field.data_type())?);
        }
        let location = self.store.root().to_owned();
        Ok(Arc::new(Table {
            location,
            schema,
            sources: snapshot.sources.clone(),
            snapshot,
            columns,
        }))
    }
}

pub struct Column {
    pub name: String,
    pub logical_type: LogicalType,
    /// `None` if only DuckDB knows how to handle the column's values.
    pub mapping: Option<Mapping>,
    /// The stored field, with the types that DuckDB lacks replaced.
    readable: FieldRef,
}

impl Column {
    fn new(declaration: Declaration, readable: FieldRef, stored: &DataType) -> Result<Self> {
        let Declaration { name, logical_type } = declaration;
        // An extension type, such as JSON, makes DuckDB declare something other than the stored
        // type suggests.
        let declared = logical_type.sql_type()?;
        let mapping = Mapping::of(stored).filter(|mapping| Some(mapping.sql_type) == declared);
        Ok(Self {
            name,
            logical_type,
            mapping,
            readable,
        })
    }

    /// Its type, if the stored values are that type's as they stand.
    pub fn direct_type(&self) -> Option<SqlType> {
        self.mapping
            .filter(|mapping| mapping.factor == 1)
            .map(|mapping| mapping.sql_type)
    }

    fn conversion(&self) -> Conversion {
        match self.direct_type() {
            Some(sql_type) => Conversion::Direct(sql_type),
            None => Conversion::Imported(self.readable.clone()),
        }
    }

    /// Whether its values are integers, decimals or dates that DuckDB holds in at most 64 bits.
    pub fn has_integer_bounds(&self) -> bool {
        let Some(Mapping { sql_type, .. }) = self.mapping else {
            return false;
        };
        let is_integral = sql_type.exact().is_some() || sql_type == SqlType::Date;
        is_integral && sql_type.order() != Order::Signed(16)
    }

    /// Bounds as the integers that DuckDB can make values of this column from.
    pub fn integer_bounds(&self, bounds: &[Key; 2]) -> Option<[i64; 2]> {
        let &[Key::Number(least), Key::Number(greatest)] = bounds else {
            return None;
        };
        // Arrow lets a decimal outgrow its precision, and DuckDB does not.
        let exact_type = self.mapping?.sql_type.exact();
        let are_in_range =
            exact_type.is_none_or(|exact| exact.contains(least) && exact.contains(greatest));
        if !self.has_integer_bounds() || !are_in_range {
            return None;
        }
        Some([least.try_into().ok()?, greatest.try_into().ok()?])
    }
}

/// A snapshot. Its columns are numbered as in its schema, and the number after the last is each
/// row's address. Any higher number is a [placeholder](Conversion::Placeholder).
pub struct Table {
    pub location: String,
    pub schema: Arc<TableSchema>,
    pub sources: Sources,
    pub snapshot: Arc<Snapshot>,
    pub columns: Vec<Column>,
}

impl Table {
    /// An upper bound on the live rows, which takes no I/O to find.
    pub fn max_rows(&self) -> u64 {
        self.sources
            .iter()
            .map(|source| u64::from(source.known_live_rows().unwrap_or(source.rows())))
            .sum()
    }

    /// A scan of some columns, which gives no array for a placeholder.
    pub fn scan(&self, columns: &[usize]) -> Scan {
        let read = columns
            .iter()
            .copied()
            .filter(|&column| column <= self.columns.len())
            .collect();
        Scan::new(&self.schema, &self.sources, read)
    }

    pub fn conversions(&self, columns: &[usize]) -> Vec<Conversion> {
        let conversion = |&index: &usize| match self.columns.get(index) {
            Some(column) => column.conversion(),
            None if index == self.columns.len() => Conversion::Direct(SqlType::Unsigned(8)),
            None => Conversion::Placeholder,
        };
        columns.iter().map(conversion).collect()
    }
}
