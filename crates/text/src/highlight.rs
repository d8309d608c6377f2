//! Marks the words of a text that a search would match.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use pennon_format::Result;

use crate::analyzer::Analyzer;
use crate::words::{self, Role};
use crate::{Settings, phrase};

pub struct Highlighter {
    analyzer: Analyzer,
}

impl Highlighter {
    /// Matches words as an index with the default settings does in that language.
    pub fn new(language: &str) -> Result<Self> {
        let settings = Settings::of_options(&[("language".to_owned(), language.to_owned())])?;
        Analyzer::new(&settings).map(|analyzer| Self { analyzer })
    }

    /// Puts each match between two marks. If they are HTML, so is the whole result.
    pub fn mark(&mut self, text: &str, words: &str, [open, close]: [&str; 2]) -> Result<String> {
        let is_html = open.starts_with('<') && open.contains('>');
        let append = |marked: &mut String, part: &str| match is_html {
            true => part.chars().for_each(|of| push_escaped(marked, of)),
            false => marked.push_str(part),
        };
        let mut marked = String::with_capacity(text.len());
        let mut done = 0;
        for span in self.spans(text, words)? {
            append(&mut marked, &text[done..span.start]);
            marked.push_str(open);
            append(&mut marked, &text[span.clone()]);
            marked.push_str(close);
            done = span.end;
        }
        append(&mut marked, &text[done..]);
        Ok(marked)
    }

    /// The bytes of the matching words, in order and apart.
    fn spans(&mut self, text: &str, words: &str) -> Result<Vec<Range<usize>>> {
        let tokens = self.analyzer.tokens(text);
        let mut positions: HashMap<&str, Vec<u32>> = HashMap::default();
        for token in &tokens {
            let own = positions.entry(&token.text).or_default();
            own.push(token.position);
        }

        let mut anywhere = HashSet::default();
        let mut in_phrases = HashSet::default();
        for clause in words::parse(words)? {
            let wanted = self.analyzer.tokens(clause.text);
            match clause.role {
                Role::Excluded => {}
                _ if clause.is_phrase => {
                    let offsets = phrase::offsets(&wanted);
                    let found = wanted.iter().map(|token| positions.get(&*token.text));
                    let found: Vec<&[u32]> = found.map(|of| of.map_or(&[][..], |of| of)).collect();
                    for start in phrase::starts(&offsets, &found) {
                        in_phrases.extend(offsets.iter().map(|offset| start + offset));
                    }
                }
                _ => anywhere.extend(wanted.into_iter().map(|token| token.text)),
            }
        }
        let matching = tokens
            .iter()
            .filter(|token| anywhere.contains(&token.text) || in_phrases.contains(&token.position));
        Ok(matching.map(|token| token.span.clone()).collect())
    }
}

fn push_escaped(html: &mut String, character: char) {
    match character {
        '&' => html.push_str("&amp;"),
        '<' => html.push_str("&lt;"),
        '>' => html.push_str("&gt;"),
        '"' => html.push_str("&quot;"),
        '\'' => html.push_str("&#39;"),
        other => html.push(other),
    }
}
