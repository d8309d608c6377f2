//! Decides from a page's description whether our decoders can read it.

use std::ops::Range;

use lance_encoding::format::pb21::compressive_encoding::Compression;
use lance_encoding::format::pb21::{self, CompressiveEncoding, page_layout};

use super::codec::{Codec, flat_bits, unwrap_compression};
use super::fsst::Symbols;
use super::inflate::Scheme;
use super::{Layers, Zipped, constant};
use crate::{Leaf, Shape};

/// Far more distinct values than a writer puts in one page's dictionary.
const MAX_DICTIONARY_ITEMS: u64 = 1 << 24;

#[derive(Debug)]
pub(crate) enum PageEncoding {
    MiniBlock(MiniBlock),
    Constant(constant::Description),
    Zipped(Zipped),
}

/// Lance's mini-block layout, which stores a page as small chunks that decode independently.
#[derive(Debug)]
pub(crate) struct MiniBlock {
    pub(super) layers: Layers,
    /// The codec of the repetition levels, which mark where lists start, if the page has any.
    pub(super) repetitions: Option<Codec>,
    /// The codec of the definition levels, which mark NULLs and empty lists, if the page has any.
    pub(super) definitions: Option<Codec>,
    /// The encoding of the values, or of their codes if there is a dictionary.
    pub(super) values: Encoding,
    pub(super) value_count: usize,
    /// The items in a value, if the values are vectors and a chunk's first buffer has a validity
    /// bit for each item.
    pub(super) validity_bits: Option<usize>,
    /// The encoding and the number of the dictionary's items.
    pub(super) dictionary: Option<(Encoding, usize)>,
    /// Value buffers per chunk: 1 or 2.
    pub(super) buffers: usize,
    /// The width in bytes of an entry in the page's chunk table, and of a buffer's size in a
    /// chunk's header.
    pub(super) size_width: usize,
}

#[derive(Debug)]
pub(super) enum Encoding {
    Fixed(Codec),
    Strings {
        scheme: Option<Scheme>,
        offset_width: usize,
        symbols: Option<Box<Symbols>>,
    },
}

impl PageEncoding {
    /// `None` for a page that is left to the reference decoder.
    pub(crate) fn of(
        layout: &pb21::PageLayout,
        leaf: Leaf,
        rows: usize,
        buffers: &[Range<u64>],
    ) -> Option<Self> {
        match layout.layout.as_ref()? {
            page_layout::Layout::MiniBlockLayout(page) => {
                MiniBlock::of(page, leaf, rows).map(Self::MiniBlock)
            }
            page_layout::Layout::ConstantLayout(page) => {
                constant::Description::of(page, leaf).map(Self::Constant)
            }
            page_layout::Layout::FullZipLayout(page) => {
                Zipped::of(page, leaf, rows, buffers).map(Self::Zipped)
            }
            _ => None,
        }
    }
}

pub(super) fn level_codec(encoding: &CompressiveEncoding) -> Option<Codec> {
    Codec::of(encoding).filter(|codec| codec.width() == 2)
}

/// Whether the items of a leaf's vectors have validity bits. `None` unless the vectors are stored
/// as they lie in memory.
pub(super) fn has_item_validity(encoding: &CompressiveEncoding, leaf: Leaf) -> Option<bool> {
    let Compression::FixedSizeList(vectors) = encoding.compression.as_ref()? else {
        return None;
    };
    let items = leaf.vector_items?;
    let item_bits = leaf.shape.width()? / items * 8;
    let fits = vectors.items_per_value == items as u64
        && flat_bits(vectors.values.as_deref()) == Some(item_bits);
    fits.then_some(vectors.has_validity)
}

impl MiniBlock {
    fn of(page: &pb21::MiniBlockLayout, leaf: Leaf, rows: usize) -> Option<Self> {
        let levels = |encoding: &Option<_>| match encoding {
            Some(encoding) => level_codec(encoding).map(Some),
            None => Some(None),
        };
        let value_count = u32::try_from(page.num_items).ok()? as usize;
        let has_known_rows = if leaf.is_in_list() {
            page.rep_compression.is_some() && page.repetition_index_depth == 1
        } else {
            page.rep_compression.is_none() && value_count == rows
        };
        if !has_known_rows || !matches!(page.num_buffers, 1 | 2) {
            return None;
        }

        let stored = page.value_compression.as_ref()?;
        let mut validity_bits = None;
        let mut dictionary = None;
        let values = match (&page.dictionary, leaf.vector_items) {
            (None, None) => Encoding::of(stored, leaf.shape)?,
            (None, Some(items)) => {
                validity_bits = has_item_validity(stored, leaf)?.then_some(items);
                Encoding::Fixed(Codec::Flat {
                    width: leaf.shape.width()?,
                })
            }
            (Some(items), None) if page.num_dictionary_items <= MAX_DICTIONARY_ITEMS => {
                let items = Encoding::of(items, leaf.shape).filter(|of| of.symbols().is_none())?;
                dictionary = Some((items, page.num_dictionary_items as usize));
                let codes = Codec::of(stored).filter(|codec| matches!(codec.width(), 1 | 2 | 4))?;
                Encoding::Fixed(codes)
            }
            (Some(_), _) => return None,
        };
        Some(Self {
            layers: Layers::of(&page.layers, leaf)?,
            repetitions: levels(&page.rep_compression)?,
            definitions: levels(&page.def_compression)?,
            values,
            value_count,
            validity_bits,
            dictionary,
            buffers: page.num_buffers as usize,
            size_width: if page.has_large_chunk { 4 } else { 2 },
        })
    }
}

impl Encoding {
    pub(super) fn of(encoding: &CompressiveEncoding, shape: Shape) -> Option<Self> {
        if let Some(width) = shape.width() {
            let fits = |codec: &Codec| {
                codec.width() == width && codec.is_bits() == (shape == Shape::Boolean)
            };
            return Codec::of(encoding).filter(fits).map(Self::Fixed);
        }
        let (scheme, inner) = unwrap_compression(encoding)?;
        let (symbols, inner) = match inner {
            Compression::Fsst(fsst) => (
                Symbols::parse(&fsst.symbol_table).ok()?,
                fsst.values.as_ref()?.compression.as_ref()?,
            ),
            other => (None, other),
        };
        let Compression::Variable(variable) = inner else {
            return None;
        };
        let offset_bits =
            flat_bits(variable.offsets.as_deref()).filter(|bits| matches!(bits, 32 | 64))?;
        variable.values.is_none().then_some(Self::Strings {
            scheme,
            offset_width: offset_bits / 8,
            symbols,
        })
    }

    pub(super) fn symbols(&self) -> Option<&Symbols> {
        match self {
            Self::Strings { symbols, .. } => symbols.as_deref(),
            Self::Fixed(_) => None,
        }
    }
}
