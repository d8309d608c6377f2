//! Arrow arrays into DuckDB's vectors: flat types directly, and all others through DuckDB's Arrow
//! importer.

use std::mem::MaybeUninit;
use std::slice::from_raw_parts_mut;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, ByteArrayType, DataType, FieldRef, Schema};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use pennon_format::{Error, Result};
use pennon_scan::Order;

use crate::host::{CHUNK_ROWS, Context, LogicalType, Owned, call, copy_string, get, own, sys};
use crate::types::SqlType;

pub type RawChunk = sys::duckdb_v2_data_chunk_handle;
type RawVector = sys::duckdb_v2_vector_handle;

/// The size of a string's slot in a vector.
const STRING_SLOT_BYTES: usize = 16;
/// DuckDB keeps a string this short within its slot.
const INLINE_BYTES: usize = 12;

/// How one column's values reach a vector.
#[derive(Clone)]
pub enum Conversion {
    /// They are copied into a vector of this type.
    Direct(SqlType),
    /// They are cast to the field's type, which is [`readable`](crate::types::readable), and DuckDB
    /// imports that.
    Imported(FieldRef),
    /// There are none. DuckDB asks for such a column when it needs only the number of rows.
    Placeholder,
}

/// A column as DuckDB declares it.
pub struct Declaration {
    pub name: String,
    pub logical_type: LogicalType,
}

fn importer(
    context: Context,
    fields: &[FieldRef],
) -> Result<Owned<sys::_duckdb_v2_arrow_importer>> {
    let mut schema = FFI_ArrowSchema::try_from(Schema::new(fields))?;
    let schema = (&raw mut schema).cast();
    // SAFETY: the context is live, and both sides lay a schema out as the Arrow C interface says.
    unsafe {
        own!(
            duckdb_v2_arrow_importer_create(context.raw(), schema, 0),
            duckdb_v2_arrow_importer_destroy
        )
    }
}

/// The names and types that DuckDB gives to Arrow fields.
pub fn declarations(context: Context, fields: &[FieldRef]) -> Result<Vec<Declaration>> {
    let importer = importer(context, fields)?;
    // SAFETY: the importer is live.
    let schema = unsafe {
        own!(
            duckdb_v2_arrow_importer_get_schema(importer.raw()),
            duckdb_v2_schema_destroy
        )
    }?;
    let declaration = |index| {
        let mut name = sys::duckdb_v2_str::default();
        // SAFETY: the name and the type belong to the live schema, and both are copied.
        unsafe {
            let lent_type = get!(duckdb_v2_schema_get_field(schema.raw(), index, &mut name))?;
            let logical_type = LogicalType::from_raw(get!(duckdb_v2_logical_type_copy(lent_type))?);
            Ok(Declaration {
                name: copy_string(name),
                logical_type,
            })
        }
    };
    (0..fields.len() as u64).map(declaration).collect()
}

/// An empty chunk with a vector of each type.
pub fn new_chunk<'a>(
    context: Context,
    types: impl Iterator<Item = &'a LogicalType>,
) -> Result<Owned<sys::_duckdb_v2_data_chunk>> {
    let factory = context.factory()?;
    let types: Vec<_> = types.map(LogicalType::raw).collect();
    let count = types.len() as u64;
    // SAFETY: the factory and the types are live.
    unsafe {
        own!(
            duckdb_v2_data_chunk_create(factory, types.as_ptr(), count),
            duckdb_v2_data_chunk_destroy
        )
    }
}

