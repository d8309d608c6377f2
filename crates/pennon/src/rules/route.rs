//! Carries dynamic filters from top-k, joins, `min` and `max` down to the scans.
//!
//! It takes the place of DataFusion's own pass, which follows columns by name and so confuses the
//! two sides of a self-join, and whose filters drop the NULL keys that some joins need. This one
//! follows positions, and also crosses from one side of a join to the other along its keys.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use pennon_sql::ForgetExec;

use crate::error::EngineResult;
use crate::exec::{JoinKeys, KeysExec, ScanExec, TakeExec};
use crate::filter::{Condition, stored_column};
use crate::settings::Settings;

type Node = Arc<dyn ExecutionPlan>;
/// Pairs of a condition's column and the node's output column that holds its values.
type Columns = Vec<(usize, usize)>;

#[derive(Debug)]
pub(crate) struct RouteDynamicFilters;

impl PhysicalOptimizerRule for RouteDynamicFilters {
    fn name(&self) -> &str {
        "RouteDynamicFilters"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Node, options: &ConfigOptions) -> EngineResult<Node> {
        if !Settings::of(options).dynamic_filters {
            return Ok(plan);
        }
        let routed = plan.transform_down(|node| {
            // Each round of a recursion would need new filters.
            if node.is::<RecursiveQueryExec>() {
                return Ok(Transformed::new(node, false, TreeNodeRecursion::Jump));
            }
            let children = match node.downcast_ref::<HashJoinExec>() {
                Some(join) => filter_by_keys(join)?,
                None => filter_by_threshold(&node)?.map(|input| vec![input]),
            };
            children.map_or(Ok(Transformed::no(node.clone())), |children| {
                node.with_new_children(children).map(Transformed::yes)
            })
        })?;
        Ok(routed.data)
    }
}

fn filter_by_threshold(node: &Node) -> EngineResult<Option<Node>> {
    let filter = match node.downcast_ref::<AggregateExec>() {
        // With several aggregates, DataFusion's filter omits those that have no value yet, and so
        // drops rows that they need.
        Some(aggregate) => aggregate
            .dynamic_filter_expr()
            .filter(|_| aggregate.aggr_expr().len() == 1)
            .cloned(),
        None => node.downcast_ref().and_then(SortExec::dynamic_filter_expr),
    };
    let Some(filter) = filter.map(|filter| filter as Arc<dyn PhysicalExpr>) else {
        return Ok(None);
    };
    let mut columns: Columns = collect_columns(&filter)
        .iter()
        .map(|column| (column.index(), column.index()))
        .collect();
    columns.sort_unstable();
    route(node.children()[0], &Condition::Threshold(filter), columns)
}

/// The join's new children, if its build side's keys can filter a scan on its probe side.
fn filter_by_keys(join: &HashJoinExec) -> EngineResult<Option<Vec<Node>>> {
    use JoinType::*;
    if join.null_aware
        || !matches!(
            join.join_type,
            Inner | Left | LeftSemi | LeftAnti | LeftMark | RightSemi
        )
    {
        return Ok(None);
    }
    let mut probe = join.right.clone();
    let mut all = Vec::new();
    for (built, probed) in &join.on {
        let keys = JoinKeys::new(
            built.clone(),
            &built.data_type(&join.left.schema())?,
            join.null_equality == NullEquality::NullEqualsNull,
        );
        let Some((keys, column)) = keys.map(Arc::new).zip(column_of(probed, &probe)) else {
            continue;
        };
        if let Some(filtered) = route(&probe, &Condition::Keys(keys.clone()), vec![(0, column)])? {
            probe = filtered;
            all.push(keys);
        }
    }
    if all.is_empty() {
        return Ok(None);
    }
    // Below a repartition, all the keys are known before any partition starts to probe.
    let noted = |input: &Node| {
        Arc::new(KeysExec {
            input: input.clone(),
            keys: all,
        }) as Node
    };
    let built = match join.left.downcast_ref::<RepartitionExec>() {
        Some(repartition) => join
            .left
            .clone()
            .with_new_children(vec![noted(repartition.input())])?,
        None => noted(&join.left),
    };
    Ok(Some(vec![built, probe]))
}

fn column_of(expr: &Arc<dyn PhysicalExpr>, input: &Node) -> Option<usize> {
    stored_column(expr, &|column| {
        Some(input.schema().fields().get(column)?.data_type().clone())
    })
}

/// The node with the filter in each scan that it reaches, or `None` if it reaches none.
fn route(node: &Node, condition: &Condition, columns: Columns) -> EngineResult<Option<Node>> {
    // Dropping rows below a limit would change which rows it keeps.
    if columns.is_empty() || node.fetch().is_some() {
        return Ok(None);
    }
    if let Some(scan) = node.downcast_ref::<ScanExec>() {
        return Ok(scan
            .with_dynamic_filter(condition, &columns)
            .map(|scan| Arc::new(scan) as _));
    }
    let mut children: Vec<_> = node.children().into_iter().cloned().collect();
    let mut reached = false;
    for (index, child) in children.iter_mut().enumerate() {
        let below = columns
            .iter()
            .filter_map(|&(own, column)| Some((own, source(node, column, index)?)))
            .collect();
        if let Some(filtered) = route(child, condition, below)? {
            *child = filtered;
            reached = true;
        }
    }
    reached
        .then(|| node.clone().with_new_children(children))
        .transpose()
}

/// Maps a node's output column to a child's column on which the same filter is safe, if any.
fn source(node: &Node, column: usize, child: usize) -> Option<usize> {
    let input = node.children()[child];
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        column_of(&projection.expr()[column].expr, input)
    } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
        Some(
            filter
                .projection()
                .as_ref()
                .map_or(column, |columns| columns[column]),
        )
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        let groups = Some(aggregate.group_expr())
            .filter(|groups| groups.is_single() && aggregate.limit_options().is_none())?;
        column_of(&groups.expr().get(column)?.0, input)
    } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        join_source(
            join,
            column,
            if child == 0 {
                JoinSide::Left
            } else {
                JoinSide::Right
            },
        )
    } else {
        let only_moves_rows = node.is::<RepartitionExec>()
            || node.is::<CoalescePartitionsExec>()
            || node.is::<SortExec>()
            || node.is::<CooperativeExec>()
            || node.is::<ForgetExec>();
        let keeps_columns = node.is::<UnionExec>()
            || node.is::<InterleaveExec>()
            || node.is::<KeysExec>()
            || node.is::<TakeExec>();
        (only_moves_rows || keeps_columns)
            .then_some(column)
            .filter(|&column| column < input.schema().fields().len())
    }
}

fn join_source(join: &HashJoinExec, column: usize, wanted: JoinSide) -> Option<usize> {
    let (_, origins) =
        build_join_schema(&join.left.schema(), &join.right.schema(), &join.join_type);
    let origin = &origins[join
        .projection
        .as_ref()
        .map_or(column, |columns| columns[column])];
    let is_left = origin.side == JoinSide::Left;
    // Dropping a row of a side that is padded with NULLs would make a padded row appear.
    let padded = if is_left {
        JoinType::Right
    } else {
        JoinType::Left
    };
    if origin.side == JoinSide::None
        || [padded, JoinType::Full].contains(&join.join_type)
        || join.null_aware
    {
        return None;
    }
    if origin.side == wanted {
        return Some(origin.index);
    }
    join.on.iter().find_map(|(left, right)| {
        let left = column_of(left, &join.left)?;
        let right = column_of(right, &join.right)?;
        let (own, other) = if is_left {
            (left, right)
        } else {
            (right, left)
        };
        (own == origin.index).then_some(other)
    })
}
