//! Counts the distinct values of several columns by grouping on each, which can spill.
//!
//! DataFusion does that for one column. For several, it keeps a set for each group, which must fit
//! in memory whole.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprFunctionExt, ExprSchemable, GroupingSet, LogicalPlan, LogicalPlanBuilder,
    Projection, cast, ident, lit,
};

use super::chain::named_as;
use super::totals::merged_count;
use crate::error::EngineResult;

/// The most distinct counts to rewrite, since each row is grouped once for each of them.
const MOST_SETS: usize = 8;
/// A key that only the first grouping set has. The non-distinct aggregates read that set's rows.
const IS_FIRST_SET: &str = "__pennon_first_set";

/// An aggregate of one argument.
struct Call {
    function: AggregateFunction,
    argument: Expr,
    is_distinct_count: bool,
}

impl Call {
    /// `None` for an aggregate that can't be computed in two steps.
    fn of(call: &Expr, input: &LogicalPlan) -> Option<Self> {
        let Expr::AggregateFunction(function) = call.clone().unalias() else {
            return None;
        };
        let params = &function.params;
        let ([argument], None, []) = (&params.args[..], &params.filter, &params.order_by[..])
        else {
            return None;
        };
        let is_supported = match (function.func.name(), params.distinct) {
            ("count", true) => is_flat(argument, input),
            (name, is_distinct) => !is_distinct && ["count", "sum", "min", "max"].contains(&name),
        };
        is_supported.then_some(Self {
            argument: argument.clone(),
            is_distinct_count: params.distinct,
            function,
        })
    }
}

fn is_flat(key: &Expr, input: &LogicalPlan) -> bool {
    let is_plain = |key: DataType| {
        !key.is_nested() && !matches!(key, DataType::Dictionary(..) | DataType::Null)
    };
    !matches!(key, Expr::GroupingSet(_)) && key.get_type(input.schema()).is_ok_and(is_plain)
}

fn column(kind: &str, index: usize) -> String {
    format!("__pennon_{kind}_{index}")
}

pub(super) fn rewrite(
    aggregate: &Aggregate,
    state: &SessionState,
) -> EngineResult<Option<LogicalPlan>> {
    let input = &aggregate.input;
    let calls: Option<Vec<_>> = aggregate
        .aggr_expr
        .iter()
        .map(|call| Call::of(call, input))
        .collect();
    let Some(calls) = calls.filter(|_| aggregate.group_expr.iter().all(|key| is_flat(key, input)))
    else {
        return Ok(None);
    };
    if !(2..=MOST_SETS).contains(&calls.iter().filter(|call| call.is_distinct_count).count()) {
        return Ok(None);
    }

    let mut computed = vec![lit(true).alias(IS_FIRST_SET)];
    let mut keys = Vec::new();
    for (index, key) in aggregate.group_expr.iter().enumerate() {
        computed.push(key.clone().unalias().alias(column("key", index)));
        keys.push(ident(column("key", index)));
    }
    let mut sets = Vec::new();
    let mut partials = Vec::new();
    let mut merges = Vec::new();
    let mut outputs = keys.clone();
    for (index, call) in calls.into_iter().enumerate() {
        computed.push(call.argument.alias(column("argument", index)));
        let argument = ident(column("argument", index));
        let function = call.function.func;
        let merge = if call.is_distinct_count {
            // In the rows of the other sets the argument is NULL, which is not counted.
            sets.push([&keys[..], std::slice::from_ref(&argument)].concat());
            function.call(vec![argument])
        } else {
            partials.push(
                function
                    .call(vec![argument])
                    .alias(column("partial", index)),
            );
            let merger = if function.name() == "count" {
                state.udaf("sum")?
            } else {
                function.clone()
            };
            merger
                .call(vec![ident(column("partial", index))])
                .filter(ident(IS_FIRST_SET))
                .build()?
        };
        merges.push(merge.alias(column("merged", index)));
        let merged = cast(
            ident(column("merged", index)),
            aggregate.schema.field(outputs.len()).data_type().clone(),
        );
        outputs.push(match function.name() {
            "count" => merged_count(merged)?,
            _ => merged,
        });
    }
    sets[0].push(ident(IS_FIRST_SET));

    let merged = LogicalPlanBuilder::from(input.clone())
        .project(computed)?
        .aggregate(
            [Expr::GroupingSet(GroupingSet::GroupingSets(sets))],
            partials,
        )?
        .aggregate(keys, merges)?
        .build()?;
    let outputs = outputs
        .into_iter()
        .enumerate()
        .map(|(at, output)| named_as(output, &aggregate.schema, at))
        .collect();
    let projection =
        Projection::try_new_with_schema(outputs, Arc::new(merged), aggregate.schema.clone())?;
    Ok(Some(LogicalPlan::Projection(projection)))
}
