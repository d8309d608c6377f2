//! Drawing a table's frame and rows.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::{Column, Kind, Row};

/// No column is padded past this. A wider cell pushes its own row's frame out, rather than every
/// row's.
pub const MAX_WIDTH: usize = 160;

pub struct Grid {
    pub names: Row,
    pub widths: Vec<usize>,
    kinds: Vec<Kind>,
}

impl Grid {
    /// A grid just wide enough for the columns' names.
    pub fn new(columns: &[Column]) -> Self {
        Self {
            names: columns.iter().map(|column| column.name.clone()).collect(),
            widths: columns
                .iter()
                .map(|column| column.name.width().min(MAX_WIDTH))
                .collect(),
            kinds: columns.iter().map(|column| column.kind).collect(),
        }
    }

    /// The terminal columns that the frame takes around this many table columns.
    pub fn frame_width(columns: usize) -> usize {
        3 * columns + 1
    }

    pub fn widen_for(&mut self, row: &Row) {
        for (width, cell) in self.widths.iter_mut().zip(row) {
            *width = cell.width().clamp(*width, MAX_WIDTH);
        }
    }

    pub fn header(&self, out: &mut impl Write) -> io::Result<()> {
        self.rule(out, ["┌", "┬", "┐"])?;
        self.row(out, &self.names)?;
        self.rule(out, ["├", "┼", "┤"])
    }

    pub fn row(&self, out: &mut impl Write, row: &Row) -> io::Result<()> {
        for ((cell, width), kind) in row.iter().zip(&self.widths).zip(&self.kinds) {
            let padding = width.saturating_sub(cell.width());
            match kind {
                Kind::Number => write!(out, "│ {:padding$}{cell} ", "")?,
                Kind::Scalar | Kind::Text => write!(out, "│ {cell}{:padding$} ", "")?,
            }
        }
        writeln!(out, "│")
    }

    pub fn footer(&self, out: &mut impl Write) -> io::Result<()> {
        self.rule(out, ["└", "┴", "┘"])
    }

    fn rule(&self, out: &mut impl Write, [left, middle, right]: [&str; 3]) -> io::Result<()> {
        let spans: Vec<_> = self
            .widths
            .iter()
            .map(|width| "─".repeat(width + 2))
            .collect();
        writeln!(out, "{left}{}{right}", spans.join(middle))
    }
}
