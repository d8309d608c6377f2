//! Limits that must hold before parsing: even dropping a tree that is too deep would overflow the
//! stack.

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::limits;

/// Kinds of join that the parser would misread as a table's alias.
const UNKNOWN_JOINS: [&str; 4] = ["POSITIONAL", "PASTE", "ANY", "ALL"];

/// What has been seen between a pair of brackets.
#[derive(Default)]
struct Group {
    /// The tokens since the last comma. `inner_run` is the longest run of the groups among them,
    /// and the sum of the two bounds the tree's depth.
    run: usize,
    inner_run: usize,
    longest_run: usize,
    /// How many extra times the parser may read this group when it backtracks.
    rereads: usize,
    /// Whether the opening parenthesis may start either a subquery or a join.
    ambiguous: bool,
    /// Suffixes such as `[]` in a row, which nest types without nesting brackets.
    suffixes: usize,
    /// Uses of IS DISTINCT FROM, ISNULL, GLOB and IN of a list in one chain.
    distinctions: usize,
}

pub(super) fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    let mut enclosing: Vec<Group> = Vec::new();
    let mut group = Group::default();
    let mut previous = &Token::EOF;
    let mut set_operations = 0;
    let mut explains = 0;
    let mut open_types = 0_usize;
    let mut prefixes = 0;

    let mut selects = 0;

    for token in tokens
        .iter()
        .map(|token| &token.token)
        .filter(|token| !matches!(token, Token::Whitespace(_)))
    {
        group.run += 1;
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                group.suffixes = if *previous == Token::RBracket {
                    group.suffixes + 1
                } else {
                    0
                };
                limits::NESTING.check(group.suffixes.max(enclosing.len() + 1))?;
                let doubled = *previous == Token::LParen && group.ambiguous;
                let ambiguous = doubled || starts_table(previous);
                let inner = Group {
                    rereads: group.rereads,
                    ambiguous,
                    ..Group::default()
                };
                enclosing.push(std::mem::replace(&mut group, inner));
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                if let Some(outer) = enclosing.pop() {
                    let inner = std::mem::replace(&mut group, outer);
                    group.inner_run = group.inner_run.max(inner.longest_run);
                }
            }
            Token::Comma => (group.run, group.inner_run, group.distinctions) = (0, 0, 0),
            Token::Lt if matches!(keyword(previous), Keyword::ARRAY | Keyword::STRUCT) => {
                open_types += 1
            }
            Token::Gt => open_types = open_types.saturating_sub(1),
            Token::ShiftRight => open_types = open_types.saturating_sub(2),
            _ => {}
        }
        match keyword(token) {
            Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::MINUS => {
                set_operations += 1
            }
            // The grammar copies the left side of each of these.
            Keyword::FROM if keyword(previous) == Keyword::DISTINCT => {
                group.distinctions += 1;
                limits::EXPRESSION_DEPTH.check(group.distinctions)?;
            }
            _ if is_word(token, "ISNULL")
                || is_word(token, "GLOB")
                || keyword(previous) == Keyword::IN && *token != Token::LParen =>
            {
                group.distinctions += 1;
                limits::EXPRESSION_DEPTH.check(group.distinctions)?;
            }
            // The parser would take the kind of join for the alias of the table before it.
            Keyword::JOIN
                if let Some(kind) = UNKNOWN_JOINS.iter().find(|kind| is_word(previous, kind)) =>
            {
                return not_impl_err!("{kind} JOIN");
            }
            Keyword::AND | Keyword::OR | Keyword::WHEN => group.distinctions = 0,
            Keyword::EXPLAIN if enclosing.is_empty() => explains += 1,
            Keyword::SELECT | Keyword::WITH | Keyword::FROM
                if *previous == Token::LParen && group.ambiguous =>
            {
                // In `FROM ((SELECT`, each parenthesis is tried as a subquery first and as a join
                // second.
                let doubled = enclosing
                    .iter()
                    .rev()
                    .take_while(|outer| outer.ambiguous && outer.run == 1)
                    .count();
                group.rereads = (group.rereads + 1) * (doubled + 1) - 1;
                limits::REREADS.check(group.rereads + 1)?;
            }
            _ => {}
        }
        prefixes = if matches!(keyword(token), Keyword::INTERVAL | Keyword::NOT) {
            prefixes + 1
        } else {
            0
        };
        selects += usize::from(keyword(token) == Keyword::SELECT);
        limits::PLAN_SIZE.check(selects)?;
        group.longest_run = group.longest_run.max(group.run + group.inner_run);
        limits::RUN.check(group.longest_run)?;
        limits::SET_OPERATIONS.check(set_operations)?;
        // The parser's own recursion counter misses these, or its error is lost.
        limits::NESTING.check(explains.max(open_types).max(prefixes))?;
        previous = token;
    }
    Ok(())
}

fn starts_table(previous: &Token) -> bool {
    *previous == Token::Comma
        || matches!(
            keyword(previous),
            Keyword::FROM | Keyword::JOIN | Keyword::USING
        )
}

pub(super) fn first_keyword(tokens: &[TokenWithSpan]) -> Keyword {
    let first = tokens
        .iter()
        .find(|token| !matches!(token.token, Token::Whitespace(_)));
    first.map_or(Keyword::NoKeyword, |first| keyword(&first.token))
}

pub(super) fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// Whether a token is this unquoted word, for words that sqlparser has no keyword for.
pub(super) fn is_word(token: &Token, text: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text))
}
