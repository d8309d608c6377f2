//! The options that come from a table function's arguments.

/// What only the arguments of `read_csv` and its kin can say.
///
/// Such a call also has DuckDB's columns: unnamed ones count from `column0`, and those of
/// `key=value` folders are sorted by name.
#[derive(Clone, Debug, Default)]
pub struct CallOptions {
    /// How a CSV field is quoted.
    pub quoting: Quoting,
    /// Names for the first columns of a CSV file.
    pub names: Vec<String>,
    /// Whether `names` are all the columns: a CSV file has no more, and other JSON keys are left out.
    pub names_all: bool,
    /// Types for the first columns of a CSV file.
    pub types: Vec<String>,
    /// Whether a CSV column is text unless its type is given.
    pub all_text: bool,
    /// Whether a CSV row with too few fields gets NULLs for the rest.
    pub pads_rows: bool,
    /// Whether any other CSV row with the wrong number of fields is left out, with a warning.
    pub skips_ragged_rows: bool,
    /// The name of a column that holds each row's path.
    pub path_column: Option<String>,
    /// Whether `key=value` folders are left out.
    pub ignores_folders: bool,
}

/// The ASCII characters that quote a CSV field.
#[derive(Clone, Copy, Debug)]
pub struct Quoting {
    /// What encloses a field, if anything does.
    pub quote: Option<u8>,
    /// What stands before a quote inside a field, if that is not doubled.
    pub escape: Option<u8>,
}

impl Default for Quoting {
    fn default() -> Self {
        Self {
            quote: Some(b'"'),
            escape: None,
        }
    }
}
