//! The encodings of a buffer of values, and how to undo them.

use lance_encoding::format::pb21::compressive_encoding::Compression;
use lance_encoding::format::pb21::{CompressionScheme, CompressiveEncoding};
use multiversion::multiversion;

use super::inflate::Scheme;
use super::{Scratch, bitpack, runs};
use crate::{Cursor, Error, Result, Word};

/// An encoding of fixed-width values. Widths are in bytes.
#[derive(Debug)]
pub(super) enum Codec {
    Flat {
        width: usize,
    },
    /// One bit per value, decoded to one byte each.
    Bits,
    /// Inline bit-packing: each block starts with its own number of bits per value.
    Packed {
        width: usize,
    },
    /// Out-of-line bit-packing: every block has `bits` bits per value.
    PackedAlike {
        width: usize,
        bits: usize,
    },
    /// Byte-stream split.
    Split {
        width: usize,
    },
    /// Run-length encoding.
    Runs {
        values: Box<Codec>,
        lengths: Box<Codec>,
    },
    Compressed(Scheme, Box<Codec>),
}

/// Takes a layer of LZ4 or Zstandard off an encoding, if it has one.
pub(super) fn unwrap_compression(
    encoding: &CompressiveEncoding,
) -> Option<(Option<Scheme>, &Compression)> {
    let Compression::General(general) = encoding.compression.as_ref()? else {
        return Some((None, encoding.compression.as_ref()?));
    };
    let scheme = match general.compression.as_ref()?.scheme() {
        CompressionScheme::CompressionAlgorithmLz4 => Scheme::Lz4,
        CompressionScheme::CompressionAlgorithmZstd => Scheme::Zstd,
        CompressionScheme::CompressionAlgorithmUnspecified => return None,
    };
    Some((Some(scheme), general.values.as_ref()?.compression.as_ref()?))
}

/// The bits per value of a flat, uncompressed encoding. `None` for any other encoding.
pub(super) fn flat_bits(encoding: Option<&CompressiveEncoding>) -> Option<usize> {
    match encoding?.compression.as_ref()? {
        Compression::Flat(flat) if flat.data.is_none() => usize::try_from(flat.bits_per_value).ok(),
        _ => None,
    }
}

fn word_width(bits: u64) -> Option<usize> {
    matches!(bits, 8 | 16 | 32 | 64).then_some(bits as usize / 8)
}

impl Codec {
    /// `None` for an encoding that is left to the reference decoder.
    pub(super) fn of(encoding: &CompressiveEncoding) -> Option<Self> {
        let (scheme, inner) = unwrap_compression(encoding)?;
        let codec = match inner {
            Compression::Flat(flat) if flat.data.is_none() => match flat.bits_per_value {
                1 => Self::Bits,
                bits @ 8..=0x10_0000 if bits % 8 == 0 => Self::Flat {
                    width: bits as usize / 8,
                },
                _ => return None,
            },
            Compression::InlineBitpacking(packed) if packed.values.is_none() => Self::Packed {
                width: word_width(packed.uncompressed_bits_per_value)?,
            },
            Compression::OutOfLineBitpacking(packed) => {
                let width = word_width(packed.uncompressed_bits_per_value)?;
                Self::PackedAlike {
                    width,
                    bits: flat_bits(packed.values.as_deref()).filter(|&bits| bits <= width * 8)?,
                }
            }
            Compression::ByteStreamSplit(split) => Self::Split {
                width: flat_bits(split.values.as_deref()).filter(|bits| matches!(bits, 32 | 64))?
                    / 8,
            },
            Compression::Rle(rle) => {
                let values = Self::of(rle.values.as_ref()?)?;
                let lengths = Self::of(rle.run_lengths.as_ref()?)?;
                let widths_known = matches!(
                    (values.width(), lengths.width()),
                    (1 | 2 | 4 | 8 | 16, 1 | 2 | 4)
                );
                if !widths_known || values.is_bits() || !(values.is_flat() || lengths.is_flat()) {
                    return None;
                }
                Self::Runs {
                    values: Box::new(values),
                    lengths: Box::new(lengths),
                }
            }
            _ => return None,
        };
        Some(match scheme {
            Some(scheme) => Self::Compressed(scheme, Box::new(codec)),
            None => codec,
        })
    }

    /// The width of a decoded value.
    pub(super) fn width(&self) -> usize {
        match self {
            Self::Flat { width }
            | Self::Packed { width }
            | Self::PackedAlike { width, .. }
            | Self::Split { width } => *width,
            Self::Bits => 1,
            Self::Runs { values: inner, .. } | Self::Compressed(_, inner) => inner.width(),
        }
    }

    pub(super) fn is_bits(&self) -> bool {
        matches!(self, Self::Bits) || matches!(self, Self::Compressed(_, inner) if inner.is_bits())
    }

    fn is_flat(&self) -> bool {
        matches!(self, Self::Flat { .. })
            || matches!(self, Self::Compressed(_, inner) if inner.is_flat())
    }

