//! Some documents, and for each token a list of those that have it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, RecordBatch};
use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::datatypes::{ArrowPrimitiveType, UInt32Type, UInt64Type};
use fst::Streamer;
use pennon_format::{Cache, CacheKey, Error, IndexFile, Result, spill, unique_id};
use pennon_scan::Meter;
use pennon_scan::index::read_columns;

use crate::blocks::Codec;
use crate::bm25::Bm25;
use crate::build::Built;
use crate::files::{COUNT, DICTIONARY, LENGTH, POSITION_STARTS, POSITIONS, POSTINGS, ROW_ID};
use crate::places::Places;
use crate::positions::Positions;
use crate::postings::Postings;

/// Posting lists that were made in memory move to a temporary file once they are this large.
const LEAST_SPILLED_BYTES: usize = 4 << 20;

/// A partition's id, and a token's number in it.
#[derive(Hash, PartialEq, Eq)]
struct PostingsKey(u64, u32);

impl CacheKey for PostingsKey {
    type Value = Arc<Postings>;
}

/// Named columns, in a file or in memory.
pub(crate) enum Columns {
    File(IndexFile),
    Memory(RecordBatch),
}

impl Columns {
    fn len(&self) -> u32 {
        match self {
            Self::File(file) => file.rows(),
            Self::Memory(rows) => rows.num_rows() as u32,
        }
    }

    fn malformed(&self, name: &str) -> Error {
        let what = format!("its column {name} is malformed");
        match self {
            Self::File(file) => file.damaged(&what),
            Self::Memory(_) => Error::internal(what),
        }
    }

    fn has(&self, name: &str) -> bool {
        match self {
            Self::File(file) => file.schema().index_of(name).is_ok(),
            Self::Memory(rows) => rows.column_by_name(name).is_some(),
        }
    }

    /// Reads some rows of a column, none of which is NULL.
    fn read(&self, name: &str, first: u32, len: u32, meter: &Meter) -> Result<ArrayRef> {
        let fits = first.checked_add(len).is_some_and(|end| end <= self.len());
        let values = match self {
            _ if !fits => None,
            Self::File(file) => read_columns(file, &[name], first..first + len, meter)?.pop(),
            Self::Memory(rows) => rows
                .column_by_name(name)
                .map(|values| values.slice(first as usize, len as usize)),
        };
        let values = values.filter(|values| values.null_count() == 0);
        values.ok_or_else(|| self.malformed(name))
    }

    fn numbers<T: ArrowPrimitiveType>(
        &self,
        name: &str,
        meter: &Meter,
    ) -> Result<ScalarBuffer<T::Native>> {
        let values = self.read(name, 0, self.len(), meter)?;
        let numbers = values.as_primitive_opt::<T>();
        Ok(numbers
            .ok_or_else(|| self.malformed(name))?
            .values()
            .clone())
    }

    fn bytes(&self, name: &str, row: u32, meter: &Meter) -> Result<Buffer> {
        let values = self.read(name, row, 1, meter)?;
        let values = values.as_binary_opt::<i64>();
        let values = values.ok_or_else(|| self.malformed(name))?;
        let start = values.value_offsets()[0] as usize;
        Ok(values
            .values()
            .slice_with_length(start, values.value(0).len()))
    }

    /// The items of some lists.
    fn lists(&self, name: &str, first: u32, len: u32, meter: &Meter) -> Result<Vec<ArrayRef>> {
        let values = self.read(name, first, len, meter)?;
        let lists = values.as_list_opt::<i32>();
        let lists = lists.ok_or_else(|| self.malformed(name))?;
        Ok(lists.iter().flatten().collect())
    }
}

pub struct Partition {
    /// Unique within this process.
    id: u64,
    /// Each token's number, which is its row in `lists`.
    tokens: fst::Map<ScalarBuffer<u8>>,
    lists: Columns,
    pub(crate) codec: Codec,
    /// How many documents have each token.
    pub(crate) counts: ScalarBuffer<u32>,
    /// How many tokens each document has, and all of them together.
    pub(crate) lengths: ScalarBuffer<u32>,
    pub(crate) total_length: u64,
    pub(crate) bm25: Bm25,
    /// What the index calls each document's row.
    pub(crate) ids: Arc<Places>,
    /// Whether it has positions, in the one layout that Pennon reads.
    pub(crate) has_positions: bool,
    /// What it counts for in the cache.
    bytes: usize,
}

