//! Avoids DataFusion's functional dependencies, which can claim that a column is unique when it is
//! not.
//!
//! DataFusion carries them to the wrong columns through a projection, and keeps them through joins
//! and `unnest`. Relying on them, it would drop a DISTINCT, a group key or a sort key, add group
//! keys, and choose a window's frame.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{FunctionalDependencies, Result};
use datafusion::logical_expr::{Aggregate, Distinct, LogicalPlan};
use datafusion::optimizer::eliminate_duplicated_expr::EliminateDuplicatedExpr;
use datafusion::optimizer::replace_distinct_aggregate::ReplaceDistinctWithAggregate;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::columns;

/// Clears the functional dependencies of a plan's own schema. Rebuilding the node restores them.
pub(crate) fn without_dependencies(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if plan.schema().functional_dependencies().is_empty() {
        return Ok(Transformed::no(plan));
    }
    let schema = match &mut plan {
        LogicalPlan::Projection(node) => &mut node.schema,
        LogicalPlan::Aggregate(node) => &mut node.schema,
        LogicalPlan::Window(node) => &mut node.schema,
        LogicalPlan::Join(node) => &mut node.schema,
        LogicalPlan::Union(node) => &mut node.schema,
        LogicalPlan::Unnest(node) => &mut node.schema,
        LogicalPlan::SubqueryAlias(node) => &mut node.schema,
        LogicalPlan::EmptyRelation(node) => &mut node.schema,
        LogicalPlan::Distinct(Distinct::On(node)) => &mut node.schema,
        LogicalPlan::TableScan(node) => &mut node.projected_schema,
        // The others have the schema of their input.
        _ => return plan.map_children(without_dependencies),
    };
    *schema = Arc::new(
        schema
            .as_ref()
            .clone()
            .with_functional_dependencies(FunctionalDependencies::empty())?,
    );
    Ok(Transformed::yes(plan))
}

/// Turns DISTINCT into a grouping by every column, ignoring claims that the input is unique.
#[derive(Debug)]
pub(super) struct DistinctAsAggregate;

impl OptimizerRule for DistinctAsAggregate {
    fn name(&self) -> &str {
        "distinct_as_aggregate"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match plan {
            LogicalPlan::Distinct(Distinct::All(input)) if !input.schema().fields().is_empty() => {
                let keys = columns(&input);
                Ok(Transformed::yes(LogicalPlan::Aggregate(
                    Aggregate::try_new(input, keys, Vec::new())?,
                )))
            }
            other => ReplaceDistinctWithAggregate::new().rewrite(other, config),
        }
    }
}

/// Drops a sort key or a group key only if the same one came before it.
#[derive(Debug)]
pub(super) struct DropRepeatedKeys;

impl OptimizerRule for DropRepeatedKeys {
    fn name(&self) -> &str {
        "drop_repeated_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Sort(mut sort) = plan else {
            return EliminateDuplicatedExpr::new().rewrite(plan, config);
        };
        let written = sort.expr.len();
        let mut seen = HashSet::new();
        sort.expr.retain(|key| seen.insert(key.expr.clone()));
        let is_changed = sort.expr.len() < written;
        Ok(Transformed::new_transformed(
            LogicalPlan::Sort(sort),
            is_changed,
        ))
    }
}
