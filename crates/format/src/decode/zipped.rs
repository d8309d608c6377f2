//! Lance's full-zip layout, for large values: each lies whole, right after its levels.
//!
//! An entry is a control word that holds its levels, and then its value. A string is led by its
//! length, and takes no bytes if it is NULL. Where entries or rows differ in size, a second buffer
//! holds each row's offset.

use std::ops::Range;

use bytes::Bytes;
use lance_encoding::format::pb21::FullZipLayout;
use lance_encoding::format::pb21::full_zip_layout::Details;

use super::codec::flat_bits;
use super::layout::{Encoding, has_item_validity};
use super::{Affixes, Layers, Scratch};
use crate::{Cursor, Error, Leaf, Piece, Plain, Result, Shape, Strings, Values, ZONE_ROWS};

/// A piece of strings ends once it has this many bytes, so that it stays in the processor's cache.
const PIECE_BYTES: usize = 128 << 10;

#[derive(Debug)]
pub(crate) struct Zipped {
    pub(crate) layers: Layers,
    control_bytes: usize,
    /// The control word's low bits are the definition level, and the others the repetition level.
    definition_bits: u32,
    values: Stored,
    data: Range<u64>,
    rows: Rows,
}

#[derive(Debug)]
enum Stored {
    /// A vector may be led by a validity bit for each of its items.
    Fixed { validity_bytes: usize, width: usize },
    Strings {
        length_bytes: usize,
        encoding: Encoding,
    },
}

/// How to find a row in the page's data.
#[derive(Debug)]
enum Rows {
    Even {
        stride: u64,
    },
    /// The offsets lie in the file from `start` on, each `width` bytes wide.
    Indexed {
        start: u64,
        width: u64,
    },
}

pub(crate) struct Entry<'a> {
    pub(crate) repetition: u16,
    pub(crate) definition: u16,
    /// The stored bytes. `None` for a list without items.
    pub(crate) value: Option<&'a [u8]>,
    pub(crate) item_validity: Option<&'a [u8]>,
}

impl Stored {
    fn of(page: &FullZipLayout, leaf: Leaf) -> Option<Self> {
        let encoding = page.value_compression.as_ref()?;
        match (page.details?, leaf.shape.width()) {
            (Details::BitsPerOffset(bits @ (32 | 64)), None) => Some(Self::Strings {
                length_bytes: bits as usize / 8,
                encoding: Encoding::of(encoding, Shape::Strings)?,
            }),
            (Details::BitsPerValue(bits), Some(width)) => {
                let validity_bytes = match leaf.vector_items {
                    Some(items) => {
                        usize::from(has_item_validity(encoding, leaf)?) * items.div_ceil(8)
                    }
                    None => (flat_bits(Some(encoding))? == width * 8).then_some(0)?,
                };
                (bits as usize == (validity_bytes + width) * 8).then_some(Self::Fixed {
                    validity_bytes,
                    width,
                })
            }
            _ => None,
        }
    }
}

impl Zipped {
    /// `None` for a page that is left to the reference decoder.
    pub(super) fn of(
        page: &FullZipLayout,
        leaf: Leaf,
        rows: usize,
        buffers: &[Range<u64>],
    ) -> Option<Self> {
        let values = Stored::of(page, leaf)?;
        let control_bytes = match page.bits_rep.checked_add(page.bits_def)? {
            0 => 0,
            1..=8 => 1,
            9..=16 => 2,
            _ => return None,
        };
        let len = |buffer: &Range<u64>| buffer.end - buffer.start;
        let rows = match (buffers, &values) {
            ([_, index], _) => {
                let offsets = rows as u64 + 1;
                let width = len(index) / offsets;
                let fits = matches!(width, 1 | 2 | 4 | 8) && width * offsets == len(index);
                let start = index.start;
                fits.then_some(Rows::Indexed { start, width })?
            }
            (
                [data],
                &Stored::Fixed {
                    validity_bytes,
                    width,
                },
            ) if !leaf.is_in_list() => {
                let stride = (control_bytes + validity_bytes + width) as u64;
                (stride.checked_mul(rows as u64)? == len(data)).then_some(Rows::Even { stride })?
            }
            _ => return None,
        };
        Some(Self {
            layers: Layers::of(&page.layers, leaf)?,
            control_bytes,
            definition_bits: page.bits_def,
            values,
            data: buffers[0].clone(),
            rows,
        })
    }

    /// The parts of the file that [`Self::locate`] needs for some runs of the page's rows.
    pub(crate) fn offset_ranges(&self, runs: &[Range<usize>]) -> Vec<Range<u64>> {
        let Rows::Indexed { start, width } = self.rows else {
            return Vec::new();
        };
        let place = |row: usize| start + row as u64 * width;
        let range = |run: &Range<usize>| place(run.start)..place(run.end + 1);
        runs.iter().map(range).collect()
    }

