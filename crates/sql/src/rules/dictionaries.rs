//! Decodes a dictionary of other values than text before anything is computed from it. DataFusion
//! refuses many such operands, and misreads some.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, cast};

use super::{is_comparison, update};

/// Decodes an operand if it is a dictionary of values that pass a test.
pub(crate) fn decode_if(operand: &mut Expr, schema: &DFSchema, test: fn(&DataType) -> bool) {
    // Their types may take long to find, and are no dictionaries.
    if !matches!(operand, Expr::BinaryExpr(_) | Expr::Literal(..))
        && let Ok(DataType::Dictionary(_, values)) = operand.get_type(schema)
        && test(&values)
    {
        update(operand, |encoded| cast(encoded, *values));
    }
}

pub(super) fn decode_operands(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let test: fn(&DataType) -> bool = match &expr {
        // A comparison keeps its bare column for the scan, but only plain floats take -0.0 for 0.0.
        Expr::BinaryExpr(binary) if is_comparison(binary.op) => DataType::is_floating,
        Expr::Between(_) | Expr::InList(_) => DataType::is_floating,
        Expr::ScalarFunction(call) if call.name() == "arrow_typeof" => return Ok(expr),
        Expr::ScalarFunction(_)
        | Expr::AggregateFunction(_)
        | Expr::WindowFunction(_)
        | Expr::Cast(_)
        | Expr::TryCast(_) => |values| !values.is_string(),
        _ => return Ok(expr),
    };
    let decoded = expr.map_children(|mut operand| {
        decode_if(&mut operand, schema, test);
        Ok(Transformed::yes(operand))
    })?;
    Ok(decoded.data)
}
