//! Readies the calls of particular functions for DataFusion's coercion.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::functions_nested::expr_fn::{array_concat, array_length};
use datafusion::logical_expr::expr::{AggregateFunctionParams, WindowFunction};
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, WindowFunctionDefinition, cast, lit, try_cast,
};

use super::{Operands, is_constant, update};
use crate::functions::{EQUALS_ANY, constant_argument, patched, settle_type, truncate_decimal};

pub(super) fn prepare_call(
    expr: &mut Expr,
    schema: &DFSchema,
    options: &ConfigOptions,
) -> Result<()> {
    let Expr::ScalarFunction(call) = expr else {
        return Ok(());
    };
    if let Some(function) = patched(&call.func) {
        call.func = function;
    }
    settle_type(call, schema)?;
    let args = &mut call.args;
    decode_mixed_dictionaries(args, schema)?;
    if needs_plain_lists(call.func.name()) {
        as_plain_lists(args, schema)?;
    }
    match call.func.name() {
        "power" | "log" => Operands::new(args, schema)?.in_floating_point(),
        "trunc" if matches!(args.len(), 1 | 2) => match args[0].get_type(schema)? {
            DataType::Decimal128(..) => *expr = truncate_decimal(args.remove(0), args.pop()),
            _ => as_doubles(&mut args[..1], schema)?,
        },
        "atan2" | "nanvl" => as_doubles(args, schema)?,
        // The result may need one more digit.
        "ceil" | "floor" if args.len() == 1 => {
            if let DataType::Decimal128(digits @ ..DECIMAL128_MAX_PRECISION, scale @ 1..) =
                args[0].get_type(schema)?
            {
                update(&mut args[0], |value| {
                    cast(value, DataType::Decimal128(digits + 1, scale))
                });
            }
        }
        // DataFusion would join the lists as text.
        "concat"
            if !args.is_empty()
                && args
                    .iter()
                    .all(|arg| arg.get_type(schema).is_ok_and(|t| t.is_list())) =>
        {
            *expr = array_concat(std::mem::take(args));
        }
        "array_sort" => {
            let defaults = ["ASC", "NULLS LAST"]
                .into_iter()
                .skip(args.len().saturating_sub(1));
            args.extend(defaults.map(lit));
        }
        // DataFusion would count the characters of the list as text.
        "character_length" if args.len() == 1 && args[0].get_type(schema)?.is_list() => {
            *expr = cast(array_length(args.remove(0)), DataType::Int32);
        }
        name @ ("cast_to_type" | "try_cast_to_type") if args.len() == 2 => {
            let to = args[1].get_type(schema)?;
            let value = args.remove(0);
            *expr = if name == "cast_to_type" {
                cast(value, to)
            } else {
                try_cast(value, to)
            };
        }
        "to_char" => {
            if let [_, Expr::Literal(format, _)] = &args[..]
                && format
                    .try_as_str()
                    .flatten()
                    .is_some_and(|format| !format.contains('%'))
            {
                return plan_err!(
                    "to_char takes a strftime pattern such as '%Y-%m-%d', not '{format}'"
                );
            }
            Operands::new(args, schema)?.in_session_zone(options);
        }
        // As nanoseconds, which DataFusion would choose, only some dates are in range.
        "date_trunc"
            if args.len() == 2
                && matches!(
                    args[1].get_type(schema)?,
                    DataType::Date32 | DataType::Date64
                ) =>
        {
            update(&mut args[1], |date| {
                cast(date, DataType::Timestamp(TimeUnit::Microsecond, None))
            });
        }
        "date_part" | "date_trunc" => Operands::new(args, schema)?.in_session_zone(options),
        "nvl2" => Operands::new(args.iter_mut().skip(1), schema)?.unify(options),
        name if matches!(name, "coalesce" | "nvl" | "make_array") || name.starts_with("array_") => {
            Operands::new(args, schema)?.unify(options);
        }
        _ => {}
    }
    Ok(())
}

/// Whether a function may fail on a list whose items have a name of their own or can't be NULL, as
/// those from Parquet do. The tests that the scan runs itself must keep their bare columns.
fn needs_plain_lists(function: &str) -> bool {
    let is_for_scan =
        function.starts_with("array_has") || [EQUALS_ANY, "array_distance"].contains(&function);
    let takes_lists = function.starts_with("array")
        || ["character_length", "concat", "flatten", "make_array"].contains(&function);
    takes_lists && !is_for_scan
}

