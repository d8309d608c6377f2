//! What a decoder hands to filters, statistics and aggregates: values in the form that costs least.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;

use crate::Shape;
use crate::cache::unique_id;

/// An integer that is read in place from bytes of any alignment.
pub trait Word: Pod + Ord {
    type Stored: Pod;
    fn load(stored: Self::Stored) -> Self;

    #[inline(always)]
    fn view(bytes: &[u8]) -> &[Self::Stored] {
        bytemuck::cast_slice(&bytes[..bytes.len() - bytes.len() % size_of::<Self>()])
    }
}

macro_rules! words {
    ($($word:ty),*) => {$(
        impl Word for $word {
            type Stored = [u8; size_of::<$word>()];

            #[inline(always)]
            fn load(stored: Self::Stored) -> Self {
                Self::from_le_bytes(stored)
            }
        }
    )*};
}
words!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);

/// Byte strings. The offsets ascend and lie within the bytes.
#[derive(Clone, Copy)]
pub struct Strings<'a> {
    pub offsets: &'a [u32],
    pub bytes: &'a [u8],
}

impl<'a> Strings<'a> {
    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &'a [u8] {
        self.joined(index..index + 1)
    }

    /// The bytes of several consecutive strings.
    #[inline(always)]
    pub fn joined(&self, range: Range<usize>) -> &'a [u8] {
        &self.bytes[self.offsets[range.start] as usize..self.offsets[range.end] as usize]
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        Self {
            offsets: &self.offsets[range.start..=range.end],
            bytes: self.bytes,
        }
    }
}

/// Values held directly, not as dictionary codes.
#[derive(Clone, Copy)]
pub enum Plain<'a> {
    Fixed { width: usize, bytes: &'a [u8] },
    Strings(Strings<'a>),
}

impl<'a> Plain<'a> {
    #[inline(always)]
    pub fn get(&self, index: usize) -> &'a [u8] {
        match self {
            Self::Fixed { width, bytes } => &bytes[index * width..][..*width],
            Self::Strings(strings) => strings.get(index),
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Fixed { width, bytes } => bytes.len() / width,
            Self::Strings(strings) => strings.count(),
        }
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        match *self {
            Self::Fixed { width, bytes } => Self::Fixed {
                width,
                bytes: &bytes[range.start * width..range.end * width],
            },
            Self::Strings(strings) => Self::Strings(strings.slice(range)),
        }
    }
}

/// The distinct values of a page.
pub struct Dictionary {
    id: u64,
    width: Option<usize>,
    offsets: Vec<u32>,
    bytes: Vec<u8>,
}

impl Dictionary {
    pub(crate) fn new(values: Plain) -> Arc<Self> {
        let (width, offsets, bytes) = match values {
            Plain::Fixed { width, bytes } => (Some(width), Vec::new(), bytes),
            Plain::Strings(Strings { offsets, bytes }) => (None, offsets.to_vec(), bytes),
        };
        Arc::new(Self {
            id: unique_id(),
            width,
            offsets,
            bytes: bytes.to_vec(),
        })
    }

    pub(crate) fn of_one(shape: Shape, value: &[u8]) -> Arc<Self> {
        match shape.width() {
            Some(width) => Self::new(Plain::Fixed {
                width,
                bytes: value,
            }),
            None => Self::new(Plain::Strings(Strings {
                offsets: &[0, value.len() as u32],
                bytes: value,
            })),
        }
    }

    /// A dictionary of one dummy value, for the codes of an all-NULL page to refer to.
    pub(crate) fn placeholder(shape: Shape) -> Arc<Self> {
        Self::of_one(shape, &vec![0; shape.width().unwrap_or(0)])
    }

    /// A process-wide unique id, so that work on a dictionary can be done once and reused.
    pub fn id(&self) -> u64 {
        self.id
    }

    #[inline]
    pub fn values(&self) -> Plain<'_> {
        match self.width {
            Some(width) => Plain::Fixed {
                width,
                bytes: &self.bytes,
            },
            None => Plain::Strings(Strings {
                offsets: &self.offsets,
                bytes: &self.bytes,
            }),
        }
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.offsets[..])
    }
}

#[derive(Clone, Copy)]
pub enum Values<'a> {
    Plain(Plain<'a>),
    /// Every code is within the dictionary.
    Coded {
        dictionary: &'a Dictionary,
        codes: &'a [u32],
    },
}

/// Consecutive rows of one zone of a flat column. The values of NULL and unselected rows are
/// arbitrary.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    /// The position of the first row in its zone.
    pub at: usize,
    pub len: usize,
    /// One entry per row, nonzero for NULL. `None` means that no row is NULL.
    pub nulls: Option<&'a [u16]>,
    pub values: Values<'a>,
}

impl<'a> Piece<'a> {
    /// The bytes of one row, or `None` for NULL.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&'a [u8]> {
        if self.nulls.is_some_and(|nulls| nulls[index] != 0) {
            return None;
        }
        Some(match self.values {
            Values::Plain(values) => values.get(index),
            Values::Coded { dictionary, codes } => dictionary.values().get(codes[index] as usize),
        })
    }
}
