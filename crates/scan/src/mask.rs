//! A source's dead rows, zone by zone.

use std::ops::Range;

use pennon_format::{Selection, ZONE_ROWS};
use roaring::RoaringBitmap;

/// The dead rows of a source, laid out so that a zone's are removed in a few instructions.
#[derive(Clone, Debug, Default)]
pub struct Mask {
    zones: Vec<Option<Box<Selection>>>,
    rows: u32,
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
