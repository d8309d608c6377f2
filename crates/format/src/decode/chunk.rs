//! Decodes one chunk of a mini-block page: a few thousand values, which stay in the processor's
//! cache.

use std::ops::Range;

use multiversion::multiversion;

use super::codec::{Codec, read_offsets};
use super::fsst::Expanded;
use super::layout::Encoding;
use super::{Affixes, Chunks, Lists, Scratch};
use crate::{Cursor, Error, Piece, Plain, Result, Selection, Strings, Values};

/// Which of a piece's values must be decoded.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    pub(crate) selection: &'a Selection,
    /// The piece's position in the selection.
    pub(crate) at: usize,
    pub(crate) affixes: Option<&'a Affixes>,
}

/// The decoded buffers of the most recent chunk, kept because a chunk may span two zones.
#[derive(Default)]
pub(crate) struct Chunk {
    /// The file offset of the chunk that the buffers hold.
    loaded: Option<u64>,
    /// The levels. Outside lists there is only a definition level for each value, and nonzero means
    /// NULL.
    pub(crate) lists: Lists,
    /// Fixed-width values, or dictionary codes as `u32`.
    fixed: Scratch,
    /// Dictionary codes of 1 or 2 bytes, before they are widened into `fixed`.
    narrow_codes: Scratch,
    offsets: Vec<u32>,
    /// Where the first value buffer is in the stored chunk.
    body: Range<usize>,
    inflated: Option<Vec<u8>>,
    expanded: Expanded,
}

/// A nonzero entry for each of a chunk's `count` values that is NULL.
fn nulls_of<'a>(lists: &'a Lists, page: &Chunks, count: usize) -> Option<&'a [u16]> {
    match (&page.layout.repetitions, &page.layout.definitions) {
        (Some(_), _) => lists.nulls(),
        (None, Some(_)) => Some(lists.definitions.get(count)),
        (None, None) => None,
    }
}

impl Chunk {
    /// Decodes some of the values of the chunk whose stored bytes are `data`.
    #[inline]
    pub(crate) fn piece<'a>(
        &'a mut self,
        (page, chunk): (&'a Chunks, usize),
        data: &'a [u8],
        range: Range<usize>,
        wanted: Wanted,
    ) -> Result<Piece<'a>> {
        let layout = &page.layout;
        let count = page.values(chunk);
        let at = wanted.at;
        let len = range.len();
        let is_bare = layout.repetitions.is_none()
            && layout.definitions.is_none()
            && page.dictionary.is_none()
            && layout.buffers == 1;
        if is_bare && let Encoding::Fixed(Codec::Flat { width }) = layout.values {
            // Plain values are used in place. Skip the 8-byte header: it holds nothing new, and
            // reading it would cost a sparse selection one more cache miss.
            let bytes = Cursor::at(data, 8).take(count * width)?;
            return Ok(Piece {
                at,
                len,
                nulls: None,
                values: Values::Plain(Plain::Fixed { width, bytes }.slice(range)),
            });
        }
        self.load((page, chunk), data)?;

