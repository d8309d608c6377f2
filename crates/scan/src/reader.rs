//! One worker's hold on one source. Files, statistics and the mask are each opened when first needed.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use pennon_format::{ColumnReader, Fetch, Reach, Result, Selection, TableSchema, ZONE_ROWS};

use crate::predicate::{Test, Verdict};
use crate::zones::{self, Members, Zone, ZoneMap};
use crate::{Counters, Mask, Meter, Options, Order, Predicate, Source, address};

/// Some zones of each of some columns.
pub(crate) type Wanted = BTreeMap<usize, Vec<u32>>;

/// Some neighbouring zones of a source that the scan will read from end to end.
#[derive(Clone, Copy)]
pub(crate) struct Sweep {
    pub(crate) zones: usize,
    pub(crate) most_bytes: usize,
}

#[derive(Default)]
pub(crate) struct Fetched {
    wanted: Wanted,
    _fetch: Fetch,
}

impl Fetched {
    fn has(&self, column: usize, zone: u32) -> bool {
        self.wanted
            .get(&column)
            .is_some_and(|zones| zones.binary_search(&zone).is_ok())
    }
}

pub(crate) struct Reader {
    pub(crate) schema: Arc<TableSchema>,
    pub(crate) source: Arc<Source>,
    options: Options,
    meter: Arc<Meter>,
    columns: Vec<Option<Box<ColumnReader>>>,
    maps: Vec<OnceCell<Arc<ZoneMap>>>,
    members: Vec<OnceCell<Option<Arc<Members>>>>,
    dead: Option<Arc<Mask>>,
    fetched: [Fetched; 2],
    /// The zone that was last counted as scanned, and how many of its rows.
    counted: (u32, usize),
    /// Not yet reported to the meter.
    pub(crate) counters: Counters,
}

impl Reader {
    pub(crate) fn new(
        schema: &Arc<TableSchema>,
        source: &Arc<Source>,
        options: Options,
        meter: &Arc<Meter>,
    ) -> Self {
        Self {
            schema: schema.clone(),
            source: source.clone(),
            options,
            meter: meter.clone(),
            columns: schema.columns.iter().map(|_| None).collect(),
            maps: vec![OnceCell::new(); schema.columns.len()],
            members: vec![OnceCell::new(); schema.columns.len()],
            dead: None,
            fetched: Default::default(),
            counted: (0, 0),
            counters: Counters::default(),
        }
    }

    fn open(&self, column: usize) -> Result<Box<ColumnReader>> {
        let mut reader = self
            .source
            .reader(&self.schema.columns[column], &self.meter)?;
        if !self.options.fast_decode {
            reader.forgo_fast_decoders();
        }
        Ok(Box::new(reader))
    }

    pub(crate) fn column(&mut self, column: usize) -> Result<&mut ColumnReader> {
        let reader = self.columns[column]
            .take()
            .map_or_else(|| self.open(column), Ok)?;
        Ok(self.columns[column].insert(reader))
    }

    /// [`Self::column`], for decoding the selected rows.
    pub(crate) fn decoding(
        &mut self,
        column: usize,
        selection: &Selection,
    ) -> Result<&mut ColumnReader> {
        self.count_as_scanned(selection);
        self.column(column)
    }

    pub(crate) fn count_as_scanned(&mut self, selection: &Selection) {
        let counted = if self.counted.0 == selection.zone() {
            self.counted.1
        } else {
            0
        };
        let rows = selection.count().max(counted);
        self.counters.rows_scanned += (rows - counted) as u64;
        self.counted = (selection.zone(), rows);
    }

    /// The selected rows of some columns. The column past the schema's last is the rows' addresses in `source`.
    pub(crate) fn read(
        &mut self,
        source: usize,
        columns: &[usize],
        selections: &[Selection],
    ) -> Result<Vec<ArrayRef>> {
        let mut fetch = Fetch::default();
        if self.source.remote_store().is_some() {
            let lacking = |&column: &usize| {
                let is_fetched =
                    |zone| self.fetched.iter().any(|fetched| fetched.has(column, zone));
                let (lacking, mut runs) = (
                    selections.iter().filter(|rows| !is_fetched(rows.zone())),
                    Vec::new(),
                );
                lacking.for_each(|rows| rows.append_runs(ZONE_ROWS as u32 / 4, &mut runs));
                (column, runs, Reach::SmallPages)
            };
            self.request(columns.iter().map(lacking).collect(), &mut fetch)?;
        }
        let read = |&column: &usize| {
            if column < self.columns.len() {
                return self.column(column)?.read(selections);
            }
            let mut addresses = Vec::with_capacity(selections.iter().map(Selection::count).sum());
            selections.iter().for_each(|selection| {
                selection.for_each_row(|row| addresses.push(address(source, row)))
            });
            Ok(Arc::new(UInt64Array::from(addresses)) as _)
        };
        columns.iter().map(read).collect()
    }

    /// Roughly how many bytes a row has in the columns.
    pub(crate) fn row_bytes(&mut self, columns: &[usize]) -> Result<usize> {
        let width = self.columns.len();
        columns
            .iter()
            .filter(|&&column| column < width)
            .map(|&column| Ok(self.column(column)?.row_bytes()))
            .sum()
    }

