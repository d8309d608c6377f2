//! Makes the zeros equal, and every NaN equal and above all numbers, wherever floats are compared,
//! sorted or hashed.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, JoinConstraint, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, LogicalPlan, SortExpr, WindowFunctionDefinition,
};
use datafusion::optimizer::AnalyzerRule;

use super::{
    columns, compared_operands, input_schema, map_named, replace_columns, replace_compared,
    subquery_comparison, update,
};
use crate::functions::{COMPARE_NESTED, EQUALS_ANY, canonical, extreme, has_floats, has_own_order};

#[derive(Debug)]
pub(super) struct CanonicalFloats;

impl AnalyzerRule for CanonicalFloats {
    fn name(&self) -> &str {
        "canonical_floats"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan
            .transform_up_with_subqueries(|node| rewrite_node(node).map(Transformed::yes))?
            .data)
    }
}

fn rewrite_node(plan: LogicalPlan) -> Result<LogicalPlan> {
    let schema = input_schema(&plan)?;
    let rewrite =
        |mut expr: Expr| rewrite_expr(&mut expr, &schema).map(|()| Transformed::yes(expr));
    let mut plan = map_named(plan, |expr| expr.transform_up(rewrite))?.data;
    match &mut plan {
        LogicalPlan::Sort(sort) => wrap_all(sort_keys(&mut sort.expr), &schema)?,
        LogicalPlan::Aggregate(aggregate) => {
            for key in &mut aggregate.group_expr {
                *key = group_key(std::mem::take(key), &schema)?.data;
            }
        }
        LogicalPlan::Join(join) => {
            for (left, right) in &mut join.on {
                if wrap(left, join.left.schema())? | wrap(right, join.right.schema())? {
                    // The keys of a USING join must be plain columns.
                    join.join_constraint = JoinConstraint::On;
                }
            }
        }
        LogicalPlan::Distinct(Distinct::All(input)) => wrap_columns(input)?,
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            let order = distinct
                .sort_expr
                .iter_mut()
                .flat_map(|keys| sort_keys(keys));
            wrap_all(distinct.on_expr.iter_mut().chain(order), &schema)?;
        }
        LogicalPlan::RecursiveQuery(query) if query.is_distinct => {
            wrap_columns(&mut query.static_term)?;
            wrap_columns(&mut query.recursive_term)?;
        }
        _ => {}
    }
    Ok(plan)
}

fn rewrite_expr(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    wrap_all(compared_operands(expr), schema)?;
    if let Some((value, subquery)) = subquery_comparison(expr) {
        wrap(value, schema)?;
        let mut outputs = columns(subquery);
        wrap_all(&mut outputs, subquery.schema())?;
        return replace_compared(subquery, outputs);
    }
    match expr {
        Expr::AggregateFunction(call) => {
            if is_extreme(call.func.name())
                && let [value] = call.params.args.as_mut_slice()
                && value
                    .get_type(schema)
                    .is_ok_and(|data_type| data_type.is_floating() || has_own_order(&data_type))
            {
                wrap(value, schema)?;
                call.func = extreme(Arc::clone(&call.func));
            } else if call.params.distinct {
                wrap_all(&mut call.params.args, schema)?;
            }
            wrap_all(sort_keys(&mut call.params.order_by), schema)
        }
        Expr::WindowFunction(call) => {
            if let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun
                && is_extreme(function.name())
                && has_own_order(&call.params.args[0].get_type(schema)?)
            {
                *function = extreme(Arc::clone(function));
            }
            if call.params.distinct || is_extreme(call.fun.name()) {
                wrap_all(&mut call.params.args, schema)?;
            }
            wrap_all(
                call.params
                    .partition_by
                    .iter_mut()
                    .chain(sort_keys(&mut call.params.order_by)),
                schema,
            )
        }
        Expr::ScalarFunction(call) if compares_items(call.name()) => {
            wrap_all(&mut call.args, schema)
        }
        _ => Ok(()),
    }
}

fn compares_items(function: &str) -> bool {
    const FAMILIES: [&str; 4] = ["has", "position", "remove", "replace"];
    const OTHERS: [&str; 7] = [
        "distinct",
        "except",
        "intersect",
        "max",
        "min",
        "sort",
        "union",
    ];
    let is_listed = |name: &str| {
        OTHERS.contains(&name) || FAMILIES.iter().any(|family| name.starts_with(family))
    };
    matches!(function, COMPARE_NESTED | EQUALS_ANY)
        || function.strip_prefix("array_").is_some_and(is_listed)
}

fn is_extreme(function: &str) -> bool {
    matches!(function, "min" | "max")
}

fn sort_keys(keys: &mut [SortExpr]) -> impl Iterator<Item = &mut Expr> {
    keys.iter_mut().map(|key| &mut key.expr)
}

fn group_key(key: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if matches!(key, Expr::GroupingSet(_)) {
        return key.map_children(|key| group_key(key, schema));
    }
    if !has_floats(&key.get_type(schema)?) {
        return Ok(Transformed::no(key));
    }
    let name = NamePreserver::new_for_projection().save(&key);
    Ok(Transformed::yes(name.restore(canonical(key.unalias()))))
}

/// Makes an expression canonical if it is a float that may not be, and says whether it was one.
fn wrap(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let is_needed = has_floats(&expr.get_type(schema)?)
        && !matches!(expr, Expr::Cast(cast) if cast.expr.get_type(schema)?.is_integer());
    if is_needed {
        update(expr, |expr| canonical(expr.unalias()));
    }
    Ok(is_needed)
}

fn wrap_all<'a>(exprs: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) -> Result<()> {
    exprs
        .into_iter()
        .try_for_each(|expr| wrap(expr, schema).map(drop))
}

fn wrap_columns(plan: &mut Arc<LogicalPlan>) -> Result<()> {
    let mut outputs = columns(plan);
    wrap_all(&mut outputs, plan.schema())?;
    replace_columns(plan, outputs)
}
