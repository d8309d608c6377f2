//! Carries errors into DataFusion and out again.

use std::any::Any;

use datafusion::common::DataFusionError;

use crate::{Error, ErrorKind};

pub(crate) type EngineResult<T> = datafusion::common::Result<T>;

pub(crate) fn to_engine(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

pub(crate) fn from_engine(error: DataFusionError) -> Error {
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| {
        cause.source()
    });
    if let Some(own) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return own.clone();
    }
    let message = pennon_sql::message(&error);
    match error.find_root() {
        DataFusionError::NotImplemented(_) => Error::unsupported(message),
        DataFusionError::ResourcesExhausted(_) => {
            Error::new(ErrorKind::Io, format!("past the memory limit: {message}"))
        }
        DataFusionError::IoError(_) => Error::new(ErrorKind::Io, message),
        // DataFusion calls many mistakes in a query internal, so that says nothing about whose fault it is.
        _ => Error::invalid(message),
    }
}

pub(crate) fn from_files(error: pennon_files::Error) -> Error {
    match error {
        pennon_files::Error::Io { ref source, .. }
            if source.kind() == std::io::ErrorKind::NotFound =>
        {
            Error::not_found(error)
        }
        pennon_files::Error::Io { .. } => Error::new(ErrorKind::Io, error),
        pennon_files::Error::Invalid(message) => Error::invalid(message),
    }
}

pub(crate) fn from_panic(payload: Box<dyn Any + Send>) -> Error {
    let text = payload
        .downcast_ref::<String>()
        .map(String::as_str)
        .or_else(|| payload.downcast_ref::<&str>().copied());
    Error::internal(text.unwrap_or("a worker failed"))
}

pub(crate) fn interrupted() -> Error {
    Error::new(ErrorKind::Interrupted, "interrupted")
}
