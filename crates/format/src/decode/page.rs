//! What must be read once for a page before any of its rows: where its chunks are, and its
//! dictionary.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::codec::read_offsets;
use super::layout::{Encoding, MiniBlock, PageEncoding};
use super::{Constant, Layers, Scratch, Zipped};
use crate::{Cursor, Dictionary, Error, Plain, Result, Strings};

/// Twice the most that an entry in the chunk table can express, to allow for the last chunk, whose
/// count is implied.
const MAX_CHUNK_VALUES: usize = 1 << 16;

pub(crate) enum PageIndex {
    Chunks(Chunks),
    Constant(Constant),
    Zipped(Zipped),
}

/// The index of a mini-block page.
pub(crate) struct Chunks {
    pub(super) layout: MiniBlock,
    pub(crate) dictionary: Option<Arc<Dictionary>>,
    /// Where each chunk starts, and the last one ends, in the page's values and in the file's bytes.
    values: Vec<u32>,
    bytes: Vec<u64>,
    /// `None` unless the page holds lists. Otherwise each value is a row.
    lists: Option<ListRows>,
}

/// Which lists lie in which chunks. A list may run through several.
struct ListRows {
    /// For each chunk, and for the page's end, the count of rows that began before it.
    begun: Vec<u32>,
    /// Whether each chunk starts in the middle of a row.
    continues: Vec<bool>,
}

impl PageIndex {
    /// The byte ranges that [`Self::load`] reads. A mini-block page's buffers are its chunk table,
    /// its chunks, and perhaps its dictionary and its repetition index. The chunks are skipped.
    pub(crate) fn ranges(layout: &PageEncoding, buffers: &[Range<u64>]) -> Vec<Range<u64>> {
        match layout {
            PageEncoding::Constant(_) => buffers.to_vec(),
            PageEncoding::MiniBlock(_) => {
                let rest = buffers.iter().skip(2);
                buffers.first().into_iter().chain(rest).cloned().collect()
            }
            PageEncoding::Zipped(_) => Vec::new(),
        }
    }

    /// `buffers` are the byte ranges of the page's buffers, and `read` fetches ranges of the file.
    /// `None` for a page that is left to the reference decoder.
    pub(crate) fn load(
        layout: PageEncoding,
        rows: usize,
        buffers: &[Range<u64>],
        read: impl FnOnce(&[Range<u64>]) -> Result<Vec<Bytes>>,
    ) -> Result<Option<Self>> {
        let head = read(&Self::ranges(&layout, buffers))?;
        Ok(match layout {
            PageEncoding::Constant(layout) => Some(Self::Constant(layout.load(rows, &head)?)),
            PageEncoding::Zipped(page) => Some(Self::Zipped(page)),
            PageEncoding::MiniBlock(layout) => {
                let chunks = Chunks::load(layout, rows, buffers, &head)?;
                chunks.has_sound_counts().then_some(Self::Chunks(chunks))
            }
        })
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        const LAYOUT: usize = 2500;
        match self {
            Self::Chunks(chunks) => {
                let table = chunks.values.len() * if chunks.lists.is_some() { 17 } else { 12 };
                LAYOUT + table + chunks.dictionary.as_ref().map_or(0, |d| d.heap_bytes())
            }
            Self::Constant(constant) => constant.heap_bytes(),
            Self::Zipped(_) => LAYOUT,
        }
    }
}

impl Chunks {
    /// `head` holds the buffers that [`PageIndex::ranges`] names.
    fn load(
        layout: MiniBlock,
        rows: usize,
        buffers: &[Range<u64>],
        head: &[Bytes],
    ) -> Result<Self> {
        let lacking = || Error::damaged("a page lacks one of its buffers");
        let data = buffers.get(1).ok_or_else(lacking)?;
        let mut head = head.iter();
        let mut next = || head.next().ok_or_else(lacking);
        let (values, bytes) = parse_chunk_table(&layout, next()?, data)?;
        let dictionary = match &layout.dictionary {
            Some((items, count)) => Some(dictionary(items, *count, next()?)?),
            None => None,
        };
        let lists = match layout.repetitions {
            Some(_) => Some(ListRows::parse(next()?, values.len() - 1, rows)?),
            None => None,
        };
        Ok(Self {
            layout,
            dictionary,
            values,
            bytes,
            lists,
        })
    }

