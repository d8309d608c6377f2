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
use crate::owned::Owned;
use crate::reports::Report;

struct Reading {
    rows: pennon::Rows,
    /// Read from the statement, and not handed on.
    ahead: VecDeque<RecordBatch>,
    /// Given again to every later reader, so that none takes part of a result for all of it.
    failure: Option<Error>,
    /// The cursor that has taken rows away.
    taker: Option<Arc<()>>,
}

impl Reading {
    async fn pull(&mut self) -> Result<Option<RecordBatch>> {
        self.failure.clone().map_or(Ok(()), Err)?;
        self.rows
            .next_batch()
            .await
            .transpose()
            .inspect_err(|error| self.failure = Some(error.clone()))
    }

    async fn first(&mut self, wanted: usize) -> Result<Vec<RecordBatch>> {
        if self.taker.is_some() {
            return Err(self.failure.clone().unwrap_or_else(streamed));
        }
        let mut rows: usize = self.ahead.iter().map(RecordBatch::num_rows).sum();
        while rows < wanted
            && let Some(batch) = self.pull().await?
        {
            rows += batch.num_rows();
            self.ahead.push_back(batch);
        }
        Ok(self.ahead.iter().cloned().collect())
    }

    async fn take(&mut self, taker: &Arc<()>) -> Result<Option<RecordBatch>> {
        if !Arc::ptr_eq(self.taker.get_or_insert_with(|| taker.clone()), taker) {
            return Err(streamed());
        }
        if self.ahead.is_empty() {
            self.pull().await
        } else {
            Ok(self.ahead.pop_front())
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
    reading: Arc<Owned<Mutex<Reading>>>,
}

impl Rows {
    pub fn new(rows: pennon::Rows, interrupt: Interrupt) -> Self {
        let schema = rows.schema();
        let reading = Reading {
            rows,
            ahead: VecDeque::new(),
            failure: None,
            taker: None,
        };
        Self {
            schema,
            interrupt,
            reading: Arc::new(Owned::new(Mutex::new(reading))),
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
        self.read(py, async |reading| Ok(reading.taker.is_some()))
    }

    fn stats(&self, py: Python) -> PyResult<Py<PyAny>> {
        self.read(py, async |reading| Ok(reading.rows.stats()))?
            .report(py)
    }

    fn cancel(&self) -> PyResult<()> {
        self.reading.get().map(|_| self.interrupt.trigger())
    }

    fn cursor(&self) -> Cursor {
        Cursor {
            rows: self.clone(),
            identity: Arc::new(()),
        }
    }
}

/// Takes no rows until it is first read, since DuckDB opens streams that it only asks for their schema.
#[pyclass(frozen, module = "pennon._pennon")]
#[derive(Clone)]
pub struct Cursor {
    rows: Rows,
    identity: Arc<()>,
}

impl Cursor {
    /// For reading inside a call.
    pub fn batches(
        &self,
    ) -> PyResult<(
        SchemaRef,
        impl Iterator<Item = Result<RecordBatch>> + Send + use<>,
    )> {
        let (reading, identity) = (self.rows.reading.get()?, self.identity.clone());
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

    /// For a consumer in C, on any thread. If it holds the GIL, the statement may need that released.
    fn take_for_consumer(&self) -> std::result::Result<Option<RecordBatch>, ArrowError> {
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
        let batches = std::iter::from_fn(move || cursor.take_for_consumer().transpose());
        export_stream(
            py,
            RecordBatchIterator::new(batches, self.rows.schema.clone()),
        )
    }
}
