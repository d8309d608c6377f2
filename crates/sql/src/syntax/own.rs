//! What the statements that Pennon parses itself share.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::VisitMut;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::dialect::Grammar;
use super::{PARSER_DEPTH, Parameters, name_nesting_limit, shape, tokenize};

/// Runs `parse` on a statement, which it must take whole, unless it gives `None`. If any `words` are
/// given, a text that has none of them is not even tokenized.
pub(crate) fn parse_own<T>(
    sql: &str,
    parameters: &Parameters,
    words: &[&str],
    parse: impl FnOnce(&mut Parser) -> Result<Option<T>>,
) -> Result<Option<T>> {
    let is_sought = |word: &str| words.iter().any(|sought| sought.eq_ignore_ascii_case(word));
    if !words.is_empty() && !sql.split(|c: char| !c.is_ascii_alphabetic()).any(is_sought) {
        return Ok(None);
    }
    let tokens = tokenize(sql, parameters)?;
    let grammar = Grammar::for_tokens(tokens.len());
    let parser = Parser::new(&grammar).with_recursion_limit(PARSER_DEPTH);
    let parser = &mut parser.with_tokens_with_locations(tokens);
    let parsed = parse(parser);
    if grammar.gave_up() {
        return plan_err!("syntax error inside a deeply nested expression");
    }
    let Some(statement) = parsed.map_err(name_nesting_limit)? else {
        return Ok(None);
    };
    while parser.consume_token(&Token::SemiColon) {}
    if parser.peek_token().token != Token::EOF {
        return Ok(parser.expected("the end of the statement", parser.peek_token())?);
    }
    Ok(Some(statement))
}

/// A piece of syntax that is within the limits on nesting, and so safe to copy.
pub(crate) fn bounded<T: VisitMut>(mut node: T) -> Result<T> {
    shape::check_node(&mut node).map(|()| node)
}

/// A dataset's name or path.
pub(crate) fn table_name(parser: &mut Parser) -> Result<String> {
    let table = parser.parse_identifier()?.value;
    if parser.consume_token(&Token::Period) {
        return plan_err!("the table is a name, or a path in quotes");
    }
    Ok(table)
}
