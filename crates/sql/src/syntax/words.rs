//! A statement's tokens without their blanks, for finding phrases and editing them.

use std::collections::BTreeMap;
use std::ops::Range;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::{is_word, keyword};

/// The tokens to put before a word, and whether they take its place.
#[derive(Default)]
struct Edit {
    inserted: Vec<Token>,
    removes: bool,
}

#[derive(Default)]
pub(super) struct Edits(BTreeMap<usize, Edit>);

impl Edits {
    pub fn insert(&mut self, before: usize, tokens: impl IntoIterator<Item = Token>) {
        self.0.entry(before).or_default().inserted.extend(tokens);
    }

    pub fn remove(&mut self, words: Range<usize>) {
        for word in words {
            self.0.entry(word).or_default().removes = true;
        }
    }

    pub fn replace(&mut self, word: usize, tokens: impl IntoIterator<Item = Token>) {
        self.insert(word, tokens);
        self.remove(word..word + 1);
    }

    pub fn apply(mut self, tokens: &mut Vec<TokenWithSpan>) {
        if self.0.is_empty() {
            return;
        }
        let mut word = 0;
        for token in std::mem::take(tokens) {
            if matches!(token.token, Token::Whitespace(_)) {
                tokens.push(token);
                continue;
            }
            let Edit { inserted, removes } = self.0.remove(&word).unwrap_or_default();
            let placed = |new| TokenWithSpan::new(new, token.span);
            tokens.extend(inserted.into_iter().map(placed));
            if !removes {
                tokens.push(token);
            }
            word += 1;
        }
        let at_end = self.0.into_values().flat_map(|edit| edit.inserted);
        tokens.extend(at_end.map(TokenWithSpan::wrap));
    }
}

pub(super) struct Words<'a> {
    words: Vec<&'a Token>,
    /// For each word, the innermost bracket that is open before it.
    openers: Vec<Option<usize>>,
    /// For an opening bracket, its closing one. Any other word has its own place.
    ends: Vec<usize>,
}

impl<'a> Words<'a> {
    pub fn new(tokens: &'a [TokenWithSpan]) -> Self {
        let words = tokens.iter().map(|token| &token.token);
        let words: Vec<_> = words
            .filter(|token| !matches!(token, Token::Whitespace(_)))
            .collect();
        let mut open = Vec::new();
        let mut openers = Vec::with_capacity(words.len());
        let mut ends: Vec<_> = (0..words.len()).collect();
        for (place, word) in words.iter().enumerate() {
            openers.push(open.last().copied());
            match word {
                Token::LParen | Token::LBracket | Token::LBrace => open.push(place),
                _ if is_closer(word) => open.pop().into_iter().for_each(|at| ends[at] = place),
                _ => {}
            }
        }
        Self {
            words,
            openers,
            ends,
        }
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// The word at a place, which is `EOF` past the end.
    pub fn get(&self, place: usize) -> &'a Token {
        self.words.get(place).copied().unwrap_or(&Token::EOF)
    }

    /// The word that is `distance` before a place, which is `EOF` before the start.
    pub fn before(&self, place: usize, distance: usize) -> &'a Token {
        self.get(place.wrapping_sub(distance))
    }

    pub fn keyword(&self, place: usize) -> Keyword {
        keyword(self.get(place))
    }

    pub fn is(&self, place: usize, word: &str) -> bool {
        is_word(self.get(place), word)
    }

    pub fn is_any(&self, place: usize, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(place, word))
    }

    pub fn opener(&self, place: usize) -> Option<usize> {
        self.openers.get(place).copied().flatten()
    }

    /// Whether the word at a place is the first of a subquery that stands for a table.
    pub fn is_first_in_table(&self, place: usize) -> bool {
        *self.before(place, 1) == Token::LParen
            && self.is_any(place.wrapping_sub(2), &["FROM", "JOIN", "AS", "COPY"])
    }

    pub fn end(&self, bracket: usize) -> usize {
        self.ends.get(bracket).copied().unwrap_or(bracket)
    }

    /// The places from `start` to the end of its brackets or its statement, without those inside
    /// other brackets. The last is that end.
    pub fn level(&self, start: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(start), |&place| {
            let word = self.get(place);
            let is_end = is_closer(word) || matches!(word, Token::EOF | Token::SemiColon);
            (!is_end).then(|| self.end(place) + 1)
        })
    }
}

fn is_closer(token: &Token) -> bool {
    matches!(token, Token::RParen | Token::RBracket | Token::RBrace)
}
