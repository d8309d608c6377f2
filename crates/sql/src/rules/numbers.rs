//! Removes the numbers that the binder put around subqueries and casts. The names keep them.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use super::rewrite_parts;
use crate::functions::NUMBERED;

#[derive(Debug)]
pub(super) struct DropNumbers;

impl AnalyzerRule for DropNumbers {
    fn name(&self) -> &str {
        "drop_numbers"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let is_numbered =
            |part: &Expr| matches!(part, Expr::ScalarFunction(call) if call.name() == NUMBERED);
        let plain =
            plan.transform_up_with_subqueries(|node| rewrite_parts(node, is_numbered, value_of))?;
        Ok(plain.data)
    }
}

fn value_of(numbered: Expr, _: &DFSchema) -> Result<Transformed<Expr>> {
    Ok(match numbered {
        Expr::ScalarFunction(mut call) => Transformed::yes(call.args.swap_remove(0)),
        other => Transformed::no(other),
    })
}
