//! Moves an aggregate's work on rows into the scan. What is left above it merges the scan's partial
//! rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, Expr, ExprSchemable, LogicalPlan, Projection, TableScan, cast, lit,
};
use pennon_scan::Scan;
use pennon_scan::aggregate::{Condition, Expr as Value, Measure, has_many_groups};

use super::arithmetic::Arithmetic;
use super::chain::{Chain, named_as};
use super::floors;
use super::totals::merged_count;
use crate::error::EngineResult;
use crate::exec::Spread;
use crate::filter::StaticFilter;
use crate::provider::{Fused, Hints};
use crate::settings::Settings;

/// Holds any sum of integers or decimals, without its scale.
const DIGITS: DataType = DataType::Decimal128(38, 0);

pub(super) fn rewrite(
    aggregate: &Aggregate,
    state: &SessionState,
) -> EngineResult<Option<LogicalPlan>> {
    let chain = Chain::of(&aggregate.input)
        .filter(|chain| !chain.drops_rows() && chain.scan.fetch.is_none());
    let Some((table, chain)) = chain.and_then(|chain| Some((chain.table()?, chain))) else {
        return Ok(None);
    };
    let inline = |exprs: &[Expr]| {
        exprs
            .iter()
            .map(|expr| chain.inline(expr).ok().filter(|expr| !expr.is_volatile()))
            .collect::<Option<Vec<_>>>()
    };
    let (Some(groups), Some(calls), Some(sum)) = (
        inline(&aggregate.group_expr),
        inline(&aggregate.aggr_expr),
        state.aggregate_functions().get("sum"),
    ) else {
        return Ok(None);
    };
    if groups
        .iter()
        .any(|group| matches!(group, Expr::GroupingSet(_)))
    {
        return Ok(None);
    }
    let snapshot = table.snapshot(state)?;
    let position = |name: &str| table.position(name, snapshot.schema());
    let schema = &*chain.scan.projected_schema;
    // Neither a rounded key nor a condition is sent to a worker.
    let is_local = !Spread::is_wanted(state.config());
    let mut keys = BTreeMap::new();
    for column in groups.iter().flat_map(Expr::column_refs) {
        let unit = if is_local {
            floors::unit_of(column, &groups, schema)
        } else {
            1
        };
        keys.insert(position(&column.name)?, unit);
    }
    let (keys, units): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
    // Constant keys make a group only if there is a row, but a scan without keys always gives one.
    if keys.is_empty() && !groups.is_empty() {
        return Ok(None);
    }

    let condition = |test: &Expr| {
        let test = [unnormalize_col(Some(test).filter(|_| is_local)?.clone())];
        let filter = StaticFilter::plan(&test, snapshot.schema(), position, state);
        Condition::new(filter.ok()??.predicate())
    };
    let arithmetic = Arithmetic {
        schema,
        condition: &condition,
        position: &|name| position(name).ok(),
    };
    let mut partials = Partials {
        schema,
        arithmetic,
        sum,
        measures: Vec::new(),
        merges: Vec::new(),
    };
    let Some(results) = calls
        .iter()
        .map(|call| partials.result(call))
        .collect::<Option<Vec<_>>>()
    else {
        return Ok(None);
    };
    let Partials {
        measures, merges, ..
    } = partials;
    let only_counts = groups.is_empty()
        && chain.scan.filters.is_empty()
        && measures
            .iter()
            .all(|(measure, _)| *measure == Measure::Rows);
    // DataFusion answers an unfiltered `count(*)` from the scan's exact row count.
    if only_counts
        && snapshot
            .sources
            .iter()
            .all(|source| source.known_live_rows().is_some())
    {
        return Ok(None);
    }
    let description = calls
        .iter()
        .map(|call| call.human_display().to_string())
        .collect::<Vec<_>>()
        .join(", ");
    let Some(fused) = Fused::new(
        snapshot.schema(),
        (keys.clone(), units.clone()),
        measures,
        description,
    ) else {
        return Ok(None);
    };
    if has_many_groups(
        &Scan {
            options: Settings::of(state.config_options()).scan(),
            ..snapshot.scan(keys.clone())
        },
        &units,
    ) {
        return Ok(None);
    }
    let hints = Hints {
        fused: Some(fused),
        ..Hints::default()
    };
    let source = provider_as_source(Arc::new(table.with_hints(hints)));
    let scan = TableScan::try_new(
        chain.scan.table_name.clone(),
        source,
        None,
        chain.scan.filters.clone(),
        None,
    )?;
    let merges = merges
        .iter()
        .zip(scan.projected_schema.columns().split_off(keys.len()))
        .enumerate();
    let merges = merges
        .map(|(index, (merge, partial))| {
            merge
                .call(vec![Expr::Column(partial)])
                .alias(merged(index).name)
        })
        .collect();
    let group_name = |index| format!("__pennon_group_{index}");
    let outputs = (0..groups.len())
        .map(|index| Expr::Column(Column::new_unqualified(group_name(index))))
        .chain(results);
    let outputs = outputs
        .enumerate()
        .map(|(column, output)| named_as(output, &aggregate.schema, column))
        .collect();
    let groups = groups
        .into_iter()
        .enumerate()
        .map(|(index, group)| group.alias(group_name(index)))
        .collect();
    let merged = LogicalPlan::Aggregate(Aggregate::try_new(
        Arc::new(LogicalPlan::TableScan(scan)),
        groups,
        merges,
    )?);
    Ok(Some(LogicalPlan::Projection(
        Projection::try_new_with_schema(outputs, Arc::new(merged), aggregate.schema.clone())?,
    )))
}

