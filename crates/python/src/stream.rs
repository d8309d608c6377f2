//! Reads a stream of the Arrow C interface, as libraries really export it.
//!
//! Arrow's own reader fails on a slice of nested structs, on decimals that are aligned to only 8
//! bytes, and on Polars' columns of the NULL type.

use std::ffi::{CStr, c_int};
use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, RecordBatch, RecordBatchOptions, RecordBatchReader, make_array,
};
use arrow::datatypes::{DataType, Schema, SchemaRef, UnionMode};
use arrow::error::{ArrowError, Result};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow::ffi_stream::FFI_ArrowArrayStream;

/// A stream that another library has exported, and that nothing has read yet.
pub struct Stream(FFI_ArrowArrayStream);

impl Stream {
    /// # Safety
    /// The stream is released, or keeps the rules of the Arrow C stream interface.
    pub unsafe fn new(stream: FFI_ArrowArrayStream) -> Self {
        Self(stream)
    }
}

pub struct StreamReader {
    stream: FFI_ArrowArrayStream,
    exported: FFI_ArrowSchema,
    schema: SchemaRef,
}

fn released() -> ArrowError {
    ArrowError::CDataInterface("the stream has been read already".into())
}

impl StreamReader {
    pub fn new(Stream(mut stream): Stream) -> Result<Self> {
        let get_schema = stream.release.and(stream.get_schema).ok_or_else(released)?;
        let mut exported = FFI_ArrowSchema::empty();
        // SAFETY: the stream is live, and the callback is its own.
        unsafe {
            let status = get_schema(&mut stream, &mut exported);
            check(&mut stream, status)?;
        }
        let schema = Arc::new(Schema::try_from(&exported)?);
        Ok(Self {
            stream,
            exported,
            schema,
        })
    }

    fn read(&mut self) -> Result<Option<RecordBatch>> {
        let get_next = self.stream.get_next.ok_or_else(released)?;
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: the stream is live, and the callback is its own.
        unsafe {
            let status = get_next(&mut self.stream, &mut array);
            check(&mut self.stream, status)?;
        }
        if array.is_released() {
            return Ok(None);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(array.len()));
        // SAFETY: the interface promises that a stream's arrays are well formed, and have its
        // schema.
        let columns = unsafe { columns_of(array, &self.exported) }?;
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options).map(Some)
    }
}

/// Moves each column out of a batch, so that each is released by itself. An encoder keeps a narrow
/// column until it has a page of it, which must not keep the wide ones too.
///
/// # Safety
/// The batch is a well-formed struct of that schema.
unsafe fn columns_of(batch: FFI_ArrowArray, schema: &FFI_ArrowSchema) -> Result<Vec<ArrayRef>> {
    let fields = schema.children().enumerate().take(batch.num_children());
    let column = |(index, field)| {
        // SAFETY: the batch has this child, with a value for each of its rows. The interface lets a
        // consumer move children out, if it then releases their parent.
        unsafe {
            let mut child = FFI_ArrowArray::from_raw(*batch.children.add(index));
            ignore_buffers_of_nulls(&mut child, field);
            let mut data = from_ffi(child, field)?;
            data.align_buffers();
            Ok(make_array(slice(&data, batch.offset(), batch.len())))
        }
    };
    fields.map(column).collect()
}

/// # Safety
/// The stream is live.
unsafe fn check(stream: &mut FFI_ArrowArrayStream, status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: the stream is live, and gives either null or a terminated string that lasts until its
    // next call.
    let message = unsafe {
        let text = stream
            .get_last_error
            .map(|get_last_error| get_last_error(stream))
            .filter(|text| !text.is_null());
        text.map(|text| CStr::from_ptr(text).to_string_lossy().into_owned())
    };
    Err(ArrowError::CDataInterface(message.unwrap_or_else(|| {
        format!("the stream failed with code {status}")
    })))
}

/// The NULL type has no buffers, but Polars lists one.
///
/// # Safety
/// The array's pointers to its children are valid, at every depth.
unsafe fn ignore_buffers_of_nulls(array: &mut FFI_ArrowArray, schema: &FFI_ArrowSchema) {
    if schema.format() == "n" {
        array.n_buffers = 0;
    }
    for (index, child) in schema.children().enumerate().take(array.num_children()) {
        // SAFETY: the array, which is ours, has this many children.
        unsafe { ignore_buffers_of_nulls(&mut **array.children.add(index), child) };
    }
}

/// Some rows of an array, with each parent's offset already applied to its children. Arrow would
/// apply it twice.
///
/// # Safety
/// The array is well formed, and has these rows.
unsafe fn slice(data: &ArrayData, start: usize, rows: usize) -> ArrayData {
    let first = data.offset() + start;
    let children_per_row = match data.data_type() {
        DataType::Struct(_) | DataType::Union(_, UnionMode::Sparse) => Some(1),
        DataType::FixedSizeList(_, size) => Some(size.unsigned_abs() as usize),
        _ => None,
    };
    let children = data
        .child_data()
        .iter()
        .map(|child| match children_per_row {
            // SAFETY: a well-formed child has this many values for each row of its parent.
            Some(each) => unsafe { slice(child, first * each, rows * each) },
            // SAFETY: these are all of its rows.
            None => unsafe { slice(child, 0, child.len()) },
        });
    let nulls = data.nulls().map(|nulls| nulls.slice(start, rows));
    let sliced = ArrayData::builder(data.data_type().clone())
        .len(rows)
        .nulls(nulls)
        .child_data(children.collect());
    let sliced = match children_per_row {
        // Of these, only a union has a buffer, with one byte for each row.
        Some(_) => sliced.buffers(
            data.buffers()
                .iter()
                .map(|type_ids| type_ids.slice(first))
                .collect(),
        ),
        None => sliced.buffers(data.buffers().to_vec()).offset(first),
    };
    // SAFETY: these are rows of `data`, which are as sound as their exporter made them.
    unsafe { sliced.build_unchecked() }
}

impl Iterator for StreamReader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

impl RecordBatchReader for StreamReader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
