//! One token's documents in one partition, and a cursor over them.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use arrow::array::{Array, LargeBinaryArray};
use pennon_format::{Error, Result};

use crate::Partition;
use crate::bits::Bits;
use crate::blocks::{Codec, MOST_DOCUMENTS};

/// What is known of a block without decoding it.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub(crate) last: u32,
    /// The least cost among its documents, under the partition's own statistics. It is computed
    /// here, since a stored maximum can't be checked without doing as much.
    pub(crate) least_cost: f32,
}

/// A posting list, still packed, that is known to decode.
pub(crate) struct Postings {
    /// The token's number in its partition.
    pub(crate) token: u32,
    pub(crate) count: u32,
    pub(crate) blocks: Vec<Block>,
    packed: LargeBinaryArray,
    codec: Codec,
    /// The id of the last set of live documents, and how many of these were in it.
    live: Mutex<Option<(u64, u32)>>,
}

impl Postings {
    pub(crate) fn new(partition: &Partition, token: u32, packed: LargeBinaryArray) -> Result<Self> {
        let malformed = || Error::damaged("a posting list does not fit its partition");
        let count = *partition.counts.get(token as usize).ok_or_else(malformed)?;
        let codec = partition.codec;
        if packed.len() != (count as usize).div_ceil(codec.block_len()) {
            return Err(malformed());
        }
        let mut postings = Self {
            token,
            count,
            blocks: Vec::with_capacity(packed.len()),
            packed,
            codec,
            live: Mutex::default(),
        };
        let lengths = &partition.lengths;
        let mut decoded = Decoded::default();
        let mut last = None;
        for block in 0..postings.packed.len() {
            postings.decode(block, &mut decoded)?;
            let mut least_cost = f32::INFINITY;
            for (&document, &frequency) in decoded.documents().iter().zip(&decoded.frequencies) {
                let length = *lengths.get(document as usize).ok_or_else(malformed)?;
                if last.replace(document) >= Some(document) || frequency == 0 {
                    return Err(malformed());
                }
                least_cost = least_cost.min(partition.bm25.cost(frequency, length));
            }
            let last = last.unwrap_or_default();
            postings.blocks.push(Block { last, least_cost });
        }
        Ok(postings)
    }

    pub(crate) fn bytes(&self) -> usize {
        let offsets = self.packed.value_offsets();
        let packed = offsets[offsets.len() - 1] - offsets[0];
        packed as usize + size_of_val(offsets) + size_of_val(&self.blocks[..]) + 256
    }

    fn decode(&self, block: usize, into: &mut Decoded) -> Result<()> {
        let most = self.codec.block_len();
        into.len = most.min(self.count as usize - block * most);
        self.codec.decode(
            self.packed.value(block),
            &mut into.documents[..into.len],
            &mut into.frequencies[..into.len],
        )
    }

    /// Calls `visit` with each document and its frequency.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(u32, u32)) {
        let mut cursor = Cursor::new(self);
        while !cursor.is_done() {
            let (documents, frequencies) = cursor.take(0..u32::MAX);
            let pairs = documents.iter().zip(frequencies);
            pairs.for_each(|(&document, &frequency)| visit(document, frequency));
        }
    }

    /// How many of the documents are in a set that has some id.
    pub(crate) fn count_in(&self, id: u64, live: &Bits) -> u32 {
        let mut known = self.live.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, count)) = known.filter(|&(of, _)| of == id) {
            return count;
        }
        let mut count = 0;
        self.for_each(|document, _| count += u32::from(live.contains(document)));
        *known = Some((id, count));
        count
    }
}

struct Decoded {
    len: usize,
    documents: [u32; MOST_DOCUMENTS],
    frequencies: [u32; MOST_DOCUMENTS],
}

impl Default for Decoded {
    fn default() -> Self {
        Self {
            len: 0,
            documents: [0; MOST_DOCUMENTS],
            frequencies: [0; MOST_DOCUMENTS],
        }
    }
}

impl Decoded {
    fn documents(&self) -> &[u32] {
        &self.documents[..self.len]
    }
}

/// Where a cursor stands, and the frequencies of that block.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) block: usize,
    pub(crate) at: usize,
    pub(crate) frequencies: &'a [u32],
}

/// Moves forward through a posting list, and decodes only the blocks that it stops in.
pub(crate) struct Cursor<'a> {
    postings: &'a Postings,
    block: usize,
    /// The place in `decoded`, if that holds the current block.
    at: Option<usize>,
    decoded: Box<Decoded>,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(postings: &'a Postings) -> Self {
        Self {
            postings,
            block: 0,
            at: None,
            decoded: Box::default(),
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.block == self.postings.blocks.len()
    }

    /// The current block and those after it.
    pub(crate) fn blocks(&self) -> &'a [Block] {
        &self.postings.blocks[self.block..]
    }

    pub(crate) fn skip_block(&mut self) {
        self.block += 1;
        self.at = None;
    }

    /// Skips the blocks that end before a document.
    #[inline]
    pub(crate) fn skip_to(&mut self, document: u32) {
        while self.blocks().first().is_some_and(|of| of.last < document) {
            self.skip_block();
        }
    }

    /// No document before this one is left.
    pub(crate) fn least_left(&self) -> u32 {
        match self.at {
            Some(at) => self.decoded.documents[at],
            None if self.is_done() => u32::MAX,
            None => 0,
        }
    }

    /// Decodes the current block, and finds the first of its documents from `document` on.
    #[inline]
    fn find(&mut self, document: u32) -> usize {
        let mut at = self.at.unwrap_or_else(|| {
            let decoded = self.postings.decode(self.block, &mut self.decoded);
            debug_assert!(decoded.is_ok(), "every block has decoded before");
            0
        });
        let documents = self.decoded.documents();
        if documents[at] < document {
            at += documents[at..].partition_point(|&other| other < document);
        }
        at
    }

    /// Moves to the first document from `document` on, and gives it with its frequency.
    #[inline]
    pub(crate) fn seek(&mut self, document: u32) -> Option<(u32, u32)> {
        self.skip_to(document);
        if self.is_done() {
            return None;
        }
        let at = self.find(document);
        self.at = Some(at);
        Some((self.decoded.documents[at], self.decoded.frequencies[at]))
    }

    /// Gives the documents of the current block that are in a range, with their frequencies, and
    /// moves past them. The cursor must not be done.
    #[inline]
    pub(crate) fn take(&mut self, range: Range<u32>) -> (&[u32], &[u32]) {
        let first = self.find(range.start);
        let mut end = self.decoded.len;
        if self.blocks()[0].last < range.end {
            self.skip_block();
        } else {
            end = first + self.decoded.documents()[first..].partition_point(|&of| of < range.end);
            self.at = Some(end);
        }
        let decoded = &self.decoded;
        (
            &decoded.documents[first..end],
            &decoded.frequencies[first..end],
        )
    }

    /// The place that [`Self::seek`] has found.
    pub(crate) fn place(&self) -> Place<'_> {
        Place {
            block: self.block,
            at: self.at.unwrap_or_default(),
            frequencies: &self.decoded.frequencies[..self.decoded.len],
        }
    }
}
