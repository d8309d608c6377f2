//! The ways in which a command ends early, and the exit status of each.

use std::fmt::Display;
use std::io;
use std::panic::{self, AssertUnwindSafe};

use arrow::error::ArrowError;

use crate::console;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, PartialEq)]
pub enum Failure {
    Failed(String),
    /// A wrong use of the arguments that their parser can't see.
    Usage(String),
    Interrupted,
    /// Whoever reads the output has seen enough, as `head` does.
    ClosedPipe,
}

impl Failure {
    pub fn io(what: impl Display, error: io::Error) -> Self {
        Self::Failed(format!("{what}: {error}"))
    }

    pub fn status(&self) -> u8 {
        match self {
            Self::ClosedPipe => 0,
            Self::Failed(_) => 1,
            Self::Usage(_) => 2,
            Self::Interrupted => 130,
        }
    }

    pub fn report(&self) {
        match self {
            Self::Failed(message) | Self::Usage(message) => {
                console::note(&format!("error: {message}"))
            }
            Self::Interrupted => console::note("error: interrupted"),
            Self::ClosedPipe => {}
        }
    }
}

/// A bare `?` on I/O is for writing results. Other I/O says what it was doing, through
/// [`Failure::io`].
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::io("cannot write the output", error),
        }
    }
}

impl From<pennon::Error> for Failure {
    fn from(error: pennon::Error) -> Self {
        match error.kind() {
            pennon::ErrorKind::Interrupted => Self::Interrupted,
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<pennon_files::Error> for Failure {
    fn from(error: pennon_files::Error) -> Self {
        match error {
            pennon_files::Error::Io { source, .. } => source.into(),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        Self::Failed(format!("cannot show the result: {error}"))
    }
}

pub fn catch_panic(work: impl FnOnce() -> Result<()>) -> Result<()> {
    panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|payload| Err(pennon::Error::from_panic(payload).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_an_internal_error() {
        let row = 7;
        assert_eq!(
            catch_panic(|| panic!("row {row}")),
            Err(Failure::Failed("internal error: row 7".into()))
        );
    }

    #[test]
    fn only_a_closed_pipe_is_a_quiet_write_error() {
        assert_eq!(
            Failure::from(io::Error::from(io::ErrorKind::BrokenPipe)).status(),
            0
        );
        assert_eq!(
            Failure::from(io::Error::from(io::ErrorKind::StorageFull)).status(),
            1
        );
    }
}
