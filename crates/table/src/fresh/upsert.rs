//! A writer's batches: what each row means, and how they follow a table whose columns change.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use pennon_format::mem_wal::Layout;
use pennon_format::{ErrorKind, Result, TableSchema};

use super::Writer;
use super::shape::Given;
use crate::feed::Extra;
use crate::write::widen;
use crate::{Feed, Job, Stats};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// Each row replaces the whole row that has its key, if there is one.
    Upsert,
    /// Each row deletes the row that has its key. Other columns are ignored.
    Delete,
}

/// What an upsert or a delete did.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Written {
    /// Rows of the input, all of which are durable.
    pub rows: u64,
    pub stats: Stats,
}

type Condition<'a> = &'a dyn Fn(&RecordBatch) -> Result<BooleanArray>;

/// How to take a source's rows.
#[derive(Clone, Copy, Default)]
pub struct Upserts<'a> {
    /// Whether what a row leaves out keeps its value.
    pub is_partial: bool,
    pub extra: Extra,
    /// Says, with no NULLs, which rows of a batch delete their keys.
    pub delete_when: Option<Condition<'a>>,
    /// The columns that the condition uses. Those that the table lacks are not stored.
    pub condition_columns: &'a [String],
}

/// The columns of a batch that are wanted, by their names and their places in the table.
fn select(
    batch: &RecordBatch,
    table: &TableSchema,
    is_wanted: impl Fn(&str, Option<usize>) -> bool,
) -> Result<RecordBatch> {
    let name = |place: usize| batch.schema_ref().field(place).name();
    let places =
        (0..batch.num_columns()).filter(|&place| is_wanted(name(place), table.find(name(place))));
    Ok(batch.project(&places.collect::<Vec<_>>())?)
}

impl Writer {
    /// Writes each batch whole or not at all, and tells `acknowledge` how many rows are durable
    /// after each.
    pub fn write(
        &self,
        kind: Write,
        feed: Feed,
        acknowledge: impl FnMut(u64) -> Result<()>,
        job: &Job,
    ) -> Result<Written> {
        if kind == Write::Upsert {
            return self.upsert(Upserts::default(), feed, acknowledge, job);
        }
        let table = self.current_schema()?;
        let is_key = |_: &str, column: Option<usize>| {
            column.is_some_and(|column| table.key.contains(&column))
        };
        let schema = select(&RecordBatch::new_empty(feed.schema), &table, is_key)?.schema();
        let keys = Feed {
            rows: feed.rows,
            ..Feed::new(
                schema,
                feed.batches.map(|batch| select(&batch?, &table, is_key)),
            )
        };
        let upserts = Upserts {
            delete_when: Some(&|batch| Ok(vec![true; batch.num_rows()].into())),
            ..Upserts::default()
        };
        self.upsert(upserts, keys, acknowledge, job)
    }

    /// Like [`Self::write`]. Each batch may have columns of its own.
    pub fn upsert(
        &self,
        upserts: Upserts,
        feed: Feed,
        mut acknowledge: impl FnMut(u64) -> Result<()>,
        job: &Job,
    ) -> Result<Written> {
        let tally = job.tally(feed.rows);
        let mut rows = 0;
        for batch in feed.batches {
            let batch = batch?;
            if batch.num_rows() > 0 {
                self.write_batch(upserts, &batch, rows, job)?;
                rows += batch.num_rows();
                acknowledge(rows as u64)?;
            }
            tally.add(batch.num_rows())?;
        }
        if rows == 0 {
            // The source's columns must fit even so.
            self.write_batch(upserts, &RecordBatch::new_empty(feed.schema), 0, job)?;
        }
        Ok(Written {
            rows: rows as u64,
            stats: job.stats(),
        })
    }

    fn write_batch(
        &self,
        upserts: Upserts,
        batch: &RecordBatch,
        rows_before: usize,
        job: &Job,
    ) -> Result<()> {
        let deletions = match upserts.delete_when {
            Some(condition) => condition(batch)?,
            None => vec![false; batch.num_rows()].into(),
        };
        loop {
            job.meter.check()?;
            let layout = self.layout();
            match self.attempt(upserts, (batch, &deletions, rows_before), &layout, job) {
                Ok(true) => return Ok(()),
                Ok(false) => drop(self.catch_up(&layout)?),
                // The batch may well fit columns that the table has got since.
                Err(error) if error.kind() == ErrorKind::Invalid && self.catch_up(&layout)? => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// False if the table's columns are no longer the layout's.
    fn attempt(
        &self,
        upserts: Upserts,
        (batch, deletions, rows_before): (&RecordBatch, &BooleanArray, usize),
        layout: &Arc<Layout>,
        job: &Job,
    ) -> Result<bool> {
        let manifest = &layout.manifest;
        let is_tested = |name: &str| {
            let mut tested = upserts.condition_columns.iter();
            tested.any(|tested| tested.to_lowercase() == name.to_lowercase())
        };
        let batch = select(batch, &manifest.schema, |name, column| {
            column.is_some() || !is_tested(name)
        })?;
        let widened = upserts.extra.widened(batch.schema_ref(), manifest)?;
        let table = widened.as_ref().unwrap_or(&manifest.schema);
        let batch = upserts.extra.trim(batch, table)?;
        let given = Given::fit(&batch, deletions, (upserts.is_partial, rows_before), table)?;
        match widened {
            _ if batch.num_rows() == 0 => Ok(true),
            Some(widened) => widen(&manifest.store, &manifest.schema, &widened, job).map(|_| false),
            None if upserts.is_partial => self.append_patches(layout, &given, job),
            None => self.append(layout, given.whole(layout)?, job),
        }
    }
}
