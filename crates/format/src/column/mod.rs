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
use crate::{Column, Dictionary, Error, Fetch, Piece, Result, Selection, Shape};

/// What reading has cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub bytes_read: u64,
    pub fallback_values: u64,
}

/// The most bytes of a column that one read should bring into memory.
pub const READ_BYTES: usize = 16 << 20;

/// How far past some rows of a remote file to fetch. A whole page spares the round trip for its index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Rows,
    SmallPages,
    Pages,
}

pub struct ColumnReader {
    column: Arc<Column>,
    origin: Origin,
    row_bytes: usize,
    usage: Usage,
}

enum Origin {
    Stored {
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
        let origin = Origin::Stored {
            pages: pages.map(Box::new),
            reference,
        };
        Self {
            column: column.clone(),
            origin,
            row_bytes,
            usage: Usage::default(),
        }
    }

    pub fn in_memory(column: &Arc<Column>, array: ArrayRef) -> Self {
        Self {
            column: column.clone(),
            origin: Origin::Memory(array),
            row_bytes: 0,
            usage: Usage::default(),
        }
    }

    /// Leaves every page to the reference decoder.
    pub fn forgo_fast_decoders(&mut self) {
        if let Origin::Stored { pages, .. } = &mut self.origin {
            *pages = None;
        }
    }

    /// Roughly how many bytes a row has.
    pub fn row_bytes(&self) -> usize {
        self.row_bytes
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

    /// Notes what [`Self::prefetch`] would have to wait for, so that many columns can share that round trip.
    ///
    /// Says whether that leaves nothing to prefetch.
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

    /// Starts fetching the given rows of a remote file, which have been announced.
    pub fn prefetch(&mut self, rows: &[Range<u32>], fetch: &mut Fetch) -> Result<()> {
        match &mut self.origin {
            Origin::Stored {
                pages: Some(pages), ..
            } => pages.prefetch(rows, &mut self.usage, fetch),
            _ => Ok(()),
        }
    }

    /// The dictionary that all the selected rows are codes of, if there is one.
    pub fn dictionary(&mut self, selection: &Selection) -> Result<Option<Arc<Dictionary>>> {
        match &mut self.origin {
            Origin::Stored {
                pages: Some(pages), ..
            } => pages.dictionary(selection, &mut self.usage),
            _ => Ok(None),
        }
    }

    /// Shows `visit` pieces of a flat column, in order, that between them hold every selected row.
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
        let row_bytes = self.row_bytes.max(1);
        let mut rest = selection.clone();
        while !rest.is_empty() {
            let mut runs = Vec::new();
            rest.split_front((READ_BYTES / row_bytes).max(1))
                .append_runs((GAP_BYTES / row_bytes) as u32, &mut runs);
            let array = self.read_runs(&runs)?;
            let mut start = 0;
            for run in runs {
                unpack::visit_rows(
                    shape,
                    &array.slice(start, run.len()),
                    (run.start - selection.first_row()) as usize,
                    visit,
                )?;
                start += run.len();
            }
        }
        Ok(())
    }

    /// The selected rows of several zones, which ascend, as one array.
    pub fn read(&mut self, selections: &[Selection]) -> Result<ArrayRef> {
        if let Origin::Stored {
            pages: Some(pages), ..
        } = &mut self.origin
            && selections.iter().try_fold(true, |all, zone| {
                pages.decodes(zone, &mut self.usage).map(|one| all && one)
            })?
        {
            let shape = self.column.shape.unwrap_or(Shape::Strings);
            let mut gather = Gather::new(shape, selections.iter().map(Selection::count).sum());
            for selection in selections {
                pages.visit(selection, &mut self.usage, &mut |piece| {
                    gather.append(&piece, selection);
                    Ok(())
                })?;
            }
            return gather
                .finish(self.column.field.data_type())
                .map_err(|error| error.in_file(pages.file_name()));
        }
        let mut runs = Vec::new();
        selections
            .iter()
            .for_each(|selection| selection.append_runs(0, &mut runs));
        self.read_runs(&runs)
    }

    fn read_runs(&mut self, runs: &[Range<u32>]) -> Result<ArrayRef> {
        match (&mut self.origin, runs) {
            (Origin::Stored { reference, .. }, _) => reference.read(runs, &mut self.usage),
            (Origin::Memory(array), [run]) => Ok(array.slice(run.start as usize, run.len())),
            (Origin::Memory(array), _) => Ok(arrow::compute::take(
                array,
                &UInt32Array::from_iter_values(runs.iter().cloned().flatten()),
                None,
            )?),
        }
    }
}
