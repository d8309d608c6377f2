//! `COLUMNS(...)`, which repeats the select item around it for each column that it picks.

use datafusion::common::{Result, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, SelectItem, Value,
    WildcardAdditionalOptions,
};

use super::call::name_of;
use super::scope::Column;
use super::star::known_name;
use super::{Binder, build, parts};
use crate::limits;

fn as_pick(expr: &Expr) -> Option<&Function> {
    match expr {
        Expr::Function(call) if name_of(call) == "columns" => Some(call),
        _ => None,
    }
}

fn text_of(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(literal) if let Value::SingleQuotedString(text) = &literal.value => Some(text),
        _ => None,
    }
}

impl Binder<'_> {
    pub(super) fn repeat_for_columns(&mut self, items: &mut Vec<SelectItem>) -> Result<()> {
        for mut item in std::mem::take(items) {
            let (expr, alias) = match &mut item {
                SelectItem::UnnamedExpr(expr) => (Some(expr), None),
                SelectItem::ExprWithAlias { expr, alias } => (Some(expr), Some(&alias.value)),
                _ => (None, None),
            };
            let mut picks = Vec::new();
            if let Some(expr) = expr {
                let is_bare = as_pick(expr).is_some();
                parts::for_each_part(expr, |part| {
                    if let Some(pick) = as_pick(part) {
                        picks.push(pick.clone());
                        *part = parts::first_hole();
                    }
                    Ok(())
                })?;
                picks.dedup();
                if picks.len() > 1 {
                    return not_impl_err!("different uses of COLUMNS in one item");
                }
                if let Some(pick) = picks.first() {
                    for (name, column) in self.picked(pick)? {
                        let mut value = self.copy(expr)?;
                        parts::substitute(&mut value, &[&column]);
                        items.push(match alias {
                            Some(alias) => build::aliased(value, &alias.replace("\\0", &name)),
                            None if is_bare => SelectItem::UnnamedExpr(value),
                            None => build::aliased(value, &name),
                        });
                        limits::COLUMNS.check(items.len())?;
                    }
                    continue;
                }
            }
            items.push(item);
        }
        Ok(())
    }

    /// The name and the value of each column that a call of COLUMNS picks.
    fn picked(&self, call: &Function) -> Result<Vec<(String, Expr)>> {
        let scope = &self.scope;
        let mut columns: Vec<_> = scope.visible(0..scope.relations.len()).collect();
        let argument = match &call.args {
            FunctionArguments::List(list) if let [FunctionArg::Unnamed(only)] = &list.args[..] => {
                Some(only)
            }
            _ => None,
        };
        match argument {
            Some(FunctionArgExpr::Wildcard) => {}
            Some(FunctionArgExpr::WildcardWithOptions(
                options @ WildcardAdditionalOptions {
                    opt_replace: None,
                    opt_rename: None,
                    opt_ilike: None,
                    ..
                },
            )) => {
                let excluded = self.excluded(options, &columns)?;
                columns.retain(|column| !excluded.contains(column));
            }
            Some(FunctionArgExpr::Expr(pattern)) if let Some(pattern) = text_of(pattern) => {
                let pattern =
                    regex::Regex::new(pattern).map_err(|error| plan_datafusion_err!("{error}"))?;
                columns.retain(|column| pattern.is_match(column.name));
            }
            Some(FunctionArgExpr::Expr(Expr::Array(list)))
                if let Some(names) = list.elem.iter().map(text_of).collect::<Option<Vec<_>>>() =>
            {
                let known = names
                    .into_iter()
                    .map(|name| known_name(&build::quoted(name), &columns));
                let names = known.collect::<Result<Vec<_>>>()?;
                columns.retain(|column| names.contains(&column.name));
            }
            _ => {
                return not_impl_err!(
                    "{call}; give *, * EXCLUDE, a regular expression or a list of names"
                );
            }
        }
        if columns.is_empty() {
            return plan_err!("{call} matches no column");
        }
        let named = |column: Column| (column.name.to_owned(), scope.reference(column));
        Ok(columns.into_iter().map(named).collect())
    }
}
