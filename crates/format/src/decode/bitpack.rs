//! FastLanes bit-packing: 1,024 values, interleaved so that every step works on whole vectors.

use std::ops::{BitAnd, BitOr, Not, Shl, Shr};

use multiversion::multiversion;

use super::Scratch;
use crate::{Cursor, Error, Result, Word};

pub(super) const BLOCK: usize = 1024;

/// FastLanes' transposed order: where each group of eight rows starts within every 128 values, in
/// units of 16 values.
const GROUP_ORDER: [usize; 8] = [0, 4, 2, 6, 1, 5, 3, 7];

trait Lane:
    Word
    + Shl<usize, Output = Self>
    + Shr<usize, Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + Not<Output = Self>
{
}
impl Lane for u8 {}
impl Lane for u16 {}
impl Lane for u32 {}
impl Lane for u64 {}

/// Unpacks one block whose first word holds the number of bits per value.
pub(super) fn unpack_inline(
    width: usize,
    data: &[u8],
    count: usize,
    out: &mut Scratch,
) -> Result<()> {
    let mut cursor = Cursor::new(data);
    let bits = cursor.uint(width)?;
    if bits > width * 8 || count > BLOCK {
        return Err(Error::damaged(format!(
            "a block claims {count} values of {bits} bits"
        )));
    }
    unpack_block(
        width,
        bits,
        cursor.take(bits * BLOCK / 8)?,
        out.room(BLOCK * width),
    );
    Ok(())
}

/// Unpacks blocks that all have `bits` bits per value. A short last block is stored padded, or
/// unpacked if that is smaller.
pub(super) fn unpack_blocks(
    width: usize,
    bits: usize,
    data: &[u8],
    count: usize,
    out: &mut Scratch,
) -> Result<()> {
    let packed_bytes = bits * BLOCK / 8;
    let whole = count / BLOCK;
    let tail_bytes = count % BLOCK * width;
    let tail_is_plain = data.len() == whole * packed_bytes + tail_bytes;
    let mut cursor = Cursor::new(data);
    for (index, block) in out
        .room(count.next_multiple_of(BLOCK) * width)
        .chunks_mut(BLOCK * width)
        .enumerate()
    {
        if index == whole && tail_is_plain {
            block[..tail_bytes].copy_from_slice(cursor.rest());
        } else {
            unpack_block(width, bits, cursor.take(packed_bytes)?, block);
        }
    }
    Ok(())
}

fn unpack_block(width: usize, bits: usize, packed: &[u8], out: &mut [u8]) {
    match width {
        _ if bits == 0 => out.fill(0),
        1 => unpack::<u8, 128>(bits, packed, out),
        2 => unpack::<u16, 64>(bits, packed, bytemuck::cast_slice_mut(out)),
        4 => unpack::<u32, 32>(bits, packed, bytemuck::cast_slice_mut(out)),
        _ => unpack::<u64, 16>(bits, packed, bytemuck::cast_slice_mut(out)),
    }
}

#[multiversion(targets = "simd")]
fn unpack<T: Lane, const LANES: usize>(bits: usize, packed: &[u8], out: &mut [T]) {
    let word_bits = BLOCK / LANES;
    let mask = !T::zeroed() >> (word_bits - bits);
    let (words, _) = T::view(packed).as_chunks::<LANES>();
    for row in 0..word_bits {
        let word = row * bits / word_bits;
        let shift = row * bits % word_bits;
        let out = &mut out[GROUP_ORDER[row / 8] * 16 + row % 8 * 128..][..LANES];
        let low = &words[word];
        if shift + bits <= word_bits {
            for lane in 0..LANES {
                out[lane] = T::load(low[lane]) >> shift & mask;
            }
        } else {
            let high = &words[word + 1];
            for lane in 0..LANES {
                out[lane] = (T::load(low[lane]) >> shift
                    | T::load(high[lane]) << (word_bits - shift))
                    & mask;
            }
        }
    }
}
