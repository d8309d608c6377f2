//! Respells DuckDB's short forms of the items in a select list or in FROM.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::lambda::MAX_PARAMETERS;
use super::marker::Marker;
use super::phrases::{Phrases, word};

impl Phrases<'_> {
    /// `name: item` is `item AS name`.
    pub(super) fn prefix_alias(&mut self, colon: usize) {
        use Keyword::{DISTINCT, FROM, JOIN, SELECT};
        let words = &self.words;
        let name = words.before(colon, 1);
        let starts_item = match words.before(colon, 2) {
            Token::Comma => !self.ends_parameters(colon),
            Token::Word(clause) => matches!(clause.keyword, SELECT | DISTINCT | FROM | JOIN),
            _ => false,
        };
        // In other brackets, a colon belongs to a slice, a struct or a map.
        let opener = words.opener(colon).map(|opener| words.get(opener));
        if !starts_item || !matches!((name, opener), (Token::Word(_), None | Some(Token::LParen))) {
            return;
        }
        let end = self.end_of_item(colon + 1);
        self.edits.remove(colon - 1..colon + 1);
        self.edits.insert(end, [word("AS"), name.clone()]);
    }

    /// Whether a colon is that of `LAMBDA a, b :`.
    fn ends_parameters(&self, colon: usize) -> bool {
        let marks = (1..=MAX_PARAMETERS).map(|count| colon.wrapping_sub(2 * count));
        let first = { marks }.find(|mark| *self.words.get(*mark) != Token::Comma);
        first.is_some_and(|mark| self.words.is(mark, "LAMBDA"))
    }

    fn end_of_item(&self, start: usize) -> usize {
        use Keyword::*;
        let words = &self.words;
        let follows = |place: usize, other| words.is(place.wrapping_sub(1), other);
        let mut end = start;
        for place in words.level(start) {
            end = place;
            let is_end = match words.keyword(place) {
                _ if *words.before(place, 1) == Token::Period => false,
                FROM => !follows(place, "DISTINCT"),
                GROUP => !follows(place, "WITHIN"),
                LEFT | RIGHT => *words.get(place + 1) != Token::LParen,
                SELECT | INTO | WHERE | HAVING | WINDOW | QUALIFY | ORDER | LIMIT | OFFSET
                | FETCH | UNION | EXCEPT | INTERSECT | JOIN | INNER | FULL | CROSS | NATURAL
                | SEMI | ANTI | ASOF | ON | USING | TABLESAMPLE => true,
                _ => *words.get(place) == Token::Comma,
            };
            if is_end {
                break;
            }
        }
        end
    }

    /// `* LIKE 'a%'` is `COLUMNS(LAMBDA name : name LIKE 'a%')`, and `*COLUMNS(...)` gets a marker.
    pub(super) fn star(&mut self, at: usize) {
        let words = &self.words;
        let previous = words.before(at, 1);
        let starts_argument = matches!(previous, Token::LParen | Token::LBracket | Token::Comma);
        if starts_argument && words.is(at + 1, "COLUMNS") && *words.get(at + 2) == Token::LParen {
            self.edits
                .replace(at, [Marker::UNPACK.token(), Token::LParen]);
            self.edits.insert(words.end(at + 2) + 1, [Token::RParen]);
            return;
        }
        let operator = at + 1 + usize::from(words.is(at + 1, "NOT"));
        let pattern = operator + 1 + usize::from(words.is(operator + 1, "TO"));
        let starts_item =
            *previous == Token::Comma || words.is_any(at.wrapping_sub(1), &["SELECT", "DISTINCT"]);
        if starts_item
            && words.is_any(operator, &["LIKE", "ILIKE", "GLOB", "SIMILAR"])
            && matches!(words.get(pattern), Token::SingleQuotedString(_))
        {
            let name = Token::make_word("name", Some('"'));
            let call = [word("COLUMNS"), Token::LParen, word("LAMBDA")];
            let lambda = [name.clone(), Token::Colon, name];
            self.edits.replace(at, call.into_iter().chain(lambda));
            self.edits
                .insert(self.end_of_item(pattern), [Token::RParen]);
        }
    }
}
