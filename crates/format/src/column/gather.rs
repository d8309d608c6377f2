//! Copies the selected values of pieces into an Arrow array.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanArray, GenericByteArray, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowNativeType, BinaryType, ByteArrayType, DataType, LargeBinaryType, LargeUtf8Type, Utf8Type,
};
use arrow::error::ArrowError;
use multiversion::multiversion;

use crate::{
    Error, Piece, Plain, Result, Selection, Shape, Strings, Values, Word, for_each_bit, low_bits,
    test_window,
};

/// Builds one Arrow array from the selected rows of successive pieces.
pub(super) struct Gather {
    /// A bit for each NULL row, up to the last one.
    nulls: Vec<u64>,
    out: Out,
}

/// The values gathered so far. `Wn` holds values of n bytes, and `Wide` any other fixed width.
enum Out {
    W1(Vec<u8>),
    W2(Vec<u16>),
    W4(Vec<u32>),
    W8(Vec<u64>),
    W16(Vec<i128>),
    Wide(usize, MutableBuffer),
    Strings(StringsOut),
}

impl Gather {
    /// `rows` is the capacity to reserve. A string column takes no further row once it has passed
    /// `most_bytes`.
    pub(super) fn new(shape: Shape, rows: usize, most_bytes: usize) -> Self {
        let out = match shape.width() {
            Some(1) => Out::W1(Vec::with_capacity(rows)),
            Some(2) => Out::W2(Vec::with_capacity(rows)),
            Some(4) => Out::W4(Vec::with_capacity(rows)),
            Some(8) => Out::W8(Vec::with_capacity(rows)),
            Some(16) => Out::W16(Vec::with_capacity(rows)),
            Some(width) => Out::Wide(width, MutableBuffer::with_capacity(rows * width)),
            None => Out::Strings(StringsOut::new(rows, most_bytes)),
        };
        Self {
            nulls: Vec::new(),
            out,
        }
    }

    pub(super) fn append(&mut self, piece: &Piece, selection: &Selection) {
        if self.is_full() {
            return;
        }
        let (plain, codes) = match piece.values {
            Values::Plain(plain) => (plain, None),
            Values::Coded { dictionary, codes } => (dictionary.values(), Some(codes)),
        };
        if let Some(nulls) = piece.nulls {
            let first = self.len();
            note_nulls(
                &nulls[..piece.len],
                (selection, piece.at),
                first,
                &mut self.nulls,
            );
        }
        let rows = Rows {
            selection,
            at: piece.at,
            len: piece.len,
            codes,
        };
        match (&mut self.out, plain) {
            (Out::W1(out), Plain::Fixed { bytes, .. }) => copy_words(bytes, rows, out),
            (Out::W2(out), Plain::Fixed { bytes, .. }) => copy_words(bytes, rows, out),
            (Out::W4(out), Plain::Fixed { bytes, .. }) => copy_words(bytes, rows, out),
            (Out::W8(out), Plain::Fixed { bytes, .. }) => copy_words(bytes, rows, out),
            (Out::W16(out), Plain::Fixed { bytes, .. }) => copy_words(bytes, rows, out),
            (Out::Wide(_, out), _) => {
                rows.for_each(|index| out.extend_from_slice(plain.get(index)))
            }
            (Out::Strings(out), Plain::Strings(strings)) => out.append(strings, rows),
            _ => debug_assert!(false, "a piece has its column's shape"),
        }
    }

    pub(super) fn is_full(&self) -> bool {
        matches!(&self.out, Out::Strings(strings) if strings.is_full())
    }

    /// Makes room for more bytes of wide values.
    pub(super) fn reserve(&mut self, bytes: usize) {
        if let Out::Wide(_, out) = &mut self.out {
            out.reserve(bytes);
        }
    }

