//! Builds a segment from the live rows of some fragments: reads and sorts on every thread, and then
//! merges into the files.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, UInt64Type};
use pennon_format::{
    Column, Error, Fragment, IndexKind, Manifest, NewSegment, Result, RowSet, Staging,
};
use pennon_scan::index::{Work, ids_of};
use pennon_scan::{Order, Plan, Queue, Scan, Worker, in_parallel};

use crate::entries::Entries;
use crate::sort::{Run, merge};
use crate::{bitmap, btree, row_set};

/// A larger run sorts more slowly, since its keys no longer stay in the processor's caches.
const MOST_RUN_BYTES: usize = 64 << 20;

/// The type and the order of the keys that a kind of index has on a column. `None` if it can't
/// index the column.
pub fn key_order(kind: IndexKind, column: &Column) -> Option<(&DataType, Order)> {
    let key_type = match kind {
        IndexKind::LabelList => column.flat_items()?,
        _ if !kind.is_scalar() => return None,
        _ => Some(column.field.data_type()).filter(|_| column.is_flat())?,
    };
    Some((key_type, Order::of(key_type)?))
}

/// The live rows of one column of some fragments, each with its address among them.
pub(crate) fn scan_of(
    manifest: &Manifest,
    column: &Column,
    fragments: &[Arc<Fragment>],
    work: Work,
) -> Result<Arc<Queue>> {
    let scan = Scan::of_column(&manifest.schema, column, fragments)?;
    let plan = Plan::new(scan, work.threads, work.meter)?;
    Ok(Queue::new(Arc::new(plan), work.meter))
}

/// Calls `visit` with the row and the items of each list that is not NULL.
pub(crate) fn for_each_list(
    lists: &ArrayRef,
    key_type: &DataType,
    mut visit: impl FnMut(usize, ArrayRef) -> Result<()>,
) -> Result<()> {
    let item = Arc::new(Field::new_list_field(key_type.clone(), true));
    let lists = cast(lists, &DataType::LargeList(item))?;
    let mut lists = lists.as_list::<i64>().iter().enumerate();
    lists.try_for_each(|(row, items)| items.map_or(Ok(()), |items| visit(row, items)))
}

/// Writes the files of a segment of `manifest`, and records them in it.
pub fn build(
    manifest: &Manifest,
    segment: &mut NewSegment,
    staging: &Staging,
    work: Work,
) -> Result<()> {
    let kind = segment.layout.kind;
    let column = segment.column.clone();
    let keys = key_order(kind, &column)
        .ok_or_else(|| Error::internal("an index does not fit its column"))?;
    let queue = scan_of(manifest, &column, &segment.fragments, work)?;
    let sorter = Sorter {
        segment,
        manifest,
        keys,
        work,
        rows: AtomicUsize::new(0),
        held_bytes: AtomicUsize::new(0),
    };
    let workers = queue.plan.workers();
    let sorted = in_parallel(workers, workers, |_| sorter.sort(Worker::new(&queue)))?;
    let rows = sorter.rows.into_inner();
    let mut runs = Vec::new();
    let mut null_lists = RowSet::new();
    for (more_runs, more_nulls) in sorted {
        runs.extend(more_runs);
        for (high, lows) in more_nulls {
            *null_lists.entry(high).or_default() |= lows;
        }
    }

    // Reading the rows was half of the work, and writing their entries is the rest.
    let entries = runs.iter().map(Run::len).sum::<usize>().max(1);
    let written = std::cell::Cell::new(0);
    let share =
        |written: usize| (written as u128 * (rows - rows / 2) as u128 / entries as u128) as usize;
    let count = |more: usize| {
        let before = written.replace(written.get() + more);
        (work.count)(share(before + more) - share(before))
    };
    let null_lists = (kind == IndexKind::LabelList).then_some(&null_lists);
    match kind {
        IndexKind::BTree => btree::write(staging, segment, keys, merge(&runs), &count),
        _ => bitmap::write(staging, segment, keys, merge(&runs), null_lists, &count),
    }
}

struct Sorter<'a> {
    segment: &'a NewSegment,
    manifest: &'a Manifest,
    keys: (&'a DataType, Order),
    work: Work<'a>,
    /// The rows read so far.
    rows: AtomicUsize,
    /// The size of the sorted runs so far. Those past the buffer are spilled.
    held_bytes: AtomicUsize,
}

impl Sorter<'_> {
    /// Sorts one worker's rows. Also returns those whose lists are NULL.
    fn sort(&self, batches: Worker) -> Result<(Vec<Run>, RowSet)> {
        let run_bytes = (self.work.buffer_bytes / self.work.threads).min(MOST_RUN_BYTES);
        let (key_type, order) = self.keys;
        let mut runs = Vec::new();
        let mut null_lists = RowSet::new();
        let mut entries = Entries::default();
        for batch in batches {
            let batch = batch?;
            let values = batch.column(0);
            let addresses = batch.column(1).as_primitive::<UInt64Type>().values();
            let ids = ids_of(self.manifest, self.segment, addresses)?;
            if self.segment.layout.kind == IndexKind::LabelList {
                for_each_list(values, key_type, |row, items| {
                    entries.extend(order, &items, std::iter::repeat_n(ids[row], items.len()))
                })?;
                let nulls = (0..ids.len()).filter(|&row| values.is_null(row));
                nulls.for_each(|row| row_set::insert(&mut null_lists, ids[row]));
            } else {
                entries.extend(order, values, ids.into_iter())?;
            }
            if entries.bytes() >= run_bytes {
                runs.push(self.finish(&entries)?);
                entries.clear();
            }
            let before = self.rows.fetch_add(batch.num_rows(), Ordering::Relaxed);
            (self.work.count)((before + batch.num_rows()) / 2 - before / 2)?;
        }
        if entries.len() > 0 {
            runs.push(self.finish(&entries)?);
        }
        Ok((runs, null_lists))
    }

    fn finish(&self, entries: &Entries) -> Result<Run> {
        let run = Run::sort(entries);
        let held = self.held_bytes.fetch_add(run.bytes(), Ordering::Relaxed) + run.bytes();
        if held > self.work.buffer_bytes {
            run.spill()
        } else {
            Ok(run)
        }
    }
}
