//! Where a token stands in each of its documents.
//!
//! Each block of the posting list has a run of gaps, which start from zero in each document. They
//! are packed 128 at a time, and the rest are varints.

use arrow::buffer::{Buffer, ScalarBuffer};
use pennon_format::{Cursor, Error, Result};

use crate::blocks::{pack, read_varint, unpack, write_varint};
use crate::postings::Place;

const GROUP: usize = 128;

pub(crate) fn encode(gaps: &[u32], out: &mut Vec<u8>) {
    let (groups, rest) = gaps.as_chunks::<GROUP>();
    groups.iter().for_each(|group| pack(group, out));
    rest.iter().for_each(|&gap| write_varint(gap, out));
}

pub(crate) struct Positions {
    bytes: Buffer,
    /// Where each block starts.
    starts: ScalarBuffer<u32>,
    /// The block that `gaps` holds.
    block: Option<usize>,
    gaps: Vec<u32>,
}

impl Positions {
    pub(crate) fn new(bytes: Buffer, starts: ScalarBuffer<u32>) -> Self {
        Self {
            bytes,
            starts,
            block: None,
            gaps: Vec::new(),
        }
    }

    /// Replaces `positions` with those in the document at a place in the token's posting list.
    pub(crate) fn read(&mut self, place: Place, positions: &mut Vec<u32>) -> Result<()> {
        let count = |frequencies: &[u32]| frequencies.iter().map(|&of| of as usize).sum();
        if self.block != Some(place.block) {
            self.block = None;
            self.decode(place.block, count(place.frequencies))?;
            self.block = Some(place.block);
        }
        let first = count(&place.frequencies[..place.at]);
        let gaps = &self.gaps[first..][..place.frequencies[place.at] as usize];
        let mut position: u32 = 0;
        positions.clear();
        for &gap in gaps {
            position = position.saturating_add(gap);
            positions.push(position);
        }
        Ok(())
    }

    fn decode(&mut self, block: usize, count: usize) -> Result<()> {
        let start = self.starts.get(block);
        let start = start.ok_or_else(|| Error::damaged("a token lacks some of its positions"))?;
        let bytes = &mut Cursor::at(&self.bytes, *start as usize);
        let mut group = [0; GROUP];
        self.gaps.clear();
        for _ in 0..count / GROUP {
            unpack(bytes, &mut group)?;
            self.gaps.extend(group);
        }
        for _ in 0..count % GROUP {
            self.gaps.push(read_varint(bytes)?);
        }
        Ok(())
    }
}
