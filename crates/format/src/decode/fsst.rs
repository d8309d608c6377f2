//! FSST: each byte of a string is the code of a symbol of up to eight bytes.

use super::{Scratch, Wanted};
use crate::{Cursor, Error, Result, Selection, Strings, Word};

/// The escape code: the byte after it is a literal.
pub(super) const ESCAPE: u8 = 255;
const MAGIC: &[u8] = b"TSSF";
/// Added to a byte that follows an escape, which then stands for itself.
const LITERAL: u16 = 256;
const ENTRIES: usize = 2 * LITERAL as usize;

/// An entry for each code, and then for each literal.
#[derive(Debug)]
pub(super) struct Symbols {
    pub(super) words: [[u8; 8]; ENTRIES],
    /// Zero for a code that has no symbol.
    pub(super) lengths: [u8; ENTRIES],
}

impl Symbols {
    /// Parses a symbol table. `None` if the writer stored the strings uncompressed.
    pub(super) fn parse(table: &[u8]) -> Result<Option<Box<Self>>> {
        let mut cursor = Cursor::new(table);
        let header = cursor.take(4)?;
        let count = usize::from(header[0]);
        let enabled = header[3] & 1 == 1;
        if cursor.take(4)? != MAGIC {
            return Err(Error::damaged("an FSST table has no magic number"));
        }
        if !enabled {
            return Ok(None);
        }
        let mut symbols = Box::new(Self {
            words: [[0; 8]; ENTRIES],
            lengths: [0; ENTRIES],
        });
        symbols.words[..count].copy_from_slice(u64::view(cursor.take(count * 8)?));
        symbols.lengths[..count].copy_from_slice(cursor.take(count)?);
        if symbols.lengths.iter().any(|&length| length > 8) {
            return Err(Error::damaged("an FSST symbol is longer than 8 bytes"));
        }
        for byte in 0..=u8::MAX {
            let entry = usize::from(LITERAL) + usize::from(byte);
            (symbols.words[entry][0], symbols.lengths[entry]) = (byte, 1);
        }
        Ok(Some(symbols))
    }

    /// Decodes one string into `out` from `end` on, and returns the new end.
    pub(super) fn append(&self, codes: &[u8], out: &mut Scratch, end: usize) -> usize {
        self.decode(codes, out.room(end + room_for(codes)), end)
    }

    /// Decodes `codes` into `out[end..]` and returns the new end.
    #[inline]
    fn decode(&self, codes: &[u8], out: &mut [u8], mut end: usize) -> usize {
        let mut index = 0;
        while index < codes.len() {
            // Eight codes with no escape among them need no branch.
            if let Some(group) = codes[index..].first_chunk::<8>()
                && !has_escape(u64::from_le_bytes(*group))
                && let Some(room) = out[end..].first_chunk_mut::<72>()
            {
                let mut filled = 0;
                for &code in group {
                    room[filled % 64..][..8].copy_from_slice(&self.words[usize::from(code)]);
                    filled += usize::from(self.lengths[usize::from(code)]);
                }
                index += 8;
                end += filled;
                continue;
            }
            for _ in 0..8 {
                let Some(&code) = codes.get(index) else { break };
                if code == ESCAPE {
                    out[end] = codes.get(index + 1).copied().unwrap_or_default();
                    index += 2;
                    end += 1;
                    break;
                }
                out[end..end + 8].copy_from_slice(&self.words[usize::from(code)]);
                index += 1;
                end += usize::from(self.lengths[usize::from(code)]);
            }
        }
        end
    }

    /// Decodes the entries of many strings, and returns the end. `starts` gets where each one's text
    /// starts. With those known first, no store has to wait for another.
    #[inline(never)]
    fn decode_all(&self, entries: &[u16], starts: &mut [u32], out: &mut [u8]) -> usize {
        let mut end = 0;
        for (&entry, start) in entries.iter().zip(starts.iter_mut()) {
            *start = end;
            end += u32::from(self.lengths[usize::from(entry) % ENTRIES]);
        }
        for (&entry, &start) in entries.iter().zip(starts.iter()) {
            let start = start as usize;
            out[start..start + 8].copy_from_slice(&self.words[usize::from(entry) % ENTRIES]);
        }
        end as usize
    }
}