fn merged(index: usize) -> Column {
    Column::new_unqualified(format!("__pennon_merged_{index}"))
}

/// The scan's measures, and the function that merges each.
struct Partials<'a> {
    schema: &'a DFSchema,
    arithmetic: Arithmetic<'a>,
    sum: &'a Arc<AggregateUDF>,
    measures: Vec<(Measure, DataType)>,
    merges: Vec<Arc<AggregateUDF>>,
}

impl Partials<'_> {
    fn merge(
        &mut self,
        measure: Measure,
        data_type: DataType,
        function: &Arc<AggregateUDF>,
    ) -> Expr {
        let wanted = (measure, data_type);
        let index = self
            .measures
            .iter()
            .position(|known| *known == wanted)
            .unwrap_or_else(|| {
                self.measures.push(wanted);
                self.merges.push(function.clone());
                self.merges.len() - 1
            });
        Expr::Column(merged(index))
    }

    /// An aggregate's value, from merged measures.
    fn result(&mut self, call: &Expr) -> Option<Expr> {
        let Expr::AggregateFunction(AggregateFunction { func, params }) = call else {
            return None;
        };
        let is_plain = !params.distinct && params.order_by.is_empty();
        let ([argument], true) = (&params.args[..], is_plain) else {
            return None;
        };
        let result_type = call.get_type(self.schema).ok()?;
        let sum = self.sum;
        let filter = match &params.filter {
            Some(filter) => Some((self.arithmetic.condition)(filter)?),
            None => None,
        };
        let filtered = |value: Value| match &filter {
            Some(filter) => Value::Choice(filter.clone(), Box::new(value), None),
            None => value,
        };
        let value = |argument| self.arithmetic.translate(argument).map(filtered);
        match func.name() {
            "count" => {
                let is_constant = argument.as_literal().is_some_and(|value| !value.is_null());
                let measure = match is_constant {
                    true if filter.is_none() => Measure::Rows,
                    true => Measure::Count(filtered(Value::Integer(1))),
                    false => Measure::Count(value(argument)?),
                };
                merged_count(self.merge(measure, DataType::Int64, sum)).ok()
            }
            "min" => Some(self.merge(
                Measure::Min(value(uncanonical(argument))?),
                result_type,
                func,
            )),
            "max" => Some(self.merge(
                Measure::Max(value(uncanonical(argument))?),
                result_type,
                func,
            )),
            "sum" if result_type.is_numeric() => {
                Some(self.merge(Measure::Sum(value(argument)?), result_type, sum))
            }
            "avg" if result_type == DataType::Float64 => {
                let argument = match argument {
                    Expr::Cast(cast)
                        if cast.expr.get_type(self.schema).ok()?.is_integer()
                            && *cast.field.data_type() == result_type =>
                    {
                        &cast.expr
                    }
                    other => other,
                };
                let (sum_type, unit) = match argument.get_type(self.schema).ok()? {
                    DataType::Decimal128(_, scale) => (DIGITS, 10_f64.powi(scale.into())),
                    integer if integer.is_integer() => (DIGITS, 1.0),
                    _ => (DataType::Float64, 1.0),
                };
                let value = value(argument)?;
                let total = self.merge(Measure::Sum(value.clone()), sum_type, sum);
                let count = self.merge(Measure::Count(value), DataType::Int64, sum);
                Some(cast(total, DataType::Float64) / (cast(count, DataType::Float64) * lit(unit)))
            }
            _ => None,
        }
    }
}

/// Strips the call that makes floats canonical, since the scan's `min` and `max` already are.
fn uncanonical(expr: &Expr) -> &Expr {
    match expr {
        Expr::ScalarFunction(call) if call.name() == pennon_sql::CANONICAL => {
            call.args.first().unwrap_or(expr)
        }
        _ => expr,
    }
}
