//! Rows sorted into buckets by the hash of their keys, so that equal keys can be worked on together
//! in little memory.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::hash_utils::create_hashes;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;
use futures::TryStreamExt;
use pennon_format::batch_bytes;

use super::kept::Kept;
use super::once::in_tasks;
use super::{Batches, Node, Task, given, take_rows};
use crate::exec::{leaf_properties, stream_of};

/// Rows are sorted this many at a time, which stay in a core's cache.
const CHUNK_ROWS: usize = 1 << 16;
const BUCKETS: usize = 1024;
const LEAST_BUCKETS_A_PARTITION: usize = 16;

/// The rows in the order of their groups, which are numbered below `count`, and where each group
/// starts. The last start is the end.
pub(super) fn counting_sort(
    groups: impl ExactSizeIterator<Item = usize> + Clone,
    count: usize,
) -> (Vec<u32>, Vec<u32>) {
    let mut starts = vec![0_u32; count + 1];
    groups.clone().for_each(|group| starts[group + 1] += 1);
    for group in 1..starts.len() {
        starts[group] += starts[group - 1];
    }
    let mut next = starts.clone();
    let mut order = vec![0; groups.len()];
    for (row, group) in (0..).zip(groups) {
        order[next[group] as usize] = row;
        next[group] += 1;
    }
    (order, starts)
}

/// How rows get their buckets.
#[derive(Clone)]
pub(super) struct Hashing {
    pub(super) keys: Vec<Arc<dyn PhysicalExpr>>,
    /// Each has its own run of buckets, with the rows that DataFusion's repartition would send it.
    pub(super) partitions: usize,
}

impl Hashing {
    fn buckets_each(&self) -> usize {
        (BUCKETS / self.partitions).max(LEAST_BUCKETS_A_PARTITION)
    }

    pub(super) fn buckets_of(&self, partition: usize) -> Range<usize> {
        partition * self.buckets_each()..(partition + 1) * self.buckets_each()
    }

    /// The batch's rows by bucket, and where each bucket starts. The last start is the end.
    fn sort(&self, batch: &RecordBatch) -> Result<(RecordBatch, Vec<u32>)> {
        let mut buckets = vec![0; batch.num_rows()];
        let keys = evaluate_expressions_to_arrays(&self.keys, batch)?;
        create_hashes(&keys, REPARTITION_RANDOM_STATE.random_state(), &mut buckets)?;
        let (partitions, each) = (self.partitions as u64, self.buckets_each() as u64);
        for hash in &mut buckets {
            let partition = match partitions.is_power_of_two() {
                true => *hash & (partitions - 1),
                false => *hash % partitions,
            };
            *hash = partition * each + (((*hash >> 32) * each) >> 32);
        }
        let buckets = buckets.iter().map(|&bucket| bucket as usize);
        let (order, starts) = counting_sort(buckets, (partitions * each) as usize);
        Ok((take_rows(batch, &order.into())?, starts))
    }

    /// Sorts a stream in chunks.
    pub(super) async fn scatter(self, mut batches: Batches, task: Task) -> Result<Chunks> {
        let mut chunks = Chunks {
            kept: Kept::new(&task),
            starts: Vec::new(),
        };
        let (mut pending, mut rows, mut bytes) = (Vec::new(), 0, 0);
        loop {
            let batch = batches.try_next().await?;
            let is_last = batch.is_none();
            if let Some(batch) = batch {
                rows += batch.num_rows();
                bytes += batch_bytes(&batch);
                pending.push(batch);
            }
            if rows > 0 && (is_last || rows >= CHUNK_ROWS || bytes >= task.batch_bytes()) {
                let chunk = concat_batches(&batches.schema(), &std::mem::take(&mut pending))?;
                let (sorted, starts) = self.sort(&chunk)?;
                chunks.kept.push(sorted)?;
                chunks.starts.push(starts);
                (rows, bytes) = (0, 0);
            }
            if is_last {
                chunks.kept = chunks.kept.finish()?;
                return Ok(chunks);
            }
        }
    }

    /// Sorts some partitions of a node, each in a task of its own.
    pub(super) async fn gather(self, node: Node, of: Range<usize>, task: Task) -> Result<Buckets> {
        let scatter = |partition| {
            let (hashing, node, task) = (self.clone(), node.clone(), task.clone());
            async move {
                let batches = node.execute(partition, task.context.clone())?;
                hashing.scatter(batches, task).await
            }
        };
        Ok(Buckets::new(
            node.schema(),
            in_tasks(of.map(scatter)).await?,
        ))
    }
}

/// Batches whose rows are sorted by bucket.
pub(super) struct Chunks {
    kept: Kept,
    starts: Vec<Vec<u32>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) rows: usize,
    pub(super) bytes: usize,
}

