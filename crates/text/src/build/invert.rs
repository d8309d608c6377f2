//! Collects documents' tokens in the order read, and then sorts them by token.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray, RecordBatch, UInt32Array, UInt64Array};
use foldhash::HashMap;
use pennon_format::{Error, Result};

use super::Built;
use super::encode::Encoder;
use crate::Settings;
use crate::analyzer::{Analyzer, Lexer};
use crate::blocks::Codec;
use crate::files::{DICTIONARY, LENGTH, ROW_ID};

/// Roughly what a distinct token takes, beside its text.
const TOKEN_BYTES: usize = 160;

pub(super) struct Inverter {
    codec: Codec,
    lexer: Lexer<u32>,
    /// Each token's number.
    numbers: HashMap<Box<str>, u32>,
    token_bytes: usize,
    /// The token at each place of each document, and its position if those are kept.
    tokens: Vec<u32>,
    positions: Option<Vec<u32>>,
    /// Each document's row, and its count of tokens.
    ids: Vec<u64>,
    lengths: Vec<u32>,
}

impl Inverter {
    pub(super) fn new(analyzer: &Analyzer, settings: &Settings) -> Self {
        let is_wide = settings.block_size as usize == Codec::Wide.block_len();
        Self {
            codec: if is_wide { Codec::Wide } else { Codec::V2 },
            lexer: Lexer::new(analyzer),
            numbers: HashMap::default(),
            token_bytes: 0,
            tokens: Vec::new(),
            positions: settings.with_position.then(Vec::new),
            ids: Vec::new(),
            lengths: Vec::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// Roughly the most memory that it takes, which is while it sorts.
    pub(super) fn bytes(&self) -> usize {
        let numbers = self.tokens.len() + self.positions.as_ref().map_or(0, Vec::len);
        let dictionary = self.numbers.len() * TOKEN_BYTES + 2 * self.token_bytes;
        8 * numbers + 12 * self.ids.len() + dictionary
    }

    /// A text that has no token is no document.
    pub(super) fn add(&mut self, id: u64, text: &str) {
        let before = self.tokens.len();
        let number_of = |token: &str| {
            let known = self.numbers.get(token).copied();
            Some(known.unwrap_or_else(|| {
                let number = self.numbers.len() as u32;
                self.numbers.insert(token.into(), number);
                self.token_bytes += token.len();
                number
            }))
        };
        self.lexer.read(text, number_of, |token, position| {
            self.tokens.push(token);
            if let Some(positions) = &mut self.positions {
                positions.push(position);
            }
        });
        if self.tokens.len() > before {
            self.ids.push(id);
            self.lengths.push((self.tokens.len() - before) as u32);
        }
    }

    pub(super) fn finish(mut self) -> Result<Built> {
        let total_length = self.tokens.len() as u64;
        let (ends, documents, mut positions) = self.sort();
        let mut encoder = Encoder::new(self.codec, &self.lengths, positions.is_some());
        let mut start = 0;
        for end in ends {
            let positions = positions.as_mut().map(|all| &mut all[start..end]);
            encoder.add(&documents[start..end], positions);
            start = end;
        }
        let lists = encoder.finish()?;
        let tokens = self.dictionary()?;
        let documents = RecordBatch::try_from_iter_with_nullable([
            (
                ROW_ID,
                Arc::new(UInt64Array::from(self.ids)) as ArrayRef,
                false,
            ),
            (LENGTH, Arc::new(UInt32Array::from(self.lengths)), false),
        ])?;
        Ok(Built {
            tokens,
            documents,
            lists,
            codec: self.codec,
            total_length,
        })
    }

    /// A counting sort. Gives where each token's occurrences end, and their documents and positions.
    fn sort(&mut self) -> (Vec<usize>, Vec<u32>, Option<Vec<u32>>) {
        let tokens = std::mem::take(&mut self.tokens);
        let mut next = vec![0; self.numbers.len()];
        tokens.iter().for_each(|&token| next[token as usize] += 1);
        let mut start = 0;
        for count in &mut next {
            start += std::mem::replace(count, start);
        }

        let mut documents = vec![0; tokens.len()];
        let mut positions = self
            .positions
            .take()
            .map(|read| (read, vec![0; tokens.len()]));
        let mut at = 0;
        for (document, &length) in (0..).zip(&self.lengths) {
            for _ in 0..length {
                let place = &mut next[tokens[at] as usize];
                documents[*place] = document;
                if let Some((read, sorted)) = &mut positions {
                    sorted[*place] = read[at];
                }
                *place += 1;
                at += 1;
            }
        }
        (next, documents, positions.map(|(_, sorted)| sorted))
    }

    fn dictionary(&self) -> Result<RecordBatch> {
        let entries = self.numbers.iter();
        let mut entries: Vec<_> = entries
            .map(|(of, &at)| (of.as_bytes(), at.into()))
            .collect();
        entries.sort_unstable();
        let map = fst::Map::from_iter(entries).map_err(Error::internal)?;
        let bytes = LargeBinaryArray::from_vec(vec![map.as_fst().as_bytes()]);
        let count = UInt32Array::from(vec![self.numbers.len() as u32]);
        let token_bytes = UInt64Array::from(vec![self.token_bytes as u64]);
        Ok(RecordBatch::try_from_iter_with_nullable([
            (DICTIONARY, Arc::new(bytes) as ArrayRef, false),
            ("_token_next_id", Arc::new(count), false),
            ("_token_total_length", Arc::new(token_bytes), false),
        ])?)
    }
}
