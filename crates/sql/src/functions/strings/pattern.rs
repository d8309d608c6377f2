//! Compiles DuckDB's regular expressions, which are RE2's, and patterns of LIKE.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder, escape};

use crate::functions::rowwise::Fallible;

/// `options` has DuckDB's letters. A pattern that must match `is_whole` is anchored at both ends.
pub(super) fn regex(pattern: &str, options: &str, is_whole: bool) -> Fallible<Regex> {
    let (mut ignores_case, mut is_literal, mut spans_lines) = (false, false, false);
    for option in options.chars() {
        match option {
            'c' | 'i' => ignores_case = option == 'i',
            'm' | 'n' | 'p' | 's' => spans_lines = option == 's',
            'l' => is_literal = true,
            ' ' | '\t' | '\n' => {}
            _ => return Err(format!("unknown option '{option}'")),
        }
    }
    let pattern = if is_literal {
        escape(pattern)
    } else {
        respell(pattern)
    };
    let regex = build(&pattern, ignores_case, spans_lines)?;
    // Only a pattern that is valid by itself stays inside the group.
    if is_whole {
        return build(&format!(r"\A(?:{pattern})\z"), ignores_case, spans_lines);
    }
    Ok(regex)
}

fn build(pattern: &str, ignores_case: bool, spans_lines: bool) -> Fallible<Regex> {
    let built = RegexBuilder::new(pattern)
        .case_insensitive(ignores_case)
        .dot_matches_new_line(spans_lines)
        .build();
    built.map_err(|error| {
        let error = error.to_string();
        let cause = error.rsplit("error: ").next().unwrap_or_default();
        format!("invalid regular expression: {cause}")
    })
}

/// In RE2, classes such as `\w` are of ASCII, and several symbols are plain text where the `regex`
/// crate gives them a meaning.
fn respell(pattern: &str) -> String {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let tokens = r"(?s)\\Q.*?(\\E|$)|\\[pPx]\{[^}]*\}|\\.|\{[0-9]+(,[0-9]*)?\}|\[:\^?[a-z]+:\]|\[\^?\]?|.";
        Regex::new(tokens).expect("the pattern is valid")
    });
    let mut respelled = String::new();
    let mut is_in_class = false;
    for token in TOKEN.find_iter(pattern).map(|token| token.as_str()) {
        match token {
            r"\d" => respelled += "[0-9]",
            r"\D" => respelled += "[^0-9]",
            r"\w" => respelled += "[[:word:]]",
            r"\W" => respelled += "[[:^word:]]",
            r"\s" => respelled += r"[\t\n\f\r ]",
            r"\S" => respelled += r"[^\t\n\f\r ]",
            r"\b" => respelled += r"(?-u:\b)",
            r"\B" => respelled += r"(?-u:\B)",
            r"\<" | r"\>" => respelled += &token[1..],
            _ if let Some(quoted) = token.strip_prefix(r"\Q") => {
                respelled += &escape(quoted.strip_suffix(r"\E").unwrap_or(quoted));
            }
            "{" | "&" | "~" => respelled.extend([r"\", token]),
            "[" | "[^" | "[]" | "[^]" if is_in_class => {
                respelled.extend([r"\", token]);
                is_in_class = !token.ends_with(']');
            }
            _ => {
                respelled += token;
                is_in_class =
                    matches!(token, "[" | "[^" | "[]" | "[^]") || is_in_class && token != "]";
            }
        }
    }
    respelled
}

pub(super) fn like(pattern: &str, escape_text: &str, ignores_case: bool) -> Fallible<Regex> {
    let mut escapes = escape_text.chars();
    let (escape_character, None) = (escapes.next(), escapes.next()) else {
        return Err("the escape must be one character, or empty".into());
    };
    let mut regex = String::from(r"\A");
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape_character => {
                let escaped = characters
                    .next()
                    .ok_or("the pattern ends with its escape")?;
                regex += &escape(&escaped.to_string());
            }
            '%' => regex += ".*",
            '_' => regex += ".",
            _ => regex += &escape(&character.to_string()),
        }
    }
    build(&(regex + r"\z"), ignores_case, true)
}
