//! Vacuum's share of the tier: the generations that were folded, and the entries that were flushed.

use std::time::{Duration, SystemTime};

use pennon_format::mem_wal::{Entry, Shard, ShardFile, ShardManifest};
use pennon_format::{Result, Stamp, Store, if_found};

use crate::Job;

/// Lance's writers build on a manifest for an hour, and count on its successor to be there to stop them.
const MANIFEST_AGE: Duration = Duration::from_secs(24 * 3600);

/// The files of a tier that no snapshot has needed for a while, by their paths in the dataset. Manifests come first,
/// oldest first, and must be removed in that order.
///
/// A file's age counts from the shard's manifest that gave it up.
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
    let (files, now) = (shard.store.walk("")?, SystemTime::now());
    // With no age asked for, an object store's clock may be ahead of ours.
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

    // Lance finds the end of a log by its highest entry. And with the first entry of an epoch gone, the writer that it
    // fenced would find that position free, and have a write acknowledged that nobody reads.
    let flushed: Vec<_> = entries
        .iter()
        .rev()
        .skip(1)
        .filter(|(position, _)| *position <= settled.flushed_through())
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
