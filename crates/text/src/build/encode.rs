//! Packs a partition's posting lists into the columns that Lance stores.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float32Builder, LargeBinaryBuilder, ListBuilder, RecordBatch, UInt32Builder,
};
use pennon_format::Result;

use crate::blocks::Codec;
use crate::bm25::Bm25;
use crate::files::{COUNT, POSITION_STARTS, POSITIONS, POSTINGS};
use crate::positions;

pub(super) struct Encoder<'a> {
    codec: Codec,
    lengths: &'a [u32],
    bm25: Bm25,
    postings: ListBuilder<LargeBinaryBuilder>,
    best_scores: Float32Builder,
    counts: UInt32Builder,
    positions: Option<(LargeBinaryBuilder, ListBuilder<UInt32Builder>)>,
    /// Room for one token's documents, frequencies and bytes.
    documents: Vec<u32>,
    frequencies: Vec<u32>,
    bytes: Vec<u8>,
}

impl<'a> Encoder<'a> {
    pub(super) fn new(codec: Codec, lengths: &'a [u32], has_positions: bool) -> Self {
        let total_length = lengths.iter().map(|&length| u64::from(length)).sum();
        Self {
            codec,
            lengths,
            bm25: Bm25::new(lengths.len() as u64, total_length),
            postings: ListBuilder::default(),
            best_scores: Float32Builder::new(),
            counts: UInt32Builder::new(),
            positions: has_positions.then(Default::default),
            documents: Vec::new(),
            frequencies: Vec::new(),
            bytes: Vec::new(),
        }
    }

    /// Adds the next token, from the document and the position of each of its occurrences.
    pub(super) fn add(&mut self, occurrences: &[u32], positions: Option<&mut [u32]>) {
        self.documents.clear();
        self.frequencies.clear();
        for repeats in occurrences.chunk_by(|a, b| a == b) {
            self.documents.push(repeats[0]);
            self.frequencies.push(repeats.len() as u32);
        }
        self.add_postings();
        if let Some(positions) = positions {
            self.add_positions(positions);
        }
    }

    fn add_postings(&mut self) {
        // Lance skips by the stored scores, so its own rounding must not exceed them.
        const MARGIN: f32 = 1.0 + 1e-5;
        let weight = self.bm25.weight(self.documents.len() as u64) * MARGIN;
        let score = |(&document, &frequency): (&u32, &u32)| {
            let length = self.lengths[document as usize];
            self.bm25.score(weight, frequency, length)
        };
        let len = self.codec.block_len();
        let mut best_of_all: f32 = 0.0;
        for (documents, frequencies) in self.documents.chunks(len).zip(self.frequencies.chunks(len))
        {
            let best = documents
                .iter()
                .zip(frequencies)
                .map(score)
                .fold(0.0, f32::max);
            best_of_all = best_of_all.max(best);
            self.bytes.clear();
            self.codec
                .encode(documents, frequencies, best, &mut self.bytes);
            self.postings.values().append_value(&self.bytes);
        }
        self.postings.append(true);
        self.best_scores.append_value(best_of_all);
        self.counts.append_value(self.documents.len() as u32);
    }

    fn add_positions(&mut self, positions: &mut [u32]) {
        let Some((streams, starts)) = &mut self.positions else {
            return;
        };
        self.bytes.clear();
        let mut done = 0;
        for frequencies in self.frequencies.chunks(self.codec.block_len()) {
            let first = done;
            for &frequency in frequencies {
                into_gaps(&mut positions[done..][..frequency as usize]);
                done += frequency as usize;
            }
            starts.values().append_value(self.bytes.len() as u32);
            positions::encode(&positions[first..done], &mut self.bytes);
        }
        starts.append(true);
        streams.append_value(&self.bytes);
    }

    pub(super) fn finish(mut self) -> Result<RecordBatch> {
        let mut columns: Vec<(_, ArrayRef)> = vec![
            (POSTINGS, Arc::new(self.postings.finish())),
            ("_max_score", Arc::new(self.best_scores.finish())),
            (COUNT, Arc::new(self.counts.finish())),
        ];
        if let Some((mut streams, mut starts)) = self.positions {
            columns.push((POSITIONS, Arc::new(streams.finish())));
            columns.push((POSITION_STARTS, Arc::new(starts.finish())));
        }
        let columns = columns.into_iter().map(|(name, of)| (name, of, false));
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }
}

fn into_gaps(positions: &mut [u32]) {
    positions.sort_unstable();
    let mut last = 0;
    for position in positions {
        *position -= std::mem::replace(&mut last, *position);
    }
}
