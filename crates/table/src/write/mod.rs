//! Changes to the base table. Each is one version, or nothing.

mod absorb;
mod alter;
mod assigned;
mod backfill;
mod column_file;
mod columns;
mod fragments;
mod import;
mod last;
mod merge;
mod rebase;
mod rows;
mod transaction;

pub use alter::{Alter, alter};
pub(crate) use columns::widen;
pub use columns::{add_columns, add_computed};
pub(crate) use fragments::{Destination, FRAGMENT_BYTES, FRAGMENT_ROWS};
pub use import::{ImportOptions, Mode, import};
pub use last::merge_last;
pub use merge::{MergeOptions, WhenMatched, WhenNotMatched, merge};
pub(crate) use rebase::{commit_rebasing, retrying};
pub use rows::RowChanges;
pub use transaction::{Transaction, transact};
pub(crate) use transaction::{keys_of, rows_of, transact_folded};

use crate::Stats;

/// What a write did.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Change {
    /// The version that holds the change. A change of no rows makes no new one.
    pub version: u64,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    pub stats: Stats,
}