    /// Where each run lies in the file. `offsets` holds the bytes of [`Self::offset_ranges`].
    pub(crate) fn locate(
        &self,
        runs: &[Range<usize>],
        offsets: &[Bytes],
    ) -> Result<Vec<Range<u64>>> {
        let range = |(index, run): (usize, &Range<usize>)| {
            let (start, end) = match self.rows {
                Rows::Even { stride } => (run.start as u64 * stride, run.end as u64 * stride),
                Rows::Indexed { width, .. } => {
                    let width = width as usize;
                    let offset = |row| Cursor::at(&offsets[index], row * width).uint(width);
                    (offset(0)? as u64, offset(run.len())? as u64)
                }
            };
            if start > end || end > self.data.end - self.data.start {
                return Err(Error::damaged(
                    "a row's offset is out of order or out of range",
                ));
            }
            Ok(self.data.start + start..self.data.start + end)
        };
        runs.iter().enumerate().map(range).collect()
    }

    /// The width of the values, unless they are strings.
    pub(crate) fn width(&self) -> Option<usize> {
        match self.values {
            Stored::Fixed { width, .. } => Some(width),
            Stored::Strings { .. } => None,
        }
    }

    /// Whether the page holds nothing but fixed-width values, one for each row.
    pub(crate) fn is_bare(&self) -> bool {
        matches!(self.rows, Rows::Even { stride } if Some(stride as usize) == self.width())
    }

    #[inline]
    pub(crate) fn next_entry<'a>(&self, cursor: &mut Cursor<'a>) -> Result<Entry<'a>> {
        let control = cursor.uint(self.control_bytes)?;
        let definition = (control & ((1 << self.definition_bits) - 1)) as u16;
        let mut item_validity = None;
        let value = match self.values {
            _ if self.layers.row_start > 0 && definition > self.layers.last_with_value => None,
            Stored::Fixed {
                validity_bytes,
                width,
            } => {
                item_validity = Some(cursor.take(validity_bytes)?).filter(|bits| !bits.is_empty());
                Some(cursor.take(width)?)
            }
            Stored::Strings { .. } if definition > 0 => Some(&[][..]),
            Stored::Strings { length_bytes, .. } => Some(cursor.prefixed(length_bytes)?),
        };
        Ok(Entry {
            repetition: (control >> self.definition_bits) as u16,
            definition,
            value,
            item_validity,
        })
    }
}

/// Strings that have been taken out of a page, and decompressed, to make a piece.
#[derive(Default)]
pub(crate) struct Unzipped {
    offsets: Vec<u32>,
    bytes: Scratch,
    definitions: Vec<u16>,
}

impl Unzipped {
    pub(crate) fn clear(&mut self) {
        self.offsets.clear();
        self.offsets.push(0);
        self.definitions.clear();
    }

    pub(crate) fn count(&self) -> usize {
        self.definitions.len()
    }

    fn end(&self) -> usize {
        self.offsets[self.count()] as usize
    }

    pub(crate) fn is_full(&self) -> bool {
        self.count() == ZONE_ROWS || self.end() >= PIECE_BYTES
    }

    pub(crate) fn push(
        &mut self,
        page: &Zipped,
        definition: u16,
        stored: &[u8],
        affixes: Option<&Affixes>,
    ) -> Result<()> {
        let Stored::Strings {
            encoding: Encoding::Strings {
                scheme, symbols, ..
            },
            ..
        } = &page.values
        else {
            return Err(Error::internal("a page of strings has fixed-width values"));
        };
        let scheme = scheme.filter(|_| !stored.is_empty());
        let inflated = scheme.map(|scheme| scheme.inflate(stored)).transpose()?;
        let stored = inflated.as_deref().unwrap_or(stored);
        let start = self.end();
        let end = match symbols {
            Some(symbols) if affixes.is_some_and(|of| !of.may_have(symbols, stored)) => start,
            Some(symbols) => symbols.append(stored, &mut self.bytes, start),
            None => {
                self.bytes.room(start + stored.len())[start..].copy_from_slice(stored);
                start + stored.len()
            }
        };
        let too_large = |_| Error::unsupported("a value is larger than 4 GiB");
        self.offsets.push(u32::try_from(end).map_err(too_large)?);
        self.definitions.push(definition);
        Ok(())
    }

    pub(crate) fn piece(&self, page: &Zipped, at: usize) -> Piece<'_> {
        let strings = Strings {
            offsets: &self.offsets,
            bytes: self.bytes.get(self.end()),
        };
        Piece {
            at,
            len: self.count(),
            nulls: (page.definition_bits > 0).then_some(&self.definitions),
            values: Values::Plain(Plain::Strings(strings)),
        }
    }
}
