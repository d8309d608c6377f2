//! Checked `+`, `-` and `*`. Integers and 38-digit decimals fail on overflow, and adding an
//! interval to a zoned timestamp works across a daylight-saving change.

use std::sync::{Arc, LazyLock};

use arrow::array::AsArray;
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, Field, FieldRef};
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{
    ColumnarValue, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use datafusion::physical_expr_common::datum::apply;

use super::intervals::INTERVAL;
use super::patched::on_arrays;
use super::zones::add_intervals;

static FUNCTIONS: LazyLock<[(Operator, Arc<ScalarUDF>); 3]> = LazyLock::new(|| {
    [Operator::Plus, Operator::Minus, Operator::Multiply].map(|op| {
        (
            op,
            Arc::new(
                Checked {
                    op,
                    signature: Signature::any(2, Volatility::Immutable),
                }
                .into(),
            ),
        )
    })
});

pub(super) fn all() -> impl Iterator<Item = Arc<ScalarUDF>> {
    FUNCTIONS.iter().map(|(_, function)| Arc::clone(function))
}

/// The function that stands in for an operator that can wrap around.
pub(crate) fn checked_arithmetic(op: Operator) -> Option<Arc<ScalarUDF>> {
    FUNCTIONS
        .iter()
        .find(|(known, _)| *known == op)
        .map(|(_, function)| Arc::clone(function))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    op: Operator,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.op {
            Operator::Plus => "checked_add",
            Operator::Minus => "checked_subtract",
            _ => "checked_multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match types {
            [left, right] if left == right && left.is_integer() => Ok(left.clone()),
            [
                left @ DataType::Decimal128(..),
                right @ DataType::Decimal128(..),
            ] => BinaryTypeCoercer::new(left, &self.op, right).get_result_type(),
            [instant @ DataType::Timestamp(..), INTERVAL] if self.op != Operator::Multiply => {
                Ok(instant.clone())
            }
            _ => plan_err!(
                "{} takes two decimals, or two integers of one type",
                self.name()
            ),
        }
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let [left, right] = take_function_args(self.name(), args.arg_fields)?;
        let data_type = self.return_type(&[left.data_type().clone(), right.data_type().clone()])?;
        Ok(Arc::new(Field::new(
            self.name(),
            data_type,
            left.is_nullable() || right.is_nullable(),
        )))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [left, right] = take_function_args(self.name(), &args.args)?;
        let result = match self.op {
            Operator::Plus => apply(left, right, numeric::add),
            Operator::Minus => apply(left, right, numeric::sub),
            _ => apply(left, right, numeric::mul),
        };
        if result.is_err() && right.data_type() == INTERVAL {
            return on_arrays(&args.args, |arrays| match self.op {
                Operator::Plus => add_intervals(&arrays[0], &arrays[1]),
                _ => add_intervals(&arrays[0], &numeric::neg(&arrays[1])?),
            });
        }
        let result = result?;
        // A decimal can fit its integer and still have more digits than its type allows.
        if let DataType::Decimal128(digits, scale) = *args.return_type() {
            let decimals = result.to_array(1)?;
            let decimals = decimals.as_primitive::<Decimal128Type>();
            let fits = |value: &i128| Decimal128Type::is_valid_decimal_precision(*value, digits);
            if !decimals.values().iter().all(fits)
                && decimals.validate_decimal_precision(digits).is_err()
            {
                return exec_err!(
                    "overflow: a result is out of the range of DECIMAL({digits},{scale})"
                );
            }
        }
        Ok(result)
    }
}
