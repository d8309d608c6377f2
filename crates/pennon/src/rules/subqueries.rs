//! Keeps different subqueries apart.
//!
//! DataFusion runs equal subqueries once, and takes two scans for equal if their tables have the same
//! name. Our rules move work into a scan's table, after which two subqueries may look alike.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{LogicalPlan, Subquery, SubqueryAlias};

use crate::error::EngineResult;

/// Gives each subquery an alias, which only the equal ones share.
pub(super) fn number(plan: LogicalPlan) -> EngineResult<LogicalPlan> {
    let mut numbers = HashMap::new();
    let numbered = plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Subquery(subquery) = node else {
            return Ok(Transformed::no(node));
        };
        let next = numbers.len() + 1;
        let number = *numbers.entry(subquery.subquery.clone()).or_insert(next);
        let named = SubqueryAlias::try_new(subquery.subquery, format!("__subquery_{number}"))?;
        Ok(Transformed::yes(LogicalPlan::Subquery(Subquery {
            subquery: Arc::new(LogicalPlan::SubqueryAlias(named)),
            ..subquery
        })))
    });
    Ok(numbered?.data)
}
