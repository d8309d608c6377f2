//! Reads the selected rows of one column of one source.

mod gather;
mod pages;
mod unpack;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};

pub use gather::to_array;
pub(crate) use pages::Pages;
pub use unpack::visit_array;

use self::gather::Gather;
use crate::file::Reference;
use crate::selection::split_front;
use crate::{
    BATCH, Column, Dictionary, Error, Fetch, Piece, Result, Selection, decoded_bytes, fixed_width,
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
    origin: Origin,
    stored_row_bytes: usize,
    /// Exact for a fixed-width type. Otherwise an estimate, updated by each read.
    decoded_row_bytes: usize,
    usage: Usage,
}

enum Origin {
    Stored {
        /// The fast decoders' state. `None` if only the reference decoder reads this column.
        pages: Option<Box<Pages>>,
        reference: Reference,
    },
    Memory(ArrayRef),
}

impl ColumnReader {
    pub(crate) fn stored(
        column: &Arc<Column>,
        pages: Option<Pages>,
        reference: Reference,
        row_bytes: usize,
    ) -> Self {
        Self {
            column: column.clone(),
            origin: Origin::Stored {
                pages: pages.map(Box::new),
                reference,
            },
            stored_row_bytes: row_bytes,
            decoded_row_bytes: fixed_width(column.field.data_type()).unwrap_or(row_bytes),
            usage: Usage::default(),
        }
    }

    pub fn in_memory(column: &Arc<Column>, array: ArrayRef) -> Self {
        Self {
            column: column.clone(),
            stored_row_bytes: 0,
            decoded_row_bytes: decoded_bytes(&array) / array.len().max(1),
            origin: Origin::Memory(array),
            usage: Usage::default(),
        }
    }

    /// Leaves every page to the reference decoder.
    pub fn forgo_fast_decoders(&mut self) {
        if let Origin::Stored { pages, .. } = &mut self.origin {
            *pages = None;
        }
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
        if let Origin::Stored {
            pages: Some(pages), ..
        } = &self.origin
        {
            pages.page_bytes(rows)
        } else {
            0
        }
    }

    /// Adds to `fetch` the byte ranges that [`Self::prefetch`] would have to wait for, so that many
    /// columns can share one round trip.
    ///
    /// Returns true if that leaves nothing to prefetch.
    pub fn announce(&self, rows: &[Range<u32>], reach: Reach, fetch: &mut Fetch) -> bool {
        match &self.origin {
            Origin::Stored {
                pages: Some(pages), ..
            } => return pages.announce(rows, reach, fetch),
            Origin::Stored { reference, .. } => reference.prefetch(rows, fetch),
            Origin::Memory(_) => {}
        }
        true
    }

    /// Starts fetching the given rows of a remote file. Call [`Self::announce`] for them first.
    pub fn prefetch(&mut self, rows: &[Range<u32>], fetch: &mut Fetch) -> Result<()> {
        match &mut self.origin {
            Origin::Stored {
                pages: Some(pages), ..
            } => pages.prefetch(rows, &mut self.usage, fetch),
            _ => Ok(()),
        }
    }

    /// The dictionary of the selected rows, if they all lie in one dictionary-encoded or constant
    /// page.
    pub fn dictionary(&mut self, selection: &Selection) -> Result<Option<Arc<Dictionary>>> {
        match &mut self.origin {
            Origin::Stored {
                pages: Some(pages), ..
            } => pages.dictionary(selection, &mut self.usage),
            _ => Ok(None),
        }
    }

    /// Calls `visit` with pieces of a flat column, in row order, that together hold every selected
    /// row. A piece may also hold rows that are not selected.
    pub fn visit(
        &mut self,
        selection: &Selection,
        visit: &mut dyn FnMut(Piece) -> Result<()>,
    ) -> Result<()> {
        let shape = self
            .column
            .shape
            .ok_or_else(|| Error::internal("a nested column has no pieces"))?;
        if let Origin::Stored {
            pages: Some(pages), ..
        } = &mut self.origin
            && pages.decodes(selection, &mut self.usage)?
        {
            return pages.visit(selection, &mut self.usage, visit);
        }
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
                unpack::visit_rows(shape, &array.slice(start, run.len()), at, visit)?;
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
        let array = match self.gather(selections, most_bytes)? {
            Some(array) => array,
            None => {
                let mut runs = Vec::new();
                selections
                    .iter()
                    .for_each(|selection| selection.append_runs(0, &mut runs));
                self.read_runs(&runs, most_bytes)?
            }
        };
        self.decoded_row_bytes = decoded_bytes(&array) / array.len().max(1);
        Ok(array)
    }

    /// Reads with the fast decoders. Returns `None` unless they can decode every page involved.
    fn gather(&mut self, selections: &[Selection], most_bytes: usize) -> Result<Option<ArrayRef>> {
        let (
            Origin::Stored {
                pages: Some(pages), ..
            },
            Some(shape),
        ) = (&mut self.origin, self.column.shape)
        else {
            return Ok(None);
        };
        for selection in selections {
            if !pages.decodes(selection, &mut self.usage)? {
                return Ok(None);
            }
        }
        let rows: usize = selections.iter().map(Selection::count).sum();
        if shape
            .width()
            .is_some_and(|width| rows > 1 && rows * width > most_bytes)
        {
            let mut first = selections.to_vec();
            Selection::truncate_all(
                &mut first,
                (most_bytes / self.decoded_row_bytes.max(1)).clamp(1, rows - 1),
            );
            return self.gather(&first, most_bytes);
        }
        let mut gather = Gather::new(shape, rows, most_bytes);
        for selection in selections {
            pages.visit(selection, &mut self.usage, &mut |piece| {
                gather.append(&piece, selection);
                Ok(())
            })?;
            if gather.is_full() {
                break;
            }
        }
        let array = gather.finish(self.column.field.data_type());
        array
            .map(Some)
            .map_err(|error| error.in_file(pages.file_name()))
    }

    fn read_runs(&mut self, runs: &[Range<u32>], most_bytes: usize) -> Result<ArrayRef> {
        match (&mut self.origin, runs) {
            (Origin::Stored { reference, .. }, _) => {
                reference.read(runs, most_bytes, &mut self.usage)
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
