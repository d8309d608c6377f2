//! A batch of rows while they are still text.

use std::ops::Range;

use super::BadCell;
use crate::batch::BatchLimit;
use crate::error::Error;

/// Rows of equal width, stored end to end in one string.
#[derive(Default)]
pub(crate) struct Cells {
    text: String,
    /// Where each cell is in `text`, row by row. The limits on batches and records keep `text` well
    /// under 4 GiB.
    spans: Vec<Option<Range<u32>>>,
    /// The line that each row starts on.
    pub lines: Vec<u64>,
}

impl Cells {
    pub fn push_row<'a>(&mut self, line: u64, cells: impl IntoIterator<Item = Option<&'a str>>) {
        self.lines.push(line);
        self.spans.extend(cells.into_iter().map(|cell| {
            let start = self.text.len() as u32;
            self.text.push_str(cell?);
            Some(start..self.text.len() as u32)
        }));
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    pub fn is_full(&self, limit: BatchLimit) -> bool {
        let bytes = self.text.len() + size_of_val(self.spans.as_slice());
        self.rows() >= limit.rows || bytes >= limit.bytes
    }

    pub fn column(&self, index: usize) -> impl Iterator<Item = Option<&str>> {
        let width = self.spans.len().checked_div(self.rows()).unwrap_or(1);
        let spans = self.spans.iter().skip(index).step_by(width.max(1));
        spans.map(|span| {
            span.as_ref()
                .map(|span| &self.text[span.start as usize..span.end as usize])
        })
    }

    /// The error for a cell of these rows.
    pub fn blame(&self, name: &str, column: &str, bad: BadCell) -> Error {
        let line = self.lines.get(bad.row).copied().unwrap_or_default();
        Error::at_cell(name, line, column, bad.problem)
    }
}
