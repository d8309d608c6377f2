//! Takes files' paths apart, and joins them.

use arrow::datatypes::DataType::Utf8;

use crate::functions::rowwise::Takes::{Boolean, More, Text};
use crate::functions::rowwise::{Forms, Function, Outcome, Row, Value, by_row, list_of};

pub(super) fn functions() -> Vec<Function> {
    const PATH: Forms = &[&[Text], &[Text, Text]];
    const FILE: Forms = &[
        &[Text],
        &[Text, Text],
        &[Text, Boolean],
        &[Text, Boolean, Text],
    ];
    let functions = [
        by_row("parse_path", PATH, list_of(Utf8), |row| {
            Ok(components(row).collect())
        }),
        by_row("parse_dirname", PATH, Utf8, |row| {
            let has_folder = row.text(0).contains(separators(row));
            Ok(components(row)
                .next()
                .filter(|_| has_folder)
                .unwrap_or_default()
                .into())
        }),
        by_row("parse_dirpath", PATH, Utf8, |row| {
            Ok(match row.text(0).rsplit_once(separators(row)) {
                Some(("", "")) => row.text(0),
                Some((folder, _)) => folder,
                None => "",
            }
            .into())
        }),
        by_row("parse_filename", FILE, Utf8, file_name),
    ];
    let join = by_row("path_join", &[&[Text, Text, More]], Utf8, join);
    let functions = functions.map(|function| function.strict_in(1));
    functions.into_iter().chain([join]).collect()
}

/// The last argument may name them.
fn separators(row: Row) -> &'static [char] {
    match row.text((row.count() - 1).max(1)) {
        "system" => &[std::path::MAIN_SEPARATOR],
        "forward_slash" => &['/'],
        "backslash" => &['\\'],
        _ => &['/', '\\'],
    }
}

/// A separator at the start is a component of its own.
fn components(row: Row<'_>) -> impl Iterator<Item = &str> {
    let path = row.text(0);
    let root = path.starts_with(separators(row)).then(|| &path[..1]);
    root.into_iter()
        .chain(path.split(separators(row)).filter(|name| !name.is_empty()))
}

fn file_name(row: Row) -> Outcome {
    let name = row
        .text(0)
        .rsplit(separators(row))
        .next()
        .unwrap_or_default();
    Ok(match (row.value(1), name.rsplit_once('.')) {
        (Value::Boolean(true), Some((stem, _))) => stem.into(),
        _ => name.into(),
    })
}

/// The start that `..` can't remove, such as `/` or `s3://bucket/`, and what follows it.
fn split_root(path: &str) -> (&str, &str) {
    let after_slash = |start: usize| {
        path[start..]
            .find('/')
            .map_or(path.len(), |slash| start + slash + 1)
    };
    let is_scheme =
        |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    path.split_at(match path.split_once(":/") {
        Some((scheme, rest)) if is_scheme(scheme) && rest.starts_with('/') => {
            after_slash(scheme.len() + 3)
        }
        Some((scheme, _)) if is_scheme(scheme) => after_slash(0),
        _ => usize::from(path.starts_with('/')),
    })
}

/// Resolves `.` and `..` by the text alone.
fn join(row: Row) -> Outcome {
    let root = split_root(row.text(0)).0;
    let mut names = Vec::new();
    for place in 0..row.count() {
        let (own_root, rest) = split_root(row.text(place));
        if place > 0 && !own_root.is_empty() {
            return Err("only the first path may be absolute".into());
        }
        for name in rest.split('/') {
            match name {
                "" | "." => {}
                ".." if !root.is_empty() || names.last().is_some_and(|last| *last != "..") => {
                    _ = names.pop()
                }
                _ => names.push(name),
            }
        }
    }
    // A separator at the very end stays.
    if !names.is_empty() && row.text(row.count() - 1).ends_with('/') {
        names.push("");
    }
    Ok(match (root, names.join("/")) {
        ("", joined) if joined.is_empty() => ".".into(),
        ("", joined) => joined.into(),
        (_, joined) => format!("{}/{joined}", root.strip_suffix('/').unwrap_or(root)).into(),
    })
}
