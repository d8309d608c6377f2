//! A function that marks a subquery or a cast with a number, until the analyzer removes it.
//!
//! DataFusion names an aggregate, a window or a group key after its expression. In that name all
//! subqueries read alike, and casts are left out. So `sum(x)` would clash with `sum(x::DOUBLE)`.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

pub(crate) const NUMBERED: &str = "numbered";

pub(super) fn function() -> Arc<ScalarUDF> {
    Arc::new(Numbered(Signature::any(2, Volatility::Immutable)).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Numbered(Signature);

impl ScalarUDFImpl for Numbered {
    fn name(&self) -> &str {
        NUMBERED
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let [value, _] = take_function_args(NUMBERED, types)?;
        Ok(value.clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let [value, _] = take_function_args(NUMBERED, args.arg_fields)?;
        Ok(Arc::clone(value))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("a numbered expression was not analyzed")
    }
}
