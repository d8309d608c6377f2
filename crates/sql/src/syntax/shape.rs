//! Limits on the shape of a parsed statement. Chains of AND, OR and UNION ALL are balanced first,
//! since the planner's time grows with the square of a tree's depth, or faster.

use std::mem::replace;

use datafusion::common::{DataFusionError, Result};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, GroupByExpr, OrderByKind, Query, Select, SetExpr, SetOperator,
    SetQuantifier, Value, Values, VisitorMut,
};

use super::{Flow, flow, visit, visit_statement};
use crate::limits;

pub(super) fn check(statement: &mut Statement) -> Result<()> {
    visit_statement(statement, &mut Nesting::default())
}

pub(super) fn check_node(node: &mut impl datafusion::sql::sqlparser::ast::VisitMut) -> Result<()> {
    visit(node, &mut Nesting::default())
}

#[derive(Default)]
struct Nesting {
    /// For each enclosing expression, its operator if that is AND or OR.
    enclosing: Vec<Option<BinaryOperator>>,
    subquery_depth: usize,
    conditions: usize,
}

impl Nesting {
    fn enter(&mut self, expr: &mut Expr) -> Result<()> {
        let connective = match expr {
            Expr::BinaryOp {
                op: op @ (BinaryOperator::And | BinaryOperator::Or),
                ..
            } => Some(op.clone()),
            _ => None,
        };
        if let Some(op) = &connective
            && self.enclosing.last() != Some(&connective)
        {
            balance_conditions(expr, op);
        }
        self.conditions += match expr {
            Expr::Case { conditions, .. } => conditions.len(),
            _ => usize::from(connective.is_some()),
        };
        self.enclosing.push(connective);
        self.subquery_depth += usize::from(is_subquery(expr));
        limits::CONDITIONS.check(self.conditions)?;
        limits::SUBQUERY_DEPTH.check(self.subquery_depth)?;
        limits::EXPRESSION_DEPTH.check(self.enclosing.len() - 1)
    }
}

impl VisitorMut for Nesting {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(self.enter(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        self.enclosing.pop();
        self.subquery_depth -= usize::from(is_subquery(expr));
        Flow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        if let Some(OrderByKind::Expressions(keys)) =
            query.order_by.as_ref().map(|order| &order.kind)
        {
            flow(limits::COLUMNS.check(keys.len()))?;
        }
        // The last operand stays where it is, because in a recursive CTE it is the recursive term.
        if let SetExpr::SetOperation { left, .. } = query.body.as_mut() {
            balance_unions(left);
        }
        Flow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        let keys = if let GroupByExpr::Expressions(keys, _) = &select.group_by {
            &keys[..]
        } else {
            &[]
        };
        flow(
            limits::COLUMNS.check(
                select
                    .projection
                    .len()
                    .max(keys.len())
                    .max(select.named_window.len()),
            ),
        )?;
        let multiply = |sets: usize, key: &Expr| Ok(sets.saturating_mul(grouping_sets(key)?));
        flow(
            keys.iter()
                .try_fold(1, multiply)
                .and_then(|sets| limits::GROUPING_SETS.check(sets)),
        )
    }
}

/// How many sets one item of a GROUP BY stands for.
fn grouping_sets(key: &Expr) -> Result<usize> {
    match key {
        Expr::Cube(columns) => limits::CUBE_COLUMNS
            .check(columns.len())
            .map(|()| 1 << columns.len()),
        Expr::Rollup(columns) => limits::ROLLUP_COLUMNS
            .check(columns.concat().len())
            .map(|()| columns.len() + 1),
        Expr::GroupingSets(sets) => {
            let in_set = |set: &Vec<Expr>| {
                limits::COLUMNS.check(set.len())?;
                set.iter().try_fold(1, |sets: usize, key| {
                    Ok(sets.saturating_mul(grouping_sets(key)?))
                })
            };
            sets.iter().try_fold(0, |sum: usize, set| {
                in_set(set).map(|sets| sum.saturating_add(sets))
            })
        }
        _ => Ok(1),
    }
}

fn is_subquery(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. }
    )
}

/// Short chains keep their shape, which is the one that DataFusion's own rewrites produce.
const SHORT_CHAIN: usize = 8;

fn balance_conditions(chain: &mut Expr, connective: &BinaryOperator) {
    let mut operands = Vec::new();
    let mut rest = replace(chain, Expr::value(Value::Null));
    loop {
        match rest {
            Expr::BinaryOp { left, op, right } if op == *connective => {
                operands.push(right);
                rest = *left;
            }
            first => break operands.push(Box::new(first)),
        }
    }
    if let Some(tree) = balanced(operands, &|left, right| Expr::BinaryOp {
        left,
        op: connective.clone(),
        right,
    }) {
        *chain = *tree;
    }
}

fn balance_unions(chain: &mut SetExpr) {
    let SetExpr::SetOperation {
        op: SetOperator::Union,
        set_quantifier:
            quantifier @ (SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None),
        ..
    } = *chain
    else {
        return;
    };
    let mut operands = Vec::new();
    let mut rest = replace(
        chain,
        SetExpr::Values(Values {
            explicit_row: false,
            value_keyword: false,
            rows: vec![],
        }),
    );
    loop {
        match rest {
            SetExpr::SetOperation {
                left,
                op: SetOperator::Union,
                set_quantifier,
                right,
            } if set_quantifier == quantifier => {
                operands.push(right);
                rest = *left;
            }
            first => break operands.push(Box::new(first)),
        }
    }
    let union = |left, right| SetExpr::SetOperation {
        left,
        op: SetOperator::Union,
        set_quantifier: quantifier,
        right,
    };
    if let Some(tree) = balanced(operands, &union) {
        *chain = *tree;
    }
}

/// Joins operands, given from last to first, into a tree of logarithmic depth.
pub(crate) fn balanced<T>(
    mut operands: Vec<Box<T>>,
    join: &impl Fn(Box<T>, Box<T>) -> T,
) -> Option<Box<T>> {
    if operands.len() <= SHORT_CHAIN {
        return operands
            .into_iter()
            .rev()
            .reduce(|left, right| Box::new(join(left, right)));
    }
    let first_half = operands.split_off(operands.len() / 2);
    Some(Box::new(join(
        balanced(first_half, join)?,
        balanced(operands, join)?,
    )))
}
