//! Walks a mini-block page whose values are a row each.

use std::ops::Range;

use bytes::Bytes;

use super::{Pages, Visited, Walk, Walked, overlap, relative};
use crate::Result;
use crate::decode::{Chunks, Wanted};

/// A chunk's stored bytes, from a window that holds them.
pub(super) fn chunk_data<'a>(window: &'a (u64, Bytes), page: &Chunks, chunk: usize) -> &'a [u8] {
    let (start, bytes) = window;
    let place = page.bytes(chunk..chunk + 1);
    &bytes[(place.start - start) as usize..(place.end - start) as usize]
}

impl Pages {
    /// Moves the window so that it holds some bytes of the file.
    pub(super) fn move_window(&mut self, needed: Range<u64>) -> Result<()> {
        let (start, bytes) = &self.window;
        if needed.start < *start || needed.end > start + bytes.len() as u64 {
            self.window = self.file.contents.window(needed)?;
        }
        Ok(())
    }

    /// `rows` count from the page's start, and begin at position `first_at` of the zone.
    pub(super) fn walk_chunks(
        &mut self,
        page: &Chunks,
        rows: Range<usize>,
        first_at: usize,
        walk: &mut Walk,
    ) -> Walked {
        let Walk {
            selection, affixes, ..
        } = *walk;
        let chunks = page.holding(rows.clone());
        self.move_window(page.bytes(chunks.clone()))?;
        for chunk in chunks {
            let chunk_rows = page.rows(chunk);
            let part = overlap(&rows, &chunk_rows);
            let at = first_at + (part.start - rows.start);
            if !selection.any_in(at, part.len()) {
                continue;
            }
            let data = chunk_data(&self.window, page, chunk);
            walk.usage.bytes_read += data.len() as u64;
            let values = relative(&part, chunk_rows.start);
            let item_validity = self
                .chunk
                .item_validity((page, chunk), data, values.start)?;
            let wanted = Wanted {
                selection,
                at,
                affixes,
            };
            let piece = self.chunk.piece((page, chunk), data, values, wanted)?;
            let visited = Visited {
                item_validity,
                ..Visited::new(piece, selection)
            };
            walk.visit_rows(visited, page.layers())?;
        }
        Ok(())
    }
}
