//! What is known of a source's zones, and what a scan learns of them as it reads.

use std::sync::Arc;

use pennon_format::{Result, Selection};

use super::Reader;
use crate::predicate::{Test, Verdict};
use crate::zones::{self, BloomFilters, Zone, ZoneMap};
use crate::{Order, Predicate};

impl Reader {
    /// `None` if pruning is off.
    pub(crate) fn zone_map(&self, column: usize) -> Option<&ZoneMap> {
        let find = || self.source.zone_map(self.schema.column(column));
        self.options
            .pruning
            .then(|| &**self.zone_maps[column].get_or_init(find))
    }

    #[inline]
    pub(crate) fn zone(&self, column: usize, zone: u32) -> Option<&Zone> {
        self.zone_map(column)?.get(zone)
    }

    fn bloom_filters(&self, column: usize) -> Option<&Arc<BloomFilters>> {
        let find = || self.source.bloom_filters(self.schema.column(column));
        self.options
            .pruning
            .then(|| self.bloom_filters[column].get_or_init(find).as_ref())?
    }

    /// Whether what is known of the zone shows that none of its rows passes.
    pub(crate) fn rules_out(&self, predicate: &Predicate, zone: u32) -> bool {
        let is_absent = |test: &Test| {
            let Some(sought) = &test.sought else {
                return false;
            };
            self.bloom_filters(test.column)
                .is_some_and(|filters| filters.lacks(zone, sought))
        };
        match predicate.verdict(&|column| self.zone(column, zone)) {
            Verdict::Unknown => predicate.is_hopeless(&is_absent),
            verdict => verdict == Verdict::None,
        }
    }

    /// Whether enough of a zone is selected that reading all of it, to learn statistics, adds
    /// little cost.
    fn is_worth_learning(&self, selection: &Selection) -> bool {
        self.options.pruning && selection.count() * 8 >= self.source.zone_rows(selection.zone())
    }

    /// Notes that a test passed none of the selected rows.
    pub(crate) fn note_miss(&mut self, test: &Test, selection: &Selection) -> Result<()> {
        if test.sought.is_none() || !self.is_worth_learning(selection) {
            return Ok(());
        }
        let Some(filters) = self.bloom_filters(test.column).cloned() else {
            return Ok(());
        };
        let whole = Selection::whole(selection.zone(), self.source.rows());
        filters.note_miss(self.column(test.column)?, test.order, &whole)
    }

    /// Measures the selection's whole zone and records it in the zone map, unless the zone is known
    /// already or too little of it is selected.
    pub(crate) fn learn(
        &mut self,
        column: usize,
        order: Order,
        selection: &Selection,
    ) -> Result<()> {
        let zone = selection.zone();
        if self.zone(column, zone).is_some() || !self.is_worth_learning(selection) {
            return Ok(());
        }
        let whole = Selection::whole(zone, self.source.rows());
        let measured = zones::measure(self.decoding(column, &whole)?, order, &whole)?;
        if let Some(map) = self.zone_map(column) {
            map.learn(zone, measured);
        }
        Ok(())
    }
}
