//! Settles what each name in a statement means, and rewrites the syntax that DataFusion would
//! misread.
//!
//! Each identifier gets the spelling of what it refers to, so names are case-insensitive and
//! DataFusion plans with exact ones. A name that matches nothing is left for it to report. Since
//! this walk knows what each name means, it also measures the plan before DataFusion builds it.

pub(crate) mod build;
mod call;
mod change;
mod columns;
mod cte;
mod expr;
mod from;
mod group;
mod join;
mod lambda;
mod macros;
mod named;
mod names;
mod operators;
mod order;
pub(crate) mod parts;
mod pivot;
mod query;
mod row_functions;
mod rows;
mod sample;
mod scope;
mod select;
mod session;
mod shadow;
mod special;
mod star;
mod values;
mod window;

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, ObjectNamePart};

use crate::Merge;
use crate::context::Context;
pub(crate) use change::{Setting, new_value};
use cte::NamedQuery;
pub(crate) use from::alias_of;
pub(crate) use query::bare_values;
use scope::Scope;
pub(crate) use scope::{same_name, spelling};
pub(crate) use session::restate;

pub(crate) fn bind(context: &Context, statement: &mut Statement) -> Result<()> {
    let mut binder = Binder::new(context);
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
    /// The CTEs that are visible, innermost last.
    ctes: Vec<NamedQuery>,
    scope: Scope,
    /// The scopes of the enclosing queries, innermost last.
    outer: Vec<Scope>,
    /// How many of the enclosing queries stand inside an expression.
    subquery_level: usize,
    /// How many names the binder has made up.
    made_up: usize,
    /// How many terms the binder has added by expanding windows and aliases.
    copied: usize,
    /// Whether the binder has met a volatile function, such as `random()`.
    has_volatile_call: bool,
    /// The parameters of the enclosing lambdas, innermost last.
    lambdas: Vec<Vec<String>>,
}

impl<'a> Binder<'a> {
    fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            ctes: Vec::new(),
            scope: Scope::default(),
            outer: Vec::new(),
            subquery_level: 0,
            made_up: 0,
            copied: 0,
            has_volatile_call: false,
            lambdas: Vec::new(),
        }
    }

    fn statement(&mut self, statement: &mut ast::Statement) -> Result<()> {
        match statement {
            ast::Statement::Explain { statement, .. }
            | ast::Statement::Prepare { statement, .. } => self.statement(statement),
            _ if Merge::is_one(statement) => {
                not_impl_err!(
                    "EXPLAIN and PREPARE of UPDATE ... FROM, DELETE ... USING and ON CONFLICT"
                )
            }
            ast::Statement::Insert(insert) => self.insert(insert),
            ast::Statement::Update(update) => self.update(update),
            ast::Statement::Delete(delete) => self.delete(delete),
            ast::Statement::Query(query) => self.query(query).map(drop),
            ast::Statement::CreateTable(create) => self.create_table(create),
            ast::Statement::CreateView(create) => self.query(&mut create.query).map(drop),
            ast::Statement::Set(set) => session::set(set),
            _ => Ok(()),
        }
    }

    /// Runs `bind` in a new scope inside the current one, and returns that scope too.
    fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Scope)> {
        self.outer.push(std::mem::take(&mut self.scope));
        let result = bind(self);
        let inner = std::mem::replace(&mut self.scope, self.outer.pop().unwrap_or_default());
        Ok((result?, inner))
    }

    /// Generates a name that differs from all others generated for the statement.
    fn make_up(&mut self, stem: &str) -> String {
        self.made_up += 1;
        format!("{stem}_{}", self.made_up)
    }

    /// A copy of a definition for one of its uses, which counts against the limit on a statement's
    /// growth.
    fn copy<T: ast::Visit + Clone>(&mut self, definition: &T) -> Result<T> {
        let _ = ast::visit_expressions(definition, |_| {
            self.copied += 1;
            std::ops::ControlFlow::<()>::Continue(())
        });
        crate::limits::GROWTH.check(self.copied)?;
        Ok(definition.clone())
    }
}

fn last_ident(name: &mut ObjectName) -> Option<&mut Ident> {
    match name.0.last_mut()? {
        ObjectNamePart::Identifier(ident) => Some(ident),
        ObjectNamePart::Function(_) => None,
    }
}
