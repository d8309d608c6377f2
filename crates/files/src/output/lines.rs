//! Writing rows as lines of CSV or JSON.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::Separated;
use super::value::{ObjectWriter, ValueWriter};
use crate::error::Fallible;

/// How much text is gathered for one write.
const CHUNK_BYTES: usize = 64 << 10;

pub(super) fn csv_header(schema: &Schema, style: Separated, sink: &mut impl Write) -> Fallible<()> {
    let fields = schema.fields();
    write_lines(usize::from(!fields.is_empty()), sink, |_, out| {
        for (index, field) in fields.iter().enumerate() {
            if index > 0 {
                out.push(char::from(style.separator));
            }
            let start = out.len();
            out.push_str(field.name());
            if style.escapes_formulas {
                escape_formula(start, out);
            }
            quote_from(start, style, fields.len() == 1, out);
        }
        Ok(())
    })
}

pub(super) fn csv_rows(
    batch: &RecordBatch,
    style: Separated,
    sink: &mut impl Write,
) -> Fallible<()> {
    let columns = batch
        .columns()
        .iter()
        .map(|column| ValueWriter::new(column));
    let columns = columns.collect::<Fallible<Vec<_>>>()?;
    write_lines(batch.num_rows(), sink, |row, out| {
        for (index, column) in columns.iter().enumerate() {
            if index > 0 {
                out.push(char::from(style.separator));
            }
            if !column.is_null(row) {
                let start = out.len();
                column.write_plain(row, out)?;
                if style.escapes_formulas && !column.is_bare(row) {
                    escape_formula(start, out);
                }
                quote_from(start, style, columns.len() == 1, out);
            }
        }
        Ok(())
    })
}

pub(super) fn json_rows(
    schema: &Schema,
    batch: &RecordBatch,
    sink: &mut impl Write,
) -> Fallible<()> {
    let object = ObjectWriter::new(
        schema.fields().iter().map(|field| field.name()),
        batch.columns(),
    )?;
    write_lines(batch.num_rows(), sink, |row, out| object.write(row, out))
}

/// Puts an apostrophe before the field at the end of `out` if it starts like a formula. Spreadsheets
/// may drop the spaces before it, and East Asian ones take the full-width signs too.
fn escape_formula(start: usize, out: &mut String) {
    const SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let field = &out[start..];
    if field.starts_with(['\t', '\r', '\n']) || field.trim_start().starts_with(SIGNS) {
        out.insert(start, '\'');
    }
}

/// Quotes the field at the end of `out` if it would not be read back as it is. A field that is
/// `alone` in its row is quoted for any common separator, which a reader could otherwise take for
/// the file's own. So is any field for a spreadsheet, where a formula could start after one.
fn quote_from(start: usize, style: Separated, alone: bool, out: &mut String) {
    let field = &out[start..];
    let is_special = |byte| match byte {
        b'"' | b'\n' | b'\r' => true,
        b',' | b';' | b'\t' | b'|' if alone || style.escapes_formulas => true,
        _ => byte == style.separator,
    };
    if field.is_empty() || field.trim_ascii().len() < field.len() || field.bytes().any(is_special) {
        let quoted = format!("\"{}\"", field.replace('"', "\"\""));
        out.replace_range(start.., &quoted);
    }
}

fn write_lines(
    rows: usize,
    sink: &mut impl Write,
    write: impl Fn(usize, &mut String) -> Fallible<()>,
) -> Fallible<()> {
    let mut chunk = String::new();
    for row in 0..rows {
        write(row, &mut chunk)?;
        chunk.push('\n');
        if chunk.len() >= CHUNK_BYTES || row + 1 == rows {
            sink.write_all(chunk.as_bytes())?;
            chunk.clear();
        }
    }
    Ok(())
}
