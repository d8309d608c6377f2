//! Stands in for a repartition by hash and the aggregate or the windows above it. It runs those on
//! a few buckets at a time, so that their tables and sorts stay in the cache.

use std::sync::Arc;

use arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use futures::{StreamExt, TryStreamExt, stream};

use super::buckets::{Hashing, Size};
use super::kept::optional_memory;
use super::once::Once;
use super::{Batches, Node, Operator, Ranks, Task, buckets, chain_over, line_of, partitions_of};
use crate::exec::stream_of;

const RUN: Size = Size {
    rows: 1 << 15,
    bytes: 2 << 20,
};
/// Ranking holds its rows, their keys and its result, and some positions for each row.
const RANKING_COPIES: usize = 3;
const RANKING_ROW_BYTES: usize = 64;

pub(crate) struct ByBucket {
    /// From the top down. Each works on the rows of a key by themselves.
    chain: Vec<Node>,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    /// Does the work of the whole chain, where a run of buckets fits in memory.
    ranks: Option<Ranks>,
    buckets: Once<buckets::Buckets>,
}

impl ByBucket {
    pub(crate) fn new(
        chain: Vec<Node>,
        keys: Vec<Arc<dyn PhysicalExpr>>,
        ranks: Option<Ranks>,
    ) -> Self {
        Self {
            chain,
            keys,
            ranks,
            buckets: Once::default(),
        }
    }
}

impl Operator for ByBucket {
    fn describe(&self) -> String {
        let ranks = self.ranks.iter().map(Ranks::describe);
        let steps: Vec<_> = ranks.chain(self.chain.iter().map(line_of)).collect();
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
            let plan = chain_over(&self.chain, buckets.as_node(runs.clone()))?;
            let outer = task.clone();
            let run = move |(place, run)| {
                let size = buckets.size(&run);
                let memory = optional_memory(&task, "a window");
                let needed = RANKING_COPIES * size.bytes + RANKING_ROW_BYTES * size.rows;
                // A longer run has few keys, and the sort of those can stop for an interrupt.
                let is_short = size.rows <= 64 * RUN.rows && size.bytes <= 64 * RUN.bytes;
                let fits = is_short && needed <= task.memory_limit() / 4 / task.partitions;
                match &self.ranks {
                    Some(ranks) if fits && memory.try_grow(needed).is_ok() => {
                        let rows = concat_batches(&buckets.schema, &buckets.slices(&run))?;
                        let ranked = ranks.apply(&rows, &task.schema)?;
                        let step = task.context.session_config().batch_size();
                        let starts = (0..ranked.num_rows()).step_by(step);
                        let slices = starts.map(move |start| {
                            let _held = &memory;
                            Ok(ranked.slice(start, step.min(ranked.num_rows() - start)))
                        });
                        Ok(stream_of(task.schema.clone(), slices))
                    }
                    _ => plan.execute(place, task.context.clone()),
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
