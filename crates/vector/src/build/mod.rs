//! Builds RaBitQ codes: each thread codes some rows and sorts them by partition, and the runs are
//! then joined, a partition at a time.

mod coder;
mod design;
mod train;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::UInt64Type;
use pennon_format::{Error, Manifest, NewSegment, Result, Staging, spill};
use pennon_scan::index::{Work, ids_of, positions_of};
use pennon_scan::{Plan, Queue, Scan, Worker, in_parallel};

pub(crate) use coder::Coder;
pub use design::Design;

use self::coder::Coded;
use crate::codes::{List, Lists, Quantizer};
use crate::files::{CENTROIDS_FILE, CODES_FILE, write_centroids, write_codes};
use crate::vectors::{for_each_vector, push_prepared};
use crate::{Centroids, Codes};

/// How many vectors are widened and assigned at once.
const STEP_ROWS: usize = 960;

/// Coded rows in the order of their partitions, and where each partition starts.
struct Run {
    rows: RecordBatch,
    starts: Vec<usize>,
}

struct Builder<'a, Ids> {
    coder: &'a Coder,
    work: Work<'a>,
    /// Says what the index calls the rows at some addresses.
    ids_of: Ids,
    /// The size of the runs so far. Those past the buffer are spilled.
    held_bytes: AtomicUsize,
}

impl<Ids: Fn(&[u64]) -> Result<Vec<u64>> + Sync> Builder<'_, Ids> {
    fn code(&self, batches: Worker) -> Result<Vec<Run>> {
        let Centroids {
            dimension, metric, ..
        } = *self.coder.centroids;
        let mut runs = Vec::new();
        let mut coded = Coded::default();
        let mut vectors = Vec::new();
        for batch in batches {
            let batch = batch?;
            let ids = (self.ids_of)(batch.column(1).as_primitive::<UInt64Type>().values())?;
            for (step, ids) in ids.chunks(STEP_ROWS).enumerate() {
                let values = batch.column(0).slice(step * STEP_ROWS, ids.len());
                let mut kept = Vec::new();
                vectors.clear();
                for_each_vector(&values, dimension, |row, float, vector| {
                    kept.extend(
                        push_prepared(&mut vectors, float, vector, metric).then_some(ids[row]),
                    );
                })?;
                self.coder.add(&vectors, &kept, &mut coded);
                (self.work.count)(ids.len())?;
                // Sorting copies the rows.
                if 2 * coded.bytes() >= self.work.buffer_bytes / self.work.threads {
                    runs.push(self.sort(std::mem::take(&mut coded))?);
                }
            }
        }
        runs.push(self.sort(coded)?);
        Ok(runs)
    }

    fn sort(&self, mut coded: Coded) -> Result<Run> {
        let bytes = coded.bytes();
        let partitions = std::mem::take(&mut coded.partitions);
        let mut order: Vec<u32> = (0..partitions.len() as u32).collect();
        order.sort_by_key(|&row| partitions[row as usize]);
        let start = |partition| order.partition_point(|&row| partitions[row as usize] < partition);
        let starts = (0..=self.coder.centroids.count() as u32)
            .map(start)
            .collect();
        let mut rows = take_record_batch(&self.coder.batch(coded)?, &UInt32Array::from(order))?;
        if self.held_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes > self.work.buffer_bytes {
            rows = spill(std::slice::from_ref(&rows))?.pop().unwrap_or(rows);
        }
        Ok(Run { rows, starts })
    }
}

/// Codes a scan of vectors and their addresses, and gives each partition's rows as Lance stores them.
fn build<'a>(
    scan: Scan,
    coder: &'a Coder,
    work: Work<'a>,
    ids_of: impl Fn(&[u64]) -> Result<Vec<u64>> + Sync,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + 'a> {
    let queue = Queue::new(
        Arc::new(Plan::new(scan, work.threads, work.meter)?),
        work.meter,
    );
    let builder = Builder {
        coder,
        work,
        ids_of,
        held_bytes: AtomicUsize::new(0),
    };
    let workers = queue.plan.workers();
    let runs = in_parallel(workers, workers, |_| builder.code(Worker::new(&queue)))?;
    let runs: Vec<Run> = runs.into_iter().flatten().collect();
    let schema = coder.schema();
    Ok((0..coder.centroids.count()).map(move |partition| {
        work.meter.check()?;
        let own = |Run { rows, starts }: &Run| {
            rows.slice(starts[partition], starts[partition + 1] - starts[partition])
        };
        let parts: Vec<_> = runs.iter().map(own).collect();
        coder.pack(concat_batches(&schema, &parts)?)
    }))
}

/// Writes the files of a segment of `manifest`, and records them in it. Without centroids, the
/// segment has no files, and must cover nothing.
pub fn build_segment(
    manifest: &Manifest,
    segment: &mut NewSegment,
    design: &Design,
    staging: &Staging,
    work: Work,
) -> Result<()> {
    segment.details = design.details.to_bytes();
    let Some(coder) = &design.coder else {
        return Ok(());
    };
    let scan = Scan::of_column(&manifest.schema, &segment.column, &segment.fragments)?;
    let lists = build(scan, coder, work, |addresses| {
        ids_of(manifest, segment, addresses)
    })?;
    let codes = write_codes(staging, &segment.path_of(CODES_FILE), coder, lists)?;
    let path = segment.path_of(CENTROIDS_FILE);
    let centroids = write_centroids(staging, &path, &coder.centroids, design.float)?;
    segment.files = vec![
        (CODES_FILE.to_owned(), codes),
        (CENTROIDS_FILE.to_owned(), centroids),
    ];
    Ok(())
}

/// Codes a scan of one source's vectors and addresses, by the rows' positions.
pub fn build_in_memory(scan: Scan, centroids: &Arc<Centroids>, work: Work) -> Result<Arc<Codes>> {
    let coder = Coder::of_signs(centroids);
    let quantizer = Quantizer::Rabit(coder.rotation.clone());
    let list = |rows: Result<RecordBatch>| {
        let list = List::new(&quantizer, centroids, rows?.columns());
        list.map(Arc::new)
            .ok_or_else(|| Error::internal("new codes are malformed"))
    };
    let lists = build(scan, &coder, work, positions_of)?
        .map(list)
        .collect::<Result<_>>()?;
    Ok(Arc::new(Codes {
        centroids: centroids.clone(),
        quantizer,
        lists: Lists::Memory(lists),
    }))
}

/// Like [`build_in_memory`], into a file that no manifest lists. It replaces any that is there.
pub fn build_beside(
    scan: Scan,
    centroids: &Arc<Centroids>,
    staging: &Staging,
    path: &str,
    work: Work,
) -> Result<()> {
    staging.store.delete(path)?;
    let coder = Coder::of_signs(centroids);
    write_codes(
        staging,
        path,
        &coder,
        build(scan, &coder, work, positions_of)?,
    )
    .map(drop)
}
