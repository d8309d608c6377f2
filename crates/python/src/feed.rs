//! Feeds a write from a Python generator.
//!
//! The write runs on a helper thread, and the generator on the caller's: its cursor or connection
//! may belong to that thread, and its exceptions and Ctrl-C then reach the caller as they are.

use arrow::array::{RecordBatchIterator, RecordBatchReader};
use arrow::error::ArrowError;
use pennon::{Error, Interrupt, Result, Source};
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use tokio::sync::mpsc::{self, Receiver, Sender};

use crate::call::{abandon, begin, block_on, call, wait, watch};
use crate::frame::import_stream;
use crate::input::{Input, reader};
use crate::stream::{Stream, StreamReader};

/// The rows of a write.
pub enum Feed {
    Whole(Input),
    /// Gives one or more tables, which all have the same columns.
    Generator(Py<PyIterator>),
}

impl FromPyObject<'_, '_> for Feed {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        match object.cast::<PyIterator>() {
            Ok(tables) if !object.hasattr("__arrow_c_stream__")? => {
                Ok(Self::Generator(tables.to_owned().unbind()))
            }
            _ => object.extract().map(Self::Whole),
        }
    }
}

/// One of a generator's tables. `None` follows the last, so that a generator that failed is never
/// taken to have finished.
type Part = Option<Stream>;

impl Feed {
    /// Runs a write of these rows, as [`call`] does other work.
    pub fn write<T: Send + 'static>(
        self,
        py: Python,
        write: impl FnOnce(Source) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let tables = match self {
            Self::Whole(rows) => return call(py, move || write(rows.source()?)),
            Self::Generator(tables) => tables.into_bound(py),
        };
        let interrupt = Interrupt::new();
        let (sender, receiver) = mpsc::channel(1);
        let outcome = begin(py, &interrupt, move || write(source_of(receiver)?))?;
        match send_all(tables, sender, &interrupt) {
            Ok(()) => watch(py, &interrupt, outcome),
            Err(raised) => {
                abandon(py, &interrupt, outcome);
                Err(raised)
            }
        }
    }
}

/// Stops early if the write has ended, whose outcome then says why.
fn send_all(
    tables: Bound<PyIterator>,
    sender: Sender<Part>,
    interrupt: &Interrupt,
) -> PyResult<()> {
    let py = tables.py();
    let send = |part: Part| {
        let sender = sender.clone();
        let sent = async move { Ok(sender.send(part).await.is_ok()) };
        wait(py, interrupt, sent)
    };
    for table in tables {
        if !send(Some(import_stream(&table?)?))? {
            return Ok(());
        }
    }
    send(None).map(drop)
}

fn source_of(mut receiver: Receiver<Part>) -> Result<Source> {
    let mut next = move || -> Result<Option<StreamReader>> {
        let part = block_on(receiver.recv());
        let part = part.ok_or_else(|| Error::invalid("the generator has failed"))?;
        part.map(reader).transpose()
    };
    let mut current = next()?.ok_or_else(|| Error::internal("a generator gave no table"))?;
    let schema = current.schema();
    let batches = std::iter::from_fn(move || {
        loop {
            if let Some(batch) = current.next() {
                return Some(batch);
            }
            match next().transpose()? {
                Ok(table) => current = table,
                Err(error) => return Some(Err(ArrowError::ExternalError(error.into()))),
            }
        }
    });
    let batches = RecordBatchIterator::new(batches.fuse(), schema);
    Ok(Source::batches(batches))
}
