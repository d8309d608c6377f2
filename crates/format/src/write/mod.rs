//! New data files, and the commits that make them part of a dataset.

mod commit;
mod encode;
mod file;
mod lineage;

use std::sync::{Mutex, PoisonError};

pub(crate) use commit::only_version;
pub use commit::{Edit, commit};
pub(crate) use file::{FileWriter, check_storable};
pub use file::{FragmentWriter, NewFragment};

use crate::{Result, Store};

/// Files that no version refers to yet. They are removed unless they are kept.
pub struct Staging {
    pub store: Store,
    paths: Mutex<Vec<String>>,
}

impl Staging {
    pub fn new(store: &Store) -> Self {
        Self {
            store: store.clone(),
            paths: Mutex::default(),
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
