//! A BITMAP or a LABEL_LIST: one file with a row for each distinct key, and the set of its rows.
//!
//! A LABEL_LIST's keys are the items of lists. It also stores the set of NULL lists.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};
use pennon_format::{
    ColumnReader, IndexFile, IndexFileWriter, NewSegment, Result, RowSet, Selection, Staging,
};
use pennon_scan::index::{Budget, Directory};
use pennon_scan::{Key, Order, Test};

use crate::entries::{Entry, to_keys};
use crate::files::{Files, least_passing, runs_of, time_to_test};
use crate::row_set;

const FILE: &str = "bitmap_page_lookup.lance";
const NULL_LISTS_KEY: &str = "lance:label_list_nulls";
const STATISTICS_KEY: &str = "lance:index_stats";
/// Sets are written once they add up to this many bytes.
const BATCH_BYTES: usize = 1 << 20;

/// Calls `visit` with each stored set of an array.
fn for_each_set(
    file: &IndexFile,
    sets: &ArrayRef,
    mut visit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let sets = cast(sets, &DataType::LargeBinary)?;
    for set in sets.as_binary::<i64>() {
        visit(set.unwrap_or_default()).map_err(|error| file.damaged(&error.to_string()))?;
    }
    Ok(())
}

/// The file, and the readers of its keys and of its sets.
pub(crate) fn open(files: &Files) -> Result<(IndexFile, ColumnReader, ColumnReader)> {
    let file = files.open(FILE)?;
    let keys = files.column(&file, "keys", files.key_type)?;
    let sets = files.column(&file, "bitmaps", &DataType::Binary)?;
    Ok((file, keys, sets))
}

pub(crate) fn search(files: &Files, test: &Test, budget: Budget) -> Result<Option<RowSet>> {
    let (file, mut keys, mut sets) = open(files)?;
    // Each key has a row, so a scan would be done before the keys were read.
    if file.rows() as usize > budget.time {
        return Ok(None);
    }
    let directory = files.directory(&file, || {
        let _fetch = file.fetch(&mut [&mut keys], std::slice::from_ref(&(0..file.rows())))?;
        Directory::of_keys(&mut keys, files.order, file.rows())
    })?;
    let blocks = directory.find(test);
    if !budget.allows(time_to_test(&file, &blocks, test), least_passing(&blocks)) {
        return Ok(None);
    }
    let _fetch = file.fetch(&mut [&mut keys], &runs_of(&blocks))?;
    let passing = files.passing(&mut keys, &blocks, test)?;

    let count: usize = passing.iter().map(Selection::count).sum();
    // One key's set may be far smaller than most, but those of many are likely to be typical.
    let typical_bytes = count.saturating_sub(1) * sets.stored_row_bytes();
    if !budget.allows(typical_bytes, count) {
        return Ok(None);
    }
    let _fetch = file.fetch(&mut [&mut sets], &Selection::runs(&passing))?;
    let mut found = RowSet::new();
    let is_affordable = files.read(&mut sets, passing, |sets| {
        for_each_set(&file, &sets, |set| row_set::read_into(set, &mut found))?;
        Ok(budget.allows(0, row_set::len(&found)))
    })?;
    Ok(is_affordable.then_some(found))
}

/// Calls `visit` with each key and the set of its rows.
pub(crate) fn for_each(
    files: &Files,
    mut visit: impl FnMut(Option<Key>, RowSet) -> Result<()>,
) -> Result<()> {
    let (file, mut key_reader, mut set_reader) = open(files)?;
    for zone in Selection::of_runs(std::slice::from_ref(&(0..file.rows()))) {
        files.meter.check()?;
        let mut keys = Vec::new();
        files.read(&mut key_reader, vec![zone.clone()], |array| {
            keys.extend(files.order.keys(&array)?);
            Ok(true)
        })?;
        let mut keys = keys.into_iter();
        files.read(&mut set_reader, vec![zone], |array| {
            let mut sets = Vec::with_capacity(array.len());
            for_each_set(&file, &array, |stored| {
                row_set::read_into(stored, sets.push_mut(RowSet::new()))
            })?;
            for (set, key) in sets.into_iter().zip(&mut keys) {
                visit(key, set)?;
            }
            Ok(true)
        })?;
    }
    Ok(())
}

/// Writes sorted entries, and a LABEL_LIST's `null_lists`. `count` is told how many entries have
/// been written.
pub(crate) fn write<'a>(
    staging: &Staging,
    segment: &mut NewSegment,
    (key_type, order): (&DataType, Order),
    entries: impl Iterator<Item = Entry<'a>>,
    null_lists: Option<&RowSet>,
    count: &dyn Fn(usize) -> Result<()>,
) -> Result<()> {
    let schema = Arc::new(Schema::new(vec![
        Field::new("keys", key_type.clone(), true),
        Field::new("bitmaps", DataType::Binary, true),
    ]));
    let mut file = IndexFileWriter::create(staging, &segment.path_of(FILE), &schema)?;
    let mut entries = entries.peekable();
    let mut distinct = 0;
    while entries.peek().is_some() {
        let mut keys = Vec::new();
        let mut sets = Vec::new();
        let mut bytes = 0;
        let mut written = 0;
        while let Some(&Entry { key, .. }) = entries.peek().filter(|_| bytes < BATCH_BYTES) {
            let mut rows = RowSet::new();
            while let Some(entry) = entries.next_if(|entry| entry.key == key) {
                row_set::insert(&mut rows, entry.id);
                written += 1;
            }
            bytes += key.len() + sets.push_mut(row_set::write(&rows)?).len();
            keys.push(key);
        }
        distinct += keys.len();
        let keys = to_keys(key_type, order, keys.into_iter())?;
        let sets = Arc::new(BinaryArray::from_iter_values(sets));
        file.write(RecordBatch::try_new(schema.clone(), vec![keys, sets])?)?;
        count(written)?;
    }
    file.set_metadata(STATISTICS_KEY, format!("{{\"num_bitmaps\":{distinct}}}"))?;
    if let Some(rows) = null_lists {
        file.attach(NULL_LISTS_KEY, row_set::write(rows)?)?;
    }
    segment.files.push((FILE.to_owned(), file.finish()?));
    Ok(())
}
