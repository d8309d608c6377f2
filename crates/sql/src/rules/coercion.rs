//! Type coercion. At each node our choices come first, and DataFusion's own coercion does the rest.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRewriter};
use datafusion::common::{DFSchema, ExprSchema, Result, ScalarValue};
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::{
    BinaryExpr, Distinct, Expr, ExprSchemable, LogicalPlan, Operator, Projection, Union, cast, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::calls::{prepare_aggregate, prepare_call, prepare_window, sort_by_argument};
use super::case::keep_lazy;
use super::casts::amend_casts;
use super::dictionaries::decode_operands;
use super::nested_order::{amend_comparison, amend_distinct_keys, amend_keys, amend_window_keys};
use super::{
    Operands, columns, compared_operands, decimal_literal_as_float, in_list, input_schema,
    map_named, recursion, replace_columns, replace_compared, rewrite_parts, subquery_comparison,
};
use crate::functions::{negate, session_zone, truncate_decimal};

#[derive(Debug)]
pub(super) struct Coercion;

impl AnalyzerRule for Coercion {
    fn name(&self) -> &str {
        "type_coercion"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        amend_casts(coerce_plan(plan, options)?, session_zone(options))
    }
}

/// Coerces a node's inputs before its subqueries, which need the final types of outer columns.
fn coerce_plan(plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
    let plan = plan
        .map_children(|input| coerce_plan(input, options).map(Transformed::yes))?
        .data;
    let schema = input_schema(&plan)?;
    let retype = |part: Expr, _: &DFSchema| match part {
        Expr::OuterReferenceColumn(field, column) => {
            let field = schema.field_from_column(&column).map_or(field, Arc::clone);
            Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
        }
        other => Ok(Transformed::no(other)),
    };
    let plan = plan.map_subqueries(|subquery| {
        let is_outer = |part: &Expr| matches!(part, Expr::OuterReferenceColumn(..));
        let retyped = subquery.transform_up(|node| rewrite_parts(node, is_outer, retype))?;
        coerce_plan(retyped.data, options).map(Transformed::yes)
    })?;
    coerce_node(plan.data, &schema, options)
}

fn coerce_node(
    plan: LogicalPlan,
    schema: &DFSchema,
    options: &ConfigOptions,
) -> Result<LogicalPlan> {
    let mut stock = TypeCoercionRewriter::new(schema);
    let mut coerce = |expr: Expr| {
        let mut expr = decode_operands(expr, schema)?;
        let is_integer_division = divides_integers(&expr, schema)?;
        prepare(&mut expr, schema, options)?;
        let mut expr = finish(stock.f_up(expr)?.data, schema)?;
        // A UBIGINT and a signed integer meet as decimals.
        if is_integer_division && expr.get_type(schema)?.is_decimal() {
            expr = cast(truncate_decimal(expr, None), DataType::Decimal128(20, 0));
        }
        Ok(Transformed::yes(expr))
    };
    let mut plan = map_named(plan, |expr| expr.transform_up(&mut coerce))?.data;
    match &mut plan {
        LogicalPlan::TableScan(_) => return widen_decimal_columns(plan),
        LogicalPlan::Filter(filter) => {
            filter.predicate =
                std::mem::take(&mut filter.predicate).cast_to(&DataType::Boolean, schema)?;
        }
        LogicalPlan::Join(join) => {
            for (left, right) in &mut join.on {
                Operands::new([left], join.left.schema())?
                    .with(right, join.right.schema())?
                    .unify(options);
            }
        }
        LogicalPlan::Sort(sort) => {
            amend_keys(&mut sort.expr, schema)?;
        }
        LogicalPlan::Distinct(Distinct::On(distinct)) => amend_distinct_keys(distinct, schema)?,
        LogicalPlan::RecursiveQuery(query) => recursion::keep_types(query)?,
        LogicalPlan::Union(union) => unify_inputs(union, options)?,
        _ => {}
    }
    stock.coerce_plan(plan)?.recompute_schema()
}

fn divides_integers(expr: &Expr, schema: &DFSchema) -> Result<bool> {
    let is_integer = |operand: &Expr| operand.get_type(schema).map(|found| found.is_integer());
    Ok(match expr {
        Expr::BinaryExpr(binary) if binary.op == Operator::Divide => {
            is_integer(&binary.left)? && is_integer(&binary.right)?
        }
        _ => false,
    })
}

/// Casts the operands of an expression whose own operands have been coerced.
fn prepare(expr: &mut Expr, schema: &DFSchema, options: &ConfigOptions) -> Result<()> {
    Operands::new(compared_operands(expr), schema)?.unify(options);
    // `nullif`, `greatest` and `least` return an operand, so keep their intervals as they are.
    if !matches!(expr, Expr::ScalarFunction(_)) {
        Operands::new(compared_operands(expr), schema)?.by_length();
    }
    if let Some((value, subquery)) = subquery_comparison(expr) {
        let mut outputs = columns(subquery);
        Operands::new(&mut outputs, subquery.schema())?
            .with(value, schema)?
            .unify(options);
        if let [item] = &mut outputs[..]
            && let Some(common) =
                comparison_coercion(&value.get_type(schema)?, &item.get_type(subquery.schema())?)
        {
            *item = std::mem::take(item).cast_to(&common, subquery.schema())?;
        }
        return replace_compared(subquery, outputs);
    }
    match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Divide,
            right,
        }) => {
            Operands::new([left.as_mut(), right.as_mut()], schema)?.in_floating_point();
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.is_numerical_operators() => {
            let operands = Operands::new([left.as_mut(), right.as_mut()], schema)?;
            // The length of a day or a month depends on the zone.
            if operands.has_interval() {
                operands.in_session_zone(options)
            } else {
                operands.unify(options)
            }
        }
        Expr::Case(case) => {
            let results = case
                .when_then_expr
                .iter_mut()
                .map(|(_, then)| then)
                .chain(&mut case.else_expr);
            Operands::new(results.map(Box::as_mut), schema)?.unify(options);
        }
        Expr::ScalarFunction(_) => prepare_call(expr, schema, options)?,
        Expr::AggregateFunction(call) => {
            prepare_aggregate(&call.func, &mut call.params.args, schema)?;
            // Under WITHIN GROUP or DISTINCT, the keys must keep matching the arguments.
            if !call.func.supports_within_group_clause() && !call.params.distinct {
                amend_keys(&mut call.params.order_by, schema)?;
            }
        }
        Expr::WindowFunction(call) => {
            amend_window_keys(&mut call.params, schema)?;
            prepare_window(call, schema)?;
        }
        _ => {}
    }
    Ok(())
}

