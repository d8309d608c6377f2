//! Presents an Arrow array as pieces, so that one set of kernels serves decoded and encoded rows
//! alike.

use arrow::array::{Array, AsArray, OffsetSizeTrait};
use arrow::datatypes::DataType;

use crate::{Error, Piece, Plain, Result, Shape, Strings, Values};

/// Calls `visit` with a flat array as one piece at position 0.
pub fn visit_array(array: &dyn Array, visit: &mut dyn FnMut(Piece) -> Result<()>) -> Result<()> {
    let shape = Shape::of(array.data_type())
        .ok_or_else(|| Error::internal("a nested array has no pieces"))?;
    visit_rows(shape, array, 0, visit)
}

pub(super) fn visit_rows(
    shape: Shape,
    array: &dyn Array,
    at: usize,
    visit: &mut dyn FnMut(Piece) -> Result<()>,
) -> Result<()> {
    let data = array.to_data();
    let len = array.len();
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    let nulls: Option<Vec<u16>> =
        nulls.map(|nulls| nulls.iter().map(|valid| u16::from(!valid)).collect());
    let (booleans, offsets): (Vec<u8>, Vec<u32>);
    let values = match shape {
        Shape::Boolean => {
            booleans = array.as_boolean().values().iter().map(u8::from).collect();
            Plain::Fixed {
                width: 1,
                bytes: &booleans,
            }
        }
        Shape::Fixed(width) => Plain::Fixed {
            width,
            bytes: &data.buffers()[0][data.offset() * width..][..len * width],
        },
        Shape::Strings => {
            let start;
            (start, offsets) = match array.data_type() {
                DataType::Utf8 | DataType::Binary => rebase(&data.buffer::<i32>(0)[..=len])?,
                _ => rebase(&data.buffer::<i64>(0)[..=len])?,
            };
            Plain::Strings(Strings {
                offsets: &offsets,
                bytes: &data.buffers()[1][start..],
            })
        }
    };
    visit(Piece {
        at,
        len,
        nulls: nulls.as_deref(),
        values: Values::Plain(values),
    })
}

/// Returns the first offset, and all the offsets relative to it as `u32`.
fn rebase<O: OffsetSizeTrait>(offsets: &[O]) -> Result<(usize, Vec<u32>)> {
    let start = offsets[0].as_usize();
    if offsets[offsets.len() - 1].as_usize() - start > u32::MAX as usize {
        return Err(Error::unsupported(
            "more than 4 GiB of strings cannot be compared at once",
        ));
    }
    Ok((
        start,
        offsets
            .iter()
            .map(|offset| (offset.as_usize() - start) as u32)
            .collect(),
    ))
}
