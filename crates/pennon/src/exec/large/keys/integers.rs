//! An open table of one integer key, which spares a run of that key all lookups but the first.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::ArrowPrimitiveType;
use datafusion::common::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::GroupValues;

pub(super) struct Integers<T: ArrowPrimitiveType> {
    /// A group's number plus one, or zero. At most a quarter are used.
    slots: Vec<u32>,
    keys: Vec<T::Native>,
    null: Option<usize>,
}

impl<T: ArrowPrimitiveType<Native: Into<i64>>> Integers<T> {
    pub(super) fn boxed(groups: usize) -> Box<dyn GroupValues> {
        Box::new(Self {
            slots: vec![0; (4 * groups).next_power_of_two().max(256)],
            keys: Vec::with_capacity(groups),
            null: None,
        })
    }

    /// The key's slot, or the free one where it belongs.
    #[inline(always)]
    fn slot(&self, key: T::Native) -> usize {
        let product = u128::from(key.into() as u64) * 0x9e37_79b9_7f4a_7c15;
        let hash = (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xd6e8_feb8_6659_fd93);
        let mask = self.slots.len() - 1;
        let mut slot = (hash >> 32) as usize & mask;
        while self.slots[slot] != 0 && self.keys[self.slots[slot] as usize - 1] != key {
            slot = (slot + 1) & mask;
        }
        slot
    }

    #[inline(always)]
    fn group(&mut self, key: T::Native) -> usize {
        let slot = self.slot(key);
        if self.slots[slot] != 0 {
            return self.slots[slot] as usize - 1;
        }
        self.keys.push(key);
        self.slots[slot] = self.keys.len() as u32;
        if 4 * self.keys.len() > self.slots.len() {
            self.grow();
        }
        self.keys.len() - 1
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = vec![0; 4 * self.slots.len()];
        for group in (0..self.keys.len()).filter(|&group| Some(group) != self.null) {
            let slot = self.slot(self.keys[group]);
            self.slots[slot] = group as u32 + 1;
        }
    }

    fn null_group(&mut self) -> usize {
        *self.null.get_or_insert_with(|| {
            self.keys.push(Default::default());
            self.keys.len() - 1
        })
    }
}

impl<T: ArrowPrimitiveType<Native: Into<i64>>> GroupValues for Integers<T> {
    fn intern(&mut self, columns: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        let keys = columns[0].as_primitive::<T>();
        let mut last = None;
        groups.clear();
        groups.extend(
            keys.values()
                .iter()
                .enumerate()
                .map(|(row, &key)| match last {
                    _ if keys.is_null(row) => self.null_group(),
                    Some((same, group)) if same == key => group,
                    _ => last.insert((key, self.group(key))).1,
                }),
        );
        Ok(())
    }

    fn size(&self) -> usize {
        size_of_val(&self.slots[..]) + self.keys.capacity() * size_of::<T::Native>()
    }

    fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    fn len(&self) -> usize {
        self.keys.len()
    }

    /// Gives all the keys, whatever is wanted.
    fn emit(&mut self, _: EmitTo) -> Result<Vec<ArrayRef>> {
        let keys = std::mem::take(&mut self.keys);
        let nulls = self
            .null
            .take()
            .map(|null| NullBuffer::from_iter((0..keys.len()).map(|at| at != null)));
        self.slots.fill(0);
        Ok(vec![Arc::new(PrimitiveArray::<T>::new(keys.into(), nulls))])
    }

    fn clear_shrink(&mut self, groups: usize) {
        self.keys.clear();
        self.null = None;
        self.slots.clear();
        self.slots
            .resize((4 * groups).next_power_of_two().max(256), 0);
    }
}
