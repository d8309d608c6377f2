//! Tests the items of a column of lists, in the form in which they are stored.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;

use super::levels::{Levels, Place};
use super::pages::{Visited, Walk};
use super::{ColumnReader, visit_array};
use crate::{Affixes, BATCH, Error, Piece, Result, Selection, ZONE_ROWS};

/// Removes the items of a piece that fail a test from a selection.
type Keep<'a> = &'a mut dyn FnMut(&Piece, &mut Selection);

/// Appends a bit to `passed` for each selected item of a piece.
fn test(piece: &Piece, selection: &Selection, keep: Keep, passed: &mut BooleanBufferBuilder) {
    let mut kept = selection.clone();
    keep(piece, &mut kept);
    selection.for_each_window(piece.at, piece.len, |offset, len, selected| {
        let bits = kept.window(piece.at + offset, len);
        if selected.count_ones() as usize == len {
            passed.append_packed_range(0..len, &bits.to_le_bytes());
        } else {
            crate::for_each_bit(selected, |bit| passed.append(bits >> bit & 1 == 1));
        }
    });
}

/// Whether each list has an item whose bit is set. `ends` has one more entry than there are lists.
fn any_in_lists(ends: &[usize], passed: &BooleanBuffer, nulls: Option<NullBuffer>) -> BooleanArray {
    let mut found = BooleanBufferBuilder::new(ends.len() - 1);
    found.append_n(ends.len() - 1, false);
    let mut list = 0;
    for item in passed.set_indices() {
        list += ends[list + 1..]
            .iter()
            .take_while(|&&end| end <= item)
            .count();
        found.set_bit(list, true);
    }
    BooleanArray::new(found.finish(), nulls)
}

/// The ends of the lists, counted from the start of the first, and the items between those.
fn ends_and_items(lists: &ArrayRef) -> Result<(Vec<usize>, ArrayRef)> {
    let (mut ends, items): (Vec<_>, _) = match lists.data_type() {
        DataType::List(_) => {
            let lists = lists.as_list::<i32>();
            (
                lists.offsets().iter().map(|&end| end as usize).collect(),
                lists.values(),
            )
        }
        DataType::LargeList(_) => {
            let lists = lists.as_list::<i64>();
            (
                lists.offsets().iter().map(|&end| end as usize).collect(),
                lists.values(),
            )
        }
        other => return Err(Error::internal(format!("{other} has no items to test"))),
    };
    let start = ends[0];
    ends.iter_mut().for_each(|end| *end -= start);
    let items = items.slice(start, ends[ends.len() - 1]);
    Ok((ends, items))
}

impl ColumnReader {
    /// Whether each selected row of a column of lists has an item that passes. NULL for a NULL
    /// list. The items must be flat, and a string that lacks the affixes may come as empty.
    pub fn any_item(
        &mut self,
        selection: &Selection,
        affixes: Option<&Affixes>,
        keep: Keep,
    ) -> Result<BooleanArray> {
        if !self.decodes(std::slice::from_ref(selection))? {
            return self.any_decoded_item(selection.clone(), keep);
        }
        let pages = &mut self.leaves[0];
        let mut levels = Levels::new(pages.leaf);
        let mut passed = BooleanBufferBuilder::new(ZONE_ROWS);
        pages.walk(Walk {
            selection,
            affixes,
            levels: Some(&mut levels),
            usage: &mut self.usage,
            visit: &mut |visited: Visited| {
                test(&visited.piece, visited.selection, keep, &mut passed);
                Ok(())
            },
        })?;
        let place = (1..pages.leaf.depth).fold(Place::default(), |place, _| place.in_struct());
        let ends = levels.offsets(place);
        let is_sound = ends.len() == selection.count() + 1 && ends.last() == Some(&passed.len());
        if !is_sound {
            let error = Error::damaged("a page's lists do not add up to its items");
            return Err(error.in_file(pages.file_name()));
        }
        Ok(any_in_lists(&ends, &passed.finish(), levels.nulls(place)))
    }

    fn any_decoded_item(&mut self, mut rest: Selection, keep: Keep) -> Result<BooleanArray> {
        let all = Selection::whole(0, ZONE_ROWS as u32);
        let mut answers = BooleanArray::builder(rest.count());
        while !rest.is_empty() {
            let lists = self.read(std::slice::from_ref(&rest), BATCH.most_bytes)?;
            rest.split_front(lists.len());
            let (ends, items) = ends_and_items(&lists)?;
            let mut passed = BooleanBufferBuilder::new(items.len());
            for start in (0..items.len()).step_by(ZONE_ROWS) {
                let block = items.slice(start, ZONE_ROWS.min(items.len() - start));
                visit_array(&block, &mut |piece| {
                    test(&piece, &all, keep, &mut passed);
                    Ok(())
                })?;
            }
            answers.append_array(&any_in_lists(
                &ends,
                &passed.finish(),
                lists.nulls().cloned(),
            ));
        }
        Ok(answers.finish())
    }
}
