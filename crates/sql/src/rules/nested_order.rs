//! Puts a NULL inside a list or a struct above every value, in comparisons and sorts. Intervals
//! sort by length.

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::{
    Between, BinaryExpr, DistinctOn, Expr, ExprSchemable, Operator, SortExpr, binary_expr, lit,
};

use super::{Operands, update};
use crate::functions::{compare_nested, sortable};

/// Amends a comparison whose operands have been given one type.
pub(super) fn amend_comparison(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    use Operator::{Gt, GtEq, Lt, LtEq};
    let compare = |left, op, right| binary_expr(compare_nested(left, right), op, lit(0_i8));
    Ok(match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Lt | LtEq | Gt | GtEq),
            right,
        }) if right.get_type(schema)?.is_nested() => compare(*left, op, *right),
        Expr::Between(Between {
            expr,
            negated,
            low,
            high,
        }) if low.get_type(schema)?.is_nested() => {
            let within = compare(*expr.clone(), GtEq, *low).and(compare(*expr, LtEq, *high));
            if negated { !within } else { within }
        }
        other => other,
    })
}

pub(super) fn amend_keys(keys: &mut [SortExpr], schema: &DFSchema) -> Result<()> {
    for key in keys {
        Operands::new([&mut key.expr], schema)?.by_length();
        let key_type = key.expr.get_type(schema)?;
        update(&mut key.expr, |key| sortable(key, &key_type));
    }
    Ok(())
}

/// The keys of ON must remain the first keys of ORDER BY.
pub(super) fn amend_distinct_keys(distinct: &mut DistinctOn, schema: &DFSchema) -> Result<()> {
    if let Some(keys) = &mut distinct.sort_expr {
        amend_keys(keys, schema)?;
        for (on, key) in distinct.on_expr.iter_mut().zip(keys) {
            on.clone_from(&key.expr);
        }
    }
    Ok(())
}

pub(super) fn amend_window_keys(
    window: &mut WindowFunctionParams,
    schema: &DFSchema,
) -> Result<()> {
    // A RANGE frame with an offset needs its one key unchanged.
    if !window.window_frame.can_accept_multi_orderby() {
        return Ok(());
    }
    amend_keys(&mut window.order_by, schema)
}
