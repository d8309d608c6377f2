//! An aggregate's argument as the scan's arithmetic, where that gives exactly Arrow's values and errors.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};
use pennon_scan::aggregate::{self, Expr as Fused};
use pennon_scan::{Key, Order};

const ANY: (i128, i128) = (i128::MIN, i128::MAX);

pub(super) struct Arithmetic<'a> {
    pub(super) schema: &'a DFSchema,
    /// The table's column of a name.
    pub(super) position: &'a dyn Fn(&str) -> Option<usize>,
}

/// The digits after the point of an integer or a decimal.
fn scale(data_type: &DataType) -> Option<u32> {
    match data_type {
        DataType::Decimal128(_, scale) => u32::try_from(*scale).ok(),
        other => other.is_integer().then_some(0),
    }
}

fn range(data_type: &DataType) -> Option<(i128, i128)> {
    match data_type {
        DataType::Decimal128(digits, _) => 10_i128
            .checked_pow((*digits).into())
            .map(|past| (1 - past, past - 1)),
        other => Order::of(other).map(Order::limits),
    }
}

fn shifted(value: Fused, digits: u32, range: (i128, i128)) -> Option<Fused> {
    let factor = 10_i128.checked_pow(digits)?;
    Some(match value {
        _ if digits == 0 => value,
        Fused::Integer(number) => Fused::Integer(
            number
                .checked_mul(factor)
                .filter(|number| (range.0..=range.1).contains(number))?,
        ),
        _ => Fused::Exact(
            aggregate::Operator::Multiply,
            Box::new([value, Fused::Integer(factor)]),
            range,
        ),
    })
}

impl Arithmetic<'_> {
    pub(super) fn translate(&self, expr: &Expr) -> Option<Fused> {
        match expr {
            Expr::Column(column) => (self.position)(&column.name).map(Fused::Column),
            Expr::Literal(ScalarValue::Float64(number), _) => number.map(Fused::Float),
            Expr::Literal(value, _) => {
                let order = scale(&value.data_type()).and(Order::of(&value.data_type()))?;
                let Key::Number(number) = order.keys(&value.to_array().ok()?).ok()?.pop()?? else {
                    return None;
                };
                Some(Fused::Integer(number))
            }
            Expr::Cast(cast) => self.cast(&cast.expr, cast.field.data_type()),
            Expr::BinaryExpr(binary) => self.binary(binary, &expr.get_type(self.schema).ok()?),
            _ => None,
        }
    }

    fn cast(&self, expr: &Expr, to: &DataType) -> Option<Fused> {
        let (value, from) = (self.translate(expr)?, expr.get_type(self.schema).ok()?);
        match (&from, to) {
            (DataType::Float32 | DataType::Float64, DataType::Float64) => Some(value),
            (_, DataType::Float64) => Some(Fused::ToFloat(
                Box::new(value),
                10_f64.powi(scale(&from)? as i32),
            )),
            _ => {
                let (digits, from, to) = (
                    scale(to)?.checked_sub(scale(&from)?)?,
                    range(&from)?,
                    range(to)?,
                );
                // Only a cast that cannot fail, so that its error is never needed.
                let factor = 10_i128.checked_pow(digits)?;
                (to.0 <= from.0.checked_mul(factor)? && from.1.checked_mul(factor)? <= to.1)
                    .then(|| shifted(value, digits, to))?
            }
        }
    }

    fn binary(&self, binary: &BinaryExpr, result: &DataType) -> Option<Fused> {
        let operator = match binary.op {
            Operator::Plus => aggregate::Operator::Add,
            Operator::Minus => aggregate::Operator::Subtract,
            Operator::Multiply => aggregate::Operator::Multiply,
            _ => return None,
        };
        let (left, right) = (
            self.translate(&binary.left)?,
            self.translate(&binary.right)?,
        );
        let types = [
            binary.left.get_type(self.schema).ok()?,
            binary.right.get_type(self.schema).ok()?,
        ];
        let are_alike = types.iter().all(|operand| operand == result);
        match (result, &types) {
            (DataType::Float64, _) if are_alike => {
                Some(Fused::Inexact(operator, Box::new([left, right])))
            }
            _ if result.is_integer() && are_alike => Some(Fused::Exact(
                operator,
                Box::new([left, right]),
                range(result)?,
            )),
            (
                DataType::Decimal128(..),
                [a @ DataType::Decimal128(..), b @ DataType::Decimal128(..)],
            ) => {
                let (a, b, wanted) = (scale(a)?, scale(b)?, scale(result)?);
                let operands = match binary.op {
                    Operator::Multiply => (a + b == wanted).then_some([left, right])?,
                    _ => [
                        shifted(left, wanted.checked_sub(a)?, ANY)?,
                        shifted(right, wanted.checked_sub(b)?, ANY)?,
                    ],
                };
                Some(Fused::Exact(operator, Box::new(operands), ANY))
            }
            _ => None,
        }
    }
}
