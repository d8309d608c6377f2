//! Reads the rows at some addresses.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use pennon_format::{BATCH, Error, Result, Selection, batch_bytes, decoded_bytes};

use crate::reader::{Decoded, Reader};
use crate::{Meter, Scan, locate};

/// Reads the scan's columns for the rows at some addresses, in that order. The scan's filter and
/// window are ignored.
///
/// Batches are bounded in bytes. Row sizes show only on decoding, so the first attempt is for all
/// the rows, and an attempt that is too large is retried with fewer.
pub struct Take {
    scan: Arc<Scan>,
    meter: Arc<Meter>,
    addresses: Vec<u64>,
    done: usize,
    /// How many rows to try for the next batch.
    step: usize,
}

impl Take {
    pub fn new(scan: &Arc<Scan>, addresses: Vec<u64>, meter: &Arc<Meter>) -> Self {
        Self {
            scan: scan.clone(),
            meter: meter.clone(),
            step: addresses.len(),
            addresses,
            done: 0,
        }
    }

    fn next_batch(&mut self) -> Result<RecordBatch> {
        let target = self
            .scan
            .sources
            .last()
            .map_or(BATCH.most_bytes, |source| source.batch_bytes());
        loop {
            self.step = self.step.min(self.addresses.len() - self.done);
            let addresses = &self.addresses[self.done..][..self.step];
            let Some(batch) = read_within(&self.scan, addresses, 2 * target, &self.meter)? else {
                self.step = self.step.div_ceil(4);
                continue;
            };
            self.done += self.step;
            if batch_bytes(&batch) < target / 2 {
                self.step *= 2;
            }
            return Ok(batch);
        }
    }
}

impl Iterator for Take {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = (self.done < self.addresses.len()).then(|| self.next_batch())?;
        Some(batch.inspect_err(|_| self.done = self.addresses.len()))
    }
}

/// Like [`Take`], as one batch of any size.
pub fn take(scan: &Scan, addresses: &[u64], meter: &Arc<Meter>) -> Result<RecordBatch> {
    read_within(scan, addresses, usize::MAX, meter)?
        .ok_or_else(|| Error::internal("a take was cut short"))
}

/// Reads the rows as one batch. `None` if there are several, and they take much more than
/// `most_bytes`.
fn read_within(
    scan: &Scan,
    addresses: &[u64],
    most_bytes: usize,
    meter: &Arc<Meter>,
) -> Result<Option<RecordBatch>> {
    if addresses.is_empty() {
        return Ok(Some(RecordBatch::new_empty(scan.output_schema())));
    }
    let mut sorted = addresses.to_vec();
    sorted.sort_unstable();
    let most_copies = sorted.chunk_by(u64::eq).map(<[_]>::len).max().unwrap_or(1);
    sorted.dedup();
    let by_source: Vec<&[u64]> = sorted
        .chunk_by(|a, b| locate(*a).0 == locate(*b).0)
        .collect();
    let read = |group: &&[u64]| {
        let share = most_bytes / sorted.len() * group.len();
        read_source(scan, group, share, meter)
            .map(|decoded| (decoded.rows == group.len()).then_some(decoded.columns))
    };
    let parts: Option<Vec<_>> = match scan.remote_store() {
        Some(store) => store.map_requests(&by_source, read)?.into_iter().collect(),
        None => by_source.iter().map(read).collect::<Result<_>>()?,
    };
    let Some(mut parts) = parts else {
        return Ok(None);
    };
    // Rows are read once however often they are asked for, so their copies may not fit.
    let bytes: usize = parts.iter().flatten().map(|of| decoded_bytes(of)).sum();
    if most_copies > 1 && bytes.saturating_mul(most_copies) / 2 > most_bytes {
        return Ok(None);
    }
    let columns = if parts.len() == 1 && sorted == addresses {
        parts.remove(0)
    } else {
        put_in_order(&parts, &by_source, addresses)?
    };
    let options = RecordBatchOptions::new().with_row_count(Some(addresses.len()));
    let batch = RecordBatch::try_new_with_options(scan.output_schema(), columns, &options)
        .map_err(|error| {
            Error::damaged(format!(
                "stored rows do not fit the table's schema: {error}"
            ))
        })?;
    // Each source gives one row however large it is, so many sources can add up to too much.
    Ok((addresses.len() == 1 || batch_bytes(&batch) / 2 <= most_bytes).then_some(batch))
}

/// The addresses ascend, and are all in one source.
fn read_source(
    scan: &Scan,
    addresses: &[u64],
    most_bytes: usize,
    meter: &Arc<Meter>,
) -> Result<Decoded> {
    meter.check()?;
    let (index, last_row) = locate(addresses[addresses.len() - 1]);
    let source = scan
        .sources
        .get(index)
        .filter(|source| last_row < source.rows());
    let source = source.ok_or_else(|| Error::internal("an address names no row"))?;
    let selections = Selection::of_rows(addresses.iter().map(|&address| locate(address).1));
    Reader::new(&scan.schema, source, scan.options, meter).read(
        index,
        &scan.columns,
        &selections,
        most_bytes,
    )
}

/// Interleaves rows into the order of `addresses`. Each of the `parts` holds the columns for one
/// group of `by_source`.
fn put_in_order(
    parts: &[Vec<ArrayRef>],
    by_source: &[&[u64]],
    addresses: &[u64],
) -> Result<Vec<ArrayRef>> {
    let place = |address: &u64| {
        let group = by_source.partition_point(|group| group[0] <= *address) - 1;
        (
            group,
            by_source[group].partition_point(|other| other < address),
        )
    };
    let places: Vec<_> = addresses.iter().map(place).collect();
    let column = |column: usize| {
        let arrays: Vec<_> = parts.iter().map(|part| part[column].as_ref()).collect();
        Ok(arrow::compute::interleave(&arrays, &places)?)
    };
    (0..parts[0].len()).map(column).collect()
}
