//! Finds the timestamps that an aggregate groups only by their hour, their day or the like. The scan
//! can round those down, and then has few groups.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema};
use datafusion::logical_expr::Expr;

const DAY: i64 = 24 * 3600;

/// A number of a column's ticks such that rounding it down to a multiple changes no key.
pub(super) fn unit_of(column: &Column, keys: &[Expr], schema: &DFSchema) -> i64 {
    let ticks = match schema
        .field_from_column(column)
        .map(|field| field.data_type())
    {
        // In another zone, a day or an hour need not start at such a multiple.
        Ok(DataType::Timestamp(unit, zone))
            if matches!(zone.as_deref(), None | Some("UTC" | "+00:00")) =>
        {
            match unit {
                TimeUnit::Second => 1,
                TimeUnit::Millisecond => 1_000,
                TimeUnit::Microsecond => 1_000_000,
                TimeUnit::Nanosecond => 1_000_000_000,
            }
        }
        _ => return 1,
    };
    let mut unit = DAY * ticks;
    for key in keys {
        let _ = key.apply(|part| {
            match seconds_kept(part) {
                Some((seconds, of)) if of.try_as_col() == Some(column) => {
                    unit = unit.min(seconds * ticks);
                    return Ok(TreeNodeRecursion::Jump);
                }
                _ if part.try_as_col() == Some(column) => unit = 1,
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        });
    }
    unit
}

/// The span within which a call gives one result, and the time that it is called on.
fn seconds_kept(call: &Expr) -> Option<(i64, &Expr)> {
    let call = match call {
        Expr::Cast(cast) if *cast.field.data_type() == DataType::Date32 => {
            return Some((DAY, &cast.expr));
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "date_trunc" | "date_part") => call,
        _ => return None,
    };
    let [Expr::Literal(part, _), time] = &call.args[..] else {
        return None;
    };
    let seconds = match &*part.try_as_str()??.to_lowercase() {
        "minute" => 60,
        "hour" => 3600,
        "day" | "dow" | "doy" | "week" | "month" | "quarter" | "year" => DAY,
        _ => return None,
    };
    Some((seconds, time))
}
