//! The levels of the rows that were read from one physical column, and the structs and lists that
//! they describe.

use arrow::array::NullBufferBuilder;
use arrow::buffer::NullBuffer;

use crate::decode::Layers;
use crate::{Leaf, Piece, Selection};

pub(super) struct Levels {
    entries: usize,
    /// The repetition level that starts a row. Each lower level starts a list that lies one deeper.
    row_start: u16,
    /// Empty outside lists.
    repetitions: Vec<u16>,
    /// Each entry's [reach](Layers::reach). Entries past the end are defined.
    reaches: Vec<u8>,
}

/// The place of a struct or a list within its column.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    depth: u8,
    /// How many lists enclose it.
    lists: u16,
    /// An entry of less reach stands for an enclosing list that has no items, and so lacks this
    /// place.
    least_reach: u8,
}

impl Place {
    pub(super) fn in_struct(self) -> Self {
        Self {
            depth: self.depth + 1,
            ..self
        }
    }

    pub(super) fn in_list(self) -> Self {
        Self {
            depth: self.depth + 1,
            lists: self.lists + 1,
            least_reach: 2 * self.depth + 2,
        }
    }
}

impl Levels {
    pub(super) fn new(leaf: Leaf) -> Self {
        Self {
            entries: 0,
            row_start: leaf.lists.count_ones() as u16,
            repetitions: Vec::new(),
            reaches: Vec::new(),
        }
    }

    /// Appends the selected rows of a piece that lies in no list.
    pub(super) fn append_rows(&mut self, layers: &Layers, piece: &Piece, selection: &Selection) {
        if let Some(definitions) = piece.nulls {
            self.reaches.resize(self.entries, Layers::DEFINED);
            selection.for_each(piece.at, piece.len, |row| {
                self.reaches.push(layers.reach(definitions[row]));
            });
        }
        self.entries += selection.count_in(piece.at, piece.len);
    }

    pub(super) fn append_entries(
        &mut self,
        layers: &Layers,
        repetitions: &[u16],
        definitions: Option<&[u16]>,
    ) {
        if let Some(definitions) = definitions {
            self.reaches.resize(self.entries, Layers::DEFINED);
            self.reaches
                .extend(definitions.iter().map(|&level| layers.reach(level)));
        }
        self.repetitions.extend_from_slice(repetitions);
        self.entries += repetitions.len();
    }

    #[inline]
    fn reach(&self, entry: usize) -> u8 {
        *self.reaches.get(entry).unwrap_or(&Layers::DEFINED)
    }

    /// Whether an entry is the first of a value at some place.
    #[inline]
    fn starts(&self, entry: usize, place: Place) -> bool {
        let repetition = self.repetitions.get(entry).copied().unwrap_or(0);
        (repetition >= self.row_start - place.lists) & (self.reach(entry) >= place.least_reach)
    }

    /// Which of the structs or lists at some place are NULL.
    pub(super) fn nulls(&self, place: Place) -> Option<NullBuffer> {
        let is_null = |&reach: &u8| (place.least_reach..=2 * place.depth).contains(&reach);
        if !self.reaches.iter().any(is_null) {
            return None;
        }
        let mut nulls = NullBufferBuilder::new(self.entries);
        for entry in (0..self.entries).filter(|&entry| self.starts(entry, place)) {
            nulls.append(!is_null(&self.reach(entry)));
        }
        nulls.finish()
    }

    /// Where each of the lists at some place starts among their items, and the last one ends.
    pub(super) fn offsets(&self, place: Place) -> Vec<usize> {
        // Writing an offset for every entry, and keeping only those of lists, takes no branch.
        let mut offsets = vec![0; self.entries + 1];
        let mut lists = 0;
        let mut items = 0;
        for entry in 0..self.entries {
            offsets[lists] = items;
            lists += usize::from(self.starts(entry, place));
            items += usize::from(self.starts(entry, place.in_list()));
        }
        offsets[lists] = items;
        offsets.truncate(lists + 1);
        offsets
    }
}
