//! Amends the calls of aggregates, plain or over a window, that DataFusion would fail on or get
//! wrong.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, LogicalPlan, SortExpr, WindowFrame, WindowFrameBound,
    WindowFrameUnits, WindowFunctionDefinition, lit,
};
use datafusion::optimizer::AnalyzerRule;

use super::rewrite_parts;
use crate::functions::{Framed, ORDERED_LIST, PERCENTILE, extreme};

#[derive(Debug)]
pub(super) struct AmendAggregates;

impl AnalyzerRule for AmendAggregates {
    fn name(&self) -> &str {
        "amend_aggregates"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let is_call =
            |part: &Expr| matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_));
        let amended = plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => {
                rewrite_parts(node, is_call, amend)
            }
            LogicalPlan::Distinct(Distinct::On(mut distinct)) => {
                distinct.sort_expr.iter_mut().for_each(drop_repeated_keys);
                Ok(Transformed::yes(LogicalPlan::Distinct(Distinct::On(
                    distinct,
                ))))
            }
            _ => Ok(Transformed::no(node)),
        })?;
        Ok(amended.data)
    }
}

fn amend(mut call: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    median_as_percentile(&mut call, schema)?;
    match &mut call {
        Expr::AggregateFunction(call) => {
            drop_repeated_keys(&mut call.params.order_by);
            if !call.params.order_by.is_empty() && call.func.name() == "array_agg" {
                call.func = Arc::clone(&ORDERED_LIST);
            }
            // In groups, these two may take a row for which the condition is NULL.
            if matches!(call.func.name(), "first_value" | "last_value") {
                call.params.filter = call
                    .params
                    .filter
                    .take()
                    .map(|test| Box::new(test.is_true()));
            }
        }
        Expr::WindowFunction(call)
            if !call.params.window_frame.start_bound.is_unbounded()
                || misses_zero(call)
                || may_be_reversed(call) =>
        {
            slide(call, schema)?;
        }
        _ => {}
    }
    Ok(Transformed::yes(call))
}

/// DataFusion's median of floats adds the middle two, which may overflow.
fn median_as_percentile(call: &mut Expr, schema: &DFSchema) -> Result<()> {
    let (function, args) = match call {
        Expr::AggregateFunction(call) if call.params.order_by.is_empty() => {
            (&mut call.func, &mut call.params.args)
        }
        Expr::WindowFunction(call) => match &mut call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => (function, &mut call.params.args),
            WindowFunctionDefinition::WindowUDF(_) => return Ok(()),
        },
        _ => return Ok(()),
    };
    if let ("median", [value]) = (function.name(), &args[..])
        && value.get_type(schema)? == DataType::Float64
    {
        *function = Arc::clone(&PERCENTILE);
        args.push(lit(0.5));
    }
    Ok(())
}

/// Drops repeated sort keys, which change no order and make `first_value` panic.
fn drop_repeated_keys(keys: &mut Vec<SortExpr>) {
    let mut seen = HashSet::new();
    keys.retain(|key| seen.insert(key.expr.clone()));
}

/// Whether the call is a count over a frame that can be empty. DataFusion would give NULL there,
/// since it gives 0 only for `count` itself.
fn misses_zero(WindowFunction { fun, params }: &WindowFunction) -> bool {
    matches!(fun.name(), "regr_count" | "approx_distinct") && may_be_empty(&params.window_frame)
}

fn slide(call: &mut WindowFunction, schema: &DFSchema) -> Result<()> {
    let misses_zero = misses_zero(call);
    let WindowFunction { fun, params } = call;
    let WindowFunctionDefinition::AggregateUDF(function) = fun else {
        return Ok(());
    };
    if matches!(function.name(), "min" | "max") {
        *function = extreme(Arc::clone(function));
    }
    let framed = Framed::new(function, &params.args, params.distinct, schema)?;
    if misses_zero
        || may_have_gaps(&params.window_frame)
        || framed.drifts()
        || !framed.can_slide()?
    {
        params.args.push(
            params
                .filter
                .take()
                .map_or_else(|| lit(true), |filter| *filter),
        );
        *fun = WindowFunctionDefinition::WindowUDF(Arc::new(framed.into()));
        params.distinct = false;
    }
    Ok(())
}

/// Whether DataFusion may run a growing frame backwards, to share another window's sort. The frame
/// then shrinks, which these functions can't do.
fn may_be_reversed(call: &WindowFunction) -> bool {
    let name = call.fun.name();
    let only_grows = call.params.distinct || name.starts_with("bool_") || name.starts_with("bit_");
    only_grows && !call.params.order_by.is_empty()
}

/// Whether an empty frame can come between two others. DataFusion would then count the first one's
/// rows in the last.
fn may_have_gaps(frame: &WindowFrame) -> bool {
    frame.units == WindowFrameUnits::Range && may_be_empty(frame)
}

fn may_be_empty(frame: &WindowFrame) -> bool {
    matches!(frame.start_bound, WindowFrameBound::Following(_))
        || matches!(frame.end_bound, WindowFrameBound::Preceding(_))
}
