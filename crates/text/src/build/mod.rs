//! Indexes text on several threads. Each fills a partition until that takes its share of the
//! memory, hands it on, and starts the next.

mod encode;
mod invert;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use pennon_format::{Manifest, NewSegment, Result, Staging};
use pennon_scan::index::{Work, ids_of, positions_of};
use pennon_scan::{Plan, Queue, Scan, Worker, in_parallel};

use self::invert::Inverter;
use crate::analyzer::{Analyzer, for_each_text};
use crate::blocks::Codec;
use crate::files::{METADATA_FILE, Writer};
use crate::{Partition, Settings};

/// Every search visits every partition, so threads are left idle sooner than make smaller ones.
const LEAST_PARTITION_BYTES: usize = 16 << 20;
const LEAST_THREAD_ROWS: usize = 1 << 15;

/// A partition, as the rows of its three files.
pub(crate) struct Built {
    pub(crate) tokens: RecordBatch,
    pub(crate) documents: RecordBatch,
    pub(crate) lists: RecordBatch,
    pub(crate) codec: Codec,
    pub(crate) total_length: u64,
}

/// Indexes a scan of texts and their addresses. `ids_of` says what the index calls the rows at some
/// addresses, and `keep` stores a partition.
fn build<T: Send>(
    scan: Scan,
    settings: &Settings,
    work: Work,
    ids_of: impl Fn(&[u64]) -> Result<Vec<u64>> + Sync,
    keep: impl Fn(Built) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let analyzer = Analyzer::new(settings)?;
    let rows: usize = scan.sources.iter().map(|of| of.rows() as usize).sum();
    let useful = (work.buffer_bytes / LEAST_PARTITION_BYTES).min(rows / LEAST_THREAD_ROWS);
    let plan = Plan::new(scan, work.threads.min(useful), work.meter)?;
    let workers = plan.workers();
    let queue = Queue::new(Arc::new(plan), work.meter);
    let kept = in_parallel(workers, workers, |_| {
        let mut kept = Vec::new();
        let mut inverter = Inverter::new(&analyzer, settings);
        for batch in Worker::new(&queue) {
            let batch = batch?;
            let ids = ids_of(batch.column(1).as_primitive::<UInt64Type>().values())?;
            let mut failure = Ok(());
            for_each_text(batch.column(0), |row, text| {
                inverter.add(ids[row], text);
                if inverter.bytes() >= work.buffer_bytes / workers && failure.is_ok() {
                    let full = std::mem::replace(&mut inverter, Inverter::new(&analyzer, settings));
                    failure = full.finish().and_then(&keep).map(|done| kept.push(done));
                }
            })?;
            failure?;
            (work.count)(batch.num_rows())?;
        }
        if !inverter.is_empty() {
            kept.push(keep(inverter.finish()?)?);
        }
        Ok(kept)
    })?;
    Ok(kept.into_iter().flatten().collect())
}

/// Like [`build`], into files. Gives their names and sizes.
fn build_files(
    scan: Scan,
    writer: &Writer,
    first_number: u64,
    work: Work,
    ids_of: impl Fn(&[u64]) -> Result<Vec<u64>> + Sync,
) -> Result<Vec<(String, u64)>> {
    let next = AtomicU64::new(first_number);
    let keep = |built| writer.partition(next.fetch_add(1, Ordering::Relaxed), built);
    let mut files = build(scan, writer.settings, work, ids_of, keep)?.concat();
    let numbers: Vec<_> = (first_number..next.into_inner()).collect();
    files.push(writer.finish(&numbers)?);
    Ok(files)
}

/// Writes the files of a segment of `manifest`, and records them in it.
pub fn build_segment(
    manifest: &Manifest,
    segment: &mut NewSegment,
    settings: &Settings,
    staging: &Staging,
    work: Work,
) -> Result<()> {
    let scan = Scan::of_column(&manifest.schema, &segment.column, &segment.fragments)?;
    let writer = Writer {
        staging,
        folder: &segment.folder(),
        settings,
    };
    let ids = |addresses: &[u64]| ids_of(manifest, segment, addresses);
    segment.files = build_files(scan, &writer, 0, work, ids)?;
    segment.details = settings.details().to_bytes();
    Ok(())
}

/// Indexes a scan of one source's texts and addresses, by the rows' positions.
pub fn build_in_memory(scan: Scan, settings: &Settings, work: Work) -> Result<Vec<Arc<Partition>>> {
    let keep = |built| Partition::in_memory(built, work.meter).map(Arc::new);
    build(scan, settings, work, positions_of, keep)
}

/// Like [`build_in_memory`], into a folder that no manifest lists. It replaces any index there.
pub fn build_beside(
    scan: Scan,
    settings: &Settings,
    staging: &Staging,
    folder: &str,
    work: Work,
) -> Result<()> {
    let writer = Writer {
        staging,
        folder,
        settings,
    };
    staging.store.delete(&format!("{folder}/{METADATA_FILE}"))?;
    // Another process may be filling the same folder.
    let first_number = rand::random::<u64>() >> 1;
    build_files(scan, &writer, first_number, work, positions_of).map(drop)
}
