//! The names that are visible at a point of a statement, and how a written name finds one.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use arrow::datatypes::Schema;
use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, Ident, OrderByExpr, WindowSpec};

use super::build::quoted;
use super::names::Definition;
use crate::message::ambiguous_column;

pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.chars()
        .flat_map(char::to_lowercase)
        .eq(b.chars().flat_map(char::to_lowercase))
}

/// The candidate that `name` means: an exact match, or else the only case-insensitive one.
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
    /// The catalog and the schema of a table that has no alias.
    pub namespace: Vec<String>,
    /// Whether the statement named the schema, which may be all that distinguishes two tables.
    pub is_qualified: bool,
    pub columns: Vec<String>,
    /// DuckDB's names for its first columns, where those differ.
    pub synonyms: Vec<String>,
    /// How many tables and SELECTs its plan holds, and how deeply they are stacked.
    pub size: usize,
    pub depth: usize,
}

impl Relation {
    pub fn leaf(columns: Vec<String>) -> Self {
        Self {
            columns,
            size: 1,
            depth: 1,
            ..Self::default()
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

    /// The relation under an alias, which tells repeated column names apart as DataFusion does:
    /// `x`, `x:1`.
    pub fn named(self, name: &str) -> Self {
        let columns = numbered_repeats(self.columns, ':');
        Self {
            name: Some(name.to_owned()),
            namespace: Vec::new(),
            is_qualified: false,
            columns,
            ..self
        }
    }

    /// An expression for one of its columns.
    pub fn column(&self, name: &str) -> Expr {
        let Some(table) = &self.name else {
            return Expr::Identifier(quoted(name));
        };
        let schema = self.namespace.last().filter(|_| self.is_qualified);
        let path = schema
            .into_iter()
            .chain([table])
            .map(String::as_str)
            .chain([name]);
        Expr::CompoundIdentifier(path.map(quoted).collect())
    }

    fn lies_in(&self, namespace: &[Ident]) -> bool {
        let mut parts = namespace.iter().rev().zip(self.namespace.iter().rev());
        namespace.len() <= self.namespace.len()
            && parts.all(|(given, own)| same_name(&given.value, own))
    }
}

pub(super) fn numbered_repeats(names: Vec<String>, separator: char) -> Vec<String> {
    let mut taken = HashSet::new();
    let mut repeats: HashMap<String, usize> = HashMap::new();
    let number = |name: String| {
        let mut unique = name.clone();
        while !taken.insert(unique.clone()) {
            let count = repeats.entry(name.clone()).or_default();
            *count += 1;
            unique = format!("{name}{separator}{count}");
        }
        unique
    };
    names.into_iter().map(number).collect()
}

/// A column, by the position of its relation in the scope and by its name.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Column<'a> {
    pub relation: usize,
    pub name: &'a str,
}

/// The column that the leading parts of a dotted name resolve to.
pub(super) struct Found {
    pub value: Expr,
    /// The column's own name, and that of its table unless it stands for a USING pair.
    pub name: String,
    pub table: Option<String>,
    /// How many parts of the dotted name it takes. The rest are fields of a struct.
    pub parts: usize,
}

/// What one SELECT can see of its own FROM clause and select list.
#[derive(Default)]
pub(super) struct Scope {
    pub relations: Vec<Relation>,
    /// Relations before this index are not visible. A join's condition can't see those before a
    /// comma.
    pub first_visible: usize,
    /// The columns that only a qualified name finds: the second of a USING pair, and a semi or anti
    /// join's tested side.
    pub hidden: HashSet<(usize, String)>,
    /// What the first of each USING pair stands for.
    pub merged: HashMap<(usize, String), Expr>,
    pub has_outer_join: bool,
    /// Whether a subquery in FROM needs a name even if it stands alone.
    pub names_subqueries: bool,
    pub windows: Vec<(String, WindowSpec)>,
    /// The PARTITION BY and the ORDER BY of each window in use. Each different one is a step of the
    /// plan.
    pub window_keys: HashSet<(Vec<Expr>, Vec<OrderByExpr>)>,
    /// Whether these are the tables beside a subquery in FROM that is not marked LATERAL, and
    /// whether it uses them all the same.
    pub is_beside: bool,
    pub is_used_laterally: bool,
    /// The items of the select list so far that later ones, and WHERE, may use by their aliases.
    pub definitions: Vec<Definition>,
    pub aliases: Vec<String>,
    /// Whether an alias spelled exactly beats a column that is not, as it does in HAVING.
    pub exact_alias_wins: bool,
    pub group_keys: Vec<Expr>,
    /// The keys as GROUP BY writes them, for the select list, which is bound before them.
    pub written_keys: Vec<Expr>,
    /// Whether the SELECT has a GROUP BY or an aggregate.
    pub is_grouped: bool,
    pub has_aggregate: bool,
    pub has_unnest: bool,
    /// Whether it has group keys, which its select list and its later clauses may repeat.
    pub has_group_keys: bool,
    /// A number for each subquery, and each type cast to, in an aggregate, a window or a group key.
    pub numbers: HashMap<String, usize>,
    /// How many names had been generated when each subquery, by its text, was first bound.
    pub subquery_names: HashMap<String, usize>,
    /// The new name of each alias that repeats the name of another result column.
    pub numbered_aliases: HashMap<String, String>,
    /// The sum of the sizes of the subqueries in its expressions, and the depth of joins that they
    /// add.
    pub subquery_size: usize,
    pub subquery_depth: usize,
}

impl Scope {
    pub fn column_names(&self) -> impl Iterator<Item = &String> + Clone {
        self.relations.iter().flat_map(|relation| &relation.columns)
    }

