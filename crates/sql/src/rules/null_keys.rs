//! Keeps `=` apart from `IS NOT DISTINCT FROM` in joins.
//!
//! A join treats NULLs alike in all its keys, and two of DataFusion's rules move keys between joins regardless.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{NullEquality, Result};
use datafusion::logical_expr::{Join, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

pub(super) fn guarded(rule: Rule) -> Rule {
    match rule.name() {
        "extract_equijoin_predicate" | "eliminate_cross_join" => Arc::new(Guarded(rule)),
        _ => rule,
    }
}

#[derive(Debug)]
struct Guarded(Rule);

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        use TreeNodeRecursion::{Continue, Jump, Stop};
        // A rule without an order of its own is given the whole plan at once.
        let onward = if self.apply_order().is_none() { Continue } else { Jump };
        let found = plan.apply_with_subqueries(|node| match node {
            LogicalPlan::Join(Join { null_equality: NullEquality::NullEqualsNull, .. }) => Ok(Stop),
            _ => Ok(onward),
        })?;
        if found == Stop { Ok(Transformed::no(plan)) } else { self.0.rewrite(plan, config) }
    }
}
