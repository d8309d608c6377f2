//! Checks that no key is NULL or repeated, in bounded memory.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::filter_record_batch;
use foldhash::HashSet;
use foldhash::quality::RandomState;
use pennon_format::{Error, Result, TableSchema};

use super::{KeyColumns, Keys};
use crate::feed::Fit;
use crate::{Batches, Job};

/// The most repeated hashes whose keys are compared in one pass. So many are all but sure to
/// include a true repeat, if there is one.
const SUSPECTS: usize = 4096;

impl KeyColumns {
    /// Fails if any of the `rows` keys is NULL or repeated. Ascending keys take one pass. Others
    /// take another for each bufferful of their hashes.
    pub(crate) fn check_unique(&self, keys: Keys, rows: u64, job: &Job) -> Result<()> {
        if self.ascend(keys, job)? {
            return Ok(());
        }
        let hasher = RandomState::default();
        let passes = (rows * size_of::<u64>() as u64)
            .div_ceil(job.buffer_bytes() as u64)
            .max(1);
        for pass in 0..passes {
            let mut hashes = Vec::with_capacity((rows / passes + rows / passes / 64) as usize);
            self.visit(keys, job, |key, _, _| {
                hashes.extend(
                    Some(hasher.hash_one(key)).filter(|hash| passes == 1 || hash % passes == pass),
                );
                Ok(true)
            })?;
            hashes.sort_unstable();
            let repeated = hashes
                .chunk_by(u64::eq)
                .filter(|run| run.len() > 1)
                .map(|run| run[0]);
            let suspects: HashSet<u64> = repeated.take(SUSPECTS).collect();
            if suspects.is_empty() {
                continue;
            }
            let mut seen = HashSet::default();
            self.visit(keys, job, |key, batch, row| {
                if suspects.contains(&hasher.hash_one(key)) && !seen.insert(key.to_vec()) {
                    return Err(Error::invalid(format!(
                        "the key {} is repeated",
                        self.describe(batch.columns(), row)
                    )));
                }
                Ok(true)
            })?;
        }
        Ok(())
    }

    fn ascend(&self, keys: Keys, job: &Job) -> Result<bool> {
        let mut last = Vec::new();
        self.visit(keys, job, |key, _, _| {
            let ascends = key > &last[..];
            key.clone_into(&mut last);
            Ok(ascends)
        })
    }

    /// Calls `visit` with each encoded key until it returns false, and returns whether it reached
    /// the end. Fails on a NULL.
    fn visit(
        &self,
        keys: Keys,
        job: &Job,
        mut visit: impl FnMut(&[u8], &RecordBatch, usize) -> Result<bool>,
    ) -> Result<bool> {
        for batch in keys()? {
            let batch = batch?;
            job.meter.check()?;
            if let Some(column) = batch
                .columns()
                .iter()
                .position(|values| values.logical_null_count() > 0)
            {
                let name = batch.schema_ref().field(column).name();
                return Err(Error::invalid(format!(
                    "a key cannot be NULL, but column {name} has a NULL"
                )));
            }
            for (row, key) in self.encode(batch.columns())?.iter().enumerate() {
                if !visit(key.data(), &batch, row)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

/// Leaves out each row whose key an earlier one has. The batches have all the table's columns.
pub fn first_of_each_key<'a>(
    batches: Batches<'a>,
    table: &Arc<TableSchema>,
) -> Result<Batches<'a>> {
    let key = KeyColumns::new(table, table.key.clone())?;
    let mut fit = Fit::whole(&table.arrow, table)?;
    let mut seen = HashSet::default();
    Ok(Box::new(batches.map(move |batch| {
        let batch = fit.apply(&batch?)?;
        let keys = key.encode(batch.project(&key.columns)?.columns())?;
        let is_first: Vec<_> = keys
            .iter()
            .map(|key| seen.insert(key.data().to_vec()))
            .collect();
        Ok(filter_record_batch(&batch, &is_first.into())?)
    })))
}
