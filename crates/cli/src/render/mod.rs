//! Results as text for people: tables, Markdown and query plans.

mod cells;
mod grid;
mod listing;
mod markdown;
mod preview;
#[cfg(test)]
mod tests;
pub mod text;

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};

use self::cells::Cells;
use self::listing::Listing;
pub use self::markdown::markdown;
use self::text::{escape, escape_lines};
use crate::failure::Result;

/// The texts of one row, safe to print.
type Row = Vec<String>;

/// How a column is aligned, and whether its values may be cut.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Aligned to the right, and misleading if cut.
    Number,
    /// A date or the like: short, and misleading if cut.
    Scalar,
    /// May be cut to fit a terminal.
    Text,
}

impl Kind {
    fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Dictionary(_, values) => Self::of(values),
            number if number.is_numeric() => Self::Number,
            scalar if scalar.is_temporal() => Self::Scalar,
            _ => Self::Text,
        }
    }
}

pub struct Column {
    name: String,
    kind: Kind,
}

impl Column {
    pub fn new(name: &str, kind: Kind) -> Self {
        Self {
            name: escape(name),
            kind,
        }
    }

    fn all(schema: &Schema) -> Vec<Self> {
        schema
            .fields()
            .iter()
            .map(|field| Self::new(field.name(), Kind::of(field.data_type())))
            .collect()
    }
}

/// Writes a result as a table: its first and last rows on a terminal, and every row anywhere else.
pub fn table(
    out: &mut impl Write,
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    terminal_width: Option<usize>,
) -> Result<()> {
    let is_query_plan = schema
        .fields()
        .iter()
        .map(|field| field.name())
        .eq(["plan_type", "plan"]);
    if is_query_plan {
        return for_each_row(batches, |row| {
            Ok(out.write_all(escape_lines(&row.join(":\n")).as_bytes())?)
        });
    }
    if let Some(width) = terminal_width {
        return preview::preview(out, &Column::all(schema), batches, width);
    }
    let mut listing = Listing::new(out, &Column::all(schema));
    for_each_row(batches, |row| Ok(listing.push(&row)?))?;
    Ok(listing.finish()?)
}

/// Prints a whole table on standard output.
pub fn print_listing<const N: usize>(
    columns: [Column; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result<()> {
    let mut listing = Listing::new(io::stdout(), &columns);
    for row in rows {
        listing.push(&row)?;
    }
    Ok(listing.finish()?)
}

/// Prints the columns of a schema on standard output.
pub fn print_columns(schema: &Schema) -> Result<()> {
    let rows = schema.fields().iter().map(|field| {
        let nullable = if field.is_nullable() { "yes" } else { "no" };
        [
            field.name().clone(),
            field.data_type().to_string(),
            nullable.into(),
        ]
    });
    print_listing(
        ["column", "type", "nullable"].map(|name| Column::new(name, Kind::Text)),
        rows,
    )
}

/// Visits the unescaped texts of every row.
fn for_each_row(
    batches: impl Iterator<Item = Result<RecordBatch>>,
    mut visit: impl FnMut(Vec<String>) -> Result<()>,
) -> Result<()> {
    for batch in batches {
        let batch = batch?;
        let cells = Cells::new(&batch)?;
        (0..batch.num_rows()).try_for_each(|row| visit(cells.row(row)?))?;
    }
    Ok(())
}
