//! Keeps a finished plan within the memory limit: a top-k that is too large becomes a sort, which
//! can spill, a sort of wide rows and an `unnest` get short batches, and a window reserves the
//! input it buffers.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::prelude::SessionConfig;
use pennon_format::{Resources, fixed_width};

use crate::error::EngineResult;
use crate::exec::{Portions, Relay, Reserve, ScanExec};
use crate::statement::Statement;

type Node = Arc<dyn ExecutionPlan>;

/// A heap of this many rows fits under any limit that a sort would.
const SMALL_HEAP_ROWS: usize = 16;
/// If the heap would fit even with rows this large, their real size is not estimated.
const LARGE_ROW_BYTES: usize = 1 << 20;
/// A heap's overhead factor: it holds encoded keys, and keeps whole batches for a few rows.
const HEAP_COPIES: usize = 4;
const HEAP_BYTES_PER_ROW: usize = 64;
/// A top-k's filter grows with the square of its keys.
const MOST_HEAP_KEYS: usize = 256;
/// The assumed size of a variable-width value.
const USUAL_VALUE_BYTES: usize = 32;

pub(super) fn bound_operators(plan: Node, statement: &Statement) -> EngineResult<Node> {
    let bounded = plan.transform_up(|node| {
        if node.is::<WindowAggExec>() {
            let operator = "a window over whole partitions";
            return Reserve { operator }
                .insert_below(node)
                .map(Transformed::yes);
        }
        if let Some(unnest) = node.downcast_ref::<UnnestExec>() {
            let lists = unnest.list_column_indices().iter();
            let portions = Portions {
                lists: lists.map(|list| list.index_in_input_schema).collect(),
                most_bytes: statement.job.resources.batch_bytes(),
            };
            return portions.insert_below(node).map(Transformed::yes);
        }
        match (node.downcast_ref::<SortExec>(), node.fetch()) {
            (Some(sort), Some(fetch)) if !fits_in_heap(sort, fetch, &statement.job.resources) => {
                Ok(Transformed::yes(Arc::new(LocalLimitExec::new(
                    Arc::new(sort.with_fetch(None)),
                    fetch,
                ))))
            }
            _ => Ok(Transformed::no(node)),
        }
    })?;
    Ok(bounded.data)
}

fn fits_in_heap(sort: &SortExec, fetch: usize, resources: &Resources) -> bool {
    let rows = fetch.saturating_mul(sort.properties().partitioning.partition_count());
    let fits = |row_bytes: usize| {
        rows.saturating_mul(HEAP_BYTES_PER_ROW + HEAP_COPIES * row_bytes)
            <= resources.memory_limit() / 2
    };
    sort.expr().len() <= MOST_HEAP_KEYS
        && (fetch <= SMALL_HEAP_ROWS || fits(LARGE_ROW_BYTES) || fits(row_bytes(sort.input())))
}

/// Roughly the bytes of a node's row: by its types, or as wide as the widest scan below it.
fn row_bytes(node: &Node) -> usize {
    let widths: Vec<_> = node
        .schema()
        .fields()
        .iter()
        .map(|field| fixed_width(field.data_type()))
        .collect();
    let by_types = widths
        .iter()
        .map(|width| width.unwrap_or(USUAL_VALUE_BYTES))
        .sum::<usize>();
    if !widths.contains(&None) {
        return by_types;
    }
    match node.downcast_ref::<ScanExec>() {
        Some(scan) => pennon_scan::row_bytes(&scan.plan.scan).unwrap_or(by_types),
        None => node
            .children()
            .into_iter()
            .map(row_bytes)
            .fold(by_types, usize::max),
    }
}

fn widest_sort(node: &Node) -> usize {
    let own = if node.is::<SortExec>() && node.fetch().is_none() {
        row_bytes(node)
    } else {
        0
    };
    node.children()
        .into_iter()
        .map(widest_sort)
        .fold(own, usize::max)
}

/// Shrinks the batch size for a plan that sorts wide rows. DataFusion sizes batches in rows, and
/// holds one batch of every spilled run while merging.
pub(crate) fn with_sort_batches(plan: &Node, config: &SessionConfig) -> SessionConfig {
    let bytes = config
        .get_extension::<Statement>()
        .map(|statement| statement.job.resources.batch_bytes() / 4);
    match bytes.and_then(|bytes| bytes.checked_div(widest_sort(plan))) {
        Some(rows) if rows < config.batch_size() => config.clone().with_batch_size(rows.max(1)),
        _ => config.clone(),
    }
}
