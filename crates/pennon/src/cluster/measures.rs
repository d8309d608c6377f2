//! The fused aggregate's measures, as messages.

use pennon_scan::aggregate::{Expr, Measure, Operator};
use prost::Message;

const OPERATORS: [Operator; 3] = [Operator::Add, Operator::Subtract, Operator::Multiply];

/// A measure or an expression.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Term {
    #[prost(string, tag = "1")]
    name: String,
    /// Little-endian 128-bit integers. A double is stored as its bit pattern.
    #[prost(bytes = "vec", repeated, tag = "2")]
    numbers: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = "3")]
    operands: Vec<Term>,
}

impl Term {
    fn new(name: &str, numbers: &[i128], operands: &[Expr]) -> Self {
        let numbers = numbers
            .iter()
            .map(|number| number.to_le_bytes().to_vec())
            .collect();
        Self {
            name: name.to_owned(),
            numbers,
            operands: operands.iter().map(Self::of_expr).collect(),
        }
    }

    pub(super) fn of(measure: &Measure) -> Self {
        let of = |name, expr| Self::new(name, &[], std::slice::from_ref(expr));
        match measure {
            Measure::Rows => Self::new("rows", &[], &[]),
            Measure::Count(expr) => of("count", expr),
            Measure::Sum(expr) => of("sum", expr),
            Measure::Min(expr) => of("min", expr),
            Measure::Max(expr) => of("max", expr),
        }
    }

    fn of_expr(expr: &Expr) -> Self {
        match expr {
            // No plan for a cluster has one, and a worker would refuse it.
            Expr::Choice(..) => Self::new("choice", &[], &[]),
            Expr::Column(column) => Self::new("column", &[*column as i128], &[]),
            Expr::Integer(number) => Self::new("integer", &[*number], &[]),
            Expr::Float(number) => Self::new("float", &[number.to_bits().into()], &[]),
            Expr::Exact(operator, of, (least, most)) => {
                Self::new("exact", &[*operator as i128, *least, *most], &**of)
            }
            Expr::Inexact(operator, of) => Self::new("inexact", &[*operator as i128], &**of),
            Expr::ToFloat(of, divisor) => Self::new(
                "to_float",
                &[divisor.to_bits().into()],
                std::slice::from_ref(of),
            ),
        }
    }

    pub(super) fn measure(&self) -> Option<Measure> {
        let operand = || self.operands.first()?.expr();
        Some(match &self.name[..] {
            "rows" => Measure::Rows,
            "count" => Measure::Count(operand()?),
            "sum" => Measure::Sum(operand()?),
            "min" => Measure::Min(operand()?),
            "max" => Measure::Max(operand()?),
            _ => return None,
        })
    }

    fn expr(&self) -> Option<Expr> {
        let number = |index: usize| {
            Some(i128::from_le_bytes(
                self.numbers.get(index)?[..].try_into().ok()?,
            ))
        };
        let operand = |index: usize| self.operands.get(index)?.expr();
        let float = || Some(f64::from_bits(number(0)?.try_into().ok()?));
        let operator = || {
            OPERATORS
                .into_iter()
                .find(|operator| Some(*operator as i128) == number(0))
        };
        let pair = || Some(Box::new([operand(0)?, operand(1)?]));
        Some(match &self.name[..] {
            "column" => Expr::Column(number(0)?.try_into().ok()?),
            "integer" => Expr::Integer(number(0)?),
            "float" => Expr::Float(float()?),
            "exact" => Expr::Exact(operator()?, pair()?, (number(1)?, number(2)?)),
            "inexact" => Expr::Inexact(operator()?, pair()?),
            "to_float" => Expr::ToFloat(Box::new(operand(0)?), float()?),
            _ => return None,
        })
    }
}
