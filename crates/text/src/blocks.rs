//! The blocks of a posting list, as Lance stores them: documents, and then their frequencies.

use lance_bitpacking::{BitPacker, BitPacker4x, BitPacker8x};
use pennon_format::{Cursor, Error, Result};

pub(crate) const MOST_DOCUMENTS: usize = BitPacker8x::BLOCK_LEN;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    /// Blocks of 128 documents. The last, shorter one has plain numbers.
    V1,
    /// Blocks of 128 documents. The last has varints.
    V2,
    /// Blocks of 256 documents with no score in front. Large frequencies are patched in.
    Wide,
}

impl Codec {
    pub(crate) fn block_len(self) -> usize {
        match self {
            Self::V1 | Self::V2 => BitPacker4x::BLOCK_LEN,
            Self::Wide => BitPacker8x::BLOCK_LEN,
        }
    }

    /// Fills both slices, whose length is the block's.
    pub(crate) fn decode(
        self,
        block: &[u8],
        documents: &mut [u32],
        frequencies: &mut [u32],
    ) -> Result<()> {
        let score_bytes = if self == Self::Wide { 0 } else { 4 };
        let bytes = &mut Cursor::at(block, score_bytes);
        match self {
            Self::V1 if documents.len() < self.block_len() => {
                for number in documents.iter_mut().chain(frequencies) {
                    *number = bytes.uint(4)? as u32;
                }
            }
            _ if documents.len() < self.block_len() => {
                let mut last: u32 = 0;
                for document in documents {
                    last = last.wrapping_add(read_varint(bytes)?);
                    *document = last;
                }
                for frequency in frequencies {
                    *frequency = read_varint(bytes)?;
                }
            }
            Self::V1 | Self::V2 => {
                unpack_ascending::<BitPacker4x>(bytes, documents)?;
                unpack(bytes, frequencies)?;
            }
            Self::Wide => {
                unpack_ascending::<BitPacker8x>(bytes, documents)?;
                unpack_patched(bytes, frequencies)?;
            }
        }
        Ok(())
    }

    /// Appends one block, in any codec but the first. `best` is its documents' highest score.
    pub(crate) fn encode(
        self,
        documents: &[u32],
        frequencies: &[u32],
        best: f32,
        out: &mut Vec<u8>,
    ) {
        if self != Self::Wide {
            out.extend(best.to_le_bytes());
        }
        if documents.len() < self.block_len() {
            let mut last = 0;
            for &document in documents {
                write_varint(document - std::mem::replace(&mut last, document), out);
            }
            frequencies.iter().for_each(|&of| write_varint(of, out));
        } else if self == Self::Wide {
            pack_ascending::<BitPacker8x>(documents, out);
            let packer = BitPacker8x::new();
            let width = packer.num_bits(frequencies);
            let patches = 0;
            out.extend([width, patches]);
            packer.compress(frequencies, room::<BitPacker8x>(width, out), width);
        } else {
            pack_ascending::<BitPacker4x>(documents, out);
            pack(frequencies, out);
        }
    }
}

fn malformed() -> Error {
    Error::damaged("a posting list is malformed")
}

pub(crate) fn read_varint(bytes: &mut Cursor) -> Result<u32> {
    let mut value = 0;
    for shift in (0..32).step_by(7) {
        let byte = bytes.take(1)?[0];
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(malformed())
}

pub(crate) fn write_varint(mut value: u32, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn read_width(bytes: &mut Cursor) -> Result<u8> {
    let width = bytes.take(1)?[0];
    (width <= 32).then_some(width).ok_or_else(malformed)
}

/// Reads 128 numbers.
pub(crate) fn unpack(bytes: &mut Cursor, numbers: &mut [u32]) -> Result<()> {
    let width = read_width(bytes)?;
    let packed = bytes.take(BitPacker4x::compressed_block_size(width))?;
    BitPacker4x::new().decompress(packed, numbers, width);
    Ok(())
}

fn unpack_ascending<P: BitPacker>(bytes: &mut Cursor, numbers: &mut [u32]) -> Result<()> {
    let first = bytes.uint(4)? as u32;
    let width = read_width(bytes)?;
    let packed = bytes.take(P::compressed_block_size(width))?;
    P::new().decompress_sorted(first, packed, numbers, width);
    Ok(())
}

/// Reads the low bits of 256 numbers, and then the high bits of those that have any.
fn unpack_patched(bytes: &mut Cursor, numbers: &mut [u32]) -> Result<()> {
    let width = read_width(bytes)?;
    let patches = bytes.uint(1)?;
    let packed = bytes.take(BitPacker8x::compressed_block_size(width))?;
    BitPacker8x::new().decompress(packed, numbers, width);
    for _ in 0..patches {
        let at = bytes.uint(1)?;
        let high = read_varint(bytes)?.checked_shl(width.into());
        numbers[at] |= high.ok_or_else(malformed)?;
    }
    Ok(())
}

/// Appends the bytes that a block of some width takes.
fn room<P: BitPacker>(width: u8, out: &mut Vec<u8>) -> &mut [u8] {
    let start = out.len();
    out.resize(start + P::compressed_block_size(width), 0);
    &mut out[start..]
}

/// Writes 128 numbers.
pub(crate) fn pack(numbers: &[u32], out: &mut Vec<u8>) {
    let packer = BitPacker4x::new();
    let width = packer.num_bits(numbers);
    out.push(width);
    packer.compress(numbers, room::<BitPacker4x>(width, out), width);
}

fn pack_ascending<P: BitPacker>(numbers: &[u32], out: &mut Vec<u8>) {
    let packer = P::new();
    let width = packer.num_bits_sorted(numbers[0], numbers);
    out.extend(numbers[0].to_le_bytes());
    out.push(width);
    packer.compress_sorted(numbers[0], numbers, room::<P>(width, out), width);
}