/// The most bytes that decoding writes to.
fn room_for(codes: &[u8]) -> usize {
    codes.len() * 8 + 72
}

/// Replaces `entries` with that of each code or literal.
#[inline(never)]
fn find_entries(codes: &[u8], entries: &mut Vec<u16>) {
    let entry = |is_literal: bool, byte: u8| u16::from(is_literal) * LITERAL + u16::from(byte);
    let pairs = codes.iter().zip(codes.get(1..).unwrap_or_default());
    entries.clear();
    entries.extend(codes.first().map(|&code| entry(false, code)));
    entries.extend(pairs.map(|(&before, &byte)| entry(before == ESCAPE, byte)));

    // That took every such byte for an escape, but outside text it may be a literal itself.
    let escaped = entry(true, ESCAPE);
    if entries
        .iter()
        .fold(false, |any, &entry| any | (entry == escaped))
    {
        for at in 1..codes.len() {
            entries[at] = entry(entries[at - 1] == u16::from(ESCAPE), codes[at]);
        }
    }
}

/// Whether any of the eight bytes is [`ESCAPE`].
fn has_escape(codes: u64) -> bool {
    (!codes).wrapping_sub(0x0101_0101_0101_0101) & codes & 0x8080_8080_8080_8080 != 0
}

/// The decoded strings of one piece.
#[derive(Default)]
pub(super) struct Expanded {
    bytes: Scratch,
    offsets: Vec<u32>,
    entries: Vec<u16>,
    /// For each code, the `u32` position in `bytes` where its text starts.
    starts: Scratch,
}

impl Expanded {
    /// Decodes at least the wanted strings. The others may come out empty.
    pub(super) fn decode(
        &mut self,
        symbols: &Symbols,
        coded: Strings,
        wanted: Wanted,
    ) -> Result<Strings<'_>> {
        let Wanted { selection, at, .. } = wanted;
        let sifted: Option<Selection> = wanted
            .affixes
            .and_then(|affixes| affixes.sift(symbols, coded, selection, at));
        let selection = sifted.as_ref().unwrap_or(selection);
        let count = coded.count();
        let codes = coded.joined(0..count);
        if codes.len() > u32::MAX as usize / 8 {
            return Err(Error::damaged("an FSST chunk is too large"));
        }
        let out = self.bytes.room(room_for(codes));
        self.offsets.clear();
        let mut end = 0;
        if selection.count_in(at, count) * 3 > count {
            // One pass over all the codes: a loop for each string would mispredict at every
            // string's end.
            let starts: &mut [u32] =
                bytemuck::cast_slice_mut(self.starts.room((codes.len() + 1) * 4));
            find_entries(codes, &mut self.entries);
            end = symbols.decode_all(&self.entries, starts, out);
            starts[codes.len()] = end as u32;
            self.offsets.extend(
                coded
                    .offsets
                    .iter()
                    .map(|offset| starts[(offset - coded.offsets[0]) as usize]),
            );
        } else {
            selection.for_each(at, count, |index| {
                self.offsets.resize(index + 1, end as u32);
                end = symbols.decode(coded.get(index), out, end);
            });
            self.offsets.resize(count + 1, end as u32);
        }
        Ok(Strings {
            offsets: &self.offsets,
            bytes: &out[..end],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escaped_escape_escapes_nothing() {
        let mut entries = Vec::new();
        find_entries(
            &[1, ESCAPE, ESCAPE, 2, ESCAPE, ESCAPE, ESCAPE, 3],
            &mut entries,
        );
        assert_eq!(entries, [1, 255, 511, 2, 255, 511, 255, 259]);
    }
}
