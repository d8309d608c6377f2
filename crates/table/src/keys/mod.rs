//! The columns that identify a row: comparing them, and finding them in a table.

mod search;
mod unique;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Schema};
use arrow::row::{RowConverter, Rows, SortField};
use arrow::util::display::array_value_to_string;
use pennon_format::{Error, Result, TableSchema, find_column};

pub(crate) use search::Match;
pub use unique::first_of_each_key;

use crate::Batches;

/// Yields the same keys on every call, as batches of the key's columns alone.
pub(crate) type Keys<'a> = &'a (dyn Fn() -> Result<Batches<'a>> + Sync);

/// The columns of a key: the table's own, or those that a merge matches on.
pub(crate) struct KeyColumns {
    schema: Arc<TableSchema>,
    pub(crate) columns: Vec<usize>,
    converter: RowConverter,
}

/// The positions of the columns that a user named as a key.
pub(crate) fn find_key(schema: &Schema, names: &[String]) -> Result<Vec<usize>> {
    let mut columns = Vec::new();
    for name in names {
        let column = find_column(schema, name);
        let column = column.ok_or_else(|| {
            Error::invalid(format!("there is no column {name} to use as the key"))
        })?;
        if columns.contains(&column) {
            return Err(Error::invalid(format!("the key names column {name} twice")));
        }
        if schema.field(column).data_type().is_nested() {
            return Err(Error::invalid(format!(
                "column {name} is nested, so it cannot be a key"
            )));
        }
        columns.push(column);
    }
    Ok(columns)
}

impl KeyColumns {
    pub(crate) fn new(schema: &Arc<TableSchema>, columns: Vec<usize>) -> Result<Self> {
        let fields = columns
            .iter()
            .map(|&column| SortField::new(schema.arrow.field(column).data_type().clone()));
        Ok(Self {
            converter: RowConverter::new(fields.collect())?,
            schema: schema.clone(),
            columns,
        })
    }

    /// The table's own key, if it has one.
    pub(crate) fn of(schema: &Arc<TableSchema>) -> Result<Option<Self>> {
        (!schema.key.is_empty())
            .then(|| Self::new(schema, schema.key.clone()))
            .transpose()
    }

    /// Bytes that are equal where the keys are, and that sort as they do.
    pub(crate) fn encode(&self, keys: &[ArrayRef]) -> Result<Rows> {
        Ok(self
            .converter
            .convert_columns(&keys.iter().map(canonical).collect::<Vec<_>>())?)
    }

    /// Formats one key for a message, such as `id = 7`.
    pub(crate) fn describe(&self, keys: &[ArrayRef], row: usize) -> String {
        let part = |(&column, values): (&usize, &ArrayRef)| {
            let value = array_value_to_string(values, row).unwrap_or_default();
            format!(
                "{} = {}",
                self.schema.arrow.field(column).name(),
                value.escape_debug()
            )
        };
        self.columns
            .iter()
            .zip(keys)
            .map(part)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// Normalizes floats, so that both zeros are one key, and so are all NaNs.
fn canonical(values: &ArrayRef) -> ArrayRef {
    macro_rules! floats {
        ($float:ty, $nan:expr) => {
            Arc::new(
                values
                    .as_primitive::<$float>()
                    .unary::<_, $float>(|x| if x.is_nan() { $nan } else { x + 0.0 }),
            )
        };
    }
    match values.data_type() {
        DataType::Float32 => floats!(Float32Type, f32::NAN),
        DataType::Float64 => floats!(Float64Type, f64::NAN),
        _ => values.clone(),
    }
}
