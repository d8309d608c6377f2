//! Writes out the `*` of a join that hides columns.
//!
//! Of a USING pair DataFusion keeps the column whose table's name sorts first. If that is the right side's, the
//! columns change places, and a left join's unmatched rows lose their key.

use std::collections::HashMap;

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Ident, SelectItem, WildcardAdditionalOptions,
};

use super::scope::Scope;
use crate::message::{closest, unknown};

impl Scope {
    /// The name and the select item of each column that `*` stands for. Its options are bound already.
    pub(super) fn visible_columns(
        &self,
        options: &WildcardAdditionalOptions,
    ) -> Result<Vec<(String, SelectItem)>> {
        let excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names.as_slice(),
            None => &[],
        };
        if let Some(name) = excluded.iter().find(|name| name.0.len() > 1) {
            return not_impl_err!("EXCLUDE ({name}); name the column without its table");
        }
        let mut dropped: Vec<&Ident> = excluded
            .iter()
            .filter_map(|name| name.0.last()?.as_ident())
            .collect();
        if let Some(except) = &options.opt_except {
            dropped
                .extend(std::iter::once(&except.first_element).chain(&except.additional_elements));
        }
        let replacements = || {
            options
                .opt_replace
                .iter()
                .flat_map(|replace| &replace.items)
        };
        let mut named = dropped
            .iter()
            .copied()
            .chain(replacements().map(|item| &item.column_name));
        if let Some(name) = named.find(|name| !self.columns().any(|column| *column == name.value)) {
            let suggestion = closest(&name.value, self.columns().map(String::as_str));
            return plan_err!("{}", unknown("column", &name.value, suggestion));
        }

        let mut visible = Vec::new();
        for relation in &self.relations {
            let Some(table) = relation
                .name
                .as_ref()
                .filter(|_| !relation.columns.is_empty())
            else {
                return not_impl_err!("* in this join; give UNNEST an alias with column names");
            };
            let mut seen: HashMap<&String, usize> = HashMap::new();
            for column in &relation.columns {
                // This is how DataFusion tells a subquery's repeated names apart.
                let column = match *seen
                    .entry(column)
                    .and_modify(|repeats| *repeats += 1)
                    .or_default()
                {
                    0 => column.clone(),
                    repeats => format!("{column}:{repeats}"),
                };
                if self.hidden.contains(&(table.clone(), column.clone()))
                    || dropped.iter().any(|d| d.value == column)
                {
                    continue;
                }
                let item = match replacements().find(|item| item.column_name.value == column) {
                    Some(item) => SelectItem::ExprWithAlias {
                        expr: item.expr.clone(),
                        alias: item.column_name.clone(),
                    },
                    None => SelectItem::UnnamedExpr(relation.column(&column)),
                };
                visible.push((column, item));
            }
        }
        Ok(visible)
    }
}
