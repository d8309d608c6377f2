//! Computes `sum(x) OVER ()` and its kin by reading the table twice. DataFusion would hold all its
//! rows in memory.

use std::sync::Arc;

use datafusion::logical_expr::expr::{AggregateFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Projection, Window, WindowFunctionDefinition, ident,
};

use super::chain::{Chain, named_as};
use crate::error::EngineResult;

/// Aggregates whose results don't depend on row order.
const FUNCTIONS: [&str; 5] = ["count", "sum", "avg", "min", "max"];

pub(super) fn rewrite(window: &Window) -> EngineResult<Option<LogicalPlan>> {
    let calls: Option<Vec<_>> = window.window_expr.iter().map(as_aggregate).collect();
    let Some(calls) =
        calls.filter(|_| Chain::of(&window.input).is_some_and(|chain| reads_alike(&chain)))
    else {
        return Ok(None);
    };
    let name = |index: usize| format!("__pennon_whole_{index}");
    let outputs = (0..calls.len()).map(|index| ident(name(index)));
    let outputs = window
        .input
        .schema()
        .columns()
        .into_iter()
        .map(Expr::Column)
        .chain(outputs);
    let outputs = outputs
        .enumerate()
        .map(|(column, output)| named_as(output, &window.schema, column))
        .collect();

    let calls = calls
        .into_iter()
        .enumerate()
        .map(|(index, call)| call.alias(name(index)));
    let totals =
        LogicalPlanBuilder::from(window.input.clone()).aggregate(Vec::<Expr>::new(), calls)?;
    let joined = totals
        .cross_join(LogicalPlan::clone(&window.input))?
        .build()?;
    let projection =
        Projection::try_new_with_schema(outputs, Arc::new(joined), window.schema.clone())?;
    Ok(Some(LogicalPlan::Projection(projection)))
}

/// Whether running the chain twice gives the same rows.
fn reads_alike(chain: &Chain) -> bool {
    let mut exprs = chain
        .steps
        .iter()
        .flat_map(|step| step.expressions())
        .chain(chain.scan.filters.clone());
    chain.table().is_some() && chain.scan.fetch.is_none() && !exprs.any(|expr| expr.is_volatile())
}

/// The window call as a plain aggregate. `None` unless its window is all the rows.
fn as_aggregate(call: &Expr) -> Option<Expr> {
    let Expr::WindowFunction(call) = call.clone().unalias() else {
        return None;
    };
    let WindowFunctionDefinition::AggregateUDF(function) = call.fun else {
        return None;
    };
    let WindowFunctionParams {
        args,
        partition_by,
        order_by,
        window_frame,
        filter,
        null_treatment,
        distinct,
    } = call.params;
    let is_whole = window_frame.start_bound.is_unbounded() && window_frame.end_bound.is_unbounded();
    (is_whole
        && partition_by.is_empty()
        && order_by.is_empty()
        && FUNCTIONS.contains(&function.name()))
    .then(|| {
        Expr::AggregateFunction(AggregateFunction::new_udf(
            function,
            args,
            distinct,
            filter,
            order_by,
            null_treatment,
        ))
    })
}
