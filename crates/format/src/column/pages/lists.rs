//! Walks a mini-block or a constant page of lists, whose rows have any number of values.

use std::ops::Range;

use super::chunks::chunk_data;
use super::{Pages, Visited, Walk, Walked, constant_piece, overlap, relative};
use crate::decode::{Chunks, Constant, Layers, Lists, Wanted};
use crate::{Selection, ZONE_ROWS};

/// Collects the levels of some runs of rows, and returns the ranges of their values.
fn take_levels(
    lists: &Lists,
    layers: &Layers,
    runs: impl Iterator<Item = Range<usize>>,
    walk: &mut Walk,
) -> Vec<Range<usize>> {
    let values = runs.map(|run| {
        if let Some(levels) = &mut walk.levels {
            let (repetitions, definitions) = lists.levels_of(&run);
            levels.append_entries(layers, repetitions, definitions);
        }
        lists.values_of(&run)
    });
    values.filter(|values| !values.is_empty()).collect()
}

/// Cuts ascending ranges of values into blocks that a selection can describe. Calls `visit` with
/// each block, and with the values of it that lie in the ranges.
fn for_each_block(
    mut ranges: &mut [Range<usize>],
    mut visit: impl FnMut(Range<usize>, &Selection) -> Walked,
) -> Walked {
    while let Some(first) = ranges.first() {
        let start = first.start;
        let mut end = start;
        let mut selection = Selection::none(0);
        while let Some(range) = ranges.first_mut()
            && range.start < start + ZONE_ROWS
        {
            end = range.end.min(start + ZONE_ROWS);
            selection.insert_range(range.start - start..end - start);
            range.start = end;
            if range.start == range.end {
                ranges = &mut ranges[1..];
            }
        }
        visit(start..end, &selection)?;
    }
    Ok(())
}

pub(super) fn walk_constant(
    page: &Constant,
    lists: &Lists,
    runs: &[Range<usize>],
    walk: &mut Walk,
) -> Walked {
    let mut values = take_levels(lists, &page.layers, runs.iter().cloned(), walk);
    for_each_block(&mut values, |block, selection| {
        (walk.visit)(Visited::new(constant_piece(page, 0, block), selection))
    })
}

impl Pages {
    /// `runs` are the selected rows, counted from the page's start.
    pub(super) fn walk_list_chunks(
        &mut self,
        page: &Chunks,
        runs: &[Range<usize>],
        walk: &mut Walk,
    ) -> Walked {
        let (Some(first), Some(last)) = (runs.first(), runs.last()) else {
            return Ok(());
        };
        let chunks = page.holding(first.start..last.end);
        self.move_window(page.bytes(chunks.clone()))?;
        for chunk in chunks {
            let rows = page.rows(chunk);
            let passed = runs.partition_point(|run| run.end <= rows.start);
            let reached = runs.partition_point(|run| run.start < rows.end);
            if passed >= reached {
                continue;
            }
            let data = chunk_data(&self.window, page, chunk);
            walk.usage.bytes_read += data.len() as u64;
            self.chunk.load((page, chunk), data)?;
            let within = runs[passed..reached]
                .iter()
                .map(|run| relative(&overlap(run, &rows), rows.start));
            let mut values = take_levels(&self.chunk.lists, page.layers(), within, walk);
            for_each_block(&mut values, |block, selection| {
                let item_validity = self.chunk.item_validity((page, chunk), data, block.start)?;
                let wanted = Wanted {
                    selection,
                    at: 0,
                    affixes: walk.affixes,
                };
                let piece = self.chunk.piece((page, chunk), data, block, wanted)?;
                (walk.visit)(Visited {
                    item_validity,
                    ..Visited::new(piece, selection)
                })
            })?;
        }
        Ok(())
    }
}
