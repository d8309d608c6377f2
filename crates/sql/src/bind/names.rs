//! What a dotted name in an expression means.
//!
//! In order: a lambda's parameter; a column of the query, or of one around it; DuckDB's name for a
//! column; an alias in the select list; a column of a table beside the subquery in FROM; a
//! table.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, Ident};

use super::expr::Uses;
use super::scope::{Found, Scope, same_name, spelling};
use super::{Binder, build, parts};
use crate::message::unknown;

pub(super) struct Meaning {
    pub value: Expr,
    pub uses: Uses,
    pub is_alias: bool,
}

/// A bound item of the select list that has an alias.
pub(super) struct Definition {
    pub alias: String,
    pub value: Expr,
    pub uses: Uses,
}

impl Meaning {
    fn column(value: Expr, fields: &[Ident], is_outer: bool) -> Self {
        Self {
            value: build::with_fields(value, fields.iter().map(|field| field.value.as_str())),
            uses: Uses {
                own_columns: usize::from(!is_outer),
                outer_columns: usize::from(is_outer),
                ..Uses::default()
            },
            is_alias: false,
        }
    }
}

impl Binder<'_> {
    pub(super) fn meaning_of(&mut self, path: &[Ident]) -> Result<Meaning> {
        if let Some(parameter) = path.first().and_then(|name| self.parameter(name)) {
            return Ok(Meaning {
                uses: Uses::default(),
                ..Meaning::column(parameter, &path[1..], false)
            });
        }
        for resolve in [Scope::resolve, Scope::resolve_synonym] {
            for (level, scope) in self
                .scopes()
                .enumerate()
                .filter(|(_, scope)| !scope.is_beside)
            {
                if let Some(found) = resolve(scope, path)? {
                    return Ok(Meaning::column(
                        found.value,
                        &path[found.parts..],
                        level > 0,
                    ));
                }
            }
        }
        if let Some(alias) = self.alias(path)? {
            return Ok(alias);
        }
        for scope in self.outer.iter_mut().rev().filter(|scope| scope.is_beside) {
            if let Some(found) = scope.resolve(path)? {
                scope.is_used_laterally = true;
                return Ok(Meaning::column(found.value, &path[found.parts..], true));
            }
        }
        if let [name] = path
            && let Some(row) = self.scope.whole_row(name)
        {
            return Ok(Meaning::column(self.copy(&row)?, &[], false));
        }
        self.unresolved(path)
            .map(|name| Meaning::column(name, &[], false))
    }

    fn scopes(&self) -> impl Iterator<Item = &Scope> {
        std::iter::once(&self.scope).chain(self.outer.iter().rev())
    }

    fn alias(&mut self, path: &[Ident]) -> Result<Option<Meaning>> {
        let definitions = &self.scope.definitions;
        let Some((name, fields)) = path
            .split_first()
            .filter(|_| !self.scope.has_unknown_columns())
        else {
            return Ok(None);
        };
        let aliases = definitions
            .iter()
            .map(|definition| definition.alias.as_str());
        let alias = spelling(&name.value, aliases)?;
        let Some(definition) = definitions
            .iter()
            .rfind(|definition| Some(&*definition.alias) == alias)
        else {
            return Ok(None);
        };
        let uses = definition.uses;
        let mut value = self.copy(&definition.value.clone())?;
        parts::for_each_part(&mut value, |part| match part {
            Expr::Function(call) if self.is_volatile(call) => not_impl_err!(
                "the alias \"{}\" here, since it may differ at each use; put it in a subquery",
                name.value
            ),
            _ => Ok(()),
        })?;
        Ok(Some(Meaning {
            uses,
            is_alias: true,
            ..Meaning::column(build::enclosed(value), fields, false)
        }))
    }

    /// The binder doesn't know the columns of UNNEST, so a name that matches nothing is left to
    /// DataFusion. A wrong schema is refused here, since DataFusion would ignore it.
    fn unresolved(&self, path: &[Ident]) -> Result<Expr> {
        let is_known = |name: &Ident| {
            let mut tables = self.scopes().flat_map(|scope| &scope.relations);
            tables.any(|table| table.name.as_ref() == Some(&name.value))
        };
        match path {
            [name] => Ok(Expr::Identifier(name.clone())),
            [_, rest @ .., _] if rest.iter().any(is_known) => {
                let parts: Vec<_> = path.iter().map(|part| part.value.as_str()).collect();
                plan_err!("{}", unknown("column", &parts.join("."), None))
            }
            _ => Ok(Expr::CompoundIdentifier(path.to_vec())),
        }
    }
}

impl Scope {
    /// A table's name stands for a struct of its columns.
    fn whole_row(&self, name: &Ident) -> Option<Expr> {
        let table = &self.relations[self.respell_qualifier(&mut [name.clone()])?];
        let field = |column: &String| [build::text(column), table.column(column)];
        let fields: Vec<_> = table.columns.iter().flat_map(field).collect();
        (!fields.is_empty()).then(|| Expr::Function(build::call("named_struct", fields)))
    }

    /// Finds a column by DuckDB's name for it, as `range` for the `value` of `range(10)`.
    pub(super) fn resolve_synonym(&self, path: &[Ident]) -> Result<Option<Found>> {
        let Some((name, table)) = path.split_last() else {
            return Ok(None);
        };
        let synonyms = self
            .relations
            .iter()
            .flat_map(|relation| relation.synonyms.iter().zip(&relation.columns));
        match { synonyms }.find(|(synonym, _)| same_name(synonym, &name.value)) {
            Some((_, column)) => self.resolve(&[table, &[build::quoted(column)]].concat()),
            None => Ok(None),
        }
    }
}
