//! New data files, and the commits that make them part of a dataset.

mod branch;
mod columns;
mod commit;
mod dictionaries;
mod encode;
mod file;
mod indices;
mod landing;
mod lineage;
mod publish;
mod restore;

use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

pub(crate) use branch::start_branch;
pub use columns::NewColumns;
pub(crate) use commit::only_version;
pub use commit::{Edit, commit, commit_covering};
pub(crate) use dictionaries::Dictionaries;
pub use dictionaries::split_by_dictionaries;
pub(crate) use file::{FileWriter, check_storable};
pub use file::{FragmentWriter, NewFragment};
pub use indices::{Cover, NewSegment};
pub use restore::restore;

use crate::{Result, Store};

/// Files that no version refers to yet. Dropping this deletes them, unless [`Self::keep`] is called
/// first.
pub struct Staging {
    pub store: Store,
    paths: Mutex<Vec<String>>,
    started: SystemTime,
    /// Set once a manifest that missed the history has named the files. A cleanup that saw that
    /// manifest may still remove them, so later attempts commit copies.
    is_exposed: AtomicBool,
}

impl Staging {
    pub fn new(store: &Store) -> Self {
        Self {
            store: store.clone(),
            paths: Mutex::default(),
            started: SystemTime::now(),
            is_exposed: AtomicBool::new(false),
        }
    }

    pub fn add(&self, path: &str) {
        self.paths
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(path.to_owned());
    }

    fn put(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.add(path);
        self.store.put(path, bytes)
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        const PIECE_BYTES: u64 = 16 << 20;
        let size = self.store.stamp(from, None)?.size;
        let contents = self.store.contents(from, size)?;
        self.add(to);
        let mut upload = self.store.create(to)?;
        for start in (0..size).step_by(PIECE_BYTES as usize) {
            upload.write(&contents.read(start..size.min(start + PIECE_BYTES))?)?;
        }
        upload.finish()
    }

    /// Called once a version refers to the files, or might.
    pub fn keep(&self) {
        self.paths
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clear();
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // What can't be removed now is an orphan, which vacuum removes.
        for path in std::mem::take(self.paths.get_mut().unwrap_or_else(PoisonError::into_inner)) {
            let _ = self.store.delete(&path);
        }
    }
}
