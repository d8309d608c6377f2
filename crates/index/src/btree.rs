//! A BTREE: one file of all the entries, sorted with NULLs first, and one of each page's bounds.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field, Schema, UInt32Type, UInt64Type};
use pennon_format::{
    Error, IndexFile, IndexFileWriter, NewSegment, Result, RowSet, Selection, Staging,
};
use pennon_scan::index::{Budget, Directory};
use pennon_scan::{Key, Order, Test};

use crate::entries::{Entry, to_keys};
use crate::files::{Files, least_passing, runs_of, time_to_test};
use crate::row_set;

const DATA: &str = "page_data.lance";
const LOOKUP: &str = "page_lookup.lance";
const PAGE_ROWS_KEY: &str = "batch_size";
const PARTITIONED_KEY: &str = "range_partitioned";
/// The rows of a page, in Lance and here.
const PAGE_ROWS: usize = 4096;

fn read_directory(files: &Files, lookup: &IndexFile, rows: u32) -> Result<Directory> {
    let page_rows = match lookup.schema().metadata().get(PAGE_ROWS_KEY) {
        Some(text) => text.parse().ok().filter(|&rows: &u32| rows > 0),
        None => Some(PAGE_ROWS as u32),
    };
    let page_rows = page_rows.ok_or_else(|| lookup.damaged("its size of a page is no number"))?;
    let all = 0..lookup.rows();
    let column = |name, data_type, visit: &mut dyn FnMut(ArrayRef) -> Result<()>| {
        let mut reader = files.column(lookup, name, data_type)?;
        let all = std::slice::from_ref(&all);
        let _fetch = lookup.fetch(&mut [&mut reader], all)?;
        files.read(&mut reader, Selection::of_runs(all), |array| {
            visit(array).map(|()| true)
        })
    };
    let keys = |name| {
        let mut keys = Vec::new();
        let mut add = |array: ArrayRef| files.order.keys(&array).map(|more| keys.extend(more));
        column(name, files.key_type, &mut add).map(|_| keys)
    };
    let numbers = |name| {
        let mut numbers: Vec<u32> = Vec::new();
        let mut add = |array: ArrayRef| {
            numbers.extend(array.as_primitive::<UInt32Type>().values());
            Ok(())
        };
        column(name, &DataType::UInt32, &mut add).map(|_| numbers)
    };

    let firsts = keys("min")?;
    let lasts = keys("max")?;
    let bounds = firsts
        .iter()
        .zip(&lasts)
        .flat_map(|(first, last)| [first, last]);
    let is_numbered = numbers("page_idx")?
        .into_iter()
        .eq(0..rows.div_ceil(page_rows));
    if !is_numbered || !bounds.is_sorted() {
        return Err(lookup.damaged("its pages are out of order, or do not add up to the rows"));
    }
    let pages = firsts.into_iter().zip(lasts).zip(numbers("null_count")?);
    let pages = pages.map(|((first, last), nulls)| (first, last, nulls));
    Ok(Directory::of_sorted(pages, files.order, page_rows, rows))
}

/// The file of entries, and the directory of its pages.
pub(crate) fn open(files: &Files) -> Result<(IndexFile, Arc<Directory>)> {
    let lookup = files.open(LOOKUP)?;
    let is_partitioned = lookup.schema().metadata().get(PARTITIONED_KEY);
    if is_partitioned.is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
        return Err(Error::unsupported(
            "it is partitioned by ranges, which Pennon does not read",
        ));
    }
    let data = files.open(DATA)?;
    let directory = files.directory(&lookup, || read_directory(files, &lookup, data.rows()))?;
    Ok((data, directory))
}

pub(crate) fn search(files: &Files, test: &Test, budget: Budget) -> Result<Option<RowSet>> {
    let (data, directory) = open(files)?;
    let pages = directory.find(test);
    let time = time_to_test(&data, &pages, test);
    if !budget.allows(time, least_passing(&pages)) {
        return Ok(None);
    }
    let mut keys = files.column(&data, "values", files.key_type)?;
    let mut ids = files.column(&data, "ids", &DataType::UInt64)?;
    let _fetch = data.fetch(&mut [&mut keys, &mut ids], &runs_of(&pages))?;
    let passing = files.passing(&mut keys, &pages, test)?;
    if !budget.allows(0, passing.iter().map(Selection::count).sum()) {
        return Ok(None);
    }
    let mut found = Vec::new();
    files.read(&mut ids, passing, |ids| {
        found.extend(ids.as_primitive::<UInt64Type>().values());
        Ok(true)
    })?;
    Ok(Some(row_set::of_ids(found)))
}

