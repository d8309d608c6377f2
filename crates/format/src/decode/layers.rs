//! What a page's definition levels mean.
//!
//! A page numbers only the kinds of NULL and of empty list that it holds, from the innermost layer
//! outwards, so the same level can mean different things in two pages.

use lance_encoding::format::pb21::RepDefLayer;

use crate::Leaf;

/// The layers of one page: its values, and each struct and list around them.
#[derive(Debug)]
pub(crate) struct Layers {
    /// The [reach](Self::reach) of each definition level.
    reaches: Vec<u8>,
    /// The highest definition level that comes with a value. Higher ones stand for lists that have
    /// no items.
    pub(super) last_with_value: u16,
    /// The repetition level that starts a row, which is also the number of lists.
    pub(crate) row_start: u16,
}

impl Layers {
    /// The reach of an entry whose value is there.
    pub(crate) const DEFINED: u8 = u8::MAX;

    /// `None` unless the stored layers are those of the leaf.
    pub(super) fn of(stored: &[i32], leaf: Leaf) -> Option<Self> {
        use RepDefLayer::*;
        if stored.len() != leaf.depth + 1 {
            return None;
        }
        let mut layers = Self {
            reaches: vec![Self::DEFINED],
            last_with_value: 0,
            row_start: 0,
        };
        for (&layer, depth) in stored.iter().zip((0..stored.len() as u8).rev()) {
            let null = 2 * depth;
            let empty = null + 1;
            let (is_list, reaches): (_, &[u8]) = match RepDefLayer::try_from(layer).ok()? {
                RepdefAllValidItem => (false, &[]),
                RepdefNullableItem => (false, &[null]),
                RepdefAllValidList => (true, &[]),
                RepdefNullableList => (true, &[null]),
                RepdefEmptyableList => (true, &[empty]),
                RepdefNullAndEmptyList => (true, &[null, empty]),
                RepdefUnspecified => return None,
            };
            if is_list != (leaf.lists >> depth & 1 == 1) {
                return None;
            }
            layers.reaches.extend(reaches);
            layers.row_start += u16::from(is_list);
            if layers.row_start == 0 {
                layers.last_with_value += reaches.len() as u16;
            }
        }
        Some(layers)
    }

    /// How far into its row an entry is defined, in a form that is the same for every page: `2d`
    /// for a NULL at depth `d`, and `2d + 1` for an empty list there.
    #[inline]
    pub(crate) fn reach(&self, definition: u16) -> u8 {
        // An undefined level is damage, and reads as a NULL row.
        *self.reaches.get(usize::from(definition)).unwrap_or(&0)
    }

    /// Whether any entry can be other than a value.
    pub(super) fn has_definitions(&self) -> bool {
        self.reaches.len() > 1
    }
}
