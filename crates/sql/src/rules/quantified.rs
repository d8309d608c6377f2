//! Spells out IN, ANY and ALL over a subquery as EXISTS, with their NULL result where that differs
//! from false.
//!
//! DataFusion turns IN into a join that is only ever true or false, which is right for a plain
//! condition and wrong under NOT, IS NULL or CASE. Its NULL-aware join is no help: filters are
//! copied to the subquery, and drop its NULLs.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ExprSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::SetQuantifier;
use datafusion::logical_expr::utils::disjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr,
    exists, ident, lit,
};
use datafusion::optimizer::AnalyzerRule;

use super::unnest::{is_correlated, is_simple_in, new_name};
use super::{columns, input_schema, rewrite_parts, size};
use crate::functions::ROW_OF;
use crate::limits;

#[derive(Debug)]
pub(super) struct Quantified;

impl AnalyzerRule for Quantified {
    fn name(&self) -> &str {
        "quantified_subqueries"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|node| {
            if !matches!(node, LogicalPlan::Filter(_)) {
                return rewrite_parts(node, is_quantified, spell_out);
            }
            let schema = input_schema(&node)?;
            node.map_expressions(|predicate| rewrite_condition(predicate, &schema, true))
        })?;
        Ok(rewritten.data)
    }
}

fn is_quantified(expr: &Expr) -> bool {
    matches!(expr, Expr::InSubquery(_) | Expr::SetComparison(_))
}

/// Rewrites a condition in which NULL counts as false. It is `required` if the filter passes no row
/// without it.
fn rewrite_condition(
    condition: Expr,
    schema: &DFSchema,
    required: bool,
) -> Result<Transformed<Expr>> {
    let spell_out_parts = |expr: Expr| expr.transform_up(|part| spell_out(part, schema));
    match &condition {
        Expr::BinaryExpr(BinaryExpr {
            op: op @ (Operator::And | Operator::Or),
            ..
        }) => {
            let required = required && *op == Operator::And;
            condition.map_children(|operand| rewrite_condition(operand, schema, required))
        }
        Expr::InSubquery(test)
            if required
                && !test.negated
                && members(&test.expr).is_none()
                && is_simple_in(test)? =>
        {
            Ok(Transformed::no(condition))
        }
        test if is_quantified(test) => {
            let test = condition.map_children(spell_out_parts)?.data;
            let Cases {
                found,
                has_null,
                is_null,
                has_items,
                is_negated,
            } = Cases::of(test, schema)?;
            // As separate conditions, these become semi and anti joins.
            Ok(Transformed::yes(if is_negated {
                (!found).and(!has_null).and((!is_null).or(!has_items))
            } else {
                found
            }))
        }
        _ => spell_out_parts(condition),
    }
}

/// Rewrites a test with SQL's three values: true if an item matches, else NULL if an item is NULL
/// or if the value is NULL and there are items, else false.
fn spell_out(test: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if !is_quantified(&test) {
        return Ok(Transformed::no(test));
    }
    let Cases {
        found,
        has_null,
        is_null,
        has_items,
        is_negated,
    } = Cases::of(test, schema)?;
    let result = found.or(has_null
        .or(is_null.and(has_items))
        .and(lit(ScalarValue::Boolean(None))));
    Ok(Transformed::yes(if is_negated { !result } else { result }))
}

/// What decides `value op ANY (items)`. The other forms are that, or its negation.
struct Cases {
    found: Expr,
    has_null: Expr,
    is_null: Expr,
    has_items: Expr,
    is_negated: bool,
}