/// Calls `visit` with every entry, a few thousand at a time: their keys if wanted, and their ids.
pub(crate) fn for_each(
    files: &Files,
    wants_keys: bool,
    mut visit: impl FnMut(Vec<Option<Key>>, &[u64]) -> Result<()>,
) -> Result<()> {
    const STEP: usize = 16 * PAGE_ROWS;
    let (data, _) = open(files)?;
    let mut key_reader = files.column(&data, "values", files.key_type)?;
    let mut id_reader = files.column(&data, "ids", &DataType::UInt64)?;
    for start in (0..data.rows()).step_by(STEP) {
        files.meter.check()?;
        let rows = start..data.rows().min(start + STEP as u32);
        let rows = std::slice::from_ref(&rows);
        let mut keys = Vec::new();
        if wants_keys {
            let _fetch = data.fetch(&mut [&mut key_reader], rows)?;
            files.read(&mut key_reader, Selection::of_runs(rows), |array| {
                keys.extend(files.order.keys(&array)?);
                Ok(true)
            })?;
        }
        let mut ids = Vec::new();
        let _fetch = data.fetch(&mut [&mut id_reader], rows)?;
        files.read(&mut id_reader, Selection::of_runs(rows), |array| {
            ids.extend(array.as_primitive::<UInt64Type>().values());
            Ok(true)
        })?;
        visit(keys, &ids)?;
    }
    Ok(())
}

/// Fails unless each key lies within the bounds that the directory has for its page.
pub(crate) fn check_bounds(files: &Files) -> Result<()> {
    let (data, directory) = open(files)?;
    let mut row = 0;
    for_each(files, true, |keys, _| {
        let is_within = keys
            .iter()
            .zip(row..)
            .all(|(key, row)| directory.admits(row, key.as_ref()));
        row += keys.len() as u32;
        is_within
            .then_some(())
            .ok_or_else(|| data.damaged("a key lies outside its page's bounds"))
    })
}

/// Writes sorted entries. `count` is told how many have been written.
pub(crate) fn write<'a>(
    staging: &Staging,
    segment: &mut NewSegment,
    (key_type, order): (&DataType, Order),
    mut entries: impl Iterator<Item = Entry<'a>>,
    count: &dyn Fn(usize) -> Result<()>,
) -> Result<()> {
    let schema = Arc::new(Schema::new(vec![
        Field::new("values", key_type.clone(), true),
        Field::new("ids", DataType::UInt64, false),
    ]));
    let mut data = IndexFileWriter::create(staging, &segment.path_of(DATA), &schema)?;
    let mut bounds = Bounds::default();
    loop {
        let page: Vec<Entry> = entries.by_ref().take(PAGE_ROWS).collect();
        if page.is_empty() {
            break;
        }
        let keys = to_keys(key_type, order, page.iter().map(|entry| entry.key))?;
        let ids = UInt64Array::from_iter_values(page.iter().map(|entry| entry.id));
        bounds.add(&keys)?;
        data.write(RecordBatch::try_new(
            schema.clone(),
            vec![keys, Arc::new(ids)],
        )?)?;
        count(page.len())?;
    }
    segment.files.push((DATA.to_owned(), data.finish()?));

    let pages = bounds.finish(key_type)?;
    let mut lookup =
        IndexFileWriter::create(staging, &segment.path_of(LOOKUP), pages.schema_ref())?;
    lookup.write(pages)?;
    segment.files.push((LOOKUP.to_owned(), lookup.finish()?));
    Ok(())
}

/// The first key, the last key and the count of NULLs of each page.
#[derive(Default)]
struct Bounds {
    firsts: Vec<ArrayRef>,
    lasts: Vec<ArrayRef>,
    nulls: Vec<u32>,
}

impl Bounds {
    fn add(&mut self, keys: &ArrayRef) -> Result<()> {
        // A slice would keep the whole page in memory.
        let copy = |row: usize| take(keys, &UInt32Array::from(vec![row as u32]), None);
        self.firsts.push(copy(0)?);
        self.lasts.push(copy(keys.len() - 1)?);
        self.nulls.push(keys.null_count() as u32);
        Ok(())
    }

    fn finish(self, key_type: &DataType) -> Result<RecordBatch> {
        let none = arrow::array::new_empty_array(key_type);
        let join = |keys: &[ArrayRef]| {
            let keys: Vec<_> = keys.iter().chain([&none]).map(AsRef::as_ref).collect();
            concat(&keys)
        };
        let settings = HashMap::from([
            (PAGE_ROWS_KEY.to_owned(), PAGE_ROWS.to_string()),
            (PARTITIONED_KEY.to_owned(), false.to_string()),
        ]);
        let fields = vec![
            Field::new("min", key_type.clone(), true),
            Field::new("max", key_type.clone(), true),
            Field::new("null_count", DataType::UInt32, false),
            Field::new("page_idx", DataType::UInt32, false),
        ];
        let numbers = UInt32Array::from_iter_values(0..self.nulls.len() as u32);
        let columns = vec![
            join(&self.firsts)?,
            join(&self.lasts)?,
            Arc::new(UInt32Array::from(self.nulls)),
            Arc::new(numbers),
        ];
        let schema = Arc::new(Schema::new_with_metadata(fields, settings));
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}
