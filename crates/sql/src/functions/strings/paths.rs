//! The parts of a file's path.

use arrow::datatypes::DataType::Utf8;

use crate::functions::rowwise::Takes::{Boolean, Text};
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
    functions.map(|function| function.strict_in(1)).into()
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
