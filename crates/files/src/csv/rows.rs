//! Telling a CSV file's rows of data from its other lines.

use std::iter::repeat;

use super::dialect::Dialect;
use super::footer::FooterDetector;
use super::record::Record;
use crate::batch::BatchLimit;
use crate::call::Quoting;
use crate::error::{Error, Result};
use crate::text::{Cells, Settings, TextReader};

/// Reads the rows of data, leaving out titles, headers, empty rows and a skipped footer.
pub(super) struct RowReader {
    pub text: TextReader,
    pub dialect: Dialect,
    quoting: Quoting,
    nulls: Vec<String>,
    rows_after_header: usize,
    /// How many of those are still to come.
    rows_to_skip: usize,
    /// Where the lines that the user wants skipped begin.
    footer_line: Option<u64>,
    pub footer: FooterDetector,
    pads_rows: bool,
    skips_ragged_rows: bool,
    /// The line of the first ragged row that was skipped, and their number.
    skipped: Option<(u64, u64)>,
}

impl RowReader {
    pub fn new(
        mut text: TextReader,
        footer_line: Option<u64>,
        settings: &Settings,
    ) -> Result<Self> {
        let dialect = Dialect::sniff(&mut text, settings)?;
        let rows_after_header = settings.options.skip_after_header;
        if rows_after_header > 0 && !dialect.has_header && !dialect.names.is_empty() {
            let problem = "it seems to have no header, which --skip-after-header needs; \
                           give --header, or --skip-rows instead";
            return Err(Error::in_file(&text.name, problem));
        }
        Ok(Self {
            text,
            dialect,
            quoting: settings.call.quoting,
            nulls: settings.options.nulls.clone(),
            rows_after_header,
            rows_to_skip: rows_after_header,
            footer_line,
            footer: FooterDetector::default(),
            pads_rows: settings.call.pads_rows,
            skips_ragged_rows: settings.call.skips_ragged_rows,
            skipped: None,
        })
    }

    /// Waits for one row, and adds those that are ready.
    pub fn next(&mut self, limit: BatchLimit) -> Result<Option<Cells>> {
        let mut cells = Cells::default();
        let mut record = Record::new(self.quoting);
        let delimiter = self.dialect.delimiter;
        let width = self.dialect.names.len();
        let keeps_empty_rows = self.nulls.iter().any(String::is_empty);
        let is_null = |cell: &str| !cell.is_empty() && self.nulls.iter().any(|null| null == cell);
        while !cells.is_full(limit)
            && self
                .footer_line
                .is_none_or(|footer| self.text.line() < footer)
        {
            let line = self.text.line();
            let wait = cells.rows() == 0;
            if !self
                .text
                .next(wait, |ahead, ended| record.parse(ahead, delimiter, ended))?
            {
                break;
            }
            // DOS programs end a file with Ctrl-Z.
            let is_empty = record
                .cells()
                .all(|cell| matches!(cell, None | Some("\u{1a}")));
            if line < self.dialect.first_line {
                continue;
            } else if self.dialect.is_header_again(&record) {
                self.rows_to_skip = self.rows_after_header;
                continue;
            } else if self.rows_to_skip > 0 {
                self.rows_to_skip -= usize::from(!is_empty);
                continue;
            } else if is_empty && !(keeps_empty_rows && record.len() >= width) {
                self.footer.add_gap();
                continue;
            }
            let overflows = || {
                record
                    .cells()
                    .skip(width)
                    .flatten()
                    .any(|cell| !cell.is_empty())
            };
            let is_ragged =
                (record.len() < width && !self.pads_rows) || (record.len() > width && overflows());
            if is_ragged && self.skips_ragged_rows {
                self.skipped.get_or_insert((line, 0)).1 += 1;
                continue;
            } else if is_ragged {
                return Err(Error::at_line(
                    &self.text.name,
                    line,
                    self.ragged(record.len()),
                ));
            }
            self.footer
                .add(line, &record, self.dialect.starts_with_value);
            let row = record.cells().chain(repeat(None)).take(width);
            cells.push_row(line, row.map(|cell| cell.filter(|cell| !is_null(cell))));
        }
        Ok((cells.rows() > 0).then_some(cells))
    }

    /// Tells of the ragged rows that were skipped.
    pub fn warning(&self) -> Option<String> {
        let (line, count) = self.skipped?;
        let name = &self.text.name;
        Some(format!(
            "{name}, line {line}: rows with the wrong number of fields are left out, {count} in all"
        ))
    }

    fn ragged(&self, fields: usize) -> String {
        let width = self.dialect.names.len();
        let delimiter = char::from(self.dialect.delimiter);
        let plural = if width == 1 { "" } else { "s" };
        format!(
            "expected {width} field{plural} separated by {delimiter:?}, but found {fields}; \
             correct the row, or give --delimiter, --skip-rows or --skip-footer if the table was misjudged"
        )
    }
}
