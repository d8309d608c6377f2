//! Python's tables, rows and parameters, as `pennon._inputs` hands them over.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use pennon::datafusion::common::{DataFusionError, ScalarValue};
use pennon::datafusion::logical_expr::binary::type_union_resolution;
use pennon::{Error, Interrupt, Query, Result, Source};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use crate::frame::{Frame, import_stream};
use crate::rows::Cursor;
use crate::stream::{Stream, StreamReader};
use crate::table::Table;

/// Rows to query or to write.
pub enum Input {
    Paths(Vec<String>),
    Table(Arc<pennon::Table>),
    Frame(Frame),
    /// The rows of another statement.
    Rows(
        SchemaRef,
        Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
    ),
    Stream(Stream),
}

impl FromPyObject<'_, '_> for Input {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(if object.is_instance_of::<PyList>() {
            Self::Paths(object.extract()?)
        } else if let Ok(table) = object.cast::<Table>() {
            Self::Table(table.get().0.get()?)
        } else if let Ok(frame) = object.cast::<Frame>() {
            Self::Frame(frame.get().clone())
        } else if let Ok(cursor) = object.cast::<Cursor>() {
            let (schema, batches) = cursor.get().batches()?;
            Self::Rows(schema, Box::new(batches))
        } else {
            Self::Stream(import_stream(&object)?)
        })
    }
}

impl Input {
    pub fn source(self) -> Result<Source> {
        Ok(match self {
            Self::Paths(paths) => Source::paths(paths),
            Self::Table(table) => Source::table(&table),
            Self::Frame(frame) => Source::batches(RecordBatchIterator::new(
                frame.batches.into_iter().map(Ok),
                frame.schema,
            )),
            Self::Rows(schema, batches) => {
                let batches = batches
                    .map(|batch| batch.map_err(|error| ArrowError::ExternalError(error.into())));
                Source::batches(RecordBatchIterator::new(batches, schema))
            }
            Self::Stream(stream) => Source::batches(reader(stream)?),
        })
    }

    /// Whether [`Self::register_in`] may block.
    pub fn is_stream(&self) -> bool {
        matches!(self, Self::Rows(..) | Self::Stream(_))
    }

    /// Makes this a table of the query.
    ///
    /// A stream is read into memory, since a statement may scan it more than once, and plans by its
    /// size.
    pub fn register_in(self, query: Query, name: &str, interrupt: &Interrupt) -> Result<Query> {
        let frame = match self {
            Self::Paths(paths) if paths.len() == 1 => return Ok(query.path(name, &paths[0])),
            Self::Paths(_) => {
                return Err(Error::invalid(format!(
                    "table {name} takes one path, which may be a glob"
                )));
            }
            Self::Table(table) => return Ok(query.table(name, &table)),
            Self::Frame(frame) => frame,
            Self::Rows(schema, batches) => Frame {
                schema,
                batches: batches.collect::<Result<_>>()?,
            },
            Self::Stream(stream) => {
                let stream = reader(stream)?;
                let schema = stream.schema();
                let batches = stream.map(|batch| interrupt.check().and_then(|()| Ok(batch?)));
                Frame {
                    schema,
                    batches: batches.collect::<Result<_>>()?,
                }
                .guarded()?
            }
        };
        Ok(query.batches(name, frame.schema, frame.batches))
    }
}

pub fn reader(stream: Stream) -> Result<StreamReader> {
    StreamReader::new(stream).map_err(|error| {
        Error::invalid(format!(
            "the Arrow stream cannot be read as a table: {error}"
        ))
    })
}

/// The value of a placeholder in a statement.
pub enum Parameter {
    Plain(ScalarValue),
    /// A value's text, and its Arrow type.
    Typed(String, String),
    List(Vec<Parameter>),
}

impl FromPyObject<'_, '_> for Parameter {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        use pyo3::types::{PyBool, PyFloat, PyInt, PyString};
        Ok(Self::Plain(match &*object {
            value if value.is_none() => ScalarValue::Null,
            value if value.is_instance_of::<PyBool>() => value.extract::<bool>()?.into(),
            value if value.is_instance_of::<PyInt>() => value.extract::<i64>()?.into(),
            value if value.is_instance_of::<PyFloat>() => value.extract::<f64>()?.into(),
            value if value.is_instance_of::<PyString>() => value.extract::<String>()?.into(),
            value if value.is_instance_of::<PyBytes>() => {
                ScalarValue::Binary(Some(value.extract()?))
            }
            value if value.is_instance_of::<PyList>() => return value.extract().map(Self::List),
            value => {
                return value
                    .extract()
                    .map(|(text, data_type)| Self::Typed(text, data_type));
            }
        }))
    }
}

impl Parameter {
    pub fn value(self) -> Result<ScalarValue> {
        match self {
            Self::Plain(value) => Ok(value),
            Self::Typed(text, data_type) => {
                ScalarValue::try_from_string(text, &data_type.parse()?).map_err(unbindable)
            }
            Self::List(items) => list_of(
                &items
                    .into_iter()
                    .map(Self::value)
                    .collect::<Result<Vec<_>>>()?,
            ),
        }
    }
}

/// A list of the items, cast to a type that holds them all.
fn list_of(items: &[ScalarValue]) -> Result<ScalarValue> {
    let mut types: Vec<_> = items
        .iter()
        .map(ScalarValue::data_type)
        .filter(|data_type| !data_type.is_null())
        .collect();
    types.dedup();
    let common = if types.is_empty() {
        Some(DataType::Null)
    } else {
        type_union_resolution(&types)
    };
    let common =
        common.ok_or_else(|| Error::invalid("the items of a list parameter differ in type"))?;
    let items = items
        .iter()
        .map(|item| item.cast_to(&common).map_err(unbindable))
        .collect::<Result<Vec<_>>>()?;
    Ok(ScalarValue::List(ScalarValue::new_list_nullable(
        &items, &common,
    )))
}

fn unbindable(error: DataFusionError) -> Error {
    Error::invalid(format!("a parameter cannot be bound: {error}"))
}
