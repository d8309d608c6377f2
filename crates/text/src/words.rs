//! What a user typed into a search box. No text is a syntax error.

use pennon_format::{Error, Result};

const MOST_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Optional,
    Required,
    Excluded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Clause<'a> {
    pub(crate) role: Role,
    /// Whether a document must have all the tokens, in this order. Otherwise each counts alone.
    pub(crate) is_phrase: bool,
    pub(crate) text: &'a str,
}

fn is_quote(character: char) -> bool {
    // Phones and word processors type the curly ones.
    matches!(character, '"' | '“' | '”' | '„')
}

/// Splits words into clauses. Plain words that follow one another stay one clause, since an
/// analyzer's tokens may span them.
pub(crate) fn parse(words: &str) -> Result<Vec<Clause<'_>>> {
    if words.len() > MOST_BYTES {
        return Err(Error::invalid(format!(
            "the words of a search may take {MOST_BYTES} bytes, and these take {}",
            words.len()
        )));
    }
    let plain = |text| Clause {
        role: Role::Optional,
        is_phrase: false,
        text,
    };
    let mut clauses = Vec::new();
    let mut unread = words;
    let mut rest = words.trim_start();
    while !rest.is_empty() {
        if let Some((clause, after)) = marked(rest) {
            clauses.extend([
                plain(unread[..unread.len() - rest.len()].trim_end()),
                clause,
            ]);
            rest = after.trim_start();
            unread = rest;
        } else {
            rest = split_word(rest).1.trim_start();
        }
    }
    clauses.push(plain(unread));
    clauses.retain(|clause| !clause.text.is_empty());
    Ok(clauses)
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()))
}

/// The clause that a text starts with, if it has a sign or quotes, and the text after it.
fn marked(text: &str) -> Option<(Clause<'_>, &str)> {
    let (role, text) = match text.split_at_checked(1) {
        Some(("+", rest)) => (Role::Required, rest),
        Some(("-", rest)) => (Role::Excluded, rest),
        _ => (Role::Optional, text),
    };
    let quoted = text.strip_prefix(is_quote);
    let (text, after) = match quoted.and_then(|quoted| quoted.split_once(is_quote)) {
        Some(parts) => parts,
        // A dash by itself, or the start of `--flag`, excludes nothing.
        None if role != Role::Optional && text.starts_with(char::is_alphanumeric) => {
            split_word(text)
        }
        None => return None,
    };
    let clause = Clause {
        role,
        is_phrase: true,
        text,
    };
    Some((clause, after))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(words: &str) -> String {
        let spell = |clause: Clause| {
            let sign = ["", "+", "-"][clause.role as usize];
            let (open, close) = if clause.is_phrase {
                ("<", ">")
            } else {
                ("(", ")")
            };
            format!("{sign}{open}{}{close}", clause.text)
        };
        parse(words).unwrap().into_iter().map(spell).collect()
    }

    #[test]
    fn signs_and_quotes_mark_clauses() {
        assert_eq!(spelled("red  fox"), "(red  fox)");
        assert_eq!(spelled("a +b -c d e"), "(a)+<b>-<c>(d e)");
        assert_eq!(spelled("\"a b\" -“c d”e"), "<a b>-<c d>(e)");
    }

    #[test]
    fn anything_else_is_plain() {
        for words in [
            "a \"b",
            "c++ AND (",
            "e-mail - --flag +",
            "-\"",
            "é 5\" x 3\"",
        ] {
            assert_eq!(spelled(words), format!("({words})"));
        }
    }
}
