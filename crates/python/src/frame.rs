//! Batches in memory, and the Arrow PyCapsule interface by which they come and go.

use std::ffi::CStr;
use std::fmt::{self, Write};
use std::sync::Arc;

use arrow::array::{
    ArrayData, RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ffi::FFI_ArrowSchema;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use pennon::{Error, Result};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::{caught, exception};
use crate::stream::Stream;

const STREAM: &CStr = c"arrow_array_stream";

/// A table in memory.
#[pyclass(frozen, module = "pennon._pennon")]
#[derive(Clone)]
pub struct Frame {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

#[pymethods]
impl Frame {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface lets a producer leave casting to its consumer.
        let _ = requested_schema;
        let batches = self.batches.clone().into_iter().map(Ok);
        export_stream(py, RecordBatchIterator::new(batches, self.schema.clone()))
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        PyCapsule::new_with_value(py, export_schema(&self.schema)?, c"arrow_schema")
    }

    /// The name and the type of each column.
    fn columns(&self) -> Vec<(String, String)> {
        self.schema
            .fields()
            .iter()
            .map(|field| (field.name().clone(), field.data_type().to_string()))
            .collect()
    }

    /// The first rows as text, with long values cut short.
    fn cells(&self, most_rows: usize, most_bytes: usize) -> PyResult<Vec<Vec<String>>> {
        let options = FormatOptions::new().with_null("NULL");
        let rows = self
            .batches
            .iter()
            .flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
        let cells = rows.take(most_rows).map(|(batch, row)| {
            let cell = |column| {
                let mut cell = Clipped {
                    text: String::new(),
                    most_bytes,
                };
                let _ = write!(
                    cell,
                    "{}",
                    ArrayFormatter::try_new(column, &options)?.value(row)
                );
                Ok(cell.text)
            };
            batch
                .columns()
                .iter()
                .map(|column| cell(column.as_ref()))
                .collect()
        });
        caught(|| cells.collect()).map_err(exception)
    }
}

/// Text that refuses to grow past a length, so that formatting a huge value stops early.
struct Clipped {
    text: String,
    most_bytes: usize,
}

impl Write for Clipped {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fitting = text.floor_char_boundary(self.most_bytes - self.text.len());
        self.text.push_str(&text[..fitting]);
        if fitting == text.len() {
            Ok(())
        } else {
            Err(fmt::Error)
        }
    }
}

impl Frame {
    pub fn empty(schema: SchemaRef) -> Self {
        Self {
            schema,
            batches: Vec::new(),
        }
    }

    /// The same batches, with no copy, made safe to drop on any thread at any time.
    ///
    /// Releasing Python's memory takes the GIL, and an interpreter that is ending kills the thread
    /// that asks for it.
    pub fn guarded(self) -> Result<Self> {
        let guard = Arc::new(Guard(self.batches));
        let guarded = |batch: &RecordBatch| {
            // SAFETY: the batch is one of the guard's own.
            let columns = batch
                .columns()
                .iter()
                .map(|column| make_array(unsafe { guard.hold(column.to_data()) }));
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(
                batch.schema(),
                columns.collect(),
                &options,
            )?)
        };
        let batches = guard.0.iter().map(guarded).collect::<Result<_>>()?;
        Ok(Self {
            batches,
            schema: self.schema,
        })
    }
}

/// Owns batches whose memory is Python's, and releases them only while the interpreter can take
/// them back.
struct Guard(Vec<RecordBatch>);

// Its batches are never changed, only dropped.
impl std::panic::RefUnwindSafe for Guard {}

impl Guard {
    /// The same array, with buffers that keep the guard alive in place of their own allocations.
    ///
    /// # Safety
    /// `data` is part of the guard's own batches.
    unsafe fn hold(self: &Arc<Self>, data: ArrayData) -> ArrayData {
        let hold = |buffer: &Buffer| {
            // SAFETY: the guard's batches keep these bytes alive.
            unsafe {
                Buffer::from_custom_allocation(
                    buffer.data_ptr().add(buffer.ptr_offset()),
                    buffer.len(),
                    self.clone(),
                )
            }
        };
        let nulls = data.nulls().map(|nulls| {
            NullBuffer::new(BooleanBuffer::new(
                hold(nulls.buffer()),
                nulls.offset(),
                nulls.len(),
            ))
        });
        let buffers = data.buffers().iter().map(hold).collect();
        // SAFETY: a child is part of the same batch.
        let children = data
            .child_data()
            .iter()
            .map(|child| unsafe { self.hold(child.clone()) })
            .collect();
        let builder = data
            .into_builder()
            .nulls(nulls)
            .buffers(buffers)
            .child_data(children);
        // SAFETY: every buffer has the bytes of the one that it replaces.
        unsafe { builder.build_unchecked() }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        Python::try_attach(|_| self.0.clear());
        // Whatever is left belongs to an interpreter that is ending.
        self.0.drain(..).for_each(std::mem::forget);
    }
}

fn export_schema(schema: &Schema) -> PyResult<FFI_ArrowSchema> {
    if let Some(field) = schema
        .flattened_fields()
        .iter()
        .find(|field| field.name().contains('\0'))
    {
        return Err(exception(Error::invalid(format!(
            "Arrow cannot pass on the column name {:?}",
            field.name()
        ))));
    }
    caught(|| Ok(FFI_ArrowSchema::try_from(schema)?)).map_err(exception)
}

pub fn export_stream(
    py: Python<'_>,
    batches: impl RecordBatchReader + Send + 'static,
) -> PyResult<Bound<'_, PyCapsule>> {
    // A schema that cannot be exported must fail here, not in a callback from C.
    export_schema(&batches.schema())?;
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), STREAM)
}

pub fn import_stream(exporter: &Bound<PyAny>) -> PyResult<Stream> {
    let capsule = exporter
        .call_method0("__arrow_c_stream__")?
        .cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(STREAM))?;
    // SAFETY: a capsule of this name holds a stream. This moves it out, and leaves it marked as
    // released.
    Ok(unsafe { Stream::new(FFI_ArrowArrayStream::from_raw(stream.cast().as_ptr())) })
}
