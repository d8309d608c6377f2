//! The one error type of every crate, and the guard around other libraries' parsers.

use std::any::Any;
use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::error::ArrowError;

pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, sorted by what the caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request or its input is wrong. Correct it.
    Invalid,
    /// A dataset, version or file does not exist.
    NotFound,
    /// The dataset or the request uses a feature that Pennon lacks.
    Unsupported,
    /// A stored file is truncated or malformed. Restore it, or read an older version.
    Damaged,
    /// Other writers got in the way, and nothing was changed. Try again.
    Conflict,
    /// The disk, the network or the memory limit gave out.
    Io,
    /// The caller asked for the work to stop.
    Interrupted,
    /// A fault in Pennon.
    Internal,
}

/// A failure, with a message that is ready to show to a user.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// The sort of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

#[doc(hidden)]
impl Error {
    /// Whether a file is damaged, missing or of an unknown form, so that reading it again would fail
    /// again.
    pub fn is_permanent(&self) -> bool {
        use ErrorKind::{Damaged, NotFound, Unsupported};
        matches!(self.kind(), Damaged | NotFound | Unsupported)
    }

    #[cold]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
        }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn damaged(message: impl Display) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(ErrorKind::Internal, format!("internal error: {message}"))
    }

    pub fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        Self::internal(crate::diagnostics::describe_panic(&*payload))
    }

    pub fn io(action: &str, path: impl Display, source: &io::Error) -> Self {
        let kind = if source.kind() == io::ErrorKind::NotFound {
            ErrorKind::NotFound
        } else {
            ErrorKind::Io
        };
        Self::new(kind, format!("cannot {action} {path}: {source}"))
    }

    /// Names the file that a decoder found damaged.
    pub fn in_file(self, path: &str) -> Self {
        match self.kind {
            ErrorKind::Damaged if !self.message.contains(path) => {
                Self::damaged(format!("{path} is damaged: {self}"))
            }
            _ => self,
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(inner) => inner
                .downcast_ref()
                .cloned()
                .unwrap_or_else(|| Self::invalid(inner)),
            ArrowError::IoError(message, _) => Self::new(ErrorKind::Io, message),
            other => Self::invalid(other),
        }
    }
}

/// The message of a Lance error, without the source location that Lance appends.
pub(crate) fn lance_message(error: impl Display) -> String {
    let text = error.to_string();
    let end = [", /", ", location:"]
        .iter()
        .filter_map(|marker| text.find(marker))
        .min();
    text[..end.unwrap_or(text.len())].to_owned()
}

/// Runs another library's parser, which may panic on unexpected bytes. Reports both its errors and
/// its panics as damage.
pub(crate) fn parse<T, E: Display>(
    parser: impl FnOnce() -> std::result::Result<T, E>,
) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(parser)) {
        Ok(parsed) => parsed.map_err(|error| Error::damaged(lance_message(error))),
        Err(_) => Err(Error::damaged("its contents are malformed")),
    }
}

/// Turns "no such file" into `None`.
pub fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
