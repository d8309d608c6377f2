//! Walks a full-zip page, reading the bytes of the selected rows and no others.

use std::ops::Range;

use bytes::Bytes;

use super::{Pages, Visited, Walk, Walked};
use crate::decode::Zipped;
use crate::{Cursor, Error, Piece, Plain, Result, Selection, Values, ZONE_ROWS};

fn fixed_piece<'a>(
    at: usize,
    width: usize,
    bytes: &'a [u8],
    nulls: Option<&'a [u16]>,
) -> Piece<'a> {
    Piece {
        at,
        len: bytes.len() / width,
        nulls,
        values: Values::Plain(Plain::Fixed { width, bytes }),
    }
}

impl Pages {
    /// Where some runs of a page's rows lie in the file.
    pub(super) fn locate(&self, page: &Zipped, runs: &[Range<usize>]) -> Result<Vec<Range<u64>>> {
        let offsets = self.file.contents.read_all(&page.offset_ranges(runs))?;
        page.locate(runs, &offsets)
            .map_err(|error| error.in_file(&self.file.name))
    }

    /// `runs` are the selected rows, counted from the page's `first_row`.
    pub(super) fn walk_zipped(
        &mut self,
        page: &Zipped,
        first_row: usize,
        runs: &[Range<usize>],
        walk: &mut Walk,
    ) -> Walked {
        let stored = self.file.contents.read_all(&self.locate(page, runs)?)?;
        for (run, data) in runs.iter().zip(&stored) {
            let at = (first_row + run.start) % ZONE_ROWS;
            match page.width().filter(|_| page.is_bare()) {
                Some(width) => {
                    walk.usage.bytes_read += data.len() as u64;
                    let visited = Visited {
                        mapped: Some(data).filter(|_| !self.file.contents.is_remote()),
                        ..Visited::new(fixed_piece(at, width, data, None), walk.selection)
                    };
                    walk.visit_rows(visited, &page.layers)?;
                }
                None => self.walk_entries(page, data, at..at + run.len(), walk)?,
            }
        }
        Ok(())
    }

    /// Walks the entries of the rows at some positions of the zone.
    fn walk_entries(
        &mut self,
        page: &Zipped,
        data: &Bytes,
        positions: Range<usize>,
        walk: &mut Walk,
    ) -> Walked {
        let miscounted = || Error::damaged("a page's entries do not add up to its rows");
        let is_in_list = self.leaf.is_in_list();
        let all = Selection::whole(0, ZONE_ROWS as u32);
        // Within lists, the values of a piece are all wanted, and have no position in the zone.
        let hand_over = |walk: &mut Walk, piece: Piece, item_validity| {
            let visited = |piece, selection| Visited {
                item_validity,
                ..Visited::new(piece, selection)
            };
            if is_in_list {
                (walk.visit)(visited(Piece { at: 0, ..piece }, &all))
            } else {
                walk.visit_rows(visited(piece, walk.selection), &page.layers)
            }
        };

        let mut cursor = Cursor::new(data);
        let mut next_row = positions.start;
        self.unzipped.clear();
        while !cursor.rest().is_empty() {
            let start = cursor.position();
            let entry = page.next_entry(&mut cursor)?;
            walk.usage.bytes_read += (cursor.position() - start) as u64;
            next_row += usize::from(entry.repetition >= page.layers.row_start);
            if next_row == positions.start || next_row > positions.end {
                return Err(miscounted().into());
            }
            let definitions = [entry.definition];
            if let Some(levels) = walk.levels.as_mut().filter(|_| is_in_list) {
                levels.append_entries(&page.layers, &[entry.repetition], Some(&definitions));
            }
            match (entry.value, page.width()) {
                (Some(value), Some(width)) => {
                    let piece = fixed_piece(next_row - 1, width, value, Some(&definitions));
                    hand_over(walk, piece, entry.item_validity.map(|bits| (bits, 0)))?;
                }
                (Some(value), None) => {
                    self.unzipped
                        .push(page, entry.definition, value, walk.affixes)?
                }
                (None, _) => {}
            }
            let waiting = self.unzipped.count();
            if self.unzipped.is_full() || waiting > 0 && cursor.rest().is_empty() {
                let at = next_row.saturating_sub(waiting);
                hand_over(walk, self.unzipped.piece(page, at), None)?;
                self.unzipped.clear();
            }
        }
        if next_row != positions.end {
            return Err(miscounted().into());
        }
        Ok(())
    }
}
