//! DuckDB's conditions as the scan's predicates, where those give exactly DuckDB's answer.

use pennon_format::Result;
use pennon_scan::{Comparison, Key, Like, Operand, Order, Predicate, Set};

use crate::host::{Expression, Node};
use crate::table::Table;
use crate::types::{Mapping, SqlType};

/// A deeper expression stays with DuckDB, since translation recurses.
pub const MAX_DEPTH: usize = 64;

/// `?` for an `Option`, in a function that returns `Result<Option<_>>`.
macro_rules! need {
    ($option:expr) => {
        match $option {
            Some(value) => value,
            None => return Ok(None),
        }
    };
}
pub(crate) use need;

/// A constant's key, or `None` for NULL.
type Constant = Option<Key>;

/// A column, perhaps under a cast, with the type that the condition sees.
#[derive(Clone, Copy)]
struct TypedOperand {
    operand: Operand,
    sql_type: SqlType,
}

impl TypedOperand {
    /// `None` unless the expression is a constant that the column can be compared with.
    fn constant(self, expression: Expression) -> Result<Option<Constant>> {
        match expression.node()? {
            Node::Constant(None) => Ok(Some(None)),
            Node::Constant(Some(value)) if expression.sql_type()? == Some(self.sql_type) => {
                let key = self.operand.order().canonical(value.key(self.sql_type)?);
                // A set ends a range at the key above its last, and the greatest HUGEINT has none.
                Ok((key != Key::Number(i128::MAX)).then_some(Some(key)))
            }
            _ => Ok(None),
        }
    }
}

/// The two sides of a comparison.
struct Sides {
    operand: Operand,
    constant: Constant,
    constant_is_first: bool,
}

pub struct Translator<'a> {
    pub table: &'a Table,
    /// Maps a column reference to a position in the table's schema.
    pub position: &'a dyn Fn(usize) -> Result<usize>,
    /// Whether DuckDB tests the rows again, so that a predicate may let too many through.
    pub is_rechecked: bool,
}

