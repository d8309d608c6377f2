//! Refuses, by name, each piece of syntax that the parser accepts and the planner would ignore or
//! misread.
//!
//! Every node is taken apart without `..`, so a field that sqlparser gains fails the build until it
//! is decided here. A field that is matched as `_` is either honoured, or has no bearing on the
//! meaning.

mod expressions;
mod queries;
mod statements;

use datafusion::common::{DataFusionError, Result, not_impl_err};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, Query, Select, TableFactor, VisitorMut};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::{Flow, flow, visit_statement};

pub(super) fn check(statement: &mut Statement) -> Result<()> {
    let outermost = outermost_select(statement).map(|select| select.select_token.0.span);
    visit_statement(statement, &mut Clauses { outermost })
}

fn outermost_select(statement: &Statement) -> Option<&Select> {
    let Statement::Statement(statement) = statement else {
        return None;
    };
    let ast::Statement::Query(query) = statement.as_ref() else {
        return None;
    };
    query.body.as_select()
}

struct Clauses {
    /// The span of the outermost SELECT keyword. Only that SELECT may have an INTO.
    outermost: Option<Span>,
}

impl VisitorMut for Clauses {
    type Break = DataFusionError;

    fn pre_visit_statement(&mut self, statement: &mut ast::Statement) -> Flow {
        flow(statements::statement(statement))
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        flow(queries::query(query))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        flow(queries::select(
            select,
            self.outermost == Some(select.select_token.0.span),
        ))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> Flow {
        flow(queries::table_factor(factor))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(expressions::expression(expr))
    }
}

/// Refuses the first feature that is in use.
fn refuse<const N: usize>(features: [(bool, &str); N]) -> Result<()> {
    match features.into_iter().find(|(is_used, _)| *is_used) {
        Some((_, name)) => not_impl_err!("{name}"),
        None => Ok(()),
    }
}
