//! Finds the parts of an expression that statistics and encoded blocks can answer.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    Literal, NotExpr,
};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use pennon_format::TableSchema;
use pennon_scan::{Comparison, Key, Like, Order, Predicate, Set};

type Expr = Arc<dyn PhysicalExpr>;

pub(super) struct Translator<'a> {
    pub(super) table: &'a TableSchema,
    /// The table's column that one of the expression's is.
    pub(super) position: &'a dyn Fn(usize) -> Option<usize>,
    /// Stands in for a part that has no translation.
    pub(super) otherwise: &'a dyn Fn(&Expr, bool) -> Predicate,
}

/// An orderable column of the table, perhaps with its floats made canonical.
struct Operand {
    column: usize,
    order: Order,
    is_canonical: bool,
}

impl Operand {
    /// Passes the values that are in the set, or those that are not.
    fn test(&self, set: Set, inside: bool, nulls_pass: bool) -> Predicate {
        let set = if self.is_canonical {
            set.of_canonical(self.order)
        } else {
            set
        };
        Predicate::within(
            self.column,
            self.order,
            if inside { set } else { set.complement() },
            nulls_pass,
        )
    }
}

/// Whether a cast cannot fail, and leaves each value's key as it is.
fn keeps_keys(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let limits = |data_type| Order::of(data_type).map_or((0, 0), Order::limits);
    match (from, to) {
        _ if from.is_integer() && to.is_integer() => {
            limits(to).0 <= limits(from).0 && limits(from).1 <= limits(to).1
        }
        (Decimal128(digits, scale), Decimal128(new_digits, new_scale)) => {
            scale == new_scale && digits <= new_digits
        }
        (_, Decimal128(20.., 0)) => from.is_integer(),
        (Utf8 | LargeUtf8, Utf8 | LargeUtf8 | Utf8View)
        | (Binary | LargeBinary | FixedSizeBinary(_), Binary | LargeBinary) => true,
        _ => from == to,
    }
}

/// The input column whose keys are the expression's.
pub(crate) fn stored_column(
    expr: &Expr,
    type_of: &dyn Fn(usize) -> Option<DataType>,
) -> Option<usize> {
    match expr.downcast_ref::<CastExpr>() {
        Some(cast) => {
            let column = cast.expr().downcast_ref::<Column>()?.index();
            keeps_keys(&type_of(column)?, cast.cast_type()).then_some(column)
        }
        None => expr.downcast_ref().map(Column::index),
    }
}

fn literal(expr: &Expr) -> Option<&ScalarValue> {
    expr.downcast_ref().map(Literal::value)
}

/// The keys of constants that an operand is compared with.
fn keys(values: ArrayRef, operand: &Operand) -> Option<Vec<Option<Key>>> {
    let values = match values.data_type() {
        DataType::Utf8View | DataType::BinaryView => {
            arrow::compute::cast(&values, &DataType::LargeBinary).ok()?
        }
        _ => values,
    };
    let order = Order::of(values.data_type())?;
    let is_integer = |order| matches!(order, Order::Signed(_) | Order::Unsigned(_));
    (order == operand.order || is_integer(order) && is_integer(operand.order))
        .then(|| order.keys(&values).ok())?
}

