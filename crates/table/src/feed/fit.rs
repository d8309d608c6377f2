//! Converts incoming rows to a table's columns, or says why they don't fit.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, make_array, new_empty_array,
    new_null_array,
};
use arrow::compute::{CastOptions, can_cast_types, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::util::display::array_value_to_string;
use pennon_format::{Error, Result, TableSchema, inherit_nulls, inline_blobs};

use super::members::{self, Lacking, loosened, with_members};
use super::{MARKS, extra, patch};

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
        let fit = Self::new(source, table, false, FieldRef::clone)?;
        for (field, _) in fit
            .schema
            .fields()
            .iter()
            .zip(&fit.places)
            .filter(|(_, place)| place.is_none())
        {
            Self::absent(field, 0)?;
        }
        Ok(fit)
    }

    /// Gives just the columns that the source has.
    pub(crate) fn partial(source: &Schema, table: &TableSchema) -> Result<Self> {
        Self::new(source, table, true, FieldRef::clone)
    }

    /// Like [`Self::partial`], and lets any column be NULL.
    pub(crate) fn nullable(source: &Schema, table: &TableSchema) -> Result<Self> {
        Self::new(source, table, true, |field| {
            Arc::new(Field::clone(field).with_nullable(true))
        })
    }

    /// For [`Self::patches`], where the fields of structs may be NULL too.
    pub(crate) fn loose(source: &Schema, table: &TableSchema) -> Result<Self> {
        Self::new(source, table, true, loosened)
    }

    fn new(
        source: &Schema,
        table: &TableSchema,
        partial: bool,
        target: fn(&FieldRef) -> FieldRef,
    ) -> Result<Self> {
        extra::refuse(source, table)?;
        let mut places = vec![None; table.columns.len()];
        for (place, field) in source.fields().iter().enumerate() {
            let name = field.name();
            let Some(column) = table.find(name) else {
                continue;
            };
            if places[column].replace(place).is_some() {
                return Err(Error::invalid(format!(
                    "the source has two columns named {name}"
                )));
            }
            let (from, to) = (field.data_type(), table.arrow.field(column).data_type());
            let is_blobs =
                table.columns[column].holds_blobs() && matches!(from, DataType::Struct(_));
            if from != to && !is_blobs {
                check_types(name, from, target(&table.columns[column].field).data_type())?;
            }
        }
        let columns: Vec<_> = (0..places.len())
            .filter(|&column| !partial || places[column].is_some())
            .collect();
        let fields: Vec<_> = columns
            .iter()
            .map(|&column| target(&table.columns[column].field))
            .collect();
        Ok(Self {
            places: columns.iter().map(|&column| places[column]).collect(),
            columns,
            schema: Arc::new(Schema::new_with_metadata(
                fields,
                table.arrow.metadata().clone(),
            )),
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
            require_values(field, &values, None, Some(self.rows_seen))?;
            columns.push(values);
        }
        self.rows_seen += batch.num_rows();
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    /// Partial rows: the columns that the source has, and then the marks of what each row gives.
    pub(crate) fn patches(
        &mut self,
        batch: &RecordBatch,
        table: &TableSchema,
    ) -> Result<RecordBatch> {
        let (schema, mut columns, _) = self.apply(batch)?.into_parts();
        let marks = patch::marks_of(batch, table)?;
        let mut fields = schema.fields().to_vec();
        fields.push(Arc::new(Field::new(MARKS, marks.data_type().clone(), true)));
        columns.push(marks);
        Ok(RecordBatch::try_new(
            Arc::new(Schema::new(fields)),
            columns,
        )?)
    }
}

/// Fails if a column that can't be NULL is so in a row that is not `excused`. `rows_before` numbers
/// the rows, if they are the source's own.
pub(crate) fn require_values(
    field: &Field,
    values: &ArrayRef,
    excused: Option<&BooleanArray>,
    rows_before: Option<usize>,
) -> Result<()> {
    let nulls = (!field.is_nullable())
        .then(|| values.logical_nulls())
        .flatten();
    let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else {
        return Ok(());
    };
    let is_lacking =
        |&row: &usize| nulls.is_null(row) && excused.is_none_or(|rows| !rows.value(row));
    let name = field.name();
    match ((0..values.len()).find(is_lacking), rows_before) {
        (None, _) => Ok(()),
        (Some(row), Some(before)) => Err(Error::invalid(format!(
            "column {name} cannot be NULL, but is in row {}",
            before + row + 1
        ))),
        (Some(_), None) => Err(Error::invalid(format!(
            "column {name} cannot be NULL, but a row clears it, or is new and lacks it"
        ))),
    }
}

fn check_types(name: &str, from: &DataType, to: &DataType) -> Result<()> {
    let matched = with_members(&new_empty_array(from), to, Lacking::Null)
        .map_err(|cause| Error::invalid(format!("column {name} is {to}: {cause}")))?;
    if !can_cast_types(matched.data_type(), to) {
        return Err(Error::invalid(format!(
            "column {name} is {to} in the table, but {from} in the source"
        )));
    }
    Ok(())
}

fn item(list: &DataType) -> Option<&DataType> {
    members::item(list).map(|item| item.data_type())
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
pub(crate) fn convert(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if values.data_type() == to {
        return Ok(values.clone());
    }
    let values = &match (values.data_type(), to) {
        (DataType::Struct(_), DataType::LargeBinary) => inline_blobs(values).ok_or_else(|| {
            Error::unsupported("Pennon takes a blob's bytes, and no address of them")
        })?,
        _ => with_members(values, to, Lacking::Null)?,
    };
    let from = values.data_type();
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
