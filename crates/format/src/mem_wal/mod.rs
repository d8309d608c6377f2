//! The files of Lance's MemWAL, which holds the fresh tier.
//!
//! A tier is a folder of shards. Each has a chain of manifests, a log, and the generations that the log was flushed to.

mod entry;
mod generation;
mod key_index;
mod layout;
mod lock;
mod log;
mod shard;
mod sharding;
mod tier;

pub use entry::Entry;
pub use generation::{Generation, GenerationWriter};
pub use layout::Layout;
pub use lock::Lock;
pub use log::ShardFile;
pub use shard::{Listed, Shard, ShardManifest};
pub use sharding::Sharding;
pub use tier::{Folded, INDEX_NAME, Tier};
pub(crate) use tier::{PROGRESS_TAGS, new_index, record_logs};
pub use uuid::Uuid;
