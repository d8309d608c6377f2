//! Stands in for a repartition by hash and the aggregate or the windows above it. It runs those on
//! a few buckets at a time, so that their tables and sorts stay in the cache.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use futures::{StreamExt, TryStreamExt, stream};

use super::buckets::{Hashing, Size};
use super::kept::optional_memory;
use super::once::Once;
use super::{Batches, Node, Operator, Task, buckets, chain_over, line_of, partitions_of};
use crate::exec::stream_of;

const RUN: Size = Size {
    rows: 1 << 15,
    bytes: 2 << 20,
};
/// A shortcut holds its rows, their keys and its result, and some positions for each row.
const SHORTCUT_COPIES: usize = 3;
const SHORTCUT_ROW_BYTES: usize = 64;

/// Does the work of a whole chain, on a run of buckets that fits in memory.
pub(crate) trait Shortcut: Send + Sync {
    fn describe(&self) -> Option<String> {
        None
    }

    fn apply(&self, rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch>;
}

pub(crate) struct ByBucket {
    /// From the top down. Each works on the rows of a key by themselves.
    chain: Vec<Node>,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    shortcut: Option<Box<dyn Shortcut>>,
    buckets: Once<buckets::Buckets>,
}

impl ByBucket {
    pub(crate) fn new(
        chain: Vec<Node>,
        keys: Vec<Arc<dyn PhysicalExpr>>,
        shortcut: Option<Box<dyn Shortcut>>,
    ) -> Self {
        Self {
            chain,
            keys,
            shortcut,
            buckets: Once::default(),
        }
    }
}

impl Operator for ByBucket {
    fn describe(&self) -> String {
        let shortcut = self.shortcut.iter().filter_map(|own| own.describe());
        let steps: Vec<_> = shortcut.chain(self.chain.iter().map(line_of)).collect();
        format!("PennonByBucket: {}", steps.join(" < "))
    }

    fn execute(self: Arc<Self>, task: Task) -> Result<Batches> {
        let hashing = Hashing {
            keys: self.keys.clone(),
            partitions: task.partitions,
        };
        let own = hashing.buckets_of(task.partition);
        let input = &task.inputs[0];
        let gather = hashing.gather(input.clone(), 0..partitions_of(input), task.clone());
        let buckets = self.buckets.get(task.partitions, gather);
        Ok(task.clone().later(async move {
            let buckets = buckets.await?;
            let most_rows = if task.is_stressed() { 4 } else { RUN.rows };
            let runs = buckets.runs(own, |run| run.rows <= most_rows && run.bytes <= RUN.bytes);
            let input = buckets.as_node(runs.clone());
            let outer = task.clone();
            let run = move |(place, run)| {
                let size = buckets.size(&run);
                let memory = optional_memory(&task, "a run of buckets");
                let needed = SHORTCUT_COPIES * size.bytes + SHORTCUT_ROW_BYTES * size.rows;
                // A longer run has few keys, and the sort of those can stop for an interrupt.
                let is_short = size.rows <= 64 * RUN.rows && size.bytes <= 64 * RUN.bytes;
                let fits = size.rows > 0
                    && is_short
                    && needed <= task.memory_limit() / 4 / task.partitions;
                match &self.shortcut {
                    Some(shortcut) if fits && memory.try_grow(needed).is_ok() => {
                        let rows = concat_batches(&buckets.schema, &buckets.slices(&run))?;
                        let result = shortcut.apply(&rows, &task.schema)?;
                        let step = task.context.session_config().batch_size();
                        let starts = (0..result.num_rows()).step_by(step);
                        memory.resize(result.get_array_memory_size());
                        let slices = starts.map(move |start| {
                            let _held = &memory;
                            Ok(result.slice(start, step.min(result.num_rows() - start)))
                        });
                        Ok(stream_of(task.schema.clone(), slices))
                    }
                    _ => {
                        chain_over(&self.chain, input.clone())?.execute(place, task.context.clone())
                    }
                }
            };
            let runs = stream::iter(runs).enumerate().then(async |run| {
                // No run is long enough to yield its thread by itself.
                tokio::task::yield_now().await;
                run
            });
            Ok(outer.stream(runs.map(run).try_flatten()))
        }))
    }
}
