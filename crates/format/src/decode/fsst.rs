//! FSST: each byte of a string is the code of a symbol of up to eight bytes.

use super::{Scratch, Wanted};
use crate::{Cursor, Error, Result, Selection, Strings, Word};

/// The escape code: the byte after it is a literal.
pub(super) const ESCAPE: u8 = 255;
const MAGIC: &[u8] = b"TSSF";
/// A word fits at any offset that a byte can count, so a group's stores need no check.
const GROUP_ROOM: usize = 256 + 8;

#[derive(Debug)]
pub(super) struct Symbols {
    pub(super) words: [[u8; 8]; 256],
    /// Zero for a code that has no symbol.
    pub(super) lengths: [u8; 256],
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
            words: [[0; 8]; 256],
            lengths: [0; 256],
        });
        symbols.words[..count].copy_from_slice(u64::view(cursor.take(count * 8)?));
        symbols.lengths[..count].copy_from_slice(cursor.take(count)?);
        if symbols.lengths.iter().any(|&length| length > 8) {
            return Err(Error::damaged("an FSST symbol is longer than 8 bytes"));
        }
        Ok(Some(symbols))
    }

    /// Decodes one string into `out` from `end` on, and returns the new end.
    pub(super) fn append(&self, codes: &[u8], out: &mut Scratch, end: usize) -> usize {
        self.decode(codes, out.room(end + room_for(codes)), end, |_, _| {})
    }

    /// Decodes `codes` into `out[end..]` and returns the new end. Calls `mark` with each code's
    /// index and the position in `out` where its text starts.
    #[inline(always)]
    fn decode(
        &self,
        codes: &[u8],
        out: &mut [u8],
        mut end: usize,
        mut mark: impl FnMut(usize, usize),
    ) -> usize {
        let mut index = 0;
        while index < codes.len() {
            // Eight codes with no escape among them need no branch.
            if let Some(&group) = codes[index..].first_chunk::<8>()
                && !has_escape(u64::from_le_bytes(group))
                && let Some(room) = out[end..].first_chunk_mut::<GROUP_ROOM>()
            {
                // With the lengths read first, no load waits for a store.
                let lengths = group.map(|code| self.lengths[usize::from(code)]);
                let mut filled = 0_u8;
                for step in 0..8 {
                    let word = &self.words[usize::from(group[step])];
                    mark(index + step, end + usize::from(filled));
                    room[usize::from(filled)..][..8].copy_from_slice(word);
                    filled += lengths[step];
                }
                index += 8;
                end += usize::from(filled);
                continue;
            }
            for _ in 0..8 {
                let Some(&code) = codes.get(index) else { break };
                mark(index, end);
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
}

/// The most bytes that decoding writes to.
fn room_for(codes: &[u8]) -> usize {
    codes.len() * 8 + GROUP_ROOM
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
            end = symbols.decode(codes, out, 0, |index, start| starts[index] = start as u32);
            starts[codes.len()] = end as u32;
            self.offsets.extend(
                coded
                    .offsets
                    .iter()
                    .map(|offset| starts[(offset - coded.offsets[0]) as usize]),
            );
            // A damaged offset can point just after an escape, where no text starts.
            super::codec::check_offsets(&self.offsets, end)?;
        } else {
            selection.for_each(at, count, |index| {
                self.offsets.resize(index + 1, end as u32);
                end = symbols.decode(coded.get(index), out, end, |_, _| {});
            });
            self.offsets.resize(count + 1, end as u32);
        }
        Ok(Strings {
            offsets: &self.offsets,
            bytes: &out[..end],
        })
    }
}
