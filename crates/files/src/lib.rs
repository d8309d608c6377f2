//! Reads and writes Parquet, CSV, JSON Lines and Arrow files as Arrow batches.
//!
//! This crate is internal to Pennon. Everything in it blocks and streams in bounded memory, and
//! only [`stream`] starts a thread.

#![forbid(unsafe_code)]

mod batch;
mod csv;
mod error;
mod hive;
mod input;
mod ipc;
mod json;
mod live;
mod location;
mod names;
mod options;
mod output;
mod parquet;
mod size;
mod statistics;
mod text;
mod unify;

pub use batch::Batches;
pub use error::{Error, Result};
pub use hive::is_partitioned;
pub use input::Input;
pub use live::{stream, stream_following};
pub use location::expand;
pub use options::{FileFormat, ReadOptions};
pub use output::Output;
pub use statistics::ColumnStatistics;
