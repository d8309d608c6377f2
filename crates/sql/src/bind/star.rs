//! `*` and `table.*`, with their EXCLUDE, REPLACE and RENAME.
//!
//! A plain one is left to DataFusion, which is quick at it. Any other is written out as the columns
//! that it stands for.

use std::collections::HashMap;

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Ident, IdentWithAlias, ObjectName, RenameSelectItem, SelectItem,
    SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};

use super::scope::{Column, spelling};
use super::select::Names;
use super::{Binder, build};
use crate::message::{closest, unknown};

pub(super) struct Star {
    pub columns: Vec<String>,
    /// The items to put in its place, if DataFusion can't take it as it is.
    pub written_out: Option<Vec<SelectItem>>,
}

impl Binder<'_> {
    /// `None` if the item is no star.
    pub(super) fn star(
        &mut self,
        item: &mut SelectItem,
        taken: &mut Names,
    ) -> Result<Option<Star>> {
        let (table, options) = match item {
            SelectItem::Wildcard(options) => (None, options),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(name),
                options,
            ) => (Some(self.starred_table(name)?), options),
            _ => return Ok(None),
        };
        self.expressions(&mut options.opt_replace)?;
        let scope = &self.scope;
        let relations = table.map_or(0..scope.relations.len(), |table| table..table + 1);
        let all: Vec<_> = match table {
            Some(relation) => scope.relations[relation]
                .columns
                .iter()
                .map(|name| Column { relation, name })
                .collect(),
            None => scope.visible(relations.clone()).collect(),
        };
        let excluded = self.excluded(options, &all)?;
        let mut replacements = Vec::new();
        for replacement in options
            .opt_replace
            .iter()
            .flat_map(|replace| &replace.items)
        {
            let name = known_name(&replacement.column_name, &all)?;
            if replacements.iter().any(|(other, _)| *other == name)
                || excluded.iter().any(|other| other.name == name)
            {
                return plan_err!("EXCLUDE and REPLACE name \"{name}\" more than once");
            }
            replacements.push((name, &replacement.expr));
        }

        let renamings = match &options.opt_rename {
            Some(RenameSelectItem::Single(only)) => std::slice::from_ref(only),
            Some(RenameSelectItem::Multiple(several)) => several.as_slice(),
            None => &[],
        };
        let mut new_names = HashMap::new();
        for IdentWithAlias { ident, alias } in renamings {
            new_names.insert(known_name(ident, &all)?, &alias.value);
        }

        let mut columns = Vec::new();
        let mut items = Vec::new();
        let mut is_plain = excluded.is_empty()
            && replacements.is_empty()
            && new_names.is_empty()
            && (table.is_some() || scope.hidden.is_empty());
        for column in all.iter().filter(|column| !excluded.contains(column)) {
            let relation = &scope.relations[column.relation];
            let replacement = replacements
                .iter()
                .find(|(name, _)| *name == column.name)
                .map(|(_, value)| *value);
            let merged = scope.merged.get(&column.key()).filter(|_| table.is_none());
            let computed = replacement.or(merged);
            // The columns of a subquery that has no name keep the tables that they had inside it.
            let name = match &relation.name {
                _ if let Some(new) = new_names.get(column.name) => taken.claim(new, None),
                None if is_plain => taken.keep(column.name),
                table => taken.claim(column.name, table.as_deref().filter(|_| computed.is_none())),
            };
            is_plain &= name == column.name;
            items.push((*column, computed));
            columns.push(name);
        }
        if is_plain {
            return Ok(Some(Star {
                columns,
                written_out: None,
            }));
        }
        if scope.relations[relations]
            .iter()
            .any(|relation| relation.columns.is_empty())
        {
            return not_impl_err!("this * beside UNNEST; give UNNEST an alias with column names");
        }
        let written_out = items
            .into_iter()
            .zip(&columns)
            .map(|((column, computed), name)| {
                let expr = computed
                    .cloned()
                    .unwrap_or_else(|| scope.relations[column.relation].column(column.name));
                if computed.is_none() && name == column.name {
                    SelectItem::UnnamedExpr(expr)
                } else {
                    SelectItem::ExprWithAlias {
                        expr,
                        alias: build::quoted(name),
                    }
                }
            });
        Ok(Some(Star {
            written_out: Some(written_out.collect()),
            columns,
        }))
    }

    /// The position of the relation in `name.*`.
    fn starred_table(&self, name: &mut ObjectName) -> Result<usize> {
        let mut path: Vec<_> = name
            .0
            .iter()
            .filter_map(|part| part.as_ident().cloned())
            .collect();
        if let Some(relation) = self.scope.respell_qualifier(&mut path) {
            *name = ObjectName::from(path);
            return Ok(relation);
        }
        if self.scope.resolve(&path)?.is_some() {
            return not_impl_err!("{name}.* for a struct, where FROM uses a query around it");
        }
        let tables = self
            .scope
            .relations
            .iter()
            .filter_map(|relation| relation.name.as_deref());
        let name = name.to_string();
        plan_err!("{}", unknown("table", &name, closest(&name, tables)))
    }

    pub(super) fn excluded<'a>(
        &self,
        options: &WildcardAdditionalOptions,
        all: &[Column<'a>],
    ) -> Result<Vec<Column<'a>>> {
        let names = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names.as_slice(),
            None => &[],
        };
        let path_of = |name: &ObjectName| {
            name.0
                .iter()
                .filter_map(|part| part.as_ident().cloned())
                .collect()
        };
        let mut paths: Vec<Vec<Ident>> = names.iter().map(path_of).collect();
        if let Some(except) = &options.opt_except {
            let names = std::iter::once(&except.first_element).chain(&except.additional_elements);
            paths.extend(names.map(|name| vec![name.clone()]));
        }

        let mut excluded = Vec::new();
        for mut path in paths {
            let Some(column) = path.pop() else { continue };
            let table = self.scope.respell_qualifier(&mut path);
            if let (None, Some(table)) = (table, path.last()) {
                return plan_err!("{}", unknown("table", &table.value, None));
            }
            let candidates = all
                .iter()
                .filter(|column| table.is_none_or(|table| table == column.relation));
            let candidates: Vec<_> = candidates.copied().collect();
            let name = known_name(&column, &candidates)?;
            excluded.extend(candidates.into_iter().filter(|column| column.name == name));
        }
        Ok(excluded)
    }
}

pub(super) fn known_name<'a>(name: &Ident, columns: &[Column<'a>]) -> Result<&'a str> {
    let names = columns.iter().map(|column| column.name);
    match spelling(&name.value, names.clone())? {
        Some(known) => Ok(known),
        None => plan_err!(
            "{}",
            unknown("column", &name.value, closest(&name.value, names))
        ),
    }
}
