//! Finds and replaces the parts of an expression.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{
    Expr, Query, Value, VisitMut, VisitorMut, visit_expressions_mut,
};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};

use super::build::enclosed;
use crate::syntax::{Flow, flow, parse_template, visit};

/// What `$1` becomes in a template, so that a prepared statement's own parameters are left alone.
const HOLE: char = '%';

/// Parses SQL that Pennon itself wrote, in which `$1` and on are holes for [`substitute`].
pub(crate) fn with_holes<T: VisitMut>(
    sql: &str,
    parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    let mut template = parse_template(sql, parse)?;
    let _ = visit_expressions_mut(&mut template, |part| {
        if let Expr::Value(literal) = part
            && let Value::Placeholder(name) = &mut literal.value
        {
            *name = name.replace('$', &HOLE.to_string());
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(template)
}

pub(crate) fn expression(sql: &str) -> Result<Expr> {
    with_holes(sql, |parser| parser.parse_expr())
}

pub(super) fn first_hole() -> Expr {
    Expr::value(Value::Placeholder(format!("{HOLE}1")))
}

/// Fills the holes of a template. Gives the index of an argument for each use after its first.
pub(crate) fn substitute(template: &mut impl VisitMut, arguments: &[&Expr]) -> Vec<usize> {
    let mut used = Vec::new();
    let mut repeats = Vec::new();
    let _ = visit_expressions_mut(template, |part| {
        if let Expr::Value(literal) = part
            && let Value::Placeholder(name) = &literal.value
            && let Some(Ok(number)) = name.strip_prefix(HOLE).map(str::parse::<usize>)
            && let Some(argument) = arguments.get(number - 1)
        {
            *part = enclosed((*argument).clone());
            let uses = if used.contains(&(number - 1)) {
                &mut repeats
            } else {
                &mut used
            };
            uses.push(number - 1);
        }
        ControlFlow::<()>::Continue(())
    });
    repeats
}

/// Calls `each` on an expression and then on its parts, but not on those inside its subqueries.
pub(crate) fn for_each_part(
    expr: &mut Expr,
    each: impl FnMut(&mut Expr) -> Result<()>,
) -> Result<()> {
    visit(
        expr,
        &mut Parts {
            each: &mut { each },
            subquery_depth: 0,
        },
    )
}

struct Parts<'a> {
    each: &'a mut dyn FnMut(&mut Expr) -> Result<()>,
    subquery_depth: usize,
}

impl VisitorMut for Parts<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, _: &mut Query) -> Flow {
        self.subquery_depth += 1;
        Flow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Flow {
        self.subquery_depth -= 1;
        Flow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        match self.subquery_depth {
            0 => flow((self.each)(expr)),
            _ => Flow::Continue(()),
        }
    }
}
