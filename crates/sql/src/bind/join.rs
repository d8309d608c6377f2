//! Joins. USING and NATURAL become ON, since DataFusion loses track of a column that was joined on
//! twice.

use std::ops::Range;

use datafusion::common::{Result, internal_err, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, Expr, Join, JoinConstraint, JoinOperator, ObjectName, TableFactor,
    TableWithJoins,
};

use super::scope::{Column, Scope};
use super::{Binder, build};
use crate::functions::AS_OF;
use crate::message::{closest, unknown};

/// The positions in the scope of the relations on each side of a join.
struct Sides {
    left: Range<usize>,
    right: Range<usize>,
}

/// Which side gives a USING column its value.
#[derive(Clone, Copy)]
enum Keeps {
    Left,
    /// Whichever side is not NULL, in a right or full join.
    Either,
    /// The pair is not merged, because a semi or anti join outputs only one side.
    OneSide,
}

impl Binder<'_> {
    /// Binds a join whose left side is the scope's relations from `first` on.
    pub(super) fn join(&mut self, join: &mut Join, first: usize) -> Result<()> {
        use JoinOperator::*;
        let left = first..self.scope.relations.len();
        self.factor(&mut join.relation)?;
        let sides = Sides {
            right: left.end..self.scope.relations.len(),
            left,
        };

        // DataFusion knows these two only with LEFT.
        match &join.join_operator {
            Semi(on) => join.join_operator = LeftSemi(on.clone()),
            Anti(on) => join.join_operator = LeftAnti(on.clone()),
            _ => {}
        }
        // See `syntax::phrases`.
        let is_asof = std::mem::take(&mut join.global);
        let is_outer = matches!(
            join.join_operator,
            Left(_) | LeftOuter(_) | Right(_) | RightOuter(_) | FullOuter(_)
        );
        self.scope.has_outer_join |= is_outer;
        let (constraint, keeps, tested) = match &mut join.join_operator {
            Join(on) | Inner(on) | CrossJoin(on) | Left(on) | LeftOuter(on) => {
                (on, Keeps::Left, 0..0)
            }
            Right(on) | RightOuter(on) | FullOuter(on) => (on, Keeps::Either, 0..0),
            LeftSemi(on) | LeftAnti(on) => (on, Keeps::OneSide, sides.right.clone()),
            RightSemi(on) | RightAnti(on) => (on, Keeps::OneSide, sides.left.clone()),
            _ => return internal_err!("a join was not checked"),
        };
        match constraint {
            JoinConstraint::None | JoinConstraint::Natural if is_asof => {
                return plan_err!("an ASOF join needs ON or USING");
            }
            JoinConstraint::None => {}
            JoinConstraint::On(condition) => {
                let before = std::mem::replace(&mut self.scope.first_visible, first);
                self.expressions(condition)?;
                self.scope.first_visible = before;
            }
            JoinConstraint::Using(names) => {
                let keys = names.iter().map(key_name).collect::<Result<Vec<_>>>()?;
                *constraint = self.scope.join_on(&keys, &sides, keeps)?;
                if let (true, JoinConstraint::On(condition)) = (is_asof, &mut *constraint) {
                    last_key_as_time(condition);
                }
            }
            JoinConstraint::Natural => {
                let keys = self.scope.shared_names(&sides)?;
                *constraint = self.scope.join_on(&keys, &sides, keeps)?;
            }
        }
        if let (true, JoinConstraint::On(condition)) = (is_asof, constraint) {
            *condition = Expr::Function(build::call(AS_OF, vec![build::take(condition)]));
        }
        let tested: Vec<_> = self.scope.visible(tested).map(Column::key).collect();
        self.scope.hidden.extend(tested);
        Ok(())
    }
}

