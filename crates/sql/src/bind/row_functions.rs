//! Functions in FROM that stand for a subquery: `json_each`, `json_tree`, and calls WITH ORDINALITY.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, Query, TableFactor};

use super::{Binder, alias_of, build, parts};

const JSON_COLUMNS: &str = "e.key, json(e.value) AS value, e.type, json(e.atom) AS atom, \
    e.id, e.parent, e.fullkey, e.path";

impl Binder<'_> {
    pub(super) fn write_out_function(&mut self, factor: &mut TableFactor) -> Result<()> {
        let Some((name, arguments, has_ordinality)) = as_call(factor) else {
            return Ok(());
        };
        let call = |name| Expr::Function(build::call(name, arguments.clone()));
        let (sql, value) = match (name.as_str(), &arguments[..], has_ordinality) {
            ("json_each" | "json_tree", [_] | [_, _], false) => {
                let rows = if name == "json_each" {
                    "json_children"
                } else {
                    "json_descendants"
                };
                (
                    format!("SELECT {JSON_COLUMNS} FROM unnest($1) AS __entries (e)"),
                    call(rows),
                )
            }
            ("json_each" | "json_tree", _, false) => {
                return plan_err!("{name} takes some JSON, and an optional path");
            }
            (_, _, false) => return Ok(()),
            ("unnest", [list], true) => (with_positions(&name), list.clone()),
            ("range" | "generate_series", [_, ..], true) => (with_positions(&name), call(&name)),
            _ => {
                return not_impl_err!(
                    "WITH ORDINALITY, but for unnest of one list, range and generate_series"
                );
            }
        };
        let mut subquery: Box<Query> = parts::with_holes(&sql, |parser| parser.parse_query())?;
        for _ in parts::substitute(&mut subquery, &[&value]) {
            self.copy(&value)?;
        }
        let alias = alias_of(factor).and_then(Option::take);
        *factor = TableFactor::Derived {
            lateral: !self.scope.relations.is_empty(),
            subquery,
            alias: alias.or_else(|| Some(build::table_alias(&name, &[]))),
            sample: None,
        };
        Ok(())
    }
}

fn with_positions(name: &str) -> String {
    format!("SELECT unnest($1) AS \"{name}\", generate_subscripts($1, 1) AS ordinality")
}

/// A function's name, its arguments if all are given by position, and whether it has ordinality.
fn as_call(factor: &TableFactor) -> Option<(String, Vec<Expr>, bool)> {
    let (name, arguments, has_ordinality) = match factor {
        TableFactor::Table {
            name,
            args: Some(call),
            with_ordinality,
            ..
        } => (name, &call.args, *with_ordinality),
        TableFactor::Function {
            name,
            args,
            with_ordinality,
            ..
        } => (name, args, *with_ordinality),
        TableFactor::UNNEST {
            array_exprs,
            with_ordinality: true,
            ..
        } => return Some(("unnest".to_owned(), array_exprs.clone(), true)),
        _ => return None,
    };
    let value = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
        _ => None,
    };
    let values: Option<_> = arguments.iter().map(value).collect();
    Some((
        name.to_string().to_lowercase(),
        values.unwrap_or_default(),
        has_ordinality,
    ))
}