/// Fills a chunk with `rows` rows of the arrays, from `start`. Each conversion but a placeholder
/// takes the next array.
///
/// # Safety
/// The chunk is live and empty, nothing else is using it, and its vectors have the types that the
/// conversions give.
pub unsafe fn fill(
    context: Context,
    chunk: RawChunk,
    conversions: &[Conversion],
    arrays: &[ArrayRef],
    start: usize,
    rows: usize,
) -> Result<()> {
    if rows > CHUNK_ROWS {
        return Err(Error::internal("a chunk is too long"));
    }
    let mut arrays = arrays.iter().map(|array| array.slice(start, rows));
    let mut next_array = || {
        arrays
            .next()
            .ok_or_else(|| Error::internal("a column is missing"))
    };
    for (index, conversion) in conversions.iter().enumerate() {
        // SAFETY: an empty chunk's vectors are flat, and the caller vouches for their types. Each
        // is sized first.
        unsafe {
            let vector = get!(duckdb_v2_data_chunk_get_vector(chunk, index as u64))?;
            call!(duckdb_v2_vector_set_size(vector, rows as u64))?;
            match conversion {
                Conversion::Direct(to) => {
                    FlatVector::new(vector, rows, to.order()).write(&next_array()?)?
                }
                Conversion::Imported(field) => import(context, vector, field, &next_array()?)?,
                Conversion::Placeholder => {
                    FlatVector::new(vector, rows, SqlType::Boolean.order())
                        .slots()?
                        .fill(MaybeUninit::new(0));
                }
            }
        }
    }
    Ok(())
}

/// # Safety
/// The vector is live, nothing else is using it, and it has the type that DuckDB gives to the
/// field.
unsafe fn import(
    context: Context,
    vector: RawVector,
    field: &FieldRef,
    array: &ArrayRef,
) -> Result<()> {
    let array = cast(array, field.data_type())?;
    let fields = vec![field.as_ref().clone().with_nullable(true).into()];
    let importer = importer(context, &fields)?;
    let rows = StructArray::try_new(fields.into(), vec![array], None)?;
    let mut exported = FFI_ArrowArray::new(&rows.into_data());
    // SAFETY: the array has the importer's schema. A vector that refers to another shares its
    // memory, and keeps it.
    unsafe {
        call!(duckdb_v2_arrow_importer_append(
            importer.raw(),
            (&raw mut exported).cast(),
            true,
            true
        ))?;
        let chunk = own!(
            duckdb_v2_arrow_importer_next_chunk(importer.raw()),
            duckdb_v2_data_chunk_destroy
        )?;
        let imported = get!(duckdb_v2_data_chunk_get_vector(chunk.raw(), 0))?;
        call!(duckdb_v2_vector_reference(vector, imported))
    }
}

/// A vector that is being written. It has one slot of a fixed width for each row.
struct FlatVector {
    raw: RawVector,
    rows: usize,
    order: Order,
}

impl FlatVector {
    /// # Safety
    /// The vector is flat, has room for `rows` values of this order, and is live and not otherwise
    /// used for as long as the result is.
    unsafe fn new(raw: RawVector, rows: usize, order: Order) -> Self {
        Self { raw, rows, order }
    }

    fn width(&self) -> usize {
        match self.order {
            Order::Signed(width) | Order::Unsigned(width) | Order::Float(width) => width,
            Order::Bytes => STRING_SLOT_BYTES,
        }
    }

    fn slots(&mut self) -> Result<&mut [MaybeUninit<u8>]> {
        // SAFETY: by the contract of `new`, the vector has this many bytes and nothing else refers
        // to them.
        unsafe {
            let data = get!(duckdb_v2_vector_get_data_mutable(self.raw))?;
            Ok(from_raw_parts_mut(data.cast(), self.rows * self.width()))
        }
    }

