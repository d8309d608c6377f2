//! One worker's hold on one source. Files, statistics and the mask are each opened when first needed.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, UInt64Array};
use pennon_format::{ColumnReader, Result, Selection, TableSchema, ZONE_ROWS};

use crate::zones::{self, Zone, ZoneMap};
use crate::{Counters, Mask, Meter, Options, Order, Source, address};

pub(crate) struct Reader {
    pub(crate) schema: Arc<TableSchema>,
    pub(crate) source: Arc<Source>,
    options: Options,
    meter: Arc<Meter>,
    columns: Vec<Option<Box<ColumnReader>>>,
    maps: Vec<OnceCell<Arc<ZoneMap>>>,
    dead: Option<Arc<Mask>>,
    /// The zone that was last counted as scanned, and how many of its rows.
    counted: (u32, usize),
    /// Not yet reported to the meter.
    pub(crate) counters: Counters,
}

impl Reader {
    pub(crate) fn new(schema: &Arc<TableSchema>, source: &Arc<Source>, options: Options, meter: &Arc<Meter>) -> Self {
        Self {
            schema: schema.clone(),
            source: source.clone(),
            options,
            meter: meter.clone(),
            columns: schema.columns.iter().map(|_| None).collect(),
            maps: vec![OnceCell::new(); schema.columns.len()],
            dead: None,
            counted: (0, 0),
            counters: Counters::default(),
        }
    }

    fn open(&self, column: usize) -> Result<Box<ColumnReader>> {
        let mut reader = self.source.reader(&self.schema.columns[column], &self.meter)?;
        if !self.options.fast_decode {
            reader.forgo_fast_decoders();
        }
        Ok(Box::new(reader))
    }

    pub(crate) fn column(&mut self, column: usize) -> Result<&mut ColumnReader> {
        let reader = self.columns[column].take().map_or_else(|| self.open(column), Ok)?;
        Ok(self.columns[column].insert(reader))
    }

    /// [`Self::column`], for decoding the selected rows.
    pub(crate) fn decoding(&mut self, column: usize, selection: &Selection) -> Result<&mut ColumnReader> {
        self.count_as_scanned(selection);
        self.column(column)
    }

    pub(crate) fn count_as_scanned(&mut self, selection: &Selection) {
        let counted = if self.counted.0 == selection.zone() { self.counted.1 } else { 0 };
        let rows = selection.count().max(counted);
        self.counters.rows_scanned += (rows - counted) as u64;
        self.counted = (selection.zone(), rows);
    }

    /// The selected rows of some columns. The column past the schema's last is the rows' addresses in `source`.
    pub(crate) fn read(&mut self, source: usize, columns: &[usize], selections: &[Selection]) -> Result<Vec<ArrayRef>> {
        if self.source.remote_store().is_some() {
            let mut runs = Vec::new();
            selections.iter().for_each(|selection| selection.append_runs(ZONE_ROWS as u32 / 4, &mut runs));
            self.request(columns, &runs)?;
        }
        let read = |&column: &usize| {
            if column < self.columns.len() {
                return self.column(column)?.read(selections);
            }
            let mut addresses = Vec::with_capacity(selections.iter().map(Selection::count).sum());
            selections.iter().for_each(|selection| selection.for_each_row(|row| addresses.push(address(source, row))));
            Ok(Arc::new(UInt64Array::from(addresses)) as _)
        };
        columns.iter().map(read).collect()
    }

    /// Roughly how many bytes a row has in the columns.
    pub(crate) fn row_bytes(&mut self, columns: &[usize]) -> Result<usize> {
        let width = self.columns.len();
        columns.iter().filter(|&&column| column < width).map(|&column| Ok(self.column(column)?.row_bytes())).sum()
    }

    /// Starts fetching some zones of some columns, if the source is remote.
    pub(crate) fn prefetch(&mut self, columns: &[usize], zones: &[u32]) -> Result<()> {
        if self.source.remote_store().is_none() {
            return Ok(());
        }
        let (mut zones, mut runs) = (zones.to_vec(), Vec::new());
        zones.sort_unstable();
        zones.iter().for_each(|&zone| Selection::whole(zone, self.source.rows()).append_runs(0, &mut runs));
        self.request(columns, &runs)
    }

    fn request(&mut self, columns: &[usize], runs: &[Range<u32>]) -> Result<()> {
        let Some(store) = self.source.remote_store().filter(|_| !runs.is_empty()).cloned() else { return Ok(()) };
        for &column in columns.iter().filter(|&&column| column < self.schema.columns.len()).collect::<Vec<_>>() {
            self.column(column)?;
        }
        let wanted = self.columns.iter_mut().enumerate().filter(|(column, _)| columns.contains(column));
        let readers: Vec<_> = wanted.filter_map(|(_, reader)| reader.as_mut()).map(Mutex::new).collect();
        // Each column must first fetch the index of its pages.
        store
            .map_requests(&readers, |reader| reader.lock().unwrap_or_else(PoisonError::into_inner).prefetch(runs))
            .map(drop)
    }

    /// Whether the mask takes no scan of keys.
    pub(crate) fn is_mask_at_hand(&self) -> bool {
        self.dead.is_some() || self.source.known_live_rows().is_some()
    }

    pub(crate) fn drop_dead(&mut self, selection: &mut Selection) -> Result<()> {
        if !selection.is_empty() {
            let dead = self.dead.take().map_or_else(|| self.source.dead(&self.meter), Ok)?;
            self.dead.insert(dead).drop_dead(selection);
        }
        Ok(())
    }

    pub(crate) fn zone_rows(&self, zone: u32) -> usize {
        (self.source.rows() as usize - zone as usize * ZONE_ROWS).min(ZONE_ROWS)
    }

    pub(crate) fn zone_map(&self, column: usize) -> Option<&ZoneMap> {
        self.options
            .pruning
            .then(|| &**self.maps[column].get_or_init(|| self.source.zone_map(&self.schema.columns[column])))
    }

    #[inline]
    pub(crate) fn zone(&self, column: usize, zone: u32) -> Option<&Zone> {
        self.zone_map(column)?.get(zone)
    }

    /// Measures the selection's whole zone, unless it is known or the caller is about to read too little of it.
    pub(crate) fn learn(&mut self, column: usize, order: Order, selection: &Selection) -> Result<()> {
        let zone = selection.zone();
        if self.options.pruning && self.zone(column, zone).is_none() && selection.count() * 8 >= self.zone_rows(zone) {
            let whole = Selection::whole(zone, self.source.rows());
            let measured = zones::measure(self.decoding(column, &whole)?, order, &whole)?;
            self.zone_map(column).into_iter().for_each(|map| map.learn(zone, measured.clone()));
        }
        Ok(())
    }

    pub(crate) fn report(&mut self) {
        for usage in self.columns.iter_mut().flatten().map(|column| column.take_usage()) {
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
