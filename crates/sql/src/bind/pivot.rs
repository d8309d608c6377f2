//! Turns the select list of a PIVOT or an UNPIVOT into a plain one, once its tables are bound.

use std::collections::HashSet;

use datafusion::common::{Result, internal_err, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{Array, Expr, GroupByExpr, Select, SelectItem, Value};

use super::{Binder, build, parts};
use crate::limits;
use crate::message::{closest, unknown};
use crate::syntax::Marker;

/// A value of a PIVOT's keys: its part of a column's name, and the test for its rows.
#[derive(Clone)]
struct Heading {
    name: String,
    tests: Vec<Expr>,
}

fn parts_of(item: SelectItem) -> Result<(Expr, Option<String>)> {
    match item {
        SelectItem::UnnamedExpr(expr) => Ok((expr, None)),
        SelectItem::ExprWithAlias { expr, alias } => Ok((expr, Some(alias.value))),
        other => not_impl_err!("{other} in PIVOT or UNPIVOT; write COLUMNS({other})"),
    }
}

/// A constant in a PIVOT's IN, and its name. A bare word is a text.
fn constant(value: Expr) -> (Expr, String) {
    match &value {
        Expr::Identifier(word) => (build::text(&word.value), word.value.clone()),
        Expr::Value(literal) if let Value::SingleQuotedString(text) = &literal.value => {
            (value.clone(), text.clone())
        }
        Expr::TypedString(typed) => (
            value.clone(),
            typed.value.clone().into_string().unwrap_or_default(),
        ),
        _ => (value.clone(), value.to_string()),
    }
}

fn headings(key: Expr) -> Result<Vec<Heading>> {
    let Expr::InList {
        expr: key,
        list,
        negated: false,
    } = key
    else {
        return internal_err!("the values of a PIVOT were not looked up");
    };
    let keys = build::members(*key);
    let heading = |value: Expr| {
        let (value, alias) = match value {
            Expr::Named { expr, name } => (*expr, Some(name.value)),
            other => (other, None),
        };
        let (values, names): (Vec<_>, Vec<_>) =
            build::members(value).into_iter().map(constant).unzip();
        if values.len() != keys.len() {
            return plan_err!(
                "PIVOT has {} keys, but a value for {}",
                keys.len(),
                values.len()
            );
        }
        let test = |(key, value): (&Expr, Expr)| {
            let [key, value] = [key.clone(), value].map(build::enclosed).map(Box::new);
            build::enclosed(Expr::IsNotDistinctFrom(key, value))
        };
        Ok(Heading {
            name: alias.unwrap_or_else(|| names.join("_")),
            tests: keys.iter().zip(values).map(test).collect(),
        })
    };
    list.into_iter().map(heading).collect()
}

/// Each heading of one key with each of the next.
fn combined(outer: Vec<Heading>, inner: Vec<Heading>) -> Result<Vec<Heading>> {
    limits::COLUMNS.check(outer.len() * inner.len())?;
    let pair = |a: &Heading, b: &Heading| Heading {
        name: format!("{}_{}", a.name, b.name),
        tests: [&a.tests[..], &b.tests].concat(),
    };
    Ok(outer
        .iter()
        .flat_map(|a| inner.iter().map(move |b| pair(a, b)))
        .collect())
}

impl Binder<'_> {
    pub(super) fn reshape(&mut self, select: &mut Select) -> Result<()> {
        match select.projection.first() {
            Some(first) if Marker::PIVOT.is_item(first) => self.pivot(select),
            Some(first) if Marker::UNPIVOT_ALL.is_item(first) => self.unpivot(select),
            Some(first) if Marker::UNPIVOT.is_item(first) => {
                not_impl_err!("UNPIVOT here; put it in parentheses")
            }
            _ => Ok(()),
        }
    }

    fn pivot(&mut self, select: &mut Select) -> Result<()> {
        let used = self.columns_in(&mut select.projection)?;
        let mut measures = Marker::USING.split_off(&mut select.projection);
        if measures.is_empty() {
            measures.push(SelectItem::UnnamedExpr(self.fill_text("count(*)", &[])?));
        }
        let measures = measures
            .into_iter()
            .map(parts_of)
            .collect::<Result<Vec<_>>>()?;
        let keys = Marker::PIVOT.split_off(&mut select.projection).into_iter();
        let mut keys = keys.map(|key| headings(parts_of(key)?.0));
        let first = keys.next().transpose()?.unwrap_or_default();
        let headings = keys.try_fold(first, |outer, inner| combined(outer, inner?))?;
        limits::COLUMNS.check(headings.len() * measures.len())?;

        let GroupByExpr::Expressions(groups, _) = &mut select.group_by else {
            return not_impl_err!("GROUP BY ALL in PIVOT");
        };
        if groups.is_empty() {
            *groups = self.other_columns(&used)?;
        }
        select.projection = groups
            .iter()
            .cloned()
            .map(SelectItem::UnnamedExpr)
            .collect();
        for heading in headings {
            for (measure, alias) in &measures {
                let name = match alias {
                    Some(alias) => format!("{}_{alias}", heading.name),
                    None if measures.len() > 1 => format!("{}_{measure}", heading.name),
                    None => heading.name.clone(),
                };
                let cell = self.filtered(measure, &heading.tests)?;
                select.projection.push(build::aliased(cell, &name));
            }
        }
        if select.projection.is_empty() {
            return plan_err!("PIVOT has no columns, since its keys have no values");
        }
        Ok(())
    }

    /// A measure whose aggregates see only the rows that pass some tests.
    fn filtered(&mut self, measure: &Expr, tests: &[Expr]) -> Result<Expr> {
        let mut cell = self.copy(measure)?;
        let mut has_aggregate = false;
        parts::for_each_part(&mut cell, |part| {
            self.write_out(part)?;
            if let Expr::Function(call) = part
                && self.is_aggregate(call)
            {
                has_aggregate = true;
                let own = call
                    .filter
                    .take()
                    .map(|condition| build::enclosed(*condition));
                call.filter = own
                    .into_iter()
                    .chain(tests.iter().cloned())
                    .reduce(build::and)
                    .map(Box::new);
            }
            Ok(())
        })?;
        if !has_aggregate {
            return plan_err!("PIVOT takes aggregates, which {measure} is not");
        }
        Ok(cell)
    }

    fn unpivot(&mut self, select: &mut Select) -> Result<()> {
        let values = Marker::VALUE.split_off(&mut select.projection);
        let name = Marker::NAME.split_off(&mut select.projection);
        let mut stacked = Marker::UNPIVOT_ALL.split_off(&mut select.projection);
        let used = self.columns_in(&mut stacked)?;

        // The labels, and then the cells of each value.
        let mut lists = vec![Vec::new(); 1 + values.len()];
        for item in stacked {
            let (mut cells, alias) = parts_of(item)?;
            let names: Vec<_> = self
                .columns_in_order(&mut cells)?
                .into_iter()
                .map(|(_, name)| name)
                .collect();
            let cells = build::members(cells);
            if cells.len() != values.len() || names.is_empty() {
                return plan_err!(
                    "each item of this UNPIVOT must have {} of the columns",
                    values.len()
                );
            }
            let label = build::text(&alias.unwrap_or_else(|| names.join("_")));
            for (list, cell) in lists.iter_mut().zip([label].into_iter().chain(cells)) {
                list.push(cell);
            }
        }
        select.projection = self
            .other_columns(&used)?
            .into_iter()
            .map(SelectItem::UnnamedExpr)
            .collect();
        for (elem, name) in lists.into_iter().zip(name.into_iter().chain(values)) {
            let SelectItem::UnnamedExpr(name @ (Expr::Identifier(_) | Expr::Value(_))) = name
            else {
                return plan_err!("UNPIVOT takes names for its new columns, not {name}");
            };
            let items = build::call("unnest", vec![Expr::Array(Array { elem, named: false })]);
            select
                .projection
                .push(build::aliased(Expr::Function(items), &constant(name).1));
        }
        Ok(())
    }

    /// The columns that some items use. The values of a PIVOT's keys don't count.
    fn columns_in(&self, items: &mut [SelectItem]) -> Result<HashSet<(usize, String)>> {
        let mut used = HashSet::new();
        for item in items {
            let is_marker = Marker::PIVOT.is_item(item) || Marker::USING.is_item(item);
            match item {
                _ if is_marker => {}
                SelectItem::UnnamedExpr(Expr::InList { expr, .. }) => {
                    used.extend(self.columns_in_order(expr)?)
                }
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                    used.extend(self.columns_in_order(expr)?)
                }
                _ => {}
            }
        }
        Ok(used)
    }

    fn columns_in_order(&self, expr: &mut Expr) -> Result<Vec<(usize, String)>> {
        let scope = &self.scope;
        let mut columns = Vec::new();
        parts::for_each_part(expr, |part| {
            let path = match part {
                Expr::Identifier(name) => std::slice::from_ref(name),
                Expr::CompoundIdentifier(path) => path,
                _ => return Ok(()),
            };
            let Some(found) = scope.resolve(path)?.or(scope.resolve_synonym(path)?) else {
                let known = scope.column_names().map(String::as_str);
                let name = part.to_string();
                return plan_err!("{}", unknown("column", &name, closest(&name, known)));
            };
            let is_meant = |relation: usize| {
                found.table.is_none() || scope.relations[relation].name == found.table
            };
            let mut all = scope.visible(0..scope.relations.len());
            let column = all.find(|column| column.name == found.name && is_meant(column.relation));
            columns.extend(column.map(|column| column.key()));
            Ok(())
        })?;
        Ok(columns)
    }

    fn other_columns(&self, used: &HashSet<(usize, String)>) -> Result<Vec<Expr>> {
        let scope = &self.scope;
        if scope.has_unknown_columns() {
            return not_impl_err!(
                "PIVOT or UNPIVOT of UNNEST; give UNNEST an alias with column names"
            );
        }
        let others = scope
            .visible(0..scope.relations.len())
            .filter(|column| !used.contains(&column.key()));
        Ok(others.map(|column| scope.reference(column)).collect())
    }
}
