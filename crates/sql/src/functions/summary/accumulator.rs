//! Gathers an aggregate's rows, and shrinks them whenever they have doubled.

use std::fmt;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array, new_empty_array};
use arrow::compute::{concat, take, take_arrays};
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator;

use super::frequencies::first_of_each;
use super::{Call, Method};
use crate::functions::lists::list_of;

/// Fewer new rows than this are not worth shrinking.
const FEW_ROWS: usize = 64;
/// The memory that an array takes besides its values.
const ARRAY_BYTES: usize = 128;

pub(super) struct Keeper {
    method: &'static dyn Method,
    call: Call,
    constant_type: Option<DataType>,
    is_distinct: bool,
    /// The columns of the rows that were shrunk last, and then those of each batch since.
    batches: Vec<Vec<ArrayRef>>,
    new_rows: usize,
    bytes: usize,
}

impl fmt::Debug for Keeper {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.method.fmt(formatter)
    }
}

impl Keeper {
    pub fn new(
        method: &'static dyn Method,
        call: Call,
        constant_type: Option<DataType>,
        nothing: Vec<ArrayRef>,
        is_distinct: bool,
    ) -> Self {
        Self {
            method,
            call,
            constant_type,
            is_distinct,
            batches: vec![nothing],
            new_rows: 0,
            bytes: 0,
        }
    }

    fn note_constant(&mut self, column: Option<&ArrayRef>) -> Result<()> {
        if let Some(column) =
            column.filter(|column| self.call.constant.is_none() && !column.is_empty())
        {
            self.call.constant = Some(take(column, &UInt64Array::from(vec![0]), None)?);
        }
        Ok(())
    }

    fn push(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        for column in &columns {
            self.bytes += ARRAY_BYTES + column.to_data().get_slice_memory_size()?;
        }
        self.batches.push(columns);
        Ok(())
    }

    fn add(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        if columns[0].is_empty() {
            return Ok(());
        }
        self.new_rows += columns[0].len();
        self.push(columns)?;
        if self.new_rows > self.batches[0][0].len() + FEW_ROWS {
            self.shrink()?;
        }
        Ok(())
    }

    /// The kept columns, in as few rows as can be.
    fn shrink(&mut self) -> Result<Vec<ArrayRef>> {
        if self.new_rows > 0 {
            let batches = std::mem::take(&mut self.batches);
            let column = |place: usize| {
                concat(
                    &batches
                        .iter()
                        .map(|batch| batch[place].as_ref())
                        .collect::<Vec<_>>(),
                )
            };
            let all = (0..batches[0].len())
                .map(column)
                .collect::<Result<Vec<_>, _>>()?;
            let fewer = match self.is_distinct {
                true => take_arrays(&all, &first_of_each(&all)?.0, None)?,
                false => self.method.shrink(all, &self.call)?,
            };
            self.new_rows = 0;
            self.bytes = 0;
            self.push(fewer)?;
        }
        Ok(self.batches[0].clone())
    }
}

impl Accumulator for Keeper {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let (values, rest) = arguments.split_at(self.method.values());
        self.note_constant(rest.first().filter(|_| self.constant_type.is_some()))?;
        match self.is_distinct {
            true => self.add(values.to_vec()),
            false => self.add(self.method.start(values)?),
        }
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for row in (0..states[0].len()).filter(|row| states[0].is_valid(*row)) {
            let lists = states.iter().map(|lists| lists.as_list::<i32>().value(row));
            let mut columns: Vec<_> = lists.collect();
            let constant = columns.pop_if(|_| self.constant_type.is_some());
            self.note_constant(constant.as_ref())?;
            self.add(columns)?;
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let constant = self
            .call
            .constant
            .clone()
            .or(self.constant_type.as_ref().map(new_empty_array));
        let as_list = |column: ArrayRef| {
            let length = column.len();
            ScalarValue::try_from_array(&list_of(column, [Some(length)])?, 0)
        };
        self.shrink()?
            .into_iter()
            .chain(constant)
            .map(as_list)
            .collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut kept = self.shrink()?;
        if self.is_distinct {
            kept = self.method.shrink(self.method.start(&kept)?, &self.call)?;
        }
        ScalarValue::try_from_array(&self.method.finish(&kept, &self.call)?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.bytes
    }
}
