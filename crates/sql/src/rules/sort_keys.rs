//! Computes sort keys in a projection below the operator that sorts.
//!
//! DataFusion fails to see that rows sorted by a key such as `abs(length(s))` are sorted by it, and
//! rejects its own plan. A key that is a column is also computed once, rather than again in each
//! merge.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::utils::generate_sort_key;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Sort, Window, projection_schema};

use super::{columns, map_named};
use crate::CANONICAL;
use crate::functions::sort_row;

/// DataFusion takes quadratic time in a sort's keys, so those after this many are packed into one.
const SEPARATE_KEYS: usize = 32;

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
        Expr::AggregateFunction(call) => {
            let params = &mut call.params;
            // With DISTINCT, the key must remain the same expression as the first argument.
            let arguments = usize::from(params.distinct && !params.order_by.is_empty());
            let order = params.order_by.iter_mut().map(|key| &mut key.expr);
            params
                .args
                .iter_mut()
                .take(arguments)
                .chain(order)
                .collect()
        }
        Expr::WindowFunction(call) => {
            let order = call.params.order_by.iter_mut().map(|key| &mut key.expr);
            call.params.partition_by.iter_mut().chain(order).collect()
        }
        _ => Vec::new(),
    }
}

pub(super) fn compute_first(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(
        node,
        LogicalPlan::Sort(_) | LogicalPlan::Window(_) | LogicalPlan::Aggregate(_)
    ) {
        return Ok(Transformed::no(node));
    }
    if let LogicalPlan::Sort(sort) = &mut node
        && sort.expr.len() > SEPARATE_KEYS + 1
    {
        let packed = sort_row(sort.expr.split_off(SEPARATE_KEYS));
        sort.expr.push(packed.sort(true, false));
    }
    let is_sort = matches!(node, LogicalPlan::Sort(_));
    let outputs = columns(&node);
    let mut keys = Vec::<Expr>::new();
    let name = |index: usize| format!("__pennon_key_{index}");
    let rewritten = map_named(node.clone(), |mut expr| {
        let own = if is_sort {
            vec![&mut expr]
        } else {
            own_keys(&mut expr)
        };
        for key in own.into_iter().filter(|key| !is_simple(key)) {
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
    let keys = keys.into_iter().enumerate();
    let keys = keys.map(|(index, key)| key.unalias().alias(name(index)));
    let input = Arc::new(with_columns(input, keys.collect())?);
    let wider = match rewritten.data {
        LogicalPlan::Sort(sort) => LogicalPlan::Sort(Sort { input, ..sort }),
        LogicalPlan::Window(window) => windows_by_order(window.window_expr, input)?,
        aggregate => return aggregate.map_children(|_| Ok(Transformed::yes((*input).clone()))),
    };
    let restored =
        Projection::try_new_with_schema(outputs, Arc::new(wider), node.schema().clone())?;
    Ok(Transformed::yes(LogicalPlan::Projection(restored)))
}

/// Appends computed columns. The others are not looked up by name, which would take quadratic time.
fn with_columns(input: LogicalPlan, added: Vec<Expr>) -> Result<LogicalPlan> {
    let schema = input.schema().join(&*projection_schema(&input, &added)?)?;
    let outputs = [columns(&input), added].concat();
    Projection::try_new_with_schema(outputs, Arc::new(input), Arc::new(schema))
        .map(LogicalPlan::Projection)
}

/// Makes a window node for each run of calls with the same keys. A node sorts only once, and keys
/// that were written alike may have been rewritten differently.
fn windows_by_order(calls: Vec<Expr>, mut input: Arc<LogicalPlan>) -> Result<LogicalPlan> {
    let order_of = |call: &Expr| match call.clone().unalias_nested().data {
        Expr::WindowFunction(call) => {
            generate_sort_key(&call.params.partition_by, &call.params.order_by).ok()
        }
        _ => None,
    };
    for run in calls.chunk_by(|a, b| order_of(a) == order_of(b)) {
        input = Arc::new(LogicalPlan::Window(Window::try_new(run.to_vec(), input)?));
    }
    Ok(Arc::unwrap_or_clone(input))
}
