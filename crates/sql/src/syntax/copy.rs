//! Respells the options of `COPY ... TO 'path' (options)`, as PostgreSQL and DuckDB write them, for
//! DataFusion's parser. That wants a word before them, and one plain value for each.

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::{first_keyword, is_word, keyword};
use super::words::Words;

pub(super) fn respell(tokens: &mut Vec<TokenWithSpan>) -> Result<()> {
    match first_keyword(tokens) {
        Keyword::COPY if reads_a_file(&Words::new(tokens)) => {
            return not_impl_err!("COPY ... FROM; write INSERT INTO t BY NAME FROM 'file'");
        }
        Keyword::COPY | Keyword::EXPLAIN => {}
        _ => return Ok(()),
    }
    if let Some(start) = start_of_options(tokens) {
        respell_options(tokens, start);
    }
    Ok(())
}

fn reads_a_file(words: &Words) -> bool {
    let direction = words.level(0).find(|&at| words.is_any(at, &["FROM", "TO"]));
    direction.is_some_and(|at| words.is(at, "FROM"))
}

fn respell_options(tokens: &mut Vec<TokenWithSpan>, start: usize) {
    let mut options = tokens.split_off(start);
    options.retain(|token| !is_blank(token));
    tokens.push(TokenWithSpan::wrap(Token::make_keyword("OPTIONS")));
    let has_with = keyword(&options[0].token) == Keyword::WITH;
    let mut rest = &options[usize::from(has_with)..];
    while let [first, after @ ..] = rest {
        tokens.push(first.clone());
        rest = after;
        if matches!(first.token, Token::LParen | Token::Comma) {
            rest = &rest[respell_option(rest, tokens)..];
        }
    }
}

/// The place of the parenthesis that follows the target, or of a WITH before that.
fn start_of_options(tokens: &[TokenWithSpan]) -> Option<usize> {
    let words = tokens
        .iter()
        .enumerate()
        .filter(|(_, token)| !is_blank(token));
    let words: Vec<_> = words.map(|(at, token)| (at, &token.token)).collect();
    words.windows(4).rev().find_map(|four| match four {
        [
            (_, to),
            (_, Token::SingleQuotedString(_)),
            (at, first),
            (_, second),
        ] if keyword(to) == Keyword::TO => {
            let opener = if keyword(first) == Keyword::WITH {
                second
            } else {
                first
            };
            (**opener == Token::LParen).then_some(*at)
        }
        _ => None,
    })
}

/// Writes out the option that `tokens` start with if it needs respelling, and says how many tokens
/// that stands for.
fn respell_option(tokens: &[TokenWithSpan], out: &mut Vec<TokenWithSpan>) -> usize {
    let [name, next, rest @ ..] = tokens else {
        return 0;
    };
    match next.token {
        // A name alone, such as HEADER, is true.
        Token::Comma | Token::RParen if matches!(name.token, Token::Word(_)) => {
            out.extend([
                name.clone(),
                TokenWithSpan::wrap(Token::make_keyword("TRUE")),
            ]);
            1
        }
        // A list becomes the same option once for each item.
        Token::LParen | Token::LBracket if is_word(&name.token, "PARTITION_BY") => {
            let is_end =
                |token: &TokenWithSpan| matches!(token.token, Token::RParen | Token::RBracket);
            let length = rest.iter().position(is_end).unwrap_or(rest.len());
            out.push(name.clone());
            for token in &rest[..length] {
                out.push(token.clone());
                out.extend((token.token == Token::Comma).then(|| name.clone()));
            }
            (length + 3).min(tokens.len())
        }
        _ => 0,
    }
}

fn is_blank(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}
