//! The query of each clause of a merge.

use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, Assignment, AssignmentTarget, BinaryOperator, Expr, Ident, Query, SelectItem,
    TableFactor, TableWithJoins, Value,
};

use super::{Action, Case, Clause, Merge, On, SOURCE, TARGET, Values};
use crate::bind::{Setting, alias_of, build, new_value, spelling};
use crate::condition::paths_in;
use crate::message::{closest, unknown};
use crate::syntax::checked;

/// The table that a merge changes.
pub struct Target<'a> {
    pub schema: &'a Schema,
    pub key: &'a [usize],
    /// The name of the column that [`TARGET`] has for each row's address.
    pub address: &'a str,
}

/// What becomes of a query's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Each has an address.
    Delete,
    /// Each has a value for every column that any clause sets, and then an address.
    Update,
    /// Each has a value for every column.
    Insert,
}

type Queries = Vec<(Effect, Statement)>;

/// For each of the table's columns, the value that a clause gives it.
type Row = Vec<Option<Expr>>;

fn null() -> Expr {
    Expr::value(Value::Null)
}

fn nested(expr: Expr) -> Expr {
    Expr::Nested(Box::new(expr))
}

fn select(
    from: Vec<TableWithJoins>,
    values: Vec<Expr>,
    filter: Option<Expr>,
) -> Result<Box<Query>> {
    let mut query = build::template()?;
    let select = build::select_of(&mut query.body)?;
    select.from = from;
    select.selection = filter;
    if !values.is_empty() {
        let item = |(place, expr)| SelectItem::ExprWithAlias {
            expr,
            alias: Ident::new(format!("__pennon_{place}")),
        };
        select.projection = values.into_iter().enumerate().map(item).collect();
    }
    Ok(query)
}

impl Target<'_> {
    fn find(&self, name: &str) -> Result<usize> {
        let names = || {
            self.schema
                .fields()
                .iter()
                .map(|field| field.name().as_str())
        };
        match spelling(name, names())? {
            Some(name) => Ok(self.schema.index_of(name)?),
            None => plan_err!("{}", unknown("column", name, closest(name, names()))),
        }
    }
}

impl Merge {
    /// The query for all that the source has.
    pub fn source(&self) -> Result<Statement> {
        self.statement(select(self.source.clone(), Vec::new(), None)?)
    }

    /// Has the queries read [`SOURCE`] instead of a subquery, which might give each of them other
    /// rows. False if they need not.
    pub fn detach_source(&mut self) -> bool {
        let [TableWithJoins { relation, joins }] = &mut self.source[..] else {
            return false;
        };
        let may_differ = match relation {
            TableFactor::Derived { .. } => true,
            TableFactor::Table { sample, .. } => self.with.is_some() || sample.is_some(),
            _ => false,
        };
        if !may_differ || !joins.is_empty() || self.clauses.len() == 1 {
            return false;
        }
        let name = source_name(relation).unwrap_or_else(|| Ident::new(SOURCE));
        self.source[0] = build::table(SOURCE, build::table_alias(&name.value, &[]));
        true
    }

    /// The columns that any clause updates, and the queries. `source` has the names of its columns.
    pub fn queries(&self, target: &Target, source: &[String]) -> Result<(Vec<usize>, Queries)> {
        let mut rows = Vec::new();
        let mut updated = Vec::new();
        for clause in &self.clauses {
            let row = match &clause.action {
                Action::Update(values) | Action::Insert(values) => {
                    self.row(values, target, source)?
                }
                Action::Nothing | Action::Delete => Vec::new(),
            };
            if let Action::Update(_) = clause.action {
                updated.extend((0..row.len()).filter(|&column| row[column].is_some()));
            }
            rows.push(row);
        }
        updated.sort_unstable();
        updated.dedup();

        let on = self.condition(target)?;
        let address = self.own(target.address);
        let mut queries = Vec::new();
        for (place, (clause, mut row)) in self.clauses.iter().zip(rows).enumerate() {
            let (effect, values) = match clause.action {
                Action::Nothing => continue,
                Action::Delete => (Effect::Delete, vec![address.clone()]),
                Action::Insert(_) => (
                    Effect::Insert,
                    row.into_iter().map(|of| of.unwrap_or_else(null)).collect(),
                ),
                Action::Update(_) => {
                    let old = |column: usize| self.own(target.schema.field(column).name());
                    let values = updated
                        .iter()
                        .map(|&column| row[column].take().unwrap_or_else(|| old(column)));
                    (Effect::Update, values.chain([address.clone()]).collect())
                }
            };
            let query = self.rows_of(clause, &self.clauses[..place], on.clone(), values)?;
            queries.push((effect, self.statement(query)?));
        }
        Ok((updated, queries))
    }

    fn statement(&self, mut query: Box<Query>) -> Result<Statement> {
        query.with = self.with.clone();
        checked(Statement::Statement(Box::new(ast::Statement::Query(query))))
    }

    /// Selects values for the rows that a clause takes, and that no `earlier` one has.
    fn rows_of(
        &self,
        clause: &Clause,
        earlier: &[Clause],
        on: Expr,
        values: Vec<Expr>,
    ) -> Result<Box<Query>> {
        let target = vec![build::table(
            TARGET,
            build::table_alias(&self.alias.value, &[]),
        )];
        let source = self.source.clone();
        let none_in = |tables, on| -> Result<Expr> {
            let subquery = select(tables, vec![build::number(1)], Some(on))?;
            Ok(Expr::Exists {
                subquery,
                negated: true,
            })
        };
        let (from, mut filter) = match clause.case {
            Case::Matched => ([target, source].concat(), on),
            Case::NotMatched => (source, none_in(target, on)?),
            Case::NotMatchedBySource => (target, none_in(source, on)?),
        };
        for before in earlier.iter().filter(|before| before.case == clause.case) {
            let taken = before
                .condition
                .clone()
                .unwrap_or(Expr::value(Value::Boolean(true)));
            filter = build::and(filter, Expr::IsNotTrue(Box::new(nested(taken))));
        }
        let own = clause.condition.iter().cloned().map(nested);
        select(from, values, Some(own.fold(filter, build::and)))
    }

