//! `min` and `max`. DataFusion's versions mishandle NaN and the infinities in groups, a sliding
//! frame that has only NULLs, NULLs inside lists and structs, and the length of intervals.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowNativeTypeOp};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature,
};

use super::fold::Fold;
use super::nested::{NestedExtreme, has_own_order};

/// Wraps DataFusion's `min` or `max`.
pub(crate) fn extreme(stock: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(Extreme(stock).into())
}

/// The corrected `min` and `max`, for a worker to register: a serialized plan has only the names of
/// its functions.
pub fn extremes() -> [Arc<AggregateUDF>; 2] {
    [min_udaf(), max_udaf()].map(extreme)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Extreme(Arc<AggregateUDF>);

impl Extreme {
    fn groups<T: ArrowPrimitiveType + Send>(&self) -> Box<dyn GroupsAccumulator> {
        if self.name() == "max" {
            let greater = |a: T::Native, b| Some(if a.is_lt(b) { b } else { a });
            Fold::<T, _>::boxed(&T::DATA_TYPE, T::Native::MIN_TOTAL_ORDER, greater)
        } else {
            let lesser = |a: T::Native, b| Some(if a.is_gt(b) { b } else { a });
            Fold::<T, _>::boxed(&T::DATA_TYPE, T::Native::MAX_TOTAL_ORDER, lesser)
        }
    }
}

impl AggregateUDFImpl for Extreme {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if !has_own_order(args.return_type()) {
            return self.0.accumulator(args);
        }
        let wanted = if self.name() == "max" {
            Ordering::Greater
        } else {
            Ordering::Less
        };
        Ok(Box::new(NestedExtreme {
            best: ScalarValue::try_from(args.return_type())?,
            wanted,
        }))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        args.return_type().is_floating()
            || !has_own_order(args.return_type()) && self.0.groups_accumulator_supported(args)
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if has_own_order(args.return_type()) {
            return self.accumulator(args);
        }
        let nothing = ScalarValue::try_from(args.return_type())?;
        Ok(Box::new(Sliding {
            stock: self.0.create_sliding_accumulator(args)?,
            values: 0,
            nothing,
        }))
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(match args.return_type() {
            DataType::Float16 => self.groups::<Float16Type>(),
            DataType::Float32 => self.groups::<Float32Type>(),
            DataType::Float64 => self.groups::<Float64Type>(),
            _ => self.0.create_groups_accumulator(args)?,
        })
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

/// Gives NULL for a frame with no values, where the stock accumulator repeats its last result.
#[derive(Debug)]
struct Sliding {
    stock: Box<dyn Accumulator>,
    /// The number of non-NULL values in the frame.
    values: usize,
    nothing: ScalarValue,
}

fn not_null(columns: &[ArrayRef]) -> usize {
    columns
        .iter()
        .map(|column| column.len() - column.logical_null_count())
        .sum()
}

impl Accumulator for Sliding {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.values += not_null(columns);
        self.stock.update_batch(columns)
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.values = self.values.saturating_sub(not_null(columns));
        self.stock.retract_batch(columns)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if self.values == 0 {
            Ok(self.nothing.clone())
        } else {
            self.stock.evaluate()
        }
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.stock.size()
    }
}
