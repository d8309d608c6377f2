//! Computes sort keys in a projection below the operator that sorts.
//!
//! DataFusion fails to see that rows sorted by a key such as `abs(length(s))` are sorted by it, and rejects its own
//! plan. A key that is a column is also computed once, rather than again in each merge.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Sort, Window};

use super::{columns, map_named};
use crate::CANONICAL;

fn is_simple(key: &Expr) -> bool {
    match key {
        Expr::ScalarFunction(call) => {
            call.name() == CANONICAL && matches!(call.args[..], [Expr::Column(_)])
        }
        other => matches!(other, Expr::Column(_) | Expr::Literal(..)),
    }
}

/// The keys that a window function or an aggregate sorts by.
fn own_keys(call: &mut Expr) -> Vec<&mut Expr> {
    match call {
        Expr::Alias(alias) => own_keys(&mut alias.expr),
        Expr::AggregateFunction(call) => call
            .params
            .order_by
            .iter_mut()
            .map(|key| &mut key.expr)
            .collect(),
        Expr::WindowFunction(call) => {
            let order = call.params.order_by.iter_mut().map(|key| &mut key.expr);
            call.params.partition_by.iter_mut().chain(order).collect()
        }
        _ => Vec::new(),
    }
}

pub(super) fn compute_first(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(
        node,
        LogicalPlan::Sort(_) | LogicalPlan::Window(_) | LogicalPlan::Aggregate(_)
    ) {
        return Ok(Transformed::no(node));
    }
    let (is_sort, outputs, mut keys) = (
        matches!(node, LogicalPlan::Sort(_)),
        columns(&node),
        Vec::<Expr>::new(),
    );
    let name = |index: usize| format!("__pennon_key_{index}");
    let rewritten = map_named(node.clone(), |mut expr| {
        for key in if is_sort {
            vec![&mut expr]
        } else {
            own_keys(&mut expr)
        }
        .into_iter()
        .filter(|key| !is_simple(key))
        {
            let known = keys
                .iter()
                .position(|known| known == key && !key.is_volatile());
            let column = Expr::Column(Column::new_unqualified(name(known.unwrap_or(keys.len()))));
            keys.extend(Some(std::mem::replace(key, column)).filter(|_| known.is_none()));
        }
        Ok(Transformed::yes(expr))
    })?;
    if keys.is_empty() {
        return Ok(Transformed::no(node));
    }
    let input = node.inputs()[0].clone();
    let keys = keys
        .into_iter()
        .enumerate()
        .map(|(index, key)| key.unalias().alias(name(index)));
    let input = Arc::new(LogicalPlan::Projection(Projection::try_new(
        columns(&input).into_iter().chain(keys).collect(),
        Arc::new(input),
    )?));
    let wider = match rewritten.data {
        LogicalPlan::Sort(sort) => LogicalPlan::Sort(Sort { input, ..sort }),
        LogicalPlan::Window(window) => {
            LogicalPlan::Window(Window::try_new(window.window_expr, input)?)
        }
        aggregate => return aggregate.map_children(|_| Ok(Transformed::yes((*input).clone()))),
    };
    let restored =
        Projection::try_new_with_schema(outputs, Arc::new(wider), node.schema().clone())?;
    Ok(Transformed::yes(LogicalPlan::Projection(restored)))
}
