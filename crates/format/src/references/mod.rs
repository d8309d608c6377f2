//! Tags and branches. The trunk's folder holds all of them, and each branch is a dataset under its
//! `tree/`.

mod change;

use std::collections::{BTreeSet, HashMap};

use lance_table::format::BasePath;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::error::parse;
use crate::mem_wal::{SET_ASIDE_FOLDER, is_tier_folder};
use crate::{Error, Manifest, Result, Store, is_url};

const BRANCHES: &str = "tree";
const TAG_RECORDS: &str = "_refs/tags";
const BRANCH_RECORDS: &str = "_refs/branches";
/// Lance's name for the trunk.
const MAIN: &str = "main";

/// A tag or a branch, and the version that it pins.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reference {
    pub name: String,
    pub version: u64,
    /// The branch that the version belongs to, if not the trunk.
    pub branch: Option<String>,
}

/// The references of a dataset, as seen from its trunk or from one of its branches.
pub struct References {
    trunk: Store,
    branch: Option<String>,
}

/// The trunk of a branch whose folder is still where Lance put it. `None` for one that has moved,
/// which counts as a dataset of its own.
fn trunk_of(store: &Store, branch: &str) -> Option<Store> {
    let folder = format!("{BRANCHES}/{branch}");
    if let Some(trunk) = store.parent_of(&folder) {
        return Some(trunk);
    }
    if store.is_remote() {
        return None;
    }
    let real = std::fs::canonicalize(store.root()).ok()?;
    Store::open(real.to_str()?, store.options())
        .ok()?
        .parent_of(&folder)
}

/// Makes a local branch's relative base paths absolute. Lance records a branch's parents as the
/// user spelled them, perhaps relative to that user's working directory.
pub(crate) fn anchor_bases(
    store: &Store,
    branch: Option<&str>,
    bases: &mut HashMap<u32, BasePath>,
) {
    let Some(trunk) = branch
        .and_then(|branch| trunk_of(store, branch))
        .filter(|trunk| !trunk.is_remote())
    else {
        return;
    };
    let trunk = trunk.root();
    for base in bases
        .values_mut()
        .filter(|base| !is_url(&base.path) && !base.path.starts_with('/'))
    {
        let within = base
            .name
            .as_ref()
            .map(|parent| format!("/{BRANCHES}/{parent}"));
        let within = within
            .filter(|within| base.path.ends_with(within))
            .unwrap_or_default();
        let spelled = base.path[..base.path.len() - within.len()]
            .trim_start_matches(['.', '/'])
            .trim_end_matches('/');
        if trunk.ends_with(&format!("/{spelled}")) {
            base.path = format!("{trunk}{within}");
        }
    }
}

impl References {
    pub fn of(manifest: &Manifest) -> Self {
        let branch = manifest.lance.branch.clone();
        match branch
            .as_deref()
            .and_then(|branch| trunk_of(&manifest.store, branch))
        {
            Some(trunk) => Self { trunk, branch },
            None => Self::of_trunk(&manifest.store),
        }
    }

    pub(crate) fn of_trunk(store: &Store) -> Self {
        Self {
            trunk: store.clone(),
            branch: None,
        }
    }

    /// The folder of a branch, or of the trunk.
    pub(crate) fn store_of(&self, branch: Option<&str>) -> Store {
        branch.map_or_else(
            || self.trunk.clone(),
            |branch| self.trunk.child(&format!("{BRANCHES}/{branch}")),
        )
    }

    /// The tags of the trunk and of every branch.
    pub fn all_tags(&self) -> Result<Vec<Reference>> {
        self.list(TAG_RECORDS, "version", "branch")
    }

    /// The tags that name a version of this branch.
    pub fn tags(&self) -> Result<Vec<Reference>> {
        Ok(self
            .all_tags()?
            .into_iter()
            .filter(|tag| tag.branch == self.branch)
            .collect())
    }

    /// Every branch, with the version that it started from.
    pub fn branches(&self) -> Result<Vec<Reference>> {
        self.list(BRANCH_RECORDS, "parentVersion", "parentBranch")
    }

    /// The versions of this branch that a tag names, or that another branch started from.
    pub fn pinned(&self) -> Result<BTreeSet<u64>> {
        let references = self.all_tags()?.into_iter().chain(self.branches()?);
        Ok(references
            .filter(|held| held.branch == self.branch)
            .map(|held| held.version)
            .collect())
    }

    /// Every other branch, whether or not a reference names it. Any of them may use this one's
    /// files.
    pub fn other_branches(&self) -> Result<Vec<(String, Store)>> {
        let files = self.trunk.walk(BRANCHES)?;
        let folders = files
            .iter()
            .filter_map(|(path, _)| Some(path.rsplit_once("/_versions/")?.0));
        // A generation of a fresh tier is laid out as a dataset too.
        let holds_shards = |name: &str| name == SET_ASIDE_FOLDER || is_tier_folder(name);
        let folders: BTreeSet<_> = folders
            .filter(|folder| !folder.split('/').any(holds_shards))
            .collect();
        let names = folders
            .into_iter()
            .filter_map(|folder| folder.strip_prefix(BRANCHES)?.strip_prefix('/'));
        let others = names.filter(|name| Some(*name) != self.branch.as_deref());
        Ok(others
            .map(|name| (name.to_owned(), self.store_of(Some(name))))
            .collect())
    }

    /// The folder of branch `other` relative to this branch's, if it is nested inside, as `a/b` is
    /// inside `a`.
    pub fn nested_folder<'a>(&self, other: &'a str) -> Option<&'a str> {
        other
            .strip_prefix(self.branch.as_deref()?)?
            .strip_prefix('/')
    }

    fn list(&self, folder: &str, version_key: &str, branch_key: &str) -> Result<Vec<Reference>> {
        let files = self.trunk.list(folder)?;
        let mut names: Vec<_> = files
            .iter()
            .filter_map(|file| file.strip_suffix(".json"))
            .collect();
        names.sort_unstable();
        self.trunk.map_requests(&names, |&name| {
            let path = format!("{folder}/{name}.json");
            let bytes = self.trunk.read(&path)?;
            let decode = || {
                let json = parse(|| serde_json::from_slice::<Value>(&bytes))?;
                let version = json[version_key]
                    .as_u64()
                    .ok_or_else(|| Error::damaged("it names no version"))?;
                let branch = match &json[branch_key] {
                    Value::Null => None,
                    Value::String(branch) => Some(branch.clone()).filter(|branch| branch != MAIN),
                    _ => return Err(Error::damaged("its branch is not a name")),
                };
                Ok(Reference {
                    name: percent_decode_str(name).decode_utf8_lossy().into_owned(),
                    version,
                    branch,
                })
            };
            decode().map_err(|error| error.in_file(&self.trunk.locate(&path)))
        })
    }
}
