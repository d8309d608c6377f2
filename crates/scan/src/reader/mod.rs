//! One worker's reader of one source. Files, statistics and the mask are each opened when first
//! needed.

mod fetch;
mod statistics;

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use pennon_format::{ColumnReader, Result, Selection, TableSchema, decoded_bytes};

pub(crate) use fetch::{Fetched, Sweep, Wanted};

use crate::zones::{BloomFilters, ZoneMap};
use crate::{Counters, Mask, Meter, Options, Source, address};

pub(crate) struct Reader {
    pub(crate) schema: Arc<TableSchema>,
    pub(crate) source: Arc<Source>,
    options: Options,
    meter: Arc<Meter>,
    columns: Vec<Option<Box<ColumnReader>>>,
    zone_maps: Vec<OnceCell<Arc<ZoneMap>>>,
    bloom_filters: Vec<OnceCell<Option<Arc<BloomFilters>>>>,
    dead: Option<Arc<Mask>>,
    /// The results of the last two calls of [`Self::prefetch`], oldest first.
    fetched: [Fetched; 2],
    /// The zone that was last counted as scanned, and how many of its rows.
    counted: (u32, usize),
    /// Counts that are not yet reported to the meter.
    pub(crate) counters: Counters,
}

/// The result of a read, which may hold only the first of the rows that were asked for.
pub(crate) struct Decoded {
    pub(crate) columns: Vec<ArrayRef>,
    pub(crate) rows: usize,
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
            columns: (0..schema.positions()).map(|_| None).collect(),
            zone_maps: vec![OnceCell::new(); schema.positions()],
            bloom_filters: vec![OnceCell::new(); schema.positions()],
            dead: None,
            fetched: Default::default(),
            counted: (0, 0),
            counters: Counters::default(),
        }
    }

    /// False for the position that stands for the rows' addresses.
    fn is_stored(&self, column: usize) -> bool {
        self.schema.get(column).is_some()
    }

    fn open(&self, column: usize) -> Result<Box<ColumnReader>> {
        let mut reader = self
            .source
            .reader(self.schema.column(column), &self.meter)?;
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

    /// Like [`Self::column`], but also counts the selected rows as scanned.
    pub(crate) fn decoding(
        &mut self,
        column: usize,
        selection: &Selection,
    ) -> Result<&mut ColumnReader> {
        self.count_as_scanned(selection);
        self.column(column)
    }

    /// Counts the selected rows as scanned, only once when several columns of a zone are read.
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

    /// Decodes some columns of the selected rows. Stops at about `most_bytes`, but not before the
    /// first row.
    ///
    /// `source` is the source's position in its snapshot, which the rows' addresses start with.
    pub(crate) fn read(
        &mut self,
        source: usize,
        columns: &[usize],
        selections: &[Selection],
        most_bytes: usize,
    ) -> Result<Decoded> {
        let _fetch = self.fetch_lacking(columns, selections)?;
        let mut selections = std::borrow::Cow::Borrowed(selections);
        let mut rows = selections.iter().map(Selection::count).sum();
        let mut arrays = Vec::with_capacity(columns.len());
        let mut room = most_bytes;
        for &column in columns {
            let array = if self.is_stored(column) {
                self.column(column)?
                    .read(&selections, room.max(most_bytes / columns.len()))?
            } else {
                addresses(source, &selections, rows)
            };
            room = room.saturating_sub(decoded_bytes(&array));
            if array.len() < rows {
                rows = array.len();
                Selection::truncate_all(selections.to_mut(), rows);
            }
            arrays.push(array);
        }
        for array in arrays.iter_mut().filter(|array| array.len() > rows) {
            *array = array.slice(0, rows);
        }
        Ok(Decoded {
            columns: arrays,
            rows,
        })
    }

    /// [`Self::read`] for rows that were counted by [`Self::rows_per_batch`]. Only a bad estimate
    /// cuts them short.
    pub(crate) fn read_batch(
        &mut self,
        source: usize,
        columns: &[usize],
        selections: &[Selection],
    ) -> Result<Decoded> {
        self.read(source, columns, selections, 2 * self.source.batch_bytes())
    }

    /// How many of the selected rows to read at once, so that no vector need be copied. That is
    /// all of them, unless they are one run that leaves a page of vectors.
    pub(crate) fn rows_in_place(
        &mut self,
        columns: &[usize],
        selections: &[Selection],
    ) -> Result<usize> {
        let mut rows: usize = selections.iter().map(Selection::count).sum();
        let (Some(first), Some(last)) = (selections.first(), selections.last()) else {
            return Ok(rows);
        };
        let start = first.first_row() + first.span().start as u32;
        let end = last.first_row() + last.span().end as u32;
        if (start..end).len() == rows {
            for &column in columns {
                if self.is_stored(column)
                    && let Some(end) = self.column(column)?.end_of_mapped(start)?
                {
                    rows = rows.min((end - start) as usize);
                }
            }
        }
        Ok(rows)
    }

    fn sum_over(
        &mut self,
        columns: &[usize],
        measure: fn(&ColumnReader) -> usize,
    ) -> Result<usize> {
        let mut sum = 0;
        for &column in columns {
            if self.is_stored(column) {
                sum += measure(self.column(column)?);
            }
        }
        Ok(sum)
    }

    /// Roughly how many rows of the columns make a batch.
    pub(crate) fn rows_per_batch(&mut self, columns: &[usize]) -> Result<usize> {
        let row_bytes = self.sum_over(columns, ColumnReader::decoded_row_bytes)?;
        Ok((self.source.batch_bytes() / row_bytes.max(1)).max(1))
    }

    /// Whether the mask is available without a scan of keys.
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

    /// Moves the counts so far to the meter.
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

fn addresses(source: usize, selections: &[Selection], rows: usize) -> ArrayRef {
    let mut addresses = Vec::with_capacity(rows);
    for selection in selections {
        selection.for_each_row(|row| addresses.push(address(source, row)));
    }
    Arc::new(UInt64Array::from(addresses))
}
