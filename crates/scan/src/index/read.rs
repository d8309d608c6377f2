//! Reads a run of rows from an index's file.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::concat;
use pennon_format::{ColumnReader, IndexFile, Result, Selection};

use crate::Meter;

/// Reads some rows of some columns, each as one array. A remote file's are fetched together.
pub fn read_columns(
    file: &IndexFile,
    names: &[&str],
    rows: Range<u32>,
    meter: &Meter,
) -> Result<Vec<ArrayRef>> {
    let readers = names.iter().map(|name| file.reader(name));
    let mut readers = readers.collect::<Result<Vec<_>>>()?;
    let rows = [rows];
    let _fetch = file.fetch(&mut readers.iter_mut().collect::<Vec<_>>(), &rows)?;
    let read = |(reader, name): (&mut ColumnReader, &&str)| {
        let mut unread = Selection::of_runs(&rows);
        let mut parts = Vec::new();
        while !unread.is_empty() {
            let part = reader.read(&unread, usize::MAX / 4)?;
            unread = Selection::truncate_all(&mut unread, part.len());
            parts.push(part);
        }
        meter.add_usage(reader);
        Ok(match &parts[..] {
            [] => new_empty_array(file.schema().field_with_name(name)?.data_type()),
            [only] => only.clone(),
            _ => concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        })
    };
    readers.iter_mut().zip(names).map(read).collect()
}
