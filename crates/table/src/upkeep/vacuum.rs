//! Removes old versions, and the files that only they or nobody need.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, SystemTime};

use pennon_format::mem_wal::Tier;
use pennon_format::{Manifest, Result, Store, if_found, list_branches, list_tags, list_versions};
use pennon_scan::zones;

use crate::{Job, Stats, fresh};

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
const FOLDERS: [&str; 6] = [
    "_versions",
    "data",
    "_deletions",
    "_transactions",
    "_indices",
    zones::FOLDER,
];

/// What to vacuum.
#[derive(Clone, Debug)]
pub struct VacuumOptions {
    older_than: Duration,
    dry_run: bool,
}

impl Default for VacuumOptions {
    fn default() -> Self {
        Self {
            older_than: WEEK,
            dry_run: false,
        }
    }
}

impl VacuumOptions {
    /// Keeps every version that was the latest within this time. By default, a week.
    ///
    /// A file that no version has ever had is kept for at least a week, since a writer may be about to commit it.
    pub fn older_than(self, older_than: Duration) -> Self {
        Self { older_than, ..self }
    }

    /// Only reports what would be removed.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// What `vacuum` removed, or would remove.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Vacuum {
    pub versions_removed: u64,
    /// Paths within the dataset.
    pub files: Vec<String>,
    pub bytes: u64,
    pub stats: Stats,
}

pub fn vacuum(store: &Store, options: &VacuumOptions, job: &Job) -> Result<Vacuum> {
    let latest = Manifest::latest(store)?;
    latest.check_writable()?;
    let live_tier = Tier::of(&latest)?.map(|tier| tier.folder);
    let is_swept =
        |folder: &String| Some(folder) == live_tier.as_ref() || folder == Tier::shared_folder();
    let (swept_tiers, dead_tiers): (Vec<_>, Vec<_>) =
        Tier::folders(store)?.into_iter().partition(is_swept);
    let now = SystemTime::now();
    let is_older = |time: SystemTime, age: Duration| {
        now.duration_since(time).is_ok_and(|elapsed| elapsed >= age)
    };
    // Files are listed before versions, so that whatever is committed in between is seen to be needed.
    let folders: Vec<_> = FOLDERS
        .into_iter()
        .chain(dead_tiers.iter().map(String::as_str))
        .collect();
    let files = store
        .map_requests(&folders, |folder| store.walk(folder))?
        .concat();

    let references = [list_tags(store)?, list_branches(store)?]
        .into_iter()
        .flatten();
    let pinned: HashSet<u64> = references
        .filter(|held| held.branch.is_none())
        .map(|held| held.version)
        .collect();
    let (mut needed, mut released, mut done) = (HashSet::new(), HashSet::new(), Vacuum::default());
    let mut replaced_at = None;
    for file in list_versions(store)?.into_iter().rev() {
        job.meter.check()?;
        let Some(manifest) = if_found(file.load(store))? else {
            continue;
        };
        let is_old = replaced_at
            .replace(manifest.time())
            .is_some_and(|time| is_older(time, options.older_than));
        let goes = is_old && !pinned.contains(&manifest.version());
        done.versions_removed += u64::from(goes);
        if goes { &mut released } else { &mut needed }
            .extend(owners_in(&manifest).chain(Tier::of(&manifest)?.map(|tier| tier.folder)));
    }

    for (path, stamp) in files {
        let is_abandoned = is_older(stamp.modified, options.older_than.max(WEEK));
        let tier = dead_tiers
            .iter()
            .find(|tier| path.split('/').next() == Some(tier))
            .cloned();
        if tier.or_else(|| owner(&path)).is_some_and(|owner| {
            !needed.contains(&owner) && (is_abandoned || released.contains(&owner))
        }) {
            done.bytes += stamp.size;
            done.files.push(path);
        }
    }
    if !options.dry_run {
        // This needs the versions that are about to go.
        fresh::retire_dead_shards(store, !needed.contains(Tier::shared_folder()), job)?;
        fresh::trim(&latest, job)?;
    }
    for tier in &swept_tiers {
        for (path, stamp) in fresh::sweep(store, tier, options.older_than, job)? {
            done.bytes += stamp.size;
            done.files.push(path);
        }
    }
    if !options.dry_run {
        // Manifests go first, so that no version is ever left without its files.
        let (manifests, others) = done.files.split_at(
            done.files
                .partition_point(|path| path.starts_with(FOLDERS[0])),
        );
        let (in_order, others): (Vec<_>, Vec<_>) =
            others.iter().partition(|path| path.ends_with(".binpb"));
        let delete = |path: &String| job.meter.check().and_then(|()| store.delete(path));
        store.map_requests(manifests, delete)?;
        in_order.into_iter().try_for_each(delete)?;
        store.map_requests(&others, |path| delete(path))?;
        let folders = others
            .iter()
            .flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
        let folders: BTreeSet<_> = folders.filter(|folder| !FOLDERS.contains(folder)).collect();
        folders
            .into_iter()
            .rev()
            .for_each(|folder| store.remove_empty_folder(folder));
    }
    Ok(Vacuum {
        stats: job.stats(),
        ..done
    })
}

fn data_owner(name: &str) -> String {
    format!("data/{}", name.strip_suffix(".lance").unwrap_or(name))
}

/// The names under which a version holds on to files.
fn owners_in(manifest: &Manifest) -> impl Iterator<Item = String> {
    let data = manifest
        .fragments
        .iter()
        .flat_map(|fragment| fragment.files())
        .map(|file| data_owner(file.name()));
    let deletions = manifest
        .fragments
        .iter()
        .filter_map(|fragment| fragment.deletion_path());
    let indices = manifest
        .indices
        .iter()
        .map(|index| format!("_indices/{}", index.folder));
    data.chain(deletions)
        .chain(indices)
        .chain(manifest.transaction_path())
        .chain([manifest.path()])
}

/// The name that a version must hold for a file to be needed. `None` for a file that is not ours to remove.
fn owner(path: &str) -> Option<String> {
    if let Some(data_file) = zones::data_file_of(path) {
        return Some(data_owner(data_file));
    }
    let (folder, rest) = path.split_once('/')?;
    let is_temporary = rest
        .rsplit('/')
        .next()
        .is_some_and(|name| name.starts_with(".tmp"));
    match (
        folder,
        rest.rsplit_once('.').map_or("", |(_, extension)| extension),
    ) {
        _ if is_temporary => Some(path.to_owned()),
        ("data", "lance") => Some(data_owner(rest)),
        // Large blobs lie in a folder that is named after their data file.
        ("data", "blob") => Some(data_owner(rest.rsplit_once('/')?.0)),
        ("_indices", _) => Some(format!("_indices/{}", rest.split_once('/')?.0)),
        // A detached version is in no listing, so nothing would show that it is needed.
        ("_versions", "manifest") if !rest.starts_with('d') => Some(path.to_owned()),
        ("_deletions", "arrow" | "bin") | ("_transactions", "txn") => Some(path.to_owned()),
        _ => None,
    }
}
