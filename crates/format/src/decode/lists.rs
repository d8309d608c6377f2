//! The levels of a chunk or a page of lists, and where its rows start among them.
//!
//! There is an entry for each value, and one for each list that is empty or NULL.

use std::ops::Range;

use super::{Layers, Scratch};
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct Lists {
    pub(super) repetitions: Scratch,
    pub(super) definitions: Scratch,
    entries: usize,
    has_definitions: bool,
    /// The first entry and the first value of each row, and then the counts of both.
    starts: Vec<[u32; 2]>,
    /// The definition levels of the entries that have a value, if any of those may be NULL.
    value_levels: Vec<u16>,
}

impl Lists {
    /// Finds the rows among the decoded levels, of which there must be `rows`. The first may have
    /// begun in an earlier chunk.
    pub(super) fn find_rows(
        &mut self,
        layers: &Layers,
        entries: usize,
        has_definitions: bool,
        rows: usize,
    ) -> Result<()> {
        self.entries = entries;
        self.has_definitions = has_definitions;
        let repetitions: &[u16] = self.repetitions.get(entries);
        let definitions: Option<&[u16]> = has_definitions.then(|| self.definitions.get(entries));
        let has_value = |&level: &u16| level <= layers.last_with_value;

        // Writing a start for every entry, and keeping only those of rows, takes no branch.
        self.starts.resize(entries + 1, [0; 2]);
        let mut found = 0;
        let mut values = 0;
        for (entry, &repetition) in repetitions.iter().enumerate() {
            self.starts[found] = [entry as u32, values];
            found += usize::from(repetition >= layers.row_start || entry == 0);
            values += u32::from(definitions.is_none_or(|levels| has_value(&levels[entry])));
        }
        self.starts[found] = [entries as u32, values];
        self.starts.truncate(found + 1);

        self.value_levels.clear();
        if let Some(levels) = definitions.filter(|_| layers.last_with_value > 0) {
            self.value_levels
                .extend(levels.iter().copied().filter(has_value));
        }
        if found != rows {
            return Err(Error::damaged(format!(
                "levels describe {found} lists where there are {rows}"
            )));
        }
        Ok(())
    }

    pub(super) fn values(&self) -> usize {
        self.starts.last().map_or(0, |&[_, values]| values as usize)
    }

    /// The repetition and the definition levels of some rows.
    pub(crate) fn levels_of(&self, rows: &Range<usize>) -> (&[u16], Option<&[u16]>) {
        let entries = self.starts[rows.start][0] as usize..self.starts[rows.end][0] as usize;
        let definitions = self
            .has_definitions
            .then(|| &self.definitions.get(self.entries)[entries.clone()]);
        (&self.repetitions.get(self.entries)[entries], definitions)
    }

    pub(crate) fn values_of(&self, rows: &Range<usize>) -> Range<usize> {
        self.starts[rows.start][1] as usize..self.starts[rows.end][1] as usize
    }

    /// One entry for each value, nonzero for NULL.
    pub(crate) fn nulls(&self) -> Option<&[u16]> {
        Some(&self.value_levels[..]).filter(|levels| !levels.is_empty())
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.entries * 6 + self.starts.capacity() * 8
    }
}
