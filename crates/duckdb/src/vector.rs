//! Arrow arrays into DuckDB's vectors: flat types directly, and all others through DuckDB's Arrow importer.

use std::slice::from_raw_parts_mut;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, ByteArrayType, DataType, FieldRef, Schema};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use pennon_format::{Error, Result};
use pennon_scan::Order;

use crate::host::{CHUNK_ROWS, Context, LogicalType, Owned, call, get, string_of, sys};
use crate::types::SqlType;

pub type Chunk = sys::duckdb_v2_data_chunk_handle;
type Vector = sys::duckdb_v2_vector_handle;

/// DuckDB keeps a string this short within its 16-byte slot.
const INLINE_BYTES: usize = 12;

/// How one column's values reach a vector.
#[derive(Clone)]
pub enum Route {
    Direct(SqlType),
    /// The field's type is [`readable`](crate::types::readable).
    Imported(FieldRef),
    /// Only the number of rows matters.
    Nowhere,
}

fn importer(
    context: Context,
    fields: &[FieldRef],
) -> Result<Owned<sys::_duckdb_v2_arrow_importer>> {
    let mut schema = FFI_ArrowSchema::try_from(Schema::new(fields))?;
    let importer = get!(duckdb_v2_arrow_importer_create(
        context.0,
        (&raw mut schema).cast(),
        0
    ))?;
    Ok(Owned::new(importer, sys::duckdb_v2_arrow_importer_destroy))
}

/// The names and types that DuckDB gives to Arrow fields.
pub fn columns_of(context: Context, fields: &[FieldRef]) -> Result<Vec<(String, LogicalType)>> {
    let importer = importer(context, fields)?;
    let schema = Owned::new(
        get!(duckdb_v2_arrow_importer_get_schema(importer.raw))?,
        sys::duckdb_v2_schema_destroy,
    );
    let column = |index| {
        let mut name = sys::duckdb_v2_str::default();
        let lent = get!(duckdb_v2_schema_get_field(schema.raw, index, &mut name))?;
        Ok((
            string_of(name),
            LogicalType::new(get!(duckdb_v2_logical_type_copy(lent))?),
        ))
    };
    (0..fields.len() as u64).map(column).collect()
}

/// Fills a fresh chunk, whose types are those of the routes. There is an array for each route that goes somewhere.
pub fn fill(
    context: Context,
    chunk: Chunk,
    routes: &[Route],
    arrays: &[ArrayRef],
    start: usize,
    rows: usize,
) -> Result<()> {
    if rows > CHUNK_ROWS {
        return Err(Error::internal("a chunk is too long"));
    }
    let mut arrays = arrays.iter().map(|array| array.slice(start, rows));
    let mut next = || {
        arrays
            .next()
            .ok_or_else(|| Error::internal("a column is missing"))
    };
    for (index, route) in routes.iter().enumerate() {
        let vector = get!(duckdb_v2_data_chunk_get_vector(chunk, index as u64))?;
        call!(duckdb_v2_vector_set_size(vector, rows as u64))?;
        match route {
            Route::Direct(to) => write(vector, &next()?, to.order())?,
            Route::Imported(field) => import(context, vector, field, &next()?)?,
            Route::Nowhere => slots::<u8>(vector, rows)?.fill(0),
        }
    }
    Ok(())
}

fn import(context: Context, vector: Vector, field: &FieldRef, array: &ArrayRef) -> Result<()> {
    let (array, fields) = (
        cast(array, field.data_type())?,
        vec![field.as_ref().clone().with_nullable(true).into()],
    );
    let importer = importer(context, &fields)?;
    let mut exported =
        FFI_ArrowArray::new(&StructArray::try_new(fields.into(), vec![array], None)?.into_data());
    call!(duckdb_v2_arrow_importer_append(
        importer.raw,
        (&raw mut exported).cast(),
        true,
        true
    ))?;
    let chunk = Owned::new(
        get!(duckdb_v2_arrow_importer_next_chunk(importer.raw))?,
        sys::duckdb_v2_data_chunk_destroy,
    );
    let imported = get!(duckdb_v2_data_chunk_get_vector(chunk.raw, 0))?;
    call!(duckdb_v2_vector_reference(vector, imported))
}

/// The values of a flat vector of `rows` rows, each of the size of a `T`.
fn slots<'a, T>(vector: Vector, rows: usize) -> Result<&'a mut [T]> {
    let data = get!(duckdb_v2_vector_get_data_mutable(vector))?;
    // SAFETY: the vector has been sized, its type has this width, and only this thread writes to it.
    Ok(unsafe { from_raw_parts_mut(data.cast(), rows) })
}

