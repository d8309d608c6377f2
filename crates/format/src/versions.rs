//! Finds a dataset's versions: by number, tag or time.

use std::sync::Arc;
use std::time::SystemTime;

use lance_table::format::is_detached_version;

use crate::latest::latest_file;
use crate::{Error, Manifest, References, Result, Store, if_found};

/// Picks one version of a dataset.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Version {
    /// Versions count from 1.
    Number(u64),
    /// The version that a tag names.
    Tag(String),
    /// The newest version that existed at that time.
    Time(SystemTime),
}

/// Names one version's manifest file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VersionFile {
    pub version: u64,
    /// Whether the file is named by `u64::MAX - version`, so that a listing starts with the newest.
    /// Older datasets use the version itself.
    pub(crate) inverted: bool,
}

impl VersionFile {
    pub(crate) const FIRST: Self = Self {
        version: 1,
        inverted: true,
    };

    pub(crate) fn parse(name: &str) -> Option<Self> {
        let digits = name.strip_suffix(".manifest")?;
        let number = digits.parse::<u64>().ok()?;
        let inverted = digits.len() == 20;
        Some(Self {
            version: if inverted { u64::MAX - number } else { number },
            inverted,
        })
    }

    /// The version whose manifest has that path in its dataset.
    pub fn at(path: &str) -> Option<Self> {
        Self::parse(path.strip_prefix("_versions/")?)
    }

    pub fn path(self) -> String {
        match self.inverted {
            _ if is_detached_version(self.version) => {
                format!("_versions/d{}.manifest", self.version)
            }
            true => format!("_versions/{:020}.manifest", u64::MAX - self.version),
            false => format!("_versions/{}.manifest", self.version),
        }
    }

    pub fn load(self, store: &Store) -> Result<Arc<Manifest>> {
        Manifest::load(store, self)
    }
}

/// The dataset's versions, oldest first. Empty if there is no dataset.
pub fn list_versions(store: &Store) -> Result<Vec<VersionFile>> {
    let mut files: Vec<_> = store
        .list("_versions")?
        .iter()
        .filter_map(|name| VersionFile::parse(name))
        .collect();
    files.sort_unstable();
    Ok(files)
}

/// The versions that lie outside the numbered history. Lance commits one when it is asked for a
/// detached version.
pub fn list_detached_versions(store: &Store) -> Result<Vec<VersionFile>> {
    let number = |name: &String| {
        name.strip_prefix('d')?
            .strip_suffix(".manifest")?
            .parse()
            .ok()
    };
    let versions = store.list("_versions")?;
    Ok(versions
        .iter()
        .filter_map(number)
        .map(|version| VersionFile {
            version,
            inverted: true,
        })
        .collect())
}

fn no_dataset(store: &Store) -> Error {
    let path = std::path::Path::new(store.root());
    Error::not_found(match store.root() {
        root if store.is_remote() => format!("there is no Lance dataset at {root}"),
        root if path.is_dir() => {
            format!("{root} is not a Lance dataset: it has no manifest under _versions")
        }
        root if path.exists() => {
            format!("{root} is not a Lance dataset: it is a file, not a folder")
        }
        root => format!("{root} does not exist"),
    })
}

impl Manifest {
    /// `None` if there is no dataset.
    pub fn try_latest(store: &Store) -> Result<Option<Arc<Self>>> {
        let mut missed = None;
        loop {
            let Some(newest) = latest_file(store)? else {
                return Ok(None);
            };
            match newest.load(store) {
                // A commit and a vacuum came between the listing and the read.
                Err(error)
                    if error.kind() == crate::ErrorKind::NotFound && missed != Some(newest) =>
                {
                    missed = Some(newest)
                }
                loaded => return loaded.map(Some),
            }
        }
    }

    pub fn latest(store: &Store) -> Result<Arc<Self>> {
        Self::try_latest(store)?.ok_or_else(|| no_dataset(store))
    }

    pub fn at(store: &Store, version: &Version) -> Result<Arc<Self>> {
        let files = list_versions(store)?;
        let root = store.root();
        let newest = files.last().ok_or_else(|| no_dataset(store))?.version;
        match version {
            &Version::Number(version) if is_detached_version(version) => if_found(
                VersionFile {
                    version,
                    inverted: true,
                }
                .load(store),
            )?
            .ok_or_else(|| {
                Error::not_found(format!(
                    "{root} has no version {version}; its latest is {newest}"
                ))
            }),
            Version::Number(number) => match files.iter().find(|file| file.version == *number) {
                Some(file) => file.load(store),
                None => Err(Error::not_found(format!(
                    "{root} has no version {number}; its latest is {newest}"
                ))),
            },
            Version::Tag(name) => {
                let references = match Self::latest(store) {
                    Ok(latest) => References::of(&latest),
                    // Tags must still work when the latest version can't be read.
                    Err(_) => References::of_trunk(store),
                };
                let tag = references
                    .all_tags()?
                    .into_iter()
                    .find(|tag| tag.name == *name);
                let tag =
                    tag.ok_or_else(|| Error::not_found(format!("{root} has no tag {name}")))?;
                Self::at(
                    &references.store_of(tag.branch.as_deref()),
                    &Version::Number(tag.version),
                )
            }
            Version::Time(time) => {
                // Newest first, rather than by bisection, since writers' clocks may disagree.
                for file in files.iter().rev() {
                    if let Some(manifest) =
                        if_found(file.load(store))?.filter(|manifest| manifest.time() <= *time)
                    {
                        return Ok(manifest);
                    }
                }
                Err(Error::not_found(format!(
                    "{root} has no version as old as {}",
                    chrono::DateTime::<chrono::Utc>::from(*time)
                )))
            }
        }
    }
}