/// Turns `a, b JOIN LATERAL c` into `a CROSS JOIN b JOIN LATERAL c`, since `c` may use only its own
/// join's left side.
pub(super) fn chain_before_lateral(tables: &mut Vec<TableWithJoins>) {
    use JoinOperator::*;
    let is_lateral = |join: &self::Join| {
        matches!(
            join.relation,
            TableFactor::Derived { lateral: true, .. } | TableFactor::UNNEST { .. }
        )
    };
    let keeps_left = |join: &self::Join| {
        !matches!(
            join.join_operator,
            Right(_) | RightOuter(_) | FullOuter(_) | RightSemi(_) | RightAnti(_)
        )
    };
    let Some(last) = tables
        .iter()
        .rposition(|table| table.joins.iter().any(is_lateral))
        .filter(|last| *last > 0)
    else {
        return;
    };
    if !tables[1..=last]
        .iter()
        .flat_map(|table| &table.joins)
        .all(keeps_left)
    {
        return;
    }
    let chained: Vec<_> = tables.drain(1..=last).collect();
    for TableWithJoins { relation, joins } in chained {
        tables[0].joins.push(self::Join {
            relation,
            global: false,
            join_operator: CrossJoin(JoinConstraint::None),
        });
        tables[0].joins.extend(joins);
    }
}

/// In an ASOF join, the last key of USING is the one that need not be equal.
fn last_key_as_time(condition: &mut Expr) {
    match condition {
        Expr::BinaryOp {
            op: BinaryOperator::And,
            right,
            ..
        } => last_key_as_time(right),
        Expr::BinaryOp { op, .. } => *op = BinaryOperator::GtEq,
        _ => {}
    }
}

fn key_name(name: &ObjectName) -> Result<String> {
    match &name.0[..] {
        [part] if let Some(ident) = part.as_ident() => Ok(ident.value.clone()),
        _ => not_impl_err!("USING ({name}); name the column without its table"),
    }
}

impl Scope {
    fn shared_names(&self, sides: &Sides) -> Result<Vec<String>> {
        let mut shared = Vec::new();
        for column in self.visible(sides.right.clone()) {
            if self.find_in(sides.left.clone(), column.name)?.is_some() {
                shared.push(column.name.to_owned());
            }
        }
        Ok(shared)
    }

    /// Builds the ON condition for USING keys, and merges each pair into one column of the scope.
    fn join_on(&mut self, keys: &[String], sides: &Sides, keeps: Keeps) -> Result<JoinConstraint> {
        let mut conditions = Vec::new();
        let mut pairs = Vec::new();
        for key in keys {
            let left = self.key_column(sides.left.clone(), key, "left")?;
            let right = self.key_column(sides.right.clone(), key, "right")?;
            conditions.push(build::binary(
                self.value(left),
                BinaryOperator::Eq,
                self.value(right),
            ));
            let value = match keeps {
                Keeps::Left => self.value(left),
                Keeps::Either => first_not_null(self.value(left), self.value(right)),
                Keeps::OneSide => continue,
            };
            pairs.push((left.key(), right.key(), value));
        }
        for (left, right, value) in pairs {
            self.merged.insert(left, value);
            self.hidden.insert(right);
        }
        Ok(conditions
            .into_iter()
            .reduce(build::and)
            .map_or(JoinConstraint::None, JoinConstraint::On))
    }

    fn key_column(&self, relations: Range<usize>, key: &str, side: &str) -> Result<Column<'_>> {
        let Some(column) = self.find_in(relations.clone(), key)? else {
            let suggestion = closest(key, self.visible(relations).map(|column| column.name));
            return plan_err!(
                "on the {side} side of USING: {}",
                unknown("column", key, suggestion)
            );
        };
        Ok(column)
    }
}

/// `coalesce(left, right)` as one flat CASE. The optimizer would double the operands of a real
/// `coalesce` at each join of a chain.
fn first_not_null(left: Expr, right: Expr) -> Expr {
    let branches = |value: Expr| match value {
        Expr::Case { conditions, .. } => conditions,
        column => vec![CaseWhen {
            condition: Expr::IsNotNull(Box::new(column.clone())),
            result: column,
        }],
    };
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: [branches(left), branches(right)].concat(),
        else_result: None,
    }
}
