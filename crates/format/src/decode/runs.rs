//! Run-length decoding.

use multiversion::multiversion;

use super::Scratch;
use crate::{Error, Result, Word};

/// A run is written this many values at a time, so that most runs cost no branch on their length.
const fn stride(width: usize) -> usize {
    match width {
        1 | 2 => 64,
        4 => 16,
        _ => 8,
    }
}

/// Expands runs into `count` values. `values` and `lengths` are each a width in bytes and a buffer.
pub(super) fn expand(
    values: (usize, &[u8]),
    lengths: (usize, &[u8]),
    count: usize,
    out: &mut Scratch,
) -> Result<()> {
    let out = out.room((count + stride(values.0)) * values.0);
    let filled = match lengths.0 {
        1 => by_value_width::<u8>(values, lengths.1, count, out),
        2 => by_value_width::<u16>(values, lengths.1, count, out),
        _ => by_value_width::<u32>(values, lengths.1, count, out),
    };
    if filled < count {
        Err(Error::damaged(format!(
            "runs hold {filled} values, not {count}"
        )))
    } else {
        Ok(())
    }
}

fn by_value_width<L: Word + Into<u32>>(
    (width, values): (usize, &[u8]),
    lengths: &[u8],
    count: usize,
    out: &mut [u8],
) -> usize {
    match width {
        1 => repeat::<1, L>(values, lengths, count, out),
        2 => repeat::<2, L>(values, lengths, count, out),
        4 => repeat::<4, L>(values, lengths, count, out),
        8 => repeat::<8, L>(values, lengths, count, out),
        _ => repeat::<16, L>(values, lengths, count, out),
    }
}

#[multiversion(targets = "simd")]
fn repeat<const WIDTH: usize, L: Word + Into<u32>>(
    values: &[u8],
    lengths: &[u8],
    count: usize,
    out: &mut [u8],
) -> usize {
    let (out, _) = out.as_chunks_mut::<WIDTH>();
    let mut filled = 0;
    for (&value, &length) in values.as_chunks::<WIDTH>().0.iter().zip(L::view(lengths)) {
        // A chunk's last run may reach into the next chunk.
        let end = count.min(filled + L::load(length).into() as usize);
        loop {
            out[filled..][..stride(WIDTH)].fill(value);
            filled += stride(WIDTH);
            if filled >= end {
                break;
            }
        }
        filled = end;
    }
    filled
}
