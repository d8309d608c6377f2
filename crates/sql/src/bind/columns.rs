//! `COLUMNS(...)`, which repeats the select item or the condition around it for each column that it picks.

use std::collections::HashSet;

use arrow::array::AsArray;
use datafusion::common::{Result, ScalarValue, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr;
use datafusion::sql::sqlparser::ast::{
    Array, BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Select,
    SelectItem, Value, WildcardAdditionalOptions,
};

use super::call::name_of;
use super::scope::Column;
use super::star::known_name;
use super::{Binder, build, parts};
use crate::limits;
use crate::syntax::{Marker, balanced};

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
    pub(super) fn repeat_for_columns(&mut self, select: &mut Select) -> Result<()> {
        if let Some(condition) = &mut select.selection {
            self.unpack(condition)?;
            self.repeat_in_condition(condition)?;
        }
        for mut item in std::mem::take(&mut select.projection) {
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } =
                &mut item
            {
                self.unpack(expr)?;
            }
            let (expr, alias) = match &mut item {
                SelectItem::UnnamedExpr(expr) => (Some(expr), None),
                SelectItem::ExprWithAlias { expr, alias } => (Some(expr), Some(&alias.value)),
                _ => (None, None),
            };
            let is_bare = expr.as_deref().and_then(as_pick).is_some();
            let Some(repeats) = expr.map(|expr| self.repeats(expr)).transpose()?.flatten() else {
                select.projection.push(item);
                continue;
            };
            select
                .projection
                .extend(repeats.into_iter().map(|(name, value)| match alias {
                    Some(alias) => build::aliased(value, &alias.replace("\\0", &name)),
                    None if is_bare => SelectItem::UnnamedExpr(value),
                    None => build::aliased(value, &name),
                }));
            limits::COLUMNS.check(select.projection.len())?;
        }
        Ok(())
    }

    /// Puts the columns of each `*COLUMNS(...)` in its place, among arguments or the items of a list.
    fn unpack(&mut self, expr: &mut Expr) -> Result<()> {
        parts::for_each_part(expr, |part| {
            match part {
                Expr::Function(call) if Marker::UNPACK.is_call(call) => {
                    return not_impl_err!("*COLUMNS outside a call or a list");
                }
                Expr::Function(Function {
                    args: FunctionArguments::List(list),
                    ..
                }) => {
                    for argument in std::mem::take(&mut list.args) {
                        let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument else {
                            list.args.push(argument);
                            continue;
                        };
                        let values = self.unpacked(value)?.into_iter().map(FunctionArgExpr::Expr);
                        list.args.extend(values.map(FunctionArg::Unnamed));
                    }
                }
                Expr::Array(Array { elem: items, .. }) | Expr::InList { list: items, .. } => {
                    for item in std::mem::take(items) {
                        items.extend(self.unpacked(item)?);
                    }
                }
                _ => {}
            }
            Ok(())
        })
    }

    fn unpacked(&mut self, value: Expr) -> Result<Vec<Expr>> {
        if let Expr::Function(call) = &value
            && Marker::UNPACK.is_call(call)
            && let Some(&[Expr::Function(pick)]) = build::arguments(call).as_deref()
        {
            let columns = self.picked(pick)?;
            return columns
                .iter()
                .map(|(_, column)| self.copy(column))
                .collect();
        }
        Ok(vec![value])
    }

    /// In WHERE, a condition must hold for each column.
    fn repeat_in_condition(&mut self, condition: &mut Expr) -> Result<()> {
        if let Expr::BinaryOp {
            left,
            op: BinaryOperator::And,
            right,
        } = condition
        {
            self.repeat_in_condition(left)?;
            return self.repeat_in_condition(right);
        }
        let repeats = self.repeats(condition)?.into_iter().flatten().rev();
        let tests = repeats
            .map(|(_, test)| Box::new(build::enclosed(test)))
            .collect();
        if let Some(all) = balanced(tests, &|left, right| build::and(*left, *right)) {
            *condition = *all;
        }
        Ok(())
    }

    /// An expression once for each column, with that column's name, if it has a COLUMNS.
    fn repeats(&mut self, expr: &mut Expr) -> Result<Option<Vec<(String, Expr)>>> {
        let mut picks = Vec::new();
        parts::for_each_part(expr, |part| {
            if let Some(pick) = as_pick(part) {
                picks.push(pick.clone());
                *part = parts::first_hole();
            }
            Ok(())
        })?;
        picks.dedup();
        let columns = match &picks[..] {
            [] => return Ok(None),
            [pick] => self.picked(pick)?,
            _ => return not_impl_err!("different uses of COLUMNS in one expression"),
        };
        let repeat = |(name, column): (String, Expr)| {
            let mut value = self.copy(expr)?;
            parts::substitute(&mut value, &[&column]);
            Ok((name, value))
        };
        columns
            .into_iter()
            .map(repeat)
            .collect::<Result<_>>()
            .map(Some)
    }

    /// The name and the value of each column that a call of COLUMNS picks.
    fn picked(&mut self, call: &Function) -> Result<Vec<(String, Expr)>> {
        let argument = match &call.args {
            FunctionArguments::List(list) if let [FunctionArg::Unnamed(only)] = &list.args[..] => {
                Some(only)
            }
            _ => None,
        };
        let passing = match argument {
            Some(FunctionArgExpr::Expr(test @ Expr::Lambda(_))) => {
                Some(self.names_that_pass(test)?)
            }
            _ => None,
        };
        let scope = &self.scope;
        let mut columns: Vec<_> = scope.visible(0..scope.relations.len()).collect();
        match argument {
            _ if let Some(names) = passing => columns.retain(|column| names.contains(column.name)),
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
                    "{call}; give *, * EXCLUDE, a regular expression, a list of names or a lambda"
                );
            }
        }
        if columns.is_empty() {
            return plan_err!("{call} matches no column");
        }
        let named = |column: Column| (column.name.to_owned(), scope.reference(column));
        Ok(columns.into_iter().map(named).collect())
    }

    /// The names of the columns for which a lambda is true.
    fn names_that_pass(&mut self, test: &Expr) -> Result<HashSet<String>> {
        let names = Expr::Array(Array {
            elem: self
                .scope
                .column_names()
                .map(|name| build::text(name))
                .collect(),
            named: false,
        });
        let names = self.copy(&names)?;
        let mut passing = Expr::Function(build::call("list_filter", vec![names, test.clone()]));
        if self.expressions_and_uses(&mut passing)?.any() {
            return not_impl_err!("a column in the lambda of COLUMNS");
        }
        match &self.context.fold(self.context.plan_constant(passing)?)? {
            logical_expr::Expr::Literal(ScalarValue::List(list), _)
                if let Some(names) = list.values().as_string_opt::<i32>() =>
            {
                Ok(names.iter().flatten().map(str::to_owned).collect())
            }
            _ => plan_err!("the lambda of COLUMNS must give a constant for each name"),
        }
    }
}
