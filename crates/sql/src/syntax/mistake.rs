//! Finds the token that a syntax error is really at.
//!
//! When a subquery, a CASE or a CAST doesn't parse, the parser goes back and tries it as something
//! else. It then reports where that second reading failed, which is near the start. The reading
//! that got furthest is the one that was meant.

use datafusion::common::DataFusionError;
use datafusion::sql::parser::DFParserBuilder;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::PARSER_DEPTH;
use super::dialect::Grammar;
use super::tokens::keyword;

pub(super) fn furthest(error: DataFusionError, tokens: Vec<TokenWithSpan>) -> DataFusionError {
    let Some(reported) = syntax_error(&error) else {
        return error;
    };
    let grammar = Grammar::for_tokens(tokens.len()).with_reserved_keywords();
    let mut errors = errors_in_subqueries(&grammar, tokens.clone(), position(&reported));
    let parser = DFParserBuilder::new(tokens)
        .with_dialect(&grammar)
        .with_recursion_limit(PARSER_DEPTH)
        .build();
    let whole = parser.and_then(|mut parser| parser.parse_statements());
    errors.extend(whole.err().as_ref().and_then(syntax_error));

    match errors.into_iter().max_by_key(|text| position(text)) {
        Some(text) if position(&text) > position(&reported) => {
            ParserError::ParserError(text).into()
        }
        _ => error,
    }
}

fn syntax_error(error: &DataFusionError) -> Option<String> {
    let DataFusionError::SQL(cause, _) = error.find_root() else {
        return None;
    };
    let ParserError::ParserError(text) = cause.as_ref() else {
        return None;
    };
    Some(text.clone())
}

/// Parses each subquery by itself. One that parses is skipped whole, and one that doesn't is
/// entered.
///
/// It stops where the first that failed ends, or past the `reported` place, since any later mistake
/// is another one.
fn errors_in_subqueries(
    grammar: &Grammar,
    tokens: Vec<TokenWithSpan>,
    reported: (u64, u64),
) -> Vec<String> {
    let mut parser = Parser::new(grammar)
        .with_recursion_limit(PARSER_DEPTH)
        .with_tokens_with_locations(tokens);
    let mut errors = Vec::new();
    let mut depth = 0_usize;
    loop {
        let TokenWithSpan { token, span } = parser.next_token();
        match token {
            Token::EOF => return errors,
            _ if depth == 0 && (span.start.line, span.start.column) > reported => return errors,
            Token::RParen if depth == 1 => return errors,
            Token::RParen => depth = depth.saturating_sub(1),
            Token::LParen if starts_query(&parser.peek_token_ref().token) => {
                let parsed = parser.try_parse(|parser| {
                    parser.parse_query()?;
                    parser.expect_token(&Token::RParen)
                });
                if let Err(ParserError::ParserError(text)) = parsed {
                    errors.push(text);
                    depth = 1;
                }
            }
            Token::LParen if depth > 0 => depth += 1,
            _ => {}
        }
    }
}

fn starts_query(token: &Token) -> bool {
    matches!(
        keyword(token),
        Keyword::SELECT | Keyword::WITH | Keyword::VALUES | Keyword::FROM
    )
}

/// An error's line and column, parsed from the end of sqlparser's message. An error at the end of
/// the text has none, and sorts last.
fn position(message: &str) -> (u64, u64) {
    let given = || {
        let (_, place) = message.rsplit_once(" at Line: ")?;
        let (line, column) = place.split_once(", Column: ")?;
        Some((line.parse().ok()?, column.parse().ok()?))
    };
    let at_end = message.ends_with("found: EOF");
    given().unwrap_or(if at_end { (u64::MAX, 0) } else { (0, 0) })
}
