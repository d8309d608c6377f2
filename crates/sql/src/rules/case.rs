//! Keeps a CASE from computing the branches that it does not take.
//!
//! The simplifier turns a boolean CASE into ANDs and ORs, which compute every term for every row.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Case, Expr, ExprSchemable, lit};

use super::ticks::is_exact_cast;

/// Rewrites a boolean CASE that may fail as `CASE true WHEN ...`, which the simplifier leaves
/// alone. The conditions must be booleans already.
pub(super) fn keep_lazy(case: &mut Case, schema: &DFSchema) -> Result<()> {
    let Some((_, first)) = case.when_then_expr.first().filter(|_| case.expr.is_none()) else {
        return Ok(());
    };
    if first.get_type(schema)? != DataType::Boolean {
        return Ok(());
    }
    let branches = case
        .when_then_expr
        .iter()
        .flat_map(|(when, then)| [when, then]);
    if branches
        .skip(1)
        .chain(&case.else_expr)
        .any(|branch| may_fail(branch, schema))
    {
        case.expr = Some(Box::new(lit(true)));
    }
    Ok(())
}

fn may_fail(expr: &Expr, schema: &DFSchema) -> bool {
    let fails = expr.exists(|part| {
        Ok(match part {
            Expr::BinaryExpr(binary) => binary.op.is_numerical_operators(),
            Expr::Cast(cast) => {
                cast.expr.as_literal().is_none()
                    && !always_converts(&cast.expr.get_type(schema)?, cast.field.data_type())
            }
            other => matches!(other, Expr::ScalarFunction(_)),
        })
    });
    fails.unwrap_or(true)
}

fn always_converts(from: &DataType, to: &DataType) -> bool {
    to.is_string() || is_exact_cast(from, to)
}
