//! What CSV and JSON share: decoding bytes to text, and parsing cells of text to typed columns.

mod cells;
mod column;
mod encoding;
pub(crate) mod number;
mod reader;
mod scalar;
mod settings;
pub(crate) mod time;
mod type_name;

pub(crate) use cells::Cells;
pub(crate) use column::{
    BadCell, Cell, limit_for_fields, parse_column, split_objects, split_values,
};
pub(crate) use reader::{BlockSource, RecordLength, TextReader, line_ends};
pub(crate) use scalar::{Spelling, is_missing, parse_bool};
pub(crate) use settings::Settings;

/// The longest CSV row or JSON object, as UTF-8.
const MAX_RECORD_BYTES: usize = 64 << 20;
/// The most columns in a text file, counting the fields of JSON objects at every depth.
pub(crate) const MAX_COLUMNS: usize = 10_000;
