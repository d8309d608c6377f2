//! Removes old versions, and the files that only they or nobody need.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, SystemTime};

use pennon_format::mem_wal::Tier;
use pennon_format::{
    Error, Manifest, References, Result, Store, VersionFile, if_found, list_detached_versions,
    list_versions,
};
use pennon_scan::zones;

use crate::fresh::{self, SetAside};
use crate::{Job, Stats};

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
    /// A file that no version has ever had is kept for at least a week, since a writer may be about
    /// to commit it.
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
    let _span = tracing::info_span!("vacuum", dataset = store.root()).entered();
    // Settle any restore first, since the version that shows it may be about to be removed.
    let latest = if options.dry_run {
        Manifest::latest(store)?
    } else {
        fresh::settle(store, job)?
    };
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
    // Files are listed before versions, so that whatever is committed in between is seen to be
    // needed.
    let folders: Vec<_> = FOLDERS
        .into_iter()
        .chain(dead_tiers.iter().map(String::as_str))
        .collect();
    let files = store
        .map_requests(&folders, |folder| store.walk(folder))?
        .concat();

    let Held {
        versions: pinned,
        files: mut needed,
        folders: nested,
    } = Held::find(&latest, job).map_err(|error| {
        Error::new(
            error.kind(),
            format!("cannot tell what the tags and branches need, so nothing was removed: {error}"),
        )
    })?;
    let mut released = HashSet::new();
    let mut done = Vacuum::default();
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
        if goes { &mut released } else { &mut needed }.extend(owners_in(&manifest)?);
    }

    for (path, stamp) in files
        .into_iter()
        .filter(|(path, _)| !nested.iter().any(|folder| path.starts_with(folder)))
    {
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
        // Retiring shards reads the versions that are about to be removed.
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
        let mut manifests = manifests.to_vec();
        // One at a time and oldest first, so that a writer can tell from its version's parent that
        // no number was freed.
        manifests.sort_by_key(|path| VersionFile::at(path));
        let (in_order, others): (Vec<_>, Vec<_>) =
            others.iter().partition(|path| path.ends_with(".binpb"));
        let delete = |path: &String| job.meter.check().and_then(|()| store.delete(path));
        manifests.iter().try_for_each(delete)?;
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

/// What must stay, however old it is.
struct Held {
    versions: BTreeSet<u64>,
    /// By the names that [`owner`] gives.
    files: HashSet<String>,
    /// The folders of other branches, which may lie within this branch's.
    folders: Vec<String>,
}

impl Held {
    fn find(latest: &Manifest, job: &Job) -> Result<Self> {
        let store = &latest.store;
        let references = References::of(latest);
        let mut held = Self {
            versions: references.pinned()?,
            files: HashSet::new(),
            folders: Vec::new(),
        };
        // `keep_set_aside` compares the table with the version that the restore made.
        held.versions
            .extend(SetAside::all(store)?.iter().map(|aside| aside.version));

        let tags = references.tags()?;
        let detached = list_detached_versions(store)?;
        let versions: HashSet<_> = list_versions(store)?
            .iter()
            .chain(&detached)
            .map(|file| file.version)
            .collect();
        if let Some(tag) = tags.iter().find(|tag| !versions.contains(&tag.version)) {
            let message = format!(
                "tag {} names version {} of {}, which is gone; delete the tag",
                tag.name,
                tag.version,
                store.root()
            );
            return Err(Error::damaged(message));
        }
        for file in detached {
            held.files.extend(owners_in(&*file.load(store)?)?);
        }
        // A branch outlives the version that it started from, if Lance's cleanup removes that or
        // its parent is deleted.
        for (name, branch) in references.other_branches()? {
            held.folders.extend(
                references
                    .nested_folder(&name)
                    .map(|folder| format!("{folder}/")),
            );
            for file in list_versions(&branch)?
                .into_iter()
                .chain(list_detached_versions(&branch)?)
            {
                job.meter.check()?;
                held.files.extend(
                    if_found(file.load(&branch))?
                        .as_deref()
                        .into_iter()
                        .flat_map(shareable_owners_in),
                );
            }
        }
        Ok(held)
    }
}

/// The [`owner`] names of all the files that a version needs.
fn owners_in(manifest: &Manifest) -> Result<impl Iterator<Item = String>> {
    let tier = Tier::of(manifest)?.map(|tier| tier.folder);
    Ok(shareable_owners_in(manifest)
        .chain(manifest.transaction_path())
        .chain([manifest.path()])
        .chain(tier))
}

/// The [`owner`] names of a version's files that may lie in a parent branch's folder. The names are
/// random, so they mean the same in every branch.
fn shareable_owners_in(manifest: &Manifest) -> impl Iterator<Item = String> {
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
    data.chain(deletions).chain(indices)
}

/// The name by which versions refer to a file. Related files, such as a data file and its zone
/// maps, share one. `None` for a file that is not ours to remove.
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
        // A detached version stays until its user removes it.
        ("_versions", "manifest") if !rest.starts_with('d') => Some(path.to_owned()),
        ("_deletions", "arrow" | "bin") | ("_transactions", "txn") => Some(path.to_owned()),
        _ => None,
    }
}
