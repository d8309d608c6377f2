//! Finds where statements end, in one pass and without keeping tokens.

use std::borrow::Cow;
use std::ops::Range;

use datafusion::common::Result;

use crate::limits;

/// Splits a script at the semicolons outside strings and comments, dropping empty and comment-only
/// statements.
///
/// A string or comment that is never closed runs to the end, so that [`parse`](super::parse)
/// reports it.
pub fn split(script: &str) -> Result<Vec<&str>> {
    let script = without_byte_order_mark(script);
    let mut statements = Vec::new();
    let mut current: Option<Range<usize>> = None;
    for (kind, span) in lexemes(script) {
        match kind {
            Kind::Blank => {}
            Kind::Code => current = Some(current.map_or(span.start, |code| code.start)..span.end),
            Kind::Semicolon => statements.extend(current.take().map(|code| &script[code])),
        }
    }
    statements.extend(current.map(|code| &script[code]));
    statements
        .iter()
        .try_for_each(|statement| limits::BYTES.check(statement.len()))?;
    Ok(statements)
}

/// Whether the text ends with a semicolon that is outside strings and comments.
pub fn is_complete(sql: &str) -> bool {
    lexemes(sql)
        .map(|(kind, _)| kind)
        .filter(|kind| *kind != Kind::Blank)
        .last()
        == Some(Kind::Semicolon)
}

pub(super) fn without_byte_order_mark(sql: &str) -> &str {
    sql.strip_prefix('\u{feff}').unwrap_or(sql)
}

/// Turns each lone CR outside strings into LF, the only line end at which the tokenizer ends a
/// comment.
pub(super) fn with_line_feeds(sql: &str) -> Cow<'_, str> {
    if !sql.contains('\r') {
        return sql.into();
    }
    let is_lone_return =
        |span: &Range<usize>| &sql[span.clone()] == "\r" && !sql[span.end..].starts_with('\n');
    lexemes(sql)
        .map(|(_, span)| {
            if is_lone_return(&span) {
                "\n"
            } else {
                &sql[span]
            }
        })
        .collect()
}

/// About how many tokens the parser would allocate for the text.
pub(super) fn count_tokens(sql: &str) -> usize {
    lexemes(sql).count()
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// White space or a comment.
    Blank,
    Semicolon,
    Code,
}

fn lexemes(sql: &str) -> impl Iterator<Item = (Kind, Range<usize>)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end;
        let (kind, length) = first_lexeme(&sql[start..])?;
        end += length.unwrap_or(sql.len() - start);
        Some((kind, start..end))
    })
}

/// The kind and length of what the text starts with. No length means all of the text.
fn first_lexeme(text: &str) -> Option<(Kind, Option<usize>)> {
    let first = text.chars().next()?;
    Some(match text.as_bytes() {
        [b';', ..] => (Kind::Semicolon, Some(1)),
        [b'-', b'-', ..] => (Kind::Blank, text.find(['\n', '\r'])),
        [b'/', b'*', ..] => block_comment(text.as_bytes())
            .map_or((Kind::Code, None), |end| (Kind::Blank, Some(end))),
        // A doubled quote reads as two strings side by side, which ends in the same place.
        [b'\'' | b'"' | b'`', ..] => (Kind::Code, text[1..].find(first).map(|inner| inner + 2)),
        [b'e' | b'E', b'\'', ..] => (Kind::Code, escaped_string(text.as_bytes())),
        [b'$', ..] => (Kind::Code, dollar_quoted(text)),
        [b'0'..=b'9', ..] => (Kind::Code, text.find(|c: char| !c.is_ascii_digit())),
        _ if first.is_whitespace() => (Kind::Blank, Some(first.len_utf8())),
        _ if first.is_alphabetic() || first == '_' => (Kind::Code, text.find(|c| !is_word_part(c))),
        _ => (Kind::Code, Some(first.len_utf8())),
    })
}

pub(super) fn is_word_part(c: char) -> bool {
    c.is_alphabetic() || c.is_ascii_digit() || matches!(c, '_' | '$')
}

fn block_comment(text: &[u8]) -> Option<usize> {
    let mut depth = 1_usize;
    let mut at = 2;
    while depth > 0 {
        (depth, at) = match text.get(at..at + 2)? {
            b"/*" => (depth + 1, at + 2),
            b"*/" => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    Some(at)
}

fn escaped_string(text: &[u8]) -> Option<usize> {
    let mut at = 2;
    loop {
        match (text.get(at)?, text.get(at + 1)) {
            (b'\\', _) | (b'\'', Some(b'\'')) => at += 2,
            (b'\'', _) => return Some(at + 1),
            _ => at += 1,
        }
    }
}

/// `$tag$ ... $tag$`, or a placeholder such as `$1`.
fn dollar_quoted(text: &str) -> Option<usize> {
    let tag_end = 1 + text[1..].find(|c: char| !c.is_alphanumeric() && c != '_')?;
    if !text[tag_end..].starts_with('$') {
        return Some(tag_end);
    }
    let (delimiter, body) = text.split_at(tag_end + 1);
    body.find(delimiter)
        .map(|inner| inner + 2 * delimiter.len())
}
