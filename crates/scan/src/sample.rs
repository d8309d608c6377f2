//! Estimates for a host's planner, from a few rows.

use std::ops::RangeInclusive;
use std::sync::Arc;

use pennon_format::{Selection, decoded_bytes, fixed_width};

use crate::filter::Filter;
use crate::plan::surviving_zones;
use crate::reader::Reader;
use crate::{Key, Meter, Scan};

const SAMPLE_ZONES: usize = 4;
const SAMPLE_ROWS_PER_ZONE: usize = 1024;

/// Roughly the share of the stored rows that the scan's filter passes, from its statistics and a
/// few thousand rows.
///
/// `None` if the scan is remote, or if the filter raises an error on a sampled row, which may be a
/// dead one.
pub fn selectivity(scan: &Scan, meter: &Arc<Meter>) -> Option<f64> {
    if scan.remote_store().is_some() {
        return None;
    }
    let mut readers: Vec<_> = scan
        .sources
        .iter()
        .map(|source| Reader::new(&scan.schema, source, scan.options, meter))
        .collect();
    let surviving = |(source, reader)| {
        surviving_zones(&scan.filter, reader, 0..reader.source.zones())
            .into_iter()
            .map(move |zone| (source, zone))
    };
    let zones: Vec<_> = readers.iter().enumerate().flat_map(surviving).collect();
    let rows: usize = zones
        .iter()
        .map(|&(source, zone)| scan.sources[source].zone_rows(zone))
        .sum();
    let stored: usize = scan
        .sources
        .iter()
        .map(|source| source.rows() as usize)
        .sum();

    let mut filter = Filter::new(scan);
    let mut tried = 0;
    let mut passed = 0;
    let step = zones.len().div_ceil(SAMPLE_ZONES).max(1);
    for &(source, zone) in zones.iter().skip(step / 2).step_by(step) {
        let mut selection = Selection::whole(zone, scan.sources[source].rows());
        if step > 1 {
            selection = selection.split_front(SAMPLE_ROWS_PER_ZONE);
        }
        tried += selection.count();
        filter.keep(&mut readers[source], &mut selection).ok()?;
        passed += selection.count();
    }
    // Count at least half a row, since rows outside the sample may still pass.
    Some((passed as f64).max(0.5) / tried.max(1) as f64 * rows as f64 / stored.max(1) as f64)
}

/// Roughly the least and the greatest value of a column of integers, from some of its statistics.
pub fn range_of(scan: &Scan, column: usize) -> Option<RangeInclusive<i128>> {
    /// Some of `count` places, the first and the last among them.
    fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> {
        (0..count)
            .step_by(count / most + 1)
            .chain(count.checked_sub(1))
    }
    let is_integer = scan.schema.get(column)?.field.data_type().is_integer();
    if !is_integer || scan.remote_store().is_some() {
        return None;
    }
    let (mut least, mut greatest) = (i128::MAX, i128::MIN);
    for source in spread(scan.sources.len(), 4).map(|place| &scan.sources[place]) {
        let reader = Reader::new(&scan.schema, source, scan.options, &Arc::default());
        for zone in spread(source.zones() as usize, 16) {
            if let Some([Key::Number(low), Key::Number(high)]) =
                &reader.zone(column, zone as u32)?.bounds
            {
                (least, greatest) = (least.min(*low), greatest.max(*high));
            }
        }
    }
    (least <= greatest).then_some(least..=greatest)
}

/// Roughly how many bytes a row of the scan takes in memory, by its types or else by the largest
/// source's middle rows.
pub fn row_bytes(scan: &Scan) -> Option<usize> {
    const ROWS: usize = 16;
    let fixed = scan
        .output_schema()
        .fields()
        .iter()
        .map(|field| fixed_width(field.data_type()))
        .sum();
    if let Some(fixed) = fixed {
        return Some(fixed);
    }
    let source = scan.sources.iter().max_by_key(|source| source.rows())?;
    let rows = Selection::whole(source.zones() / 2, source.rows()).split_front(ROWS);
    let mut reader = Reader::new(&scan.schema, source, scan.options, &Arc::default());
    let decoded = reader.read_batch(0, &scan.columns, &[rows]).ok()?;
    decoded
        .columns
        .iter()
        .map(|column| decoded_bytes(column))
        .sum::<usize>()
        .checked_div(decoded.rows)
}
