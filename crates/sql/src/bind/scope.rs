//! The names that are visible at a point of a statement, and how a written name finds one.

use std::collections::HashSet;
use std::path::Path;

use arrow::datatypes::Schema;
use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, Ident};

use crate::message::ambiguous_column;

pub(super) fn same_name(a: &str, b: &str) -> bool {
    a.chars()
        .flat_map(char::to_lowercase)
        .eq(b.chars().flat_map(char::to_lowercase))
}

/// The candidate that `name` means: itself, or else the only one that differs from it just in case.
pub(crate) fn spelling<'a>(
    name: &str,
    candidates: impl Iterator<Item = &'a str> + Clone,
) -> Result<Option<&'a str>> {
    if let Some(exact) = candidates.clone().find(|candidate| *candidate == name) {
        return Ok(Some(exact));
    }
    let mut matches = candidates.filter(|candidate| same_name(candidate, name));
    let first = matches.next();
    if matches.any(|other| Some(other) != first) {
        plan_err!("{}", ambiguous_column(name))
    } else {
        Ok(first)
    }
}

/// Gives an identifier the spelling of the candidate that it means, and says whether there is one.
pub(super) fn respell<'a>(
    ident: &mut Ident,
    candidates: impl Iterator<Item = &'a String> + Clone,
) -> Result<bool> {
    let found = spelling(&ident.value, candidates.map(String::as_str))?;
    Ok(found
        .map(|found| found.clone_into(&mut ident.value))
        .is_some())
}

/// A table, CTE or subquery.
#[derive(Clone, Default)]
pub(super) struct Relation {
    pub name: Option<String>,
    pub columns: Vec<String>,
    /// How many tables and SELECTs its plan holds, and how deeply they are stacked.
    pub size: usize,
    pub depth: usize,
}

impl Relation {
    pub fn leaf(columns: Vec<String>) -> Self {
        Self {
            name: None,
            columns,
            size: 1,
            depth: 1,
        }
    }

    pub fn table(name: &str, schema: &Schema) -> Self {
        let columns = schema
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect();
        Self {
            name: Some(name.to_owned()),
            ..Self::leaf(columns)
        }
    }

    /// An expression for one of its columns.
    pub fn column(&self, name: &str) -> Expr {
        let column = Ident::with_quote('"', name);
        match &self.name {
            Some(table) => Expr::CompoundIdentifier(vec![Ident::with_quote('"', table), column]),
            None => Expr::Identifier(column),
        }
    }
}

/// What one SELECT can see of its own FROM clause and select list.
#[derive(Default)]
pub(super) struct Scope {
    pub relations: Vec<Relation>,
    /// The tables' columns that `*` leaves out: the second of a USING pair, and the tested side of a semi or anti join.
    pub hidden: HashSet<(String, String)>,
    pub aliases: Vec<String>,
    /// Whether an alias spelled exactly beats a column that is not, as it does in HAVING.
    pub exact_alias_wins: bool,
    /// What the name of each USING column stands for.
    pub merged: Vec<(String, Expr)>,
    /// The sum of the sizes of the subqueries in its expressions, and the depth of joins that they add.
    pub subquery_size: usize,
    pub subquery_depth: usize,
}

impl Scope {
    pub fn columns(&self) -> impl Iterator<Item = &String> + Clone {
        self.relations.iter().flat_map(|relation| &relation.columns)
    }

    /// The relation that a qualifier means. A table that is named by its path also answers to the file's stem.
    pub fn relation(&self, qualifier: &str) -> Option<&Relation> {
        let find = |matches: &dyn Fn(&str) -> bool| {
            self.relations
                .iter()
                .find(|relation| relation.name.as_deref().is_some_and(matches))
        };
        let has_stem = |name: &str| {
            Path::new(name)
                .file_stem()
                .is_some_and(|s| same_name(&s.to_string_lossy(), qualifier))
        };
        find(&|name| name == qualifier)
            .or_else(|| find(&|name| same_name(name, qualifier)))
            .or_else(|| find(&has_stem))
    }

    pub fn respell_qualifier(&self, qualifier: &mut Ident) -> Option<&Relation> {
        let relation = self.relation(&qualifier.value)?;
        qualifier.value.clone_from(relation.name.as_ref()?);
        Some(relation)
    }

    /// Respells `[[catalog.]schema.][table.]column[.field]...` up to the column, and returns the column's position.
    pub fn respell_path(&self, path: &mut [&mut Ident]) -> Result<Option<usize>> {
        for column in 1..path.len().min(4) {
            // Past the first position, the names before a table must not be a struct column.
            if column > 1 && self.columns().any(|name| same_name(name, &path[0].value)) {
                break;
            }
            if let Some(relation) = self.relation(&path[column - 1].value)
                && respell(path[column], relation.columns.iter())?
            {
                self.respell_qualifier(path[column - 1]);
                return Ok(Some(column));
            }
        }
        let Some(first) = path.first_mut() else {
            return Ok(None);
        };
        let found = (self.exact_alias_wins && self.aliases.contains(&first.value))
            || respell(first, self.columns())?
            || respell(first, self.aliases.iter())?;
        Ok(found.then_some(0))
    }

    pub fn merged(&self, name: &str) -> Option<&Expr> {
        self.merged
            .iter()
            .find(|(merged, _)| merged == name)
            .map(|(_, value)| value)
    }
}