        let nulls = nulls_of(&self.lists, page, count).map(|nulls| &nulls[range.clone()]);
        let values = match (&layout.values, &page.dictionary) {
            (_, Some(dictionary)) => Values::Coded {
                dictionary,
                codes: &self.fixed.get(count)[range],
            },
            (Encoding::Fixed(codec), None) => {
                let width = codec.width();
                let bytes = self.fixed.get(count * width);
                Values::Plain(Plain::Fixed { width, bytes }.slice(range))
            }
            (Encoding::Strings { symbols, .. }, None) => {
                let bytes = self
                    .inflated
                    .as_deref()
                    .unwrap_or_else(|| &data[self.body.clone()]);
                let offsets = &self.offsets;
                let stored = Strings { offsets, bytes }.slice(range);
                Values::Plain(Plain::Strings(match symbols {
                    Some(symbols) => self.expanded.decode(symbols, stored, wanted)?,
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

    /// The validity bits of the vectors' items, and the bit at which a value's start. `None` if no
    /// item is NULL.
    pub(crate) fn item_validity<'a>(
        &mut self,
        (page, chunk): (&Chunks, usize),
        data: &'a [u8],
        value: usize,
    ) -> Result<Option<(&'a [u8], usize)>> {
        let Some(bits) = page.layout.validity_bits else {
            return Ok(None);
        };
        self.load((page, chunk), data)?;
        Ok(Some((&data[self.body.clone()], value * bits)))
    }

    /// Decodes the chunk whose stored bytes are `data`, unless it was the last to be decoded.
    #[inline]
    pub(crate) fn load(&mut self, (page, chunk): (&Chunks, usize), data: &[u8]) -> Result<()> {
        let place = page.bytes(chunk..chunk + 1).start;
        if self.loaded.take() != Some(place) {
            self.decode((page, chunk), data)?;
        }
        self.loaded = Some(place);
        Ok(())
    }

    /// A stored chunk is a header of sizes, the levels if any, and one or two value buffers, each
    /// aligned to 8 bytes.
    fn decode(&mut self, (page, chunk): (&Chunks, usize), data: &[u8]) -> Result<()> {
        let layout = &page.layout;
        let count = page.values(chunk);
        let mut cursor = Cursor::new(data);
        let entries = cursor.uint(2)?;
        let mut size = |is_there: bool, width| is_there.then(|| cursor.uint(width)).transpose();
        let repetition_bytes = size(layout.repetitions.is_some(), 2)?;
        let definition_bytes = size(layout.definitions.is_some(), 2)?;
        let first_bytes = size(true, layout.size_width)?.unwrap_or(0);
        let second_bytes = size(layout.buffers == 2, layout.size_width)?;
        cursor.align(8);

        let lists = &mut self.lists;
        for (codec, bytes, out) in [
            (
                &layout.repetitions,
                repetition_bytes,
                &mut lists.repetitions,
            ),
            (
                &layout.definitions,
                definition_bytes,
                &mut lists.definitions,
            ),
        ] {
            if let (Some(codec), Some(bytes)) = (codec, bytes) {
                codec.decode(cursor.take(bytes)?, None, entries, out)?;
                cursor.align(8);
            }
        }
        let has_definitions = layout.definitions.is_some();
        let described = if layout.repetitions.is_some() {
            let rows = page.rows(chunk).len();
            lists.find_rows(&layout.layers, entries, has_definitions, rows)?;
            lists.values()
        } else if has_definitions {
            entries
        } else {
            count
        };
        if described != count {
            return Err(Error::damaged(format!(
                "a chunk has {described} levels for {count} values"
            )));
        }

        self.body = cursor.position()..cursor.position() + first_bytes;
        let first = cursor.take(first_bytes)?;
        cursor.align(8);
        let second = second_bytes.map(|len| cursor.take(len)).transpose()?;
        let Some(bits) = layout.validity_bits else {
            return self.decode_values(page, first, second, count);
        };
        Cursor::new(first).take((count * bits).div_ceil(8))?;
        self.decode_values(page, second.unwrap_or_default(), None, count)
    }

    fn decode_values(
        &mut self,
        page: &Chunks,
        first: &[u8],
        second: Option<&[u8]>,
        count: usize,
    ) -> Result<()> {
        let layout = &page.layout;
        match (&layout.values, &page.dictionary) {
            (Encoding::Fixed(codec), None) => codec.decode(first, second, count, &mut self.fixed),
            (Encoding::Fixed(codec), Some(dictionary)) => {
                self.load_codes(codec, first, second, count)?;
                let nulls = nulls_of(&self.lists, page, count);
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

/// Checks that every code is below `items`. A NULL row's need not be, and then becomes 0.
#[multiversion(targets = "simd")]
fn check_codes(codes: &mut [u32], nulls: Option<&[u16]>, items: usize) -> Result<()> {
    let mut largest = codes.iter().fold(0, |largest, &code| largest.max(code));
    if let Some(nulls) = nulls.filter(|_| largest as usize >= items) {
        largest = 0;
        for (code, &null) in codes.iter_mut().zip(nulls) {
            *code = if null == 0 { *code } else { 0 };
            largest = largest.max(*code);
        }
    }
    if largest as usize >= items {
        return Err(Error::damaged(format!(
            "code {largest} is outside a dictionary of {items} values"
        )));
    }
    Ok(())
}
