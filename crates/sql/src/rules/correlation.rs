//! Lets a subquery's aggregate be correlated on an expression. DataFusion can turn only a bare
//! column into a join key.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::AnalyzerRule;

use super::columns;
use super::unnest::is_key;

#[derive(Debug)]
pub(super) struct CorrelatedKeys;

impl AnalyzerRule for CorrelatedKeys {
    fn name(&self) -> &str {
        "correlated_keys"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Aggregate(_) => node.map_children(|input| match input {
                LogicalPlan::Filter(filter) if filter.predicate.contains_outer() => {
                    compute_keys(filter)
                }
                other => Ok(Transformed::no(other)),
            }),
            other => Ok(Transformed::no(other)),
        })?;
        Ok(rewritten.data)
    }
}

fn compute_keys(filter: Filter) -> Result<Transformed<LogicalPlan>> {
    let mut outputs = columns(&filter.input);
    let mut correlated = Vec::new();
    let mut own = Vec::new();
    let stored = outputs.len();
    for mut condition in split_conjunction_owned(filter.predicate.clone()) {
        if let Some(key) = computed_key(&mut condition) {
            let name = format!("__key_{}", outputs.len());
            outputs.push(
                std::mem::replace(key, Expr::Column(Column::new_unqualified(&name))).alias(name),
            );
        }
        if condition.contains_outer() {
            &mut correlated
        } else {
            &mut own
        }
        .push(condition);
    }
    if outputs.len() == stored {
        return Ok(Transformed::no(LogicalPlan::Filter(filter)));
    }
    // The subquery's own conditions go first, since they may keep a key from failing.
    let filtered = |plan: LogicalPlanBuilder, conditions: Vec<Expr>| {
        // DataFusion would pull up the keys of only one of several correlated filters.
        match conjunction(conditions) {
            Some(condition) => plan.filter(condition),
            None => Ok(plan),
        }
    };
    let keyed =
        filtered(LogicalPlanBuilder::from(Arc::clone(&filter.input)), own)?.project(outputs)?;
    filtered(keyed, correlated)?.build().map(Transformed::yes)
}

/// The inner side of an equality with the outer query, unless that is a bare column.
fn computed_key(condition: &mut Expr) -> Option<&mut Expr> {
    let is_key = condition.contains_outer() && is_key(condition);
    let (true, Expr::BinaryExpr(BinaryExpr { left, right, .. })) = (is_key, condition) else {
        return None;
    };
    let inner = if left.contains_outer() { right } else { left };
    inner.try_as_col().is_none().then_some(inner)
}
