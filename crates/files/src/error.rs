//! The crate's error, and the boundary that turns the libraries' failures into it.

use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::error::ArrowError;
use parquet::errors::ParquetError;

/// The result of reading or writing a file.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a file could not be read or written. It displays as a finished message for users.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system refused. A closed pipe has the kind `BrokenPipe`.
    #[error("{path}: {source}")]
    Io {
        /// The file, pattern or stream.
        path: String,
        /// What the operating system said.
        source: io::Error,
    },
    /// The data or an option is wrong, damaged or ambiguous.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    pub(crate) fn io(path: impl Display, source: io::Error) -> Self {
        let path = path.to_string();
        Self::Io { path, source }
    }

    pub(crate) fn in_file(name: &str, problem: impl Display) -> Self {
        Self::Invalid(format!("{name}: {problem}"))
    }

    pub(crate) fn at_line(name: &str, line: u64, problem: impl Display) -> Self {
        Self::Invalid(format!("{name}, line {line}: {problem}"))
    }

    pub(crate) fn at_cell(name: &str, line: u64, column: &str, problem: impl Display) -> Self {
        Self::Invalid(format!(
            "{name}, line {line}, column \"{column}\": {problem}"
        ))
    }
}

/// Any error of the Arrow or Parquet libraries, or a plain message.
pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Fallible<T> = std::result::Result<T, Failure>;

/// Runs library code, which panics on some damaged files, and blames its failure on `name`.
pub(crate) fn guard<T>(name: &str, verdict: &str, run: impl FnOnce() -> Fallible<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or(panic.downcast_ref::<&str>().copied());
        Err(message.unwrap_or("its structure is inconsistent").into())
    });
    outcome.map_err(|failure| match system_error(failure) {
        Ok(source) => Error::io(name, source),
        Err(failure) => Error::in_file(name, format_args!("{verdict} ({failure})")),
    })
}

/// Digs out the operating system's error. Decompressors report damage as `io::Error` too.
fn system_error(failure: Failure) -> Fallible<io::Error> {
    let failure = match failure.downcast::<ArrowError>().map(|error| *error) {
        Ok(ArrowError::IoError(_, source)) => source.into(),
        Ok(other) => return Err(other.into()),
        Err(failure) => failure,
    };
    let failure = match failure.downcast::<ParquetError>().map(|error| *error) {
        Ok(ParquetError::External(source)) => source,
        Ok(other) => return Err(other.into()),
        Err(failure) => failure,
    };
    let error = failure.downcast::<io::Error>()?;
    if is_damage(&error) {
        Err(error)
    } else {
        Ok(*error)
    }
}

/// Whether the error is about the bytes that were read, and not about reading them.
pub(crate) fn is_damage(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, InvalidInput, Other, UnexpectedEof};
    matches!(
        error.kind(),
        InvalidData | InvalidInput | Other | UnexpectedEof
    )
}

/// A value as a message shows it: quoted, on one line, and short.
pub(crate) fn excerpt(value: &str) -> String {
    match value.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &value[..end]),
        None => format!("{value:?}"),
    }
}