/// Amends an expression that DataFusion has coerced.
fn finish(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    fold_cast_to_float(&mut expr);
    match &mut expr {
        Expr::ScalarFunction(call) => call.args.iter_mut().for_each(fold_cast_to_float),
        Expr::Case(case) => keep_lazy(case, schema)?,
        Expr::AggregateFunction(call) if call.params.distinct => {
            sort_by_argument(&mut call.params, schema)?
        }
        Expr::WindowFunction(call) => call.params.args.iter_mut().for_each(fold_cast_to_float),
        _ => {}
    }
    Ok(match expr {
        Expr::InList(test) => in_list::split(test),
        // Subtraction can be checked for overflow, which DataFusion's negation can't.
        Expr::Negative(value) => match value.get_type(schema)? {
            integer if integer.is_integer() => lit(ScalarValue::new_zero(&integer)?) - *value,
            exact if exact.is_decimal() || exact.is_temporal() => negate(*value),
            _ => Expr::Negative(value),
        },
        Expr::ScalarFunction(ref call)
            if matches!(call.name(), "arrow_cast" | "arrow_try_cast") =>
        {
            let data_type = expr.get_type(schema)?;
            widen_decimal(expr, &data_type)
        }
        _ => amend_comparison(expr, schema)?,
    })
}

fn fold_cast_to_float(expr: &mut Expr) {
    if let Expr::Cast(cast) = expr
        && let Some(float) = decimal_literal_as_float(&cast.expr, cast.field.data_type())
    {
        *expr = float;
    }
}

/// DataFusion's arithmetic on Decimal32 and Decimal64 loses digits.
fn widen_decimal(expr: Expr, data_type: &DataType) -> Expr {
    match data_type {
        DataType::Decimal32(digits, scale) | DataType::Decimal64(digits, scale) => {
            cast(expr, DataType::Decimal128(*digits, *scale))
        }
        _ => expr,
    }
}

fn widen_decimal_columns(scan: LogicalPlan) -> Result<LogicalPlan> {
    let outputs = columns(&scan).into_iter().zip(scan.schema().fields());
    let widened = outputs
        .map(|(column, field)| widen_decimal(column, field.data_type()))
        .collect();
    let mut plan = Arc::new(scan);
    replace_columns(&mut plan, widened)?;
    Ok(Arc::unwrap_or_clone(plan))
}

fn unify_inputs(union: &mut Union, options: &ConfigOptions) -> Result<()> {
    let mut outputs: Vec<_> = union.inputs.iter().map(|input| columns(input)).collect();
    for position in 0..union.schema.fields().len() {
        let mut operands = Operands::default();
        for (input, columns) in union.inputs.iter().zip(&mut outputs) {
            if let Some(column) = columns.get_mut(position) {
                operands = operands.with(column, input.schema())?;
            }
        }
        operands.unify(options);
    }
    for (input, columns) in union.inputs.iter_mut().zip(outputs) {
        replace_columns(input, columns)?;
        rename_columns(input, &union.schema)?;
    }
    // DataFusion starts from the union's old types, which our choices may have overturned.
    *union = Union::try_new_with_loose_types(std::mem::take(&mut union.inputs))?;
    Ok(())
}

/// DataFusion flattens nested unions by moving a projection onto each input, under the same names.
fn rename_columns(input: &mut Arc<LogicalPlan>, union: &DFSchema) -> Result<()> {
    let names = || union.fields().iter().map(|field| field.name());
    if input
        .schema()
        .fields()
        .iter()
        .map(|field| field.name())
        .eq(names())
    {
        return Ok(());
    }
    let renamed = columns(input)
        .into_iter()
        .zip(names())
        .map(|(column, name)| column.alias(name));
    let projection = Projection::try_new(renamed.collect(), Arc::clone(input))?;
    *input = Arc::new(LogicalPlan::Projection(projection));
    Ok(())
}
