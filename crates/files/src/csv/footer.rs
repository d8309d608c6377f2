//! Totals and notes below a table. They may be data too, so only the user can have them skipped.

use std::collections::VecDeque;

use super::dialect::{is_value, line_length};
use super::record::Record;
use crate::error::{Error, Result};
use crate::text::TextReader;

const TOTALS: [&str; 8] = [
    "total",
    "totals",
    "grand total",
    "totale",
    "totaal",
    "summe",
    "gesamt",
    "合計",
];

/// The line on which the last `lines` lines that hold anything begin.
pub(super) fn first_line(mut text: TextReader, lines: usize) -> Result<u64> {
    let mut last = VecDeque::new();
    loop {
        let line = text.line();
        let mut is_empty = true;
        let found = text.next(true, |ahead, ended| {
            let length = line_length(ahead, ended);
            is_empty = ahead[..length.unwrap_or(0)]
                .chars()
                .all(|c| c.is_whitespace() || ",;|\"\u{1a}".contains(c));
            Ok(length)
        })?;
        if !found {
            return Ok(last.front().copied().unwrap_or(line));
        } else if !is_empty {
            last.push_back(line);
            last.drain(..last.len().saturating_sub(lines));
        }
    }
}

/// Follows the rows, to tell whether the last ones look like a footer.
#[derive(Default)]
pub(super) struct FooterDetector {
    rows: u64,
    after_gap: bool,
    /// The latest run of rows that look like a footer: its first line, and how many rows it has.
    suspects: Option<(u64, usize)>,
}

impl FooterDetector {
    pub fn add_gap(&mut self) {
        self.after_gap = true;
    }

    /// `below_values` says that the table's first column holds numbers or dates.
    pub fn add(&mut self, line: u64, row: &Record, below_values: bool) {
        let mut filled = row.cells().flatten().filter(|cell| !cell.is_empty());
        let label = filled.next().unwrap_or_default();
        let is_suspect = match filled.next() {
            // A note: one phrase in an otherwise empty row.
            None => {
                let under_values = below_values && row.cells().next().flatten() == Some(label);
                let set_apart = self.after_gap || self.suspects.is_some() || under_values;
                self.rows > 0
                    && row.len() > 1
                    && set_apart
                    && label.contains(' ')
                    && !is_value(label)
            }
            Some(amount) => {
                let is_total = TOTALS
                    .iter()
                    .any(|word| label.trim_end_matches(':').eq_ignore_ascii_case(word));
                self.rows > 1 && is_total && is_value(amount)
            }
        };
        let (first, count) = self.suspects.unwrap_or((line, 0));
        self.suspects = is_suspect.then_some((first, count + 1));
        self.rows += 1;
        self.after_gap = false;
    }

    /// Fails if the rows ended with a run that looks like a footer.
    pub fn check(&self, name: &str) -> Result<()> {
        let Some((line, count)) = self.suspects else {
            return Ok(());
        };
        let problem = format!(
            "the file seems to end with a total or a note; \
             give --skip-footer {count} to leave it out, or --skip-footer 0 to read it as data"
        );
        Err(Error::at_line(name, line, problem))
    }
}
