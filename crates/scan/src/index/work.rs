//! What building any kind of index takes.

use std::sync::Arc;

use pennon_format::{Manifest, NewSegment, Result, RowIds};

use crate::{Meter, locate};

/// What a build or a check may use.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub threads: usize,
    /// The memory for entries. A build may take this for those that it sorts, and again for those
    /// that it has sorted.
    pub buffer_bytes: usize,
    pub meter: &'a Arc<Meter>,
    /// Told of the rows that are done, and fails once the work should stop.
    pub count: &'a (dyn Fn(usize) -> Result<()> + Sync),
}

/// What a segment calls some rows of a scan of its fragments, which all lie in one of them.
pub fn ids_of(manifest: &Manifest, segment: &NewSegment, addresses: &[u64]) -> Result<Vec<u64>> {
    let Some(&first) = addresses.first() else {
        return Ok(Vec::new());
    };
    let fragment = &segment.fragments[locate(first).0];
    let rows = addresses.iter().map(|&address| locate(address).1);
    if segment.layout.holds_stable_ids(manifest) {
        let ids = RowIds::of(fragment)?;
        return Ok(rows.map(|row| ids.id_of(row)).collect());
    }
    Ok(rows
        .map(|row| fragment.id() << 32 | u64::from(row))
        .collect())
}

/// What an index of one source calls some rows of a scan of it.
pub fn positions_of(addresses: &[u64]) -> Result<Vec<u64>> {
    Ok(addresses.iter().map(|&at| locate(at).1.into()).collect())
}
