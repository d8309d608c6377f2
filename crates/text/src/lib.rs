//! Full-text search: Lance's analyzers and inverted indices, and ranking by BM25.
//!
//! A [`Partition`] lists, for each token, the documents that have it. It lies in an index's files,
//! or is made in memory for a source that no index covers. A [`Corpus`] is the partitions that
//! cover one column of a snapshot, with the statistics of its live rows alone.
//!
//! Internal to Pennon. Only the `pennon` crate is a stable API.

#![forbid(unsafe_code)]

mod analyzer;
mod bits;
mod blocks;
mod bm25;
mod build;
mod check;
mod corpus;
mod files;
mod highlight;
mod matches;
mod partition;
mod phrase;
mod places;
mod positions;
mod postings;
mod rank;
mod segment;
mod settings;
mod words;

pub use build::{build_beside, build_in_memory, build_segment};
pub use corpus::{Corpus, Member, Origin};
pub use files::Folder;
pub use highlight::Highlighter;
pub use matches::{Damage, Matches};
pub use partition::Partition;
pub use rank::Ranker;
pub use segment::Segment;
pub use settings::Settings;
