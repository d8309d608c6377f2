//! Computes a CTE once if it is used several times and calls a function such as `random()`.
//!
//! DataFusion copies a CTE to each use, and each copy would have other rows.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, SubqueryAlias};
use datafusion::optimizer::AnalyzerRule;

use super::unnest::{is_correlated, repeatable};

/// The prefix of the alias that the binder puts inside a CTE which is used more than once.
pub(crate) const SHARED: &str = "__shared";

#[derive(Debug)]
pub(super) struct ShareVolatileCtes;

impl AnalyzerRule for ShareVolatileCtes {
    fn name(&self) -> &str {
        "share_volatile_ctes"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let mut kept: HashMap<SubqueryAlias, LogicalPlan> = HashMap::new();
        let share = |node| match node {
            LogicalPlan::SubqueryAlias(cte)
                if cte.alias.table().starts_with(SHARED) && must_be_shared(&cte.input)? =>
            {
                let rows = match kept.get(&cte) {
                    Some(rows) => rows.clone(),
                    None => repeatable(cte.input.as_ref().clone(), options)?,
                };
                let shared = SubqueryAlias::try_new(Arc::new(rows.clone()), cte.alias.clone())?;
                kept.insert(cte, rows);
                Ok(Transformed::yes(LogicalPlan::SubqueryAlias(shared)))
            }
            other => Ok(Transformed::no(other)),
        };
        Ok(plan.transform_up_with_subqueries(share)?.data)
    }
}

fn must_be_shared(plan: &LogicalPlan) -> Result<bool> {
    use TreeNodeRecursion::{Continue, Stop};
    let is_volatile = |node: &LogicalPlan| node.expressions().iter().any(Expr::is_volatile);
    let found =
        plan.apply_with_subqueries(|node| Ok(if is_volatile(node) { Stop } else { Continue }))?;
    Ok(found == Stop && !is_correlated(plan)?)
}
