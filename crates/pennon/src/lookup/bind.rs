//! Puts values in place of a lookup's placeholders, wherever no rule of the dialect could give the
//! comparison another meaning: each value must be exactly one of its column's type.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, Like, Operator, binary_expr, lit};
use pennon_format::{Column, TableSchema};

pub(super) struct Binder<'a> {
    pub(super) schema: &'a TableSchema,
    pub(super) values: &'a [ScalarValue],
}

fn is_text(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8 | DataType::LargeUtf8)
}

impl Binder<'_> {
    fn constant(&self, expr: &Expr) -> Option<ScalarValue> {
        match expr {
            Expr::Literal(value, _) => Some(value.clone()),
            Expr::Placeholder(placeholder) => {
                let number: usize = placeholder.id.strip_prefix('$')?.parse().ok()?;
                self.values.get(number.checked_sub(1)?).cloned()
            }
            Expr::Negative(inner) => match self.constant(inner)? {
                ScalarValue::Int64(Some(number)) => number.checked_neg().map(ScalarValue::from),
                _ => None,
            },
            _ => None,
        }
    }

    /// A constant as a value of some type. `None` unless that takes no rounding and no parsing.
    pub(super) fn value(&self, expr: &Expr, to: &DataType) -> Option<ScalarValue> {
        let value = self.constant(expr).filter(|value| !value.is_null())?;
        let from = value.data_type();
        let is_exact = from.is_integer() && to.is_integer()
            || is_text(&from) && is_text(to)
            || from == DataType::Boolean && from == *to;
        // The cast fails if an integer is out of range.
        is_exact.then(|| value.cast_to(to).ok())?
    }

    fn column(&self, expr: &Expr) -> Option<&Column> {
        let position = self.schema.position(&expr.try_as_col()?.name)?;
        Some(&self.schema.columns[position])
    }

    /// A constant that a flat column is compared with.
    fn operand(&self, column: &Expr, constant: &Expr) -> Option<Expr> {
        let column = self.column(column).filter(|column| column.is_flat())?;
        self.value(constant, column.field.data_type()).map(lit)
    }

    /// `None` unless the condition is made of plain comparisons, and the values fit them.
    pub(super) fn condition(&self, expr: &Expr) -> Option<Expr> {
        Some(match expr {
            Expr::Not(inner) => Expr::Not(Box::new(self.condition(inner)?)),
            Expr::BinaryExpr(binary) => self.binary(binary)?,
            Expr::IsNull(column) | Expr::IsNotNull(column) if self.column(column)?.is_flat() => {
                expr.clone()
            }
            Expr::Column(_) if *self.column(expr)?.field.data_type() == DataType::Boolean => {
                expr.clone()
            }
            Expr::InList(list) => {
                let items = list.list.iter().map(|item| self.operand(&list.expr, item));
                (*list.expr)
                    .clone()
                    .in_list(items.collect::<Option<_>>()?, list.negated)
            }
            Expr::Between(Between {
                expr,
                negated,
                low,
                high,
            }) => {
                let above = (**expr).clone().gt_eq(self.operand(expr, low)?);
                let within = above.and((**expr).clone().lt_eq(self.operand(expr, high)?));
                if *negated {
                    Expr::Not(Box::new(within))
                } else {
                    within
                }
            }
            Expr::Like(like) if like.escape_char.is_none() && !like.case_insensitive => {
                let pattern = self.operand(&like.expr, &like.pattern)?;
                pattern.as_literal()?.try_as_str()?;
                Expr::Like(Like {
                    pattern: Box::new(pattern),
                    ..like.clone()
                })
            }
            Expr::ScalarFunction(call) if call.name() == "array_has" => {
                let [list, label] = &call.args[..] else {
                    return None;
                };
                let label = lit(self.value(label, self.column(list)?.flat_items()?)?);
                Expr::ScalarFunction(ScalarFunction::new_udf(
                    call.func.clone(),
                    vec![list.clone(), label],
                ))
            }
            _ => return None,
        })
    }

    fn binary(&self, BinaryExpr { left, op, right }: &BinaryExpr) -> Option<Expr> {
        use Operator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
        let (left, right) = match op {
            And | Or => (self.condition(left)?, self.condition(right)?),
            Eq | NotEq | Lt | LtEq | Gt | GtEq => match self.operand(left, right) {
                Some(constant) => ((**left).clone(), constant),
                None => (self.operand(right, left)?, (**right).clone()),
            },
            _ => return None,
        };
        Some(binary_expr(left, *op, right))
    }
}
