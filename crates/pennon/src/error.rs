//! Carries errors into DataFusion and out again.

use std::sync::Arc;

use datafusion::common::DataFusionError;
use tokio::task::JoinError;

use crate::{Error, ErrorKind};

pub(crate) type EngineResult<T> = datafusion::common::Result<T>;

pub(crate) fn to_engine(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Recovers a Pennon error from inside a DataFusion error, or else classifies that error.
pub(crate) fn from_engine(error: DataFusionError) -> Error {
    let causes = || {
        std::iter::successors(Some(&error as &dyn std::error::Error), |cause| {
            cause.source()
        })
    };
    if let Some(own) = causes().find_map(|cause| cause.downcast_ref::<Error>()) {
        return own.clone();
    }
    let has_panicked =
        causes().any(|cause| cause.is::<JoinError>() || cause.is::<Arc<JoinError>>());
    let message = pennon_sql::message(&error);
    match error.find_root() {
        DataFusionError::NotImplemented(_) => Error::unsupported(message),
        DataFusionError::ResourcesExhausted(_) => {
            Error::new(ErrorKind::Io, format!("past the memory limit: {message}"))
        }
        DataFusionError::IoError(_) => Error::new(ErrorKind::Io, message),
        _ if has_panicked || pennon_sql::is_internal(&error) => Error::internal(message),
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

pub(crate) fn interrupted() -> Error {
    Error::new(ErrorKind::Interrupted, "interrupted")
}
