//! Decides from a page's description whether our decoders can read it.

use bytes::Bytes;
use lance_encoding::format::pb21::compressive_encoding::Compression;
use lance_encoding::format::pb21::{self, CompressiveEncoding, RepDefLayer, page_layout};

use super::codec::{Codec, flat_bits, unwrap_compression};
use super::fsst::Symbols;
use super::inflate::Scheme;
use crate::Shape;

/// Far more distinct values than a writer puts in one page's dictionary.
const MAX_DICTIONARY_ITEMS: u64 = 1 << 24;

#[derive(Debug)]
pub(crate) enum PageEncoding {
    MiniBlock(MiniBlock),
    Constant(Constant),
}

/// Lance's mini-block layout, which stores a page as small chunks that decode independently.
#[derive(Debug)]
pub(crate) struct MiniBlock {
    /// The codec of the definition levels, which mark NULLs, if the page has any.
    pub(super) levels: Option<Codec>,
    /// The encoding of the values, or of their codes if there is a dictionary.
    pub(super) values: Encoding,
    /// The encoding and the number of the dictionary's items.
    pub(super) dictionary: Option<(Encoding, usize)>,
    /// Value buffers per chunk: 1 or 2.
    pub(super) buffers: usize,
    /// The width in bytes of an entry in the page's chunk table, and of a buffer's size in a
    /// chunk's header.
    pub(super) size_width: usize,
}

/// The layout of a page whose rows all have one value, or are NULL.
#[derive(Debug)]
pub(crate) struct Constant {
    pub(super) shape: Shape,
    pub(super) inline_value: Option<Bytes>,
    pub(super) levels: Codec,
    pub(super) nullable: bool,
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
    pub(crate) fn of(layout: &pb21::PageLayout, shape: Shape, rows: usize) -> Option<Self> {
        match layout.layout.as_ref()? {
            page_layout::Layout::MiniBlockLayout(page) => {
                MiniBlock::of(page, shape, rows).map(Self::MiniBlock)
            }
            page_layout::Layout::ConstantLayout(page) => Some(Self::Constant(Constant {
                shape,
                inline_value: page.inline_value.clone(),
                levels: page
                    .def_compression
                    .as_ref()
                    .map_or(Some(Codec::Flat { width: 2 }), level_codec)?,
                nullable: is_nullable(&page.layers)?,
            })),
            _ => None,
        }
    }
}

/// Whether a flat page is nullable. `None` if the page has list or struct layers.
fn is_nullable(layers: &[i32]) -> Option<bool> {
    let &[layer] = layers else { return None };
    match RepDefLayer::try_from(layer).ok()? {
        RepDefLayer::RepdefAllValidItem => Some(false),
        RepDefLayer::RepdefNullableItem => Some(true),
        _ => None,
    }
}

fn level_codec(encoding: &CompressiveEncoding) -> Option<Codec> {
    Codec::of(encoding).filter(|codec| codec.width() == 2)
}

impl MiniBlock {
    fn of(page: &pb21::MiniBlockLayout, shape: Shape, rows: usize) -> Option<Self> {
        is_nullable(&page.layers)?;
        if page.rep_compression.is_some()
            || page.num_items != rows as u64
            || !matches!(page.num_buffers, 1 | 2)
        {
            return None;
        }
        let stored = page.value_compression.as_ref()?;
        let (values, dictionary) = match &page.dictionary {
            None => (Encoding::of(stored, shape)?, None),
            Some(_) if page.num_dictionary_items > MAX_DICTIONARY_ITEMS => return None,
            Some(items) => {
                let codes = Codec::of(stored).filter(|codec| matches!(codec.width(), 1 | 2 | 4))?;
                let items = Encoding::of(items, shape).filter(|items| items.symbols().is_none())?;
                (
                    Encoding::Fixed(codes),
                    Some((items, page.num_dictionary_items as usize)),
                )
            }
        };
        let levels = match &page.def_compression {
            Some(encoding) => Some(level_codec(encoding)?),
            None => None,
        };
        let size_width = if page.has_large_chunk { 4 } else { 2 };
        Some(Self {
            levels,
            values,
            dictionary,
            buffers: page.num_buffers as usize,
            size_width,
        })
    }
}

impl Encoding {
    fn of(encoding: &CompressiveEncoding, shape: Shape) -> Option<Self> {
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
