//! Type coercion. At each node our choices come first, and DataFusion's own coercion does the rest.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRewriter};
use datafusion::common::{DFSchema, ExprSchema, Result, ScalarValue, plan_err};
use datafusion::functions::math::expr_fn::round;
use datafusion::functions_nested::expr_fn::array_length;
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast, Union, cast, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::{
    Operands, columns, compared_operands, decimal_literal_as_float, in_list, input_schema,
    map_named, replace_columns, replace_compared, rewrite_parts, subquery_comparison, update,
};
use crate::functions::round_half_even;

#[derive(Debug)]
pub(super) struct Coercion;

impl AnalyzerRule for Coercion {
    fn name(&self) -> &str {
        "type_coercion"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        coerce_plan(plan, options)
    }
}

/// A node's inputs come before its subqueries, which must know the types that their outer columns end up with.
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
    let mut coerce = |mut expr: Expr| {
        prepare(&mut expr, schema, options)?;
        Ok(Transformed::yes(finish(stock.f_up(expr)?.data, schema)?))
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
            for key in &mut sort.expr {
                Operands::new([&mut key.expr], schema)?.by_length();
            }
        }
        LogicalPlan::Union(union) => unify_inputs(union, options)?,
        _ => {}
    }
    stock.coerce_plan(plan)?.recompute_schema()
}

/// Casts the operands of an expression whose own operands have been coerced.
fn prepare(expr: &mut Expr, schema: &DFSchema, options: &ConfigOptions) -> Result<()> {
    Operands::new(compared_operands(expr), schema)?.unify(options);
    // A function returns one of its operands, so they must stay as they are.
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
            Operands::new([left.as_mut(), right.as_mut()], schema)?.unify(options);
        }
        Expr::Case(case) => {
            let results = case
                .when_then_expr
                .iter_mut()
                .map(|(_, then)| then)
                .chain(&mut case.else_expr);
            Operands::new(results.map(Box::as_mut), schema)?.unify(options);
        }
        Expr::ScalarFunction(call) => match call.func.name() {
            "power" | "log" => Operands::new(&mut call.args, schema)?.in_floating_point(),
            "array_sort" => {
                let defaults = ["ASC", "NULLS LAST"]
                    .into_iter()
                    .skip(call.args.len().saturating_sub(1));
                call.args.extend(defaults.map(lit));
            }
            // DataFusion would count the characters of the list as text.
            "character_length"
                if call.args.len() == 1 && call.args[0].get_type(schema)?.is_list() =>
            {
                *expr = cast(array_length(call.args.remove(0)), DataType::Int32);
            }
            "to_char" => {
                if let [_, Expr::Literal(format, _)] = &call.args[..]
                    && format
                        .try_as_str()
                        .flatten()
                        .is_some_and(|format| !format.contains('%'))
                {
                    return plan_err!(
                        "to_char takes a strftime pattern such as '%Y-%m-%d', not '{format}'"
                    );
                }
            }
            "nvl2" => Operands::new(call.args.iter_mut().skip(1), schema)?.unify(options),
            name if matches!(name, "coalesce" | "nvl" | "make_array")
                || name.starts_with("array_") =>
            {
                Operands::new(&mut call.args, schema)?.unify(options);
            }
            _ => {}
        },
        Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field }) => {
            round_before_cast(value, field.data_type(), schema)?;
        }
        _ => {}
    }
    Ok(())
}

/// Arrow truncates where SQL rounds. The simplifier would also drop such a cast from a comparison as if it were exact.
fn round_before_cast(value: &mut Expr, target: &DataType, schema: &DFSchema) -> Result<()> {
    let places = match target {
        DataType::Decimal128(_, scale) if !matches!(value, Expr::Literal(..)) => *scale,
        _ if target.is_integer() => 0,
        _ => return Ok(()),
    };
    match value.get_type(schema)? {
        DataType::Decimal128(_, scale) if scale > places => {
            update(value, |v| round(vec![v, lit(i32::from(places))]))
        }
        float if float.is_floating() && target.is_integer() => update(value, round_half_even),
        _ => {}
    }
    Ok(())
}

/// Amends an expression that DataFusion has coerced.
fn finish(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    fold_cast_to_float(&mut expr);
    if let Expr::ScalarFunction(call) = &mut expr {
        call.args.iter_mut().for_each(fold_cast_to_float);
    }
    Ok(match expr {
        Expr::InList(test) => in_list::split(test),
        // Subtraction can be checked for overflow, which DataFusion's negation can't.
        Expr::Negative(value) => match value.get_type(schema)? {
            integer if integer.is_integer() => lit(ScalarValue::new_zero(&integer)?) - *value,
            _ => Expr::Negative(value),
        },
        Expr::ScalarFunction(ref call)
            if matches!(call.name(), "arrow_cast" | "arrow_try_cast") =>
        {
            let data_type = expr.get_type(schema)?;
            widen_decimal(expr, &data_type)
        }
        _ => expr,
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
    }
    // DataFusion starts from the union's old types, which our choices may have overturned.
    *union = Union::try_new_with_loose_types(std::mem::take(&mut union.inputs))?;
    Ok(())
}
