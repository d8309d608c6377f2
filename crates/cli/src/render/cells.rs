//! Arrow values as text, with vectors and blobs shortened at any depth.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use arrow::util::display::{
    ArrayFormatter, ArrayFormatterFactory, DisplayIndex, DurationFormat, FormatOptions,
    FormatResult,
};
use indicatif::{HumanBytes, HumanCount};

use super::text::ELLIPSIS;

const NULL: &str = "NULL";
/// The longest vector that is shown whole, and how much of a longer one is shown.
const WHOLE_VECTOR: usize = 8;
const VECTOR_START: usize = 3;
/// The same for blobs, in bytes. A UUID is shown whole.
const WHOLE_BLOB: usize = 16;
const BLOB_START: usize = 8;

const OPTIONS: FormatOptions<'static> = FormatOptions::new()
    .with_null(NULL)
    .with_duration_format(DurationFormat::Pretty)
    .with_formatter_factory(Some(&Shortener));

/// A formatter for each column of a batch.
pub struct Cells<'a>(Vec<ArrayFormatter<'a>>);

impl<'a> Cells<'a> {
    pub fn new(batch: &'a RecordBatch) -> Result<Self, ArrowError> {
        let formatter = |column: &'a ArrayRef| match shortening(column) {
            Some(formatter) => Ok(formatter),
            None => ArrayFormatter::try_new(column, &OPTIONS),
        };
        batch
            .columns()
            .iter()
            .map(formatter)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// The texts of one row, not yet escaped.
    pub fn row(&self, index: usize) -> Result<Vec<String>, ArrowError> {
        self.0
            .iter()
            .map(|column| column.value(index).try_to_string())
            .collect()
    }
}

/// Lets Arrow's formatters of structs, lists and maps shorten what they hold.
#[derive(Debug)]
struct Shortener;

impl ArrayFormatterFactory for Shortener {
    fn create_array_formatter<'a>(
        &self,
        array: &'a dyn Array,
        _: &FormatOptions<'a>,
        _: Option<&'a Field>,
    ) -> Result<Option<ArrayFormatter<'a>>, ArrowError> {
        Ok(shortening(array))
    }
}

/// `None` for a type whose values are never shortened.
fn shortening(array: &dyn Array) -> Option<ArrayFormatter<'_>> {
    let numeric = |item: &Field| item.data_type().is_numeric();
    Some(match array.data_type() {
        DataType::Binary => formatter(array, |row, out| {
            blob(array.as_binary::<i32>().value(row), out)
        }),
        DataType::LargeBinary => formatter(array, |row, out| {
            blob(array.as_binary::<i64>().value(row), out)
        }),
        DataType::BinaryView => formatter(array, |row, out| {
            blob(array.as_binary_view().value(row), out)
        }),
        DataType::FixedSizeBinary(_) => formatter(array, |row, out| {
            blob(array.as_fixed_size_binary().value(row), out)
        }),
        DataType::List(item) if numeric(item) => formatter(array, |row, out| {
            vector(&array.as_list::<i32>().value(row), out)
        }),
        DataType::LargeList(item) if numeric(item) => formatter(array, |row, out| {
            vector(&array.as_list::<i64>().value(row), out)
        }),
        DataType::FixedSizeList(item, _) if numeric(item) => formatter(array, |row, out| {
            vector(&array.as_fixed_size_list().value(row), out)
        }),
        _ => return None,
    })
}

fn formatter<'a>(
    array: &'a dyn Array,
    value: impl Fn(usize, &mut dyn Write) -> FormatResult + 'a,
) -> ArrayFormatter<'a> {
    struct Nullable<'a, F>(&'a dyn Array, F);

    impl<F: Fn(usize, &mut dyn Write) -> FormatResult> DisplayIndex for Nullable<'_, F> {
        fn write(&self, row: usize, out: &mut dyn Write) -> FormatResult {
            if self.0.is_null(row) {
                Ok(out.write_str(NULL)?)
            } else {
                self.1(row, out)
            }
        }
    }

    ArrayFormatter::new(Box::new(Nullable(array, value)), OPTIONS.safe())
}

fn vector(values: &dyn Array, out: &mut dyn Write) -> FormatResult {
    let shown = if values.len() > WHOLE_VECTOR {
        VECTOR_START
    } else {
        values.len()
    };
    let formatter = ArrayFormatter::try_new(values, &OPTIONS)?;
    out.write_char('[')?;
    for index in 0..shown {
        write!(
            out,
            "{}{}",
            if index == 0 { "" } else { ", " },
            formatter.value(index)
        )?;
    }
    if shown < values.len() {
        write!(
            out,
            ", {ELLIPSIS} {} values",
            HumanCount(values.len() as u64)
        )?;
    }
    Ok(out.write_char(']')?)
}

fn blob(bytes: &[u8], out: &mut dyn Write) -> FormatResult {
    let shown = if bytes.len() > WHOLE_BLOB {
        BLOB_START
    } else {
        bytes.len()
    };
    out.write_str("0x")?;
    for byte in &bytes[..shown] {
        write!(out, "{byte:02x}")?;
    }
    if shown < bytes.len() {
        write!(out, "{ELLIPSIS} ({})", HumanBytes(bytes.len() as u64))?;
    }
    Ok(())
}
