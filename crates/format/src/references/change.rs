//! Making and deleting tags and branches, with the records that Lance keeps of them.

use chrono::{SecondsFormat, Utc};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};

use super::{BRANCH_RECORDS, BRANCHES, MAIN, References, TAG_RECORDS};
use crate::error::parse;
use crate::write::start_branch;
use crate::{Error, Manifest, Result, Store, if_found, list_versions};

/// What Lance escapes in a record's name, of the characters that a name may have.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'/');

fn record_path(folder: &str, name: &str) -> String {
    format!("{folder}/{}.json", utf8_percent_encode(name, ESCAPED))
}

/// Lance's rules for a tag, and for each part of a branch's name.
fn is_plain(name: &str) -> bool {
    let is_allowed = |letter: char| letter.is_alphanumeric() || ".-_".contains(letter);
    name.chars().all(is_allowed)
        && name.split('.').all(|word| !word.is_empty())
        && !name.ends_with(".lock")
}

fn check_tag(name: &str) -> Result<()> {
    is_plain(name).then_some(()).ok_or_else(|| {
        Error::invalid(format!(
            "a tag cannot be named {name:?}: use letters, digits, '-', '_', and single dots between them"
        ))
    })
}

fn check_branch(name: &str) -> Result<()> {
    // A branch `a/data` would lie among the files of the branch `a`.
    let is_own_folder = |part: &str| part == "data" || part.starts_with('_');
    let is_sound = name != MAIN
        && name.split('/').all(is_plain)
        && !name.split('/').skip(1).any(is_own_folder);
    is_sound.then_some(()).ok_or_else(|| {
        Error::invalid(format!(
            "a branch cannot be named {name:?}: use letters, digits, '-', '_', and single dots or slashes \
             between them; main is the trunk, and no part after a slash may be data or start with '_'"
        ))
    })
}

impl References {
    /// Stores a new record, and takes it back if a cleanup has removed its version meanwhile.
    fn pin(&self, path: &str, record: &Value, version: &Manifest) -> Result<bool> {
        if !self.trunk.put_new(path, format!("{record:#}"))? {
            return Ok(false);
        }
        if if_found(version.store.stamp(&version.path(), None))?.is_none() {
            self.trunk.delete(path)?;
            let number = version.version();
            return Err(Error::not_found(format!(
                "a cleanup has just removed version {number}"
            )));
        }
        Ok(true)
    }

    pub fn check_new_tag(&self, name: &str) -> Result<()> {
        check_tag(name)?;
        match if_found(self.trunk.stamp(&record_path(TAG_RECORDS, name), None))? {
            Some(_) => Err(self.taken("tag", name)),
            None => Ok(()),
        }
    }

    pub fn check_new_branch(&self, name: &str) -> Result<()> {
        check_branch(name)?;
        if self.has_branch(name)? {
            return Err(self.taken("branch", name));
        }
        if !list_versions(&self.store_of(Some(name)))?.is_empty() {
            let message =
                format!("a branch {name} is being made, or was left half made; delete it first");
            return Err(Error::invalid(message));
        }
        Ok(())
    }

    /// The folder of a branch that exists, or of the trunk.
    pub fn open_branch(&self, name: &str) -> Result<Store> {
        if name != MAIN && !self.has_branch(name)? {
            return Err(self.missing("branch", name));
        }
        Ok(self.store_of(Some(name).filter(|name| *name != MAIN)))
    }

    fn has_branch(&self, name: &str) -> Result<bool> {
        Ok(self.branches()?.iter().any(|branch| branch.name == name))
    }

    fn taken(&self, kind: &str, name: &str) -> Error {
        Error::invalid(format!("{} has a {kind} {name} already", self.trunk.root()))
    }

    fn missing(&self, kind: &str, name: &str) -> Error {
        Error::not_found(format!("{} has no {kind} {name}", self.trunk.root()))
    }

