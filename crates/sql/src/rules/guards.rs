//! Keeps DataFusion's optimizer rules away from the plans whose answers they would change.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{NullEquality, Result};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{DmlStatement, Expr, Join, LogicalPlan, WriteOp};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::optimizer::Rule;

/// Wraps a rule so that it is skipped where `is_unsafe` holds.
pub(super) fn unless(
    is_unsafe: fn(&LogicalPlan) -> bool,
    rule: impl OptimizerRule + Send + Sync + 'static,
) -> Rule {
    Arc::new(Guarded {
        rule: Arc::new(rule),
        is_unsafe,
    })
}

/// Whether the node is an UPDATE or a DELETE. A table in memory evaluates their expressions itself,
/// and so would lack any column that a rule adds.
pub(super) fn changes_rows(node: &LogicalPlan) -> bool {
    matches!(
        node,
        LogicalPlan::Dml(DmlStatement {
            op: WriteOp::Update | WriteOp::Delete,
            ..
        })
    )
}

/// Whether an aggregate has grouping sets and two equal calls. `CommonSubexprEliminate` would
/// lose its grouping id.
pub(super) fn repeats_call_in_sets(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Aggregate(aggregate)
        if matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]) && has_repeated_call(&aggregate.aggr_expr))
}

/// Whether a stack of windows has two equal calls, as simplifying can leave. `CommonSubexprEliminate`
/// would move the call into a projection.
pub(super) fn repeats_window_call(mut node: &LogicalPlan) -> bool {
    let mut calls = Vec::new();
    while let LogicalPlan::Window(window) = node {
        calls.extend(&window.window_expr);
        node = &window.input;
    }
    has_repeated_call(calls)
}

fn has_repeated_call<'a>(calls: impl IntoIterator<Item = &'a Expr>) -> bool {
    let mut seen = HashSet::new();
    !calls
        .into_iter()
        .all(|call| seen.insert(call.clone().unalias_nested().data))
}

/// Whether an aggregate has a DISTINCT call of several arguments. `SingleDistinctToGroupBy` takes
/// `f(DISTINCT x, x)` for a call with one, and then fails.
pub(super) fn has_two_distinct_arguments(node: &LogicalPlan) -> bool {
    let has_two = |call: &Expr| matches!(call, Expr::AggregateFunction(call) if call.params.distinct && call.params.args.len() > 1);
    matches!(node, LogicalPlan::Aggregate(aggregate) if aggregate.aggr_expr.iter().any(has_two))
}

/// Whether a join's keys match NULL to NULL. That applies to all its keys, so a plain `=` must not
/// become one of them.
pub(super) fn matches_nulls(node: &LogicalPlan) -> bool {
    matches!(
        node,
        LogicalPlan::Join(Join {
            null_equality: NullEquality::NullEqualsNull,
            ..
        })
    )
}

/// Whether a join has a key that is not of exactly one table, as in `a.x + b.y = c.z`.
/// `EliminateCrossJoin` would drop it from an order of joins in which it can't be a key.
pub(super) fn has_spanning_key(node: &LogicalPlan) -> bool {
    let LogicalPlan::Join(join) = node else {
        return false;
    };
    let spans = |key: &Expr, side: &LogicalPlan| match key.column_refs().len() {
        0 => true,
        1 => false,
        _ => matches!(side, LogicalPlan::Join(_)),
    };
    let mut keys = join.on.iter();
    keys.any(|(left, right)| spans(left, &join.left) || spans(right, &join.right))
}

/// Whether a filter must not be pushed down. DataFusion moves a condition that names no column
/// below any node, where it may drop the wrong rows.
pub(super) fn must_stay_above(mut node: &LogicalPlan) -> bool {
    let mut is_filter = false;
    let mut is_volatile = false;
    while let LogicalPlan::Filter(filter) = node {
        is_filter = true;
        is_volatile = is_volatile || filter.predicate.is_volatile();
        node = &filter.input;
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

/// Whether filters compare a column with several constants, of which one is NULL or on the left.
/// `PushDownFilter` would keep the wrong one. The simplifier's next pass rewrites both forms.
pub(super) fn has_unsimplified_bounds(mut node: &LogicalPlan) -> bool {
    let mut bounded = Vec::new();
    let mut unsimplified = Vec::new();
    while let LogicalPlan::Filter(filter) = node {
        for condition in split_conjunction(&filter.predicate) {
            let Expr::BinaryExpr(test) = condition else {
                continue;
            };
            let (column, is_simplified) = match (&*test.left, &*test.right) {
                (Expr::Column(column), Expr::Literal(value, _)) => (column, !value.is_null()),
                (Expr::Literal(..), Expr::Column(column)) => (column, false),
                _ => continue,
            };
            bounded.push(column);
            unsimplified.extend((!is_simplified).then_some(column));
        }
        node = &filter.input;
    }
    let bounds = |column| bounded.iter().filter(|other| **other == column).count();
    unsimplified.into_iter().any(|column| bounds(column) > 1)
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
