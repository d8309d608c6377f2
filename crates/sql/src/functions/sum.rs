//! `sum` that is exact or an error. Doubles and durations are left to DataFusion's.

use arrow::array::{ArrowNativeTypeOp, ArrowPrimitiveType};
use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Decimal128Type, Decimal256Type,
    FieldRef, Int64Type, UInt64Type, i256,
};
use datafusion::common::Result;
use datafusion::functions_aggregate::sum::Sum as StockSum;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, Documentation, GroupsAccumulator, ReversedUDAF, Signature,
    TypeSignature,
};

use super::fold::Fold;
use super::total::{MovingTotal, Output, Total, state_fields};

/// The type in which values are summed, if that can be done exactly.
pub(super) fn exact_sum_type(input: &DataType) -> Option<DataType> {
    use DataType::*;
    match input {
        Int64 | UInt64 => Some(input.clone()),
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => {
            Some(Decimal128(DECIMAL128_MAX_PRECISION, *scale))
        }
        Decimal256(_, scale) => Some(Decimal256(DECIMAL256_MAX_PRECISION, *scale)),
        _ => None,
    }
}

pub(super) fn exact_total(args: &AccumulatorArgs, output: Output) -> Option<Box<dyn Accumulator>> {
    let sum_type = exact_sum_type(args.expr_fields.first()?.data_type())?;
    let create = match sum_type {
        DataType::Int64 => Total::<Int64Type>::boxed,
        DataType::UInt64 => Total::<UInt64Type>::boxed,
        DataType::Decimal128(..) => Total::<Decimal128Type>::boxed,
        _ => Total::<Decimal256Type>::boxed,
    };
    Some(create(&sum_type, args.is_distinct, output))
}

pub(super) fn exact_group_sums(args: &AccumulatorArgs) -> Option<Box<dyn GroupsAccumulator>> {
    fn sums<T: ArrowPrimitiveType + Send>(
        data_type: &DataType,
        add: impl Fn(T::Native, T::Native) -> Option<T::Native> + Send + Sync + 'static,
    ) -> Box<dyn GroupsAccumulator> {
        Fold::<T, _>::boxed(data_type, T::Native::ZERO, add)
    }
    let sum_type = exact_sum_type(args.expr_fields.first()?.data_type())?;
    Some(match sum_type {
        DataType::Int64 => sums::<Int64Type>(&sum_type, i64::checked_add),
        DataType::UInt64 => sums::<UInt64Type>(&sum_type, u64::checked_add),
        DataType::Decimal128(..) => sums::<Decimal128Type>(&sum_type, i128::checked_add),
        _ => sums::<Decimal256Type>(&sum_type, i256::checked_add),
    })
}

/// An accumulator that can forget the rows that leave a window frame.
pub(super) fn moving_total(args: &AccumulatorArgs, output: Output) -> Option<Box<dyn Accumulator>> {
    let is_plain_double =
        !args.is_distinct && *args.expr_fields.first()?.data_type() == DataType::Float64;
    if is_plain_double {
        Some(MovingTotal::boxed(output))
    } else {
        exact_total(args, output)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Sum(StockSum, Signature);

impl Default for Sum {
    /// It also counts the booleans that are true.
    fn default() -> Self {
        let stock = StockSum::default();
        let mut signature = stock.signature().clone();
        let booleans = TypeSignature::Exact(vec![DataType::Boolean]);
        if let TypeSignature::OneOf(forms) = &mut signature.type_signature {
            forms.push(booleans);
        }
        Self(stock, signature)
    }
}

impl AggregateUDFImpl for Sum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        if matches!(types, [DataType::Null | DataType::Boolean]) {
            return Ok(DataType::Int64);
        }
        types
            .first()
            .and_then(exact_sum_type)
            .map_or_else(|| self.0.return_type(types), Ok)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        match exact_sum_type(args.return_type()) {
            Some(sum_type) => Ok(state_fields(&args, sum_type, Output::Sum)),
            None => self.0.state_fields(args),
        }
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        exact_total(&args, Output::Sum).map_or_else(|| self.0.accumulator(args), Ok)
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        moving_total(&args, Output::Sum).map_or_else(|| self.0.create_sliding_accumulator(args), Ok)
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        exact_group_sums(&args).map_or_else(|| self.0.create_groups_accumulator(args), Ok)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }
}
