use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use pennon_format::{Error, Result, Selection};

use crate::reader::Reader;
use crate::{Meter, Scan, locate};

/// The scan's columns for the rows at `addresses`, in that order. Its filter and its window play no part.
pub fn take(scan: &Scan, addresses: &[u64], meter: &Arc<Meter>) -> Result<Vec<ArrayRef>> {
    let mut sorted = addresses.to_vec();
    sorted.sort_unstable();
    sorted.dedup();
    let groups: Vec<&[u64]> = sorted
        .chunk_by(|a, b| locate(*a).0 == locate(*b).0)
        .collect();
    let read = |group: &&[u64]| {
        meter.check()?;
        let (index, last_row) = locate(group[group.len() - 1]);
        let source = scan
            .sources
            .get(index)
            .filter(|source| last_row < source.rows());
        let source = source.ok_or_else(|| Error::internal("an address names no row"))?;
        let selections = Selection::of_rows(group.iter().map(|&address| locate(address).1));
        Reader::new(&scan.schema, source, scan.options, meter).read(
            index,
            &scan.columns,
            &selections,
        )
    };
    let parts = match scan.remote_store() {
        Some(store) => store.map_requests(&groups, read)?,
        None => groups.iter().map(read).collect::<Result<_>>()?,
    };
    if parts.is_empty() {
        return Ok(scan
            .output_schema()
            .fields()
            .iter()
            .map(|field| new_empty_array(field.data_type()))
            .collect());
    }
    if let ([only], true) = (&parts[..], sorted == addresses) {
        return Ok(only.clone());
    }
    let place = |address: &u64| {
        let group = groups.partition_point(|group| group[0] <= *address) - 1;
        (
            group,
            groups[group].partition_point(|other| other < address),
        )
    };
    let places: Vec<_> = addresses.iter().map(place).collect();
    let column = |column: usize| {
        let arrays: Vec<_> = parts.iter().map(|part| part[column].as_ref()).collect();
        Ok(arrow::compute::interleave(&arrays, &places)?)
    };
    (0..scan.columns.len()).map(column).collect()
}