impl Size {
    fn plus(self, more: Self) -> Self {
        Self {
            rows: self.rows + more.rows,
            bytes: self.bytes + more.bytes,
        }
    }
}

struct Chunk {
    rows: RecordBatch,
    starts: Vec<u32>,
    row_bytes: usize,
}

impl Chunk {
    fn size(&self, buckets: &Range<usize>) -> Size {
        let rows = (self.starts[buckets.end] - self.starts[buckets.start]) as usize;
        Size {
            rows,
            bytes: rows * self.row_bytes,
        }
    }
}

pub(super) struct Buckets {
    pub(super) schema: SchemaRef,
    chunks: Vec<Chunk>,
    /// Holds the chunks' share of the memory.
    _kept: Vec<Kept>,
}

impl Buckets {
    pub(super) fn new(schema: SchemaRef, all: Vec<Chunks>) -> Self {
        let (mut chunks, mut _kept) = (Vec::new(), Vec::new());
        for Chunks { mut kept, starts } in all {
            let chunk = |(rows, starts): (RecordBatch, _)| Chunk {
                row_bytes: batch_bytes(&rows).div_ceil(rows.num_rows()),
                rows,
                starts,
            };
            chunks.extend(kept.batches.drain(..).zip(starts).map(chunk));
            _kept.push(kept);
        }
        Self {
            schema,
            chunks,
            _kept,
        }
    }

    pub(super) fn size(&self, buckets: &Range<usize>) -> Size {
        let sizes = self.chunks.iter().map(|chunk| chunk.size(buckets));
        sizes.fold(Size::default(), Size::plus)
    }

    /// Cuts some buckets into runs that each `fit`, or are one bucket with the empty ones beside it.
    pub(super) fn runs(
        &self,
        buckets: Range<usize>,
        fit: impl Fn(Size) -> bool,
    ) -> Vec<Range<usize>> {
        let mut runs = Vec::new();
        let (mut start, mut size) = (buckets.start, Size::default());
        for bucket in buckets.clone() {
            let more = self.size(&(bucket..bucket + 1));
            if size.rows > 0 && more.rows > 0 && !fit(size.plus(more)) {
                runs.push(start..bucket);
                (start, size) = (bucket, Size::default());
            }
            size = size.plus(more);
        }
        runs.push(start..buckets.end);
        runs
    }

    /// Each chunk's rows of some buckets.
    pub(super) fn slices(&self, buckets: &Range<usize>) -> Vec<RecordBatch> {
        let slice = |chunk: &Chunk| {
            let rows = Some(chunk.size(buckets).rows).filter(|&rows| rows > 0)?;
            Some(chunk.rows.slice(chunk.starts[buckets.start] as usize, rows))
        };
        self.chunks.iter().filter_map(slice).collect()
    }

    /// A node with a partition for each run of buckets.
    pub(super) fn as_node(self: &Arc<Self>, runs: Vec<Range<usize>>) -> Node {
        let buckets = self.clone();
        given(
            leaf_properties(self.schema.clone(), runs.len()),
            move |task| {
                let run = &runs[task.partition];
                let Size { rows, bytes } = buckets.size(run);
                let most_rows = task.batch_bytes() / (bytes / rows.max(1)).max(1);
                let most_rows = most_rows.clamp(1, task.context.session_config().batch_size());
                let mut slices = buckets.slices(run);
                let schema = task.schema.clone();
                let batches = std::iter::from_fn(move || {
                    let parts = next_rows(&mut slices, most_rows);
                    (!parts.is_empty()).then(|| Ok(copied(&schema, &parts)?))
                });
                Ok(stream_of(task.schema, batches))
            },
        )
    }
}

/// Removes up to some rows from the end of a list of batches.
fn next_rows(batches: &mut Vec<RecordBatch>, mut wanted: usize) -> Vec<RecordBatch> {
    let mut parts = Vec::new();
    while wanted > 0
        && let Some(mut batch) = batches.pop()
    {
        if batch.num_rows() > wanted {
            batches.push(batch.slice(wanted, batch.num_rows() - wanted));
            batch = batch.slice(0, wanted);
        }
        wanted -= batch.num_rows();
        parts.push(batch);
    }
    parts
}

/// The rows in buffers of their own. DataFusion would count a slice as the whole of its buffers.
pub(super) fn copied(
    schema: &SchemaRef,
    parts: &[RecordBatch],
) -> arrow::error::Result<RecordBatch> {
    match parts {
        // A lone batch would come back as it is.
        [only] => concat_batches(schema, [only, &only.slice(0, 0)]),
        parts => concat_batches(schema, parts),
    }
}
