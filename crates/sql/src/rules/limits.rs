//! Cuts a huge LIMIT or OFFSET down to a size that no result reaches. DataFusion adds them up, and
//! the sum would overflow.

use datafusion::common::Result;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// Leaves room for the sum of all the limits that a plan can stack.
const MOST_ROWS: i64 = 1 << 53;

#[derive(Debug)]
pub(super) struct ClampLimits;

impl OptimizerRule for ClampLimits {
    fn name(&self) -> &str {
        "clamp_limits"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        mut plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let is_huge = |count: &Expr| matches!(count.as_literal(), Some(&ScalarValue::Int64(Some(rows))) if rows > MOST_ROWS);
        let LogicalPlan::Limit(limit) = &mut plan else {
            return Ok(Transformed::no(plan));
        };
        let mut is_changed = limit.fetch.take_if(|fetch| is_huge(fetch)).is_some();
        if let Some(skip) = limit.skip.as_deref_mut().filter(|skip| is_huge(skip)) {
            *skip = lit(MOST_ROWS);
            is_changed = true;
        }
        Ok(Transformed::new_transformed(plan, is_changed))
    }
}
