//! A table's tags and branches, and going back to an earlier version.

use pennon_format::{Manifest, References};

use crate::{Change, Reference, Result, Table, Version};

impl Table {
    fn references(&self) -> Result<References> {
        Ok(References::of(&*Manifest::latest(&self.store)?))
    }

    /// A table that was opened at a version means that one, unless another is named.
    fn meant(&self, version: Option<Version>) -> Result<Option<Version>> {
        let fixed = self
            .writable()
            .is_err()
            .then(|| self.version())
            .transpose()?;
        Ok(version.or(fixed.map(Version::Number)))
    }

    /// Names a version, which `vacuum` then keeps, and returns its number. By default that is one with
    /// every acknowledged write, for which the fresh tier is folded first.
    pub fn tag(&self, name: &str, version: Option<Version>) -> Result<u64> {
        pennon_table::create_tag(
            &self.store,
            name,
            self.meant(version)?.as_ref(),
            &self.session.job(),
        )
    }

    /// The tags of the trunk and of every branch, by name.
    pub fn tags(&self) -> Result<Vec<Reference>> {
        self.references()?.all_tags()
    }

    /// Removes a tag. Its version stays until `vacuum` removes it.
    pub fn delete_tag(&self, name: &str) -> Result<()> {
        self.references()?.delete_tag(name)
    }

    /// Makes a new version that equals an earlier one, with its columns, key and indices. The fresh
    /// tier is folded first, so restoring the version before the new one undoes this.
    pub fn restore(&self, version: Version) -> Result<Change> {
        pennon_table::restore(self.writable()?, &version, &self.session.job())
    }

    /// Starts a branch, which shares the files of a version, and opens it. The default is as for
    /// [`Self::tag`].
    pub fn create_branch(&self, name: &str, version: Option<Version>) -> Result<Self> {
        pennon_table::create_branch(
            &self.store,
            name,
            self.meant(version)?.as_ref(),
            &self.session.job(),
        )?;
        self.branch(name)
    }

    /// Opens a branch, or with `main` the trunk.
    pub fn branch(&self, name: &str) -> Result<Self> {
        Ok(Self::new(
            &self.session,
            self.references()?.open_branch(name)?,
            None,
        ))
    }

    /// Every branch by name, with the version that it started from.
    pub fn branches(&self) -> Result<Vec<Reference>> {
        self.references()?.branches()
    }

    /// Removes a branch and its own files for good. It fails if a tag or another branch needs them.
    pub fn delete_branch(&self, name: &str) -> Result<()> {
        self.references()?.delete_branch(name)
    }
}
