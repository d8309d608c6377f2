//! Reads and writes Parquet, CSV, JSON Lines and Arrow files as Arrow batches.
//!
//! This crate is internal to Pennon. Everything in it blocks and streams in bounded memory, and
//! only [`stream`] and the opening of remote files start threads.

#![forbid(unsafe_code)]

mod batch;
mod call;
mod compression;
mod csv;
mod error;
mod file;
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
mod paths;
mod remote;
mod size;
mod statistics;
mod text;
mod unify;

pub use batch::Batches;
pub use call::{CallOptions, Quoting};
pub use compression::{Compression, Encoder, format_extension};
pub use error::{Error, Result};
pub use hive::{is_partitioned, partition_folder};
pub use input::Input;
pub use live::{stream, stream_following};
pub use options::{FileFormat, ReadOptions};
pub use output::{Output, Separated};
pub use paths::{InputPath, expand, glob_folder, select};
pub use remote::RemoteFile;
pub use statistics::ColumnStatistics;
