//! The named arguments of the table functions that read files.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, ObjectName,
};

use super::build;

/// DataFusion gives a table function only values by position. So `name = value`, `name := value`
/// and `name => value` each become a struct of that one field.
pub(super) fn pack_arguments(function: &ObjectName, arguments: &mut [FunctionArg]) {
    let function = function.to_string().to_lowercase();
    if !function.starts_with("read_") && function != "parquet_scan" {
        return;
    }
    for argument in arguments {
        let (name, value) = match argument {
            FunctionArg::Named {
                name,
                arg: FunctionArgExpr::Expr(value),
                ..
            } => (&*name, value),
            FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp {
                left,
                op: BinaryOperator::Eq,
                right,
            })) => match &**left {
                Expr::Identifier(name) => (name, &mut **right),
                _ => continue,
            },
            FunctionArg::Unnamed(FunctionArgExpr::Expr(paths)) => {
                unquote(paths);
                continue;
            }
            _ => continue,
        };
        unquote(value);
        let field = vec![build::text(&name.value), build::take(value)];
        let packed = Expr::Function(build::call("named_struct", field));
        *argument = FunctionArg::Unnamed(FunctionArgExpr::Expr(packed));
    }
}

/// No column can be meant here, so `"a.csv"` is a string, as it is in DuckDB.
fn unquote(value: &mut Expr) {
    match value {
        Expr::Identifier(name) if name.quote_style == Some('"') => {
            *value = build::text(&name.value)
        }
        Expr::Array(list) => list.elem.iter_mut().for_each(unquote),
        _ => {}
    }
}
