//! Parses lambdas, and the list comprehensions that stand for them.

use datafusion::sql::sqlparser::ast::{
    Array, Expr, Ident, LambdaFunction, LambdaFunctionParameter, LambdaSyntax, OneOrManyWithParens,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::tokens::is_word;
use crate::bind::build;

/// `list_reduce` has the most: the result so far, the item and its position.
pub(super) const MAX_PARAMETERS: usize = 3;

pub(super) fn parse_prefix(parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
    match &parser.peek_token_ref().token {
        Token::LBracket if parser.peek_nth_token_ref(1).token != Token::RBracket => {
            Some(list(parser))
        }
        first if is_word(first, "LAMBDA") && has_parameters(parser) => Some(lambda(parser)),
        _ => None,
    }
}

/// Whether `a, b :` follows the next word. Otherwise that is a column's name.
fn has_parameters(parser: &Parser) -> bool {
    let token = |place| &parser.peek_nth_token_ref(place).token;
    let names = (1..=MAX_PARAMETERS).map(|count| 2 * count - 1);
    let after_names =
        names.map_while(|name| matches!(token(name), Token::Word(_)).then(|| token(name + 1)));
    after_names.into_iter().find(|next| **next != Token::Comma) == Some(&Token::Colon)
}

fn lambda(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.advance_token();
    let names = parser.parse_comma_separated(Parser::parse_identifier)?;
    parser.expect_token(&Token::Colon)?;
    Ok(function_of(&names, parser.parse_expr()?))
}

fn function_of(names: &[Ident], body: Expr) -> Expr {
    let parameter = |name: &Ident| LambdaFunctionParameter {
        name: name.clone(),
        data_type: None,
    };
    Expr::Lambda(LambdaFunction {
        params: OneOrManyWithParens::Many(names.iter().map(parameter).collect()),
        body: Box::new(body),
        syntax: LambdaSyntax::LambdaKeyword,
    })
}

/// `[a, b]`, or `[item FOR x IN list IF condition]`.
fn list(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.advance_token();
    let mut elem = parser.parse_comma_separated(Parser::parse_expr)?;
    let list = if elem.len() == 1 && parser.parse_keyword(Keyword::FOR) {
        comprehension(parser, elem.remove(0))?
    } else {
        Expr::Array(Array { elem, named: false })
    };
    parser.expect_token(&Token::RBracket)?;
    Ok(list)
}

fn comprehension(parser: &mut Parser, item: Expr) -> Result<Expr, ParserError> {
    let names = parser.parse_comma_separated(Parser::parse_identifier)?;
    parser.expect_keyword_is(Keyword::IN)?;
    let mut list = parser.parse_expr()?;
    let call =
        |name, list, body| Expr::Function(build::call(name, vec![list, function_of(&names, body)]));
    // With a position, the two calls would count different lists.
    if names.len() == 1 && parser.parse_keyword(Keyword::IF) {
        list = call("list_filter", list, parser.parse_expr()?);
    }
    Ok(call("list_transform", list, item))
}
