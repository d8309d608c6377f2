//! DuckDB's conditions as the scan's predicates, where those give exactly DuckDB's answer.

use pennon_format::Result;
use pennon_scan::{Comparison, Key, Like, Order, Predicate, Set};

use crate::host::{Expression, Node, Value};
use crate::table::Table;
use crate::types::SqlType;

const DEEPEST: usize = 64;

/// Leaves the function with `Ok(None)` if there is no value.
macro_rules! need {
    ($option:expr) => {
        match $option {
            Some(value) => value,
            None => return Ok(None),
        }
    };
}
pub(crate) use need;

/// A column as a condition sees it: of this type, and with its stored numbers multiplied by a factor.
#[derive(Clone, Copy)]
struct Operand {
    column: usize,
    order: Order,
    seen_as: SqlType,
    factor: i128,
}

impl Operand {
    fn of(table: &Table, column: usize) -> Option<Self> {
        let (seen_as, factor) = table.columns.get(column)?.known?;
        Some(Self {
            column,
            order: Order::of_column(&table.schema.columns[column])?,
            seen_as,
            factor,
        })
    }

    fn key(self, value: &Value) -> Result<Key> {
        Ok(self.order.canonical(value.key(self.seen_as)?))
    }

    /// The stored values `x` for which `x comparison key` holds.
    fn comparing(self, comparison: Comparison, key: Key) -> Set {
        use Comparison::*;
        let (Key::Number(number), 2..) = (&key, self.factor) else {
            return Set::comparing(comparison, key);
        };
        let floor = Key::Number(number.div_euclid(self.factor));
        match comparison {
            _ if number % self.factor == 0 => Set::comparing(comparison, floor),
            Equal => Set::nothing(),
            NotEqual => Set::everything(),
            Less | LessOrEqual => Set::comparing(LessOrEqual, floor),
            Greater | GreaterOrEqual => Set::comparing(Greater, floor),
        }
    }

    fn within(self, set: Set, nulls_pass: bool) -> Predicate {
        Predicate::within(
            self.column,
            self.order,
            set.of_canonical(self.order),
            nulls_pass,
        )
    }
}

pub struct Translator<'a> {
    pub table: &'a Table,
    /// The table's column that a reference stands for.
    pub column_of: &'a dyn Fn(usize) -> Result<usize>,
    /// Whether DuckDB tests the rows again, so that a predicate may let too many through.
    pub rechecked: bool,
}

