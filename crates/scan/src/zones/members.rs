//! Bloom filters of the zones that lookups keep reading in vain, because their bounds are wide.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::quality::FixedState;
use pennon_format::{Cache, Column, ColumnReader, Fragment, Result, Selection, ZONE_ROWS};

use super::{FileId, file_id};
use crate::{Key, Order};

/// Making a filter costs a few reads of its zone, so a zone must first waste as many.
const MISSES_BEFORE_LEARNING: u8 = 2;
/// With two bytes a row, about one zone in 800 is still read in vain.
const BLOCKS: usize = ZONE_ROWS * 2 / size_of::<Block>();

static MEMBERS: LazyLock<Cache<(FileId, u32), Arc<Members>>> = LazyLock::new(|| Cache::new(128));

/// A value sets one bit in each word of one block, so a test touches one cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Block([u32; 8]);

/// Which bits stand for a value.
#[derive(Clone, Copy)]
pub(crate) struct Print(u64);

impl Print {
    pub(crate) fn of(key: &Key) -> Self {
        match key {
            Key::Number(number) => Self(FixedState::default().hash_one(number)),
            Key::Bytes(bytes) => Self(FixedState::default().hash_one(&**bytes)),
        }
    }

    #[inline(always)]
    fn of_stored(order: Order, stored: &[u8]) -> Self {
        match order {
            Order::Bytes => Self(FixedState::default().hash_one(stored)),
            _ => Self::of(&Key::Number(order.number(stored))),
        }
    }

    #[inline(always)]
    fn block(self) -> usize {
        (self.0 >> 40) as usize % BLOCKS
    }

    #[inline(always)]
    fn bits(self) -> [u32; 8] {
        std::array::from_fn(|word| 1 << (self.0 >> (5 * word) & 31))
    }
}

#[derive(Default)]
struct Slot {
    misses: AtomicU8,
    filter: OnceLock<Box<[Block; BLOCKS]>>,
}

/// Which values the zones of one column of one source may hold, in dead rows too.
pub(crate) struct Members(Box<[Slot]>);

impl Members {
    pub(crate) fn unknown(rows: u32) -> Arc<Self> {
        Arc::new(Self(
            (0..rows.div_ceil(ZONE_ROWS as u32))
                .map(|_| Slot::default())
                .collect(),
        ))
    }

    /// It weighs what it may grow to. An entry that the cache drops forgets its misses, so none is made over and over.
    pub(crate) fn of_fragment(fragment: &Fragment, column: &Column) -> Option<Arc<Self>> {
        let (file, position) = fragment.locate(column)?;
        let load = || {
            let members = Self::unknown(fragment.rows());
            let bytes = members.0.len() * (size_of::<Slot>() + size_of::<[Block; BLOCKS]>());
            Ok((members, bytes))
        };
        MEMBERS
            .get_or_load(&(file_id(fragment, file), position), load)
            .ok()
    }

    /// Whether the zone is known to hold none of the values.
    pub(crate) fn lacks(&self, zone: u32, sought: &[Print]) -> bool {
        let Some(filter) = self.0.get(zone as usize).and_then(|slot| slot.filter.get()) else {
            return false;
        };
        let lacks = |print: &Print| {
            filter[print.block()]
                .0
                .iter()
                .zip(print.bits())
                .any(|(word, bit)| word & bit == 0)
        };
        sought.iter().all(lacks)
    }

    /// Notes that a lookup found nothing in a zone, of which `whole` is every row.
    pub(crate) fn note_miss(
        &self,
        reader: &mut ColumnReader,
        order: Order,
        whole: &Selection,
    ) -> Result<()> {
        let Some(slot) = self
            .0
            .get(whole.zone() as usize)
            .filter(|slot| slot.filter.get().is_none())
        else {
            return Ok(());
        };
        if slot.misses.fetch_add(1, Relaxed) < MISSES_BEFORE_LEARNING {
            return Ok(());
        }
        let mut filter = Box::new([Block::default(); BLOCKS]);
        reader.visit(whole, &mut |piece| {
            for print in (0..piece.len)
                .filter_map(|row| piece.get(row))
                .map(|stored| Print::of_stored(order, stored))
            {
                filter[print.block()]
                    .0
                    .iter_mut()
                    .zip(print.bits())
                    .for_each(|(word, bit)| *word |= bit);
            }
            Ok(())
        })?;
        slot.filter.get_or_init(|| filter);
        Ok(())
    }
}