fn write(vector: Vector, array: &ArrayRef, to: Order) -> Result<()> {
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        let words = get!(duckdb_v2_vector_flat_get_validity_mutable(vector))?;
        // SAFETY: the mask has a bit for each row.
        let words = unsafe { from_raw_parts_mut(words, array.len().div_ceil(64)) };
        words
            .iter_mut()
            .zip(nulls.inner().bit_chunks().iter_padded())
            .for_each(|(word, bits)| *word = bits);
    }
    match (array.data_type(), to) {
        (DataType::Boolean, Order::Unsigned(1)) => {
            let slots = slots::<u8>(vector, array.len())?;
            slots
                .iter_mut()
                .zip(array.as_boolean().values())
                .for_each(|(slot, value)| *slot = value.into());
            Ok(())
        }
        (DataType::Utf8, Order::Bytes) => write_strings(vector, array.as_string::<i32>()),
        (DataType::LargeUtf8, Order::Bytes) => write_strings(vector, array.as_string::<i64>()),
        (DataType::Binary, Order::Bytes) => write_strings(vector, array.as_binary::<i32>()),
        (DataType::LargeBinary, Order::Bytes) => write_strings(vector, array.as_binary::<i64>()),
        (_, Order::Signed(width) | Order::Unsigned(width) | Order::Float(width)) => {
            write_numbers(vector, array, width)
        }
        (other, Order::Bytes) => Err(Error::internal(format!("{other} is not a string"))),
    }
}

fn write_numbers(vector: Vector, array: &ArrayRef, width: usize) -> Result<()> {
    /// Arrow's decimals all take 16 bytes, and DuckDB's as few as their digits need.
    fn narrow<const WIDTH: usize>(slots: &mut [u8], values: &[u8]) {
        let pairs = slots
            .as_chunks_mut::<WIDTH>()
            .0
            .iter_mut()
            .zip(values.as_chunks::<16>().0);
        pairs.for_each(|(slot, value)| slot.copy_from_slice(&value[..WIDTH]));
    }
    let (data, slots) = (array.to_data(), slots::<u8>(vector, array.len() * width)?);
    let values = |stored| &data.buffers()[0][data.offset() * stored..][..data.len() * stored];
    match (array.data_type().primitive_width(), width) {
        (Some(stored), _) if stored == width => slots.copy_from_slice(values(width)),
        (Some(16), 8) => narrow::<8>(slots, values(16)),
        (Some(16), 4) => narrow::<4>(slots, values(16)),
        (Some(16), 2) => narrow::<2>(slots, values(16)),
        _ => {
            return Err(Error::internal(format!(
                "{} is not {width} bytes wide",
                array.data_type()
            )));
        }
    }
    Ok(())
}

/// A slot holds the length, and then either the string padded with zeros, or its first four bytes and its address.
fn write_strings<T: ByteArrayType>(vector: Vector, array: &GenericByteArray<T>) -> Result<()> {
    let (offsets, bytes) = (array.value_offsets(), array.value_data());
    let (first, last) = (offsets[0].as_usize(), offsets[array.len()].as_usize());
    let longest = array.offsets().lengths().max().unwrap_or(0);
    if longest > u32::MAX as usize {
        return Err(Error::unsupported(
            "DuckDB cannot hold a value of 4 GiB or more",
        ));
    }
    let mut kept = 0;
    if longest > INLINE_BYTES {
        let arena = get!(duckdb_v2_vector_get_arena(vector))?;
        let copy = get!(duckdb_v2_arena_allocate(arena, (last - first) as u64))?;
        // SAFETY: the arena has just given this many bytes.
        unsafe { from_raw_parts_mut(copy, last - first) }.copy_from_slice(&bytes[first..last]);
        kept = copy.expose_provenance();
    }
    for (slot, ends) in slots::<[u8; 16]>(vector, array.len())?
        .iter_mut()
        .zip(offsets.windows(2))
    {
        let (start, len) = (ends[0].as_usize(), (ends[1] - ends[0]).as_usize());
        let head = match bytes[start..].first_chunk() {
            Some(head) => u128::from_le_bytes(*head),
            None => bytes[start..]
                .iter()
                .rfold(0, |head, &byte| head << 8 | u128::from(byte)),
        };
        let rest = match len <= INLINE_BYTES {
            true => head & ((1 << (8 * len)) - 1),
            false => u128::from(head as u32) | ((kept + start - first) as u128) << 32,
        };
        *slot = (len as u128 | rest << 32).to_le_bytes();
    }
    Ok(())
}
