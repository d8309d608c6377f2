use std::sync::Arc;

use pennon_format::Selection;

use crate::filter::Filter;
use crate::plan::surviving_zones;
use crate::reader::Reader;
use crate::{Meter, Scan};

const SAMPLE_ZONES: usize = 4;
const SAMPLE_ROWS_PER_ZONE: usize = 1024;

/// Roughly the share of the stored rows that the scan's filter passes, from its statistics and a few thousand rows.
///
/// `None` if those would have to be fetched, or if the filter fails on one, which may be dead.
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

    let (mut filter, mut tried, mut passed) = (Filter::new(scan), 0, 0);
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
    // That none of the sample passed does not show that no row does.
    Some((passed as f64).max(0.5) / tried.max(1) as f64 * rows as f64 / stored.max(1) as f64)
}