    /// Whether each chunk's count of levels is likely to fit in its header. Early writers let it
    /// wrap around.
    fn has_sound_counts(&self) -> bool {
        let fits = |chunk| self.rows(chunk).len() + self.values(chunk) <= usize::from(u16::MAX);
        self.lists.is_none() || (0..self.values.len() - 1).all(fits)
    }

    pub(crate) fn layers(&self) -> &Layers {
        &self.layout.layers
    }

    /// The chunks that overlap `rows`, which count from the start of the page.
    pub(crate) fn holding(&self, rows: Range<usize>) -> Range<usize> {
        let begun = self
            .lists
            .as_ref()
            .map_or(&self.values, |lists| &lists.begun);
        let first = begun.partition_point(|&start| start as usize <= rows.start) - 1;
        let mut end = begun.partition_point(|&start| (start as usize) < rows.end);
        if let Some(lists) = &self.lists {
            while begun[end] as usize == rows.end && lists.continues.get(end) == Some(&true) {
                end += 1;
            }
        }
        first..end
    }

    /// The rows that lie in a chunk, in whole or in part.
    #[inline]
    pub(crate) fn rows(&self, chunk: usize) -> Range<usize> {
        match &self.lists {
            None => self.values[chunk] as usize..self.values[chunk + 1] as usize,
            Some(ListRows { begun, continues }) => {
                begun[chunk] as usize - usize::from(continues[chunk])..begun[chunk + 1] as usize
            }
        }
    }

    #[inline]
    pub(super) fn values(&self, chunk: usize) -> usize {
        (self.values[chunk + 1] - self.values[chunk]) as usize
    }

    #[inline]
    pub(crate) fn bytes(&self, chunks: Range<usize>) -> Range<u64> {
        self.bytes[chunks.start]..self.bytes[chunks.end]
    }
}

/// Returns where each chunk starts, and the last one ends, in values and in bytes.
///
/// An entry's low 4 bits are log2 of the chunk's value count. The other bits are its size in 8-byte
/// units, less one.
fn parse_chunk_table(
    layout: &MiniBlock,
    table: &[u8],
    data: &Range<u64>,
) -> Result<(Vec<u32>, Vec<u64>)> {
    let count = table.len() / layout.size_width;
    let mut values = vec![0];
    let mut bytes = vec![data.start];
    let mut value = 0;
    let mut byte = data.start;
    let mut cursor = Cursor::new(table);
    for chunk in 1..=count {
        let entry = cursor.uint(layout.size_width)?;
        let chunk_values = if chunk == count {
            layout.value_count - value
        } else {
            1 << (entry & 15)
        };
        value += chunk_values;
        byte += ((entry as u64 >> 4) + 1) * 8;
        if value > layout.value_count || chunk_values > MAX_CHUNK_VALUES || byte > data.end {
            break;
        }
        values.push(value as u32);
        bytes.push(byte);
        if chunk == count {
            return Ok((values, bytes));
        }
    }
    Err(Error::damaged(
        "a page's chunks do not add up to its rows and bytes",
    ))
}

impl ListRows {
    /// Parses the repetition index. For each chunk it has the count of rows that end there, and
    /// the count of entries after the last of those.
    fn parse(index: &[u8], chunks: usize, page_rows: usize) -> Result<Self> {
        let malformed = || Error::damaged("a page's lists do not add up to its rows");
        let mut cursor = Cursor::new(index);
        let mut begun = vec![0];
        let mut continues = Vec::with_capacity(chunks);
        let mut ended = 0_usize;
        let mut is_open = false;
        for _ in 0..chunks {
            continues.push(is_open);
            ended = ended.saturating_add(cursor.uint(8)?);
            is_open = cursor.uint(8)? > 0;
            let rows = u32::try_from(ended.saturating_add(usize::from(is_open)));
            begun.push(rows.map_err(|_| malformed())?);
        }
        if ended != page_rows || is_open || !begun.is_sorted() {
            return Err(malformed());
        }
        Ok(Self { begun, continues })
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
