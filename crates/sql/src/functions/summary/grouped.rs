//! Rows that lie one group after another.

use std::ops::Range;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::compute::{concat, take_arrays};
use datafusion::common::Result;

use crate::functions::lists::list_of;

#[derive(Debug, Clone)]
pub(super) struct Grouped {
    pub columns: Vec<ArrayRef>,
    /// The number of rows in each group.
    pub lengths: Vec<usize>,
}

/// Rows in any order, each with the number of its group.
pub(super) struct Loose {
    pub columns: Vec<ArrayRef>,
    pub groups: Vec<usize>,
}

pub(super) fn indices(rows: impl IntoIterator<Item = usize>) -> UInt64Array {
    UInt64Array::from_iter_values(rows.into_iter().map(|row| row as u64))
}

impl Grouped {
    /// A list of each group's values in the first column, or NULL if it has none.
    pub fn first_as_lists(&self) -> Result<ArrayRef> {
        let lengths = self
            .lengths
            .iter()
            .map(|length| Some(*length).filter(|length| *length > 0));
        list_of(self.columns[0].clone(), lengths)
    }

    pub fn rows(&self) -> usize {
        self.columns[0].len()
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.lengths.iter().scan(0, |end, length| {
            *end += length;
            Some(*end - length..*end)
        })
    }

    /// The group of each row.
    pub fn groups(&self) -> impl Iterator<Item = usize> {
        let groups = self.lengths.iter().enumerate();
        groups.flat_map(|(group, length)| std::iter::repeat_n(group, *length))
    }

    /// The rows that `pick` leaves of each group's, in the order in which it leaves them.
    pub fn picked(&self, mut pick: impl FnMut(&mut Vec<usize>)) -> Result<Self> {
        let mut all = Vec::new();
        let mut rows = Vec::new();
        let mut lengths = Vec::with_capacity(self.lengths.len());
        for range in self.ranges() {
            rows.extend(range);
            pick(&mut rows);
            lengths.push(rows.len());
            all.append(&mut rows);
        }
        let columns = take_arrays(&self.columns, &indices(all), None)?;
        Ok(Self { columns, lengths })
    }

    /// These rows and some later ones together. Each group keeps the order in which its rows came.
    pub fn with(&self, later: &[Loose], group_count: usize) -> Result<Self> {
        let column = |place: usize| {
            let parts = [&self.columns]
                .into_iter()
                .chain(later.iter().map(|rows| &rows.columns));
            concat(
                &parts
                    .map(|columns| columns[place].as_ref())
                    .collect::<Vec<_>>(),
            )
        };
        let columns = (0..self.columns.len())
            .map(column)
            .collect::<Result<Vec<_>, _>>()?;
        let groups = || {
            self.groups()
                .chain(later.iter().flat_map(|rows| rows.groups.iter().copied()))
        };
        let mut lengths = vec![0; group_count];
        groups().for_each(|group| lengths[group] += 1);
        let mut all = Self { columns, lengths };
        if group_count > 1 {
            let mut next: Vec<_> = all.ranges().map(|range| range.start).collect();
            let mut order = vec![0; all.rows()];
            for (row, group) in groups().enumerate() {
                order[next[group]] = row;
                next[group] += 1;
            }
            all.columns = take_arrays(&all.columns, &indices(order), None)?;
        }
        Ok(all)
    }

    /// Takes the first groups out.
    pub fn split_off_first(&mut self, groups: usize) -> Result<Self> {
        let lengths: Vec<_> = self.lengths.drain(..groups).collect();
        let rows = lengths.iter().sum();
        let columns = self
            .columns
            .iter()
            .map(|column| column.slice(0, rows))
            .collect();
        // A copy, so that the memory of the first ones can go.
        self.columns = take_arrays(&self.columns, &indices(rows..self.rows()), None)?;
        Ok(Self { columns, lengths })
    }
}
