//! Walks the pages and chunks of a flat column, touching only chunks that hold a selected row.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::decode::{Chunk, Chunks, PageIndex};
use crate::file::{DataFile, StoredColumn};
use crate::{Dictionary, Fetch, Piece, Reach, Result, Selection, Shape, Usage, Values, ZONE_ROWS};

/// A page this small costs less than separate requests for its index, its dictionary and a chunk.
const SMALL_PAGE_BYTES: u64 = 512 << 10;
/// A page counts as small only if its file is at least this many times its size.
const SMALL_PAGES_PER_FILE: u64 = 128;

/// The codes of a constant page: every row refers to the dictionary's only value.
static FIRST_CODE: [u32; ZONE_ROWS] = [0; ZONE_ROWS];
static ALL_NULL: [u16; ZONE_ROWS] = [1; ZONE_ROWS];

/// Reads the pages of one flat column with the fast decoders.
pub(crate) struct Pages {
    file: Arc<DataFile>,
    column: Arc<StoredColumn>,
    shape: Shape,
    /// The number of the page used last, and its index if the fast decoders can read it.
    current: Option<(usize, Option<Arc<PageIndex>>)>,
    /// The file offset and bytes of the part at hand: all of a mapped file, or one fetched range of
    /// a remote one.
    window: (u64, Bytes),
    chunk: Chunk,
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

impl Pages {
    pub(crate) fn new(file: Arc<DataFile>, column: Arc<StoredColumn>, shape: Shape) -> Self {
        Self {
            file,
            column,
            shape,
            current: None,
            window: (0, Bytes::new()),
            chunk: Chunk::default(),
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
                    .page_index(&self.column, page, self.shape, &mut usage.bytes_read)?,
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
            Some(PageIndex::Constant { value, .. }) => Some(value.clone()),
            _ => None,
        })
    }

    pub(super) fn page_bytes(&self, runs: &[Range<u32>]) -> u64 {
        self.column
            .pages_of_runs(runs)
            .into_iter()
            .map(|page| self.column.pages[page].bytes())
            .sum()
    }

    /// Announces each page that the runs touch: whole if `reach` or the runs call for that, or else
    /// only its index. Returns whether every page was announced whole.
    pub(super) fn announce(&self, runs: &[Range<u32>], reach: Reach, fetch: &mut Fetch) -> bool {
        let mut are_whole = true;
        for index in self.column.pages_of_runs(runs) {
            let page = &self.column.pages[index];
            let covers = |run: &Range<u32>| {
                run.start as usize <= page.rows.start && page.rows.end <= run.end as usize
            };
            let is_small = page.bytes()
                <= SMALL_PAGE_BYTES.min(self.file.contents.size() / SMALL_PAGES_PER_FILE);
            if reach == Reach::Pages
                || reach == Reach::SmallPages && is_small
                || runs.iter().any(covers)
            {
                self.file.announce_whole_page(page, fetch);
            } else {
                are_whole = false;
                self.file
                    .announce_page_index(&self.column, index, self.shape, fetch);
            }
        }
        are_whole
    }

    pub(super) fn prefetch(
        &mut self,
        runs: &[Range<u32>],
        usage: &mut Usage,
        fetch: &mut Fetch,
    ) -> Result<()> {
        for page in self.column.pages_of_runs(runs) {
            if self.index(page, usage)?.is_none() {
                self.file
                    .prefetch_page(&self.column.pages[page], runs, fetch);
            }
        }
        fetch.start();
        let mut ranges = Vec::new();
        for run in runs {
            let rows = run.start as usize..run.end as usize;
            for page in self.column.pages_holding(&rows) {
                let page_rows = self.column.pages[page].rows.clone();
                if let Some(PageIndex::Chunks(chunks)) = self.index(page, usage)?.map(Arc::as_ref) {
                    ranges.push(chunks.bytes(
                        chunks.holding(relative(&overlap(&rows, &page_rows), page_rows.start)),
                    ));
                }
            }
        }
        self.file.contents.prefetch(&ranges, fetch);
        Ok(())
    }

    /// Visits the pieces that hold selected rows. [`Self::decodes`] must be true of the selection.
    pub(super) fn visit(
        &mut self,
        selection: &Selection,
        usage: &mut Usage,
        visit: &mut dyn FnMut(Piece) -> Result<()>,
    ) -> Result<()> {
        let wanted = rows_of(selection);
        if wanted.is_empty() {
            return Ok(());
        }
        // Where possible, start pieces on a 64-bit word boundary of the selection's bitmap.
        let wanted = wanted.start / 64 * 64..wanted.end;
        for page in self.column.pages_holding(&rows_of(selection)) {
            let page_rows = self.column.pages[page].rows.clone();
            let rows = overlap(&wanted, &page_rows);
            let at = rows.start - selection.first_row() as usize;
            let len = rows.len();
            let rows = relative(&rows, page_rows.start);
            self.index(page, usage)?;
            // Move the `Arc` out instead of cloning it: other threads contend for its reference
            // count.
            let current = self.current.take();
            let mut constant = |dictionary, nulls| {
                visit(Piece {
                    at,
                    len,
                    nulls,
                    values: Values::Coded {
                        dictionary,
                        codes: &FIRST_CODE[..len],
                    },
                })
            };
            match current.as_ref().and_then(|(_, index)| index.as_deref()) {
                Some(PageIndex::Chunks(chunks)) => {
                    self.visit_chunks(chunks, rows, (selection, at), usage, visit)?
                }
                Some(PageIndex::Constant { value, nulls }) => {
                    constant(value, nulls.as_ref().map(|nulls| &nulls[rows]))?
                }
                Some(PageIndex::AllNull) => {
                    constant(&Dictionary::placeholder(self.shape), Some(&ALL_NULL[..len]))?
                }
                None => return Err(crate::Error::internal("a page has no decoder")),
            }
            self.current = current;
        }
        Ok(())
    }

    fn visit_chunks(
        &mut self,
        page: &Chunks,
        rows: Range<usize>,
        (selection, first_at): (&Selection, usize),
        usage: &mut Usage,
        visit: &mut dyn FnMut(Piece) -> Result<()>,
    ) -> Result<()> {
        let chunks = page.holding(rows.clone());
        let needed = page.bytes(chunks.clone());
        if needed.start < self.window.0 || needed.end > self.window.0 + self.window.1.len() as u64 {
            self.window = self.file.contents.window(needed)?;
        }
        for chunk in chunks {
            let chunk_rows = page.rows(chunk);
            let part = overlap(&rows, &chunk_rows);
            let at = first_at + (part.start - rows.start);
            if !selection.any_in(at, part.len()) {
                continue;
            }
            let bytes = page.bytes(chunk..chunk + 1);
            let data = &self.window.1
                [(bytes.start - self.window.0) as usize..(bytes.end - self.window.0) as usize];
            usage.bytes_read += data.len() as u64;
            let piece = self.chunk.piece(
                (page, chunk),
                data,
                relative(&part, chunk_rows.start),
                (selection, at),
            );
            visit(piece.map_err(|error| error.in_file(&self.file.name))?)?;
        }
        Ok(())
    }
}
