//! Respells the many ways to ask for a sample as one [`Marker::SAMPLE`].

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::marker::Marker;
use super::phrases::Phrases;
use super::words::Words;

const METHODS: [&str; 3] = ["RESERVOIR", "BERNOULLI", "SYSTEM"];

/// The units of a sample's amount.
pub(crate) const ROWS: &str = "rows";
/// Each row has this chance.
pub(crate) const CHANCE: &str = "chance";
/// Just this share of the rows.
pub(crate) const SHARE: &str = "share";

struct Cursor<'a> {
    words: &'a Words<'a>,
    at: usize,
}

impl Cursor<'_> {
    fn take(&mut self, is_there: bool) -> bool {
        self.at += usize::from(is_there);
        is_there
    }

    fn token(&mut self, token: Token) -> bool {
        self.take(*self.words.get(self.at) == token)
    }

    fn word(&mut self, word: &str) -> bool {
        self.take(self.words.is(self.at, word))
    }

    fn method(&mut self) -> Option<&'static str> {
        METHODS.into_iter().find(|method| self.word(method))
    }

    fn number(&mut self) -> Option<Token> {
        let number = self.words.get(self.at);
        self.take(matches!(number, Token::Number(..)))
            .then(|| number.clone())
    }

    /// `method (amount) [REPEATABLE (seed)]` or `amount [(method [, seed])]`, as the marker's call.
    fn sample(&mut self) -> Option<Vec<Token>> {
        let mut method = self.method();
        let is_enclosed = self.token(Token::LParen);
        let amount = self.number()?;
        let is_percent = self.token(Token::Mod) || self.word("PERCENT");
        let is_rows = !is_percent && self.word("ROWS");
        let mut seed = Token::make_keyword("NULL");
        if is_enclosed {
            self.token(Token::RParen).then_some(())?;
        } else if self.token(Token::LParen) {
            method = Some(self.method()?);
            if self.token(Token::Comma) {
                seed = self.number()?;
            }
            self.token(Token::RParen).then_some(())?;
        }
        if self.word("REPEATABLE") {
            self.token(Token::LParen).then_some(())?;
            seed = self.number()?;
            self.token(Token::RParen).then_some(())?;
        }
        // In the standard, `BERNOULLI (10)` is a percentage.
        let unit = match method {
            Some("RESERVOIR") if is_percent => SHARE,
            Some("RESERVOIR") | None if !is_percent => ROWS,
            _ if is_rows => ROWS,
            _ => CHANCE,
        };
        let unit = Token::SingleQuotedString(unit.to_owned());
        let arguments = [
            Token::LParen,
            amount,
            Token::Comma,
            unit,
            Token::Comma,
            seed,
            Token::RParen,
        ];
        Some(
            [Marker::SAMPLE.token()]
                .into_iter()
                .chain(arguments)
                .collect(),
        )
    }
}

impl Phrases<'_> {
    /// Takes out the sample that starts at a place, and gives its marker.
    fn take_sample(&mut self, start: usize) -> Result<Vec<Token>> {
        let mut cursor = Cursor {
            words: &self.words,
            at: start,
        };
        let Some(marker) = cursor.sample() else {
            return plan_err!(
                "a sample is written as 100 ROWS, 10%, or 10% (bernoulli, 42) with a method and a seed"
            );
        };
        self.edits.remove(start..cursor.at);
        Ok(marker)
    }

    fn starts_sample(&self, at: usize) -> bool {
        matches!(self.words.get(at), Token::Number(..) | Token::LParen)
            || self.words.is_any(at, &METHODS)
    }

    pub(super) fn table_sample(&mut self, at: usize) -> Result<()> {
        if self.starts_sample(at + 1) {
            let marker = self.take_sample(at + 1)?;
            let enclosed = [Token::LParen]
                .into_iter()
                .chain(marker)
                .chain([Token::RParen]);
            self.edits.insert(at + 1, enclosed);
        }
        Ok(())
    }

    /// USING SAMPLE ends a SELECT, but applies to its FROM clause.
    pub(super) fn using_sample(&mut self, at: usize) -> Result<()> {
        use Keyword::*;
        // `MERGE INTO t USING sample ON ...` names a table.
        if !self.starts_sample(at + 2) {
            return Ok(());
        }
        let marker = self.take_sample(at + 2)?;
        self.edits.remove(at..at + 2);
        let mut clauses = self.search(self.words.opener(at).map_or(0, |opener| opener + 1))?;
        clauses.retain(|place| *place < at);
        let words = &self.words;
        if clauses
            .iter()
            .any(|place| matches!(words.keyword(*place), DELETE | UPDATE))
        {
            return plan_err!("USING SAMPLE belongs to a query; put it in a subquery");
        }
        let is_start = |&place: &usize| match words.keyword(place) {
            FROM => !words.is(place.wrapping_sub(1), "DISTINCT"),
            keyword => matches!(keyword, UNION | INTERSECT),
        };
        let from = clauses.iter().rposition(is_start);
        let Some(from) = from.filter(|from| words.keyword(clauses[*from]) == FROM) else {
            return plan_err!("USING SAMPLE needs a FROM clause");
        };
        let ends_tables = |&place: &usize| {
            matches!(
                words.keyword(place),
                SELECT | WHERE | GROUP | HAVING | WINDOW | QUALIFY
            ) && *words.before(place, 1) != Token::Period
        };
        let end = clauses[from..]
            .iter()
            .copied()
            .find(ends_tables)
            .unwrap_or(at);
        self.edits
            .insert(end, [Token::Comma].into_iter().chain(marker));
        Ok(())
    }
}
