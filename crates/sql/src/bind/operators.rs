//! Respells the operators that DataFusion lacks, or plans with another meaning.

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, DataType, DateTimeField, Expr, Interval, Subscript, Value,
};

use super::Binder;
use super::build::{self, call, take};
use super::call::name_of;
use super::macros::has_modifiers;
use crate::functions::{AT_TIME_ZONE, CAST_TO_JSON, EQUALS_ANY, TRY_CAST_TO_JSON};
use crate::planners::CONTAINS;
use crate::syntax::GLOB;

impl Binder<'_> {
    /// Replaces an operator or a macro by what it stands for, before its operands are bound.
    pub(super) fn write_out(&mut self, expr: &mut Expr) -> Result<()> {
        while let Some(meaning) = self.meaning(expr)? {
            *expr = meaning;
        }
        Ok(())
    }

    fn meaning(&mut self, expr: &mut Expr) -> Result<Option<Expr>> {
        let (template, operands): (_, [&Expr; 2]) = match expr {
            // Only the planner knows whether it searches a text or a list.
            Expr::Function(call)
                if name_of(call) == "contains"
                    && !has_modifiers(call)
                    && let Some(&[whole, part]) = build::arguments(call).as_deref() =>
            {
                let [whole, part] = [whole, part].map(|operand| build::enclosed(operand.clone()));
                let test = build::binary(whole, BinaryOperator::Custom(CONTAINS.to_owned()), part);
                return Ok(Some(build::enclosed(test)));
            }
            Expr::Function(call) => return self.expand(call),
            Expr::CompoundFieldAccess { root, access_chain } => {
                return Ok(method_call(root, access_chain));
            }
            Expr::Interval(interval) => return self.computed_interval(interval),
            Expr::Like { .. } | Expr::ILike { .. } => return Ok(with_escape(expr)),
            Expr::SimilarTo {
                negated: false,
                expr,
                pattern,
                ..
            } => ("$1 ~ ('^(?:' || $2 || ')$')", [expr, pattern]),
            Expr::SimilarTo { expr, pattern, .. } => {
                ("$1 !~ ('^(?:' || $2 || ')$')", [expr, pattern])
            }
            Expr::BinaryOp { left, op, right } => match op {
                BinaryOperator::BitwiseXor => ("power(CAST($1 AS DOUBLE), $2)", [left, right]),
                BinaryOperator::PGOverlap => ("array_has_any($1, $2)", [left, right]),
                BinaryOperator::PGStartsWith => ("starts_with($1, $2)", [left, right]),
                BinaryOperator::Custom(name) if name == GLOB => {
                    ("$1 ~ glob_pattern($2)", [left, right])
                }
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        self.fill_text(template, &operands).map(Some)
    }

    /// `INTERVAL (n) DAY`. Only seconds and milliseconds keep a fraction.
    fn computed_interval(&mut self, interval: &Interval) -> Result<Option<Expr>> {
        use DateTimeField::*;
        let mut amount = interval.value.as_ref();
        while let Expr::UnaryOp { expr, .. } = amount {
            amount = expr;
        }
        let (Some(unit), false) = (&interval.leading_field, matches!(amount, Expr::Value(_)))
        else {
            return Ok(None);
        };
        let template = match unit {
            Second | Seconds | Millisecond | Milliseconds => format!("INTERVAL 1 {unit} * $1"),
            Quarter => "to_quarters(trunc($1))".to_owned(),
            Custom(_) => return not_impl_err!("an INTERVAL in {unit}"),
            _ => format!("INTERVAL 1 {unit} * CAST(trunc($1) AS BIGINT)"),
        };
        self.fill_text(&template, &[&interval.value]).map(Some)
    }

    /// Respells an operator whose operands are bound.
    pub(super) fn respell(&self, expr: &mut Expr) {
        match expr {
            Expr::BinaryOp {
                op: op @ BinaryOperator::DuckIntegerDivide,
                ..
            } => *op = BinaryOperator::Divide,
            Expr::BinaryOp {
                left,
                op: BinaryOperator::Divide,
                ..
            } if !self.context.divides_integers() => {
                **left = Expr::Function(call("real_operand", vec![take(left)]));
            }
            Expr::AtTimeZone { .. }
            | Expr::AnyOp { .. }
            | Expr::Cast {
                data_type: DataType::JSON,
                ..
            } => respell_as_call(expr),
            _ => {}
        }
    }
}

/// LIKE with an escape other than the backslash, which is the only one that Arrow has.
fn with_escape(test: &mut Expr) -> Option<Expr> {
    let name = if matches!(test, Expr::Like { .. }) {
        "like_escape"
    } else {
        "ilike_escape"
    };
    let (Expr::Like {
        negated,
        expr,
        pattern,
        escape_char,
        ..
    }
    | Expr::ILike {
        negated,
        expr,
        pattern,
        escape_char,
        ..
    }) = test
    else {
        return None;
    };
    let escape =
        escape_char.take_if(|escape| escape.value != Value::SingleQuotedString("\\".to_owned()))?;
    let name = if *negated {
        format!("not_{name}")
    } else {
        name.to_owned()
    };
    Some(Expr::Function(call(
        &name,
        vec![take(expr), take(pattern), Expr::Value(escape)],
    )))
}

/// Gives slices both their ends, and turns the last `.f(x)` of a chain into `f(receiver, x)`.
fn method_call(root: &mut Expr, chain: &mut Vec<AccessExpr>) -> Option<Expr> {
    for step in chain.iter_mut() {
        if let AccessExpr::Subscript(Subscript::Slice {
            lower_bound,
            upper_bound,
            ..
        }) = step
        {
            lower_bound.get_or_insert_with(|| build::number(1));
            upper_bound.get_or_insert_with(|| Expr::value(Value::Number("-1".to_owned(), false)));
        }
    }
    let last = chain
        .iter()
        .rposition(|step| matches!(step, AccessExpr::Dot(Expr::Function(_))))?;
    let rest = chain.split_off(last + 1);
    let Some(AccessExpr::Dot(Expr::Function(mut method))) = chain.pop() else {
        return None;
    };
    // The parser gives `.a.f()` as a call of `a.f`.
    let fields = method.name.0.drain(..method.name.0.len().saturating_sub(1));
    let fields = fields.filter_map(|field| field.as_ident().cloned());
    chain.extend(fields.map(|field| AccessExpr::Dot(Expr::Identifier(field))));
    build::prepend_argument(
        &mut method,
        build::accessed(take(root), std::mem::take(chain)),
    );
    Some(build::accessed(Expr::Function(method), rest))
}

fn respell_as_call(expr: &mut Expr) {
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
                    build::not(none)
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
