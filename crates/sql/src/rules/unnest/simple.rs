//! Recognizes the subqueries that DataFusion decorrelates correctly by itself, with no domain.
//!
//! DataFusion lifts their correlated conditions to the top, whatever lies between, and finds their
//! columns by name alone.

use std::collections::HashMap;

use arrow::datatypes::FieldRef;
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};

use super::domain::is_correlated;
use super::has_subquery;

pub(super) fn suits_datafusion(node: &LogicalPlan) -> Result<bool> {
    let all = |exprs: &[&Expr], test: fn(&Expr) -> Result<bool>| {
        exprs
            .iter()
            .try_fold(true, |all, expr| Ok(all && test(expr)?))
    };
    if let LogicalPlan::Filter(filter) = node {
        return all(&split_conjunction(&filter.predicate), is_simple_condition);
    }
    let is_projection = matches!(node, LogicalPlan::Projection(_));
    let is_hard = |part: &Expr| match part {
        Expr::ScalarSubquery(value) if !is_projection && is_correlated(&value.subquery)? => {
            Ok(true)
        }
        Expr::ScalarSubquery(value) => Ok(!is_simple_value(&value.subquery)?),
        other => Ok(matches!(other, Expr::Exists(_))),
    };
    let stop_if_hard = |expr: &Expr| {
        Ok(if expr.exists(is_hard)? {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    };
    Ok(node.apply_expressions(stop_if_hard)? != TreeNodeRecursion::Stop)
}

/// Whether DataFusion can handle the subqueries in one conjunct of a filter.
pub(super) fn is_simple_condition(condition: &Expr) -> Result<bool> {
    let test = if let Expr::Not(test) = condition {
        test
    } else {
        condition
    };
    if let Expr::Exists(Exists { subquery, .. }) = test {
        return Ok(lifted_conditions(&subquery.subquery)?.is_some());
    }
    let is_hard = |part: &Expr| match part {
        Expr::ScalarSubquery(value) => Ok(!is_simple_value(&value.subquery)?),
        // Among other conditions it becomes a mark join, which works only with a key to hash.
        Expr::Exists(Exists { subquery, .. }) => Ok(!lifted_conditions(&subquery.subquery)?
            .is_some_and(|lifted| lifted.into_iter().any(is_key))),
        _ => Ok(false),
    };
    Ok(!condition.exists(is_hard)?)
}

pub(in crate::rules) fn is_simple_in(test: &InSubquery) -> Result<bool> {
    Ok(test.expr.any_column_refs()
        && !has_subquery(&test.expr)
        && !is_correlated(&test.subquery.subquery)?)
}

/// Whether DataFusion can handle a scalar subquery: one that is uncorrelated, or an ungrouped
/// aggregate correlated only by equalities.
fn is_simple_value(subquery: &LogicalPlan) -> Result<bool> {
    if !is_correlated(subquery)? {
        // DataFusion forgets that a subquery with no rows is NULL, unless its column can be NULL
        // anyway.
        return Ok(stays_nullable(subquery, 0) || is_one_row(subquery));
    }
    let LogicalPlan::Projection(projection) = subquery else {
        return Ok(false);
    };
    let LogicalPlan::Aggregate(aggregate) = projection.input.as_ref() else {
        return Ok(false);
    };
    Ok(aggregate.group_expr.is_empty()
        && !is_entangled(subquery)
        && !is_entangled(&projection.input)
        && matches!(aggregate.input.as_ref(), LogicalPlan::Filter(filter) if !is_correlated(&filter.input)?)
        && lifted_conditions(&aggregate.input)?
            .is_some_and(|lifted| lifted.into_iter().all(is_key)))
}

/// Whether a column can be NULL, and still will once the plan is optimized. An expression may fold
/// to a constant, and an outer join may become an inner one.
fn stays_nullable(plan: &LogicalPlan, position: usize) -> bool {
    use LogicalPlan::*;
    let is_nullable = |position| {
        let field = plan.schema().fields().get(position);
        field.is_some_and(|field: &FieldRef| field.is_nullable())
    };
    match plan {
        Projection(projection) => {
            let item = projection.expr.get(position).cloned().map(Expr::unalias);
            let input = &projection.input;
            item.and_then(|item| input.schema().maybe_index_of_column(item.try_as_col()?))
                .is_some_and(|position| stays_nullable(input, position))
        }
        Filter(_) | Sort(_) | Limit(_) | SubqueryAlias(_) => plan
            .inputs()
            .iter()
            .all(|input| stays_nullable(input, position)),
        TableScan(_) => is_nullable(position),
        _ => false,
    }
}

fn is_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_one_row(&projection.input),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(empty) => empty.produce_one_row,
        _ => false,
    }
}

/// Whether the node's own expressions have a subquery or an outer column.
fn is_entangled(node: &LogicalPlan) -> bool {
    node.contains_outer_reference() || node.expressions().iter().any(has_subquery)
}

/// The correlated conditions, if only projections and filters lie above them.
fn lifted_conditions(subquery: &LogicalPlan) -> Result<Option<Vec<&Expr>>> {
    let mut node = subquery;
    let mut lifted = Vec::new();
    let mut carried = Vec::new();
    while is_correlated(node)? {
        node = match node {
            LogicalPlan::Projection(projection) if !is_entangled(node) => {
                carried.extend(projection.schema.columns());
                &projection.input
            }
            LogicalPlan::Filter(filter) if !has_subquery(&filter.predicate) => {
                lifted.extend(
                    split_conjunction(&filter.predicate)
                        .into_iter()
                        .filter(|test| test.contains_outer()),
                );
                &filter.input
            }
            _ => return Ok(None),
        };
    }
    let mut named = HashMap::new();
    let mut columns = lifted
        .iter()
        .flat_map(|test| test.column_refs())
        .chain(&carried);
    let are_distinct = columns.all(|column| *named.entry(&column.name).or_insert(column) == column);
    Ok(are_distinct.then_some(lifted))
}

/// Whether a condition equates something of the subquery's rows with something of the outer row.
pub(in crate::rules) fn is_key(condition: &Expr) -> bool {
    let Expr::BinaryExpr(BinaryExpr {
        left,
        op: Operator::Eq,
        right,
    }) = condition
    else {
        return false;
    };
    let (inner, outer) = if left.contains_outer() {
        (right, left)
    } else {
        (left, right)
    };
    inner.any_column_refs() && !inner.contains_outer() && !outer.any_column_refs()
}
