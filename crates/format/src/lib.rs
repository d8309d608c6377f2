//! Lance on disk: storage, manifests, commits, data files, page decoders and MemWAL files.
//!
//! Internal to Pennon. Only the `pennon` crate is a stable API.

mod cache;
mod column;
mod cursor;
mod decode;
mod deletions;
mod error;
mod file;
mod flags;
mod fragment;
mod manifest;
pub mod mem_wal;
mod process;
mod schema;
mod selection;
mod store;
mod threads;
mod values;
mod versions;
mod wire;
mod write;

pub use cache::{Cache, unique_id};
pub use column::{ColumnReader, READ_BYTES, Reach, Usage, to_array, visit_array};
pub use cursor::Cursor;
pub use error::{Error, ErrorKind, Result, if_found};
pub use fragment::{FileEntry, Fragment};
pub use manifest::{Index, Manifest};
pub use schema::{Column, TableSchema, find_column};
pub use selection::{Selection, ZONE_ROWS, for_each_bit, low_bits};
pub use store::{Fetch, Stamp, Step, Store, StoreOptions, Watcher, in_background, is_url};
pub use threads::Threads;
pub use values::{Dictionary, Piece, Plain, Shape, Strings, Values, Word};
pub use versions::{Reference, Version, VersionFile, list_branches, list_tags, list_versions};
pub use write::{Edit, FragmentWriter, NewFragment, Staging, commit};
