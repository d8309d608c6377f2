//! Tells whether a manifest that was just stored is in the history of the latest version.
//!
//! A cleanup frees the numbers of old versions. So a stalled writer can store its manifest under a
//! number that another writer has already used, behind the latest version. A manifest does not name
//! its parent, so ancestry has to be inferred.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::latest::latest_file;
use crate::{Error, Manifest, References, Result, if_found, list_versions};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Landing {
    InHistory,
    /// No later version has the change, so it may be made again.
    Lost,
    /// Later commits and a cleanup have removed the evidence.
    Unknown,
}

pub(super) fn verify(previous: Option<&Manifest>, ours: &Manifest) -> Result<Landing> {
    if latest_file(&ours.store)?.is_some_and(|latest| latest.version == ours.version()) {
        return Ok(Landing::InHistory);
    }
    let Some(later) = next_surviving(ours)? else {
        return Ok(Landing::Unknown);
    };
    let inherited = previous.map(names_in).unwrap_or_default();
    if names_in(ours)
        .intersection(&names_in(&later))
        .any(|name| !inherited.contains(name))
    {
        return Ok(Landing::InHistory);
    }
    let is_next = later.version() == ours.version() + 1;
    let ignores_parent =
        is_next && matches!(later.operation().as_deref(), Some("restore" | "overwrite"));
    if !ignores_parent && lacks_change(previous, ours, &later)? {
        return Ok(Landing::Lost);
    }

    // Either a later version has replaced everything that ours added, or ours added nothing. Fall
    // back on file times, and on signs of a cleanup.
    let times = stored_at(ours)?.zip(stored_at(&later)?);
    let came_after = times.is_some_and(|(ours, later)| ours > later);
    let came_before = times.is_some_and(|(ours, later)| ours < later);
    let was_never_freed = is_next && previous.map_or(Ok(!came_after), shows_no_cleanup)?;
    Ok(match (came_after, was_never_freed) {
        (false, true) => Landing::InHistory,
        (true, false) => Landing::Lost,
        _ if is_next && came_before => Landing::InHistory,
        _ => Landing::Unknown,
    })
}

fn next_surviving(ours: &Manifest) -> Result<Option<Arc<Manifest>>> {
    let store = &ours.store;
    for file in list_versions(store)?
        .into_iter()
        .filter(|file| file.version > ours.version())
    {
        if let Some(manifest) = if_found(file.load(store))? {
            return Ok(Some(manifest));
        }
    }
    Ok(Manifest::try_latest(store)?.filter(|latest| latest.version() > ours.version()))
}

/// The random names of a version's files and indices. A name that a version introduced appears only
/// in that version and its descendants.
fn names_in(manifest: &Manifest) -> HashSet<String> {
    let data = manifest
        .fragments
        .iter()
        .flat_map(|fragment| fragment.files())
        .map(|file| file.name().to_owned());
    let deletions = manifest
        .fragments
        .iter()
        .filter_map(|fragment| fragment.deletion_path());
    let indices = manifest.indices.iter().map(|index| index.folder.clone());
    data.chain(deletions).chain(indices).collect()
}

/// Whether `later` provably lacks the change that `ours` made. Along one line of versions, a
/// fragment's id is never reused, and a deleted row stays deleted.
fn lacks_change(previous: Option<&Manifest>, ours: &Manifest, later: &Manifest) -> Result<bool> {
    if later.lance.max_fragment_id() < ours.lance.max_fragment_id() {
        return Ok(true);
    }
    let segments = |manifest: &Manifest| -> Vec<_> {
        manifest
            .segments()
            .map(|index| index.folder.clone())
            .collect()
    };
    let dropped = previous.map(segments).unwrap_or_default().into_iter();
    let mut dropped = dropped.filter(|folder| !segments(ours).contains(folder));
    let is_next = later.version() == ours.version() + 1;
    if is_next && dropped.any(|folder| segments(later).contains(&folder)) {
        return Ok(true);
    }
    let may_be_updated = !is_next
        || !matches!(
            later.operation().as_deref(),
            Some("append" | "delete" | "createindex")
        );
    for theirs in &later.fragments {
        let before = previous.and_then(|previous| previous.fragment(theirs.id()));
        let is_lacking = match (before, ours.fragment(theirs.id())) {
            (Some(_), None) => true,
            // An update in place may replace all of a fragment's files, but never changes its
            // length.
            (None, Some(added)) => added.rows() != theirs.rows() || !may_be_updated,
            (Some(before), Some(after)) if before.deletion_path() != after.deletion_path() => {
                let deleted = if_found(after.deleted())?.zip(if_found(theirs.deleted())?);
                deleted.is_some_and(|(ours, theirs)| {
                    !ours
                        .unwrap_or_default()
                        .is_subset(&theirs.unwrap_or_default())
                })
            }
            _ => false,
        };
        if is_lacking {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the previous version still exists though no tag or branch pins it. A cleanup that freed
/// our version's number would have removed that one first.
fn shows_no_cleanup(previous: &Manifest) -> Result<bool> {
    let exists = if_found(previous.store.stamp(&previous.path(), None))?.is_some();
    Ok(exists
        && !References::of(previous)
            .pinned()?
            .contains(&previous.version()))
}

/// When a manifest took its name, by the store's own clock. `None` if it is gone.
fn stored_at(manifest: &Manifest) -> Result<Option<SystemTime>> {
    let store = &manifest.store;
    if store.is_remote() {
        return Ok(if_found(store.stamp(&manifest.path(), None))?.map(|stamp| stamp.modified));
    }
    // A local file is written under a temporary name, and only its ctime records the rename.
    let path = store.locate(&manifest.path());
    let metadata =
        if_found(std::fs::metadata(&path).map_err(|error| Error::io("read", &path, &error)))?;
    let since_epoch = |file: std::fs::Metadata| {
        Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32)
    };
    Ok(metadata.map(|file| SystemTime::UNIX_EPOCH + since_epoch(file)))
}
