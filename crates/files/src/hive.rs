//! Columns that a path holds: Hive, Spark and others leave `country` out of the files under
//! `country=DE`.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use chrono::NaiveDate;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::error::{Error, Result};
use crate::names;
use crate::text::{Cell, MAX_COLUMNS, Settings, Spelling, parse_column};

/// The folder values that stand for NULL: Hive's and Spark's, and DuckDB's.
const NULLS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

/// What a folder's name holds only as `%XX`.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'_')
    .remove(b'-')
    .remove(b'.')
    .remove(b'~');

/// The name of the folder for the rows in which `key` has this value. It is one name whatever the
/// value is, since slashes are escaped.
pub fn partition_folder(key: &str, value: Option<&str>) -> String {
    let key = utf8_percent_encode(key, ESCAPED);
    match value {
        None => format!("{key}={}", NULLS[0]),
        // Escaping its first letter keeps such a text from being read as NULL.
        Some(text) if NULLS.contains(&text) => {
            format!("{key}=%{:02X}{}", text.as_bytes()[0], &text[1..])
        }
        Some(text) => format!("{key}={}", utf8_percent_encode(text, ESCAPED)),
    }
}

/// The columns that the folders of some paths name.
#[derive(Default)]
pub(crate) struct Partitions {
    columns: Vec<Partition>,
    /// The keys that the table being added to has no column for.
    pub unused: Vec<String>,
}

struct Partition {
    field: FieldRef,
    /// One for each path.
    values: ArrayRef,
    is_in_files: bool,
}

impl Partition {
    fn of_paths(name: &str, paths: &[PathBuf]) -> Self {
        let paths = paths.iter().map(|path| path.to_string_lossy());
        Self {
            field: Arc::new(Field::new(name, DataType::Utf8, true)),
            values: Arc::new(StringArray::from_iter_values(paths)),
            is_in_files: false,
        }
    }
}

impl Partitions {
    /// `stored` are the columns in the files themselves.
    pub fn of(paths: &[PathBuf], stored: &Fields, settings: &Settings) -> Result<Self> {
        let mut partitions = Self::default();
        let mut keys = match settings.call.ignores_folders {
            true => Vec::new(),
            false => cells_by_key(paths)?,
        };
        if settings.options.call.is_some() {
            keys.sort_by(|(a, _), (b, _)| a.cmp(b));
        }
        if let Some(name) = &settings.call.path_column {
            let is_key = keys.iter().any(|(key, _)| names::alike(key, name));
            if is_key || names::position(stored, name).is_some() {
                return Err(Error::Invalid(format!(
                    "the files have a column named {name} already; \
                     give the column of paths another name, as in filename = 'path'"
                )));
            }
            partitions.columns.push(Partition::of_paths(name, paths));
        }
        for (key, cells) in keys {
            let in_files = names::position(stored, &key).map(|index| stored[index].clone());
            let is_expected =
                settings.expected.is_empty() || names::position(&settings.expected, &key).is_some();
            if in_files.is_none() && !is_expected {
                if settings.wants(&key) {
                    partitions.unused.push(key);
                }
                continue;
            }
            let is_in_files = in_files.is_some();
            let inferred = || Field::new(&key, infer(&cells), true);
            let field = in_files
                .unwrap_or_else(|| Arc::new(settings.declared(&key).unwrap_or_else(inferred)));
            match parse_column(&cells, field.data_type(), &Spelling::default()) {
                Ok(values) => partitions.columns.push(Partition {
                    field,
                    values,
                    is_in_files,
                }),
                // The folders only happen to be named like a column.
                Err(_) if is_in_files => {}
                Err(bad) => {
                    let path = paths[bad.row].display().to_string();
                    return Err(Error::in_file(
                        &path,
                        format_args!("the folder's {key}: {}", bad.problem),
                    ));
                }
            }
        }
        Ok(partitions)
    }

    /// The columns that no file has itself.
    pub fn new_fields(&self) -> impl Iterator<Item = FieldRef> {
        self.columns
            .iter()
            .filter(|column| !column.is_in_files)
            .map(|column| column.field.clone())
    }

    /// What a file's path says of a column, as an array of one row.
    pub fn value(&self, name: &str, file: usize) -> Option<ArrayRef> {
        Some(
            self.columns
                .iter()
                .find(|column| column.field.name() == name)?
                .values
                .slice(file, 1),
        )
    }
}

/// Whether some folder of the path is named `key=value`.
pub fn is_partitioned(path: &Path) -> bool {
    pairs(path).next().is_some()
}

/// Each key, in the order that they are met, and its value for each path. The innermost folder of a
/// key counts.
fn cells_by_key(paths: &[PathBuf]) -> Result<Vec<(String, Vec<Cell<'_>>)>> {
    let mut columns: Vec<(String, Vec<Cell>)> = Vec::new();
    for (index, path) in paths.iter().enumerate() {
        for (key, value) in pairs(path) {
            let known = columns
                .iter()
                .position(|(name, _)| names::alike(name, &key));
            let position = known.unwrap_or(columns.len());
            if position == MAX_COLUMNS {
                return Err(Error::Invalid(format!(
                    "the folders name more than {MAX_COLUMNS} columns"
                )));
            }
            if known.is_none() {
                columns.push((key.into_owned(), vec![None; paths.len()]));
            }
            columns[position].1[index] = value;
        }
    }
    Ok(columns)
}

fn pairs(path: &Path) -> impl Iterator<Item = (Cow<'_, str>, Cell<'_>)> {
    let decode = |text| {
        percent_decode_str(text)
            .decode_utf8()
            .unwrap_or(Cow::Borrowed(text))
    };
    path.parent()
        .into_iter()
        .flatten()
        .filter_map(move |folder| {
            let (key, value) = folder
                .to_str()?
                .split_once('=')
                .filter(|(key, _)| !key.is_empty())?;
            Some((
                decode(key),
                (!NULLS.contains(&value)).then(|| decode(value)),
            ))
        })
}

/// A type is chosen only if it writes each value back as it is, so `007` stays text.
fn infer(cells: &[Cell]) -> DataType {
    fn all_are<T: std::str::FromStr + ToString>(cells: &[Cell]) -> bool {
        cells.iter().flatten().all(|text| {
            text.parse::<T>()
                .is_ok_and(|value| value.to_string() == **text)
        })
    }
    if cells.iter().all(Option::is_none) {
        DataType::Utf8
    } else if all_are::<i64>(cells) {
        DataType::Int64
    } else if all_are::<NaiveDate>(cells) {
        DataType::Date32
    } else {
        DataType::Utf8
    }
}