    /// Decodes `count` values into the start of `out`. Only run-length encoding has a `second`
    /// buffer.
    pub(super) fn decode(
        &self,
        data: &[u8],
        second: Option<&[u8]>,
        count: usize,
        out: &mut Scratch,
    ) -> Result<()> {
        let mut cursor = Cursor::new(data);
        match self {
            Self::Flat { width } => {
                let values = cursor.take(count * width)?;
                out.room(values.len()).copy_from_slice(values);
            }
            Self::Bits => {
                let bits = cursor.take(count.div_ceil(8))?;
                for (values, &byte) in out
                    .room(bits.len() * 8)
                    .as_chunks_mut::<8>()
                    .0
                    .iter_mut()
                    .zip(bits)
                {
                    *values = std::array::from_fn(|bit| byte >> bit & 1);
                }
            }
            Self::Packed { width } => bitpack::unpack_inline(*width, data, count, out)?,
            Self::PackedAlike { width, bits } => {
                bitpack::unpack_blocks(*width, *bits, data, count, out)?
            }
            Self::Split { width: 4 } => {
                join_streams::<4>(cursor.take(count * 4)?, out.room(count * 4))
            }
            Self::Split { .. } => join_streams::<8>(cursor.take(count * 8)?, out.room(count * 8)),
            Self::Compressed(scheme, inner) => {
                inner.decode(&scheme.inflate(data)?, second, count, out)?
            }
            Self::Runs { values, lengths } => {
                let (value_data, length_data) = match second {
                    Some(second) => (data, second),
                    None => (cursor.prefixed(8)?, cursor.rest()),
                };
                // The number of runs is stored nowhere: it follows from whichever buffer is flat.
                let mut unpacked = Scratch::default();
                let flat_values = values.flat(value_data)?;
                let flat_lengths = lengths.flat(length_data)?;
                let (value_bytes, length_bytes) = match (&flat_values, &flat_lengths) {
                    (Some(values), Some(lengths)) => (&values[..], &lengths[..]),
                    (Some(flat), None) => (
                        &flat[..],
                        lengths.decoded(length_data, flat.len() / values.width(), &mut unpacked)?,
                    ),
                    (None, Some(flat)) => (
                        values.decoded(value_data, flat.len() / lengths.width(), &mut unpacked)?,
                        &flat[..],
                    ),
                    (None, None) => return Err(Error::damaged("runs have no count")),
                };
                runs::expand(
                    (values.width(), value_bytes),
                    (lengths.width(), length_bytes),
                    count,
                    out,
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn decoded<'a>(
        &self,
        data: &[u8],
        count: usize,
        out: &'a mut Scratch,
    ) -> Result<&'a [u8]> {
        self.decode(data, None, count, out)?;
        Ok(out.get(count * self.width()))
    }

    /// The values of a flat buffer, decompressed if need be. `None` for any other codec.
    fn flat<'a>(&self, data: &'a [u8]) -> Result<Option<std::borrow::Cow<'a, [u8]>>> {
        Ok(match self {
            Self::Flat { .. } => Some(data.into()),
            Self::Compressed(scheme, inner) if matches!(**inner, Self::Flat { .. }) => {
                Some(scheme.inflate(data)?.into())
            }
            _ => None,
        })
    }
}

/// Undoes byte-stream split, which stores every first byte, then every second byte, and so on.
#[multiversion(targets = "simd")]
fn join_streams<const WIDTH: usize>(data: &[u8], out: &mut [u8]) {
    let (out, _) = out.as_chunks_mut::<WIDTH>();
    let count = out.len();
    let streams: [&[u8]; WIDTH] = std::array::from_fn(|byte| &data[byte * count..][..count]);
    for (index, value) in out.iter_mut().enumerate() {
        *value = std::array::from_fn(|byte| streams[byte][index]);
    }
}

/// Reads and validates the `count + 1` offsets of strings in a buffer of length `bytes`.
pub(super) fn read_offsets(
    width: usize,
    data: &[u8],
    count: usize,
    bytes: usize,
    out: &mut Vec<u32>,
) -> Result<()> {
    let stored = Cursor::new(data).take((count + 1) * width)?;
    out.clear();
    if width == 4 {
        out.extend(u32::view(stored).iter().map(|&offset| u32::load(offset)));
    } else {
        out.extend(
            u64::view(stored)
                .iter()
                .map(|&offset| u32::try_from(u64::load(offset)).unwrap_or(u32::MAX)),
        );
    }
    check_offsets(out, bytes)
}

#[multiversion(targets = "simd")]
pub(super) fn check_offsets(offsets: &[u32], bytes: usize) -> Result<()> {
    let descents = offsets
        .iter()
        .zip(&offsets[1..])
        .fold(0, |any, (start, end)| any | u32::from(start > end));
    if descents != 0 || offsets[offsets.len() - 1] as usize > bytes {
        return Err(Error::damaged(
            "string offsets are out of order or out of range",
        ));
    }
    Ok(())
}