impl Partition {
    pub(crate) fn new(
        [tokens, documents, lists]: [Columns; 3],
        codec: Codec,
        has_positions: bool,
        meter: &Meter,
    ) -> Result<Self> {
        let dictionary = fst::Map::new(tokens.bytes(DICTIONARY, 0, meter)?.into()).ok();
        // A lookup would panic on a dictionary that fails its checksum.
        let dictionary = dictionary.filter(|map| map.as_fst().verify().is_ok());
        let dictionary = dictionary.ok_or_else(|| tokens.malformed(DICTIONARY))?;
        let counts = lists.numbers::<UInt32Type>(COUNT, meter)?;
        let lengths = documents.numbers::<UInt32Type>(LENGTH, meter)?;
        let ids = documents.numbers::<UInt64Type>(ROW_ID, meter)?;
        let ids = Places::new((0..).zip(ids.iter().copied()));
        let total_length = lengths.iter().map(|&length| u64::from(length)).sum();
        Ok(Self {
            id: unique_id(),
            bytes: dictionary.as_fst().size() + 4 * (counts.len() + lengths.len()) + ids.bytes(),
            tokens: dictionary,
            has_positions: has_positions && lists.has(POSITIONS),
            lists,
            codec,
            counts,
            bm25: Bm25::new(lengths.len() as u64, total_length),
            lengths,
            total_length,
            ids: Arc::new(ids),
        })
    }

    pub(crate) fn in_memory(built: Built, meter: &Meter) -> Result<Self> {
        let mut lists = built.lists;
        let mut list_bytes = lists.get_array_memory_size();
        if list_bytes >= LEAST_SPILLED_BYTES {
            lists = spill(std::slice::from_ref(&lists))?.pop().unwrap_or(lists);
            // Counting a part of the file bounds the disk that the cache holds on to.
            list_bytes /= 16;
        }
        let columns = [built.tokens, built.documents, lists].map(Columns::Memory);
        let mut partition = Self::new(columns, built.codec, true, meter)?;
        partition.bytes += list_bytes;
        Ok(partition)
    }

    pub fn bytes(&self) -> usize {
        self.bytes + 1024
    }

    pub(crate) fn documents(&self) -> usize {
        self.lengths.len()
    }

    pub(crate) fn number_of(&self, token: &str) -> Option<u32> {
        self.tokens.get(token).map(|number| number as u32)
    }

    pub(crate) fn cached(&self, token: u32, cache: &Cache) -> Option<Arc<Postings>> {
        cache.get(PostingsKey(self.id, token))
    }

    pub(crate) fn postings(
        &self,
        token: u32,
        cache: &Cache,
        meter: &Meter,
    ) -> Result<Arc<Postings>> {
        cache.get_or_load(PostingsKey(self.id, token), || {
            let blocks = self.lists.lists(POSTINGS, token, 1, meter)?.remove(0);
            let postings = self.check_postings(token, &blocks)?;
            let bytes = postings.bytes();
            Ok((Arc::new(postings), bytes))
        })
    }

    fn check_postings(&self, token: u32, blocks: &ArrayRef) -> Result<Postings> {
        let blocks: Option<&LargeBinaryArray> = blocks.as_binary_opt();
        let postings = blocks.and_then(|blocks| Postings::new(self, token, blocks.clone()).ok());
        postings.ok_or_else(|| self.lists.malformed(POSTINGS))
    }

    pub(crate) fn positions(&self, token: u32, meter: &Meter) -> Result<Positions> {
        let starts = self
            .lists
            .lists(POSITION_STARTS, token, 1, meter)?
            .remove(0);
        let starts = starts.as_primitive_opt::<UInt32Type>();
        let starts = starts.ok_or_else(|| self.lists.malformed(POSITION_STARTS))?;
        let bytes = self.lists.bytes(POSITIONS, token, meter)?;
        Ok(Positions::new(bytes, starts.values().clone()))
    }

    pub(crate) fn for_each_token(&self, mut visit: impl FnMut(&[u8], u64)) {
        let mut tokens = self.tokens.stream();
        while let Some((token, number)) = tokens.next() {
            visit(token, number);
        }
    }

    /// Reads every posting list, past the cache.
    pub(crate) fn for_each_list(
        &self,
        meter: &Meter,
        mut visit: impl FnMut(&Postings) -> Result<()>,
    ) -> Result<()> {
        const STEP: u32 = 1024;
        let tokens = self.lists.len();
        for first in (0..tokens).step_by(STEP as usize) {
            meter.check()?;
            let lists = self
                .lists
                .lists(POSTINGS, first, STEP.min(tokens - first), meter)?;
            for (token, blocks) in (first..).zip(&lists) {
                visit(&self.check_postings(token, blocks)?)?;
            }
        }
        Ok(())
    }
}
