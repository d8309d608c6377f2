//! DuckDB's aggregates as the scan's, and whether to compute them there.

use std::sync::Arc;

use arrow::datatypes::DataType;
use pennon_format::Result;
use pennon_scan::aggregate::{Aggregation, Expr, Measure, Operator, has_many_groups};
use pennon_scan::{Key, Order};

use crate::filter::need;
use crate::host::{Expression, Node};
use crate::register::Pushdown;
use crate::table::Table;
use crate::types::SqlType;
use crate::vector::Route;

const DEEPEST: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
#[expect(dead_code, reason = "only the shim makes these")]
enum Fold {
    Rows,
    Count,
    Sum,
    Min,
    Max,
}

#[repr(C)]
pub struct Wanted {
    fold: Fold,
    /// Null for a count of rows.
    argument: Expression,
}

pub struct Fused {
    pub aggregation: Arc<Aggregation>,
    pub routes: Vec<Route>,
}

/// `None` if the aggregate stays with DuckDB.
pub fn fuse(
    table: &Table,
    keys: &[usize],
    wanted: &[Wanted],
    pushdown: Pushdown,
) -> Result<Option<Fused>> {
    if pushdown == Pushdown::Never {
        return Ok(None);
    }
    let (mut measures, mut routes) = (
        Vec::new(),
        keys.iter().map(|&key| table.route(key)).collect::<Vec<_>>(),
    );
    for wanted in wanted {
        let (measure, result) = need!(measure(table, wanted)?);
        // The last bits of such a sum depend on the order of its terms.
        if pushdown == Pushdown::Auto && (wanted.fold, result) == (Fold::Sum, SqlType::Double) {
            return Ok(None);
        }
        measures.push((measure, need!(stored_as(result.order()))));
        routes.push(Route::Direct(result));
    }
    let aggregation = need!(Aggregation::new(&table.schema, keys.to_vec(), measures));
    let pays = pushdown == Pushdown::Always || !has_many_groups(&table.scan(keys).0);
    Ok(pays.then_some(Fused {
        aggregation,
        routes,
    }))
}

fn measure(table: &Table, wanted: &Wanted) -> Result<Option<(Measure, SqlType)>> {
    if wanted.fold == Fold::Rows {
        return Ok(Some((Measure::Rows, SqlType::Signed(8))));
    }
    let (argument, of) = need!(expr(table, wanted.argument, 0)?);
    Ok(Some(match (wanted.fold, of) {
        (Fold::Rows | Fold::Count, _) => (Measure::Count(argument), SqlType::Signed(8)),
        (Fold::Sum, SqlType::Double) => (Measure::Sum(argument), of),
        (Fold::Sum, _) => (
            Measure::Sum(argument),
            need!(of.exact().and(Some(SqlType::Signed(16)))),
        ),
        (Fold::Min, _) => (Measure::Min(argument), of),
        (Fold::Max, _) => (Measure::Max(argument), of),
    }))
}

/// An Arrow type whose values lie as they do in DuckDB's vector.
fn stored_as(order: Order) -> Option<DataType> {
    use DataType::*;
    let types = [
        Int8,
        Int16,
        Int32,
        Int64,
        Decimal128(38, 0),
        UInt8,
        UInt16,
        UInt32,
        UInt64,
        Float32,
        Float64,
        LargeBinary,
    ];
    types
        .into_iter()
        .find(|candidate| Order::of(candidate) == Some(order))
}

/// Gives the same values as DuckDB, and fails on the same rows.
fn expr(table: &Table, expression: Expression, depth: usize) -> Result<Option<(Expr, SqlType)>> {
    let of = need!(expression.known_type()?.filter(|_| depth < DEEPEST));
    let operand = |operand| expr(table, operand, depth + 1);
    let translated = match expression.node()? {
        Node::Column(column) if table.columns[column].known == Some((of, 1)) => {
            Some(Expr::Column(column))
        }
        Node::Constant(Some(value)) if of == SqlType::Double => Some(Expr::Float(value.double()?)),
        Node::Constant(Some(value)) if of.exact().is_some() => match value.key(of)? {
            Key::Number(number) => Some(Expr::Integer(number)),
            Key::Bytes(_) => None,
        },
        Node::Cast(inner) => cast(need!(operand(inner)?), of),
        Node::Function(name, arguments) => match (name.as_str(), &arguments[..]) {
            ("+", &[a, b]) => {
                arithmetic(Operator::Add, [need!(operand(a)?), need!(operand(b)?)], of)
            }
            ("-", &[a, b]) => arithmetic(
                Operator::Subtract,
                [need!(operand(a)?), need!(operand(b)?)],
                of,
            ),
            ("*", &[a, b]) => arithmetic(
                Operator::Multiply,
                [need!(operand(a)?), need!(operand(b)?)],
                of,
            ),
            ("-", &[a]) if matches!(of, SqlType::Signed(_) | SqlType::Decimal { .. }) => {
                arithmetic(
                    Operator::Subtract,
                    [(Expr::Integer(0), of), need!(operand(a)?)],
                    of,
                )
            }
            _ => None,
        },
        _ => None,
    };
    Ok(translated.map(|translated| (translated, of)))
}

fn cast((inner, from): (Expr, SqlType), to: SqlType) -> Option<Expr> {
    match (from, to) {
        (SqlType::Float, SqlType::Double) => Some(inner),
        // With more digits than a double holds, DuckDB converts a decimal's whole part and its fraction apart.
        (
            SqlType::Signed(..=8)
            | SqlType::Unsigned(_)
            | SqlType::Decimal {
                precision: ..=15, ..
            },
            SqlType::Double,
        ) => Some(Expr::ToFloat(
            Box::new(inner),
            10u64.pow(from.exact()?.1.into()) as f64,
        )),
        _ if from.widening(to) == Some(1) => Some(inner),
        _ => {
            let ((_, scale), (range, wider_scale)) = (from.exact()?, to.exact()?);
            let factor = Expr::Integer(10i128.checked_pow(wider_scale.checked_sub(scale)?.into())?);
            Some(Expr::Exact(
                Operator::Multiply,
                Box::new([inner, factor]),
                range,
            ))
        }
    }
}

fn arithmetic(
    operator: Operator,
    [(a, a_type), (b, b_type)]: [(Expr, SqlType); 2],
    result: SqlType,
) -> Option<Expr> {
    if [a_type, b_type, result] == [SqlType::Double; 3] {
        return Some(Expr::Inexact(operator, Box::new([a, b])));
    }
    let ((_, a_scale), (_, b_scale), (range, scale)) =
        (a_type.exact()?, b_type.exact()?, result.exact()?);
    let digits_line_up = match operator {
        Operator::Multiply => a_scale + b_scale == scale,
        Operator::Add | Operator::Subtract => a_scale == scale && b_scale == scale,
    };
    digits_line_up.then(|| Expr::Exact(operator, Box::new([a, b]), range))
}
