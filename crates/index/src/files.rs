//! The files of one segment, and what reading any kind of them takes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use pennon_format::{BATCH, CacheKey, ColumnReader, Index, IndexFile, Result, Selection, Store};
use pennon_scan::index::{Block, Directory};
use pennon_scan::{Meter, Order, Test};

/// What a read through the reference decoder costs beyond its values, in nanoseconds.
const SLOW_READ_TIME: usize = 300_000;

/// The id of the file that a directory was made from.
#[derive(Hash, PartialEq, Eq)]
struct DirectoryKey(u64);

impl CacheKey for DirectoryKey {
    type Value = Arc<Directory>;
}

pub(crate) struct Files<'a> {
    pub(crate) store: Store,
    pub(crate) folder: String,
    /// The manifest's record of the segment, if there is one.
    pub(crate) record: Option<&'a Index>,
    /// The type of the indexed values, and their order.
    pub(crate) key_type: &'a DataType,
    pub(crate) order: Order,
    pub(crate) meter: &'a Meter,
}

impl Files<'_> {
    pub(crate) fn open(&self, name: &str) -> Result<IndexFile> {
        let size = self.record.and_then(|record| record.file_size(name));
        IndexFile::open(&self.store, &format!("{}/{name}", self.folder), size)
    }

    /// A reader of a column that must have a certain type.
    pub(crate) fn column(
        &self,
        file: &IndexFile,
        name: &str,
        wanted: &DataType,
    ) -> Result<ColumnReader> {
        let field = file.schema().field_with_name(name).ok();
        let is_bytes = |data_type| Order::of(data_type) == Some(Order::Bytes);
        let fits = |found| found == wanted || is_bytes(found) && is_bytes(wanted);
        if !field.is_some_and(|field| fits(field.data_type())) {
            return Err(file.damaged(&format!("it has no column {name} of type {wanted}")));
        }
        file.reader(name)
    }

    /// The directory of a file's keys, through the cache.
    pub(crate) fn directory(
        &self,
        file: &IndexFile,
        load: impl FnOnce() -> Result<Directory>,
    ) -> Result<Arc<Directory>> {
        self.store.cache().get_or_load(DirectoryKey(file.id()), || {
            let directory = load()?;
            let bytes = directory.heap_bytes();
            Ok((Arc::new(directory), bytes))
        })
    }

    /// The rows of the blocks whose keys pass a test.
    pub(crate) fn passing(
        &self,
        keys: &mut ColumnReader,
        blocks: &[Block],
        test: &Test,
    ) -> Result<Vec<Selection>> {
        let mut rows = Selection::of_runs(&runs_of(blocks));
        let kept = test.keep(keys, &mut rows);
        self.meter.add_usage(keys);
        kept.map(|()| rows)
    }

    /// Reads the selected rows of a column, a batch at a time. Stops once `visit` returns false, and
    /// returns whether it never did.
    pub(crate) fn read(
        &self,
        column: &mut ColumnReader,
        mut rows: Vec<Selection>,
        mut visit: impl FnMut(ArrayRef) -> Result<bool>,
    ) -> Result<bool> {
        while !rows.is_empty() {
            let array = column.read(&rows, BATCH.most_bytes / 16)?;
            self.meter.add_usage(column);
            rows = Selection::truncate_all(&mut rows, array.len());
            if !visit(array)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub(crate) fn runs_of(blocks: &[Block]) -> Vec<std::ops::Range<u32>> {
    blocks.iter().map(|block| block.rows.clone()).collect()
}

/// Roughly how many nanoseconds it takes to test the keys of some blocks of a file.
pub(crate) fn time_to_test(file: &IndexFile, blocks: &[Block], test: &Test) -> usize {
    let keys = blocks.iter().map(|block| block.rows.len()).sum();
    test.time_for(keys) + usize::from(file.is_slow()) * blocks.len() * SLOW_READ_TIME
}

/// How many keys pass for certain.
pub(crate) fn least_passing(blocks: &[Block]) -> usize {
    let whole = blocks.iter().filter(|block| block.passes_whole);
    whole.map(|block| block.rows.len()).sum()
}
