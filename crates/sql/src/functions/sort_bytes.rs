//! A list or a struct as bytes that sort as it does, with a NULL inside it above every value.
//!
//! DataFusion's operators each place such a NULL in a way of their own. All agree on bytes.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, LargeBinaryArray};
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::common::utils::take_function_args;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::floats::canonical_array;
use super::patched::on_array;

pub(super) static FUNCTION: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Arc::new(SortBytes(Signature::any(1, Volatility::Immutable)).into()));

/// What to sort by in place of a key. That is the key itself, unless it is nested.
pub(crate) fn sortable(key: Expr, key_type: &DataType) -> Expr {
    if !key_type.is_nested() || !RowConverter::supports_fields(&[field(key_type)]) {
        return key;
    }
    FUNCTION.call(vec![key])
}

fn field(data_type: &DataType) -> SortField {
    SortField::new_with_options(data_type.clone(), SortOptions::default().nulls_last())
}

pub(super) fn encode(values: &ArrayRef) -> Result<ArrayRef> {
    let converter = RowConverter::new(vec![field(values.data_type())])?;
    let rows = converter.convert_columns(&[canonical_array(values)?])?;
    let nulls = values.logical_nulls();
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    let bytes = |row| is_valid(row).then(|| rows.row(row).data());
    Ok(Arc::new(
        (0..values.len()).map(bytes).collect::<LargeBinaryArray>(),
    ))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SortBytes(Signature);

impl ScalarUDFImpl for SortBytes {
    fn name(&self) -> &str {
        "sort_bytes"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::LargeBinary)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [value] = take_function_args(self.name(), args.args)?;
        on_array(&value, encode)
    }
}
