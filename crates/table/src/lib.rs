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
mod versions;
mod write;

pub use describe::{Commit, Info, history, info};
pub use feed::{Batches, Extra, Feed, Held, MARKS, loosened};
pub use fresh::{
    Flush, Upkeep, Upserts, Write, Writer, Written, drop_set_aside, flush, keep_set_aside,
    set_aside_warning,
};
pub use index::{IndexInfo, IndexOptions, Indexing, create_index, drop_index, list_indices};
pub use job::{Job, OnProgress, Progress, Stats};
pub use keys::first_of_each_key;
pub use search::{Ending, Hits, Search, TextQuery, VectorQuery};
pub use snapshot::Snapshot;
pub use upkeep::{
    Analysis, Check, Compaction, Vacuum, VacuumOptions, analyze, check, check_latest, compact,
    vacuum,
};
pub use versions::{create_branch, create_tag, restore};
pub use write::{
    Alter, Change, ImportOptions, MergeOptions, Mode, RowChanges, Transaction, WhenMatched,
    WhenNotMatched, add_columns, add_computed, alter, import, merge, merge_last, transact,
};
