//! Stores dictionary columns whose keys have 8 or 16 bits.
//!
//! Lance concatenates the dictionaries that go into a page, repeating some values, and cannot read
//! the page if the result overflows the key type. So all the batches of a file share one
//! dictionary, and rows that don't fit go to another file.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{
    AnyDictionaryArray, Array, ArrayData, ArrayRef, AsArray, MutableArrayData, RecordBatch,
    UInt32Array, UInt64Array, make_array, new_empty_array,
};
use arrow::compute::{cast, concat, take};
use arrow::datatypes::{DataType, Schema};
use arrow::row::{RowConverter, SortField};

use crate::nested::{children, has_narrow_keys, is_narrow};
use crate::{Error, Result};

/// The narrow dictionaries of one file, or of one batch of a log.
pub(crate) struct Dictionaries {
    columns: Vec<NarrowColumn>,
    has_rows: bool,
}

struct NarrowColumn {
    position: usize,
    name: String,
    declared: DataType,
    /// One for each narrow dictionary in the column, depth first.
    codebooks: Vec<Codebook>,
}

/// Splits rows into runs, each of which fits the dictionaries of one file with the `declared`
/// schema.
pub fn split_by_dictionaries(declared: &Schema, rows: &RecordBatch) -> Result<Vec<RecordBatch>> {
    let mut runs = Vec::new();
    let mut rest = rows.clone();
    while rest.num_rows() > 0 {
        let count = Dictionaries::of(declared)?.admit(&rest)?;
        if count == rest.num_rows() {
            runs.push(rest);
            break;
        }
        runs.push(rest.slice(0, count));
        rest = rest.slice(count, rest.num_rows() - count);
    }
    Ok(runs)
}

impl Dictionaries {
    pub(crate) fn of(schema: &Schema) -> Result<Self> {
        let mut columns = Vec::new();
        for (position, field) in schema.fields().iter().enumerate() {
            let declared = field.data_type();
            if has_narrow_keys(declared) {
                let mut codebooks = Vec::new();
                Codebook::add_all(declared, &mut codebooks)?;
                columns.push(NarrowColumn {
                    position,
                    name: field.name().clone(),
                    declared: declared.clone(),
                    codebooks,
                });
            }
        }
        Ok(Self {
            columns,
            has_rows: false,
        })
    }

    /// Adds to the dictionaries the values of as many leading rows as fit. Returns how many rows.
    pub(crate) fn admit(&mut self, batch: &RecordBatch) -> Result<usize> {
        if self.columns.is_empty() {
            return Ok(batch.num_rows());
        }
        let mut admitted = 0;
        let mut step = batch.num_rows();
        while step > 0 {
            match self.try_admit(&batch.slice(admitted, step))? {
                None => {
                    admitted += step;
                    self.has_rows = true;
                    step = step.min(batch.num_rows() - admitted);
                }
                Some(full) if step == 1 && !self.has_rows => {
                    let NarrowColumn { name, declared, .. } = &self.columns[full];
                    let problem =
                        "a row has more different values than its dictionary's keys can number";
                    return Err(Error::invalid(format!(
                        "column {name} is {declared}: {problem}"
                    )));
                }
                Some(_) => step /= 2,
            }
        }
        Ok(admitted)
    }

    /// Admits all the rows and returns `None`, or admits none and returns the index of a column
    /// that has no room.
    fn try_admit(&mut self, rows: &RecordBatch) -> Result<Option<usize>> {
        let mut additions = Vec::new();
        for (index, column) in self.columns.iter().enumerate() {
            let mut leaves = Vec::new();
            collect_leaves(
                &unsliced(rows.column(column.position)),
                &column.declared,
                &mut leaves,
            );
            for (codebook, leaf) in column.codebooks.iter().zip(leaves) {
                let Some(addition) = codebook.addition(as_dictionary(&leaf)?)? else {
                    return Ok(Some(index));
                };
                additions.push(addition);
            }
        }
        let codebooks = self
            .columns
            .iter_mut()
            .flat_map(|column| &mut column.codebooks);
        for (codebook, addition) in codebooks.zip(additions) {
            codebook.add(addition)?;
        }
        Ok(None)
    }

    /// Re-encodes admitted rows with their declared key types. This freezes the dictionaries:
    /// afterwards, only rows with known values are admitted.
    pub(crate) fn narrow(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        if self.columns.is_empty() {
            return Ok(batch.clone());
        }
        let mut fields = batch.schema_ref().fields().to_vec();
        let mut arrays = batch.columns().to_vec();
        for NarrowColumn {
            position,
            declared,
            codebooks,
            ..
        } in &mut self.columns
        {
            let narrowed = narrow(
                unsliced(&arrays[*position]),
                declared,
                &mut codebooks.iter_mut(),
            )?;
            arrays[*position] = make_array(narrowed);
            Arc::make_mut(&mut fields[*position]).set_data_type(declared.clone());
        }
        let schema = Schema::new_with_metadata(fields, batch.schema_ref().metadata().clone());
        Ok(RecordBatch::try_new(Arc::new(schema), arrays)?)
    }
}

/// Copies an array. A slice of a list still holds other rows' items, which must not use up keys.
fn unsliced(array: &ArrayRef) -> ArrayData {
    let data = array.to_data();
    let mut copy = MutableArrayData::new(vec![&data], false, data.len());
    copy.extend(0, 0, data.len());
    copy.freeze()
}

fn as_dictionary(leaf: &ArrayRef) -> Result<&dyn AnyDictionaryArray> {
    leaf.as_any_dictionary_opt()
        .ok_or_else(|| Error::internal("a dictionary column has no dictionary"))
}

