//! Reads a vector, a struct or a list from the physical columns of its leaves.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanBufferBuilder, FixedSizeListArray,
    GenericListArray, MapArray, OffsetSizeTrait, StructArray, make_array,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::error::ArrowError;
use bytes::Bytes;

use super::gather::Gather;
use super::levels::{Levels, Place};
use super::pages::{Pages, Stop, Visited, Walk};
use crate::{Error, Leaf, Result, Selection, Usage};

type Built<T> = std::result::Result<T, ArrowError>;

/// What was read of one leaf.
struct LeafValues {
    leaf: Leaf,
    levels: Levels,
    gather: Gather,
    /// Takes the place of `gather` for vectors that lie in one run of a mapped file.
    mapped: Option<Bytes>,
    /// The validity of vectors' items. It ends with the last piece that had any.
    item_validity: BooleanBufferBuilder,
}

/// Reads the selected rows of a nested field. `None` if they take more than `most_bytes`.
pub(super) fn read(
    field: &Field,
    leaves: &mut [Pages],
    selections: &[Selection],
    most_bytes: usize,
    usage: &mut Usage,
) -> Result<Option<ArrayRef>> {
    let rows: usize = selections.iter().map(Selection::count).sum();
    let mut room = most_bytes;
    let mut read = Vec::with_capacity(leaves.len());
    for pages in leaves.iter_mut() {
        let Some(values) = LeafValues::read(pages, selections, rows, room, usage)? else {
            return Ok(None);
        };
        room = room.saturating_sub(values.gather.bytes());
        read.push(values);
    }
    let array = build(field, Place::default(), &mut read.iter_mut())
        .map_err(Error::damaged)
        .and_then(|(array, _)| match array.len() {
            found if found == rows => Ok(array),
            found => Err(Error::damaged(format!(
                "a column gave {found} rows where {rows} were asked for"
            ))),
        });
    let file = leaves.first().map_or("", Pages::file_name);
    array.map(Some).map_err(|error| error.in_file(file))
}

impl LeafValues {
    fn read(
        pages: &mut Pages,
        selections: &[Selection],
        rows: usize,
        most_bytes: usize,
        usage: &mut Usage,
    ) -> Result<Option<Self>> {
        let leaf = pages.leaf;
        let width = leaf.shape.width().unwrap_or(0);
        let may_be_mapped = leaf.vector_items.is_some() && !leaf.is_in_list();
        let mut levels = Levels::new(leaf);
        // Nothing is reserved for vectors, which may need no copy.
        let mut gather = Gather::new(leaf.shape, if may_be_mapped { 0 } else { rows }, usize::MAX);
        let mut mapped = None;
        let mut item_validity = BooleanBufferBuilder::new(0);
        let mut visit = |visited: Visited| {
            if may_be_mapped && visited.piece.len == rows && visited.mapped.is_some() {
                mapped = visited.mapped.cloned();
                return Ok(());
            }
            if may_be_mapped && gather.bytes() == 0 {
                gather.reserve((rows * width).min(most_bytes));
            }
            if let (Some((bits, first)), Some(items)) = (visited.item_validity, leaf.vector_items) {
                item_validity.append_n(gather.len() * items - item_validity.len(), true);
                let piece = &visited.piece;
                visited.selection.for_each(piece.at, piece.len, |value| {
                    let start = first + value * items;
                    item_validity.append_packed_range(start..start + items, bits);
                });
            }
            gather.append(&visited.piece, visited.selection);
            if gather.bytes() > most_bytes {
                return Err(Stop::Full);
            }
            Ok(())
        };
        for selection in selections {
            let walk = Walk {
                selection,
                affixes: None,
                levels: Some(&mut levels),
                usage,
                visit: &mut visit,
            };
            if !pages.walk(walk)? {
                return Ok(None);
            }
        }
        Ok(Some(Self {
            leaf,
            levels,
            gather,
            mapped,
            item_validity,
        }))
    }