impl Translator<'_> {
    /// `None` if the condition must stay with DuckDB.
    pub fn predicate(&self, condition: Expression) -> Result<Option<Predicate>> {
        self.translate(condition, true, 0)
    }

    /// The rows for which the condition is `wanted`. Those for which it is NULL never pass.
    fn translate(
        &self,
        condition: Expression,
        wanted: bool,
        depth: usize,
    ) -> Result<Option<Predicate>> {
        if depth > MAX_DEPTH {
            return Ok(None);
        }
        Ok(Some(match condition.node()? {
            Node::Not(input) => return self.translate(input, !wanted, depth + 1),
            Node::Conjunction { is_and, terms } => {
                let terms = terms
                    .into_iter()
                    .map(|term| self.translate(term, wanted, depth + 1));
                let terms = need!(terms.collect::<Result<Option<Vec<_>>>>()?);
                if is_and == wanted {
                    Predicate::all(terms)
                } else {
                    Predicate::any(terms)
                }
            }
            Node::Column(_) => {
                let boolean = need!(self.operand(condition)?).operand;
                boolean.compare(Comparison::Equal, Key::Number(wanted.into()), true)
            }
            Node::IsNull { negated, input } => need!(self.operand(input)?)
                .operand
                .is_null(wanted != negated),
            Node::Compare(comparison, sides) => {
                let sides = need!(self.sides(sides)?);
                let comparison = if sides.constant_is_first {
                    mirror(comparison)
                } else {
                    comparison
                };
                sides
                    .operand
                    .compare(comparison, need!(sides.constant), wanted)
            }
            Node::IsDistinct { negated, sides } => {
                let sides = need!(self.sides(sides)?);
                sides
                    .operand
                    .is_distinct_from(sides.constant, wanted != negated)
            }
            // The C API does not tell whether the bounds are included, so this may pass too many
            // rows.
            Node::Between([input, low, high]) if wanted && self.is_rechecked => {
                let input = need!(self.operand(input)?);
                let low = need!(input.constant(low)?.flatten());
                let high = need!(input.constant(high)?.flatten());
                Predicate::all([
                    input.operand.compare(Comparison::GreaterOrEqual, low, true),
                    input.operand.compare(Comparison::LessOrEqual, high, true),
                ])
            }
            Node::In {
                negated,
                input,
                list,
            } => {
                let input = need!(self.operand(input)?);
                let constants = list.into_iter().map(|item| input.constant(item));
                let constants = need!(constants.collect::<Result<Option<Vec<_>>>>()?);
                input.operand.is_in(constants, wanted != negated)
            }
            Node::Function(name, arguments) => {
                let has_label = self.list_function(&name, &arguments, wanted)?;
                need!(has_label.map_or_else(
                    || self.text_function(&name, &arguments, wanted),
                    |found| Ok(Some(found))
                )?)
            }
            _ => return Ok(None),
        }))
    }

    /// A search of a column of lists for a constant of its items' own type.
    fn list_function(
        &self,
        name: &str,
        arguments: &[Expression],
        wanted: bool,
    ) -> Result<Option<Predicate>> {
        const NAMES: [&str; 5] = [
            "list_contains",
            "list_has",
            "array_contains",
            "array_has",
            "contains",
        ];
        let (&[list, label], true) = (arguments, NAMES.contains(&name)) else {
            return Ok(None);
        };
        let Node::Column(reference) = list.node()? else {
            return Ok(None);
        };
        let column = (self.position)(reference)?;
        let items = need!(need!(self.table.schema.columns.get(column)).flat_items());
        let mapping = need!(Mapping::of(items).filter(|mapping| mapping.factor == 1));
        let order = need!(Order::of(items).filter(|order| !matches!(order, Order::Float(_))));
        let item = TypedOperand {
            operand: Operand::new(column, order),
            sql_type: mapping.sql_type,
        };
        let labels = Set::points(vec![need!(item.constant(label)?.flatten())]);
        Ok(Some(Predicate::any_item(column, order, labels, !wanted)))
    }

    fn text_function(
        &self,
        name: &str,
        arguments: &[Expression],
        wanted: bool,
    ) -> Result<Option<Predicate>> {
        let &[input, pattern] = arguments else {
            return Ok(None);
        };
        let input = need!(
            self.operand(input)?
                .filter(|input| input.sql_type == SqlType::Text)
        );
        let Some(Key::Bytes(pattern)) = input.constant(pattern)?.flatten() else {
            return Ok(None);
        };
        let like = match name {
            // LIKE and NOT LIKE, which have no escape character unless they are given one.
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
        let is_not_like = name == "!~~";
        Ok(Some(Predicate::like(
            input.operand.column(),
            like,
            wanted == is_not_like,
        )))
    }

    fn sides(&self, [left, right]: [Expression; 2]) -> Result<Option<Sides>> {
        let (input, other, constant_is_first) = match self.operand(left)? {
            Some(input) => (input, right, false),
            None => (need!(self.operand(right)?), left, true),
        };
        let constant = need!(input.constant(other)?);
        Ok(Some(Sides {
            operand: input.operand,
            constant,
            constant_is_first,
        }))
    }

    /// An orderable column, perhaps under a cast that can neither fail nor round.
    fn operand(&self, expression: Expression) -> Result<Option<TypedOperand>> {
        let (inner, cast_to) = match expression.node()? {
            Node::Cast(inner) => (inner.node()?, Some(need!(expression.sql_type()?))),
            other => (other, None),
        };
        let Node::Column(reference) = inner else {
            return Ok(None);
        };
        let column = (self.position)(reference)?;
        let mapping = need!(
            self.table
                .columns
                .get(column)
                .and_then(|column| column.mapping)
        );
        let order = need!(Order::of_column(&self.table.schema.columns[column]));
        let factor = match cast_to {
            // Only exact types widen, and the factor of their own mapping is 1.
            Some(to) => need!(need!(mapping.sql_type.exact()).widening(need!(to.exact()))),
            None => mapping.factor,
        };
        let operand = Operand::new(column, order).canonical().scaled(factor);
        Ok(Some(TypedOperand {
            operand,
            sql_type: cast_to.unwrap_or(mapping.sql_type),
        }))
    }
}

/// The comparison that holds with its sides swapped.
fn mirror(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::Greater,
        Comparison::LessOrEqual => Comparison::GreaterOrEqual,
        Comparison::Greater => Comparison::Less,
        Comparison::GreaterOrEqual => Comparison::LessOrEqual,
        symmetric => symmetric,
    }
}
