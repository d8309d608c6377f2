//! One SELECT, and the names of its result columns.

use std::collections::HashMap;

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, NamedWindowDefinition, NamedWindowExpr, ReplaceSelectElement,
    ReplaceSelectItem, Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind, Value,
    WildcardAdditionalOptions,
};

use super::query::within_limits;
use super::scope::{Relation, respell, same_name};
use super::{Binder, last_ident};

/// A column named after its expression keeps this many characters of it.
const MAX_NAME_CHARS: usize = 128;

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &mut Select) -> Result<Relation> {
        if select.prewhere.is_some() || !select.connect_by.is_empty() {
            return not_impl_err!("PREWHERE and CONNECT BY");
        }
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.flavor = SelectFlavor::Standard;
            select.projection = vec![SelectItem::Wildcard(WildcardAdditionalOptions::default())];
        }
        self.tables(&mut select.from)?;
        self.expressions(&mut select.selection)?;
        for NamedWindowDefinition(name, window) in &mut select.named_window {
            name.value = name.value.to_lowercase();
            if let NamedWindowExpr::NamedWindow(other) = window {
                other.value = other.value.to_lowercase();
            }
        }
        self.expressions(&mut select.named_window)?;
        let columns = self.select_list(&mut select.projection)?;

        self.scope.aliases.clone_from(&columns);
        self.expressions(&mut select.group_by)?;
        self.expressions(&mut select.distinct)?;
        self.scope.exact_alias_wins = true;
        self.expressions(&mut select.having)?;
        self.expressions(&mut select.qualify)?;

        let inputs = &self.scope.relations;
        let size = 1 + inputs.iter().map(|input| input.size).sum::<usize>();
        let depth = inputs.len() + inputs.iter().map(|input| input.depth).max().unwrap_or(0);
        within_limits(Relation {
            name: None,
            columns,
            size,
            depth,
        })
    }

    fn select_list(&mut self, items: &mut Vec<SelectItem>) -> Result<Vec<String>> {
        let mut taken = Names::default();
        let mut columns = vec![Vec::new(); items.len()];
        // Wildcards go first, since their columns can't be renamed.
        for (item, columns) in items.iter_mut().zip(&mut columns) {
            *columns = match item {
                SelectItem::Wildcard(options) => self.wildcard(None, options, &mut taken)?,
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) => self.wildcard(last_ident(name), options, &mut taken)?,
                _ => continue,
            };
        }
        for (item, columns) in items.iter_mut().zip(&mut columns) {
            columns.extend(self.select_item(item, &mut taken)?);
        }
        if !self.scope.hidden.is_empty() {
            let mut written_out = Vec::new();
            for (item, columns) in items.drain(..).zip(&mut columns) {
                let SelectItem::Wildcard(options) = &item else {
                    written_out.push(item);
                    continue;
                };
                let visible = self.scope.visible_columns(options)?;
                *columns = visible.iter().map(|(name, _)| name.clone()).collect();
                written_out.extend(visible.into_iter().map(|(_, item)| item));
            }
            *items = written_out;
        }
        Ok(columns.concat())
    }

    fn select_item(&mut self, item: &mut SelectItem, taken: &mut Names) -> Result<Option<String>> {
        let (expr, alias) = match item {
            SelectItem::UnnamedExpr(expr) => (expr, None),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.value.clone())),
            _ => return Ok(None),
        };
        let (name, table) = match alias {
            Some(alias) => (alias, None),
            None => self.default_name(expr)?,
        };
        self.expressions(expr)?;
        let unique = taken.claim(&name, table.as_deref());
        let is_column =
            table.is_some() && matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
        if !is_column || unique != name {
            let expr = std::mem::replace(expr, Expr::value(Value::Null));
            *item = SelectItem::ExprWithAlias {
                expr,
                alias: Ident::with_quote('"', &unique),
            };
        }
        Ok(Some(unique))
    }

    /// The name of an item without an alias and, if it is a plain column, the name of its table.
    fn default_name(&self, expr: &Expr) -> Result<(String, Option<String>)> {
        let mut path = match expr {
            Expr::Nested(inner) if matches!(**inner, Expr::Identifier(_)) => {
                return self.default_name(inner);
            }
            Expr::Identifier(name) => vec![name.clone()],
            Expr::CompoundIdentifier(path) => path.clone(),
            _ => {
                return Ok((
                    expr.to_string().chars().take(MAX_NAME_CHARS).collect(),
                    None,
                ));
            }
        };
        let position = self
            .scope
            .respell_path(&mut path.iter_mut().collect::<Vec<_>>())?;
        let Some(mut last) = path.pop() else {
            return Ok(Default::default());
        };
        if position != Some(path.len()) {
            let schemas = self.context.schemas();
            let fields: Vec<_> = schemas
                .iter()
                .flat_map(|schema| schema.flattened_fields())
                .collect();
            // Fields of other structs may differ from it just in case. Then it stays as written.
            respell(&mut last, fields.iter().map(|field| field.name())).ok();
            return Ok((last.value, None));
        }
        let holder = || {
            self.scope
                .relations
                .iter()
                .find(|table| table.columns.contains(&last.value))?
                .name
                .clone()
        };
        let table = match path.pop() {
            Some(table) => Some(table.value),
            None => holder().filter(|_| self.scope.merged(&last.value).is_none()),
        };
        Ok((last.value, table))
    }

    fn wildcard(
        &mut self,
        qualifier: Option<&mut Ident>,
        options: &mut WildcardAdditionalOptions,
        taken: &mut Names,
    ) -> Result<Vec<String>> {
        self.expressions(&mut options.opt_replace)?;
        let is_qualified = qualifier.is_some();
        let relations: Vec<&Relation> = match qualifier {
            Some(qualifier) => self
                .scope
                .respell_qualifier(qualifier)
                .into_iter()
                .collect(),
            None => self.scope.relations.iter().collect(),
        };
        let known = relations.iter().flat_map(|relation| &relation.columns);

        let mut dropped: Vec<&mut Ident> = match &mut options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => last_ident(name).into_iter().collect(),
            Some(ExcludeSelectItem::Multiple(names)) => {
                names.iter_mut().filter_map(last_ident).collect()
            }
            None => Vec::new(),
        };
        if let Some(except) = &mut options.opt_except {
            dropped.extend(
                std::iter::once(&mut except.first_element).chain(&mut except.additional_elements),
            );
        }
        let replacements = options
            .opt_replace
            .iter_mut()
            .flat_map(|replace| &mut replace.items);
        for name in dropped
            .iter_mut()
            .map(|name| &mut **name)
            .chain(replacements.map(|item| &mut item.column_name))
        {
            respell(name, known.clone())?;
        }
        for (name, value) in self.scope.merged.iter().filter(|_| !is_qualified) {
            let items = &mut options
                .opt_replace
                .get_or_insert(ReplaceSelectItem { items: Vec::new() })
                .items;
            if !items
                .iter()
                .any(|item| same_name(&item.column_name.value, name))
            {
                let column_name = Ident::with_quote('"', name);
                items.push(Box::new(ReplaceSelectElement {
                    expr: value.clone(),
                    column_name,
                    as_keyword: true,
                }));
            }
        }

        let mut columns = Vec::new();
        for relation in relations {
            for column in relation
                .columns
                .iter()
                .filter(|column| !dropped.iter().any(|name| name.value == **column))
            {
                taken
                    .0
                    .entry(column.clone())
                    .or_default()
                    .push(relation.name.clone());
                columns.push(column.clone());
            }
        }
        Ok(columns)
    }
}

/// The names in a select list, each with the tables that it came from.
#[derive(Default)]
struct Names(HashMap<String, Vec<Option<String>>>);

impl Names {
    /// DataFusion lets a name repeat only for columns of different tables. Any other repeat gets a number.
    fn claim(&mut self, name: &str, table: Option<&str>) -> String {
        let holders = self.0.entry(name.to_owned()).or_default();
        let is_free = holders
            .iter()
            .all(|holder| holder.as_deref().zip(table).is_some_and(|(a, b)| a != b));
        let repeats = holders.len();
        holders.push(table.map(str::to_owned));
        if is_free {
            name.to_owned()
        } else {
            self.claim(&format!("{name}_{repeats}"), None)
        }
    }
}
