//! GROUP BY and HAVING.

use std::collections::HashSet;

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, GroupByExpr, Select, SelectItem};

use super::expr::Uses;
use super::order::{position, strip_parentheses};
use super::{Binder, build};
use crate::limits;

impl Binder<'_> {
    /// `uses` tells what each item of the select list uses, unless the list has a `*`.
    pub(super) fn group_by(&mut self, select: &mut Select, uses: Option<&[Uses]>) -> Result<()> {
        if let (GroupByExpr::All(_), Some(uses)) = (&select.group_by, uses) {
            select.group_by = GroupByExpr::Expressions(keys_among(uses), Vec::new());
        }
        let GroupByExpr::Expressions(keys, _) = &mut select.group_by else {
            self.scope.is_grouped = true;
            return Ok(());
        };
        self.scope.is_grouped |= !keys.is_empty();
        self.expressions(keys)?;
        *keys = std::mem::take(keys)
            .into_iter()
            .flat_map(flattened)
            .collect();
        for key in keys.iter_mut() {
            match key {
                Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => {
                    for set in sets.iter_mut() {
                        *set = std::mem::take(set)
                            .into_iter()
                            .flat_map(flattened)
                            .collect();
                    }
                    for member in sets.iter_mut().flatten() {
                        // DataFusion would take a position in a set for a constant.
                        *member = self.definition(member, &select.projection, true)?;
                        self.scope.group_keys.push(member.clone());
                    }
                    list_composite_sets(key)?;
                }
                _ => {
                    let definition = self.definition(key, &select.projection, false)?;
                    self.scope.group_keys.push(definition);
                }
            }
        }
        keys.retain(|key| !matches!(key, Expr::GroupingSets(sets) if matches!(&sets[..], [set] if set.is_empty())));
        Ok(())
    }

    /// What a key stands for, if it is a position or an alias.
    fn definition(&mut self, key: &Expr, items: &[SelectItem], is_in_set: bool) -> Result<Expr> {
        let has_star = || items.iter().any(|item| expression_of(item).is_none());
        let item = match key {
            Expr::Value(_) if has_star() && is_in_set => {
                return not_impl_err!("a position in a grouping set, beside *");
            }
            Expr::Value(_) if !has_star() => position(key, items.len(), "GROUP BY")?.map(|index| &items[index]),
            Expr::Identifier(name) if !matches!(self.scope.find(&name.value), Ok(Some(_))) => items
                .iter()
                .find(|item| matches!(item, SelectItem::ExprWithAlias { alias, .. } if alias.value == name.value)),
            _ => None,
        };
        match item.and_then(expression_of) {
            Some(definition) => self.copy(definition),
            None => Ok(key.clone()),
        }
    }

    pub(super) fn having(&mut self, select: &mut Select) -> Result<()> {
        if let Some(condition) = &mut select.having {
            self.expressions(condition)?;
            self.scope.is_grouped = true;
            self.settle_in_having(condition, &select.projection)?;
        }
        // DataFusion makes one group of all rows only for an aggregate, and not for a bare HAVING
        // or `GROUP BY ()`.
        let has_no_keys =
            matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
        if self.scope.is_grouped && has_no_keys && !self.scope.has_aggregate {
            let rows = Expr::Function(build::call("count", vec![build::number(1)]));
            let always = build::binary(rows, BinaryOperator::GtEq, build::number(0));
            select.having = select
                .having
                .take()
                .into_iter()
                .chain([always])
                .reduce(build::and);
        }
        Ok(())
    }
}

/// The keys of GROUP BY that are more than a name, with select items in the place of positions.
pub(super) fn computed_keys(select: &Select) -> Vec<Expr> {
    let GroupByExpr::Expressions(keys, _) = &select.group_by else {
        return Vec::new();
    };
    let members = keys.iter().flat_map(|key| match key {
        Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => {
            sets.iter().flatten().collect()
        }
        key => vec![key],
    });
    let written =
        members.filter_map(
            |key| match position(key, select.projection.len(), "GROUP BY") {
                Ok(Some(index)) => expression_of(&select.projection[index]),
                _ => Some(key),
            },
        );
    let is_computed = |key: &&Expr| {
        !matches!(
            key,
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_)
        )
    };
    written.filter(is_computed).cloned().collect()
}

fn expression_of(item: &SelectItem) -> Option<&Expr> {
    match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    }
}

/// The positions of the keys of GROUP BY ALL. Constants are left out unless all items are constant,
/// since with a key an empty input would give no group.
fn keys_among(items: &[Uses]) -> Vec<Expr> {
    let is_key = |uses: &Uses| {
        uses.aggregates == 0 && uses.windows == 0 && uses.own_columns + uses.subqueries > 0
    };
    let has_only_constants = items
        .iter()
        .all(|uses| !is_key(uses) && uses.aggregates == 0 && uses.windows == 0);
    let positions = (1..)
        .zip(items)
        .filter(|(_, uses)| is_key(uses) || has_only_constants);
    positions
        .map(|(position, _)| build::number(position))
        .collect()
}

/// Flattens a tuple: `(a, b)` is two keys, and `()` is none. DataFusion would make a struct.
fn flattened(mut key: Expr) -> Vec<Expr> {
    strip_parentheses(&mut key);
    match key {
        Expr::Tuple(keys) => keys.into_iter().flat_map(flattened).collect(),
        other => vec![other],
    }
}

/// Expands a ROLLUP or CUBE with composite or repeated keys, which DataFusion can't plan, into
/// GROUPING SETS.
fn list_composite_sets(key: &mut Expr) -> Result<()> {
    let is_plain = |units: &[Vec<Expr>]| {
        let mut seen = HashSet::new();
        units
            .iter()
            .all(|unit| matches!(&unit[..], [key] if seen.insert(key)))
    };
    let sets = match key {
        Expr::Rollup(units) if !is_plain(units) => {
            limits::CUBE_COLUMNS.check(units.len())?;
            (0..=units.len())
                .rev()
                .map(|length| units[..length].concat())
                .collect()
        }
        Expr::Cube(units) if !is_plain(units) => {
            limits::CUBE_COLUMNS.check(units.iter().map(Vec::len).sum())?;
            let subset = |mask: usize| {
                let chosen = units
                    .iter()
                    .enumerate()
                    .filter(|(bit, _)| mask >> bit & 1 == 1);
                chosen.flat_map(|(_, unit)| unit.clone()).collect()
            };
            (0..1 << units.len()).rev().map(subset).collect()
        }
        _ => return Ok(()),
    };
    *key = Expr::GroupingSets(sets);
    Ok(())
}
