//! Corrections to DataFusion's functions of numbers.

use std::f64::consts::LN_2;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array};
use arrow::compute::kernels::numeric::neg;
use arrow::compute::{binary, cast};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int64Type};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
    cast as cast_expr, lit,
};

use super::patched::{on_array, on_arrays};

static NEGATE: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| Exact::Negate.function(1));
static TRUNCATE: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| Exact::Truncate.function(2));

pub(super) fn all() -> [Arc<ScalarUDF>; 2] {
    [Arc::clone(&NEGATE), Arc::clone(&TRUNCATE)]
}

/// Negates a value. DataFusion's own minus fails on a constant NULL decimal or interval.
pub(crate) fn negate(value: Expr) -> Expr {
    NEGATE.call(vec![value])
}

/// Truncates a decimal exactly. DataFusion's `trunc` uses floats, where 4.35 is 4.3499...
pub(crate) fn truncate_decimal(value: Expr, places: Option<Expr>) -> Expr {
    TRUNCATE.call(vec![
        value,
        cast_expr(places.unwrap_or_else(|| lit(0)), DataType::Int64),
    ])
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Exact {
    Negate,
    Truncate,
}

impl Exact {
    fn function(self, arguments: usize) -> Arc<ScalarUDF> {
        Arc::new(ExactFunction(self, Signature::any(arguments, Volatility::Immutable)).into())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ExactFunction(Exact, Signature);

impl ScalarUDFImpl for ExactFunction {
    fn name(&self) -> &str {
        match self.0 {
            Exact::Negate => "checked_negate",
            Exact::Truncate => "trunc_decimal",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match types {
            [value] | [value @ DataType::Decimal128(..), DataType::Int64] => Ok(value.clone()),
            _ => plan_err!("{} takes a DECIMAL and a BIGINT", self.name()),
        }
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&args.args, |arrays| match self.0 {
            Exact::Negate => Ok(neg(&arrays[0])?),
            Exact::Truncate => truncate(arrays[0].as_primitive(), &arrays[1]),
        })
    }
}

fn truncate(decimals: &Decimal128Array, places: &ArrayRef) -> Result<ArrayRef> {
    let scale = i64::from(decimals.scale());
    let truncated = binary::<_, _, _, Decimal128Type>(
        decimals,
        places.as_primitive::<Int64Type>(),
        |value, places| {
            let dropped_digits = scale.saturating_sub(places).clamp(0, 39) as u32;
            10_i128
                .checked_pow(dropped_digits)
                .map_or(0, |unit| value - value % unit)
        },
    )?;
    Ok(Arc::new(
        truncated.with_data_type(decimals.data_type().clone()),
    ))
}

fn is_all_finite(values: &ArrayRef) -> bool {
    match values.data_type() {
        DataType::Float64 => values
            .as_primitive::<Float64Type>()
            .values()
            .iter()
            .all(|value| value.is_finite()),
        DataType::Float32 => values
            .as_primitive::<Float32Type>()
            .values()
            .iter()
            .all(|value| value.is_finite()),
        _ => true,
    }
}

/// Runs the stock function, and takes each result that is infinite or NaN from `mend`, which gets
/// the row's arguments.
fn mend_overflow(
    stock: &ScalarUDF,
    args: ScalarFunctionArgs,
    mend: fn(&[f64], f64) -> f64,
) -> Result<ColumnarValue> {
    let mut values = args.args.clone();
    let result = stock.invoke_with_args(args)?;
    if is_all_finite(&result.to_array(1)?) {
        return Ok(result);
    }
    let result_type = result.data_type();
    values.insert(0, result);
    let as_doubles =
        |value: &ColumnarValue| on_array(value, |array| Ok(cast(array, &DataType::Float64)?));
    on_arrays(
        &values.iter().map(as_doubles).collect::<Result<Vec<_>>>()?,
        |arrays| {
            let columns: Vec<_> = arrays
                .iter()
                .map(|array| array.as_primitive::<Float64Type>())
                .collect();
            let mended = |row, result: f64| {
                let arguments = || {
                    columns[1..]
                        .iter()
                        .map(|column| column.value(row))
                        .collect::<Vec<_>>()
                };
                if result.is_finite() {
                    result
                } else {
                    mend(&arguments(), result)
                }
            };
            let results = columns[0]
                .iter()
                .enumerate()
                .map(|(row, result)| Some(mended(row, result?)));
            Ok(cast(&results.collect::<Float64Array>(), &result_type)?)
        },
    )
}

/// Mends `round` and `trunc`, which scale by a power of ten that overflows when the number of
/// places is very large or very negative.
pub(super) fn to_places(stock: &ScalarUDF, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if args.args.len() == 1 {
        return stock.invoke_with_args(args);
    }
    mend_overflow(stock, args, |arguments, result| match *arguments {
        [value, places] if places >= 0.0 || !value.is_finite() => value,
        _ if result.is_nan() => 0.0,
        _ => result,
    })
}

/// Mends `asinh` and `acosh` of huge values, which overflow when the argument is doubled.
pub(super) fn inverse_hyperbolic(
    stock: &ScalarUDF,
    args: ScalarFunctionArgs,
) -> Result<ColumnarValue> {
    mend_overflow(stock, args, |arguments, result| {
        if result.is_nan() || arguments[0] == 0.0 {
            result
        } else {
            (arguments[0].abs().ln() + LN_2).copysign(result)
        }
    })
}
