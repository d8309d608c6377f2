//! Finds a dataset's versions: by number, tag or time.

use std::sync::Arc;
use std::time::SystemTime;

use crate::error::parse;
use crate::{Error, Manifest, Result, Store, if_found};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VersionFile {
    pub version: u64,
    /// Whether the name counts down, so that a listing starts with the newest. Older datasets count up.
    pub(crate) inverted: bool,
}

impl VersionFile {
    pub(crate) const FIRST: Self = Self {
        version: 1,
        inverted: true,
    };

    fn parse(name: &str) -> Option<Self> {
        let digits = name.strip_suffix(".manifest")?;
        let (number, inverted) = (digits.parse::<u64>().ok()?, digits.len() == 20);
        Some(Self {
            version: if inverted { u64::MAX - number } else { number },
            inverted,
        })
    }

    pub fn path(self) -> String {
        match self.inverted {
            true => format!("_versions/{:020}.manifest", u64::MAX - self.version),
            false => format!("_versions/{}.manifest", self.version),
        }
    }

    pub fn load(self, store: &Store) -> Result<Arc<Manifest>> {
        Manifest::load(store, self)
    }
}

/// Oldest first. Empty if there is no dataset.
pub fn list_versions(store: &Store) -> Result<Vec<VersionFile>> {
    let mut files: Vec<_> = store
        .list("_versions")?
        .iter()
        .filter_map(|name| VersionFile::parse(name))
        .collect();
    files.sort_unstable();
    Ok(files)
}

/// A tag or a branch, and the version that it holds on to.
pub struct Reference {
    pub name: String,
    pub version: u64,
    /// The branch that the version belongs to, if not the main one.
    pub branch: Option<String>,
}

pub fn list_tags(store: &Store) -> Result<Vec<Reference>> {
    list_references(store, "_refs/tags", "version", "branch")
}

/// Each with the version that it started from.
pub fn list_branches(store: &Store) -> Result<Vec<Reference>> {
    list_references(store, "_refs/branches", "parentVersion", "parentBranch")
}

fn list_references(
    store: &Store,
    folder: &str,
    version_key: &str,
    branch_key: &str,
) -> Result<Vec<Reference>> {
    let mut names: Vec<_> = store
        .list(folder)?
        .iter()
        .filter_map(|file| file.strip_suffix(".json").map(str::to_owned))
        .collect();
    names.sort_unstable();
    store.map_requests(&names, |name| {
        let path = format!("{folder}/{name}.json");
        let bytes = store.read(&path)?;
        let reference =
            parse(|| serde_json::from_slice::<serde_json::Value>(&bytes)).and_then(|json| {
                let version = json[version_key]
                    .as_u64()
                    .ok_or_else(|| Error::damaged("it names no version"))?;
                Ok(Reference {
                    name: name.clone(),
                    version,
                    branch: json[branch_key].as_str().map(str::to_owned),
                })
            });
        reference.map_err(|error| error.in_file(&store.locate(&path)))
    })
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
            let names = store.list_least("_versions", |name| {
                VersionFile::parse(name).is_some_and(|file| file.inverted)
            })?;
            let Some(newest) = names
                .iter()
                .filter_map(|name| VersionFile::parse(name))
                .max()
            else {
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
        let (files, root) = (list_versions(store)?, store.root());
        let newest = files.last().ok_or_else(|| no_dataset(store))?.version;
        match version {
            Version::Number(number) => match files.iter().find(|file| file.version == *number) {
                Some(file) => file.load(store),
                None => Err(Error::not_found(format!(
                    "{root} has no version {number}; its latest is {newest}"
                ))),
            },
            Version::Tag(name) => match list_tags(store)?.into_iter().find(|tag| tag.name == *name)
            {
                Some(Reference {
                    version,
                    branch: None,
                    ..
                }) => Self::at(store, &Version::Number(version)),
                Some(Reference {
                    version,
                    branch: Some(branch),
                    ..
                }) => Self::at(
                    &store.child(&format!("tree/{branch}")),
                    &Version::Number(version),
                ),
                None => Err(Error::not_found(format!("{root} has no tag {name}"))),
            },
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
