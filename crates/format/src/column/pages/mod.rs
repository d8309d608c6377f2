//! Walks the pages of one physical column, touching only the parts that hold a selected row.

mod chunks;
mod fetch;
mod lists;
mod zipped;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::levels::Levels;
use crate::decode::{Chunk, Constant, ConstantRows, Layers, PageIndex, Unzipped};
use crate::file::{DataFile, StoredColumn};
use crate::{Affixes, Dictionary, Error, Leaf, Piece, Result, Selection, Usage, Values, ZONE_ROWS};

/// The codes of a constant page: every row refers to the dictionary's only value.
static FIRST_CODE: [u32; ZONE_ROWS] = [0; ZONE_ROWS];
static ALL_NULL: [u16; ZONE_ROWS] = [1; ZONE_ROWS];

/// Reads the pages of one physical column with the fast decoders.
pub(crate) struct Pages {
    file: Arc<DataFile>,
    column: Arc<StoredColumn>,
    pub(super) leaf: Leaf,
    /// The number of the page used last, and its index if the fast decoders can read it.
    current: Option<(usize, Option<Arc<PageIndex>>)>,
    /// The file offset and bytes of the part at hand: all of a mapped file, or one fetched range of
    /// a remote one.
    window: (u64, Bytes),
    chunk: Chunk,
    unzipped: Unzipped,
}

/// Some of a physical column's values, as a walk comes by them.
pub(super) struct Visited<'a> {
    pub(super) piece: Piece<'a>,
    /// Which of the piece's positions are wanted. Within lists these are not rows, but values.
    pub(super) selection: &'a Selection,
    /// The validity bits of vectors' items, and the bit at which the piece's start.
    pub(super) item_validity: Option<(&'a [u8], usize)>,
    /// The piece's fixed-width values, if they lie in a mapped file and are all wanted.
    pub(super) mapped: Option<&'a Bytes>,
}

impl<'a> Visited<'a> {
    fn new(piece: Piece<'a>, selection: &'a Selection) -> Self {
        Self {
            piece,
            selection,
            item_validity: None,
            mapped: None,
        }
    }
}

/// Why a walk ended early.
pub(super) enum Stop {
    /// The visitor has as many bytes as it wants.
    Full,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) type Walked = std::result::Result<(), Stop>;

/// One walk over the selected rows of a zone.
pub(super) struct Walk<'a> {
    pub(super) selection: &'a Selection,
    pub(super) affixes: Option<&'a Affixes>,
    /// Collects the selected rows' levels, if the structs and lists around the values are wanted.
    pub(super) levels: Option<&'a mut Levels>,
    pub(super) usage: &'a mut Usage,
    pub(super) visit: &'a mut dyn FnMut(Visited) -> Walked,
}

impl Walk<'_> {
    /// Hands over values that are a row each.
    #[inline]
    fn visit_rows(&mut self, visited: Visited, layers: &Layers) -> Walked {
        if let Some(levels) = &mut self.levels {
            levels.append_rows(layers, &visited.piece, visited.selection);
        }
        (self.visit)(visited)
    }
}

/// The source's rows from the first selected one to the last.
fn rows_of(selection: &Selection) -> Range<usize> {
    let first = selection.first_row() as usize;
    let span = selection.span();
    first + span.start..first + span.end
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

fn relative(rows: &Range<usize>, to: usize) -> Range<usize> {
    rows.start - to..rows.end - to
}

fn constant_piece<'a>(page: &'a Constant, at: usize, values: Range<usize>) -> Piece<'a> {
    let len = values.len();
    let nulls = match &page.rows {
        ConstantRows::AllValid => None,
        ConstantRows::AllNull => Some(&ALL_NULL[..len]),
        ConstantRows::Defined(levels) => Some(&levels[values]),
        ConstantRows::Lists(lists) => lists.nulls().map(|nulls| &nulls[values]),
    };
    let values = Values::Coded {
        dictionary: &page.value,
        codes: &FIRST_CODE[..len],
    };
    Piece {
        at,
        len,
        nulls,
        values,
    }
}

impl Pages {
    pub(crate) fn new(file: Arc<DataFile>, column: Arc<StoredColumn>, leaf: Leaf) -> Self {
        Self {
            file,
            column,
            leaf,
            current: None,
            window: (0, Bytes::new()),
            chunk: Chunk::default(),
            unzipped: Unzipped::default(),
        }
    }

