//! The condition that tells a stream's deletions from its upserts.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, NullArray, RecordBatch, UInt64Array};
use arrow::datatypes::UInt64Type;
use pennon_format::find_column;
use pennon_scan::Scan;

use crate::error::from_engine;
use crate::{Result, Session};

pub(super) struct Condition {
    /// Gives the places of the rows that pass.
    query: String,
    pub(super) columns: Vec<String>,
    /// For each column, whether any rows have had it. Empty before the first.
    seen: RefCell<Vec<bool>>,
}

impl Condition {
    pub(super) fn parse(sql: &str) -> Result<Self> {
        Ok(Self {
            columns: pennon_sql::columns_of_condition(sql).map_err(from_engine)?,
            query: format!("SELECT {} FROM source WHERE {sql}", Scan::ADDRESS),
            seen: RefCell::default(),
        })
    }

    /// A column that the batch lacks is NULL, as a key is that JSON leaves out.
    pub(super) fn test(&self, session: &Session, batch: &RecordBatch) -> Result<BooleanArray> {
        let rows = batch.num_rows();
        let mut passes = vec![false; rows];
        if rows == 0 {
            return Ok(passes.into());
        }
        let mut seen = self.seen.borrow_mut();
        seen.resize(self.columns.len(), false);
        let places: ArrayRef = Arc::new(UInt64Array::from_iter_values(0..rows as u64));
        let mut columns = vec![(Scan::ADDRESS, places)];
        for (name, seen) in self.columns.iter().zip(seen.iter_mut()) {
            let values =
                find_column(batch.schema_ref(), name).map(|place| batch.column(place).clone());
            *seen |= values.is_some();
            columns.push((
                name,
                values.unwrap_or_else(|| Arc::new(NullArray::new(rows))),
            ));
        }
        let source = RecordBatch::try_from_iter(columns)?;
        for passing in session
            .query(&self.query)
            .batches("source", source.schema(), [source])
            .run()?
        {
            for &row in passing?.column(0).as_primitive::<UInt64Type>().values() {
                passes
                    .get_mut(row as usize)
                    .into_iter()
                    .for_each(|passes| *passes = true);
            }
        }
        Ok(passes.into())
    }

    /// The columns that no row has had, as a misspelled one would not.
    pub(super) fn unseen_columns(&self) -> Vec<&str> {
        let seen = self.seen.borrow();
        let columns = self.columns.iter().zip(seen.iter());
        columns
            .filter(|(_, seen)| !**seen)
            .map(|(name, _)| name.as_str())
            .collect()
    }
}