    fn own(&self, column: &str) -> Expr {
        Expr::CompoundIdentifier(vec![
            build::quoted(&self.alias.value),
            build::quoted(column),
        ])
    }

    fn theirs(&self, column: &str) -> Expr {
        let source = self
            .source
            .first()
            .and_then(|first| source_name(&mut first.relation.clone()));
        match source {
            Some(source) => Expr::CompoundIdentifier(vec![source, build::quoted(column)]),
            None => Expr::Identifier(build::quoted(column)),
        }
    }

    fn condition(&self, target: &Target) -> Result<Expr> {
        let equal = |own: &str, theirs: &str| {
            build::binary(self.own(own), BinaryOperator::Eq, self.theirs(theirs))
        };
        let terms: Vec<_> = match &self.on {
            On::Condition(condition) => vec![Expr::Nested(condition.clone())],
            On::Columns(columns) => columns
                .iter()
                .map(|column| equal(&column.value, &column.value))
                .collect(),
            On::Key(named) => {
                let key = target
                    .key
                    .iter()
                    .map(|&column| target.schema.field(column).name());
                if let Some(named) = named {
                    let named = named
                        .iter()
                        .map(|name| target.find(&name.value))
                        .collect::<Result<Vec<_>>>()?;
                    if named.len() != key.len()
                        || !target.key.iter().all(|column| named.contains(column))
                    {
                        return plan_err!(
                            "ON CONFLICT must name the columns of the table's key; use MERGE for others"
                        );
                    }
                }
                key.map(|name| equal(name, &Self::excluded(name))).collect()
            }
        };
        match terms.into_iter().reduce(build::and) {
            Some(condition) => Ok(condition),
            None => plan_err!(
                "{} has no key, so its rows cannot conflict; use MERGE",
                self.table
            ),
        }
    }

    fn row(&self, values: &Values, target: &Target, source: &[String]) -> Result<Row> {
        let width = target.schema.fields().len();
        let in_turn = |values: Vec<Expr>| match values.len() {
            count if count == width => Ok(values.into_iter().map(or_default).map(Some).collect()),
            count => plan_err!(
                "the table has {width} columns, but {count} values are given; name them, or write BY NAME"
            ),
        };
        match values {
            Values::Assigned(assignments) => self.assigned(assignments, target),
            Values::Listed(values) => in_turn(values.clone()),
            Values::SourceByPosition => {
                in_turn(source.iter().map(|name| self.theirs(name)).collect())
            }
            Values::SourceByName => {
                // A column that only tells the clauses apart need not be the table's.
                let mut row = vec![None; width];
                for name in source {
                    match target.find(name) {
                        Ok(column) => row[column] = Some(self.theirs(name)),
                        Err(_) if self.tests(name) => {}
                        Err(error) => return Err(error),
                    }
                }
                Ok(row)
            }
        }
    }

    /// Whether the condition of any clause uses a name.
    fn tests(&self, name: &str) -> bool {
        let conditions = self
            .clauses
            .iter()
            .filter_map(|clause| clause.condition.as_ref());
        let mut names = conditions.flat_map(paths_in).flatten();
        names.any(|used| used.to_lowercase() == name.to_lowercase())
    }

    fn assigned(&self, assignments: &[Assignment], target: &Target) -> Result<Row> {
        let mut paths = Vec::new();
        for Assignment {
            target: written,
            value,
        } in assignments
        {
            let AssignmentTarget::ColumnName(name) = written else {
                return not_impl_err!("SET (a, b) = ...; set each column by itself");
            };
            let mut path: Vec<_> = name
                .0
                .iter()
                .filter_map(|part| part.as_ident().cloned())
                .collect();
            let is_qualified =
                path.len() > 1 && path[0].value.eq_ignore_ascii_case(&self.alias.value);
            if is_qualified && target.find(&path[1].value).is_ok() {
                path.remove(0);
            }
            let column = target.find(path.first().map_or("", |name| &name.value))?;
            paths.push((column, path, or_default(value.clone())));
        }
        let value = |(column, field): (usize, &FieldRef)| {
            let own = paths.iter().filter(|(set, ..)| *set == column);
            let settings: Vec<_> = own
                .map(|(_, path, value)| Setting {
                    path: &path[1..],
                    value,
                })
                .collect();
            (!settings.is_empty())
                .then(|| new_value(self.own(field.name()), field, &settings))
                .transpose()
        };
        target
            .schema
            .fields()
            .iter()
            .enumerate()
            .map(value)
            .collect()
    }
}

/// NULL for `DEFAULT`, since no column has another.
fn or_default(value: Expr) -> Expr {
    match &value {
        Expr::Identifier(word)
            if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default") =>
        {
            null()
        }
        _ => value,
    }
}

/// The name that qualifies a source's columns, if it has one.
fn source_name(relation: &mut TableFactor) -> Option<Ident> {
    let alias = alias_of(relation).and_then(|alias| Some(alias.as_ref()?.name.value.clone()));
    let name = match relation {
        TableFactor::Table {
            name, args: None, ..
        } => name.0.last()?.as_ident().map(|name| name.value.clone()),
        _ => None,
    };
    alias.or(name).as_deref().map(build::quoted)
}
