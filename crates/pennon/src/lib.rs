//! Fast SQL on Lance datasets.
//!
//! A [`Session`] runs SQL and opens a [`Table`], which can be written to, kept in shape, or
//! registered in your own DataFusion `SessionContext`. Calls block, and do their work on the
//! session's own threads.
//!
//! ```
//! # fn main() -> pennon::Result<()> {
//! # let folder = tempfile::tempdir().expect("a temporary folder");
//! # let path = &format!("{}/events.lance", folder.path().display());
//! let session = pennon::Session::builder().threads(2).build()?;
//! session.sql(&format!("CREATE TABLE '{path}' AS SELECT * FROM generate_series(1, 100)"))?;
//! session.register("events", path)?;
//! for batch in session.sql("SELECT * FROM events ORDER BY value DESC LIMIT 3")? {
//!     assert_eq!(batch?.num_rows(), 3);
//! }
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod catalog;
#[cfg(feature = "distributed")]
mod cluster;
mod engine;
mod error;
mod exec;
mod files;
mod filter;
mod interrupt;
mod lookup;
mod positions;
mod provider;
mod query;
mod rows;
mod rules;
mod run;
mod search;
mod session;
mod settings;
mod source;
mod statement;
mod table;
mod versions;
mod writer;

#[cfg(feature = "distributed")]
pub use cluster::{Worker, WorkerOptions};
pub use interrupt::Interrupt;
pub use pennon_files::{FileFormat, ReadOptions};
pub use pennon_format::{Error, ErrorKind, Reference, Result, Version};
pub use pennon_sql::{MAX_SQL_BYTES, is_complete};
pub use pennon_table::{
    Analysis, Change, Check, Commit, Compaction, Flush, ImportOptions, IndexInfo, IndexOptions,
    Indexing, Info, MergeOptions, Mode, Progress, Stats, Vacuum, VacuumOptions, WhenMatched,
    WhenNotMatched, Written,
};
pub use query::Query;
pub use rows::Rows;
pub use search::Search;
pub use session::{Session, SessionBuilder};
pub use source::Source;
pub use table::Table;
pub use writer::{UpsertOptions, Writer, WriterOptions};
/// The releases of Arrow and DataFusion whose types appear in this crate's API.
pub use {arrow, datafusion};

/// Cuts a script into its statements, leaving out those that are empty.
pub fn split_statements(script: &str) -> Result<Vec<&str>> {
    pennon_sql::split(script).map_err(error::from_engine)
}
