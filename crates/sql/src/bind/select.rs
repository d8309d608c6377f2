//! One SELECT, and the names of its result columns.

use std::collections::HashMap;

use datafusion::common::{Result, internal_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Select, SelectFlavor, SelectItem, TableWithJoins, WildcardAdditionalOptions,
};

use super::expr::Uses;
use super::group::computed_keys;
use super::join::chain_before_lateral;
use super::names::Definition;
use super::query::within_limits;
use super::sample::Sample;
use super::scope::{Relation, respell};
use super::{Binder, build};

/// A column named after its expression keeps this many characters of it.
const MAX_NAME_CHARS: usize = 128;

struct SelectList {
    columns: Vec<String>,
    /// What each item uses, unless one is a `*`.
    uses: Option<Vec<Uses>>,
}

impl Binder<'_> {
    /// Binds all but DISTINCT ON, whose keys go with those of ORDER BY.
    pub(super) fn select(&mut self, select: &mut Select) -> Result<Relation> {
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.flavor = SelectFlavor::Standard;
            select.projection = vec![SelectItem::Wildcard(WildcardAdditionalOptions::default())];
        }
        self.source(select)?;
        self.repeat_for_columns(select)?;
        self.reshape(select)?;
        self.define_windows(std::mem::take(&mut select.named_window))?;
        self.scope.has_group_keys =
            !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
        self.scope.written_keys = computed_keys(select);
        let SelectList { columns, uses } = self.select_list(&mut select.projection)?;

        self.selection(select)?;

        self.scope.aliases.clone_from(&columns);
        self.group_by(select, uses.as_deref())?;
        self.scope.exact_alias_wins = true;
        self.having(select)?;
        self.expressions(&mut select.qualify)?;

        let inputs = &self.scope.relations;
        let size = 1 + inputs.iter().map(|input| input.size).sum::<usize>();
        let depth = inputs.len() + inputs.iter().map(|input| input.depth).max().unwrap_or(0);
        let synonyms = match (&inputs[..], &select.projection[..]) {
            ([only], [SelectItem::Wildcard(_)]) => only.synonyms.clone(),
            _ => Vec::new(),
        };
        within_limits(Relation {
            columns,
            synonyms,
            size,
            depth,
            ..Relation::default()
        })
    }

    /// Binds FROM, and takes its sample.
    fn source(&mut self, select: &mut Select) -> Result<()> {
        let sample = Sample::take_from(&mut select.from);
        self.tables(&mut select.from)?;
        chain_before_lateral(&mut select.from);
        if let Some(sample) = sample {
            let tables = std::mem::take(&mut select.from);
            let relation = self.sampled(tables, 0..self.scope.relations.len(), &sample)?;
            select.from.push(TableWithJoins {
                relation,
                joins: Vec::new(),
            });
        }
        Ok(())
    }

    /// Binds WHERE, which may use the aliases of the select list.
    fn selection(&mut self, select: &mut Select) -> Result<()> {
        let has_group_keys = std::mem::take(&mut self.scope.has_group_keys);
        let uses = self.expressions_and_uses(&mut select.selection)?;
        self.scope.has_group_keys = has_group_keys;
        self.scope.definitions.clear();
        if uses.aggregates > 0 {
            return plan_err!("WHERE can't have an aggregate; use HAVING");
        }
        Ok(())
    }

    fn select_list(&mut self, items: &mut Vec<SelectItem>) -> Result<SelectList> {
        let mut taken = Names::default();
        // Stars go first, since their columns can't be renamed.
        let stars = items
            .iter_mut()
            .map(|item| self.star(item, &mut taken))
            .collect::<Result<Vec<_>>>()?;
        let has_star = stars.iter().any(Option::is_some);

        let mut columns = Vec::new();
        let mut uses = Vec::new();
        for (mut item, star) in std::mem::take(items).into_iter().zip(stars) {
            match star {
                Some(star) => {
                    columns.extend(star.columns);
                    items.extend(star.written_out.unwrap_or_else(|| vec![item]));
                }
                None => {
                    let (name, item_uses) = self.select_item(&mut item, &mut taken)?;
                    columns.push(name);
                    uses.push(item_uses);
                    items.push(item);
                }
            }
        }
        Ok(SelectList {
            columns,
            uses: (!has_star).then_some(uses),
        })
    }

    fn select_item(&mut self, item: &mut SelectItem, taken: &mut Names) -> Result<(String, Uses)> {
        let has_alias = matches!(item, SelectItem::ExprWithAlias { .. });
        let (expr, (name, table)) = match item {
            SelectItem::UnnamedExpr(expr) => {
                let name = self.default_name(expr)?;
                (expr, name)
            }
            SelectItem::ExprWithAlias { expr, alias } => (expr, (alias.value.clone(), None)),
            _ => return internal_err!("a select item was not checked"),
        };
        let uses = self.expressions_and_uses(expr)?;
        if has_alias {
            self.scope.definitions.push(Definition {
                alias: name.clone(),
                value: expr.clone(),
                uses,
            });
        }
        let unique = taken.claim(&name, table.as_deref());
        if has_alias && unique != name {
            self.scope
                .numbered_aliases
                .insert(name.clone(), unique.clone());
        }
        let is_column =
            table.is_some() && matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
        if !is_column || unique != name {
            *item = SelectItem::ExprWithAlias {
                expr: build::take(expr),
                alias: build::quoted(&unique),
            };
        }
        Ok((unique, uses))
    }

    /// The name of an item without an alias and, if it is a plain column, the name of its table.
    fn default_name(&self, expr: &Expr) -> Result<(String, Option<String>)> {
        let path = match expr {
            Expr::Nested(inner) if matches!(**inner, Expr::Identifier(_)) => {
                return self.default_name(inner);
            }
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(path) => path,
            _ => {
                return Ok((
                    expr.to_string().chars().take(MAX_NAME_CHARS).collect(),
                    None,
                ));
            }
        };
        if let Some(column) = self
            .scope
            .resolve(path)?
            .filter(|found| found.parts == path.len())
        {
            return Ok((column.name, column.table));
        }
        let Some(mut last) = path.last().cloned() else {
            return Ok(Default::default());
        };
        let schemas = self.context.schemas();
        let fields: Vec<_> = schemas
            .iter()
            .flat_map(|schema| schema.flattened_fields())
            .collect();
        // If several struct fields match ignoring case, the name stays as written.
        respell(&mut last, fields.iter().map(|field| field.name())).ok();
        Ok((last.value, None))
    }
}

/// The names in a select list, each with the tables that it came from.
#[derive(Default)]
pub(super) struct Names(HashMap<String, Vec<Option<String>>>);

impl Names {
    /// Takes a name as it is, even if it repeats.
    pub fn keep(&mut self, name: &str) -> String {
        self.0.entry(name.to_owned()).or_default().push(None);
        name.to_owned()
    }

    /// Takes a name, numbering it if it repeats. DataFusion allows a repeat only between columns of
    /// different tables.
    pub fn claim(&mut self, name: &str, table: Option<&str>) -> String {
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