fn collect_leaves(data: &ArrayData, declared: &DataType, leaves: &mut Vec<ArrayRef>) {
    if matches!(declared, DataType::Dictionary(key, _) if is_narrow(key)) {
        leaves.push(make_array(data.clone()));
    }
    for (child, field) in data.child_data().iter().zip(children(declared)) {
        collect_leaves(child, field.data_type(), leaves);
    }
}

fn narrow(
    data: ArrayData,
    declared: &DataType,
    codebooks: &mut std::slice::IterMut<Codebook>,
) -> Result<ArrayData> {
    if !has_narrow_keys(declared) {
        return Ok(data);
    }
    if let DataType::Dictionary(key, _) = declared {
        let codebook = codebooks
            .next()
            .ok_or_else(|| Error::internal("a dictionary has no codebook"))?;
        let keys = cast(&codebook.encode(as_dictionary(&make_array(data))?)?, key)?.to_data();
        return Ok(keys
            .into_builder()
            .data_type(declared.clone())
            .child_data(vec![codebook.values.to_data()])
            .build()?);
    }
    let mut narrowed = Vec::new();
    for (child, field) in data.child_data().iter().zip(children(declared)) {
        narrowed.push(narrow(child.clone(), field.data_type(), codebooks)?);
    }
    Ok(data
        .into_builder()
        .data_type(declared.clone())
        .child_data(narrowed)
        .build()?)
}

/// One dictionary: its values, and the key of each.
struct Codebook {
    values: ArrayRef,
    /// Each value's key, looked up by the value's bytes in Arrow's row format.
    keys: HashMap<Box<[u8]>, u32>,
    converter: RowConverter,
    capacity: usize,
}

impl Codebook {
    fn add_all(declared: &DataType, codebooks: &mut Vec<Self>) -> Result<()> {
        if let DataType::Dictionary(key, values) = declared
            && let Some(bytes) = key.primitive_width().filter(|_| is_narrow(key))
        {
            let bits = 8 * bytes - usize::from(key.is_signed_integer());
            codebooks.push(Self {
                values: new_empty_array(values),
                keys: HashMap::new(),
                converter: RowConverter::new(vec![SortField::new(DataType::clone(values))])?,
                // Leave one key free: Arrow cannot concatenate arrays whose dictionary is full, and
                // file version 2.0 uses a key for NULL.
                capacity: (1 << bits) - 1,
            });
        }
        children(declared)
            .iter()
            .try_for_each(|child| Self::add_all(child.data_type(), codebooks))
    }

    /// The values to add for these rows, or `None` if there is no room for them.
    fn addition(&self, rows: &dyn AnyDictionaryArray) -> Result<Option<ArrayRef>> {
        // If the whole dictionary fits, keep a categorical's order and its unused categories.
        if rows.values().len() <= self.capacity
            && let Some(all) = self.unknown(rows.values())?
        {
            return Ok(Some(all));
        }
        self.unknown(&take(rows.values(), &used_keys(rows), None)?)
    }

    /// The distinct `values` that the dictionary lacks, or `None` if there is no room for them.
    fn unknown(&self, values: &ArrayRef) -> Result<Option<ArrayRef>> {
        let encoded = self
            .converter
            .convert_columns(std::slice::from_ref(values))?;
        let mut seen = HashSet::new();
        let is_new = |&index: &usize| {
            let value = encoded.row(index).data();
            values.is_valid(index) && !self.keys.contains_key(value) && seen.insert(value)
        };
        let new = UInt64Array::from_iter_values(
            (0..values.len()).filter(is_new).map(|index| index as u64),
        );
        if self.keys.len() + new.len() > self.capacity {
            return Ok(None);
        }
        Ok(Some(take(values, &new, None)?))
    }

    fn add(&mut self, values: ArrayRef) -> Result<()> {
        // Keep the same array if nothing is new: Lance recognises a shared dictionary by address.
        if !values.is_empty() {
            let encoded = self
                .converter
                .convert_columns(std::slice::from_ref(&values))?;
            let first = self.keys.len() as u32;
            self.keys
                .extend(encoded.iter().map(|value| value.data().into()).zip(first..));
            self.values = concat(&[&self.values, &values])?;
        }
        Ok(())
    }

    /// Returns each row's key, and freezes the dictionary.
    fn encode(&mut self, rows: &dyn AnyDictionaryArray) -> Result<ArrayRef> {
        self.capacity = self.keys.len();
        let used = used_keys(rows);
        let values = take(rows.values(), &used, None)?;
        let encoded = self
            .converter
            .convert_columns(std::slice::from_ref(&values))?;
        let mut new_keys = vec![None; rows.values().len()];
        for (index, &old) in used
            .values()
            .iter()
            .enumerate()
            .filter(|(index, _)| values.is_valid(*index))
        {
            let key = self.keys.get(encoded.row(index).data());
            new_keys[old as usize] =
                Some(*key.ok_or_else(|| Error::internal("a value was not admitted to its file"))?);
        }
        Ok(take(&UInt32Array::from(new_keys), rows.keys(), None)?)
    }
}

/// The keys that some row has, in ascending order.
fn used_keys(rows: &dyn AnyDictionaryArray) -> UInt64Array {
    let mut is_used = vec![false; rows.values().len()];
    if !is_used.is_empty() {
        for (row, key) in rows.normalized_keys().into_iter().enumerate() {
            is_used[key] |= rows.keys().is_valid(row);
        }
    }
    UInt64Array::from_iter_values(
        (0..is_used.len())
            .filter(|&key| is_used[key])
            .map(|key| key as u64),
    )
}
