//! Several sort keys as one string of bytes that sorts as they do.

use std::sync::{Arc, LazyLock};

use arrow::array::LargeBinaryArray;
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, SortExpr,
    Volatility, lit,
};

use super::patched::{constant_text, on_arrays};

pub(super) static FUNCTION: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Arc::new(SortRow(Signature::variadic_any(Volatility::Immutable)).into()));

/// The bytes to sort by, in ascending order, in place of `keys`.
///
/// The first argument has two letters for each key: `a` or `d` for its direction, and `f` or `l`
/// for its NULLs.
pub(crate) fn sort_row(keys: Vec<SortExpr>) -> Expr {
    let letters = |key: &SortExpr| {
        let direction = if key.asc { 'a' } else { 'd' };
        let nulls = if key.nulls_first { 'f' } else { 'l' };
        [direction, nulls]
    };
    let orders: String = keys.iter().flat_map(letters).collect();
    let values = keys.into_iter().map(|key| key.expr);
    FUNCTION.call([lit(orders)].into_iter().chain(values).collect())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SortRow(Signature);

impl ScalarUDFImpl for SortRow {
    fn name(&self) -> &str {
        "sort_row"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::LargeBinary)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let orders = args
            .args
            .first()
            .and_then(constant_text)
            .unwrap_or_default();
        let keys = args.args.get(1..).unwrap_or_default();
        if keys.is_empty() || orders.len() != 2 * keys.len() {
            return exec_err!("sort_row takes two letters for each key, and then the keys");
        }
        let field = |(key, letters): (&ColumnarValue, &[u8])| {
            let options = SortOptions::new(letters[0] == b'd', letters[1] == b'f');
            SortField::new_with_options(key.data_type(), options)
        };
        let fields = keys.iter().zip(orders.as_bytes().chunks(2)).map(field);
        let converter = RowConverter::new(fields.collect())?;
        on_arrays(keys, |arrays| {
            let rows = converter.convert_columns(arrays)?;
            Ok(Arc::new(LargeBinaryArray::from_iter_values(&rows)))
        })
    }
}