    pub fn create_tag(version: &Manifest, name: &str) -> Result<()> {
        let references = Self::of(version);
        check_tag(name)?;
        let now = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
        let record = json!({
            "branch": references.branch,
            "version": version.version(),
            "createdAt": now,
            "updatedAt": now,
            "manifestSize": version.bytes.len(),
            "metadata": {},
        });
        let is_new = references.pin(&record_path(TAG_RECORDS, name), &record, version)?;
        is_new
            .then_some(())
            .ok_or_else(|| references.taken("tag", name))
    }

    pub fn delete_tag(&self, name: &str) -> Result<()> {
        let path = record_path(TAG_RECORDS, name);
        if !is_plain(name) || if_found(self.trunk.stamp(&path, None))?.is_none() {
            return Err(self.missing("tag", name));
        }
        self.trunk.delete(&path)?;
        self.trunk.sync_folder(TAG_RECORDS)
    }

    pub fn create_branch(version: &Manifest, name: &str) -> Result<()> {
        let references = Self::of(version);
        references.check_new_branch(name)?;
        let mut ancestry = references.ancestry()?;
        ancestry.push(json!([
            version.version(),
            uuid::Uuid::new_v4().simple().to_string()
        ]));
        let record = json!({
            "parentBranch": references.branch,
            "identifier": { "version_mapping": ancestry },
            "parentVersion": version.version(),
            "createAt": Utc::now().timestamp(),
            "manifestSize": version.bytes.len(),
            "metadata": {},
        });
        let is_new = start_branch(version, name, &references.store_of(Some(name)))?
            && references.pin(&record_path(BRANCH_RECORDS, name), &record, version)?;
        is_new
            .then_some(())
            .ok_or_else(|| references.taken("branch", name))
    }

    /// Lance's identifier of this branch: for each step from the trunk, a version and a random name.
    fn ancestry(&self) -> Result<Vec<Value>> {
        let Some(branch) = &self.branch else {
            return Ok(Vec::new());
        };
        let bytes = self.trunk.read(&record_path(BRANCH_RECORDS, branch))?;
        let record = parse(|| serde_json::from_slice::<Value>(&bytes))?;
        let steps = record["identifier"]["version_mapping"].as_array();
        Ok(steps.cloned().unwrap_or_default())
    }

    /// Also removes what is left of a branch that was half made or half deleted.
    pub fn delete_branch(&self, name: &str) -> Result<()> {
        let others = self.other_branches()?;
        let store = self.store_of(Some(name));
        let has_folder = others.iter().any(|(other, _)| other == name);
        if !has_folder && !self.has_branch(name)? {
            return Err(self.missing("branch", name));
        }
        for (kind, references) in [("tag", self.all_tags()?), ("branch", self.branches()?)] {
            if let Some(held) = references
                .iter()
                .find(|of| of.branch.as_deref() == Some(name))
            {
                let message = format!(
                    "cannot delete the branch {name}: the {kind} {} needs it",
                    held.name
                );
                return Err(Error::invalid(message));
            }
        }

        let folder_of = |branch: &str| format!("{BRANCHES}/{branch}/");
        let folder = folder_of(name);
        let names = others.iter().map(|(other, _)| other).chain(&self.branch);
        let mut nested: Vec<_> = names.map(|other| folder_of(other)).collect();
        nested.retain(|other| other.starts_with(&folder) && *other != folder);
        let files = self.trunk.walk(folder.trim_end_matches('/'))?;
        let mut files: Vec<_> = files.into_iter().map(|(path, _)| path).collect();
        files.retain(|path| !nested.iter().any(|other| path.starts_with(other)));

        if if_found(self.trunk.delete(&record_path(BRANCH_RECORDS, name)))?.is_some() {
            self.trunk.sync_folder(BRANCH_RECORDS)?;
        }
        // Versions go first, and the latest last, so that none is ever left without its files.
        for version in list_versions(&store)? {
            if_found(store.delete(&version.path()))?;
        }
        self.trunk
            .map_requests(&files, |path| if_found(self.trunk.delete(path)))?;
        for path in &files {
            let parents = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
            parents.for_each(|parent| self.trunk.remove_empty_folder(parent));
        }
        Ok(())
    }
}
