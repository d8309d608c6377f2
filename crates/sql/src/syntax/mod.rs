//! From text to a syntax tree of bounded size.

mod alter;
mod clauses;
mod copy;
mod dialect;
mod from_first;
mod index;
mod insert;
mod items;
mod lambda;
mod marker;
mod mistake;
mod own;
mod parameters;
mod phrases;
mod pivot;
pub(crate) mod sample;
mod script;
mod shape;
mod template;
mod tokens;
mod words;

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::sql::parser::{CopyToSource, DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast::{VisitMut, VisitorMut};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::limits;
pub use alter::{AlterAction, AlterTable};
pub(crate) use dialect::GLOB;
use dialect::Grammar;
pub use index::IndexStatement;
pub(crate) use marker::Marker;
pub(crate) use own::{bounded, parse_own, table_name};
pub use parameters::Parameters;
pub use script::{is_complete, split};
pub(crate) use shape::balanced;
pub use template::Template;

/// A level of nesting takes the parser up to three calls: a table, its query and an expression.
const PARSER_DEPTH: usize = 4 * limits::NESTING.max;

/// Parses exactly one statement, and refuses one that is past a limit.
pub fn parse(sql: &str) -> Result<Statement> {
    parse_with(sql, &Parameters::default())
}

/// Like [`parse`], with constants in place of the statement's parameters.
pub fn parse_with(sql: &str, parameters: &Parameters) -> Result<Statement> {
    let tokens = tokenize(sql, parameters)?;
    parse_tokens(tokens, || tokenize(sql, parameters))
}

/// Parses SQL that Pennon itself wrote.
pub(crate) fn parse_template<T>(
    sql: &str,
    parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    let grammar = Grammar::for_tokens(sql.len());
    Ok(parse(&mut Parser::new(&grammar).try_with_sql(sql)?)?)
}

/// `again` gives the same tokens, to find where a mistake lies.
fn parse_tokens(
    tokens: Vec<TokenWithSpan>,
    again: impl FnOnce() -> Result<Vec<TokenWithSpan>>,
) -> Result<Statement> {
    let grammar = Grammar::for_tokens(tokens.len());
    let mut parser = DFParserBuilder::new(tokens)
        .with_dialect(&grammar)
        .with_recursion_limit(PARSER_DEPTH)
        .build()?;
    let parsed = parser.parse_statements();
    if grammar.gave_up() {
        return plan_err!("syntax error inside a deeply nested expression");
    }
    let mut statements = match parsed {
        Ok(statements) => statements,
        Err(error) => {
            return Err(mistake::furthest(name_nesting_limit(error), again()?));
        }
    };
    match (statements.pop_front(), statements.len()) {
        (Some(mut statement), 0) => {
            insert::move_ctes_inside(&mut statement);
            checked(statement)
        }
        (Some(_), others) => plan_err!("expected one SQL statement, but found {}", others + 1),
        (None, _) => plan_err!("expected a SQL statement, but found none"),
    }
}

/// Refuses a statement that is nested too deeply, or has a clause that is not honoured.
pub(crate) fn checked(mut statement: Statement) -> Result<Statement> {
    shape::check(&mut statement)?;
    visit_statement(&mut statement, &mut pivot::Pivots)?;
    clauses::check(&mut statement)?;
    Ok(statement)
}

fn tokenize(sql: &str, parameters: &Parameters) -> Result<Vec<TokenWithSpan>> {
    complete(tokens_as_written(sql)?, parameters)
}

fn tokens_as_written(sql: &str) -> Result<Vec<TokenWithSpan>> {
    limits::BYTES.check(sql.len())?;
    let sql = script::without_byte_order_mark(sql);
    let token_count = script::count_tokens(sql);
    limits::TOKENS.check(token_count)?;

    let sql = &script::with_line_feeds(sql);
    let grammar = Grammar::for_tokens(token_count);
    let tokens = Tokenizer::new(&grammar, sql).tokenize_with_location();
    Ok(tokens.map_err(ParserError::from)?)
}

/// Puts the parameters in, checks the limits, and respells what the parser would not take.
fn complete(tokens: Vec<TokenWithSpan>, parameters: &Parameters) -> Result<Vec<TokenWithSpan>> {
    let mut tokens = parameters::substitute(tokens, parameters)?;
    tokens::check(&tokens)?;
    copy::respell(&mut tokens)?;
    crate::vectors::join_operators(&mut tokens);
    from_first::supply_select(&mut tokens);
    for token in &mut tokens {
        if let Token::Number(digits, _) = &mut token.token {
            digits.retain(|c| c != '_');
        }
    }
    phrases::respell(&mut tokens)?;
    Ok(tokens)
}

fn name_nesting_limit(error: DataFusionError) -> DataFusionError {
    match error.find_root() {
        DataFusionError::SQL(cause, _) if **cause == ParserError::RecursionLimitExceeded => {
            limits::NESTING.exceeded()
        }
        _ => error,
    }
}

/// What a visitor's method returns: it stops at the first error.
pub(crate) type Flow = ControlFlow<DataFusionError>;

pub(crate) fn flow(result: Result<()>) -> Flow {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

pub(crate) fn visit(
    node: &mut impl VisitMut,
    visitor: &mut impl VisitorMut<Break = DataFusionError>,
) -> Result<()> {
    node.visit(visitor).break_value().map_or(Ok(()), Err)
}

pub(crate) fn visit_statement(
    statement: &mut Statement,
    visitor: &mut impl VisitorMut<Break = DataFusionError>,
) -> Result<()> {
    match statement {
        Statement::Statement(statement) => visit(statement, visitor),
        Statement::Explain(explain) => visit_statement(&mut explain.statement, visitor),
        Statement::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Query(query) => visit(query, visitor),
            CopyToSource::Relation(name) => visitor
                .pre_visit_relation(name)
                .break_value()
                .map_or(Ok(()), Err),
        },
        Statement::CreateExternalTable(table) => {
            visit(&mut table.columns, visitor)?;
            visit(&mut table.order_exprs, visitor)
        }
        Statement::Reset(_) => Ok(()),
    }
}
