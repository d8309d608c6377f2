//! A page whose values are all the same, or all NULL.

use std::sync::Arc;

use bytes::Bytes;
use lance_encoding::format::pb21::{CompressiveEncoding, ConstantLayout};

use super::codec::Codec;
use super::layout::level_codec;
use super::{Layers, Lists, Scratch};
use crate::{Cursor, Dictionary, Error, Leaf, Result, Shape};

/// A page's levels are decoded at once, so one with more is left to the reference decoder.
const MOST_LEVELS: usize = 1 << 25;

/// The description of a constant page.
#[derive(Debug)]
pub(crate) struct Description {
    leaf: Leaf,
    layers: Layers,
    inline_value: Option<Bytes>,
    repetitions: StoredLevels,
    definitions: StoredLevels,
}

/// The codec of a buffer of levels, and their count. `None` if they are stored as they are.
#[derive(Debug)]
struct StoredLevels(Option<(Codec, usize)>);

pub(crate) struct Constant {
    pub(crate) layers: Layers,
    /// Holds the value, or a placeholder if there is none.
    pub(crate) value: Arc<Dictionary>,
    pub(crate) rows: Rows,
}

/// How the rows of a constant page differ.
pub(crate) enum Rows {
    AllValid,
    AllNull,
    /// A definition level for each row.
    Defined(Vec<u16>),
    Lists(Lists),
}

impl StoredLevels {
    fn of(encoding: Option<&CompressiveEncoding>, count: u64) -> Option<Self> {
        let Some(encoding) = encoding else {
            return Some(Self(None));
        };
        let count = Some(count as usize).filter(|&count| count <= MOST_LEVELS)?;
        Some(Self(Some((level_codec(encoding)?, count))))
    }

    /// Decodes the levels into `out`, and returns their count.
    fn decode(&self, data: Option<&Bytes>, out: &mut Scratch) -> Result<usize> {
        let Some(data) = data.filter(|data| !data.is_empty()) else {
            return Ok(0);
        };
        let (codec, count) = match &self.0 {
            Some((codec, count)) => (codec, *count),
            None => (&Codec::Flat { width: 2 }, data.len() / 2),
        };
        codec.decode(data, None, count, out)?;
        Ok(count)
    }
}

impl Description {
    pub(super) fn of(page: &ConstantLayout, leaf: Leaf) -> Option<Self> {
        Some(Self {
            leaf,
            layers: Layers::of(&page.layers, leaf)?,
            inline_value: page.inline_value.clone(),
            repetitions: StoredLevels::of(page.rep_compression.as_ref(), page.num_rep_values)?,
            definitions: StoredLevels::of(page.def_compression.as_ref(), page.num_def_values)?,
        })
    }

    /// The `buffers` are the value, unless it is inline or absent, and then both kinds of levels,
    /// if there are any.
    pub(super) fn load(self, rows: usize, buffers: &[Bytes]) -> Result<Constant> {
        let shape = self.leaf.shape;
        let (value, levels) = match (&self.inline_value, buffers) {
            (Some(value), [] | [_, _]) => (Some(&value[..]), buffers),
            (None, [value] | [value, _, _]) => (Some(stored_value(value, shape)?), &buffers[1..]),
            (None, [] | [_, _]) if self.layers.has_definitions() => (None, buffers),
            _ => return Err(Error::damaged("a constant page has the wrong buffers")),
        };

        let mut lists = Lists::default();
        let entries = self
            .repetitions
            .decode(levels.first(), &mut lists.repetitions)?;
        let defined = self
            .definitions
            .decode(levels.get(1), &mut lists.definitions)?;
        let kinds = match (self.leaf.is_in_list(), defined, value) {
            (true, ..) if defined == entries || defined == 0 && value.is_some() => {
                lists.find_rows(&self.layers, entries, defined > 0, rows)?;
                Rows::Lists(lists)
            }
            (false, 0, Some(_)) => Rows::AllValid,
            (false, 0, None) => Rows::AllNull,
            (false, ..) if defined == rows => Rows::Defined(lists.definitions.get(rows).to_vec()),
            _ => return Err(Error::damaged("a constant page has the wrong levels")),
        };

        let value = match (shape, value) {
            (_, None) => Dictionary::placeholder(shape),
            (Shape::Boolean, Some([bits, ..])) => Dictionary::of_one(shape, &[bits & 1]),
            (_, Some(value)) if shape.width().is_none_or(|width| width == value.len()) => {
                Dictionary::of_one(shape, value)
            }
            _ => return Err(Error::damaged("a constant has the wrong width")),
        };
        Ok(Constant {
            layers: self.layers,
            value,
            rows: kinds,
        })
    }
}

impl Constant {
    pub(super) fn heap_bytes(&self) -> usize {
        let levels = match &self.rows {
            Rows::AllValid | Rows::AllNull => 0,
            Rows::Defined(levels) => size_of_val(&levels[..]),
            Rows::Lists(lists) => lists.heap_bytes(),
        };
        self.value.heap_bytes() + levels
    }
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
