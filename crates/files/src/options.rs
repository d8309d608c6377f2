//! The file formats, and the overrides for what a reader would otherwise work out.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::call::CallOptions;
use crate::compression::{Compression, format_extension};
use crate::error::{Error, Result};

/// A file format that can be read and written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileFormat {
    /// Apache Parquet.
    Parquet,
    /// Text with separated fields, whatever the separator.
    Csv,
    /// One JSON object a line. One JSON array of objects is read too.
    JsonLines,
    /// Arrow IPC. Both the file and the stream format are read.
    Arrow,
}

impl FileFormat {
    /// The format that the path's extension stands for, in any letter case. That of a text format
    /// may be followed by `.gz` or `.zst`.
    pub fn of_path(path: &Path) -> Option<Self> {
        let format = format_extension(path)?.parse().ok()?;
        let is_text = matches!(format, Self::Csv | Self::JsonLines);
        (is_text || Compression::of_path(path).is_none()).then_some(format)
    }
}

impl FromStr for FileFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "parquet" | "pq" => Ok(Self::Parquet),
            "csv" | "tsv" | "txt" => Ok(Self::Csv),
            "jsonl" | "ndjson" | "json" => Ok(Self::JsonLines),
            "arrow" | "arrows" | "feather" | "ipc" => Ok(Self::Arrow),
            _ => Err(Error::Invalid(format!(
                "unknown format {name:?}; use parquet, csv, jsonl or arrow"
            ))),
        }
    }
}

impl fmt::Display for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Parquet => "parquet",
            Self::Csv => "csv",
            Self::JsonLines => "jsonl",
            Self::Arrow => "arrow",
        })
    }
}

/// How to read input files. Whatever is not set here is worked out from each file.
///
/// A value that makes no sense is reported when a file that it applies to is opened.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ReadOptions {
    pub(crate) format: Option<FileFormat>,
    pub(crate) delimiter: Option<u8>,
    pub(crate) encoding: Option<String>,
    pub(crate) skip_rows: Option<usize>,
    pub(crate) skip_footer: Option<usize>,
    pub(crate) skip_after_header: usize,
    pub(crate) header: Option<bool>,
    pub(crate) date_format: Option<String>,
    pub(crate) decimal_separator: Option<char>,
    pub(crate) nulls: Vec<String>,
    pub(crate) column_types: Vec<(String, String)>,
    pub(crate) batch_rows: Option<usize>,
    pub(crate) wanted: Option<Vec<String>>,
    pub(crate) takes_extra: bool,
    pub(crate) marks: Option<&'static str>,
    pub(crate) call: Option<CallOptions>,
}

impl ReadOptions {
    /// The rows in a batch of a text file or a live stream, however wide they are. One bad value
    /// turns them all into an error.
    #[doc(hidden)]
    pub fn batch_rows(mut self, rows: usize) -> Self {
        self.batch_rows = Some(rows.max(1));
        self
    }

    /// Only these columns matter. A text file's others are read as text, or left out.
    #[doc(hidden)]
    pub fn only_columns(mut self, names: Vec<String>) -> Self {
        self.wanted = Some(names);
        self
    }

    /// Whether to give the columns and struct fields that are not expected too, in types of their own.
    /// The batches of a live stream may then differ in their columns.
    #[doc(hidden)]
    pub fn with_extra(mut self, takes_extra: bool) -> Self {
        self.takes_extra = takes_extra;
        self
    }

    /// Gives JSON one more column, a struct whose fields are NULL where a row lacks their keys.
    #[doc(hidden)]
    pub fn marking_keys(mut self, column: Option<&'static str>) -> Self {
        self.marks = column;
        self
    }

    /// Reads for a table function.
    #[doc(hidden)]
    pub fn for_call(mut self, call: CallOptions) -> Self {
        self.call = Some(call);
        self
    }

    /// The format, whatever the extension says. A reader has no extension and needs this.
    pub fn format(mut self, format: FileFormat) -> Self {
        self.format = Some(format);
        self
    }

    /// The ASCII character between the fields of a CSV file.
    pub fn delimiter(mut self, byte: u8) -> Self {
        self.delimiter = Some(byte);
        self
    }

    /// The text encoding, by its WHATWG label: `utf-8`, `utf-16le`, `windows-1252`, `shift_jis`.
    pub fn encoding(mut self, label: &str) -> Self {
        self.encoding = Some(label.to_owned());
        self
    }

    /// How many lines, empty ones included, stand above the table in a CSV file.
    pub fn skip_rows(mut self, lines: usize) -> Self {
        self.skip_rows = Some(lines);
        self
    }

    /// How many lines, not counting empty ones, stand below the table in a CSV file.
    ///
    /// With 0, last rows that look like totals or notes are read as data.
    pub fn skip_footer(mut self, lines: usize) -> Self {
        self.skip_footer = Some(lines);
        self
    }

    /// How many rows, such as one of units, stand between a CSV file's header and its data.
    pub fn skip_after_header(mut self, rows: usize) -> Self {
        self.skip_after_header = rows;
        self
    }

    /// Whether the first row of a CSV table holds the column names.
    pub fn header(mut self, present: bool) -> Self {
        self.header = Some(present);
        self
    }

    /// How dates are spelled, as a `strftime` pattern such as `%d/%m/%Y`. A time may follow them.
    pub fn date_format(mut self, strftime: &str) -> Self {
        self.date_format = Some(strftime.to_owned());
        self
    }

    /// The mark before the fraction of a number in a CSV file: `.` or `,`.
    pub fn decimal_separator(mut self, mark: char) -> Self {
        self.decimal_separator = Some(mark);
        self
    }

    /// Text that stands for NULL in a CSV file, as an empty field always does.
    ///
    /// With `""`, a row of empty fields is a row of NULLs instead of being skipped.
    pub fn null(self, text: &str) -> Self {
        self.nulls([text])
    }

    /// Like [`ReadOptions::null`], for several texts.
    pub fn nulls(mut self, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.nulls = texts.into_iter().map(Into::into).collect();
        self
    }

    /// Reads a CSV or JSON column as the given type: `text`, `bigint`, `decimal(12,2)`,
    /// `float[768]` and so on. Call it once for each column.
    pub fn column_type(mut self, column: &str, type_name: &str) -> Self {
        self.column_types
            .push((column.to_owned(), type_name.to_owned()));
        self
    }
}