    fn take_array(&mut self, data_type: &DataType) -> Built<ArrayRef> {
        let empty = Gather::new(self.leaf.shape, 0, 0);
        let gather = std::mem::replace(&mut self.gather, empty);
        let finish = |data_type| {
            let array = gather.finish(data_type);
            array.map_err(|error| ArrowError::InvalidArgumentError(error.to_string()))
        };
        let DataType::FixedSizeList(item, items) = data_type else {
            return finish(data_type);
        };
        let width = self.leaf.shape.width().unwrap_or(1);
        let (values, nulls) = match self.mapped.take() {
            Some(mapped) => (Buffer::from(mapped), None),
            None => {
                let vectors = finish(&DataType::FixedSizeBinary(width as i32))?;
                let values = vectors.as_fixed_size_binary().values().clone();
                (values, vectors.nulls().cloned())
            }
        };
        let count = values.len() / width * *items as usize;
        let validity = &mut self.item_validity;
        let item_nulls = (!validity.is_empty()).then(|| {
            validity.append_n(count - validity.len(), true);
            NullBuffer::new(validity.finish())
        });
        let values = ArrayData::builder(item.data_type().clone())
            .len(count)
            .add_buffer(values)
            .nulls(item_nulls)
            .align_buffers(true)
            .build()?;
        let vectors = FixedSizeListArray::try_new(item.clone(), *items, make_array(values), nulls);
        Ok(Arc::new(vectors?))
    }
}

/// Builds a field's array from the next leaves. Also returns the levels of the first of them.
fn build<'a>(
    field: &Field,
    place: Place,
    leaves: &mut impl Iterator<Item = &'a mut LeafValues>,
) -> Built<(ArrayRef, &'a Levels)> {
    let leafless = || ArrowError::InvalidArgumentError("a field has no stored values".to_owned());
    Ok(match field.data_type() {
        DataType::Struct(fields) => {
            let mut first_levels = None;
            let mut children = Vec::with_capacity(fields.len());
            for child in fields {
                let (array, levels) = build(child, place.in_struct(), leaves)?;
                first_levels.get_or_insert(levels);
                children.push(without_forbidden_nulls(array, child)?);
            }
            let levels = first_levels.ok_or_else(leafless)?;
            let structs = StructArray::try_new(fields.clone(), children, levels.nulls(place))?;
            (Arc::new(structs), levels)
        }
        DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => {
            let (items, levels) = build(item, place.in_list(), leaves)?;
            let ends = levels.offsets(place);
            let nulls = levels.nulls(place);
            let lists: ArrayRef = match field.data_type() {
                DataType::List(_) => lists::<i32>(item, &ends, items, nulls)?,
                DataType::Map(_, is_sorted) => {
                    let entries = items.as_struct_opt().ok_or_else(leafless)?.clone();
                    let maps = MapArray::try_new(
                        item.clone(),
                        offsets(&ends)?,
                        entries,
                        nulls,
                        *is_sorted,
                    );
                    Arc::new(maps?)
                }
                _ => lists::<i64>(item, &ends, items, nulls)?,
            };
            (lists, levels)
        }
        data_type => {
            let leaf = leaves.next().ok_or_else(leafless)?;
            (leaf.take_array(data_type)?, &leaf.levels)
        }
    })
}

fn lists<O: OffsetSizeTrait>(
    item: &FieldRef,
    ends: &[usize],
    items: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Built<ArrayRef> {
    let lists = GenericListArray::<O>::try_new(item.clone(), offsets(ends)?, items, nulls)?;
    Ok(Arc::new(lists))
}

fn offsets<O: OffsetSizeTrait>(ends: &[usize]) -> Built<OffsetBuffer<O>> {
    let last = ends.last().copied().unwrap_or(0);
    O::from_usize(last).ok_or(ArrowError::OffsetOverflowError(last))?;
    Ok(OffsetBuffer::new(
        ends.iter().map(|&end| O::usize_as(end)).collect(),
    ))
}

/// A field that can't be NULL must not be marked so, even under a NULL struct: Lance would refuse
/// to write it back.
fn without_forbidden_nulls(array: ArrayRef, field: &Field) -> Built<ArrayRef> {
    if field.is_nullable() || array.null_count() == 0 {
        return Ok(array);
    }
    let data = array.into_data().into_builder().nulls(None);
    Ok(make_array(data.build()?))
}
