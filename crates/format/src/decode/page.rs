//! What must be read once for a page before any of its rows: where its chunks are, and its
//! dictionary.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::Scratch;
use super::codec::read_offsets;
use super::layout::{Constant, Encoding, MiniBlock, PageEncoding};
use crate::{Cursor, Dictionary, Error, Plain, Result, Shape, Strings};

/// Twice the most that an entry in the chunk table can express, to allow for the last chunk, whose
/// count is implied.
const MAX_CHUNK_VALUES: usize = 1 << 16;

pub(crate) enum PageIndex {
    Chunks(Chunks),
    Constant {
        value: Arc<Dictionary>,
        nulls: Option<Vec<u16>>,
    },
    AllNull,
}

/// The index of a mini-block page.
pub(crate) struct Chunks {
    pub(super) layout: MiniBlock,
    pub(crate) dictionary: Option<Arc<Dictionary>>,
    /// Where each chunk starts, and the last one ends, in the page's rows and in the file's bytes.
    rows: Vec<u32>,
    bytes: Vec<u64>,
}

impl PageIndex {
    /// The byte ranges that [`Self::load`] reads. A mini-block page's buffers are its chunk table,
    /// its chunks and its dictionary, and the chunks are skipped.
    pub(crate) fn ranges(layout: &PageEncoding, buffers: &[Range<u64>]) -> Vec<Range<u64>> {
        match layout {
            PageEncoding::Constant(_) => buffers.to_vec(),
            PageEncoding::MiniBlock(layout) => buffers
                .iter()
                .step_by(2)
                .take(1 + usize::from(layout.dictionary.is_some()))
                .cloned()
                .collect(),
        }
    }

    /// `buffers` are the byte ranges of the page's buffers, and `read` fetches ranges of the file.
    pub(crate) fn load(
        layout: PageEncoding,
        rows: usize,
        buffers: &[Range<u64>],
        read: impl FnOnce(&[Range<u64>]) -> Result<Vec<Bytes>>,
    ) -> Result<Self> {
        let ranges = Self::ranges(&layout, buffers);
        match (layout, buffers) {
            (PageEncoding::Constant(layout), _) => constant(layout, rows, &read(&ranges)?),
            (PageEncoding::MiniBlock(layout), [_, chunks, rest @ ..])
                if layout.dictionary.is_none() || !rest.is_empty() =>
            {
                let head = read(&ranges)?;
                let dictionary = layout
                    .dictionary
                    .as_ref()
                    .map(|(items, count)| dictionary(items, *count, &head[1]));
                Chunks::parse(layout, dictionary.transpose()?, &head[0], rows, chunks)
                    .map(Self::Chunks)
            }
            _ => Err(Error::damaged("a page lacks one of its buffers")),
        }
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        const LAYOUT: usize = 2500;
        match self {
            Self::Chunks(chunks) => {
                LAYOUT
                    + chunks.rows.len() * 12
                    + chunks.dictionary.as_ref().map_or(0, |d| d.heap_bytes())
            }
            Self::Constant { value, nulls } => {
                value.heap_bytes() + nulls.as_ref().map_or(0, |nulls| nulls.len() * 2)
            }
            Self::AllNull => 0,
        }
    }
}

impl Chunks {
    /// Parses the chunk table, `words`. An entry's low 4 bits are log2 of the chunk's value count.
    /// The other bits are its size in 8-byte units, less one.
    fn parse(
        layout: MiniBlock,
        dictionary: Option<Arc<Dictionary>>,
        words: &[u8],
        page_rows: usize,
        data: &Range<u64>,
    ) -> Result<Self> {
        let count = words.len() / layout.size_width;
        let mut rows = Vec::with_capacity(count + 1);
        let mut bytes = Vec::with_capacity(count + 1);
        let mut row = 0;
        let mut byte = data.start;
        let mut cursor = Cursor::new(words);
        for index in 0..count {
            rows.push(row as u32);
            bytes.push(byte);
            let word = cursor.uint(layout.size_width)?;
            let values = if index + 1 == count {
                page_rows - row
            } else {
                1 << (word & 15)
            };
            row += values;
            byte += ((word as u64 >> 4) + 1) * 8;
            if row > page_rows || values > MAX_CHUNK_VALUES || byte > data.end {
                break;
            }
            if index + 1 == count {
                rows.push(row as u32);
                bytes.push(byte);
                return Ok(Self {
                    layout,
                    dictionary,
                    rows,
                    bytes,
                });
            }
        }
        Err(Error::damaged(
            "a page's chunks do not add up to its rows and bytes",
        ))
    }

