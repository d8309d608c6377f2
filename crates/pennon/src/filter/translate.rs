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
use pennon_scan::{Comparison, ExactType, Key, Like, Operand, Order, Predicate};

type Expr = Arc<dyn PhysicalExpr>;

pub(super) struct Translator<'a> {
    pub(super) table: &'a TableSchema,
    /// Maps a column index of the expression to a position in the table's schema.
    pub(super) position: &'a dyn Fn(usize) -> Option<usize>,
    /// Makes the predicate for a part that can't be translated, given the truth value wanted.
    pub(super) otherwise: &'a dyn Fn(&Expr, bool) -> Predicate,
}

/// Whether a cast cannot fail, and leaves each value's key as it is.
pub(super) fn keeps_keys(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let integer = |data_type| Order::of(data_type).map(ExactType::integer);
    match (from, to) {
        _ if from.is_integer() && to.is_integer() => integer(from)
            .zip(integer(to))
            .is_some_and(|(from, to)| from.widening(to).is_some()),
        (Decimal128(digits, scale), Decimal128(new_digits, new_scale)) => {
            scale == new_scale && digits <= new_digits
        }
        (_, Decimal128(20.., 0)) => from.is_integer(),
        (Utf8 | LargeUtf8, Utf8 | LargeUtf8 | Utf8View)
        | (Binary | LargeBinary | FixedSizeBinary(_), Binary | LargeBinary) => true,
        _ => from == to,
    }
}

/// The index of the input column that `expr` reads, bare or under a cast that keeps its keys.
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

pub(super) fn literal(expr: &Expr) -> Option<&ScalarValue> {
    expr.downcast_ref().map(Literal::value)
}

/// Converts constants to keys, or `None` if they can't be compared with the operand.
pub(super) fn keys(values: ArrayRef, operand: Operand) -> Option<Vec<Option<Key>>> {
    let values = match values.data_type() {
        DataType::Utf8View | DataType::BinaryView => {
            arrow::compute::cast(&values, &DataType::LargeBinary).ok()?
        }
        _ => values,
    };
    let order = Order::of(values.data_type())?;
    let is_integer = |order| matches!(order, Order::Signed(_) | Order::Unsigned(_));
    let is_comparable =
        order == operand.order() || is_integer(order) && is_integer(operand.order());
    if is_comparable {
        order.keys(&values).ok()
    } else {
        None
    }
}

impl Translator<'_> {
    /// A predicate for the rows where `expr` equals `wanted`. Rows where it is NULL never pass.
    pub(super) fn translate(&self, expr: &Expr, wanted: bool) -> Predicate {
        if let Some(not) = expr.downcast_ref::<NotExpr>() {
            return self.translate(not.arg(), !wanted);
        }
        match expr.downcast_ref::<BinaryExpr>().map(BinaryExpr::op) {
            Some(operator @ (Operator::And | Operator::Or)) => {
                // A long chain is walked without recursion, which could overflow the stack.
                let mut terms = Vec::new();
                let mut pending = vec![expr];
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

    /// Translates a CASE as the OR of its branches. A partitioned join's filter is such a CASE,
    /// with a branch for each partition.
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

    /// An orderable column of the table, perhaps inside the call that makes its floats canonical.
    fn operand(&self, expr: &Expr) -> Option<Operand> {
        let canonical = expr
            .downcast_ref::<ScalarFunctionExpr>()
            .filter(|call| call.name() == pennon_sql::CANONICAL);
        let inner = match canonical {
            Some(call) => call.args().first()?,
            None => expr,
        };
        let table_column = |index| self.table.get((self.position)(index)?);
        let type_of = |index| Some(table_column(index)?.field.data_type().clone());
        let index = stored_column(inner, &type_of)?;
        let order = Order::of_column(table_column(index)?)?;
        let operand = Operand::new((self.position)(index)?, order);
        Some(if canonical.is_some() {
            operand.canonical()
        } else {
            operand
        })
    }

    fn leaf(&self, expr: &Expr, wanted: bool) -> Option<Predicate> {
        if let Some(ScalarValue::Boolean(value)) = literal(expr) {
            Some(Predicate::constant(*value == Some(wanted)))
        } else if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            self.comparison(binary, wanted)
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            Some(self.operand(test.arg())?.is_null(wanted))
        } else if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
            Some(self.operand(test.arg())?.is_null(!wanted))
        } else if let Some(list) = expr.downcast_ref::<InListExpr>() {
            self.in_list(list, wanted)
        } else if let Some(like) = expr
            .downcast_ref::<LikeExpr>()
            .filter(|like| !like.case_insensitive())
        {
            let pattern = Like::parse(literal(like.pattern())?.try_as_str()??, Some('\\'))?;
            self.like(like.expr(), pattern, wanted == like.negated())
        } else if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
            self.text_function(call, wanted)
                .or_else(|| self.list_function(call, wanted))
        } else {
            // A boolean column on its own.
            Some(
                self.operand(expr)?
                    .compare(Comparison::NotEqual, Key::Number(0), wanted),
            )
        }
    }

    fn in_list(&self, list: &InListExpr, wanted: bool) -> Option<Predicate> {
        let operand = self.operand(list.expr())?;
        let values = list
            .list()
            .iter()
            .map(|value| literal(value).cloned())
            .collect::<Option<Vec<_>>>()?;
        let constants = keys(ScalarValue::iter_to_array(values).ok()?, operand)?;
        Some(operand.is_in(constants, wanted != list.negated()))
    }

    fn text_function(&self, call: &ScalarFunctionExpr, wanted: bool) -> Option<Predicate> {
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
        let pattern = Like::of_parts(parts.iter().map(|part| part.as_bytes().to_vec()));
        self.like(text, pattern, !wanted)
    }

    fn like(&self, text: &Expr, pattern: Like, negated: bool) -> Option<Predicate> {
        let operand = self
            .operand(text)
            .filter(|operand| operand.order() == Order::Bytes)?;
        Some(Predicate::like(operand.column(), pattern, negated))
    }

    fn comparison(&self, binary: &BinaryExpr, wanted: bool) -> Option<Predicate> {
        let (column, operator, value) = match literal(binary.right()) {
            Some(value) => (binary.left(), *binary.op(), value),
            None => (binary.right(), binary.op().swap()?, literal(binary.left())?),
        };
        let operand = self.operand(column)?;
        let constant = || keys(value.to_array().ok()?, operand)?.pop();
        let comparison = match operator {
            Operator::IsDistinctFrom => return Some(operand.is_distinct_from(constant()?, wanted)),
            Operator::IsNotDistinctFrom => {
                return Some(operand.is_distinct_from(constant()?, !wanted));
            }
            Operator::Eq => Comparison::Equal,
            Operator::NotEq => Comparison::NotEqual,
            Operator::Lt => Comparison::Less,
            Operator::LtEq => Comparison::LessOrEqual,
            Operator::Gt => Comparison::Greater,
            Operator::GtEq => Comparison::GreaterOrEqual,
            _ => return None,
        };
        Some(match constant()? {
            Some(constant) => operand.compare(comparison, constant, wanted),
            // A comparison with NULL is neither true nor false.
            None => Predicate::constant(false),
        })
    }
}
