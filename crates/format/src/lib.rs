//! Lance on disk: storage, manifests, commits, data files, page decoders and MemWAL files.
//!
//! Internal to Pennon. Only the `pennon` crate is a stable API.

mod alteration;
mod cache;
mod column;
mod cursor;
mod decode;
mod deletions;
pub mod diagnostics;
mod error;
mod field;
mod file;
mod flags;
mod fragment;
mod history;
mod index;
mod latest;
mod manifest;
pub mod mem_wal;
mod names;
mod nested;
mod references;
mod resources;
mod schema;
mod selection;
mod shape;
mod size;
mod spill;
mod store;
mod threads;
mod values;
mod versions;
mod window;
mod wire;
mod write;

pub use alteration::{Alteration, NewField};
pub use cache::{Cache, CacheKey, unique_id};
pub use column::{ColumnReader, Reach, Usage, to_array, visit_array};
pub use cursor::Cursor;
pub use decode::Affixes;
pub use error::{Error, ErrorKind, Result, if_found};
pub use field::{Column, member_name};
pub use file::blob::inline_blobs;
pub use fragment::{FileEntry, Fragment};
pub use history::Restore;
pub use index::{
    Index, IndexFile, IndexFileWriter, IndexKind, IndexLayout, InvertedDetails, RowIds, RowSet,
    VectorDetails,
};
pub use manifest::Manifest;
pub use nested::{inherit_nulls, normal_schema, normalize};
pub use references::{Reference, References};
pub use resources::{BATCH, Resources, Share};
pub use schema::{TableSchema, find_column};
pub use selection::{Selection, ZONE_ROWS, for_each_bit, low_bits};
pub(crate) use shape::{Leaf, Shape};
pub use size::{batch_bytes, decoded_bytes, fixed_width, rows_within};
pub use spill::spill;
pub use store::{
    Bucket, Fetch, Object, ObjectWriter, Stamp, Step, Store, StoreOptions, Watcher, is_url,
};
pub use threads::{Threads, WORKER_THREAD};
pub use values::{Dictionary, Piece, Plain, Strings, Values, Word};
pub use versions::{Version, VersionFile, list_detached_versions, list_versions};
pub use window::{test_each, test_window};
pub use write::{
    Cover, Edit, FragmentWriter, NewColumns, NewFragment, NewSegment, Staging, commit,
    commit_covering, restore, split_by_dictionaries,
};
