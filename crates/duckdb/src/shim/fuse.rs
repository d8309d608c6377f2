//! DuckDB's aggregates as the scan's, and whether to compute them there.

use std::sync::Arc;

use arrow::datatypes::DataType;
use pennon_format::Result;
use pennon_scan::aggregate::{Aggregation, Expr, Measure, Operator, has_many_groups};
use pennon_scan::{ExactExpr, Key, Order};

use super::abi::{assert_layout, assert_values};
use crate::filter::{MAX_DEPTH, need};
use crate::host::{Expression, Node};
use crate::register::Pushdown;
use crate::table::Table;
use crate::types::SqlType;
use crate::vector::Conversion;

const BIGINT: SqlType = SqlType::Signed(8);
const HUGEINT: SqlType = SqlType::Signed(16);

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum AggregateKind {
    Rows,
    Count,
    Sum,
    Min,
    Max,
}
assert_values!(AggregateKind, { Rows: 0, Count: 1, Sum: 2, Min: 3, Max: 4 });

/// A value that the shim wants for each group of each thread, for DuckDB to merge.
#[repr(C)]
pub struct PartialAggregate<'a> {
    kind: AggregateKind,
    /// Null for a count of rows.
    argument: Expression<'a>,
}
assert_layout!(PartialAggregate, 16, { kind: 0, argument: 8 });

/// An aggregate that runs inside the scan.
pub struct Fused {
    pub aggregation: Arc<Aggregation>,
    /// Those of the keys, and then those of the partial aggregates.
    pub conversions: Vec<Conversion>,
}

/// `None` if the aggregate stays with DuckDB.
pub fn fuse(
    table: &Table,
    keys: &[usize],
    partials: &[PartialAggregate],
    pushdown: Pushdown,
) -> Result<Option<Fused>> {
    if pushdown == Pushdown::Never {
        return Ok(None);
    }
    let mut measures = Vec::new();
    let mut conversions = table.conversions(keys);
    for partial in partials {
        let (measure, result) = need!(measure(table, partial)?);
        // The last bits of such a sum depend on the order of its terms.
        let is_float_sum = partial.kind == AggregateKind::Sum && result == SqlType::Double;
        if is_float_sum && pushdown == Pushdown::Auto {
            return Ok(None);
        }
        measures.push((measure, need!(arrow_type(result.order()))));
        conversions.push(Conversion::Direct(result));
    }
    let aggregation = need!(Aggregation::new(&table.schema, keys.to_vec(), measures));
    let is_worthwhile = pushdown == Pushdown::Always || !has_many_groups(&table.scan(keys), &[]);
    Ok(is_worthwhile.then_some(Fused {
        aggregation,
        conversions,
    }))
}

/// What the scan computes, and a type with the layout of the vector that DuckDB expects it in.
fn measure(table: &Table, partial: &PartialAggregate) -> Result<Option<(Measure, SqlType)>> {
    if partial.kind == AggregateKind::Rows {
        return Ok(Some((Measure::Rows, BIGINT)));
    }
    let TypedExpr { expr, sql_type } = need!(translate(table, partial.argument, 0)?);
    Ok(Some(match partial.kind {
        AggregateKind::Rows | AggregateKind::Count => (Measure::Count(expr), BIGINT),
        AggregateKind::Sum if sql_type == SqlType::Double => (Measure::Sum(expr), sql_type),
        AggregateKind::Sum if sql_type.exact().is_some() => (Measure::Sum(expr), HUGEINT),
        AggregateKind::Sum => return Ok(None),
        AggregateKind::Min => (Measure::Min(expr), sql_type),
        AggregateKind::Max => (Measure::Max(expr), sql_type),
    }))
}

/// An Arrow type whose values are laid out as they are in DuckDB's vector.
fn arrow_type(order: Order) -> Option<DataType> {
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

struct TypedExpr {
    expr: Expr,
    sql_type: SqlType,
}

/// An expression that gives the same values as DuckDB's, and fails on the same rows.
fn translate(table: &Table, expression: Expression, depth: usize) -> Result<Option<TypedExpr>> {
    if depth >= MAX_DEPTH {
        return Ok(None);
    }
    let sql_type = need!(expression.sql_type()?);
    let operand = |operand| translate(table, operand, depth + 1);
    let expr = match expression.node()? {
        Node::Column(column) if table.columns[column].direct_type() == Some(sql_type) => {
            Expr::Column(column)
        }
        Node::Constant(Some(value)) if sql_type == SqlType::Double => Expr::Float(value.double()?),
        Node::Constant(Some(value)) if sql_type.exact().is_some() => match value.key(sql_type)? {
            Key::Number(unscaled) => Expr::Integer(unscaled),
            Key::Bytes(_) => return Ok(None),
        },
        Node::Cast(input) => need!(need!(operand(input)?).cast(sql_type)),
        Node::Function(name, arguments) => {
            let operator = need!(operator(&name));
            let can_negate = matches!(sql_type, SqlType::Signed(_) | SqlType::Decimal { .. });
            let [left, right] = match arguments[..] {
                [left, right] => [need!(operand(left)?), need!(operand(right)?)],
                [negated] if operator == Operator::Subtract && can_negate => {
                    let zero = TypedExpr {
                        expr: Expr::Integer(0),
                        sql_type,
                    };
                    [zero, need!(operand(negated)?)]
                }
                _ => return Ok(None),
            };
            need!(left.apply(operator, right, sql_type))
        }
        _ => return Ok(None),
    };
    Ok(Some(TypedExpr { expr, sql_type }))
}

fn operator(function: &str) -> Option<Operator> {
    match function {
        "+" => Some(Operator::Add),
        "-" => Some(Operator::Subtract),
        "*" => Some(Operator::Multiply),
        _ => None,
    }
}

impl TypedExpr {
    fn exact(self) -> Option<ExactExpr> {
        Some(ExactExpr::new(self.expr, self.sql_type.exact()?))
    }

    fn cast(self, to: SqlType) -> Option<Expr> {
        use SqlType::*;
        match (self.sql_type, to) {
            (Float, Double) => Some(self.expr),
            // With more digits than a double holds, DuckDB converts a decimal's whole part and its
            // fraction apart.
            (
                Signed(..=8)
                | Unsigned(_)
                | Decimal {
                    precision: ..=15, ..
                },
                Double,
            ) => {
                let divisor = 10_u64.pow(self.sql_type.exact()?.scale().into());
                Some(Expr::ToFloat(Box::new(self.expr), divisor as f64))
            }
            _ => Some(self.exact()?.checked_cast(to.exact()?)?.expr),
        }
    }

    fn apply(self, operator: Operator, right: Self, result: SqlType) -> Option<Expr> {
        if [self.sql_type, right.sql_type, result] == [SqlType::Double; 3] {
            return Some(Expr::Inexact(operator, Box::new([self.expr, right.expr])));
        }
        self.exact()?
            .apply(operator, right.exact()?, result.exact()?)
    }
}
