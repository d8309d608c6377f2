//! Nearest vectors: Lance's IVF indices, and a search that widens until it has enough.
//!
//! An index sorts vectors into partitions by their nearest centroid, and keeps a short code of each.
//! A search estimates distances from the codes of the partitions near its query, and then measures
//! the most promising rows' real vectors. A [`Space`] is the codes that cover one column of a
//! snapshot, and the sources that have none.
//!
//! Internal to Pennon. Only the `pennon` crate is a stable API.

#![deny(unsafe_code)]
#![warn(clippy::undocumented_unsafe_blocks)]

mod ahead;
mod build;
mod centroids;
mod codes;
mod estimate;
mod exact;
mod files;
mod nibbles;
mod probe;
mod rerank;
mod rotation;
mod segment;
mod space;
mod vectors;

pub use build::{Design, build_beside, build_in_memory, build_segment};
pub use centroids::Centroids;
pub use codes::Codes;
pub use pennon_distance::{Metric, Query};
pub use segment::Segment;
pub use space::{Member, Request, Space};
pub use vectors::{dimension_of, holds_vectors, metric_name, parse_metric};
