//! Keeps DataFusion's optimizer rules away from the plans that they would give another answer.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{NullEquality, Result};
use datafusion::logical_expr::{Expr, Join, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::simplifier::Simplifier;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

pub(super) fn guarded(rule: Rule) -> Rule {
    let is_unsafe = match rule.name() {
        "extract_equijoin_predicate" | "eliminate_cross_join" => matches_nulls,
        "push_down_filter" => must_stay_above,
        "simplify_expressions" => return Arc::new(Simplifier(rule)),
        _ => return rule,
    };
    Arc::new(Guarded { rule, is_unsafe })
}

/// A join treats NULLs alike in all its keys, and so can't take the `=` of another.
fn matches_nulls(node: &LogicalPlan) -> bool {
    matches!(
        node,
        LogicalPlan::Join(Join {
            null_equality: NullEquality::NullEqualsNull,
            ..
        })
    )
}

/// A condition that names no column would be moved below anything, where it would drop other rows than it is meant to.
fn must_stay_above(mut node: &LogicalPlan) -> bool {
    let (mut is_filter, mut is_volatile) = (false, false);
    while let LogicalPlan::Filter(filter) = node {
        (is_filter, is_volatile, node) = (
            true,
            is_volatile || filter.predicate.is_volatile(),
            &filter.input,
        );
    }
    match node {
        // These give a row even when none reaches them.
        LogicalPlan::Aggregate(aggregate)
            if matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_)]) =>
        {
            is_filter
        }
        LogicalPlan::Aggregate(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Distinct(_)
        | LogicalPlan::Unnest(_) => is_volatile,
        _ => false,
    }
}

#[derive(Debug)]
struct Guarded {
    rule: Rule,
    is_unsafe: fn(&LogicalPlan) -> bool,
}

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        use TreeNodeRecursion::{Continue, Jump, Stop};
        // A rule without an order of its own is given the whole plan at once.
        let onward = if self.apply_order().is_none() {
            Continue
        } else {
            Jump
        };
        let found = plan
            .apply_with_subqueries(|node| Ok(if (self.is_unsafe)(node) { Stop } else { onward }))?;
        if found == Stop {
            Ok(Transformed::no(plan))
        } else {
            self.rule.rewrite(plan, config)
        }
    }
}
