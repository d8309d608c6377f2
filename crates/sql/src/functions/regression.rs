//! `regr_r2`, corrected to give 1 rather than NULL when y is constant and x is not.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::regr::regr_r2_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, Signature,
};

pub(super) fn r_squared() -> Arc<AggregateUDF> {
    Arc::new(RSquared(regr_r2_udaf()).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct RSquared(Arc<AggregateUDF>);

impl AggregateUDFImpl for RSquared {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Fit(self.0.accumulator(args)?)))
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }
}

#[derive(Debug)]
struct Fit(Box<dyn Accumulator>);

impl Accumulator for Fit {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.0.update_batch(columns)
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.0.retract_batch(columns)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.0.state()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        use ScalarValue::Float64;
        // The state is the count, the two means, the two sums of squared deviations, and the sum of
        // products.
        match self.0.state()?[..] {
            [_, _, _, Float64(Some(x_spread)), Float64(Some(0.0)), _] if x_spread > 0.0 => {
                Ok(1.0.into())
            }
            _ => self.0.evaluate(),
        }
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}
