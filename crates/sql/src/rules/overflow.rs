//! Makes integer overflow an error.
//!
//! DataFusion's `+`, `-` and `*` wrap around. They become checked functions only after the logical
//! optimizer has run, so that it still sees plain operators. Arithmetic on constants is checked
//! earlier, because the optimizer would fold it.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, IntervalUnit};
use async_trait::async_trait;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use super::{is_constant, rewrite_parts};
use crate::functions::{checked_arithmetic, is_utc};

/// Makes the arithmetic in an expression fail on overflow. A scan applies this to the filters
/// pushed into it.
pub fn checked(expr: Arc<dyn PhysicalExpr>) -> Result<Arc<dyn PhysicalExpr>> {
    let rewritten = expr.transform_up(|part| match part.downcast_ref::<BinaryExpr>() {
        Some(binary) if checked_arithmetic(*binary.op()).is_some() => Ok(Transformed::yes(
            Arc::new(binary.clone().with_fail_on_overflow(true)) as _,
        )),
        _ => Ok(Transformed::no(part)),
    })?;
    Ok(rewritten.data)
}

/// Readies an optimized plan to run: its arithmetic, but for that in its scans' filters, fails on
/// overflow.
pub fn checked_plan(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_down(super::changes::guard)?.data;
    let plan = plan.transform_up_with_subqueries(|node| {
        super::recursion::align_terms(node)?.transform_data(super::sort_keys::compute_first)
    })?;
    let plan = plan.data;
    let rewritten = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::TableScan(_) => Ok(Transformed::no(node)),
        _ => rewrite_parts(node, can_wrap, check_operator),
    })?;
    Ok(rewritten.data)
}

fn can_wrap(expr: &Expr) -> bool {
    matches!(expr, Expr::BinaryExpr(binary) if checked_arithmetic(binary.op).is_some())
}

fn check_operator(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::BinaryExpr(binary) = expr else {
        return Ok(Transformed::no(expr));
    };
    let right = binary.right.get_type(schema)?;
    let is_needed = match right {
        DataType::Decimal128(..) if binary.op != Operator::Multiply => {
            let left = binary.left.get_type(schema)?;
            let is_longest = |operand: &DataType| {
                matches!(operand, DataType::Decimal128(DECIMAL128_MAX_PRECISION, _))
            };
            matches!(left, DataType::Decimal128(..)) && (is_longest(&left) || is_longest(&right))
        }
        // A filter's estimate fails on a plain product of integers that were cast to decimals.
        DataType::Decimal128(..) => {
            let left = binary.left.get_type(schema)?;
            matches!(
                (&*binary.left, &*binary.right),
                (Expr::Cast(_), Expr::Cast(_))
            ) && matches!(left, DataType::Decimal128(..))
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            matches!(binary.left.get_type(schema)?, DataType::Timestamp(_, Some(zone)) if !is_utc(&zone))
        }
        _ => right.is_integer() && binary.left.get_type(schema)? == right,
    };
    Ok(match checked_arithmetic(binary.op) {
        Some(function) if is_needed => Transformed::yes(Expr::ScalarFunction(
            ScalarFunction::new_udf(function, vec![*binary.left, *binary.right]),
        )),
        _ => Transformed::no(Expr::BinaryExpr(binary)),
    })
}

#[derive(Debug)]
pub(super) struct CheckConstants;

impl OptimizerRule for CheckConstants {
    fn name(&self) -> &str {
        "check_constants"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        rewrite_parts(
            plan,
            |expr| can_wrap(expr) && is_constant(expr),
            check_operator,
        )
    }
}

#[derive(Debug)]
pub(crate) struct CheckedPlanner;

#[async_trait]
impl QueryPlanner for CheckedPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        state: &SessionState,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        DefaultPhysicalPlanner::default()
            .create_physical_plan(&checked_plan(plan.clone())?, state)
            .await
    }
}
