//! Reads the selected rows of one column of one source.

mod gather;
mod items;
mod levels;
mod pages;
mod tree;
mod unpack;
mod vectors;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};

pub use gather::to_array;
pub use unpack::visit_array;

use self::gather::Gather;
use self::pages::{Pages, Stop, Visited, Walk, Walked};
use crate::file::{DataFile, Reference};
use crate::selection::{joined, split_front};
use crate::{
    Affixes, BATCH, Column, Dictionary, Error, Fetch, Piece, Result, Selection, Shape,
    decoded_bytes, fixed_width,
};

/// What reading has cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub bytes_read: u64,
    /// How many values Lance's reference decoder read in place of the fast decoders.
    pub fallback_values: u64,
}

/// How much of a remote file to fetch around the wanted rows. Fetching a whole page saves the
/// separate round trip for its index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Only the page indexes and the chunks that hold the rows.
    Rows,
    /// Small pages whole, and only the needed parts of larger ones.
    SmallPages,
    /// Every page that holds a wanted row, whole.
    Pages,
}

/// Reads one column of one source, with the fast decoders where they apply and Lance's reference
/// decoder elsewhere.
pub struct ColumnReader {
    column: Arc<Column>,
    /// The fast decoders' state for each leaf. Empty if they read none of the column.
    leaves: Vec<Pages>,
    origin: Origin,
    stored_row_bytes: usize,
    /// Exact for a fixed-width type. Otherwise an estimate, updated by each read.
    decoded_row_bytes: usize,
    usage: Usage,
}

/// Where the rows come from that the fast decoders don't read.
enum Origin {
    Stored(Reference),
    Memory(ArrayRef),
}

/// A data file, and the physical column of each field that it holds, by the field's id.
pub(crate) type Holder = (Arc<DataFile>, BTreeMap<u32, u32>);

impl ColumnReader {
    /// `stored` is the top-level column that is decoded to get `column`, and `files` hold it.
    pub(crate) fn stored(
        column: &Arc<Column>,
        stored: &Arc<Column>,
        files: Vec<Holder>,
    ) -> Result<Self> {
        let mut row_bytes = 0;
        for (file, physical) in &files {
            let mut bytes = 0;
            for &index in physical.values() {
                bytes += file.column(index)?.bytes;
            }
            // A blob's bytes lie outside its column's pages, and perhaps outside the file.
            if stored.lance.is_blob() {
                bytes = file.contents.size().max(file.rows() << 18);
            }
            row_bytes += (bytes / file.rows().max(1)) as usize;
        }
        let leaves = match &files[..] {
            [only] => open_leaves(stored, only)?,
            _ => Vec::new(),
        };
        Ok(Self {
            column: column.clone(),
            leaves,
            origin: Origin::Stored(Reference::new(stored, files)),
            stored_row_bytes: row_bytes,
            decoded_row_bytes: fixed_width(column.field.data_type()).unwrap_or(row_bytes),
            usage: Usage::default(),
        })
    }

    pub fn in_memory(column: &Arc<Column>, array: ArrayRef) -> Self {
        Self {
            column: column.clone(),
            leaves: Vec::new(),
            stored_row_bytes: 0,
            decoded_row_bytes: decoded_bytes(&array) / array.len().max(1),
            origin: Origin::Memory(array),
            usage: Usage::default(),
        }
    }

    /// Leaves every page to the reference decoder.
    pub fn forgo_fast_decoders(&mut self) {
        self.leaves.clear();
    }

    /// Roughly how many bytes must be fetched for a row.
    pub fn stored_row_bytes(&self) -> usize {
        self.stored_row_bytes
    }

    /// Roughly how many bytes a row takes in memory. For compressed text, the estimate is too low
    /// until some rows have been read.
    pub fn decoded_row_bytes(&self) -> usize {
        self.decoded_row_bytes
    }

    pub fn take_usage(&mut self) -> Usage {
        std::mem::take(&mut self.usage)
    }

    /// The size of the pages that [`Reach::Pages`] would add to a fetch.
    pub fn page_bytes(&self, rows: &[Range<u32>]) -> u64 {
        self.leaves.iter().map(|pages| pages.page_bytes(rows)).sum()
    }

