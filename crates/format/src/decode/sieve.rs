//! Rules out FSST strings by their first and last few codes, so that they need not be decoded.

use super::fsst::{ESCAPE, Symbols};
use crate::{Selection, Strings, for_each_bit, low_bits};

const PADDING: [u8; 8] = [0; 8];

/// A prefix and a suffix. A test that gives all strings without them the answer that it gives the
/// empty string can let a decoder hand those over as empty.
#[derive(Debug)]
pub struct Affixes {
    /// Followed by padding, so that a word can be read at any of its bytes.
    prefix: Vec<u8>,
    /// Preceded by padding.
    suffix: Vec<u8>,
}

fn word_at(bytes: &[u8], start: usize) -> u64 {
    u64::from_le_bytes(*bytes[start..].first_chunk().unwrap_or(&PADDING))
}

impl Affixes {
    /// `None` if both are empty, and so rule nothing out.
    pub fn new(prefix: &[u8], suffix: &[u8]) -> Option<Self> {
        (!prefix.is_empty() || !suffix.is_empty()).then(|| Self {
            prefix: [prefix, &PADDING].concat(),
            suffix: [&PADDING, suffix].concat(),
        })
    }

    /// The selected strings that may have the affixes. `None` if the first few suggest that most
    /// do, since decoding them all is then quicker.
    pub(super) fn sift(
        &self,
        symbols: &Symbols,
        coded: Strings,
        selection: &Selection,
        at: usize,
    ) -> Option<Selection> {
        let mut sifted = selection.clone();
        for offset in (0..coded.count()).step_by(64) {
            let mut lacking = 0;
            let selected = selection.window(at + offset, coded.count() - offset);
            for_each_bit(selected, |bit| {
                lacking |= u64::from(!self.may_have(symbols, coded.get(offset + bit))) << bit;
            });
            if offset == 0 && (selected & !lacking).count_ones() > 32 {
                return None;
            }
            sifted.clear_window(at + offset, lacking);
        }
        Some(sifted)
    }

    /// False only if the coded string lacks one of the affixes.
    #[inline]
    pub(super) fn may_have(&self, symbols: &Symbols, codes: &[u8]) -> bool {
        self.may_end(symbols, codes) && self.may_start(symbols, codes)
    }

    #[inline]
    fn may_start(&self, symbols: &Symbols, codes: &[u8]) -> bool {
        let len = self.prefix.len() - PADDING.len();
        let mut matched = 0;
        for &code in codes {
            if matched >= len || code == ESCAPE {
                return true;
            }
            let symbol = u64::from_le_bytes(symbols.words[usize::from(code)]);
            let symbol_len = usize::from(symbols.lengths[usize::from(code)]);
            let compared = low_bits(8 * symbol_len.min(len - matched));
            if (symbol ^ word_at(&self.prefix, matched)) & compared != 0 {
                return false;
            }
            matched += symbol_len;
        }
        matched >= len
    }

    #[inline]
    fn may_end(&self, symbols: &Symbols, mut codes: &[u8]) -> bool {
        let mut unmatched = self.suffix.len() - PADDING.len();
        while let [earlier @ .., code] = codes
            && unmatched > 0
        {
            let symbol_len = usize::from(symbols.lengths[usize::from(*code)]);
            // Read backwards, a byte after an escape may be a literal or a code.
            if symbol_len == 0 || earlier.last() == Some(&ESCAPE) {
                return true;
            }
            let symbol = u64::from_le_bytes(symbols.words[usize::from(*code)]);
            let difference = symbol << (64 - 8 * symbol_len) ^ word_at(&self.suffix, unmatched);
            let compared = symbol_len.min(unmatched);
            if difference >> (64 - 8 * compared) != 0 {
                return false;
            }
            unmatched -= compared;
            codes = earlier;
        }
        unmatched == 0
    }
}
