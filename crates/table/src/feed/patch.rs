//! Partial rows: what one leaves out keeps its value, also among the fields of a struct.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{interleave, is_null, nullif};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use pennon_format::{Error, Result, TableSchema, inherit_nulls};

use super::members::find;

/// A source's column of this name says what each row gives. It is a struct with a field for each
/// column, which is NULL where the row leaves that out. The field for a struct is such a struct too.
pub const MARKS: &str = "__pennon_given";

/// What a row does to a value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Keep,
    Clear,
    Set,
}

/// The marks of a source's batch, with a field for each column and field of the table.
pub(super) fn marks_of(batch: &RecordBatch, table: &TableSchema) -> Result<ArrayRef> {
    let marks = batch
        .column_by_name(MARKS)
        .and_then(|marks| marks.as_struct_opt());
    mark_members(
        table.arrow.fields(),
        batch.schema_ref().fields(),
        marks,
        None,
        batch.num_rows(),
    )
}

/// Without `marks`, every row gives all the source's fields.
fn mark_members(
    table: &Fields,
    source: &Fields,
    marks: Option<&StructArray>,
    absent: Option<NullBuffer>,
    rows: usize,
) -> Result<ArrayRef> {
    let (mut fields, mut members) = (Vec::new(), Vec::new());
    for field in table {
        let given = find(source, field.name()).map(|place| &source[place]);
        let own = marks.and_then(|marks| Some(marks.column(find(marks.fields(), field.name())?)));
        let absent = match (given, marks, own) {
            (Some(_), None, _) => None,
            (Some(_), _, Some(own)) => own.logical_nulls(),
            _ => Some(NullBuffer::new_null(rows)),
        };
        let member: ArrayRef = match (field.data_type(), given.map(|given| given.data_type())) {
            (DataType::Struct(table), given) => {
                let none = Fields::empty();
                let source = if let Some(DataType::Struct(source)) = given {
                    source
                } else {
                    &none
                };
                mark_members(
                    table,
                    source,
                    own.and_then(|own| own.as_struct_opt()),
                    absent,
                    rows,
                )?
            }
            _ => Arc::new(BooleanArray::new(BooleanBuffer::new_set(rows), absent)),
        };
        fields.push(Field::new(field.name(), member.data_type().clone(), true));
        members.push(member);
    }
    Ok(Arc::new(StructArray::try_new_with_length(
        fields.into(),
        members,
        absent,
        rows,
    )?))
}

/// Partial rows, as [`Fit::patches`](super::Fit::patches) gives them.
pub(crate) struct Patches<'a> {
    pub(crate) rows: &'a RecordBatch,
    /// The table's columns that the rows have, before their marks.
    pub(crate) given: &'a [usize],
    /// For each row, the place of the old row that it changes.
    pub(crate) targets: &'a [usize],
    /// The rows that clear every value instead.
    pub(crate) deletions: Option<&'a BooleanArray>,
}

impl Patches<'_> {
    /// Applies the rows, in order, to every column of some old ones. A column that can't be NULL may
    /// be so in either.
    pub(crate) fn apply(&self, table: &Schema, old: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let marks = self.rows.column(self.given.len()).as_struct();
        let effect = |row| match self.deletions.is_some_and(|deletions| deletions.value(row)) {
            true => Effect::Clear,
            false => Effect::Set,
        };
        let effects: Vec<_> = (0..self.rows.num_rows()).map(effect).collect();
        let column = |(column, field): (usize, &Arc<Field>)| {
            let new = self
                .given
                .binary_search(&column)
                .ok()
                .map(|place| self.rows.column(place));
            inherit_nulls(&self.patch(field, &old[column], new, marks.column(column), &effects)?)
        };
        table.fields().iter().enumerate().map(column).collect()
    }

    /// `outer` is what each row does to the struct around the field.
    fn patch(
        &self,
        field: &Field,
        old: &ArrayRef,
        new: Option<&ArrayRef>,
        marks: &ArrayRef,
        outer: &[Effect],
    ) -> Result<ArrayRef> {
        const OLD: usize = 0;
        const NULL: usize = 1;
        const NEW: usize = 2;
        let effect = |(row, outer): (usize, &Effect)| match (outer, new) {
            (Effect::Clear, _) => Effect::Clear,
            (Effect::Set, Some(new)) if marks.is_valid(row) && new.is_null(row) => Effect::Clear,
            (Effect::Set, Some(_)) if marks.is_valid(row) => Effect::Set,
            _ => Effect::Keep,
        };
        let effects: Vec<_> = outer.iter().enumerate().map(effect).collect();
        if effects.iter().all(|&effect| effect == Effect::Keep) {
            return Ok(old.clone());
        }
        // Where each value comes from in the end: an array, and a row of it.
        let mut origins: Vec<_> = (0..old.len()).map(|row| (OLD, row)).collect();
        for (row, (effect, &target)) in effects.iter().zip(self.targets).enumerate() {
            match effect {
                Effect::Keep => {}
                Effect::Clear => origins[target] = (NULL, 0),
                Effect::Set => origins[target] = (NEW, row),
            }
        }
        let DataType::Struct(fields) = field.data_type() else {
            let null = new_null_array(field.data_type(), 1);
            let arrays: Vec<_> = [old, &null]
                .into_iter()
                .chain(new)
                .map(AsRef::as_ref)
                .collect();
            return Ok(interleave(&arrays, &origins)?);
        };

        let was_null = is_null(old)?;
        let mut members = Vec::new();
        for (place, member) in fields.iter().enumerate() {
            let old = nullif(old.as_struct().column(place), &was_null)?;
            let new = new.map(|new| new.as_struct().column(place));
            members.push(self.patch(
                member,
                &old,
                new,
                marks.as_struct().column(place),
                &effects,
            )?);
        }
        let is_valid =
            |&(array, row): &(usize, usize)| array == NEW || array == OLD && old.is_valid(row);
        let nulls = origins.iter().map(is_valid).collect();
        let patched =
            StructArray::try_new_with_length(fields.clone(), members, Some(nulls), old.len());
        let lacks_field = |_| {
            Error::invalid(format!(
                "{} lacks a field that cannot be NULL",
                field.name()
            ))
        };
        Ok(Arc::new(patched.map_err(lacks_field)?))
    }
}
