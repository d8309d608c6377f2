//! Gives `IN (subquery)` its NULL result where that differs from false.
//!
//! DataFusion turns the test into a join that is only ever true or false, which is right for a plain condition and
//! wrong under NOT, IS NULL or CASE. Its NULL-aware join is no help: filters are copied to the subquery, and drop its NULLs.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema, Result, ScalarValue};
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, exists, lit,
};
use datafusion::optimizer::AnalyzerRule;

use super::columns;
use crate::limits;

#[derive(Debug)]
pub(super) struct ThreeValuedIn;

impl AnalyzerRule for ThreeValuedIn {
    fn name(&self) -> &str {
        "three_valued_in"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|node| {
            let LogicalPlan::Filter(filter) = &node else { return Ok(Transformed::no(node)) };
            let schema = Arc::clone(filter.input.schema());
            node.map_expressions(|predicate| rewrite_condition(predicate, &schema, true))
        })?;
        Ok(rewritten.data)
    }
}

/// Rewrites a condition in which NULL counts as false. It is `required` if the filter passes no row without it.
fn rewrite_condition(condition: Expr, schema: &DFSchema, required: bool) -> Result<Transformed<Expr>> {
    match &condition {
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
            let required = required && *op == Operator::And;
            condition.map_children(|operand| rewrite_condition(operand, schema, required))
        }
        Expr::InSubquery(test) if !test.negated => Ok(Transformed::no(condition)),
        // As separate conditions, these become anti joins.
        Expr::InSubquery(test) if required && may_be_null(test, schema)? => {
            let Cases { found, has_null, has_items } = Cases::of(test, schema)?;
            Ok(Transformed::yes((!found).and(!has_null).and(test.expr.clone().is_not_null().or(!has_items))))
        }
        _ => condition.transform_up(|part| match part {
            Expr::InSubquery(test) if may_be_null(&test, schema)? => spell_out(test, schema).map(Transformed::yes),
            _ => Ok(Transformed::no(part)),
        }),
    }
}

fn may_be_null(test: &InSubquery, schema: &DFSchema) -> Result<bool> {
    Ok(test.expr.nullable(schema)? || test.subquery.subquery.schema().fields().iter().any(|item| item.is_nullable()))
}

/// True if an item equals the value. Otherwise NULL if an item is NULL, or if the value is and there are items.
fn spell_out(test: InSubquery, schema: &DFSchema) -> Result<Expr> {
    let Cases { found, has_null, has_items } = Cases::of(&test, schema)?;
    let unknown = has_null.or(test.expr.is_null().and(has_items));
    let result = found.or(unknown.and(lit(ScalarValue::Boolean(None))));
    Ok(if test.negated { !result } else { result })
}

/// What decides an IN, each as an EXISTS.
struct Cases {
    found: Expr,
    has_null: Expr,
    has_items: Expr,
}

impl Cases {
    fn of(test: &InSubquery, schema: &DFSchema) -> Result<Self> {
        let InSubquery { expr: value, subquery, .. } = test.clone();
        let mut nodes = 0;
        subquery.subquery.apply_with_subqueries(|_| {
            nodes += 1;
            Ok(TreeNodeRecursion::Continue)
        })?;
        limits::PLAN_SIZE.check(3 * nodes)?;

        // Under a name of their own, the items can't be mistaken for the value's columns.
        let name = format!("__item_{nodes}");
        let item = Expr::Column(Column::new_unqualified(&name));
        let named = columns(&subquery.subquery).into_iter().take(1).map(|column| column.alias(&name));
        let items = LogicalPlanBuilder::from(subquery.subquery).project(named)?;
        let any = |items: LogicalPlanBuilder| -> Result<Expr> {
            let is_correlated = !items.plan().all_out_ref_exprs().is_empty();
            Ok(exists(Arc::new(if is_correlated { items } else { items.limit(0, Some(1))? }.build()?)))
        };
        let outer_value = value.transform_up(|part| match part {
            Expr::Column(column) => {
                let field = Arc::clone(schema.field_from_column(&column)?);
                Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
            }
            _ => Ok(Transformed::no(part)),
        })?;
        let found = any(items.clone().filter(item.clone().eq(outer_value.data))?)?;
        Ok(Self { found, has_null: any(items.clone().filter(item.is_null())?)?, has_items: any(items)? })
    }
}
