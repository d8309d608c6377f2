//! Converts incoming rows to a table's columns, or says why they don't fit.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array, new_null_array};
use arrow::compute::{CastOptions, can_cast_types, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::util::display::array_value_to_string;
use pennon_format::{Error, Result, TableSchema, inherit_nulls};

/// Matches a source's columns to a table's by name, and casts batches to the table's types.
pub(crate) struct Fit {
    /// The table's columns that the result has, in the table's order.
    pub(crate) columns: Vec<usize>,
    pub(crate) schema: SchemaRef,
    /// For each of `columns`, its position in the source, if the source has it.
    places: Vec<Option<usize>>,
    /// Rows in earlier batches, for the row numbers in error messages.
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
            let from = field.data_type();
            let to = table.arrow.field(column).data_type();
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
        if field.is_nullable() {
            Ok(new_null_array(field.data_type(), rows))
        } else {
            Err(Error::invalid(format!(
                "the source lacks column {}, which cannot be NULL",
                field.name()
            )))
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
            let values = convert(&inherit_nulls(values)?, field.data_type()).map_err(|cause| {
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
                let name = field.name();
                let row = self.rows_seen + row + 1;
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

/// Whether any structs in the two types have the same member names. Arrow would cast members by
/// position if their names differed.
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
    match (from, to) {
        _ if from == to => false,
        (DataType::Dictionary(_, from), to) => may_round(from, to),
        (from, DataType::Dictionary(_, to)) => may_round(from, to),
        _ if let Some((from, to)) = item(from).zip(item(to)) => may_round(from, to),
        _ => is_number(from) && (is_number(to) || *to == DataType::Boolean) && !to.is_floating(),
    }
}

/// Fails if converting would round a field of some struct.
fn check_members(values: &ArrayRef, to: &DataType) -> Result<()> {
    if let (Some(values), DataType::Struct(fields)) = (values.as_struct_opt(), to) {
        for field in fields {
            values
                .column_by_name(field.name())
                .map(|member| convert(member, field.data_type()))
                .transpose()?;
        }
    } else if let Some((_, to)) = item(values.data_type()).zip(item(to)) {
        check_members(&make_array(values.to_data().child_data()[0].clone()), to)?;
    }
    Ok(())
}

/// Casts strictly. A cast that may round is checked by casting back and comparing.
fn convert(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = values.data_type();
    if from == to {
        return Ok(values.clone());
    }
    check_members(values, to)?;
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