    /// Adds to `fetch` the byte ranges that [`Self::prefetch`] would have to wait for, so that many
    /// columns can share one round trip.
    ///
    /// Returns true if that leaves nothing to prefetch.
    pub fn announce(&self, rows: &[Range<u32>], reach: Reach, fetch: &mut Fetch) -> bool {
        if let (Origin::Stored(reference), []) = (&self.origin, &self.leaves[..]) {
            reference.prefetch(&joined(rows), fetch);
        }
        let mut is_done = true;
        for pages in &self.leaves {
            is_done &= pages.announce(rows, reach, fetch);
        }
        is_done
    }

    /// Starts fetching the given rows of a remote file. Call [`Self::announce`] for them first.
    pub fn prefetch(&mut self, rows: &[Range<u32>], fetch: &mut Fetch) -> Result<()> {
        let mut leaves = self.leaves.iter_mut();
        leaves.try_for_each(|pages| pages.prefetch(rows, &mut self.usage, fetch))
    }

    /// The dictionary of the selected rows of a flat column, if they all lie in one
    /// dictionary-encoded or constant page.
    pub fn dictionary(&mut self, selection: &Selection) -> Result<Option<Arc<Dictionary>>> {
        match &mut self.leaves[..] {
            [pages] if self.column.is_flat() => pages.dictionary(selection, &mut self.usage),
            _ => Ok(None),
        }
    }

    /// The row before which a read from `row` on must end, if it is to use vectors in place.
    pub fn end_of_mapped(&mut self, row: u32) -> Result<Option<u32>> {
        match &mut self.leaves[..] {
            [pages] => pages.end_of_mapped(row, &mut self.usage),
            _ => Ok(None),
        }
    }

    /// Whether the fast decoders read every page that the selections touch.
    fn decodes(&mut self, selections: &[Selection]) -> Result<bool> {
        for pages in &mut self.leaves {
            for selection in selections {
                if !pages.decodes(selection, &mut self.usage)? {
                    return Ok(false);
                }
            }
        }
        Ok(!self.leaves.is_empty())
    }

    /// Walks a column that has one leaf, which [`Self::decodes`]. Returns false if the visitor
    /// stopped the walk.
    fn walk(
        &mut self,
        selection: &Selection,
        affixes: Option<&Affixes>,
        visit: &mut dyn FnMut(Visited) -> Walked,
    ) -> Result<bool> {
        self.leaves[0].walk(Walk {
            selection,
            affixes,
            levels: None,
            usage: &mut self.usage,
            visit,
        })
    }

    /// Calls `visit` with pieces of a flat column, in row order, that together hold every selected
    /// row. A piece may also hold rows that are not selected.
    pub fn visit(
        &mut self,
        selection: &Selection,
        visit: &mut dyn FnMut(Piece) -> Result<()>,
    ) -> Result<()> {
        self.visit_sifted(selection, None, visit)
    }

    /// Like [`Self::visit`], but a string that lacks the affixes may come as the empty string.
    pub fn visit_sifted(
        &mut self,
        selection: &Selection,
        affixes: Option<&Affixes>,
        visit: &mut dyn FnMut(Piece) -> Result<()>,
    ) -> Result<()> {
        let shape = self
            .column
            .shape
            .ok_or_else(|| Error::internal("a nested column has no pieces"))?;
        if self.decodes(std::slice::from_ref(selection))? {
            let visit = &mut |visited: Visited| Ok(visit(visited.piece)?);
            return self.walk(selection, affixes, visit).map(drop);
        }
        self.for_each_run(selection, |at, run| {
            unpack::visit_rows(shape, &run, at, visit)
        })
    }

    /// Reads runs that hold the selected rows without the fast decoders. Calls `visit` with each
    /// run's position in the zone, and its rows.
    fn for_each_run(
        &mut self,
        selection: &Selection,
        mut visit: impl FnMut(usize, ArrayRef) -> Result<()>,
    ) -> Result<()> {
        // Reading through a short gap costs the reference decoder less than starting another range.
        const GAP_BYTES: usize = 4096;
        let mut runs = Vec::new();
        selection.append_runs(
            (GAP_BYTES / self.decoded_row_bytes.max(1)) as u32,
            &mut runs,
        );
        while !runs.is_empty() {
            let array = self.read_runs(&runs, BATCH.most_bytes)?;
            let mut start = 0;
            for run in split_front(&mut runs, array.len()) {
                let at = (run.start - selection.first_row()) as usize;
                visit(at, array.slice(start, run.len()))?;
                start += run.len();
            }
        }
        Ok(())
    }

