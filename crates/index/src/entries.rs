//! An index's entries while it is built. A key of any type is bytes that sort as its value does.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use pennon_format::{Result, ZONE_ROWS, to_array, visit_array};
use pennon_scan::Order;

/// The first byte of every key but NULL, which is empty and so sorts first.
const VALUE: u8 = 1;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry<'a> {
    pub(crate) key: &'a [u8],
    /// The row's address or its stable id.
    pub(crate) id: u64,
}

/// Entries in the order in which they were read.
#[derive(Default)]
pub(crate) struct Entries {
    keys: Vec<u8>,
    /// Where each key ends.
    ends: Vec<usize>,
    ids: Vec<u64>,
}

/// Flips the bits of a big-endian number so that its bytes sort as it does. With `is_flipped`,
/// undoes that.
fn flip(order: Order, number: &mut [u8], is_flipped: bool) {
    let is_negative = (number[0] >= 0x80) != is_flipped;
    match order {
        Order::Float(_) if is_negative => number.iter_mut().for_each(|byte| *byte = !*byte),
        Order::Float(_) | Order::Signed(_) => number[0] ^= 0x80,
        Order::Unsigned(_) | Order::Bytes => {}
    }
}

impl Entries {
    pub(crate) fn len(&self) -> usize {
        self.ids.len()
    }

    /// The memory that the entries take, and that sorting them takes besides.
    pub(crate) fn bytes(&self) -> usize {
        2 * self.keys.len() + 48 * self.len()
    }

    pub(crate) fn key_bytes(&self) -> usize {
        self.keys.len()
    }

    /// Keeps the memory, which the next entries then need not fault in.
    pub(crate) fn clear(&mut self) {
        self.keys.clear();
        self.ends.clear();
        self.ids.clear();
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Entry<'_> {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        Entry {
            key: &self.keys[start..self.ends[index]],
            id: self.ids[index],
        }
    }

    /// Appends an entry for each of some values, with the id that it pairs with.
    pub(crate) fn extend(
        &mut self,
        order: Order,
        values: &dyn Array,
        ids: impl Iterator<Item = u64>,
    ) -> Result<()> {
        self.ids.extend(ids);
        for start in (0..values.len()).step_by(ZONE_ROWS) {
            let block = values.slice(start, ZONE_ROWS.min(values.len() - start));
            visit_array(&block, &mut |piece| {
                (0..piece.len).for_each(|row| self.push_key(order, piece.get(row)));
                Ok(())
            })?;
        }
        Ok(())
    }

    fn push_key(&mut self, order: Order, stored: Option<&[u8]>) {
        if let Some(stored) = stored {
            self.keys.push(VALUE);
            let start = self.keys.len();
            self.keys.extend_from_slice(stored);
            if order != Order::Bytes {
                self.keys[start..].reverse();
                flip(order, &mut self.keys[start..], false);
            }
        }
        self.ends.push(self.keys.len());
    }
}

/// The values of some keys.
pub(crate) fn to_keys<'a>(
    key_type: &DataType,
    order: Order,
    keys: impl ExactSizeIterator<Item = &'a [u8]>,
) -> Result<ArrayRef> {
    let values = keys.map(|key| key.get(1..));
    if order == Order::Bytes {
        return to_array(key_type, values);
    }
    let stored = |value: &[u8]| {
        let mut number = [0; 16];
        let bytes = &mut number[..value.len()];
        bytes.copy_from_slice(value);
        flip(order, bytes, true);
        bytes.reverse();
        (number, value.len())
    };
    let numbers: Vec<_> = values.map(|value| value.map(stored)).collect();
    let numbers = numbers.iter().map(Option::as_ref);
    to_array(
        key_type,
        numbers.map(|number| number.map(|(bytes, len)| &bytes[..*len])),
    )
}
