//! Splitting JSON into the text of its values.
//!
//! `serde_json` only decodes the escapes in strings. It can't do the splitting, as it has no way to
//! accept `NaN` and `Infinity`, which Python writes by default, nor `007` or a bare tab in a
//! string. See `tests/files/libraries.rs`.

use std::borrow::Cow;

use crate::error::excerpt;
use crate::text::number::is_special;
use crate::text::{Cell, RecordLength};

/// The deepest nesting of arrays and objects, the row itself included.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Container {
    Array,
    Object,
}

impl Container {
    fn brackets(self) -> (u8, u8) {
        match self {
            Self::Array => (b'[', b']'),
            Self::Object => (b'{', b'}'),
        }
    }
}

enum ScanError {
    Incomplete,
    Invalid(String),
}

/// The length of the object or array that the text starts with.
pub(super) fn measure(text: &str) -> RecordLength {
    match (Scanner { text, at: 0 }).value(0) {
        Ok(value) => Ok(Some(value.len())),
        Err(ScanError::Incomplete) => Ok(None),
        Err(ScanError::Invalid(problem)) => Err(problem),
    }
}

/// Calls `visit` with the key and the text of each value in a container. An array's keys are empty.
pub(crate) fn split<'a>(
    text: &'a str,
    container: Container,
    mut visit: impl FnMut(Cow<'a, str>, &'a str) -> Result<(), String>,
) -> Result<(), String> {
    let mut scanner = Scanner { text, at: 0 };
    let mut visit = |key: Option<&'a str>, value| visit(key.map_or(Ok("".into()), unquote)?, value);
    let opens = text.as_bytes().first() == Some(&container.brackets().0);
    match opens.then(|| scanner.container(container, 0, &mut visit)) {
        Some(Ok(())) if scanner.at == text.len() => Ok(()),
        Some(Err(ScanError::Invalid(problem))) => Err(problem),
        _ if container == Container::Array => Err(format!("{} is not a JSON array", excerpt(text))),
        _ => Err(format!("{} is not a JSON object", excerpt(text))),
    }
}

/// A value as a cell: a string's content, nothing for `null`, and otherwise its own text.
pub(crate) fn cell(value: &str) -> Result<Cell<'_>, String> {
    match value {
        "null" => Ok(None),
        _ if value.starts_with('"') => unquote(value).map(Some),
        _ => Ok(Some(value.into())),
    }
}

pub(super) fn unquote(string: &str) -> Result<Cow<'_, str>, String> {
    if !string.contains('\\') {
        return Ok(string[1..string.len() - 1].into());
    }
    let content = serde_json::from_str::<String>(string).map(Cow::Owned);
    content.map_err(|_| {
        format!(
            "invalid JSON: the string {} has a bad escape",
            excerpt(string)
        )
    })
}

type Visit<'v, 'a> = &'v mut dyn FnMut(Option<&'a str>, &'a str) -> Result<(), String>;

/// Checks the syntax of a value and finds its end, without building it.
struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// Skips white space and looks at the next byte.
    fn peek(&mut self) -> Result<u8, ScanError> {
        self.at += self
            .rest()
            .iter()
            .take_while(|byte| byte.is_ascii_whitespace())
            .count();
        self.rest().first().copied().ok_or(ScanError::Incomplete)
    }

    fn take(&mut self, byte: u8) -> Result<bool, ScanError> {
        let found = self.peek()? == byte;
        self.at += usize::from(found);
        Ok(found)
    }

    fn expected(&self, what: &str) -> ScanError {
        let found = self.text[self.at..].lines().next().unwrap_or_default();
        ScanError::Invalid(format!(
            "invalid JSON: expected {what} at {}",
            excerpt(found)
        ))
    }

    fn value(&mut self, depth: usize) -> Result<&'a str, ScanError> {
        let first = self.peek()?;
        let start = self.at;
        match first {
            b'[' => self.container(Container::Array, depth, &mut |_, _| Ok(()))?,
            b'{' => self.container(Container::Object, depth, &mut |_, _| Ok(()))?,
            b'"' => self.string()?,
            _ => self.literal()?,
        }
        Ok(&self.text[start..self.at])
    }

    fn container(
        &mut self,
        kind: Container,
        depth: usize,
        visit: Visit<'_, 'a>,
    ) -> Result<(), ScanError> {
        if depth == MAX_DEPTH {
            let problem = format!("the JSON is nested deeper than the limit of {MAX_DEPTH} levels");
            return Err(ScanError::Invalid(problem));
        }
        let (_, close) = kind.brackets();
        self.at += 1;
        if self.take(close)? {
            return Ok(());
        }
        loop {
            let key = (kind == Container::Object)
                .then(|| self.key())
                .transpose()?;
            visit(key, self.value(depth + 1)?).map_err(ScanError::Invalid)?;
            if self.take(close)? {
                return Ok(());
            } else if !self.take(b',')? {
                return Err(self.expected(&format!("',' or '{}'", char::from(close))));
            }
        }
    }

    fn key(&mut self) -> Result<&'a str, ScanError> {
        if self.peek()? != b'"' {
            return Err(self.expected("a key in double quotes"));
        }
        let key = self.value(0)?;
        if self.take(b':')? {
            Ok(key)
        } else {
            Err(self.expected("':'"))
        }
    }

    fn string(&mut self) -> Result<(), ScanError> {
        self.at += 1;
        loop {
            let rest = self.rest();
            let stop = rest
                .iter()
                .position(|byte| matches!(byte, b'"' | b'\\' | b'\n'));
            let stop = stop.ok_or(ScanError::Incomplete)?;
            self.at += stop + 1;
            match rest[stop] {
                b'"' => return Ok(()),
                b'\\' => self.at += 1,
                _ => {
                    return Err(ScanError::Invalid(
                        "invalid JSON: a string is never closed".into(),
                    ));
                }
            }
        }
    }

    fn literal(&mut self) -> Result<(), ScanError> {
        let ends =
            |byte: &u8| !(byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.'));
        let length = self
            .rest()
            .iter()
            .position(ends)
            .ok_or(ScanError::Incomplete)?;
        let word = &self.text[self.at..][..length];
        if !(is_number(word) || matches!(word, "null" | "true" | "false") || is_special(word)) {
            return Err(self.expected("a value"));
        }
        self.at += length;
        Ok(())
    }
}

fn is_number(word: &str) -> bool {
    fn digits(text: &str) -> Option<&str> {
        let count = text.bytes().take_while(u8::is_ascii_digit).count();
        (count > 0).then(|| &text[count..])
    }
    let exponent = |text| digits(str::strip_prefix(text, ['+', '-']).unwrap_or(text));
    let rest = digits(word.strip_prefix('-').unwrap_or(word))
        .and_then(|rest| rest.strip_prefix('.').map_or(Some(rest), digits))
        .and_then(|rest| rest.strip_prefix(['e', 'E']).map_or(Some(rest), exponent));
    rest == Some("")
}
