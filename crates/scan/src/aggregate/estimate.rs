//! Estimates how many groups some keys make, so that a host can run an aggregate itself when the
//! scan's partial aggregate would gain nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use pennon_format::{Selection, ZONE_ROWS};

use super::MOST_GROUPS;
use super::groups::Groups;
use super::load::Slots;
use crate::Scan;
use crate::reader::Reader;

/// Below this many zones, the choice matters less than the sample costs.
const LEAST_ZONES: u32 = 64;
/// Runs of a key that are this long make grouping pay, however many keys there are.
const LONG_RUN: usize = 64;

/// Whether the scan's columns, as keys, make more groups than a worker's table holds.
pub fn has_many_groups(keys: &Scan, units: &[i64]) -> bool {
    estimate(keys, units).is_some_and(|groups| groups > MOST_GROUPS)
}

/// Estimates by capture-recapture on two zones far apart: the fewer keys they share, the more
/// groups there are. `None` if the scan is small or remote, or a zone can't be read.
fn estimate(keys: &Scan, units: &[i64]) -> Option<usize> {
    let zones: u32 = keys.sources.iter().map(|source| source.zones()).sum();
    if keys.columns.is_empty() || zones < LEAST_ZONES || keys.remote_store().is_some() {
        return None;
    }
    let mut groups = Groups::new(&keys.columns, units);
    let mut sample = |nth: u32| {
        let mut all = keys
            .sources
            .iter()
            .flat_map(|source| (0..source.zones()).map(move |zone| (source, zone)));
        let (source, zone) = all.nth(nth as usize)?;
        let rows = Selection::whole(zone, source.rows());
        let slots = Slots::new(&rows, rows.count(), false);
        let mut ids = vec![0; rows.count()];
        let mut reader = Reader::new(&keys.schema, source, keys.options, &Arc::default());
        let so_far = groups.assign(&mut reader, &slots, &mut ids).ok()?;
        Some((BTreeSet::from_iter(ids).len(), so_far))
    };
    let (first, _) = sample(zones / 4)?;
    let (second, both) = sample(zones / 4 * 3)?;
    Some(match first + second - both {
        _ if both * LONG_RUN <= 2 * ZONE_ROWS => both,
        0 => zones as usize * both / 2,
        shared => first * second / shared,
    })
}
