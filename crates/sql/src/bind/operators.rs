//! Respells the operators that DataFusion plans with another meaning.

use datafusion::sql::sqlparser::ast::{BinaryOperator, CastKind, DataType, Expr, UnaryOperator};

use super::build::{call, take};
use crate::functions::{AT_TIME_ZONE, CAST_TO_JSON, EQUALS_ANY, TRY_CAST_TO_JSON};

pub(super) fn respell(expr: &mut Expr) {
    *expr = match take(expr) {
        Expr::AtTimeZone {
            timestamp,
            time_zone,
        } => Expr::Function(call(AT_TIME_ZONE, vec![*timestamp, *time_zone])),
        Expr::AnyOp {
            left,
            compare_op,
            right,
            is_some,
        } if !matches!(*right, Expr::Subquery(_)) => {
            match opposite(&compare_op) {
                Some(BinaryOperator::NotEq) => {
                    Expr::Function(call(EQUALS_ANY, vec![*right, *left]))
                }
                // Over a list, DataFusion's ANY lacks three-valued logic, so use NOT ALL of the
                // opposite.
                Some(compare_op) => {
                    let none = Expr::AllOp {
                        left,
                        compare_op,
                        right,
                    };
                    Expr::UnaryOp {
                        op: UnaryOperator::Not,
                        expr: Box::new(none),
                    }
                }
                None => Expr::AnyOp {
                    left,
                    compare_op,
                    right,
                    is_some,
                },
            }
        }
        Expr::Cast {
            kind,
            expr,
            data_type: DataType::JSON,
            ..
        } => {
            let is_try = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
            let name = if is_try {
                TRY_CAST_TO_JSON
            } else {
                CAST_TO_JSON
            };
            Expr::Function(call(name, vec![*expr]))
        }
        other => other,
    };
}

fn opposite(comparison: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator::*;
    Some(match comparison {
        Eq => NotEq,
        NotEq => Eq,
        Lt => GtEq,
        LtEq => Gt,
        Gt => LtEq,
        GtEq => Lt,
        _ => return None,
    })
}
