//! The writes that a restore has set aside, until a user keeps or drops them.
//!
//! They are kept in copies of their shards, at
//! `_set_aside/{the restore's version}-{the last write's time}-{its log position}{tier}/{shard}/`. One
//! restore may set aside a shard of the live tier, and one with the same id of a tier that has died.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use pennon_format::mem_wal::{SET_ASIDE_FOLDER, Shard, ShardManifest, Tier, Watermark};
use pennon_format::{CacheKey, Manifest, Restore, Result, Store};

use super::put_back::put_back;
use super::restore::{Cut, hides_writes, settle};
use crate::{Job, Written};

/// A dataset's root.
#[derive(Hash, PartialEq, Eq)]
struct ClearKey(String);

impl CacheKey for ClearKey {
    /// The number and the time of a version that was seen to have nothing set aside. Only a new
    /// version can change that.
    type Value = (u64, SystemTime);
}

/// The writes that one restore set aside from one shard.
pub(crate) struct SetAside {
    /// The version that the restore made.
    pub(crate) version: u64,
    /// When its last write was made, in microseconds.
    written: u128,
    pub(super) shard: Shard,
    folder: String,
}

impl SetAside {
    /// Every complete copy of a shard, oldest writes first.
    pub(crate) fn all(store: &Store) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for name in store.list(SET_ASIDE_FOLDER)? {
            let mut parts = name.split('-');
            let version = parts.next().and_then(|part| part.parse().ok());
            let Some((version, written)) =
                version.zip(parts.next().and_then(|part| part.parse().ok()))
            else {
                continue;
            };
            let parent = format!("{SET_ASIDE_FOLDER}/{name}");
            for shard in Shard::all_in(store, &parent)? {
                // A copy's manifest is written last and removed first, so it marks a complete copy.
                if shard.latest()?.version() > 0 {
                    found.push(Self {
                        version,
                        written,
                        folder: format!("{parent}/{}", shard.id),
                        shard,
                    });
                }
            }
        }
        found.sort_by_key(|aside| (aside.version, aside.written));
        Ok(found)
    }
}

/// `written` is the time of the shard's last write.
pub(super) fn copy(
    store: &Store,
    restore: Restore,
    shard: &Shard,
    cut: &Cut,
    written: SystemTime,
) -> Result<()> {
    let tier = shard.store.root().rsplit('/').nth(1).unwrap_or_default();
    let written = written
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_micros();
    let folder = format!(
        "{SET_ASIDE_FOLDER}/{}-{written}-{}{tier}",
        restore.version, cut.end
    );
    let copy = Shard::new(store, &folder, shard.id);
    for generation in &cut.generations {
        let files = shard.store.walk(&generation.folder)?;
        store.map_requests(&files, |(path, _)| {
            copy.store.put_new(path, shard.store.read(path)?)
        })?;
    }
    let positions: Vec<_> = (cut.start.after + 1..=cut.end).collect();
    store.map_requests(&positions, |&position| shard.copy_entry(position, &copy))?;
    let mut manifest = ShardManifest::default();
    manifest.flush(&cut.generations, cut.start.after);
    manifest.start_after(Watermark {
        generation: cut.start.next_generation - 1,
        log_position: cut.start.after,
    });
    manifest.reserve(cut.end);
    copy.publish(manifest)?;
    // An earlier attempt may have written these files, and died before syncing them.
    copy.sync()
}

fn remove(store: &Store, folder: &str) -> Result<()> {
    let files: Vec<_> = store
        .walk(folder)?
        .into_iter()
        .map(|(path, _)| path)
        .collect();
    let (manifests, others): (Vec<_>, Vec<_>) =
        files.iter().partition(|path| path.ends_with(".binpb"));
    store.map_requests(&manifests, |path| store.delete(path))?;
    store.map_requests(&others, |path| store.delete(path))?;
    let folders = files
        .iter()
        .flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
    folders
        .collect::<BTreeSet<_>>()
        .into_iter()
        .rev()
        .for_each(|folder| store.remove_empty_folder(folder));
    Ok(())
}

/// Replays what was set aside, except for keys that have changed since. Safe to repeat after a
/// failure.
pub fn keep_set_aside(store: &Store, job: &Job) -> Result<Written> {
    settle(store, job)?;
    let mut rows = 0;
    for aside in SetAside::all(store)?.iter().rev() {
        rows += put_back(store, aside, job)?;
        remove(store, &aside.folder)?;
    }
    Ok(Written {
        rows,
        stats: job.stats(),
    })
}

/// Removes what was set aside, and says whether there was anything.
pub fn drop_set_aside(store: &Store, job: &Job) -> Result<bool> {
    settle(store, job)?;
    // Damaged copies are removed too.
    let was_any = SetAside::all(store).map_or(true, |all| !all.is_empty());
    remove(store, SET_ASIDE_FOLDER).map(|()| was_any)
}

/// What to tell the user of a table's latest version, if a restore has set writes aside.
pub fn set_aside_warning(latest: &Manifest) -> Option<String> {
    let root = latest.store.root();
    let version = (latest.version(), latest.time());
    if latest.store.cache().get(ClearKey(root.to_owned())) == Some(version) {
        return None;
    }
    // Look in the tier first and in the copies second, the order in which settling moves writes.
    // Errors are ignored, since `check` reports damage.
    if !hides_writes(latest).ok()? && SetAside::all(&latest.store).ok()?.is_empty() {
        latest
            .store
            .cache()
            .insert(ClearKey(root.to_owned()), version, root.len());
        return None;
    }
    let is_plain = root
        .chars()
        .all(|c| c.is_alphanumeric() || "/._-:+@".contains(c));
    let path = if is_plain {
        root.to_owned()
    } else {
        format!("'{}'", root.replace('\'', r"'\''"))
    };
    Some(format!(
        "{root} was restored to an earlier version, so the fresh rows and deletions from before that are set aside; \
         keep them with `pennon set-aside {path} --keep`, or drop them with `pennon set-aside {path} --drop`"
    ))
}

/// [`set_aside_warning`] for a statement. Spares an object store the requests if the table shows no
/// sign of a tier or of a restore.
pub(crate) fn statement_warning(latest: &Manifest) -> Option<String> {
    let has_tier = || Tier::of(latest).is_ok_and(|tier| tier.is_some());
    let is_worth_looking = !latest.store.is_remote() || has_tier() || latest.is_restore();
    is_worth_looking
        .then(|| set_aside_warning(latest))
        .flatten()
}