    fn write(&mut self, array: &ArrayRef) -> Result<()> {
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            self.write_nulls(nulls)?;
        }
        match (array.data_type(), self.order) {
            (DataType::Boolean, Order::Unsigned(1)) => {
                for (slot, value) in self.slots()?.iter_mut().zip(array.as_boolean().values()) {
                    slot.write(value.into());
                }
                Ok(())
            }
            (DataType::Utf8, Order::Bytes) => self.write_strings(array.as_string::<i32>()),
            (DataType::LargeUtf8, Order::Bytes) => self.write_strings(array.as_string::<i64>()),
            (DataType::Binary, Order::Bytes) => self.write_strings(array.as_binary::<i32>()),
            (DataType::LargeBinary, Order::Bytes) => self.write_strings(array.as_binary::<i64>()),
            (other, Order::Bytes) => Err(Error::internal(format!("{other} is not a string"))),
            _ => self.write_numbers(array),
        }
    }

    fn write_nulls(&mut self, nulls: &NullBuffer) -> Result<()> {
        // SAFETY: DuckDB allocates and initializes a bit for each row, and nothing else refers to
        // them.
        let words = unsafe {
            let first = get!(duckdb_v2_vector_flat_get_validity_mutable(self.raw))?;
            from_raw_parts_mut(first, self.rows.div_ceil(64))
        };
        for (word, bits) in words
            .iter_mut()
            .zip(nulls.inner().bit_chunks().iter_padded())
        {
            *word = bits;
        }
        Ok(())
    }

    fn write_numbers(&mut self, array: &ArrayRef) -> Result<()> {
        let data = array.to_data();
        let values = |stored_width| {
            &data.buffers()[0][data.offset() * stored_width..][..data.len() * stored_width]
        };
        let width = self.width();
        let slots = self.slots()?;
        match (array.data_type().primitive_width(), width) {
            (Some(stored_width), _) if stored_width == width => {
                slots.write_copy_of_slice(values(width));
            }
            (Some(16), 8) => narrow_decimals::<8>(slots, values(16)),
            (Some(16), 4) => narrow_decimals::<4>(slots, values(16)),
            (Some(16), 2) => narrow_decimals::<2>(slots, values(16)),
            _ => {
                return Err(Error::internal(format!(
                    "{} is not {width} bytes wide",
                    array.data_type()
                )));
            }
        }
        Ok(())
    }

    /// A slot holds the length in four bytes. Then comes either the string padded with zeros, or
    /// the string's first four bytes and its address.
    fn write_strings<T: ByteArrayType>(&mut self, array: &GenericByteArray<T>) -> Result<()> {
        let offsets = array.value_offsets();
        let bytes = array.value_data();
        let first = offsets[0].as_usize();
        let last = offsets[array.len()].as_usize();
        let longest = array.offsets().lengths().max().unwrap_or(0);
        if longest > u32::MAX as usize {
            return Err(Error::unsupported(
                "DuckDB cannot hold a value of 4 GiB or more",
            ));
        }
        let address = if longest > INLINE_BYTES {
            self.copy_to_arena(&bytes[first..last])?
        } else {
            0
        };
        let (slots, _) = self.slots()?.as_chunks_mut::<STRING_SLOT_BYTES>();
        for (slot, ends) in slots.iter_mut().zip(offsets.windows(2)) {
            let start = ends[0].as_usize();
            let len = (ends[1] - ends[0]).as_usize();
            // Reading 16 bytes and masking them is faster than a copy of variable length.
            let head = match bytes[start..].first_chunk() {
                Some(head) => u128::from_le_bytes(*head),
                None => bytes[start..]
                    .iter()
                    .rfold(0, |head, &byte| head << 8 | u128::from(byte)),
            };
            let after_len = if len <= INLINE_BYTES {
                head & ((1 << (8 * len)) - 1)
            } else {
                u128::from(head as u32) | ((address + start - first) as u128) << 32
            };
            slot.write_copy_of_slice(&(len as u128 | after_len << 32).to_le_bytes());
        }
        Ok(())
    }

    /// Copies bytes into memory that the vector owns, and returns their address there.
    fn copy_to_arena(&mut self, bytes: &[u8]) -> Result<usize> {
        // SAFETY: the arena belongs to the live vector, and gives as many new bytes as are copied.
        unsafe {
            let arena = get!(duckdb_v2_vector_get_arena(self.raw))?;
            let copy = get!(duckdb_v2_arena_allocate(arena, bytes.len() as u64))?;
            copy.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            Ok(copy.expose_provenance())
        }
    }
}

/// Arrow's decimals all take 16 bytes, and DuckDB's as few as their digits need.
fn narrow_decimals<const WIDTH: usize>(slots: &mut [MaybeUninit<u8>], values: &[u8]) {
    let (slots, _) = slots.as_chunks_mut::<WIDTH>();
    let (values, _) = values.as_chunks::<16>();
    for (slot, value) in slots.iter_mut().zip(values) {
        slot.write_copy_of_slice(&value[..WIDTH]);
    }
}
