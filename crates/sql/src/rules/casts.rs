//! Gives every cast SQL's meaning, whether the user wrote it or coercion added it.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::functions::math::expr_fn::round;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, LogicalPlan, TryCast, lit};

use super::ticks::is_exact_cast;
use super::{rewrite_parts, update};
use crate::functions::{Conversion, Spelling, round_half_even};

pub(super) fn amend_casts(plan: LogicalPlan, zone: &str) -> Result<LogicalPlan> {
    let is_cast = |part: &Expr| matches!(part, Expr::Cast(_) | Expr::TryCast(_));
    let amend = |cast: Expr, schema: &DFSchema| amend(cast, schema, zone).map(Transformed::yes);
    Ok(plan
        .transform_up_with_subqueries(|node| rewrite_parts(node, is_cast, amend))?
        .data)
}

fn amend(mut cast: Expr, schema: &DFSchema, zone: &str) -> Result<Expr> {
    let conversion = Conversion {
        zone,
        is_try: matches!(cast, Expr::TryCast(_)),
    };
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        &mut cast
    else {
        return Ok(cast);
    };
    let from = value.get_type(schema)?;
    let to = field.data_type();
    // DataFusion drops a TRY_CAST from a comparison, and with it the NULLs that it gives.
    let may_give_null = conversion.is_try && (from.is_temporal() || !is_exact_cast(&from, to));
    if let Some(text) = value
        .as_literal()
        .and_then(|literal| literal.try_as_str().flatten())
    {
        // A text literal stays a cast, so that a comparison can read it even if the type can't hold
        // its value.
        if conversion.is_needed(&from, to)
            && let Some(respelled) = Spelling::new(to, zone)?.respell(text)
        {
            **value = lit(respelled);
        }
    } else if may_give_null || conversion.is_needed(&from, to) {
        return conversion.call(std::mem::take(value.as_mut()), to);
    } else {
        round_first(value, &from, to);
    }
    Ok(cast)
}

/// Arrow truncates where SQL rounds. The simplifier would also drop such a cast from a comparison
/// as if it were exact.
fn round_first(value: &mut Expr, from: &DataType, to: &DataType) {
    let places = match to {
        DataType::Decimal128(_, scale) if !matches!(value, Expr::Literal(..)) => *scale,
        _ if to.is_integer() => 0,
        _ => return,
    };
    match from {
        DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) if *scale > places => {
            update(value, |value| round(vec![value, lit(i32::from(places))]));
        }
        float if float.is_floating() && to.is_integer() => update(value, round_half_even),
        _ => {}
    }
}