    pub(super) fn file_name(&self) -> &str {
        &self.file.name
    }

    fn index(&mut self, page: usize, usage: &mut Usage) -> Result<Option<&Arc<PageIndex>>> {
        if self
            .current
            .as_ref()
            .is_none_or(|(current, _)| *current != page)
        {
            self.current = Some((
                page,
                self.file
                    .page_index(&self.column, page, self.leaf, &mut usage.bytes_read)?,
            ));
        }
        Ok(self.current.as_ref().and_then(|(_, index)| index.as_ref()))
    }

    /// Whether our decoders read every page that the selection touches.
    pub(super) fn decodes(&mut self, selection: &Selection, usage: &mut Usage) -> Result<bool> {
        for page in self.column.pages_holding(&rows_of(selection)) {
            if self.index(page, usage)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn dictionary(
        &mut self,
        selection: &Selection,
        usage: &mut Usage,
    ) -> Result<Option<Arc<Dictionary>>> {
        let pages = self.column.pages_holding(&rows_of(selection));
        if pages.len() != 1 {
            return Ok(None);
        }
        Ok(match self.index(pages.start, usage)?.map(Arc::as_ref) {
            Some(PageIndex::Chunks(chunks)) => chunks.dictionary.clone(),
            Some(PageIndex::Constant(page)) => Some(page.value.clone()),
            _ => None,
        })
    }

    /// Where the page that holds a row ends, if its vectors can be handed over without a copy.
    pub(super) fn end_of_mapped(&mut self, row: u32, usage: &mut Usage) -> Result<Option<u32>> {
        if self.leaf.vector_items.is_none() || self.file.contents.is_remote() {
            return Ok(None);
        }
        let Some(page) = self
            .column
            .pages_holding(&(row as usize..row as usize + 1))
            .next()
        else {
            return Ok(None);
        };
        let end = self.column.pages[page].rows.end as u32;
        Ok(match self.index(page, usage)?.map(Arc::as_ref) {
            Some(PageIndex::Zipped(zipped)) if zipped.is_bare() => Some(end),
            _ => None,
        })
    }

    /// Visits the pieces that hold the selected rows' values. [`Self::decodes`] must be true of the
    /// selection. Returns false if the visitor stopped the walk.
    pub(super) fn walk(&mut self, mut walk: Walk) -> Result<bool> {
        let rows = rows_of(walk.selection);
        for page in self
            .column
            .pages_holding(&rows)
            .filter(|_| !rows.is_empty())
        {
            self.index(page, walk.usage)?;
            // Move the `Arc` out instead of cloning it: other threads contend for its reference
            // count.
            let current = self.current.take();
            let index = current.as_ref().and_then(|(_, index)| index.as_deref());
            let index = index.ok_or_else(|| Error::internal("a page has no decoder"))?;
            let walked = self.walk_page(page, index, &rows, &mut walk);
            self.current = current;
            match walked {
                Ok(()) => {}
                Err(Stop::Full) => return Ok(false),
                Err(Stop::Failed(error)) => return Err(error.in_file(&self.file.name)),
            }
        }
        Ok(true)
    }

    fn walk_page(
        &mut self,
        page: usize,
        index: &PageIndex,
        selected: &Range<usize>,
        walk: &mut Walk,
    ) -> Walked {
        let stored = &self.column.pages[page];
        let runs = || stored.runs_within(&Selection::runs(std::slice::from_ref(walk.selection)));
        // Where possible, start pieces on a 64-bit word boundary of the selection's bitmap.
        let rows = overlap(&(selected.start / 64 * 64..selected.end), &stored.rows);
        let at = rows.start % ZONE_ROWS;
        let first_row = stored.rows.start;
        let rows = relative(&rows, first_row);
        match index {
            PageIndex::Zipped(zipped) => self.walk_zipped(zipped, first_row, &runs(), walk),
            PageIndex::Chunks(chunks) if self.leaf.is_in_list() => {
                self.walk_list_chunks(chunks, &runs(), walk)
            }
            PageIndex::Chunks(chunks) => self.walk_chunks(chunks, rows, at, walk),
            PageIndex::Constant(page) if let ConstantRows::Lists(lists) = &page.rows => {
                lists::walk_constant(page, lists, &runs(), walk)
            }
            PageIndex::Constant(page) => {
                let visited = Visited::new(constant_piece(page, at, rows), walk.selection);
                walk.visit_rows(visited, &page.layers)
            }
        }
    }
}
