//! Respells phrases of DuckDB's SQL as ones that the parser takes. What they mean is the binder's to
//! settle.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::keywords::{
    Keyword, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS,
};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::marker::Marker;
use super::tokens::{is_word, keyword};
use super::words::{Edits, Words};
use crate::functions::Traversal;
use crate::limits;

const QUERY_STARTS: [&str; 7] = [
    "SELECT",
    "FROM",
    "WITH",
    "VALUES",
    "PIVOT",
    "UNPIVOT",
    "SUMMARIZE",
];

pub(super) fn respell(tokens: &mut Vec<TokenWithSpan>) -> Result<()> {
    let mut phrases = Phrases {
        words: Words::new(tokens),
        edits: Edits::default(),
        searches: 0,
    };
    for place in 0..phrases.words.len() {
        phrases.respell(place)?;
    }
    let edits = phrases.edits;
    edits.apply(tokens);
    Ok(())
}

pub(super) struct Phrases<'a> {
    pub words: Words<'a>,
    pub edits: Edits,
    /// How many phrases were searched for to the end of their query.
    searches: usize,
}

pub(super) fn word(text: &str) -> Token {
    Token::make_keyword(text)
}

impl Phrases<'_> {
    fn respell(&mut self, at: usize) -> Result<()> {
        let words = &self.words;
        let next = words.get(at + 1);
        let previous = words.before(at, 1);
        match words.get(at) {
            Token::Arrow => self.arrow(at),
            Token::Comma if ends_list(previous, next) || self.ends_clause(at) => {
                self.edits.remove(at..at + 1)
            }
            Token::Mul
                if keyword(previous) == Keyword::BY
                    && words.is_any(at.wrapping_sub(2), &["GROUP", "ORDER"]) =>
            {
                self.edits.replace(at, [word("ALL")])
            }
            Token::Mul if *next == Token::Mul => {
                self.edits.replace(at, [Token::Caret]);
                self.edits.remove(at + 1..at + 2);
            }
            Token::Mul => self.star(at),
            Token::Colon => self.prefix_alias(at),
            Token::Word(name) if name.quote_style.is_none() => match name.keyword {
                Keyword::ASOF | Keyword::GLOBAL => self.join(at)?,
                Keyword::MATERIALIZED => self.materialized(at),
                Keyword::FILTER => self.filter(at),
                Keyword::INTO => self.insert_order(at),
                Keyword::EXCLUDE => self.exclusion(at)?,
                Keyword::STRUCT if self.is_struct_type(at) => {
                    self.edits.replace(words.end(at + 1), [Token::Gt]);
                    self.edits.replace(at + 1, [Token::Lt]);
                }
                Keyword::PIVOT | Keyword::UNPIVOT => self.pivot(at)?,
                Keyword::TABLESAMPLE => self.table_sample(at)?,
                Keyword::LIMIT => self.percentage(at),
                Keyword::DESCRIBE if at > 0 => self.report(at, Marker::DESCRIBE)?,
                Keyword::USING
                    if words.is(at + 1, "KEY") && words.is(words.end(at + 2) + 1, "AS") =>
                {
                    return not_impl_err!("USING KEY in a recursive query");
                }
                Keyword::USING if words.is(at + 1, "SAMPLE") => self.using_sample(at)?,
                _ if words.is(at, "SUMMARIZE") => self.report(at, Marker::SUMMARIZE)?,
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    /// [`Words::level`], which counts against a limit because it may read the whole statement.
    pub(super) fn search(&mut self, start: usize) -> Result<Vec<usize>> {
        self.searches += 1;
        limits::RESHAPINGS.check(self.searches)?;
        Ok(self.words.level(start).collect())
    }

    /// Whether a comma follows the last item of a query's clause, or of IN.
    fn ends_clause(&self, comma: usize) -> bool {
        let words = &self.words;
        let opener = words.opener(comma);
        let is_in_query = opener.is_none_or(|opener| self.starts_query(opener + 1));
        let follows_item = !matches!(words.before(comma, 1), Token::Comma | Token::LParen);
        // A column may have the name of a clause, so the word after that decides.
        let is_last = match (words.keyword(comma + 1), words.get(comma + 2)) {
            (Keyword::GROUP | Keyword::ORDER, after) => is_word(after, "BY"),
            (Keyword::LIMIT, after) => matches!(after, Token::Number(..)),
            (Keyword::WHERE | Keyword::HAVING, after) => matches!(after, Token::Word(_)),
            _ => matches!(
                words.get(comma + 1),
                Token::RParen | Token::SemiColon | Token::EOF
            ),
        };
        let is_in_list = opener.is_some_and(|opener| words.is(opener.wrapping_sub(1), "IN"));
        follows_item && is_last && (is_in_query || is_in_list)
    }

    /// `x -> body` is `LAMBDA x : body` in a function that takes a lambda, and JSON's operator
    /// anywhere else.
    fn arrow(&mut self, at: usize) {
        let words = &self.words;
        let Some(call) = words.opener(at).filter(|call| *call > 0) else {
            return;
        };
        let takes_lambda = matches!(words.before(call, 1), Token::Word(name) if Traversal::named(&name.value).is_some());
        let first = match words.before(at, 1) {
            Token::RParen => words.opener(at - 1).unwrap_or(at - 1),
            _ => at - 1,
        };
        let is_method = *words.before(call, 2) == Token::Period;
        let starts_argument =
            *words.before(first, 1) == Token::Comma || is_method && first == call + 1;
        let is_name = |place| {
            matches!(
                words.get(place),
                Token::Word(_) | Token::Comma | Token::LParen | Token::RParen
            )
        };
        if takes_lambda && starts_argument && (first..at).all(is_name) {
            self.edits.insert(first, [word("LAMBDA")]);
            if first < at - 1 {
                self.edits.remove(first..first + 1);
                self.edits.remove(at - 1..at);
            }
            self.edits.replace(at, [Token::Colon]);
        }
    }

    /// The syntax tree has a flag for GLOBAL on each kind of join, which stands for ASOF.
    fn join(&mut self, at: usize) -> Result<()> {
        use Keyword::*;
        let words = &self.words;
        let starts_join = matches!(
            words.keyword(at + 1),
            JOIN | INNER | LEFT | RIGHT | FULL | SEMI | ANTI | CROSS | NATURAL
        );
        let follows_table = match words.before(at, 1) {
            Token::Word(name) => !matches!(name.keyword, AS | FROM | JOIN | ON | AND | OR | NOT),
            Token::RParen | Token::RBracket | Token::SingleQuotedString(_) | Token::Number(..) => {
                true
            }
            _ => false,
        };
        if starts_join && follows_table {
            if words.keyword(at) == GLOBAL {
                return not_impl_err!("GLOBAL JOIN");
            }
            self.edits.replace(at, [word("GLOBAL")]);
        }
        Ok(())
    }

    /// `AS [NOT] MATERIALIZED (` is a hint that changes no answer, and the planner decides by itself.
    fn materialized(&mut self, at: usize) {
        let words = &self.words;
        let first = at - usize::from(is_word(words.before(at, 1), "NOT"));
        // An alias of that name may have columns in parentheses, but no query.
        let has_query = *words.get(at + 1) == Token::LParen && self.starts_table(at + 1);
        if is_word(words.before(first, 1), "AS") && has_query {
            self.edits.remove(first..at + 1);
        }
    }

    /// `sum(x) FILTER (condition)`. With only names in the parentheses, it may be a table's alias.
    fn filter(&mut self, at: usize) {
        let words = &self.words;
        let is_name = |place| matches!(words.get(place), Token::Word(_) | Token::Comma);
        let is_clause =
            *words.before(at, 1) == Token::RParen && *words.get(at + 1) == Token::LParen;
        let mut inside = at + 2..words.end(at + 1);
        let is_condition = words.is_any(at + 3, &["IS", "AND", "OR"]) || words.is(at + 2, "NOT");
        if is_clause && !words.is(at + 2, "WHERE") && (is_condition || !inside.all(is_name)) {
            self.edits.insert(at + 2, [word("WHERE")]);
        }
    }

    /// `LIMIT 10 PERCENT` or `LIMIT 10%`, but not the remainder `10 % 3`.
    fn percentage(&mut self, limit: usize) {
        let words = &self.words;
        let unit = words.end(limit + 1) + 1;
        let is_last = matches!(
            words.get(unit + 1),
            Token::EOF | Token::SemiColon | Token::RParen
        ) || words.is(unit + 1, "OFFSET");
        if is_last && (*words.get(unit) == Token::Mod || words.is(unit, "PERCENT")) {
            self.edits
                .insert(limit + 1, [Marker::PERCENT.token(), Token::LParen]);
            self.edits.replace(unit, [Token::RParen]);
        }
    }

    /// What a window frame excludes.
    fn exclusion(&mut self, at: usize) -> Result<()> {
        let words = &self.words;
        if !words.is_any(at.wrapping_sub(1), &["PRECEDING", "FOLLOWING", "ROW"]) {
            return Ok(());
        }
        if words.is(at + 1, "NO") && words.is(at + 2, "OTHERS") {
            self.edits.remove(at..at + 3);
        } else if words.is_any(at + 1, &["CURRENT", "GROUP", "TIES"]) {
            return not_impl_err!("EXCLUDE in a window frame");
        }
        Ok(())
    }

    /// Whether `STRUCT (` starts a type, which the parser takes only in angle brackets.
    fn is_struct_type(&self, at: usize) -> bool {
        let words = &self.words;
        let enclosing = words.opener(at).map(|opener| opener.wrapping_sub(1));
        let is_inside = |names: &[&str]| enclosing.is_some_and(|name| words.is_any(name, names));
        let is_field = || {
            matches!(words.before(at, 2), Token::Comma | Token::LParen)
                && enclosing
                    .is_some_and(|name| words.is(name, "STRUCT") && self.is_struct_type(name))
        };
        *words.get(at + 1) == Token::LParen
            && match words.before(at, 1) {
                Token::DoubleColon => true,
                previous if is_word(previous, "AS") => is_inside(&["CAST", "TRY_CAST"]),
                _ => is_field(),
            }
    }

    /// Whether a query may start at a place.
    pub(super) fn may_start_query(&self, at: usize) -> bool {
        let previous = self.words.before(at, 1);
        matches!(previous, Token::EOF | Token::LParen | Token::RParen)
            || matches!(
                keyword(previous),
                Keyword::AS | Keyword::EXPLAIN | Keyword::ANALYZE
            )
    }

    pub(super) fn starts_query(&self, at: usize) -> bool {
        self.words.is_any(at, &QUERY_STARTS)
    }

    /// Whether a table's name, its path or a subquery starts at a place.
    pub(super) fn starts_table(&self, at: usize) -> bool {
        match self.words.get(at) {
            Token::Word(name) => {
                !RESERVED_FOR_TABLE_ALIAS.contains(&name.keyword)
                    && !RESERVED_FOR_COLUMN_ALIAS.contains(&name.keyword)
                    && name.keyword != Keyword::AS
            }
            Token::LParen => self.starts_query(at + 1) || *self.words.get(at + 1) == Token::LParen,
            other => matches!(other, Token::SingleQuotedString(_)),
        }
    }

    /// SUMMARIZE or DESCRIBE of a table or a query.
    fn report(&mut self, at: usize, marker: Marker) -> Result<()> {
        let is_subquery = self.words.is_first_in_table(at);
        let source = at + 1 + usize::from(self.words.is(at + 1, "TABLE"));
        let is_query = self.starts_query(source);
        if !(at == 0 || is_subquery) {
            return Ok(());
        }
        if !is_query && !self.starts_table(source) {
            return match at {
                0 => plan_err!("SUMMARIZE takes a table or a query"),
                _ => Ok(()),
            };
        }
        let end = self.search(source)?.pop().unwrap_or(source);
        let select = || [word("SELECT"), Token::Mul, word("FROM")];
        self.edits.remove(at..source);
        self.edits
            .insert(at, select().into_iter().chain([Token::LParen]));
        if !is_query {
            self.edits.insert(at, select());
        }
        self.edits
            .insert(end, [Token::RParen, word("AS"), marker.token()]);
        Ok(())
    }
}

/// Whether a comma between these words follows the last item of a list, a struct or VALUES.
fn ends_list(previous: &Token, next: &Token) -> bool {
    match (previous, next) {
        (Token::Comma | Token::LBracket | Token::LBrace, _) => false,
        (_, Token::RBracket | Token::RBrace) => true,
        _ => (previous, next) == (&Token::RParen, &Token::RParen),
    }
}
