//! The bounds of the blocks of an index's keys, to find the few blocks that a test must read.

use std::ops::Range;

use pennon_format::{ColumnReader, Result, Selection, ZONE_ROWS};

use crate::predicate::Verdict;
use crate::zones::{Zone, measure};
use crate::{Key, Order, Test};

/// This many blocks share one more pair of bounds, which is tried first.
const GROUP: usize = 64;

/// Consecutive keys of an index.
#[derive(Clone)]
pub struct Block {
    pub rows: Range<u32>,
    /// Whether every key of the block passes the test that found it.
    pub passes_whole: bool,
}

pub struct Directory {
    block_rows: u32,
    rows: u32,
    blocks: Vec<Zone>,
    groups: Vec<Zone>,
}

impl Directory {
    fn new(blocks: Vec<Zone>, block_rows: u32, rows: u32) -> Self {
        let group = |blocks: &[Zone]| {
            let mut group = Zone::default();
            blocks.iter().for_each(|block| group.include(block));
            group
        };
        Self {
            block_rows,
            rows,
            groups: blocks.chunks(GROUP).map(group).collect(),
            blocks,
        }
    }

    /// From the first key, the last key and the count of NULLs of each block of sorted keys. NULLs
    /// sort first.
    pub fn of_sorted(
        blocks: impl Iterator<Item = (Option<Key>, Option<Key>, u32)>,
        order: Order,
        block_rows: u32,
        rows: u32,
    ) -> Self {
        let lowest = match order {
            Order::Bytes => Key::Bytes(Box::default()),
            _ => Key::Number(order.limits().0),
        };
        let zone = |(first, last, nulls): (Option<Key>, Option<Key>, u32)| {
            let zone = Zone {
                nulls: u32::from(nulls > 0 || first.is_none()),
                bounds: last.map(|last| [first.unwrap_or_else(|| lowest.clone()), last]),
                ..Zone::default()
            };
            zone.shorten()
        };
        Self::new(blocks.map(zone).collect(), block_rows, rows)
    }

    /// By reading a whole column of keys, in any order.
    pub fn of_keys(keys: &mut ColumnReader, order: Order, rows: u32) -> Result<Self> {
        let zone = |zone| Ok(measure(keys, order, &Selection::whole(zone, rows))?.shorten());
        let blocks = (0..rows.div_ceil(ZONE_ROWS as u32)).map(zone);
        Ok(Self::new(
            blocks.collect::<Result<_>>()?,
            ZONE_ROWS as u32,
            rows,
        ))
    }

    /// The blocks that may hold a key which passes, in order.
    pub fn find(&self, test: &Test) -> Vec<Block> {
        let mut found = Vec::new();
        for (group, bounds) in self.groups.iter().enumerate() {
            if test.verdict(bounds) == Verdict::None {
                continue;
            }
            for number in group * GROUP..self.blocks.len().min((group + 1) * GROUP) {
                let verdict = test.verdict(&self.blocks[number]);
                let start = number as u32 * self.block_rows;
                found.extend((verdict != Verdict::None).then(|| Block {
                    rows: start..start.saturating_add(self.block_rows).min(self.rows),
                    passes_whole: verdict == Verdict::All,
                }));
            }
        }
        found
    }

    /// Whether a search would look for a key in the block that holds a row.
    pub fn admits(&self, row: u32, key: Option<&Key>) -> bool {
        let block = self.blocks.get((row / self.block_rows) as usize);
        block.is_some_and(|block| match (key, &block.bounds) {
            (None, _) => block.nulls > 0,
            (Some(key), Some([least, greatest])) => least <= key && key <= greatest,
            (Some(_), None) => false,
        })
    }

    pub fn heap_bytes(&self) -> usize {
        let keys = self
            .blocks
            .iter()
            .flat_map(|block| block.bounds.iter().flatten());
        size_of_val(&self.blocks[..]) + keys.map(|key| key.bytes().len()).sum::<usize>()
    }
}