    /// Reads the selected rows of several zones, given in ascending order, into one array.
    ///
    /// If the rows would take much more than `most_bytes`, returns only a prefix of them, with at
    /// least one row.
    pub fn read(&mut self, selections: &[Selection], most_bytes: usize) -> Result<ArrayRef> {
        let array = match (self.decodes(selections)?, self.column.shape) {
            (true, Some(shape)) => self.read_flat(shape, selections, most_bytes)?,
            (true, None) => self.read_nested(selections, most_bytes)?,
            (false, _) => self.read_runs(&Selection::runs(selections), most_bytes)?,
        };
        self.decoded_row_bytes = decoded_bytes(&array) / array.len().max(1);
        Ok(array)
    }

    fn read_flat(
        &mut self,
        shape: Shape,
        selections: &[Selection],
        most_bytes: usize,
    ) -> Result<ArrayRef> {
        let rows: usize = selections.iter().map(Selection::count).sum();
        if let Some(width) = shape
            .width()
            .filter(|width| rows > 1 && rows * width > most_bytes)
        {
            let first = first_rows(selections, (most_bytes / width).max(1));
            return self.read_flat(shape, &first, most_bytes);
        }
        let mut gather = Gather::new(shape, rows, most_bytes);
        let mut append = |visited: Visited| {
            gather.append(&visited.piece, visited.selection);
            if gather.is_full() {
                return Err(Stop::Full);
            }
            Ok(())
        };
        for selection in selections {
            if !self.walk(selection, None, &mut append)? {
                break;
            }
        }
        let array = gather.finish(self.column.field.data_type());
        array.map_err(|error| error.in_file(self.leaves[0].file_name()))
    }

    fn read_nested(&mut self, selections: &[Selection], most_bytes: usize) -> Result<ArrayRef> {
        let rows: usize = selections.iter().map(Selection::count).sum();
        let room = if rows > 1 { most_bytes } else { usize::MAX };
        let field = &self.column.narrowest().field;
        match tree::read(field, &mut self.leaves, selections, room, &mut self.usage)? {
            Some(array) => self.column.within(array),
            // Sizes show only on decoding, so try again with fewer rows.
            None => self.read_nested(&first_rows(selections, rows.div_ceil(4)), most_bytes),
        }
    }

    fn read_runs(&mut self, runs: &[Range<u32>], most_bytes: usize) -> Result<ArrayRef> {
        match (&mut self.origin, runs) {
            (Origin::Stored(reference), _) => {
                let array = reference.read(runs, most_bytes, &mut self.usage)?;
                self.column.within(array)
            }
            (Origin::Memory(array), [run]) => Ok(array.slice(run.start as usize, run.len())),
            (Origin::Memory(array), _) => {
                let most_rows = (most_bytes / self.decoded_row_bytes.max(1)).max(1);
                let rows = UInt32Array::from(
                    runs.iter()
                        .cloned()
                        .flatten()
                        .take(most_rows)
                        .collect::<Vec<_>>(),
                );
                Ok(arrow::compute::take(array, &rows, None)?)
            }
        }
    }
}

fn first_rows(selections: &[Selection], rows: usize) -> Vec<Selection> {
    let mut first = selections.to_vec();
    Selection::truncate_all(&mut first, rows);
    first
}

/// The fast decoders for a column's leaves. None, unless the file holds them all.
fn open_leaves(column: &Column, (file, physical): &Holder) -> Result<Vec<Pages>> {
    let mut leaves = Vec::new();
    for &(id, leaf) in column.leaves.iter().filter(|_| file.has_layouts()) {
        let Some(&index) = physical.get(&(id as u32)) else {
            return Ok(Vec::new());
        };
        let stored = file.column(index)?;
        if stored.rows as u64 != file.rows() {
            let message = format!("a column has {} of its {} rows", stored.rows, file.rows());
            return Err(Error::damaged(message).in_file(&file.name));
        }
        leaves.push(Pages::new(file.clone(), stored, leaf));
    }
    Ok(leaves)
}
