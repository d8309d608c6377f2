//! Finds rows by their positions among the live rows, in stored order.

use std::sync::Arc;

use pennon_format::{Error, Result};

use crate::{Meter, Scan, address};

/// The address of the live row at each position. Only the masks of the sources that hold those rows
/// are searched, and no column is read.
pub fn addresses_at(scan: &Scan, positions: &[u64], meter: &Arc<Meter>) -> Result<Vec<u64>> {
    let Some(&last) = positions.iter().max() else {
        return Ok(Vec::new());
    };
    let starts = starts_up_to(scan, last, meter)?;
    let source_of = |position: u64| starts.partition_point(|&start| start <= position) - 1;

    let mut touched: Vec<_> = positions.iter().map(|&at| source_of(at)).collect();
    touched.sort_unstable();
    touched.dedup();
    let mask_of = |&source: &usize| scan.sources[source].dead(meter);
    let masks = match scan.remote_store() {
        Some(store) => store.map_requests(&touched, mask_of)?,
        None => touched.iter().map(mask_of).collect::<Result<_>>()?,
    };

    let address_of = |&position: &u64| {
        let source = source_of(position);
        let mask = &masks[touched.partition_point(|&other| other < source)];
        address(source, mask.nth_live((position - starts[source]) as u32))
    };
    Ok(positions.iter().map(address_of).collect())
}

/// The position of each source's first live row, as far as the source that holds `last`.
fn starts_up_to(scan: &Scan, last: u64, meter: &Arc<Meter>) -> Result<Vec<u64>> {
    let mut starts = Vec::new();
    let mut rows = 0;
    for source in scan.sources.iter() {
        starts.push(rows);
        rows += u64::from(source.live_rows(meter)?);
        if last < rows {
            return Ok(starts);
        }
    }
    Err(Error::invalid(format!(
        "position {last} is out of range: positions start at 0, and the table has {rows} {}",
        if rows == 1 { "row" } else { "rows" }
    )))
}
