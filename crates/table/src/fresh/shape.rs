//! Turns a source's batch into the whole rows that the log stores.

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{take, take_record_batch};
use foldhash::HashMap;
use pennon_format::mem_wal::Layout;
use pennon_format::{Error, Result, TableSchema};

use crate::feed::{Fit, Patches, require_values};
use crate::keys::KeyColumns;
use crate::{Job, Snapshot};

/// A batch in a table's types, with only the columns that its source has.
pub(super) struct Given<'a> {
    /// If partial, their marks follow.
    rows: RecordBatch,
    columns: Vec<usize>,
    deletions: &'a BooleanArray,
}

impl<'a> Given<'a> {
    /// `rows_before` is how many rows of the source came before the batch.
    pub(super) fn fit(
        batch: &RecordBatch,
        deletions: &'a BooleanArray,
        (is_partial, rows_before): (bool, usize),
        table: &TableSchema,
    ) -> Result<Self> {
        let source = batch.schema_ref();
        let mut fit = if is_partial {
            Fit::loose(source, table)
        } else {
            Fit::nullable(source, table)
        }?;
        if let Some(&lacking) = table.key.iter().find(|key| !fit.columns.contains(key)) {
            let name = table.arrow.field(lacking).name();
            return Err(Error::invalid(format!(
                "the source lacks the key column {name}"
            )));
        }
        let rows = if is_partial {
            fit.patches(batch, table)
        } else {
            fit.apply(batch)
        }?;
        let given = Self {
            rows,
            columns: fit.columns,
            deletions,
        };
        for (column, field) in table.arrow.fields().iter().enumerate() {
            match given.values(column) {
                Some(values) if table.key.contains(&column) => {
                    require_values(field, values, None, Some(rows_before))?
                }
                _ if is_partial || deletions.false_count() == 0 => {}
                Some(values) => require_values(field, values, Some(deletions), Some(rows_before))?,
                None => drop(Fit::absent(field, 0)?),
            }
        }
        Ok(given)
    }

    fn values(&self, column: usize) -> Option<&ArrayRef> {
        Some(self.rows.column(self.columns.binary_search(&column).ok()?))
    }

    /// Every column, with NULL in those that are not given or not `wanted`.
    fn all_columns(&self, table: &TableSchema, is_wanted: impl Fn(usize) -> bool) -> Vec<ArrayRef> {
        let values = |column: usize| match self.values(column).filter(|_| is_wanted(column)) {
            Some(values) => values.clone(),
            None => new_null_array(table.arrow.field(column).data_type(), self.rows.num_rows()),
        };
        (0..table.columns.len()).map(values).collect()
    }

    /// The rows, with NULL for what they lack.
    pub(super) fn whole(&self, layout: &Layout) -> Result<RecordBatch> {
        layout.stored_rows(
            self.all_columns(&layout.manifest.schema, |_| true),
            self.deletions,
        )
    }

    /// The keys alone, as deletions. They go to the same shards as the rows.
    pub(super) fn keys(&self, layout: &Layout) -> Result<RecordBatch> {
        let table = &layout.manifest.schema;
        let columns = self.all_columns(table, |column| table.key.contains(&column));
        layout.stored_rows(columns, &vec![true; self.rows.num_rows()].into())
    }

    /// For each key, the row that a snapshot's becomes through the partial rows.
    pub(super) fn patched(
        &self,
        layout: &Layout,
        snapshot: &Snapshot,
        job: &Job,
    ) -> Result<RecordBatch> {
        let table = snapshot.schema();
        let key = KeyColumns::new(table, table.key.clone())?;
        let places = table
            .key
            .iter()
            .filter_map(|key| self.columns.binary_search(key).ok());
        let keys = self.rows.project(&places.collect::<Vec<_>>())?;
        let (targets, last_rows) = distinct(&key, &keys)?;
        let keys = take_record_batch(&keys, &last_rows)?;

        let old = rows_or_nulls(
            snapshot,
            &key.find_rows(&keys, &snapshot.sources, job)?,
            job,
        )?;
        let patches = Patches {
            rows: &self.rows,
            given: &self.columns,
            targets: &targets,
            deletions: Some(self.deletions),
        };
        let mut columns = patches.apply(&table.arrow, &old)?;
        for (&column, values) in table.key.iter().zip(keys.columns()) {
            columns[column] = values.clone();
        }
        let is_deleted = |row: u32| self.deletions.value(row as usize);
        let deletions = BooleanArray::from_unary(&last_rows, is_deleted);
        for (field, values) in table.arrow.fields().iter().zip(&columns) {
            require_values(field, values, Some(&deletions), None)?;
        }
        layout.stored_rows(columns, &deletions)
    }
}

/// Numbers the distinct keys. Gives each row's number, and the last row that has each.
fn distinct(key: &KeyColumns, keys: &RecordBatch) -> Result<(Vec<usize>, UInt32Array)> {
    let encoded = key.encode(keys.columns())?;
    let mut known = HashMap::default();
    let (mut numbers, mut last_rows) = (Vec::new(), Vec::new());
    for (row, key) in (0..).zip(encoded.iter()) {
        let number = *known.entry(key.data()).or_insert(last_rows.len());
        last_rows.resize(known.len(), row);
        last_rows[number] = row;
        numbers.push(number);
    }
    Ok((numbers, last_rows.into()))
}

/// Every column of the rows at some addresses. A row with no address is NULL in all.
fn rows_or_nulls(
    snapshot: &Snapshot,
    addresses: &[Option<u64>],
    job: &Job,
) -> Result<Vec<ArrayRef>> {
    let scan = snapshot.scan((0..snapshot.schema().columns.len()).collect());
    let found: Vec<_> = addresses.iter().flatten().copied().collect();
    let rows = pennon_scan::take(&scan, &found, &job.meter)?;
    if found.len() == addresses.len() {
        return Ok(rows.into_parts().1);
    }
    let mut next = 0..;
    let places: UInt32Array = addresses
        .iter()
        .map(|at| at.and_then(|_| next.next()))
        .collect();
    let spread = |values: &ArrayRef| match found.is_empty() {
        true => Ok(new_null_array(values.data_type(), places.len())),
        false => Ok(take(values, &places, None)?),
    };
    rows.columns().iter().map(spread).collect()
}
