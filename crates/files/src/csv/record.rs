//! Splitting one row of CSV into its fields.
//!
//! The `csv` crate can't do this job: it hides whether a field was quoted, which is what tells
//! NULL from the empty string and padding from content.

use crate::call::Quoting;
use crate::text::{MAX_COLUMNS, RecordLength};

pub(super) struct Record {
    quoting: Quoting,
    text: String,
    /// Where each field ends in `text`, and whether it was quoted.
    ends: Vec<(usize, bool)>,
}

impl Record {
    pub fn new(quoting: Quoting) -> Self {
        Self {
            quoting,
            text: String::new(),
            ends: Vec::new(),
        }
    }

    /// Replaces this record with the one that `text` starts with. `ended` says that no more
    /// follows.
    pub fn parse(&mut self, text: &str, delimiter: u8, ended: bool) -> RecordLength {
        self.text.clear();
        self.ends.clear();
        let bytes = text.as_bytes();
        let mut at = 0;
        loop {
            if self.ends.len() == MAX_COLUMNS {
                return Err(format!(
                    "this row has more than the limit of {MAX_COLUMNS} columns"
                ));
            }
            let Some(length) = self.field(&text[at..], delimiter, ended)? else {
                return Ok(None);
            };
            at += length;
            match bytes[at..] {
                [] => return Ok(ended.then_some(at)),
                [b'\r', b'\n', ..] => return Ok(Some(at + 2)),
                [b'\r' | b'\n', ..] => return Ok(Some(at + 1)),
                _ => at += 1,
            }
        }
    }

    /// Adds one field, and measures it up to the delimiter or line end.
    fn field(&mut self, text: &str, delimiter: u8, ended: bool) -> RecordLength {
        let bytes = text.as_bytes();
        let is_end = |byte: &u8| *byte == delimiter || matches!(byte, b'\n' | b'\r');
        let skip_padding = |from: usize| {
            let is_padding = |byte: &&u8| matches!(byte, b' ' | b'\t') && **byte != delimiter;
            from + bytes[from..].iter().take_while(is_padding).count()
        };
        let start = skip_padding(0);
        if let Some(quote) = self.quoting.quote
            && bytes.get(start) == Some(&quote)
        {
            let marks = [quote, self.quoting.escape.unwrap_or(quote)].map(char::from);
            let Some(length) = quoted_length(&text[start + 1..], marks) else {
                return if ended {
                    Err(UNCLOSED.to_owned())
                } else {
                    Ok(None)
                };
            };
            let content = &text[start + 1..][..length];
            let end = skip_padding(start + length + 2);
            if bytes.get(end).is_none_or(is_end) {
                unescape(content, marks, &mut self.text);
                self.ends.push((self.text.len(), true));
                return Ok(Some(end));
            } else if content.contains(['\n', '\r']) {
                return Err(UNCLOSED.to_owned());
            }
            // Text follows the closing quote, as in `"Hello," she said`: the quotes are content.
        }
        let end = bytes.iter().position(is_end).unwrap_or(bytes.len());
        let field = text[start..end].trim_ascii_end();
        // Exports write ="007" to keep Excel from dropping the zeros.
        let formula = field
            .strip_prefix("=\"")
            .and_then(|rest| rest.strip_suffix('"'));
        self.text.push_str(
            formula
                .filter(|content| !content.contains('"'))
                .unwrap_or(field),
        );
        self.ends.push((self.text.len(), false));
        Ok(Some(end))
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Each field, or `None` for one that is empty and not quoted.
    pub fn cells(&self) -> impl Iterator<Item = Option<&str>> {
        let mut start = 0;
        self.ends.iter().map(move |&(end, quoted)| {
            let field = &self.text[start..end];
            start = end;
            (quoted || !field.is_empty()).then_some(field)
        })
    }
}

const UNCLOSED: &str = "a quote that opens in this row is never closed; \
                        a quote inside a quoted field must be doubled";

/// The distance to the closing quote. Where quotes are doubled, the escape is the quote itself.
fn quoted_length(text: &str, marks @ [quote, escape]: [char; 2]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += match quote == escape {
            // One character is searched for much faster than either of two.
            true => text[at..].find(quote),
            false => text[at..].find(marks),
        }?;
        if text[at..].starts_with(escape) && text[at + 1..].starts_with(marks) {
            at += 2;
        } else if text[at..].starts_with(quote) {
            return Some(at);
        } else {
            at += 1;
        }
    }
}

/// Adds the content without the escape before each quote or other escape.
fn unescape(mut content: &str, marks @ [_, escape]: [char; 2], out: &mut String) {
    while let Some((before, after)) = content.split_once(escape) {
        out.push_str(before);
        let escaped = after.chars().next().filter(|next| marks.contains(next));
        out.push(escaped.unwrap_or(escape));
        content = &after[usize::from(escaped.is_some())..];
    }
    out.push_str(content);
}
