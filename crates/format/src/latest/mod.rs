//! Finds a dataset's latest version, which every statement and every upsert does.
//!
//! That takes a directory listing: a cleanup leaves gaps in the numbers, so a version with no
//! successor need not be the latest.

#[cfg(target_os = "linux")]
mod watch;

#[cfg(target_os = "linux")]
pub(crate) use watch::Watches;

use crate::versions::VersionFile;
use crate::{Result, Store};

const FOLDER: &str = "_versions";

fn list(store: &Store) -> Result<Vec<VersionFile>> {
    let names = store.list_least(FOLDER, |name| {
        VersionFile::parse(name).is_some_and(|file| file.inverted)
    })?;
    Ok(names
        .iter()
        .filter_map(|name| VersionFile::parse(name))
        .collect())
}

/// `None` if there is no dataset.
pub(crate) fn latest_file(store: &Store) -> Result<Option<VersionFile>> {
    #[cfg(target_os = "linux")]
    if !store.is_remote() {
        return store
            .resources()
            .watches
            .latest(&store.locate(FOLDER), || list(store));
    }
    Ok(list(store)?.into_iter().max())
}
