//! Replaces operators where they would fail, or give wrong rows.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode, SortMergeJoinExec};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::Node;

/// Hashes the keys that a merge join can't compare. It runs before any sort is added for the join.
#[derive(Debug)]
pub(super) struct HashUnmergeableKeys;

impl PhysicalOptimizerRule for HashUnmergeableKeys {
    fn name(&self) -> &str {
        "HashUnmergeableKeys"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Node, options: &ConfigOptions) -> Result<Node> {
        if options.optimizer.prefer_hash_join {
            return Ok(plan);
        }
        plan.transform_up(|node| replace(node, hash_join)).data()
    }
}

/// Amends the finished plan, since each fault depends on what the other rules chose.
#[derive(Debug)]
pub(super) struct AmendOperators;

impl PhysicalOptimizerRule for AmendOperators {
    fn name(&self) -> &str {
        "AmendOperators"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Node, _: &ConfigOptions) -> Result<Node> {
        let amend = |node: Node| {
            replace(node, unlimited_distinct)?
                .transform_data(|node| replace(node, whole_partition_window))
        };
        plan.transform_up(amend).data()
    }
}

/// Replaces a node of one type by what `substitute` gives for it, if anything.
fn replace<T: ExecutionPlan>(
    node: Node,
    substitute: fn(&T) -> Result<Option<Node>>,
) -> Result<Transformed<Node>> {
    let other = node.downcast_ref().map_or(Ok(None), substitute)?;
    Ok(other.map_or(Transformed::no(node), Transformed::yes))
}

fn hash_join(join: &SortMergeJoinExec) -> Result<Option<Node>> {
    // A merge join ignores a filter that has no columns.
    let mut can_merge =
        (join.filter.as_ref()).is_none_or(|filter| !filter.column_indices().is_empty());
    for (key, _) in &join.on {
        can_merge &= is_mergeable(&key.data_type(&join.left.schema())?);
    }
    if can_merge {
        return Ok(None);
    }
    let hashed = HashJoinExec::try_new(
        Arc::clone(&join.left),
        Arc::clone(&join.right),
        join.on.clone(),
        join.filter.clone(),
        &join.join_type,
        None,
        PartitionMode::Partitioned,
        join.null_equality,
        false,
    )?;
    Ok(Some(Arc::new(hashed)))
}

fn is_mergeable(key: &DataType) -> bool {
    use DataType::*;
    key.is_integer()
        || key.is_string()
        || key.is_binary()
        || matches!(key, Boolean | Float32 | Float64 | Decimal128(..))
        || matches!(key, Timestamp(_, None) | Date32 | Date64)
}

/// A DISTINCT that was told to stop early fails if its input has become ordered since.
fn unlimited_distinct(aggregate: &AggregateExec) -> Result<Option<Node>> {
    let fails = aggregate.limit_options().is_some()
        && !aggregate.is_unordered_unfiltered_group_by_distinct();
    Ok(fails.then(|| Arc::new(aggregate.with_new_limit_options(None)) as Node))
}

/// A streaming window takes a frame that ends at `n PRECEDING` to need no later row. For a NULL key
/// it needs all the rows whose key is NULL, and some of them may be in the next batch.
fn whole_partition_window(window: &BoundedWindowAggExec) -> Result<Option<Node>> {
    let schema = window.input().schema();
    let needs_later_rows = |call: &Arc<dyn WindowExpr>| {
        let frame = call.get_window_frame();
        let may_be_null = call
            .order_by()
            .iter()
            .any(|key| key.expr.nullable(&schema).unwrap_or(true));
        frame.units == WindowFrameUnits::Range
            && matches!(frame.end_bound, WindowFrameBound::Preceding(_))
            && may_be_null
    };
    if !window.window_expr().iter().any(needs_later_rows) {
        return Ok(None);
    }
    let is_partitioned = window.input().output_partitioning().partition_count() > 1;
    let input = Arc::clone(window.input());
    let whole = WindowAggExec::try_new(window.window_expr().to_vec(), input, is_partitioned)?;
    Ok(Some(Arc::new(whole)))
}
