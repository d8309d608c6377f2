//! Columns that a path holds: Hive, Spark and others leave `country` out of the files under
//! `country=DE`.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use chrono::NaiveDate;
use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};
use crate::names;
use crate::text::{Cell, MAX_COLUMNS, Settings, Spelling, parse_column};

/// The folder values that stand for NULL: Hive's and Spark's, and DuckDB's.
const NULLS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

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

impl Partitions {
    /// `stored` are the columns in the files themselves.
    pub fn of(paths: &[PathBuf], stored: &Fields, settings: &Settings) -> Result<Self> {
        let mut partitions = Self::default();
        for (key, cells) in cells_by_key(paths)? {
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
