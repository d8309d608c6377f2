//! Drops unused columns with DataFusion's rule, but keeps it from two mistakes.
//!
//! The rule would drop a group key because of a functional dependency, and would drop a recursive
//! query's columns that only the next round uses.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Distinct, LogicalPlan};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use super::uniqueness::without_dependencies;

#[derive(Debug)]
pub struct PruneColumns;

impl OptimizerRule for PruneColumns {
    fn name(&self) -> &str {
        "prune_columns"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        use TreeNodeRecursion::{Continue, Stop};
        let found =
            plan.apply_with_subqueries(|node| Ok(if is_misread(node) { Stop } else { Continue }))?;
        if found != Stop {
            return OptimizeProjections::new().rewrite(plan, config);
        }
        let protected = plan.transform_up_with_subqueries(protect)?.data;
        let pruned = OptimizeProjections::new().rewrite(protected, config)?.data;
        Ok(Transformed::yes(
            pruned.transform_up_with_subqueries(release)?.data,
        ))
    }
}

fn is_misread(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Aggregate(aggregate) => !aggregate
            .input
            .schema()
            .functional_dependencies()
            .is_empty(),
        other => matches!(other, LogicalPlan::RecursiveQuery(_)),
    }
}

/// Shields a node from the stock rule. A recursive query goes under a temporary DISTINCT, which
/// needs all its columns. Real DISTINCTs have become aggregates by now.
fn protect(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Aggregate(_) => node.map_children(without_dependencies),
        LogicalPlan::RecursiveQuery(_) => Ok(Transformed::yes(LogicalPlan::Distinct(
            Distinct::All(Arc::new(node)),
        ))),
        other => Ok(Transformed::no(other)),
    }
}

fn release(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Distinct(Distinct::All(rows))
            if matches!(*rows, LogicalPlan::RecursiveQuery(_)) =>
        {
            Ok(Transformed::yes(Arc::unwrap_or_clone(rows)))
        }
        other => Ok(Transformed::no(other)),
    }
}
