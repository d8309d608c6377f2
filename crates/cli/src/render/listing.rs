//! A table of every row, written in bounded memory.

use std::io::{self, Write};

use super::grid::Grid;
use super::text::escape;
use super::{Column, Row};

/// The first rows are held back, up to this much memory, to learn the columns' widths.
const SAMPLE_BYTES: usize = 4 << 20;

pub struct Listing<W> {
    out: W,
    grid: Grid,
    /// None once the header is out. Columns then only widen for the rows still to come.
    sample: Option<Vec<Row>>,
    sample_bytes: usize,
}

impl<W: Write> Listing<W> {
    pub fn new(out: W, columns: &[Column]) -> Self {
        Self {
            out,
            grid: Grid::new(columns),
            sample: Some(Vec::new()),
            sample_bytes: 0,
        }
    }

    pub fn push(&mut self, cells: &[String]) -> io::Result<()> {
        let row: Row = cells.iter().map(|cell| escape(cell)).collect();
        self.grid.widen_for(&row);
        let Some(sample) = &mut self.sample else {
            return self.grid.row(&mut self.out, &row);
        };
        self.sample_bytes += row
            .iter()
            .map(|cell| size_of::<String>() + cell.len())
            .sum::<usize>();
        sample.push(row);
        if self.sample_bytes > SAMPLE_BYTES {
            self.release_sample()
        } else {
            Ok(())
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.release_sample()?;
        self.grid.footer(&mut self.out)
    }

    fn release_sample(&mut self) -> io::Result<()> {
        let Some(sample) = self.sample.take() else {
            return Ok(());
        };
        self.grid.header(&mut self.out)?;
        sample
            .iter()
            .try_for_each(|row| self.grid.row(&mut self.out, row))
    }
}
