//! Tags, branches and restores. Each first folds the fresh tier, which no version holds by itself.

use std::sync::Arc;

use pennon_format::mem_wal::Tier;
use pennon_format::{Error, Manifest, References, Result, Store, Version};

use crate::write::transact_folded;
use crate::{Change, Job, fresh};

/// The version that was asked for, or else one with every acknowledged row.
fn version_to_pin(store: &Store, version: Option<&Version>, job: &Job) -> Result<Arc<Manifest>> {
    let Some(version) = version else {
        let latest = Manifest::latest(store)?;
        // Without a key, only flushed rows can be folded.
        if latest.schema.key.is_empty() && Tier::of(&latest)?.is_some() {
            fresh::flush(store, job)?;
        }
        fresh::fold(store, job)?;
        return Manifest::latest(store);
    };
    Manifest::at(store, version)
}

/// Names a version, and returns its number.
pub fn create_tag(store: &Store, name: &str, version: Option<&Version>, job: &Job) -> Result<u64> {
    References::of(&*Manifest::latest(store)?).check_new_tag(name)?;
    let pinned = version_to_pin(store, version, job)?;
    References::create_tag(&pinned, name).map(|()| pinned.version())
}

/// Starts a branch from a version, and returns its number.
pub fn create_branch(
    store: &Store,
    name: &str,
    version: Option<&Version>,
    job: &Job,
) -> Result<u64> {
    References::of(&*Manifest::latest(store)?).check_new_branch(name)?;
    let pinned = version_to_pin(store, version, job)?;
    References::create_branch(&pinned, name).map(|()| pinned.version())
}

/// Commits an earlier version again. The one before the new one holds all that this rolls back.
pub fn restore(store: &Store, version: &Version, job: &Job) -> Result<Change> {
    let _span = tracing::info_span!("restore", dataset = store.root()).entered();
    let old = Manifest::at(store, version)?;
    if old.store.root() != store.root() {
        let message = format!(
            "that is a version of {}, so {} cannot restore it",
            old.store.root(),
            store.root()
        );
        return Err(Error::invalid(message));
    }
    transact_folded(store, job, |transaction| {
        let latest = &transaction.snapshot.manifest;
        if transaction.is_overtaken()? {
            return Ok(None);
        }
        let Some(restored) = pennon_format::restore(latest, &old)? else {
            return Ok(None);
        };
        if Tier::of(latest)?.is_some() && Tier::of(&restored)?.is_none() {
            // If this fails, starting the next tier retires the shards.
            let _ = fresh::retire_dead_shards(store, true, job);
        }
        Ok(Some(Change {
            version: restored.version(),
            ..Change::default()
        }))
    })
}
