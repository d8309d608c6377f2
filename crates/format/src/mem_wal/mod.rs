//! The files of Lance's MemWAL, which holds the fresh tier.

use lance_table::format::IndexMetadata;
use lance_table::system_index::mem_wal::{MEM_WAL_INDEX_NAME, MemWalIndexDetails, new_mem_wal_index_meta};

use crate::{Error, Manifest, Result};

pub const INDEX_NAME: &str = MEM_WAL_INDEX_NAME;
/// The fields of the index's details that a commit changes: what is folded, and how far indices have caught up.
pub(crate) const PROGRESS_TAGS: [u32; 2] = [9, 10];

pub(crate) fn new_index(manifest: &Manifest) -> Result<IndexMetadata> {
    new_mem_wal_index_meta(manifest.version(), MemWalIndexDetails::default()).map_err(Error::internal)
}
