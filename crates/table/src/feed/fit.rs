//! Brings rows to a table's columns, or says why they don't fit.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::compute::{CastOptions, can_cast_types, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::util::display::array_value_to_string;
use pennon_format::{Error, Result, TableSchema};

pub(crate) struct Fit {
    /// The table's columns that the result has, in the table's order.
    pub(crate) columns: Vec<usize>,
    pub(crate) schema: SchemaRef,
    /// For each of those, the source's column.
    places: Vec<Option<usize>>,
    rows_seen: usize,
}

impl Fit {
    /// Gives every column of the table, with NULL in those that the source lacks.
    pub(crate) fn whole(source: &Schema, table: &TableSchema) -> Result<Self> {
        Self::new(source, table, false)
    }

    /// Gives just the columns that the source has.
    pub(crate) fn partial(source: &Schema, table: &TableSchema) -> Result<Self> {
        Self::new(source, table, true)
    }

    fn new(source: &Schema, table: &TableSchema, partial: bool) -> Result<Self> {
        let mut places = vec![None; table.columns.len()];
        for (place, field) in source.fields().iter().enumerate() {
            let name = field.name();
            let column = table
                .find(name)
                .ok_or_else(|| Error::invalid(format!("the table has no column {name}")))?;
            if places[column].replace(place).is_some() {
                return Err(Error::invalid(format!(
                    "the source has two columns named {name}"
                )));
            }
            let (from, to) = (field.data_type(), table.arrow.field(column).data_type());
            if from != to && !(can_cast_types(from, to) && same_members(from, to)) {
                return Err(Error::invalid(format!(
                    "column {name} is {to} in the table, but {from} in the source"
                )));
            }
        }
        let columns: Vec<_> = (0..places.len())
            .filter(|&column| !partial || places[column].is_some())
            .collect();
        for &column in columns.iter().filter(|&&column| places[column].is_none()) {
            Self::absent(table.arrow.field(column), 0)?;
        }
        let schema = Arc::new(table.arrow.project(&columns)?);
        Ok(Self {
            places: columns.iter().map(|&column| places[column]).collect(),
            columns,
            schema,
            rows_seen: 0,
        })
    }

    /// The values of a column that the source lacks.
    pub(crate) fn absent(field: &Field, rows: usize) -> Result<ArrayRef> {
        match field.is_nullable() {
            true => Ok(new_null_array(field.data_type(), rows)),
            false => Err(Error::invalid(format!(
                "the source lacks column {}, which cannot be NULL",
                field.name()
            ))),
        }
    }

    pub(crate) fn apply(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = Vec::with_capacity(self.places.len());
        for (place, field) in self.places.iter().zip(self.schema.fields()) {
            let Some(place) = *place else {
                columns.push(Self::absent(field, batch.num_rows())?);
                continue;
            };
            let values = batch
                .columns()
                .get(place)
                .ok_or_else(|| Error::invalid("a batch lacks columns"))?;
            let values = convert(values, field.data_type()).map_err(|cause| {
                Error::invalid(format!(
                    "column {} is {}: {cause}",
                    field.name(),
                    field.data_type()
                ))
            })?;
            let nulls = values
                .logical_nulls()
                .filter(|nulls| !field.is_nullable() && nulls.null_count() > 0);
            if let Some(row) = nulls.and_then(|nulls| nulls.iter().position(|valid| !valid)) {
                let (name, row) = (field.name(), self.rows_seen + row + 1);
                return Err(Error::invalid(format!(
                    "column {name} cannot be NULL, but is in row {row}"
                )));
            }
            columns.push(values);
        }
        self.rows_seen += batch.num_rows();
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

fn item(list: &DataType) -> Option<&DataType> {
    use DataType::*;
    match list {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => Some(item.data_type()),
        _ => None,
    }
}

/// Arrow would cast the members of a struct by position if their names differed.
fn same_members(from: &DataType, to: &DataType) -> bool {
    if let (DataType::Struct(from), DataType::Struct(to)) = (from, to) {
        let fits = |to: &Field| {
            from.find(to.name())
                .is_some_and(|(_, from)| same_members(from.data_type(), to.data_type()))
        };
        return from.len() == to.len() && to.iter().all(|to| fits(to));
    }
    item(from)
        .zip(item(to))
        .is_none_or(|(from, to)| same_members(from, to))
}

/// Whether a cast between the types can drop digits without failing. A float is expected to round.
fn may_round(from: &DataType, to: &DataType) -> bool {
    let is_number = |data_type: &DataType| data_type.is_numeric() || data_type.is_temporal();
    match item(from).zip(item(to)) {
        Some((from, to)) => may_round(from, to),
        None => is_number(from) && (is_number(to) || *to == DataType::Boolean) && !to.is_floating(),
    }
}

fn convert(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = values.data_type();
    if from == to {
        return Ok(values.clone());
    }
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let converted = cast_with_options(values, to, &strict)?;
    if may_round(from, to) && can_cast_types(to, from) {
        let back = cast_with_options(&converted, from, &strict)?;
        let differs = |&row: &usize| *back.slice(row, 1) != *values.slice(row, 1);
        if let Some(row) = (*back != **values)
            .then(|| (0..values.len()).find(differs))
            .flatten()
        {
            return Err(Error::invalid(format!(
                "it cannot hold {} exactly",
                array_value_to_string(values, row)?
            )));
        }
    }
    Ok(converted)
}
