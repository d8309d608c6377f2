//! Writes columns whose values come in stored order, as they come.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take_arrays;
use pennon_format::{Error, Manifest, NewColumns, Result, Staging, TableSchema};
use pennon_scan::locate;
use roaring::RoaringBitmap;

use super::assigned::addresses;
use super::column_file::{ColumnFile, step_for};
use crate::feed::Fit;
use crate::{Batches, Job};

fn not_one_for_each_row() -> Error {
    Error::invalid("a new column must have one value for each row")
}

/// Each batch has values for the `columns`, and then the addresses of their live rows.
pub(super) fn backfill(
    columns: &Arc<TableSchema>,
    mut batches: Batches,
    manifest: &Manifest,
    staging: &Staging,
    job: &Job,
) -> Result<Vec<NewColumns>> {
    let live_rows = manifest.live_rows()?;
    let tally = job.tally(Some(live_rows));
    let mut fit = Fit::whole(&columns.arrow, columns)?;
    let fields = columns.arrow.fields().iter();
    let nulls = fields.map(|field| (field.name(), new_null_array(field.data_type(), 1)));
    // A deleted row needs a value too, which the column may not let be NULL. It gets a neighbour's.
    let mut neighbour = RecordBatch::try_from_iter(nulls)?;
    let mut pending = batches.next().transpose()?;
    let (mut written, mut rows) = (Vec::new(), 0);
    for (source, fragment) in manifest.fragments.iter().enumerate() {
        let mut file = ColumnFile::create(columns, manifest, staging)?;
        while let Some(batch) = pending.take() {
            job.meter.check()?;
            let all = addresses(&batch)?;
            if !all.is_sorted_by(|before, after| before < after) {
                return Err(not_one_for_each_row());
            }
            let own = &all[..all.partition_point(|&address| locate(address).0 <= source)];
            if let Some(&first) = own.first() {
                if locate(first) < (source, file.rows() as u32) {
                    return Err(not_one_for_each_row());
                }
                let values = fit.apply(&batch.slice(0, own.len()))?;
                write_at(&mut file, &values, own)?;
                neighbour = values.slice(own.len() - 1, 1);
                rows += own.len() as u64;
                tally.add(own.len())?;
            }
            if own.len() < all.len() {
                pending = Some(batch.slice(own.len(), all.len() - own.len()));
                break;
            }
            pending = batches.next().transpose()?;
        }
        if file.rows() < fragment.rows() as usize {
            write_at(&mut file, &neighbour, &[u64::from(fragment.rows() - 1)])?;
        }
        written.push(file.finish(fragment, RoaringBitmap::new())?);
    }
    if rows != live_rows {
        return Err(not_one_for_each_row());
    }
    Ok(written)
}

/// Writes each value in the row of its address, and in the unwritten rows before that.
fn write_at(file: &mut ColumnFile, values: &RecordBatch, addresses: &[u64]) -> Result<()> {
    let row_of = |address: &u64| locate(*address).1 as usize;
    let end = addresses.last().map_or(0, |last| row_of(last) + 1);
    if file.rows() + addresses.len() == end {
        return file.write(values.columns().to_vec());
    }
    let step = step_for(values);
    let mut place = 0;
    while file.rows() < end {
        let choose = |row| {
            place += usize::from(row_of(&addresses[place]) < row);
            place as u32
        };
        let places = UInt32Array::from_iter_values((file.rows()..end).take(step).map(choose));
        file.write(take_arrays(values.columns(), &places, None)?)?;
    }
    Ok(())
}