    /// Starts fetching whole zones of a remote source. They stay at hand for as long as the result does.
    ///
    /// A column that is wanted in all the `sweep` will be wanted beyond it too, so its pages come whole if they fit.
    pub(crate) fn fetch(&mut self, mut wanted: Wanted, sweep: Option<Sweep>) -> Result<Fetched> {
        let (rows, mut fetch) = (self.source.rows(), Fetch::default());
        let runs_of = |(&column, zones): (&usize, &mut Vec<u32>)| {
            let mut runs = Vec::new();
            zones.sort_unstable();
            zones
                .iter()
                .for_each(|&zone| Selection::whole(zone, rows).append_runs(0, &mut runs));
            let is_swept = sweep.is_some_and(|sweep| sweep.zones == zones.len());
            (
                column,
                runs,
                if is_swept { Reach::Pages } else { Reach::Rows },
            )
        };
        let (mut parts, mut bytes): (Vec<_>, _) = (wanted.iter_mut().map(runs_of).collect(), 0);
        for (column, runs, _) in parts
            .iter()
            .filter(|(column, ..)| *column < self.schema.columns.len())
            .collect::<Vec<_>>()
        {
            bytes += self.column(*column)?.page_bytes(runs);
        }
        if sweep.is_some_and(|sweep| bytes > sweep.most_bytes as u64) {
            parts
                .iter_mut()
                .for_each(|(.., reach)| *reach = Reach::Rows);
        }
        self.request(parts, &mut fetch)?;
        Ok(Fetched {
            wanted,
            _fetch: fetch,
        })
    }

    /// [`Self::fetch`] for this reader's own use, if the source is remote. The zones of the call before are kept too.
    pub(crate) fn prefetch(&mut self, wanted: Wanted, sweep: Option<Sweep>) -> Result<()> {
        if self.source.remote_store().is_some() {
            self.fetched.swap(0, 1);
            self.fetched[1] = self.fetch(wanted, sweep)?;
        }
        Ok(())
    }

    fn request(
        &mut self,
        parts: Vec<(usize, Vec<Range<u32>>, Reach)>,
        fetch: &mut Fetch,
    ) -> Result<()> {
        let mut in_chunks = Vec::new();
        for (column, runs, reach) in parts {
            if column < self.columns.len()
                && !runs.is_empty()
                && !self.column(column)?.announce(&runs, reach, fetch)
            {
                in_chunks.push((column, runs));
            }
        }
        fetch.start();
        in_chunks
            .iter()
            .try_for_each(|(column, runs)| self.column(*column)?.prefetch(runs, fetch))
    }

    /// Whether the mask takes no scan of keys.
    pub(crate) fn is_mask_at_hand(&self) -> bool {
        self.dead.is_some() || self.source.known_live_rows().is_some()
    }

    pub(crate) fn drop_dead(&mut self, selection: &mut Selection) -> Result<()> {
        if !selection.is_empty() {
            let dead = self
                .dead
                .take()
                .map_or_else(|| self.source.dead(&self.meter), Ok)?;
            self.dead.insert(dead).drop_dead(selection);
        }
        Ok(())
    }

    pub(crate) fn zone_map(&self, column: usize) -> Option<&ZoneMap> {
        self.options.pruning.then(|| {
            &**self.maps[column].get_or_init(|| self.source.zone_map(&self.schema.columns[column]))
        })
    }

    #[inline]
    pub(crate) fn zone(&self, column: usize, zone: u32) -> Option<&Zone> {
        self.zone_map(column)?.get(zone)
    }

    fn members(&self, column: usize) -> Option<&Arc<Members>> {
        let find = || {
            self.options
                .pruning
                .then(|| self.source.members(&self.schema.columns[column]))?
        };
        self.members[column].get_or_init(find).as_ref()
    }

    /// Whether what is known of the zone shows that none of its rows passes.
    pub(crate) fn rules_out(&self, predicate: &Predicate, zone: u32) -> bool {
        let is_absent = |test: &Test| {
            test.sought.as_ref().is_some_and(|sought| {
                self.members(test.column)
                    .is_some_and(|of| of.lacks(zone, sought))
            })
        };
        match predicate.verdict(&|column| self.zone(column, zone)) {
            Verdict::Unknown => predicate.is_hopeless(&is_absent),
            verdict => verdict == Verdict::None,
        }
    }

    /// Whether so much of a zone is selected that learning from all of it costs little more than reading that.
    fn is_worth_learning(&self, selection: &Selection) -> bool {
        self.options.pruning && selection.count() * 8 >= self.source.zone_rows(selection.zone())
    }

    /// Notes that a test passed none of the selected rows.
    pub(crate) fn note_miss(&mut self, test: &Test, selection: &Selection) -> Result<()> {
        let is_lookup = test.sought.is_some() && self.is_worth_learning(selection);
        let Some(members) = is_lookup
            .then(|| self.members(test.column).cloned())
            .flatten()
        else {
            return Ok(());
        };
        let whole = Selection::whole(selection.zone(), self.source.rows());
        members.note_miss(self.column(test.column)?, test.order, &whole)
    }

    /// Measures the selection's whole zone, unless it is known or the caller is about to read too little of it.
    pub(crate) fn learn(
        &mut self,
        column: usize,
        order: Order,
        selection: &Selection,
    ) -> Result<()> {
        let zone = selection.zone();
        if self.zone(column, zone).is_none() && self.is_worth_learning(selection) {
            let whole = Selection::whole(zone, self.source.rows());
            let measured = zones::measure(self.decoding(column, &whole)?, order, &whole)?;
            self.zone_map(column)
                .into_iter()
                .for_each(|map| map.learn(zone, measured.clone()));
        }
        Ok(())
    }

    pub(crate) fn report(&mut self) {
        for usage in self
            .columns
            .iter_mut()
            .flatten()
            .map(|column| column.take_usage())
        {
            self.counters.bytes_read += usage.bytes_read;
            self.counters.fallback_values += usage.fallback_values;
        }
        if self.counters != Counters::default() {
            self.meter.add(std::mem::take(&mut self.counters));
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.report();
    }
}