impl Translator<'_> {
    /// The rows for which the expression is `wanted`. Those for which it is NULL never pass.
    pub(super) fn translate(&self, expr: &Expr, wanted: bool) -> Predicate {
        if let Some(not) = expr.downcast_ref::<NotExpr>() {
            return self.translate(not.arg(), !wanted);
        }
        match expr.downcast_ref::<BinaryExpr>().map(BinaryExpr::op) {
            Some(operator @ (Operator::And | Operator::Or)) => {
                let (mut terms, mut pending) = (Vec::new(), vec![expr]);
                while let Some(next) = pending.pop() {
                    match next
                        .downcast_ref::<BinaryExpr>()
                        .filter(|binary| binary.op() == operator)
                    {
                        Some(binary) => pending.extend([binary.right(), binary.left()]),
                        None => terms.push(self.translate(next, wanted)),
                    }
                }
                if (*operator == Operator::And) == wanted {
                    Predicate::all(terms)
                } else {
                    Predicate::any(terms)
                }
            }
            _ => self
                .leaf(expr, wanted)
                .unwrap_or_else(|| (self.otherwise)(expr, wanted)),
        }
    }

    /// A partitioned join gives each partition's filter as a branch. A row that passes has passed one of them.
    pub(super) fn any_branch(&self, expr: &Expr) -> Option<Predicate> {
        let case = expr.downcast_ref::<CaseExpr>()?;
        let branches = case
            .when_then_expr()
            .iter()
            .map(|(_, then)| then)
            .chain(case.else_expr());
        Some(Predicate::any(
            branches.map(|branch| self.translate(branch, true)),
        ))
    }

    fn operand(&self, expr: &Expr) -> Option<Operand> {
        let call = expr
            .downcast_ref::<ScalarFunctionExpr>()
            .filter(|call| call.name() == pennon_sql::CANONICAL);
        let of_table = |index| self.table.columns.get((self.position)(index)?);
        let type_of = |index| Some(of_table(index)?.field.data_type().clone());
        let index = stored_column(
            call.map_or(Some(expr), |call| call.args().first())?,
            &type_of,
        )?;
        Some(Operand {
            column: (self.position)(index)?,
            order: Order::of_column(of_table(index)?)?,
            is_canonical: call.is_some(),
        })
    }

    fn leaf(&self, expr: &Expr, wanted: bool) -> Option<Predicate> {
        if let Some(ScalarValue::Boolean(value)) = literal(expr) {
            Some(Predicate::constant(*value == Some(wanted)))
        } else if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            self.comparison(binary, wanted)
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            Some(
                self.operand(test.arg())?
                    .test(Set::nothing(), wanted, wanted),
            )
        } else if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
            Some(
                self.operand(test.arg())?
                    .test(Set::everything(), wanted, !wanted),
            )
        } else if let Some(list) = expr.downcast_ref::<InListExpr>() {
            let operand = self.operand(list.expr())?;
            let values = list
                .list()
                .iter()
                .map(|value| literal(value).cloned())
                .collect::<Option<Vec<_>>>()?;
            let (keys, inside) = (
                keys(ScalarValue::iter_to_array(values).ok()?, &operand)?,
                wanted != list.negated(),
            );
            // Beside a NULL, no value is known to be absent from the list.
            let is_never = !inside && keys.contains(&None);
            Some(if is_never {
                Predicate::constant(false)
            } else {
                operand.test(
                    Set::points(keys.into_iter().flatten().collect()),
                    inside,
                    false,
                )
            })
        } else if let Some(like) = expr
            .downcast_ref::<LikeExpr>()
            .filter(|like| !like.case_insensitive())
        {
            let pattern = Like::parse(literal(like.pattern())?.try_as_str()??, Some('\\'))?;
            self.like(like.expr(), pattern, wanted == like.negated())
        } else if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
            let [text, part] = call.args() else {
                return None;
            };
            let part = literal(part)?.try_as_str()??;
            let parts: &[&str] = match call.name() {
                "starts_with" => &[part, ""],
                "ends_with" => &["", part],
                "contains" => &["", part, ""],
                _ => return None,
            };
            self.like(
                text,
                Like::of_parts(parts.iter().map(|part| part.as_bytes().to_vec())),
                !wanted,
            )
        } else {
            Some(
                self.operand(expr)?
                    .test(Set::points(vec![Key::Number(0)]), !wanted, false),
            )
        }
    }

    fn like(&self, text: &Expr, pattern: Like, negated: bool) -> Option<Predicate> {
        let operand = self
            .operand(text)
            .filter(|operand| operand.order == Order::Bytes)?;
        Some(Predicate::like(operand.column, pattern, negated))
    }

    fn comparison(&self, binary: &BinaryExpr, wanted: bool) -> Option<Predicate> {
        let (operand, operator, value) = match literal(binary.right()) {
            Some(value) => (binary.left(), *binary.op(), value),
            None => (binary.right(), binary.op().swap()?, literal(binary.left())?),
        };
        let comparison = match operator {
            Operator::Eq | Operator::IsNotDistinctFrom => Comparison::Equal,
            Operator::NotEq | Operator::IsDistinctFrom => Comparison::NotEqual,
            Operator::Lt => Comparison::Less,
            Operator::LtEq => Comparison::LessOrEqual,
            Operator::Gt => Comparison::Greater,
            Operator::GtEq => Comparison::GreaterOrEqual,
            _ => return None,
        };
        let operand = self.operand(operand)?;
        let is_two_valued = matches!(
            operator,
            Operator::IsDistinctFrom | Operator::IsNotDistinctFrom
        );
        let wants_equal = wanted == (comparison == Comparison::Equal);
        Some(match keys(value.to_array().ok()?, &operand)?.pop()? {
            Some(key) => operand.test(
                Set::comparing(comparison, key),
                wanted,
                is_two_valued && !wants_equal,
            ),
            None if is_two_valued => operand.test(Set::nothing(), wants_equal, wants_equal),
            None => Predicate::constant(false),
        })
    }
}
