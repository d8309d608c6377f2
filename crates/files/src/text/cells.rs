//! A batch of rows while they are still text.

use std::ops::Range;

use super::BadCell;
use crate::batch::BATCH_BYTES;
use crate::error::Error;

/// Rows of equal width, stored end to end in one string.
#[derive(Default)]
pub(crate) struct Cells {
    text: String,
    spans: Vec<Option<Range<usize>>>,
    /// The line that each row starts on.
    pub lines: Vec<u64>,
}

impl Cells {
    pub fn push_row<'a>(&mut self, line: u64, cells: impl IntoIterator<Item = Option<&'a str>>) {
        self.lines.push(line);
        self.spans.extend(cells.into_iter().map(|cell| {
            let start = self.text.len();
            self.text.push_str(cell?);
            Some(start..self.text.len())
        }));
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    pub fn is_full(&self, max_rows: usize) -> bool {
        let bytes = self.text.len() + size_of_val(self.spans.as_slice());
        self.rows() >= max_rows || bytes >= BATCH_BYTES
    }

    pub fn column(&self, index: usize) -> impl Iterator<Item = Option<&str>> {
        let width = self.spans.len().checked_div(self.rows()).unwrap_or(1);
        let spans = self.spans.iter().skip(index).step_by(width.max(1));
        spans.map(|span| span.clone().map(|span| &self.text[span]))
    }

    /// The error for a cell of these rows.
    pub fn blame(&self, name: &str, column: &str, bad: BadCell) -> Error {
        let line = self.lines.get(bad.row).copied().unwrap_or_default();
        Error::at_cell(name, line, column, bad.problem)
    }
}
