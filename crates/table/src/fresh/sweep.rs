//! Vacuum's share of the tier: the generations that were folded, and the entries that were flushed.

use std::time::{Duration, SystemTime};

use pennon_format::mem_wal::{Entry, Shard, ShardFile, ShardManifest};
use pennon_format::{Result, Stamp, Store, if_found};

use crate::Job;

/// Shard manifests are kept at least this long. Lance's writers build on a manifest for an hour,
/// and rely on its successor's existence to stop them.
const MANIFEST_AGE: Duration = Duration::from_secs(24 * 3600);

/// Lists the files of a tier that no snapshot has needed for `older_than`, by their paths in the
/// dataset. Each shard's manifests come first, oldest first, and must be removed in that order.
///
/// A file's age counts from the shard manifest that stopped needing it.
pub(crate) fn sweep(
    store: &Store,
    folder: &str,
    older_than: Duration,
    job: &Job,
) -> Result<Vec<(String, Stamp)>> {
    let mut unneeded = Vec::new();
    for shard in Shard::all_in(store, folder)? {
        job.meter.check()?;
        let files = sweep_shard(&shard, older_than)?;
        unneeded.extend(
            files
                .into_iter()
                .map(|(path, stamp)| (format!("{folder}/{}/{path}", shard.id), stamp)),
        );
    }
    Ok(unneeded)
}

fn sweep_shard(shard: &Shard, older_than: Duration) -> Result<Vec<(String, Stamp)>> {
    let files = shard.store.walk("")?;
    let now = SystemTime::now();
    // An object store's clock may be ahead of ours, so a time in the future counts as age zero.
    let is_older = |stamp: &Stamp, age: Duration| {
        now.duration_since(stamp.modified).unwrap_or_default() >= age
    };
    let numbered = |wanted: fn(ShardFile) -> Option<u64>| {
        let mut found: Vec<_> = files
            .iter()
            .filter_map(|file| Some((wanted(ShardFile::of(&file.0))?, file)))
            .collect();
        found.sort_by_key(|(number, _)| *number);
        found
    };
    let manifests = numbered(|file| {
        if let ShardFile::Manifest(version) = file {
            Some(version)
        } else {
            None
        }
    });
    let entries = numbered(|file| {
        if let ShardFile::Entry(position) = file {
            Some(position)
        } else {
            None
        }
    });
    let settled = manifests
        .iter()
        .rfind(|(_, (_, stamp))| is_older(stamp, older_than));
    let settled: ShardManifest = settled
        .map_or(Ok(None), |(version, _)| if_found(shard.manifest(*version)))?
        .unwrap_or_default();
    shard.sync()?;

    let stale = manifests.iter().take_while(|(version, (_, stamp))| {
        *version < settled.version() && is_older(stamp, MANIFEST_AGE)
    });
    let mut unneeded: Vec<_> = stale.map(|(_, file)| (*file).clone()).collect();

    // Keep the highest entry, by which Lance finds the end of a log. Keep fences too: a fenced
    // writer would find the position free, and have a write acknowledged that nobody reads.
    let flushed: Vec<_> = entries
        .iter()
        .rev()
        .skip(1)
        .filter(|(position, _)| *position <= settled.unneeded_through())
        .collect();
    let may_be_fence = shard
        .store
        .map_requests(&flushed, |(position, (_, stamp))| {
            Ok(stamp.size <= Entry::FENCE_BYTES
                && shard
                    .entry(*position)
                    .ok()
                    .is_none_or(|entry| entry.is_fence()))
        })?;
    unneeded.extend(
        flushed
            .iter()
            .zip(may_be_fence)
            .filter(|(_, is_kept)| !is_kept)
            .map(|((_, file), _)| (*file).clone()),
    );

    let listed = settled.generations_after(0);
    let is_unneeded = |(path, stamp): &&(String, Stamp)| match ShardFile::of(path) {
        ShardFile::Generation { number, folder } => {
            number < settled.next_generation()
                && listed.iter().all(|listed| listed.folder != folder)
        }
        ShardFile::Other => path.contains("/.tmp") && is_older(stamp, older_than.max(MANIFEST_AGE)),
        _ => false,
    };
    unneeded.extend(files.iter().filter(is_unneeded).cloned());
    Ok(unneeded)
}
