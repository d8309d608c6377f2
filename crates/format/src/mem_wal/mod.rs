//! The files of Lance's MemWAL, which holds the fresh tier.
//!
//! A tier is a folder of shards. Each has a chain of manifests, a log, and the generations that the
//! log was flushed to.

mod entry;
mod generation;
mod key_index;
mod layout;
mod lock;
mod log;
mod shard;
mod shard_manifest;
mod sharding;
mod tier;
mod watermark;

pub use entry::Entry;
pub use generation::{Generation, GenerationWriter};
pub use layout::Layout;
pub(crate) use layout::TOMBSTONE;
pub use lock::Lock;
pub use log::ShardFile;
pub use shard::Shard;
pub use shard_manifest::{Listed, ShardManifest};
pub use sharding::Sharding;
pub use tier::{INDEX_NAME, SET_ASIDE_FOLDER, Tier};
pub(crate) use tier::{is_tier_folder, new_index};
pub use uuid::Uuid;
pub use watermark::{Folded, Watermark};
pub(crate) use watermark::{PROGRESS_TAGS, record_folded};