    /// Whether it has an UNNEST whose columns were given no names.
    pub fn has_unknown_columns(&self) -> bool {
        self.relations
            .iter()
            .any(|relation| relation.columns.is_empty())
    }

    /// A name for a visible column, as a user would write it.
    pub fn reference(&self, column: Column) -> Expr {
        match self.find(column.name) {
            Ok(Some(only)) if only == column => Expr::Identifier(quoted(column.name)),
            _ => self.relations[column.relation].column(column.name),
        }
    }

    /// The columns of some relations that `*` stands for, and that a bare name can mean.
    pub fn visible(
        &self,
        relations: std::ops::Range<usize>,
    ) -> impl Iterator<Item = Column<'_>> + Clone {
        let columns = relations.flat_map(|relation| {
            self.relations[relation]
                .columns
                .iter()
                .map(move |name| Column { relation, name })
        });
        columns.filter(|column| self.hidden.is_empty() || !self.hidden.contains(&column.key()))
    }

    /// The one visible column of these relations that a bare name means.
    pub fn find_in(
        &self,
        relations: std::ops::Range<usize>,
        name: &str,
    ) -> Result<Option<Column<'_>>> {
        let all = relations.flat_map(|relation| {
            self.relations[relation]
                .columns
                .iter()
                .map(move |name| Column { relation, name })
        });
        let is_visible =
            |column: &Column| self.hidden.is_empty() || !self.hidden.contains(&column.key());
        let mut matches: Vec<_> = all
            .clone()
            .filter(|column| column.name == name)
            .filter(is_visible)
            .collect();
        if matches.is_empty() {
            matches.extend(
                all.filter(|column| same_name(column.name, name))
                    .filter(is_visible),
            );
        }
        match matches[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            _ => plan_err!("{}", ambiguous_column(name)),
        }
    }

    pub fn find(&self, name: &str) -> Result<Option<Column<'_>>> {
        self.find_in(
            self.first_visible.min(self.relations.len())..self.relations.len(),
            name,
        )
    }

    /// An expression for a visible column, which no alias can shadow.
    pub fn value(&self, column: Column) -> Expr {
        let merged = self.merged.get(&column.key()).cloned();
        merged.unwrap_or_else(|| self.relations[column.relation].column(column.name))
    }

    /// The relations that a qualifier may mean. A table that is named by its path also answers to
    /// the file's stem.
    fn relations_named(&self, namespace: &[Ident], qualifier: &str) -> Vec<&Relation> {
        let is_exact = |name: &str| name == qualifier;
        let is_alike = |name: &str| same_name(name, qualifier);
        let has_stem = |name: &str| {
            Path::new(name)
                .file_stem()
                .is_some_and(|stem| is_alike(&stem.to_string_lossy()))
        };
        let tests: [&dyn Fn(&str) -> bool; 3] = [&is_exact, &is_alike, &has_stem];
        let matches = tests.into_iter().map(|test| {
            let is_meant = |relation: &&Relation| relation.name.as_deref().is_some_and(test);
            self.relations
                .iter()
                .filter(is_meant)
                .filter(|relation| relation.lies_in(namespace))
                .collect::<Vec<_>>()
        });
        matches
            .into_iter()
            .find(|relations| !relations.is_empty())
            .unwrap_or_default()
    }

    /// Respells `[[catalog.]schema.]table`, and gives the position of its relation.
    pub fn respell_qualifier(&self, path: &mut [Ident]) -> Option<usize> {
        let (table, namespace) = path.split_last_mut()?;
        let relation = *self.relations_named(namespace, &table.value).first()?;
        table.value.clone_from(relation.name.as_ref()?);
        self.relations
            .iter()
            .position(|other| std::ptr::eq(other, relation))
    }

    /// Finds the column in `[[catalog.]schema.][table.]column[.field]...`. The longest qualifier
    /// wins.
    pub fn resolve(&self, path: &[Ident]) -> Result<Option<Found>> {
        for position in (1..path.len().min(4)).rev() {
            let mut found = None;
            for relation in self.relations_named(&path[..position - 1], &path[position - 1].value) {
                let Some(name) = spelling(
                    &path[position].value,
                    relation.columns.iter().map(String::as_str),
                )?
                else {
                    continue;
                };
                let table = relation.name.clone();
                let column = Found {
                    value: relation.column(name),
                    name: name.to_owned(),
                    table,
                    parts: position + 1,
                };
                if found.replace(column).is_some() {
                    return plan_err!(
                        "the table name \"{}\" is ambiguous; give each an alias",
                        path[position - 1].value
                    );
                }
            }
            if found.is_some() {
                return Ok(found);
            }
        }
        path.first()
            .map_or(Ok(None), |first| self.resolve_bare(first))
    }

    fn resolve_bare(&self, ident: &Ident) -> Result<Option<Found>> {
        let bare = |name: &str, table| {
            let value = Expr::Identifier(Ident {
                value: name.to_owned(),
                ..ident.clone()
            });
            Found {
                value,
                name: name.to_owned(),
                table,
                parts: 1,
            }
        };
        let is_alias = self.aliases.contains(&ident.value);
        let column = match self.find(&ident.value) {
            // An alias settles which of several columns is meant.
            Err(_) if is_alias => None,
            column => column?,
        };
        Ok(match column {
            Some(column) if self.exact_alias_wins && is_alias && column.name != ident.value => {
                Some(bare(&ident.value, None))
            }
            Some(column) if self.merged.contains_key(&column.key()) => Some(Found {
                value: self.value(column),
                ..bare(column.name, None)
            }),
            Some(column) => Some(bare(
                column.name,
                self.relations[column.relation].name.clone(),
            )),
            None => spelling(&ident.value, self.aliases.iter().map(String::as_str))?
                .map(|alias| bare(alias, None)),
        })
    }
}

impl Column<'_> {
    pub fn key(self) -> (usize, String) {
        (self.relation, self.name.to_owned())
    }
}