    /// The chunks that overlap `rows`, which count from the start of the page.
    pub(crate) fn holding(&self, rows: Range<usize>) -> Range<usize> {
        self.rows
            .partition_point(|&start| start as usize <= rows.start)
            - 1
            ..self
                .rows
                .partition_point(|&start| (start as usize) < rows.end)
    }

    #[inline]
    pub(crate) fn rows(&self, chunk: usize) -> Range<usize> {
        self.rows[chunk] as usize..self.rows[chunk + 1] as usize
    }

    #[inline]
    pub(crate) fn bytes(&self, chunks: Range<usize>) -> Range<u64> {
        self.bytes[chunks.start]..self.bytes[chunks.end]
    }
}

fn dictionary(encoding: &Encoding, count: usize, data: &[u8]) -> Result<Arc<Dictionary>> {
    let (scheme, width) = match encoding {
        Encoding::Fixed(codec) => {
            let mut scratch = Scratch::default();
            return Ok(Dictionary::new(Plain::Fixed {
                width: codec.width(),
                bytes: codec.decoded(data, count, &mut scratch)?,
            }));
        }
        Encoding::Strings {
            scheme,
            offset_width,
            ..
        } => (scheme, *offset_width),
    };
    let inflated = scheme.map(|scheme| scheme.inflate(data)).transpose()?;
    let data = inflated.as_deref().unwrap_or(data);
    // The header is the offsets' width and where the bytes start. Early writers put a count between
    // the two.
    let is_early = Cursor::at(data, 1).uint(3)? != 0;
    let mut cursor = Cursor::at(data, if is_early { 1 + width } else { width });
    let bytes = data
        .get(cursor.uint(width)?..)
        .ok_or_else(|| Error::damaged("a dictionary starts past its end"))?;
    let mut offsets = Vec::new();
    read_offsets(width, cursor.rest(), count, bytes.len(), &mut offsets)?;
    Ok(Dictionary::new(Plain::Strings(Strings {
        offsets: &offsets,
        bytes,
    })))
}

fn constant(layout: Constant, rows: usize, buffers: &[Bytes]) -> Result<PageIndex> {
    let (value, levels) = match (&layout.inline_value, buffers) {
        (Some(value), [] | [_, _]) => (&value[..], buffers.get(1)),
        (None, [value] | [value, _, _]) => (stored_value(value, layout.shape)?, buffers.get(2)),
        (None, [] | [_, _]) if layout.nullable => return Ok(PageIndex::AllNull),
        _ => return Err(Error::damaged("a constant page has the wrong buffers")),
    };
    let value = match (layout.shape, value) {
        (Shape::Boolean, [bits, ..]) => Dictionary::of_one(layout.shape, &[bits & 1]),
        (shape, _) if shape.width().is_none_or(|width| width == value.len()) => {
            Dictionary::of_one(shape, value)
        }
        _ => return Err(Error::damaged("a constant has the wrong width")),
    };
    let mut scratch = Scratch::default();
    let nulls = match levels.filter(|levels| !levels.is_empty()) {
        Some(levels) => Some(bytemuck::pod_collect_to_vec(layout.levels.decoded(
            levels,
            rows,
            &mut scratch,
        )?)),
        None => None,
    };
    Ok(PageIndex::Constant { value, nulls })
}

/// The value of a one-row Arrow array that is stored as a count of buffers, their lengths, and
/// their bytes.
fn stored_value(data: &[u8], shape: Shape) -> Result<&[u8]> {
    let mut cursor = Cursor::new(data);
    let count = cursor.uint(4)?;
    let first = cursor.uint(4)?;
    match (shape, count, first) {
        (Shape::Boolean | Shape::Fixed(_), 1, _) => cursor.take(first),
        (Shape::Strings, 2, 8 | 16) => {
            let len = cursor.uint(4)?;
            let start = cursor.uint(first / 2)?;
            let end = cursor.uint(first / 2)?;
            cursor
                .take(len)?
                .get(start..end)
                .ok_or_else(|| Error::damaged("a constant runs past its end"))
        }
        _ => Err(Error::damaged("a constant does not fit its column's type")),
    }
}
