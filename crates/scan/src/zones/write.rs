//! Builds and stores zone maps: while a data file is written, or later for another writer's files.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use pennon_format::{
    Column, FileEntry, Fragment, Result, Selection, Staging, TableSchema, ZONE_ROWS, visit_array,
};

use super::measure::measure_piece;
use super::stored::{self, Stored};
use super::{StoredKey, Zone, file_id};
use crate::reader::Reader;
use crate::{Meter, Options, Order, Source};

fn orderable(schema: &TableSchema) -> impl Iterator<Item = (usize, &Arc<Column>, Order)> {
    schema
        .all_columns()
        .filter_map(|(index, column)| Some((index, column, Order::of_column(column)?)))
}

fn store(fragment: &Fragment, file: FileEntry, columns: &[(u32, Order, Vec<Zone>)]) -> Result<()> {
    let bytes = stored::encode(fragment, file, columns)?;
    let parsed = Stored::parse(fragment, file, &bytes).map(Arc::new);
    let weight = bytes.len();
    fragment.store().put_unsynced(&stored::path(file), bytes)?;
    fragment.store().cache().insert(
        StoredKey(file_id(fragment, file)),
        (Instant::now(), parsed),
        weight,
    );
    Ok(())
}

/// Measures the rows that go into one new fragment.
pub struct Recorder {
    rows: usize,
    /// Each column, after the position of the top-level one that holds it.
    columns: Vec<(usize, Arc<Column>, Order, Vec<Zone>)>,
}

impl Recorder {
    pub fn new(schema: &TableSchema) -> Self {
        let column = |(position, column, order): (usize, &Arc<Column>, Order)| {
            let top = match column.top() {
                Some(top) => schema.position(top.field.name())?,
                None => position,
            };
            Some((top, column.clone(), order, Vec::new()))
        };
        Self {
            rows: 0,
            columns: orderable(schema).filter_map(column).collect(),
        }
    }

    /// Measures the next rows. The batch's first columns must be the schema's.
    pub fn record(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut start = 0;
        while start < batch.num_rows() {
            let len = (ZONE_ROWS - self.rows % ZONE_ROWS).min(batch.num_rows() - start);
            let all = Selection::whole(0, len as u32);
            let ends_zone = (self.rows + len).is_multiple_of(ZONE_ROWS);
            for (top, column, order, zones) in &mut self.columns {
                let mut zone = zones
                    .pop_if(|_| !self.rows.is_multiple_of(ZONE_ROWS))
                    .unwrap_or_default();
                let values = column.within(batch.column(*top).slice(start, len))?;
                visit_array(&values, &mut |piece| {
                    zone.include(&measure_piece(&piece, *order, &all));
                    Ok(())
                })?;
                zones.push(if ends_zone { zone.shorten() } else { zone });
            }
            start += len;
            self.rows += len;
        }
        Ok(())
    }

    pub fn store(self, staging: &Staging, fragment: &Fragment) -> Result<()> {
        let Some(file) = fragment.files().next() else {
            return Ok(());
        };
        let column = |(_, column, order, mut zones): (usize, Arc<Column>, Order, Vec<Zone>)| {
            let unfinished = zones.pop_if(|_| !self.rows.is_multiple_of(ZONE_ROWS));
            zones.extend(unfinished.map(Zone::shorten));
            // A field that was NULL only through its struct would read back as a value.
            let is_faithful = column.top().is_none() || file.keeps_null_structs();
            Some((
                file.position(&column).filter(|_| is_faithful)?,
                order,
                zones,
            ))
        };
        staging.add(&stored::path(file));
        store(
            fragment,
            file,
            &self
                .columns
                .into_iter()
                .filter_map(column)
                .collect::<Vec<_>>(),
        )
    }
}

/// Whether sound statistics are stored for every orderable column that the file holds.
pub fn is_analyzed(schema: &TableSchema, fragment: &Fragment, file: FileEntry) -> bool {
    let mut wanted = orderable(schema)
        .filter(|(_, column, _)| !fragment.is_split(column))
        .filter_map(|(_, column, order)| Some((file.position(column)?, order)));
    Stored::read(fragment, file).is_some_and(|stored| {
        wanted.all(|(position, order)| stored.compressed(position, order).is_some())
    })
}

/// Reads a data file of a fragment, and stores its statistics.
pub fn analyze(
    schema: &Arc<TableSchema>,
    fragment: &Arc<Fragment>,
    file: FileEntry,
    meter: &Arc<Meter>,
) -> Result<()> {
    let source = Source::stored(fragment.clone(), None);
    let mut reader = Reader::new(schema, &source, Options::default(), meter);
    let mut columns = Vec::new();
    for (index, column, order) in orderable(schema) {
        let Some(position) = file.position(column).filter(|_| !fragment.is_split(column)) else {
            continue;
        };
        let zone = |zone| {
            meter.check()?;
            const AHEAD: u32 = 64;
            if zone % AHEAD == 0 {
                reader.prefetch(
                    [(index, (zone..source.zones().min(zone + AHEAD)).collect())].into(),
                    None,
                )?;
            }
            Ok(super::measure(
                reader.column(index)?,
                order,
                &Selection::whole(zone, source.rows()),
            )?
            .shorten())
        };
        columns.push((
            position,
            order,
            (0..source.zones()).map(zone).collect::<Result<_>>()?,
        ));
    }
    reader.counters.rows_scanned += u64::from(source.rows());
    store(fragment, file, &columns)
}
