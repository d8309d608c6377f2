//! Decodes one chunk of a mini-block page: a few thousand values, which stay in the processor's
//! cache.

use std::ops::Range;

use multiversion::multiversion;

use super::codec::{Codec, read_offsets};
use super::fsst::Expanded;
use super::layout::Encoding;
use super::{Chunks, Scratch};
use crate::{Cursor, Error, Piece, Plain, Result, Selection, Strings, Values};

/// The decoded buffers of the most recent chunk, kept because a chunk may span two zones.
#[derive(Default)]
pub(crate) struct Chunk {
    /// The file offset of the chunk that the buffers hold.
    loaded: Option<u64>,
    /// Definition levels, as `u16`: nonzero means NULL.
    levels: Scratch,
    /// Fixed-width values, or dictionary codes as `u32`.
    fixed: Scratch,
    /// Dictionary codes of 1 or 2 bytes, before they are widened into `fixed`.
    narrow_codes: Scratch,
    offsets: Vec<u32>,
    /// Where the strings are in the stored chunk, unless they are `inflated`.
    body: Range<usize>,
    inflated: Option<Vec<u8>>,
    expanded: Expanded,
}

impl Chunk {
    /// Decodes `rows` of the chunk whose stored bytes are `data`. Returns them as the piece at
    /// position `at` of the selection's zone.
    #[inline]
    pub(crate) fn piece<'a>(
        &'a mut self,
        (page, chunk): (&'a Chunks, usize),
        data: &'a [u8],
        rows: Range<usize>,
        (selection, at): (&Selection, usize),
    ) -> Result<Piece<'a>> {
        let layout = &page.layout;
        let count = page.rows(chunk).len();
        let len = rows.len();
        if let (None, Encoding::Fixed(Codec::Flat { width }), None, 1) = (
            &layout.levels,
            &layout.values,
            &page.dictionary,
            layout.buffers,
        ) {
            // Plain values are used in place. Skip the 8-byte header: it holds nothing new, and
            // reading it would cost a sparse selection one more cache miss.
            let values = Plain::Fixed {
                width: *width,
                bytes: Cursor::at(data, 8).take(count * width)?,
            };
            return Ok(Piece {
                at,
                len,
                nulls: None,
                values: Values::Plain(values.slice(rows)),
            });
        }
        let place = page.bytes(chunk..chunk + 1).start;
        if self.loaded.take() != Some(place) {
            self.load(page, data, count)?;
        }
        self.loaded = Some(place);

        let nulls = layout
            .levels
            .as_ref()
            .map(|_| &self.levels.get(count)[rows.clone()]);
        let values = match (&layout.values, &page.dictionary) {
            (_, Some(dictionary)) => Values::Coded {
                dictionary,
                codes: &self.fixed.get(count)[rows],
            },
            (Encoding::Fixed(codec), None) => {
                let width = codec.width();
                Values::Plain(
                    Plain::Fixed {
                        width,
                        bytes: self.fixed.get(count * width),
                    }
                    .slice(rows),
                )
            }
            (Encoding::Strings { symbols, .. }, None) => {
                let bytes = self
                    .inflated
                    .as_deref()
                    .unwrap_or_else(|| &data[self.body.clone()]);
                let stored = Strings {
                    offsets: &self.offsets,
                    bytes,
                }
                .slice(rows);
                Values::Plain(Plain::Strings(match symbols {
                    Some(symbols) => self.expanded.decode(symbols, stored, selection, at)?,
                    None => stored,
                }))
            }
        };
        Ok(Piece {
            at,
            len,
            nulls,
            values,
        })
    }

    /// Decodes a stored chunk: a header of sizes, the definition levels if any, and one or two
    /// value buffers, each aligned to 8 bytes.
    fn load(&mut self, page: &Chunks, data: &[u8], count: usize) -> Result<()> {
        let layout = &page.layout;
        let mut cursor = Cursor::new(data);
        let level_count = cursor.uint(2)?;
        let level_bytes = if layout.levels.is_some() {
            cursor.uint(2)?
        } else {
            0
        };
        let first_bytes = cursor.uint(layout.size_width)?;
        let second_bytes = if layout.buffers == 2 {
            Some(cursor.uint(layout.size_width)?)
        } else {
            None
        };
        cursor.align(8);
        if let Some(codec) = &layout.levels {
            if level_count != count {
                return Err(Error::damaged(format!(
                    "a chunk has {level_count} levels for {count} values"
                )));
            }
            codec.decode(cursor.take(level_bytes)?, None, count, &mut self.levels)?;
            cursor.align(8);
        }
        self.body = cursor.position()..cursor.position() + first_bytes;
        let first = cursor.take(first_bytes)?;
        cursor.align(8);
        let second = second_bytes.map(|len| cursor.take(len)).transpose()?;

        match (&layout.values, &page.dictionary) {
            (Encoding::Fixed(codec), None) => codec.decode(first, second, count, &mut self.fixed),
            (Encoding::Fixed(codec), Some(dictionary)) => {
                self.load_codes(codec, first, second, count)?;
                let nulls = layout.levels.as_ref().map(|_| self.levels.get(count));
                check_codes(
                    bytemuck::cast_slice_mut(self.fixed.room(count * 4)),
                    nulls,
                    dictionary.values().count(),
                )
            }
            (
                Encoding::Strings {
                    scheme,
                    offset_width,
                    ..
                },
                _,
            ) => {
                self.inflated = scheme.map(|scheme| scheme.inflate(first)).transpose()?;
                let buffer = self.inflated.as_deref().unwrap_or(first);
                read_offsets(
                    *offset_width,
                    buffer,
                    count,
                    buffer.len(),
                    &mut self.offsets,
                )
            }
        }
    }

    fn load_codes(
        &mut self,
        codec: &Codec,
        first: &[u8],
        second: Option<&[u8]>,
        count: usize,
    ) -> Result<()> {
        if codec.width() == 4 {
            return codec.decode(first, second, count, &mut self.fixed);
        }
        codec.decode(first, second, count, &mut self.narrow_codes)?;
        let codes = bytemuck::cast_slice_mut::<_, u32>(self.fixed.room(count * 4)).iter_mut();
        match codec.width() {
            1 => codes
                .zip(self.narrow_codes.get::<u8>(count))
                .for_each(|(code, &narrow)| *code = narrow.into()),
            _ => codes
                .zip(self.narrow_codes.get::<u16>(count))
                .for_each(|(code, &narrow)| *code = narrow.into()),
        }
        Ok(())
    }
}

/// Sets the codes of NULL rows to 0, and checks that every code is below `items`.
#[multiversion(targets = "simd")]
fn check_codes(codes: &mut [u32], nulls: Option<&[u16]>, items: usize) -> Result<()> {
    if let Some(nulls) = nulls {
        codes
            .iter_mut()
            .zip(nulls)
            .for_each(|(code, &null)| *code = if null == 0 { *code } else { 0 });
    }
    let largest = codes.iter().fold(0, |largest, &code| largest.max(code));
    if largest as usize >= items {
        return Err(Error::damaged(format!(
            "code {largest} is outside a dictionary of {items} values"
        )));
    }
    Ok(())
}
