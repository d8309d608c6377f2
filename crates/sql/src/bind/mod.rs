//! Makes names case-insensitive, by giving each identifier in the syntax tree the spelling of what it refers to.
//!
//! DataFusion then plans with exact names. A name that matches nothing is left for it to report. Since this walk
//! knows what each name means, it also measures the plan before DataFusion builds it.

mod expr;
mod from;
mod query;
mod scope;
mod select;
mod star;

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, FromTable, Ident, ObjectName, ObjectNamePart, TableObject,
    UpdateTableFromKind,
};

use crate::context::Context;
pub(crate) use from::alias_of;
pub(crate) use query::bare_values;
pub(crate) use scope::spelling;
use scope::{Relation, Scope, respell};

pub(crate) fn bind(context: &Context, statement: &mut Statement) -> Result<()> {
    let mut binder = Binder {
        context,
        ctes: Vec::new(),
        scope: Scope::default(),
        outer: Vec::new(),
    };
    match statement {
        Statement::Statement(statement) => binder.statement(statement),
        Statement::Explain(explain) => bind(context, &mut explain.statement),
        Statement::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Query(query) => binder.query(query).map(drop),
            CopyToSource::Relation(_) => Ok(()),
        },
        Statement::CreateExternalTable(_) | Statement::Reset(_) => Ok(()),
    }
}

struct Binder<'a> {
    context: &'a Context<'a>,
    ctes: Vec<Relation>,
    scope: Scope,
    /// The scopes of the enclosing queries, innermost last.
    outer: Vec<Scope>,
}

impl Binder<'_> {
    fn statement(&mut self, statement: &mut ast::Statement) -> Result<()> {
        match statement {
            ast::Statement::Explain { statement, .. }
            | ast::Statement::Prepare { statement, .. } => self.statement(statement),
            ast::Statement::Insert(insert) => self.insert(insert),
            ast::Statement::Update(update) => self.update(update),
            ast::Statement::Delete(delete) => {
                if !delete.order_by.is_empty() {
                    return not_impl_err!("DELETE with ORDER BY");
                }
                let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) =
                    &mut delete.from;
                self.tables(tables)?;
                self.expressions(&mut delete.selection)
            }
            ast::Statement::Query(query) => self.query(query).map(drop),
            ast::Statement::CreateTable(create) => create
                .query
                .iter_mut()
                .try_for_each(|q| self.query(q).map(drop)),
            ast::Statement::CreateView(create) => self.query(&mut create.query).map(drop),
            _ => Ok(()),
        }
    }

    fn insert(&mut self, insert: &mut ast::Insert) -> Result<()> {
        if let TableObject::TableName(name) = &mut insert.table {
            let table = self.table(name)?;
            for column in insert.columns.iter_mut().filter_map(last_ident) {
                respell(column, table.columns.iter())?;
            }
        }
        match &mut insert.source {
            // DataFusion gives these the types of the table's columns.
            Some(source) if bare_values(source) => self.expressions(&mut source.body),
            Some(source) => self.query(source).map(drop),
            None => Ok(()),
        }
    }

    fn update(&mut self, update: &mut ast::Update) -> Result<()> {
        self.tables(std::slice::from_mut(&mut update.table))?;
        for assignment in &mut update.assignments {
            if let AssignmentTarget::ColumnName(name) = &mut assignment.target
                && let Some(column) = last_ident(name)
            {
                respell(column, self.scope.columns())?;
            }
        }
        if let Some(
            UpdateTableFromKind::BeforeSet(tables) | UpdateTableFromKind::AfterSet(tables),
        ) = &mut update.from
        {
            self.tables(tables)?;
        }
        self.expressions(&mut update.assignments)?;
        self.expressions(&mut update.selection)
    }

    /// Runs `bind` in a new scope inside the current one, and returns that scope too.
    fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Scope)> {
        self.outer.push(std::mem::take(&mut self.scope));
        let result = bind(self);
        let inner = std::mem::replace(&mut self.scope, self.outer.pop().unwrap_or_default());
        Ok((result?, inner))
    }
}

fn last_ident(name: &mut ObjectName) -> Option<&mut Ident> {
    match name.0.last_mut()? {
        ObjectNamePart::Identifier(ident) => Some(ident),
        ObjectNamePart::Function(_) => None,
    }
}