    /// The size of the values appended so far.
    pub(super) fn bytes(&self) -> usize {
        match &self.out {
            Out::W1(out) => size_of_val(&out[..]),
            Out::W2(out) => size_of_val(&out[..]),
            Out::W4(out) => size_of_val(&out[..]),
            Out::W8(out) => size_of_val(&out[..]),
            Out::W16(out) => size_of_val(&out[..]),
            Out::Wide(_, out) => out.len(),
            Out::Strings(out) => out.bytes.len() + 4 * out.ends.len(),
        }
    }

    /// The rows appended so far.
    pub(super) fn len(&self) -> usize {
        match &self.out {
            Out::W1(out) => out.len(),
            Out::W2(out) => out.len(),
            Out::W4(out) => out.len(),
            Out::W8(out) => out.len(),
            Out::W16(out) => out.len(),
            Out::Wide(width, out) => out.len() / width,
            Out::Strings(out) => out.ends.len() - 1,
        }
    }

    pub(super) fn finish(mut self, data_type: &DataType) -> Result<ArrayRef> {
        let rows = self.len();
        let nulls = (!self.nulls.is_empty()).then(|| {
            self.nulls.resize(rows.div_ceil(64), 0);
            let valid = self.nulls.iter().map(|word| (!word).to_le()).collect();
            NullBuffer::new(BooleanBuffer::new(valid, 0, rows))
        });
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let values = match self.out {
            Out::W1(bytes) if *data_type == DataType::Boolean => {
                return Ok(Arc::new(BooleanArray::new(
                    BooleanBuffer::collect_bool(bytes.len(), |row| bytes[row] != 0),
                    nulls,
                )));
            }
            Out::Strings(strings) => return strings.finish(data_type, nulls),
            Out::W1(out) => Buffer::from_vec(out),
            Out::W2(out) => Buffer::from_vec(out),
            Out::W4(out) => Buffer::from_vec(out),
            Out::W8(out) => Buffer::from_vec(out),
            Out::W16(out) => Buffer::from_vec(out),
            Out::Wide(_, out) => out.into(),
        };
        let data = ArrayData::builder(data_type.clone())
            .len(rows)
            .add_buffer(values)
            .nulls(nulls)
            .build();
        data.map(make_array).map_err(Error::damaged)
    }
}

/// Sets a bit for each selected NULL of a piece. Its first selected row gets the bit `first`.
#[multiversion(targets = "simd")]
fn note_nulls(
    nulls: &[u16],
    (selection, at): (&Selection, usize),
    mut first: usize,
    out: &mut Vec<u64>,
) {
    selection.for_each_window(at, nulls.len(), |offset, _, selected| {
        let found = test_window(&nulls[offset..], selected, |null| null != 0) & selected;
        if found != 0 {
            out.resize(out.len().max(first / 64 + 2), 0);
            for_each_bit(found, |bit| {
                let row = first + (selected & ((1 << bit) - 1)).count_ones() as usize;
                out[row / 64] |= 1 << (row % 64);
            });
        }
        first += selected.count_ones() as usize;
    });
}

/// An array of the given values, with `None` for NULL.
pub fn to_array<'a>(
    data_type: &DataType,
    values: impl ExactSizeIterator<Item = Option<&'a [u8]>>,
) -> Result<ArrayRef> {
    let shape =
        Shape::of(data_type).ok_or_else(|| Error::internal("a nested array has no flat values"))?;
    let mut gather = Gather::new(shape, values.len(), usize::MAX);
    let only_row = Selection::whole(0, 1);
    let blank = vec![0; shape.width().unwrap_or(0)];
    for value in values {
        let bytes = value.unwrap_or(&blank);
        let offsets = [0, bytes.len() as u32];
        let plain = shape.width().map_or(
            Plain::Strings(Strings {
                offsets: &offsets,
                bytes,
            }),
            |width| Plain::Fixed { width, bytes },
        );
        let nulls = value.is_none().then_some(&[1][..]);
        gather.append(
            &Piece {
                at: 0,
                len: 1,
                nulls,
                values: Values::Plain(plain),
            },
            &only_row,
        );
    }
    gather.finish(data_type)
}

