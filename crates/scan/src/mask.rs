//! A source's dead rows, zone by zone.

use std::ops::Range;

use pennon_format::{Selection, ZONE_ROWS};
use roaring::RoaringBitmap;

/// The dead rows of a source, laid out so that a zone's are removed in a few instructions.
#[derive(Clone, Debug, Default)]
pub struct Mask {
    zones: Vec<Option<Box<Selection>>>,
    rows: u32,
    /// The number of live rows in each of the `zones` and all before it, were the last zone full.
    live_through: Vec<u32>,
}

impl Mask {
    /// Marks the rows as dead.
    pub fn add(&mut self, rows: &RoaringBitmap) {
        for dead in Selection::of_rows(rows) {
            let zone = dead.zone() as usize;
            if self.zones.len() <= zone {
                self.zones.resize(zone + 1, None);
            }
            let known =
                self.zones[zone].get_or_insert_with(|| Box::new(Selection::none(dead.zone())));
            self.rows -= known.count() as u32;
            known.add(&dead);
            self.rows += known.count() as u32;
        }
        let mut live = 0u32;
        let through = self.zones.iter().map(|dead| {
            let dead = dead.as_ref().map_or(0, |dead| dead.count());
            live = live.saturating_add((ZONE_ROWS - dead) as u32);
            live
        });
        self.live_through = through.collect();
    }

    /// The row that has `n` live rows before it, and is live itself.
    pub(crate) fn nth_live(&self, n: u32) -> u32 {
        let zone = self.live_through.partition_point(|&live| live <= n);
        let mut left = n - zone
            .checked_sub(1)
            .map_or(0, |last| self.live_through[last]);
        let first_row = (zone * ZONE_ROWS) as u32;
        if let Some(dead) = self.zone(zone as u32) {
            for at in (0..ZONE_ROWS).step_by(64) {
                let live = !dead.window(at, 64);
                if left < live.count_ones() {
                    let from_nth = (0..left).fold(live, |bits, _| bits & (bits - 1));
                    return first_row + at as u32 + from_nth.trailing_zeros();
                }
                left -= live.count_ones();
            }
        }
        first_row.saturating_add(left)
    }

    pub fn count(&self) -> u32 {
        self.rows
    }

    pub fn contains(&self, row: u32) -> bool {
        self.zone(row / ZONE_ROWS as u32)
            .is_some_and(|dead| dead.window(row as usize % ZONE_ROWS, 1) == 1)
    }

    /// Visits the dead rows of a range.
    pub fn for_each_in(&self, rows: Range<u32>, mut visit: impl FnMut(u32)) {
        let zone_rows = ZONE_ROWS as u32;
        for dead in
            (rows.start / zone_rows..rows.end.div_ceil(zone_rows)).flat_map(|of| self.zone(of))
        {
            let first = rows.start.max(dead.first_row());
            let len = rows.end.min(dead.first_row() + zone_rows) - first;
            let at = first - dead.first_row();
            dead.for_each(at as usize, len as usize, |row| visit(first + row as u32));
        }
    }

    fn zone(&self, zone: u32) -> Option<&Selection> {
        self.zones.get(zone as usize)?.as_deref()
    }

    /// The rows of a zone that are not dead.
    pub fn live(&self, zone: u32, source_rows: u32) -> Selection {
        let mut selection = Selection::whole(zone, source_rows);
        self.drop_dead(&mut selection);
        selection
    }

    pub(crate) fn drop_dead(&self, selection: &mut Selection) {
        self.zone(selection.zone())
            .into_iter()
            .for_each(|dead| selection.remove(dead));
    }
}
