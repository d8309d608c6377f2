//! A table for a terminal: the first and last rows, in the columns that fit.

use std::collections::VecDeque;
use std::io::Write;

use arrow::array::RecordBatch;
use unicode_width::UnicodeWidthStr;

use super::cells::Cells;
use super::grid::{Grid, MAX_WIDTH};
use super::text::{ELLIPSIS, escape, shorten};
use super::{Column, Kind, Row};
use crate::console::counted;
use crate::failure::Result;

const ROWS_AT_EACH_END: usize = 20;
/// Rather than cut a text or a name to less than this, columns are left out.
const NARROWEST_CUT: usize = 12;

pub fn preview(
    out: &mut impl Write,
    columns: &[Column],
    batches: impl Iterator<Item = Result<RecordBatch>>,
    terminal_width: usize,
) -> Result<()> {
    let mut ends = Ends::default();
    for batch in batches {
        ends.push(&batch?)?;
    }
    let mut rows = ends.head;
    let shown = rows.len() + ends.tail.len();
    if ends.count > shown {
        rows.push(vec![ELLIPSIS.into(); columns.len()]);
    }
    rows.extend(ends.tail);

    let mut grid = Grid::new(columns);
    rows.iter().for_each(|row| grid.widen_for(row));
    let narrowest = narrowest_widths(columns, &grid.widths, &rows);
    let widths = fit(&narrowest, &grid.widths, terminal_width);
    let cut = |row: &Row| -> Row {
        row.iter()
            .zip(&widths)
            .map(|(cell, &width)| shorten(cell, width))
            .collect()
    };
    grid.names = cut(&grid.names);
    grid.widths.clone_from(&widths);

    grid.header(out)?;
    rows.iter().try_for_each(|row| grid.row(out, &cut(row)))?;
    grid.footer(out)?;
    write!(out, "{}", tally(ends.count, shown, "row"))?;
    if widths.len() < columns.len() {
        write!(out, ", {}", tally(columns.len(), widths.len(), "column"))?;
    }
    Ok(writeln!(out)?)
}

/// The first and last rows of a result, and the count of them all.
#[derive(Default)]
struct Ends {
    head: Vec<Row>,
    tail: VecDeque<Row>,
    count: usize,
}

impl Ends {
    fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::new(batch)?;
        let length = batch.num_rows();
        let row = |index| -> Result<Row> {
            Ok(cells
                .row(index)?
                .iter()
                .map(|cell| shorten(&escape(cell), MAX_WIDTH))
                .collect())
        };
        let in_head = length.min(ROWS_AT_EACH_END - self.head.len());
        for index in 0..in_head {
            self.head.push(row(index)?);
        }
        for index in in_head.max(length.saturating_sub(ROWS_AT_EACH_END))..length {
            if self.tail.len() == ROWS_AT_EACH_END {
                self.tail.pop_front();
            }
            self.tail.push_back(row(index)?);
        }
        self.count += length;
        Ok(())
    }
}

/// How far each column may be cut. Only text is, so any other column stays as wide as its values.
fn narrowest_widths(columns: &[Column], widest: &[usize], rows: &[Row]) -> Vec<usize> {
    let narrowest = |(index, column): (usize, &Column)| {
        let whole_values = rows
            .iter()
            .filter(|_| column.kind != Kind::Text)
            .map(|row| row[index].width());
        whole_values.fold(widest[index].min(NARROWEST_CUT), usize::max)
    };
    columns.iter().enumerate().map(narrowest).collect()
}

/// The widths of as many leading columns as fit at their narrowest, with the spare room shared out
/// evenly.
fn fit(narrowest: &[usize], widest: &[usize], terminal_width: usize) -> Vec<usize> {
    let needed = |widths: &[usize]| widths.iter().sum::<usize>() + Grid::frame_width(widths.len());
    let count = (1..=narrowest.len())
        .take_while(|&count| needed(&narrowest[..count]) <= terminal_width)
        .count();
    if count == 0 {
        return vec![terminal_width.saturating_sub(Grid::frame_width(1)).max(1)];
    }
    let mut widths = narrowest[..count].to_vec();
    for _ in needed(&widths)..terminal_width {
        let cut_columns = widths
            .iter_mut()
            .zip(widest)
            .filter(|(width, widest)| **width < **widest);
        let Some((width, _)) = cut_columns.min() else {
            break;
        };
        *width += 1;
    }
    widths
}

/// "3 rows", or "90 rows (40 shown)".
fn tally(count: usize, shown: usize, noun: &str) -> String {
    let all = counted(count as u64, noun);
    if shown < count {
        format!("{all} ({shown} shown)")
    } else {
        all
    }
}
