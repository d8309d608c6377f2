//! A statement's rows, which are either kept or handed on once.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use pennon::{Error, Interrupt, Result};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::call::{block_on, wait};
use crate::frame::{Frame, export_stream};
use crate::owned::ProcessLocal;
use crate::reports::Report;

/// How far a statement's rows have been read.
struct Reading {
    rows: pennon::Rows,
    /// Read from the statement, and not handed on.
    buffered: VecDeque<RecordBatch>,
    /// Given again to every later reader, so that none takes part of a result for all of it.
    failure: Option<Error>,
    /// The identity of the one cursor that may take rows away, once any has.
    consumer: Option<Arc<()>>,
}

impl Reading {
    async fn pull(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let next = self.rows.next_batch().await.transpose();
        next.inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// Batches with at least `wanted` rows, or with all, which stay buffered.
    async fn first(&mut self, wanted: usize) -> Result<Vec<RecordBatch>> {
        if self.consumer.is_some() {
            return Err(self.failure.clone().unwrap_or_else(streamed));
        }
        let mut rows: usize = self.buffered.iter().map(RecordBatch::num_rows).sum();
        while rows < wanted
            && let Some(batch) = self.pull().await?
        {
            rows += batch.num_rows();
            self.buffered.push_back(batch);
        }
        Ok(self.buffered.iter().cloned().collect())
    }

    /// The next batch, which is then gone from the result.
    async fn take(&mut self, consumer: &Arc<()>) -> Result<Option<RecordBatch>> {
        let first_consumer = self.consumer.get_or_insert_with(|| consumer.clone());
        if !Arc::ptr_eq(first_consumer, consumer) {
            return Err(streamed());
        }
        if self.buffered.is_empty() {
            self.pull().await
        } else {
            Ok(self.buffered.pop_front())
        }
    }
}

fn streamed() -> Error {
    Error::invalid(
        "this result has been streamed, so its rows are gone; run the query again, or collect() it first",
    )
}

#[pyclass(frozen, module = "pennon._pennon")]
#[derive(Clone)]
pub struct Rows {
    schema: SchemaRef,
    interrupt: Interrupt,
    reading: Arc<ProcessLocal<Mutex<Reading>>>,
}

impl Rows {
    pub fn new(rows: pennon::Rows, interrupt: Interrupt) -> Self {
        let schema = rows.schema();
        let reading = Reading {
            rows,
            buffered: VecDeque::new(),
            failure: None,
            consumer: None,
        };
        Self {
            schema,
            interrupt,
            reading: Arc::new(ProcessLocal::new(Mutex::new(reading))),
        }
    }

    fn read<T: Send + 'static, Read: Future<Output = Result<T>> + Send>(
        &self,
        py: Python,
        read: impl FnOnce(OwnedMutexGuard<Reading>) -> Read + Send + 'static,
    ) -> PyResult<T> {
        let reading = self.reading.get()?;
        wait(py, &self.interrupt, async {
            read(reading.lock_owned().await).await
        })
    }
}

#[pymethods]
impl Rows {
    /// The columns, with no rows.
    fn header(&self) -> Frame {
        Frame::empty(self.schema.clone())
    }

    /// At least so many of the first rows, or all. They stay in the result.
    fn first(&self, py: Python, rows: Option<usize>) -> PyResult<Frame> {
        let batches = self.read(py, move |mut reading| async move {
            reading.first(rows.unwrap_or(usize::MAX)).await
        })?;
        Ok(Frame {
            schema: self.schema.clone(),
            batches,
        })
    }

    fn is_streamed(&self, py: Python) -> PyResult<bool> {
        self.read(py, async |reading| Ok(reading.consumer.is_some()))
    }

    fn stats(&self, py: Python) -> PyResult<Py<PyAny>> {
        self.read(py, async |reading| Ok(reading.rows.stats()))?
            .report(py)
    }

    fn cancel(&self) -> PyResult<()> {
        // This fails in a forked child.
        self.reading.get()?;
        self.interrupt.trigger();
        Ok(())
    }

    fn cursor(&self) -> Cursor {
        Cursor {
            rows: self.clone(),
            identity: Arc::new(()),
        }
    }
}

/// A reader that takes rows out of a result.
///
/// It claims the result only when it is first read, since DuckDB opens streams just to ask for
/// their schema.
#[pyclass(frozen, module = "pennon._pennon")]
#[derive(Clone)]
pub struct Cursor {
    rows: Rows,
    /// Compared by address.
    identity: Arc<()>,
}

impl Cursor {
    /// The remaining rows, to be read on a helper thread.
    pub fn batches(
        &self,
    ) -> PyResult<(
        SchemaRef,
        impl Iterator<Item = Result<RecordBatch>> + Send + use<>,
    )> {
        let reading = self.rows.reading.get()?;
        let identity = self.identity.clone();
        let next =
            move || block_on(async { reading.lock().await.take(&identity).await }).transpose();
        Ok((self.rows.schema.clone(), std::iter::from_fn(next)))
    }

    fn take(&self, py: Python) -> PyResult<Option<RecordBatch>> {
        let identity = self.identity.clone();
        self.rows.read(
            py,
            |mut reading| async move { reading.take(&identity).await },
        )
    }

    /// For an exported stream, which may be read on any thread. If that thread holds the GIL, the
    /// statement may need it, so this attaches to Python in order to release the GIL while it
    /// waits.
    fn take_for_export(&self) -> std::result::Result<Option<RecordBatch>, ArrowError> {
        let taken = Python::try_attach(|py| {
            self.take(py).map_err(|error| {
                // Arrow's C interface carries text alone, which a NUL would end.
                let message = error.to_string().replace('\0', "\\0");
                if error.is_instance_of::<PyKeyboardInterrupt>(py) {
                    let _ = py
                        .import("_thread")
                        .and_then(|thread| thread.call_method0("interrupt_main"));
                }
                message
            })
        });
        let taken = taken.unwrap_or_else(|| Err("Python is shutting down".to_owned()));
        taken.map_err(|message| ArrowError::ExternalError(message.into()))
    }
}

#[pymethods]
impl Cursor {
    fn next(&self, py: Python) -> PyResult<Option<Frame>> {
        Ok(self.take(py)?.map(|batch| Frame {
            schema: self.rows.schema.clone(),
            batches: vec![batch],
        }))
    }

    fn export<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let cursor = self.clone();
        let batches = std::iter::from_fn(move || cursor.take_for_export().transpose());
        export_stream(
            py,
            RecordBatchIterator::new(batches, self.rows.schema.clone()),
        )
    }
}
