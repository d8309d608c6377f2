//! Asks for the codes that a search is about to read. Each list lies somewhere else in memory, so
//! the processor can't foresee them.

#![allow(unsafe_code)]

use std::slice::Iter;
use std::sync::Arc;

use crate::codes::List;
use crate::nibbles::BLOCK;

/// How many blocks the requests stay ahead of the reading.
const LEAD: usize = 4;

/// A place among some lists, which moves on a block at a time.
pub(crate) struct Ahead<'a> {
    lists: Iter<'a, Option<Arc<List>>>,
    /// What is left of the current list, each with the bytes that one block takes of it.
    left: [(&'a [u8], usize); 2],
}

impl<'a> Ahead<'a> {
    pub(crate) fn new(lists: &'a [Option<Arc<List>>]) -> Self {
        let mut ahead = Self {
            lists: lists.iter(),
            left: Default::default(),
        };
        (0..LEAD).for_each(|_| ahead.advance());
        ahead
    }

    #[inline(always)]
    pub(crate) fn advance(&mut self) {
        if self.left[0].0.is_empty()
            && let Some(list) = self.lists.find_map(Option::as_ref)
        {
            let blocks = list.ids.len().div_ceil(BLOCK).max(1);
            let parts = [&list.codes[..], bytemuck::cast_slice(&list.floats)];
            self.left = parts.map(|bytes| (bytes, bytes.len().div_ceil(blocks)));
        }
        for (left, step) in &mut self.left {
            let (block, rest) = left.split_at(left.len().min(*step));
            block.iter().step_by(64).for_each(prefetch);
            *left = rest;
        }
    }
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn prefetch(byte: &u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction, and it changes nothing.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(byte).cast());
    }
}