/// The selected rows of a piece, as indices into its values or its dictionary.
#[derive(Clone, Copy)]
struct Rows<'a> {
    selection: &'a Selection,
    at: usize,
    len: usize,
    codes: Option<&'a [u32]>,
}

impl Rows<'_> {
    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(usize)) {
        match self.codes {
            Some(codes) => self
                .selection
                .for_each(self.at, self.len, |row| visit(codes[row] as usize)),
            None => self.selection.for_each(self.at, self.len, visit),
        }
    }
}

#[multiversion(targets = "simd")]
fn copy_words<T: Word>(bytes: &[u8], rows: Rows, out: &mut Vec<T>) {
    let values = T::view(bytes);
    rows.selection
        .for_each_window(rows.at, rows.len, |offset, len, bits| {
            match (rows.codes, bits == low_bits(len)) {
                (None, true) => out.extend(
                    values[offset..offset + len]
                        .iter()
                        .map(|&value| T::load(value)),
                ),
                (None, false) => for_each_bit(bits, |bit| out.push(T::load(values[offset + bit]))),
                (Some(codes), true) => out.extend(
                    codes[offset..offset + len]
                        .iter()
                        .map(|&code| T::load(values[code as usize])),
                ),
                (Some(codes), false) => for_each_bit(bits, |bit| {
                    out.push(T::load(values[codes[offset + bit] as usize]))
                }),
            }
        });
}

struct StringsOut {
    /// Arrow-style offsets into `bytes`: a leading 0, then the end of each string.
    ends: Vec<usize>,
    bytes: Vec<u8>,
    most_bytes: usize,
}

impl StringsOut {
    fn new(rows: usize, most_bytes: usize) -> Self {
        let mut ends = Vec::with_capacity(rows + 1);
        ends.push(0);
        Self {
            ends,
            bytes: Vec::with_capacity(rows * 8),
            most_bytes,
        }
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.bytes.len() > self.most_bytes
    }

    fn append(&mut self, strings: Strings, rows: Rows) {
        if rows.codes.is_none() && rows.selection.all_in(rows.at, rows.len) {
            let base = self.bytes.len();
            let first = strings.offsets[0];
            self.bytes.extend_from_slice(strings.joined(0..rows.len));
            self.ends.extend(
                strings.offsets[1..]
                    .iter()
                    .map(|offset| base + (offset - first) as usize),
            );
            return;
        }
        rows.for_each(|index| {
            if self.is_full() {
                return;
            }
            let start = strings.offsets[index] as usize;
            let len = strings.get(index).len();
            let end = self.bytes.len() + len;
            // Copying a fixed 32 bytes and then truncating spares short strings a call to `memcpy`.
            match strings.bytes[start..].first_chunk::<32>() {
                Some(padded) if len <= padded.len() => self.bytes.extend_from_slice(padded),
                _ => self.bytes.extend_from_slice(strings.get(index)),
            }
            self.bytes.truncate(end);
            self.ends.push(end);
        });
    }

    fn finish(self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        match data_type {
            DataType::Utf8 => self.array::<Utf8Type>(nulls),
            DataType::LargeUtf8 => self.array::<LargeUtf8Type>(nulls),
            DataType::Binary => self.array::<BinaryType>(nulls),
            _ => self.array::<LargeBinaryType>(nulls),
        }
        .map_err(Error::damaged)
    }

    fn array<T: ByteArrayType>(
        self,
        nulls: Option<NullBuffer>,
    ) -> std::result::Result<ArrayRef, ArrowError> {
        T::Offset::from_usize(self.bytes.len())
            .ok_or(ArrowError::OffsetOverflowError(self.bytes.len()))?;
        let offsets = OffsetBuffer::new(
            self.ends
                .iter()
                .map(|&end| T::Offset::usize_as(end))
                .collect(),
        );
        Ok(Arc::new(GenericByteArray::<T>::try_new(
            offsets,
            Buffer::from_vec(self.bytes),
            nulls,
        )?))
    }
}
