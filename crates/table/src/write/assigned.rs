//! New values for some columns of some rows, in any order.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::UInt64Type;
use pennon_format::{Error, Fragment, Manifest, NewColumns, Result, Staging, TableSchema};
use pennon_scan::{Scan, Worker, locate};

use super::column_file::{ColumnFile, STEP_ROWS, step_for};
use crate::feed::{Fit, Held};
use crate::snapshot::sources_of;
use crate::{Batches, Job};

type Runs = Box<dyn Iterator<Item = Result<(usize, RecordBatch)>>>;

/// Where the new values of one row are held.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) address: u64,
    pub(super) batch: u32,
    pub(super) row: u32,
}

/// What a column's file holds for the rows that get no new value.
#[derive(Clone, Copy)]
pub(super) enum Rest {
    Old,
    Null,
}

pub(super) struct Assigned {
    pub(super) columns: Arc<TableSchema>,
    batches: Vec<RecordBatch>,
    /// In stored order, one for each row.
    pub(super) entries: Vec<Entry>,
    /// How many rows of the values make a batch.
    pub(super) step: usize,
}

pub(super) fn addresses(batch: &RecordBatch) -> Result<&[u64]> {
    let last = batch.columns().last();
    let last = last.and_then(|column| column.as_primitive_opt::<UInt64Type>());
    Ok(last
        .ok_or_else(|| Error::internal("rows lack their addresses"))?
        .values())
}

impl Assigned {
    /// Each batch has values for the `columns`, and then its rows' addresses.
    pub(super) fn of(columns: Arc<TableSchema>, rows: Batches, job: &Job) -> Result<Self> {
        let mut fit = Fit::whole(&columns.arrow, &columns)?;
        let mut all = Vec::new();
        let fitted = rows.map(|batch| {
            let batch = batch?;
            job.meter.check()?;
            all.extend(addresses(&batch)?);
            fit.apply(&batch)
        });
        let held = Held::of(fitted, job.buffer_bytes())?;
        Self::pair(columns, &held, (0..).zip(all))
    }

    /// `pairs` have the place of a held row, in ascending order, and an address that it goes to.
    pub(super) fn pair(
        columns: Arc<TableSchema>,
        held: &Held,
        pairs: impl Iterator<Item = (u64, u64)>,
    ) -> Result<Self> {
        let batches: Vec<_> = held.iter().collect();
        let (mut batch, mut first) = (0, 0);
        let entry = |(place, address): (u64, u64)| {
            while place - first >= batches[batch].num_rows() as u64 {
                first += batches[batch].num_rows() as u64;
                batch += 1;
            }
            Entry {
                address,
                batch: batch as u32,
                row: (place - first) as u32,
            }
        };
        let mut entries: Vec<_> = pairs.map(entry).collect();
        entries.sort_unstable();
        let values = |entry: &Entry| batches[entry.batch as usize].slice(entry.row as usize, 1);
        let differ = |pair: &[Entry]| {
            pair[0].address == pair[1].address && values(&pair[0]) != values(&pair[1])
        };
        if entries.windows(2).any(differ) {
            return Err(Self::ambiguous());
        }
        entries.dedup_by_key(|entry| entry.address);
        let step = batches.iter().map(step_for).fold(STEP_ROWS, usize::min);
        Ok(Self {
            columns,
            batches,
            entries,
            step,
        })
    }

    pub(super) fn ambiguous() -> Error {
        Error::invalid(
            "the statement gives one row more than one new value; make the source's rows distinct",
        )
    }

    /// The entries of the source at some position.
    pub(super) fn of_source(&self, source: usize) -> &[Entry] {
        let before = |source| {
            self.entries
                .partition_point(|entry| locate(entry.address).0 < source)
        };
        &self.entries[before(source)..before(source + 1)]
    }

    /// A row for each choice: an entry's values, or else that row of `others`.
    pub(super) fn gather(
        &self,
        choices: &[std::result::Result<Entry, usize>],
        others: Option<&RecordBatch>,
    ) -> Result<Vec<ArrayRef>> {
        let mut used: Vec<_> = choices.iter().flatten().map(|entry| entry.batch).collect();
        used.sort_unstable();
        used.dedup();
        let place = |choice: &std::result::Result<Entry, usize>| match choice {
            Ok(entry) => (
                used.partition_point(|&batch| batch < entry.batch),
                entry.row as usize,
            ),
            Err(row) => (used.len(), *row),
        };
        let places: Vec<_> = choices.iter().map(place).collect();
        let batches = used
            .iter()
            .map(|&batch| &self.batches[batch as usize])
            .chain(others);
        let column = |column: usize| {
            let arrays: Vec<&dyn Array> = batches
                .clone()
                .map(|batch| &**batch.column(column))
                .collect();
            Ok(interleave(&arrays, &places)?)
        };
        (0..self.columns.columns.len()).map(column).collect()
    }

    /// Writes the columns for every stored row of a fragment. `entries` are its own.
    pub(super) fn write(
        &self,
        (manifest, fragment): (&Manifest, &Arc<Fragment>),
        entries: &[Entry],
        rest: Rest,
        staging: &Staging,
        job: &Job,
    ) -> Result<NewColumns> {
        let mut file = ColumnFile::create(&self.columns, manifest, staging)?;
        let mut left = entries.iter().peekable();
        for others in self.rest_of(fragment, rest, job)? {
            let (rows, others) = others?;
            for start in (0..rows).step_by(self.step) {
                job.meter.check()?;
                let first = file.rows() - start;
                let choose = |row: usize| {
                    let own = left.next_if(|entry| locate(entry.address).1 as usize == first + row);
                    own.copied()
                        .ok_or(if let Rest::Old = rest { row } else { 0 })
                };
                let choices: Vec<_> = (start..rows.min(start + self.step)).map(choose).collect();
                file.write(self.gather(&choices, Some(&others))?)?;
            }
        }
        let rows = entries.iter().map(|entry| locate(entry.address).1);
        file.finish(fragment, rows.collect())
    }

    /// The fragment's stored rows in runs: how many each has, and their old values or a row of NULLs.
    fn rest_of(&self, fragment: &Arc<Fragment>, rest: Rest, job: &Job) -> Result<Runs> {
        let fields = self.columns.arrow.fields();
        let Rest::Old = rest else {
            let nulls = fields
                .iter()
                .map(|field| (field.name(), new_null_array(field.data_type(), 1)));
            let nulls = RecordBatch::try_from_iter(nulls)?;
            return Ok(Box::new(std::iter::once(Ok((
                fragment.rows() as usize,
                nulls,
            )))));
        };
        let sources = sources_of([&fragment.without_deletions()]);
        let scan = Scan::new(&self.columns, &sources, (0..fields.len()).collect());
        let batches = Worker::new(&job.queue(scan)?);
        Ok(Box::new(
            batches.map(|batch| batch.map(|batch| (batch.num_rows(), batch))),
        ))
    }
}
