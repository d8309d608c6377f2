//! A condition that a user gives by itself, outside any statement.

use std::ops::ControlFlow;

use datafusion::common::{Result, plan_datafusion_err};
use datafusion::sql::sqlparser::ast::{Expr, visit_expressions};

use crate::syntax::{Parameters, bounded, parse_own};

/// Every name in an expression, each as its parts.
pub(crate) fn paths_in(expr: &Expr) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    let _ = visit_expressions(expr, |part| {
        match part {
            Expr::Identifier(name) => paths.push(vec![name.value.clone()]),
            Expr::CompoundIdentifier(path) => {
                paths.push(path.iter().map(|name| name.value.clone()).collect())
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    paths
}

/// The columns that a condition uses. Fails unless it is exactly one expression.
pub fn columns_of_condition(sql: &str) -> Result<Vec<String>> {
    let parsed = parse_own(sql, &Parameters::default(), &[], |parser| {
        bounded(parser.parse_expr()?).map(Some)
    })?;
    let condition = parsed.ok_or_else(|| plan_datafusion_err!("expected a condition"))?;
    let paths = paths_in(&condition).into_iter();
    let mut columns: Vec<_> = paths.filter_map(|path| path.into_iter().next()).collect();
    columns.sort_unstable_by_key(|name| name.to_lowercase());
    columns.dedup_by_key(|name| name.to_lowercase());
    Ok(columns)
}
