//! Keys among which some are dictionaries of text. Each string is hashed once for its dictionary, and
//! rows are grouped by its number.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, DictionaryArray, Int32Array};
use arrow::compute::{is_null, nullif, take};
use arrow::datatypes::{DataType, Int32Type};
use datafusion::common::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::GroupValues;

use super::{coded_text, table_for};

const UNKNOWN: i32 = -1;
const ASKED: i32 = -2;

struct Strings {
    distinct: Box<dyn GroupValues>,
    /// The last dictionary seen.
    dictionary: Option<ArrayData>,
    /// The number of each of its codes that a row has had, and then that of NULL.
    numbers: Vec<i32>,
}

impl Strings {
    fn number(&mut self, column: &DictionaryArray<Int32Type>) -> Result<ArrayRef> {
        let (dictionary, null) = (column.values().to_data(), column.values().len());
        if !self
            .dictionary
            .as_ref()
            .is_some_and(|known| known.ptr_eq(&dictionary))
        {
            (self.dictionary, self.numbers) = (Some(dictionary), vec![UNKNOWN; null + 1]);
        }
        let place = |code: Option<i32>| code.map_or(null, |code| code as usize);
        let places: Vec<_> = column.keys().iter().map(place).collect();
        let mut new = Vec::new();
        for &place in &places {
            if self.numbers[place] == UNKNOWN {
                self.numbers[place] = ASKED;
                new.push(place);
            }
        }
        if !new.is_empty() {
            let codes: Int32Array = new
                .iter()
                .map(|&at| (at != null).then_some(at as i32))
                .collect();
            let mut numbers = Vec::new();
            self.distinct
                .intern(&[take(column.values(), &codes, None)?], &mut numbers)?;
            for (place, number) in new.into_iter().zip(numbers) {
                self.numbers[place] = number as i32;
            }
        }
        Ok(Arc::new(Int32Array::from_iter_values(
            places.iter().map(|&at| self.numbers[at]),
        )))
    }

    /// The strings behind some numbers. All numbers are then forgotten.
    fn emit(&mut self, numbers: &ArrayRef) -> Result<ArrayRef> {
        let strings = self.distinct.emit(EmitTo::All)?.swap_remove(0);
        self.dictionary = None;
        let codes = nullif(
            numbers,
            take(&is_null(&strings)?, numbers, None)?.as_boolean(),
        )?;
        Ok(Arc::new(DictionaryArray::<Int32Type>::try_new(
            codes.as_primitive().clone(),
            strings,
        )?))
    }
}

pub(super) struct Coded {
    table: Box<dyn GroupValues>,
    /// `None` for a key of another type.
    strings: Vec<Option<Strings>>,
}

impl Coded {
    pub(super) fn boxed(keys: &[&DataType], groups: usize) -> Result<Box<dyn GroupValues>> {
        let (mut types, mut strings) = (Vec::new(), Vec::new());
        for &key in keys {
            let is_coded = *key == coded_text();
            types.push(if is_coded { &DataType::Int32 } else { key });
            let distinct = is_coded
                .then(|| table_for(&[&DataType::Utf8], 0))
                .transpose()?;
            strings.push(distinct.map(|distinct| Strings {
                distinct,
                dictionary: None,
                numbers: Vec::new(),
            }));
        }
        let table = table_for(&types, groups)?;
        Ok(Box::new(Self { table, strings }))
    }
}

impl GroupValues for Coded {
    fn intern(&mut self, columns: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        let number = |(strings, column): (&mut Option<Strings>, &ArrayRef)| match strings {
            Some(strings) => strings.number(column.as_dictionary()),
            None => Ok(column.clone()),
        };
        let numbers = self.strings.iter_mut().zip(columns).map(number);
        self.table
            .intern(&numbers.collect::<Result<Vec<_>>>()?, groups)
    }

    fn size(&self) -> usize {
        let size = |strings: &Strings| strings.distinct.size() + size_of_val(&strings.numbers[..]);
        self.table.size() + self.strings.iter().flatten().map(size).sum::<usize>()
    }

    fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    fn len(&self) -> usize {
        self.table.len()
    }

    /// Gives all the keys, whatever is wanted.
    fn emit(&mut self, _: EmitTo) -> Result<Vec<ArrayRef>> {
        let restore = |(strings, column): (&mut Option<Strings>, ArrayRef)| match strings {
            Some(strings) => strings.emit(&column),
            None => Ok(column),
        };
        self.strings
            .iter_mut()
            .zip(self.table.emit(EmitTo::All)?)
            .map(restore)
            .collect()
    }

    fn clear_shrink(&mut self, groups: usize) {
        self.table.clear_shrink(groups);
    }
}
