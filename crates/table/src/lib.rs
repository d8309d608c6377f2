//! Snapshots of a table, the changes that lead from one to the next, and upkeep.
//!
//! Internal to Pennon. Only the `pennon` crate is a stable API.

#![forbid(unsafe_code)]

mod describe;
mod feed;
mod fresh;
mod index;
mod job;
mod keys;
mod search;
mod snapshot;
mod upkeep;
mod write;

pub use describe::{Commit, Info, history, info};
pub use feed::{Batches, Feed, Held};
pub use fresh::{
    Flush, Write, Writer, Written, drop_set_aside, flush, keep_set_aside, set_aside_warning,
};
pub use index::{IndexInfo, IndexOptions, Indexing, create_index, drop_index, list_indices};
pub use job::{Job, OnProgress, Progress, Stats};
pub use search::{Ending, Hits, Search, TextQuery, VectorQuery};
pub use snapshot::Snapshot;
pub use upkeep::{
    Analysis, Check, Compaction, Vacuum, VacuumOptions, analyze, check, check_latest, compact,
    vacuum,
};
pub use write::{
    Change, ImportOptions, MergeOptions, Mode, Transaction, WhenMatched, WhenNotMatched, import,
    merge, merge_last, transact,
};