impl Cases {
    fn of(test: Expr, schema: &DFSchema) -> Result<Self> {
        let (value, operator, subquery, is_negated) = match test {
            Expr::InSubquery(test) => (
                *test.expr,
                Some(Operator::Eq),
                test.subquery.subquery,
                test.negated,
            ),
            Expr::SetComparison(test) => {
                let is_all = test.quantifier == SetQuantifier::All;
                (
                    *test.expr,
                    if is_all {
                        test.op.negate()
                    } else {
                        Some(test.op)
                    },
                    test.subquery.subquery,
                    is_all,
                )
            }
            other => return plan_err!("{other} has no subquery"),
        };
        limits::PLAN_SIZE.check(3 * size(&subquery)?)?;
        if let (Some(values), Some(operator)) = (members(&value), operator) {
            return Self::of_rows(values, operator, &subquery, schema).map(|cases| Self {
                is_negated,
                ..cases
            });
        }
        let (Some(operator), [only]) = (operator, &columns(&subquery)[..]) else {
            return plan_err!(
                "IN, ANY and ALL compare a value with a subquery that has one column"
            );
        };
        let value_type = value.get_type(schema)?;
        let item_type = only.get_type(subquery.schema())?;
        let sort_alike =
            value_type == item_type || value_type.is_numeric() && item_type.is_numeric();

        // Under a name of their own, the items can't be mistaken for the value's columns.
        let name = new_name("item");
        let item = Expr::Column(Column::new_unqualified(&name));
        let items = LogicalPlanBuilder::from(subquery).project([only.clone().alias(name)])?;
        let candidates = match operator {
            // If any item is below the value, the least one is.
            Operator::Gt | Operator::GtEq | Operator::Lt | Operator::LtEq
                if sort_alike && !is_correlated(items.plan())? =>
            {
                let is_ascending = matches!(operator, Operator::Gt | Operator::GtEq);
                items
                    .clone()
                    .sort([item.clone().sort(is_ascending, false)])?
                    .limit(0, Some(1))?
            }
            _ => items.clone(),
        };
        let is_match = binary_expr(as_outer(value.clone(), schema)?, operator, item.clone());
        let found = any(candidates.filter(is_match)?)?;
        let has_null = any(items.clone().filter(item.is_null())?)?;
        Ok(Self {
            found,
            has_null,
            is_null: value.is_null(),
            has_items: any(items)?,
            is_negated,
        })
    }

    /// Rows are compared member by member, so a NULL in one need not leave the comparison open.
    fn of_rows(
        values: &[Expr],
        operator: Operator,
        subquery: &LogicalPlan,
        schema: &DFSchema,
    ) -> Result<Self> {
        let row = subquery
            .expressions()
            .pop()
            .map(Expr::unalias)
            .unwrap_or_default();
        let (Some(outputs), [input]) = (members(&row), &subquery.inputs()[..]) else {
            return plan_err!("IN, ANY and ALL compare a row with a subquery of as many columns");
        };
        let names: Vec<_> = outputs.iter().map(|_| new_name("item")).collect();
        let named = outputs
            .iter()
            .zip(&names)
            .map(|(output, name)| output.clone().alias(name));
        let rows = LogicalPlanBuilder::from((*input).clone()).project(named)?;
        let items: Vec<_> = names.iter().map(ident).collect();
        let outer = values.iter().map(|value| as_outer(value.clone(), schema));
        let outer = outer.collect::<Result<Vec<_>>>()?;

        let is_match = compare_rows(&outer, operator, &items);
        let has_null =
            |row: &[Expr]| disjunction(row.iter().cloned().map(Expr::is_null)).unwrap_or_default();
        let is_open_through = |row: &[Expr]| {
            any(rows
                .clone()
                .filter(has_null(row).and(is_match.clone().is_null()))?)
        };
        Ok(Self {
            found: any(rows.clone().filter(is_match.clone())?)?,
            has_null: is_open_through(&items)?,
            is_null: has_null(values),
            has_items: is_open_through(&outer)?,
            is_negated: false,
        })
    }
}

/// The members of a row that the binder has marked.
fn members(row: &Expr) -> Option<&[Expr]> {
    match row {
        Expr::ScalarFunction(call) if call.name() == ROW_OF => Some(&call.args),
        _ => None,
    }
}

/// The standard's comparison of two rows, in which the first members that differ decide an order.
fn compare_rows(left: &[Expr], operator: Operator, right: &[Expr]) -> Expr {
    let pairs = left.iter().cloned().zip(right.iter().cloned()).rev();
    let comparison = pairs.fold(None, |later: Option<Expr>, (a, b)| {
        Some(match (later, operator) {
            (None, _) => binary_expr(a, operator, b),
            (Some(later), Operator::Eq) => a.eq(b).and(later),
            (Some(later), Operator::NotEq) => a.not_eq(b).or(later),
            (Some(later), Operator::Lt | Operator::LtEq) => {
                a.clone().lt(b.clone()).or(a.eq(b).and(later))
            }
            (Some(later), _) => a.clone().gt(b.clone()).or(a.eq(b).and(later)),
        })
    });
    comparison.unwrap_or_default()
}

/// A value of the query around a subquery, as that sees it.
fn as_outer(value: Expr, schema: &DFSchema) -> Result<Expr> {
    let outer = value.transform_up(|part| match part {
        Expr::Column(column) => {
            let field = Arc::clone(schema.field_from_column(&column)?);
            Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
        }
        _ => Ok(Transformed::no(part)),
    })?;
    Ok(outer.data)
}

fn any(items: LogicalPlanBuilder) -> Result<Expr> {
    let items = if is_correlated(items.plan())? {
        items
    } else {
        items.limit(0, Some(1))?
    };
    Ok(exists(Arc::new(items.build()?)))
}
