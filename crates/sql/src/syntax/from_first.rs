//! Starts a query such as `FROM t WHERE x` with `SELECT *`. The parser takes no clause after a bare
//! FROM.

use std::collections::HashMap;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::phrases::word;
use super::words::{Edits, Words};

const SET_OPERATORS: [&str; 3] = ["UNION", "INTERSECT", "EXCEPT"];

pub(super) fn supply_select(tokens: &mut Vec<TokenWithSpan>) {
    let words = Words::new(tokens);
    let select = || [word("SELECT"), Token::Mul];
    let mut edits = Edits::default();
    if words.is(0, "TABLE") {
        edits.replace(0, select().into_iter().chain([word("FROM")]));
    }
    let mut levels = HashMap::<_, Level>::new();
    for at in 0..words.len() {
        use Keyword::{COPY, DELETE, EXCEPT, FROM, INTERSECT, SELECT, SHOW, UNION, UPDATE};
        let keyword = words.keyword(at);
        if !matches!(
            keyword,
            COPY | DELETE | EXCEPT | FROM | INTERSECT | SELECT | SHOW | UNION | UPDATE
        ) {
            continue;
        }
        let level = levels.entry(words.opener(at)).or_default();
        match keyword {
            FROM if starts_query(&words, at, level.has_statement) => level.bare = Some(at),
            SELECT => level.bare = None,
            _ if is_set_operator(&words, at) => {
                if let Some(from) = level.bare.take() {
                    edits.insert(from, select());
                }
            }
            _ => {}
        }
        level.has_statement = true;
    }
    for from in levels.into_values().filter_map(|level| level.bare) {
        edits.insert(from, select());
    }
    edits.apply(tokens);
}

/// What has been seen between a pair of brackets, or outside all.
#[derive(Default)]
struct Level {
    /// Whether a statement has begun that a FROM may be a clause of.
    has_statement: bool,
    /// The FROM that the current query starts with, until a SELECT follows.
    bare: Option<usize>,
}

fn starts_query(words: &Words, from: usize, has_statement: bool) -> bool {
    if follows_set_operator(words, from) {
        return true;
    }
    let may_hold_query = match words.opener(from) {
        None => true,
        Some(opener) if opener + 1 == from => !words.is(opener.wrapping_sub(1), "TRIM"),
        // Not the arguments of `substring` and its kin.
        Some(opener) => {
            words.is(opener + 1, "WITH")
                || opener + 2 == from
                    && words.is_any(opener + 1, &["SUMMARIZE", "DESCRIBE"])
                    && words.is_first_in_table(opener + 1)
        }
    };
    may_hold_query && !has_statement && !words.is(from.wrapping_sub(1), "DISTINCT")
}

/// A column or an alias may have the name of one.
fn is_set_operator(words: &Words, at: usize) -> bool {
    words.is_any(at, &SET_OPERATORS)
        && !matches!(words.before(at, 1), Token::Period | Token::Comma)
        && !words.is_any(at.wrapping_sub(1), &["AS", "SELECT"])
}

fn follows_set_operator(words: &Words, at: usize) -> bool {
    let mut last = at.wrapping_sub(1);
    if words.is(last, "NAME") && words.is(last.wrapping_sub(1), "BY") {
        last = last.wrapping_sub(2);
    }
    if words.is_any(last, &["ALL", "DISTINCT"]) {
        last = last.wrapping_sub(1);
    }
    is_set_operator(words, last)
}
