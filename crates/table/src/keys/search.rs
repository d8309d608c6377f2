//! Finds some keys in a table. The keys become the scan's filter, so that it reads only the zones
//! that can hold one.

use std::sync::{Mutex, PoisonError};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use foldhash::HashMap;
use pennon_format::{Result, batch_bytes};
use pennon_scan::{Order, Predicate, Scan, Set, Sources};

use super::{KeyColumns, Keys};

use crate::{Batches, Job};

/// The bytes that a sought key takes in the filter and the hash table, besides a few copies of the
/// key itself.
const BYTES_PER_KEY: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Match {
    /// The index of the sought key.
    pub(crate) sought: u64,
    /// The address of a live row that has the key.
    pub(crate) address: u64,
}

impl KeyColumns {
    /// The live rows that have one of the keys, in the keys' order. Keys past the memory limit take
    /// further scans.
    pub(crate) fn search(&self, keys: Keys, sources: &Sources, job: &Job) -> Result<Vec<Match>> {
        let mut matches = Vec::new();
        let mut first = 0;
        if sources.is_empty() {
            return Ok(matches);
        }
        let mut batches = keys()?.peekable();
        while batches.peek().is_some() {
            let mut chunk = Vec::new();
            let mut bytes = 0;
            while let Some(batch) = batches
                .next_if(|_| bytes < job.buffer_bytes())
                .transpose()?
            {
                bytes += batch.num_rows() * BYTES_PER_KEY + 4 * batch_bytes(&batch);
                chunk.push(batch);
            }
            matches.extend(self.search_chunk(&chunk, first, sources, job)?);
            first += chunk
                .iter()
                .map(|batch| batch.num_rows() as u64)
                .sum::<u64>();
        }
        matches.sort_unstable();
        Ok(matches)
    }

    /// For each of some keys, which may repeat, the address of a live row that has it.
    pub(crate) fn find_rows(
        &self,
        keys: &RecordBatch,
        sources: &Sources,
        job: &Job,
    ) -> Result<Vec<Option<u64>>> {
        if keys.num_rows() == 0 {
            return Ok(Vec::new());
        }
        let batches = || Ok(Box::new(std::iter::once(Ok(keys.clone()))) as Batches);
        let matches = self.search(&batches, sources, job)?;
        let encoded = self.encode(keys.columns())?;
        let found: HashMap<_, _> = matches
            .iter()
            .map(|found| (encoded.row(found.sought as usize).data(), found.address))
            .collect();
        Ok(encoded
            .iter()
            .map(|key| found.get(key.data()).copied())
            .collect())
    }

    /// A filter that passes every row with one of the keys. It tests each orderable column
    /// separately, so it may pass other rows too.
    pub(crate) fn filter(&self, keys: &[RecordBatch]) -> Result<Predicate> {
        let mut terms = Vec::new();
        for (index, &column) in self.columns.iter().enumerate() {
            let Some(order) = Order::of_column(&self.schema.columns[column]) else {
                continue;
            };
            let mut points = Vec::new();
            for batch in keys {
                points.extend(
                    order
                        .keys(batch.column(index))?
                        .into_iter()
                        .flatten()
                        .map(|key| order.canonical(key)),
                );
            }
            terms.push(Predicate::within(
                column,
                order,
                Set::points(points).of_canonical(order),
                false,
            ));
        }
        Ok(Predicate::all(terms))
    }

    fn search_chunk(
        &self,
        keys: &[RecordBatch],
        first: u64,
        sources: &Sources,
        job: &Job,
    ) -> Result<Vec<Match>> {
        let encoded = keys
            .iter()
            .map(|batch| self.encode(batch.columns()))
            .collect::<Result<Vec<_>>>()?;
        let sought: HashMap<&[u8], u64> = encoded
            .iter()
            .flatten()
            .map(|key| key.data())
            .zip(first..)
            .collect();
        let columns = self
            .columns
            .iter()
            .copied()
            .chain([self.schema.columns.len()])
            .collect();
        let scan = Scan {
            filter: self.filter(keys)?,
            ..Scan::new(&self.schema, sources, columns)
        };
        let matches = Mutex::new(Vec::new());
        job.queue(scan)?.for_each(|batch| {
            let (stored, addresses) = batch.columns().split_at(self.columns.len());
            let stored = self.encode(stored)?;
            let addresses = addresses[0].as_primitive::<UInt64Type>().values();
            let found = stored.iter().zip(addresses);
            let found = found.filter_map(|(key, &address)| {
                Some(Match {
                    sought: *sought.get(key.data())?,
                    address,
                })
            });
            let found: Vec<_> = found.collect();
            matches
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .extend(found);
            Ok(())
        })?;
        Ok(matches.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// The nth of the keys, for a message.
    pub(crate) fn describe_nth(&self, keys: Keys, mut nth: u64) -> Result<String> {
        for batch in keys()? {
            let batch = batch?;
            match nth.checked_sub(batch.num_rows() as u64) {
                Some(later) => nth = later,
                None => return Ok(self.describe(batch.columns(), nth as usize)),
            }
        }
        Ok(String::new())
    }
}