fn as_plain_lists(args: &mut [Expr], schema: &DFSchema) -> Result<()> {
    for arg in args {
        let from = arg.get_type(schema)?;
        let to = plain_list(&from);
        if to != from {
            update(arg, |list| cast(list, to));
        }
    }
    Ok(())
}

fn plain_list(data_type: &DataType) -> DataType {
    let plain =
        |item: &FieldRef| Arc::new(Field::new_list_field(plain_list(item.data_type()), true));
    match data_type {
        DataType::List(item) => DataType::List(plain(item)),
        DataType::LargeList(item) => DataType::LargeList(plain(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(plain(item), *size),
        other => other.clone(),
    }
}

/// Casts exact numbers to doubles, where DataFusion would choose 32-bit floats.
fn as_doubles(args: &mut [Expr], schema: &DFSchema) -> Result<()> {
    for arg in args {
        let from = arg.get_type(schema)?;
        if from.is_numeric() && !from.is_floating() {
            update(arg, |value| cast(value, DataType::Float64));
        }
    }
    Ok(())
}

pub(super) fn prepare_aggregate(
    function: &AggregateUDF,
    args: &mut [Expr],
    schema: &DFSchema,
) -> Result<()> {
    let name = function.name();
    if let Some(last) = constant_argument(function).and_then(|place| args.get(place))
        && !is_constant(last)
    {
        return plan_err!("the last argument of {name} must be a constant");
    }
    if let ("sum", [value]) = (name, &mut *args)
        && value.get_type(schema)? == DataType::Boolean
    {
        update(value, |truth| cast(truth, DataType::Int64));
    }
    if name == "nth_value" && args.get(1) == Some(&lit(0_i64)) {
        return plan_err!("nth_value counts from 1");
    }
    // These have no kernel for an untyped NULL.
    if let ("sum" | "avg" | "median" | "bit_and" | "bit_or" | "bit_xor", [value]) = (name, args)
        && value.get_type(schema)?.is_null()
    {
        update(value, |null| cast(null, DataType::Int64));
    }
    Ok(())
}

/// The default of `lag` and `lead` takes the type of their value, by SQL's cast and not by Arrow's.
pub(super) fn prepare_window(call: &mut WindowFunction, schema: &DFSchema) -> Result<()> {
    if let WindowFunctionDefinition::AggregateUDF(function) = &call.fun {
        prepare_aggregate(function, &mut call.params.args, schema)?;
    }
    if let ("lag" | "lead", [value, _, default]) = (call.fun.name(), &mut call.params.args[..]) {
        let to = value.get_type(schema)?;
        if !to.is_null() && default.get_type(schema)? != to {
            update(default, |default| cast(default, to));
        }
    }
    Ok(())
}

/// Gives the sort key of a DISTINCT aggregate the text cast that coercion gave its argument, since
/// the two must be the same expression.
pub(super) fn sort_by_argument(
    call: &mut AggregateFunctionParams,
    schema: &DFSchema,
) -> Result<()> {
    if let (Some(argument @ Expr::Cast(cast)), [key]) = (call.args.first(), &mut call.order_by[..])
        && *cast.expr == key.expr
    {
        let is_text = match key.expr.get_type(schema)? {
            DataType::Dictionary(_, values) => values.is_string(),
            other => other.is_string(),
        };
        if is_text && cast.field.data_type().is_string() {
            key.expr = argument.clone();
        }
    }
    Ok(())
}

/// DataFusion would give dictionaries with signed and with unsigned keys a decimal for a key.
fn decode_mixed_dictionaries(args: &mut [Expr], schema: &DFSchema) -> Result<()> {
    let mut dictionaries = Vec::new();
    for arg in args {
        if let DataType::Dictionary(key, values) = arg.get_type(schema)? {
            dictionaries.push((arg, key, values));
        }
    }
    if dictionaries.windows(2).any(|pair| pair[0].1 != pair[1].1) {
        for (arg, _, values) in dictionaries {
            update(arg, |arg| cast(arg, *values));
        }
    }
    Ok(())
}
