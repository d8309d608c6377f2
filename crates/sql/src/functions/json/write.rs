//! Writes JSON text, with numbers and strings spelled as DuckDB does.

use std::borrow::Cow;

use super::document::{Json, Kind};
use crate::functions::rowwise::check_size;

/// With no white space.
pub(super) fn compact(json: Json) -> String {
    let mut text = String::new();
    write(json, None, &mut text);
    text
}

pub(super) fn pretty(json: Json) -> String {
    let mut text = String::new();
    write(json, Some(0), &mut text);
    text
}

/// `level` is how far the value is indented, if at all.
fn write(json: Json, level: Option<usize>, out: &mut String) {
    let brackets = match json.kind() {
        Kind::Null | Kind::Boolean => return out.push_str(json.text()),
        Kind::Number => return out.push_str(&number(json.text())),
        Kind::String => return write_string(json.text(), out),
        Kind::Array => ['[', ']'],
        Kind::Object => ['{', '}'],
    };
    let start_line = |level: Option<usize>, out: &mut String| {
        if let Some(level) = level {
            out.push('\n');
            out.extend(std::iter::repeat_n("    ", level));
        }
    };
    let inner = level.map(|level| level + 1);
    let items = json.items().map(|item| (None, item));
    let members = json.members().map(|(key, value)| (Some(key), value));
    out.push(brackets[0]);
    for (key, value) in items.chain(members) {
        // Indenting can make a text a thousand times as long. The caller refuses it.
        if check_size(out.len()).is_err() {
            return;
        }
        start_line(inner, out);
        if let Some(key) = key {
            write_string(key, out);
            out.push_str(if level.is_some() { ": " } else { ":" });
        }
        write(value, inner, out);
        out.push(',');
    }
    if out.ends_with(',') {
        out.pop();
        start_line(level, out);
    }
    out.push(brackets[1]);
}

pub(super) fn string(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    write_string(text, &mut quoted);
    quoted
}

fn write_string(text: &str, out: &mut String) {
    out.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            '\u{8}' => out.push_str(r"\b"),
            '\u{c}' => out.push_str(r"\f"),
            '\n' => out.push_str(r"\n"),
            '\r' => out.push_str(r"\r"),
            '\t' => out.push_str(r"\t"),
            ..' ' => out.push_str(&format!(r"\u{:04X}", character as u32)),
            _ => out.push(character),
        }
    }
    out.push('"');
}

/// A number with a fraction or an exponent is respelled as its double, if it has one.
pub(super) fn number(text: &str) -> Cow<'_, str> {
    match text {
        "-0" => "0".into(),
        _ if !text.contains(['.', 'e', 'E']) => text.into(),
        _ => match text.parse::<f64>() {
            Ok(number) if number.is_finite() => double(number).into(),
            _ => text.into(),
        },
    }
}

pub(super) fn double(number: f64) -> String {
    if !number.is_finite() {
        number.to_string().replace("inf", "Infinity")
    } else if number != 0.0 && !(1e-6..1e21).contains(&number.abs()) {
        format!("{number:e}")
    } else if number.fract() == 0.0 {
        format!("{number}.0")
    } else {
        number.to_string()
    }
}

pub(super) fn array(items: impl Iterator<Item = impl AsRef<str>>) -> String {
    let mut text = String::from("[");
    for item in items {
        text.push_str(item.as_ref());
        text.push(',');
    }
    close(text, ']')
}

/// The values are JSON already, and the keys are not.
pub(super) fn object<'a>(members: impl Iterator<Item = (&'a str, impl AsRef<str>)>) -> String {
    let mut text = String::from("{");
    for (key, value) in members {
        write_string(key, &mut text);
        text.extend([":", value.as_ref(), ","]);
    }
    close(text, '}')
}

fn close(mut text: String, bracket: char) -> String {
    if text.ends_with(',') {
        text.pop();
    }
    text.push(bracket);
    text
}
