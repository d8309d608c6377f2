//! Functions from a float to a float of the same width, also inside lists and structs.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, FieldRef, Float16Type, Float32Type, Float64Type,
};
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::nested::item_of;
use super::patched::on_array;

/// The name of the function that maps -0.0 to 0.0 and every NaN to the one positive NaN.
///
/// Arrow compares, sorts and hashes floats by their bits. On canonical values that gives SQL's
/// answers.
pub const CANONICAL: &str = "canonical";

type Half = <Float16Type as ArrowPrimitiveType>::Native;

static CANONICAL_FUNCTION: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| function(Mapping::Canonical));
static ROUND_FUNCTION: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| function(Mapping::RoundHalfEven));

pub(super) fn all() -> [Arc<ScalarUDF>; 2] {
    [Arc::clone(&CANONICAL_FUNCTION), Arc::clone(&ROUND_FUNCTION)]
}

/// The canonical value of a float expression. A literal is folded.
pub(crate) fn canonical(mut expr: Expr) -> Expr {
    match &mut expr {
        Expr::Literal(ScalarValue::Float64(value), _) => *value = value.map(canonical_f64),
        Expr::Literal(ScalarValue::Float32(value), _) => *value = value.map(canonical_f32),
        Expr::ScalarFunction(call) if call.name() == CANONICAL => {}
        _ => {
            return Expr::ScalarFunction(ScalarFunction::new_udf(
                Arc::clone(&CANONICAL_FUNCTION),
                vec![expr],
            ));
        }
    }
    expr
}

pub(crate) fn round_half_even(expr: Expr) -> Expr {
    Expr::ScalarFunction(ScalarFunction::new_udf(
        Arc::clone(&ROUND_FUNCTION),
        vec![expr],
    ))
}

pub(super) fn canonical_array(array: &ArrayRef) -> Result<ArrayRef> {
    match has_floats(array.data_type()) {
        true => map_floats(array, canonical_f64, canonical_f32),
        false => Ok(Arc::clone(array)),
    }
}

pub(super) fn round_floats(array: &ArrayRef) -> Result<ArrayRef> {
    map_floats(array, f64::round_ties_even, f32::round_ties_even)
}

/// Whether a type is a float, or holds one at any depth.
pub(crate) fn has_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => has_floats(values),
        DataType::Struct(fields) => fields.iter().any(|field| has_floats(field.data_type())),
        other => {
            other.is_floating() || item_of(other).is_some_and(|item| has_floats(item.data_type()))
        }
    }
}

// Adding zero turns -0.0 into 0.0 and changes no other number.
pub(super) fn canonical_f64(value: f64) -> f64 {
    if value.is_nan() {
        f64::NAN
    } else {
        value + 0.0
    }
}

fn canonical_f32(value: f32) -> f32 {
    if value.is_nan() {
        f32::NAN
    } else {
        value + 0.0
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Mapping {
    Canonical,
    RoundHalfEven,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FloatFunction {
    mapping: Mapping,
    signature: Signature,
}

fn function(mapping: Mapping) -> Arc<ScalarUDF> {
    Arc::new(
        FloatFunction {
            mapping,
            signature: Signature::any(1, Volatility::Immutable),
        }
        .into(),
    )
}

fn map_floats(
    array: &ArrayRef,
    double: impl Fn(f64) -> f64 + Copy,
    single: impl Fn(f32) -> f32 + Copy,
) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Float64 => Arc::new(
            array
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(double),
        ),
        DataType::Float32 => Arc::new(
            array
                .as_primitive::<Float32Type>()
                .unary::<_, Float32Type>(single),
        ),
        DataType::Float16 => {
            let half = |value: Half| Half::from_f32(single(value.to_f32()));
            Arc::new(
                array
                    .as_primitive::<Float16Type>()
                    .unary::<_, Float16Type>(half),
            )
        }
        nested if has_floats(nested) => {
            let data = array.to_data();
            let children = data
                .child_data()
                .iter()
                .map(|child| make_array(child.clone()));
            let children = children.map(|child| Ok(map_floats(&child, double, single)?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => Arc::clone(array),
    })
}

impl ScalarUDFImpl for FloatFunction {
    fn name(&self) -> &str {
        match self.mapping {
            Mapping::Canonical => CANONICAL,
            Mapping::RoundHalfEven => "round_half_even",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match types {
            [float] if has_floats(float) => Ok(float.clone()),
            _ => plan_err!("{} takes one FLOAT or DOUBLE", self.name()),
        }
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let [field] = take_function_args(self.name(), args.arg_fields)?;
        self.return_type(std::slice::from_ref(field.data_type()))?;
        Ok(Arc::new(field.as_ref().clone().with_name(self.name())))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let map = |array: &ArrayRef| match self.mapping {
            Mapping::Canonical => map_floats(array, canonical_f64, canonical_f32),
            Mapping::RoundHalfEven => round_floats(array),
        };
        let [value] = take_function_args(self.name(), &args.args)?;
        on_array(value, map)
    }

    /// Collapses a repeated call, as arises when a filter is pushed below a DISTINCT.
    fn simplify(&self, args: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        Ok(match args.as_slice() {
            [inner @ Expr::ScalarFunction(call)] if call.name() == self.name() => {
                ExprSimplifyResult::Simplified(inner.clone())
            }
            _ => ExprSimplifyResult::Original(args),
        })
    }
}