impl Translator<'_> {
    /// `None` if the condition must stay with DuckDB.
    pub fn predicate(&self, condition: Expression) -> Result<Option<Predicate>> {
        self.rows_where(condition, true, 0)
    }

    /// The rows for which the condition is `truth`, and so not NULL.
    fn rows_where(
        &self,
        condition: Expression,
        truth: bool,
        depth: usize,
    ) -> Result<Option<Predicate>> {
        if depth > DEEPEST {
            return Ok(None);
        }
        let wanted = |set: Set, negated: bool| {
            if truth != negated {
                set
            } else {
                set.complement()
            }
        };
        Ok(Some(match condition.node()? {
            Node::Not(inner) => return self.rows_where(inner, !truth, depth + 1),
            Node::Junction { all, terms } => {
                let terms = terms
                    .into_iter()
                    .map(|term| self.rows_where(term, truth, depth + 1));
                let terms = need!(terms.collect::<Result<Option<Vec<_>>>>()?);
                if all == truth {
                    Predicate::all(terms)
                } else {
                    Predicate::any(terms)
                }
            }
            Node::Column(_) => need!(self.operand(condition)?)
                .within(Set::points(vec![Key::Number(truth.into())]), false),
            Node::IsNull { negated, of } => {
                need!(self.operand(of)?).within(wanted(Set::nothing(), negated), truth != negated)
            }
            Node::Compare(comparison, sides) => {
                let (operand, key, flipped) = need!(self.sides(sides)?);
                let comparison = if flipped {
                    mirror(comparison)
                } else {
                    comparison
                };
                operand.within(
                    wanted(operand.comparing(comparison, need!(key)), false),
                    false,
                )
            }
            Node::Distinct { negated, of } => {
                let (operand, key, _) = need!(self.sides(of)?);
                let nulls_differ = key.is_some();
                let different = key.map_or_else(Set::everything, |key| {
                    operand.comparing(Comparison::NotEqual, key)
                });
                operand.within(
                    wanted(different, negated),
                    nulls_differ == (truth != negated),
                )
            }
            // The C API does not tell whether the bounds are included.
            Node::Between([of, low, high]) if truth && self.rechecked => {
                let operand = need!(self.operand(of)?);
                let low = operand.comparing(
                    Comparison::GreaterOrEqual,
                    need!(need!(constant(operand, low)?)),
                );
                let high = operand.comparing(
                    Comparison::LessOrEqual,
                    need!(need!(constant(operand, high)?)),
                );
                operand.within(Set::intersection(vec![low, high]), false)
            }
            Node::In { negated, of, list } => {
                let operand = need!(self.operand(of)?);
                let keys = need!(
                    list.into_iter()
                        .map(|item| constant(operand, item))
                        .collect::<Result<Option<Vec<_>>>>()?
                );
                if truth == negated && keys.contains(&None) {
                    return Ok(Some(Predicate::constant(false)));
                }
                let points = keys
                    .into_iter()
                    .flatten()
                    .map(|key| operand.comparing(Comparison::Equal, key));
                operand.within(wanted(Set::union(points.collect()), negated), false)
            }
            Node::Function(name, arguments) => return self.matching(&name, &arguments, truth),
            _ => return Ok(None),
        }))
    }

    fn matching(
        &self,
        function: &str,
        arguments: &[Expression],
        truth: bool,
    ) -> Result<Option<Predicate>> {
        let &[text, pattern] = arguments else {
            return Ok(None);
        };
        let operand = need!(
            self.operand(text)?
                .filter(|operand| operand.seen_as == SqlType::Text)
        );
        let Some(Some(Key::Bytes(pattern))) = constant(operand, pattern)? else {
            return Ok(None);
        };
        let like = match function {
            // DuckDB's LIKE has no escape unless it is given one.
            "~~" | "!~~" => need!(
                str::from_utf8(&pattern)
                    .ok()
                    .and_then(|pattern| Like::parse(pattern, None))
            ),
            "prefix" | "starts_with" | "^@" => Like::of_parts([pattern.into(), vec![]].into_iter()),
            "suffix" | "ends_with" => Like::of_parts([vec![], pattern.into()].into_iter()),
            "contains" => Like::of_parts([vec![], pattern.into(), vec![]].into_iter()),
            _ => return Ok(None),
        };
        Ok(Some(Predicate::like(
            operand.column,
            like,
            truth == (function == "!~~"),
        )))
    }

    /// A column, a constant, and whether the constant came first.
    fn sides(
        &self,
        [left, right]: [Expression; 2],
    ) -> Result<Option<(Operand, Option<Key>, bool)>> {
        let (operand, other, flipped) = match self.operand(left)? {
            Some(operand) => (operand, right, false),
            None => (need!(self.operand(right)?), left, true),
        };
        Ok(constant(operand, other)?.map(|key| (operand, key, flipped)))
    }

    fn operand(&self, expression: Expression) -> Result<Option<Operand>> {
        let (inner, cast) = match expression.node()? {
            Node::Cast(inner) => (inner.node()?, Some(need!(expression.known_type()?))),
            other => (other, None),
        };
        let Node::Column(reference) = inner else {
            return Ok(None);
        };
        let operand = need!(Operand::of(self.table, (self.column_of)(reference)?));
        let Some(seen_as) = cast else {
            return Ok(Some(operand));
        };
        Ok(operand.seen_as.widening(seen_as).map(|factor| Operand {
            seen_as,
            factor,
            ..operand
        }))
    }
}

/// A constant of the operand's type, which may be NULL.
fn constant(operand: Operand, expression: Expression) -> Result<Option<Option<Key>>> {
    match expression.node()? {
        Node::Constant(None) => Ok(Some(None)),
        Node::Constant(Some(value)) if expression.known_type()? == Some(operand.seen_as) => {
            // No key lies above the greatest HUGEINT.
            Ok(Some(operand.key(&value)?)
                .filter(|key| *key != Key::Number(i128::MAX))
                .map(Some))
        }
        _ => Ok(None),
    }
}

fn mirror(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::Greater,
        Comparison::LessOrEqual => Comparison::GreaterOrEqual,
        Comparison::Greater => Comparison::Less,
        Comparison::GreaterOrEqual => Comparison::LessOrEqual,
        symmetric => symmetric,
    }
}
