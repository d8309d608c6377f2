//! The last step of a commit: storing its manifest, and deciding what becomes of its files.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use lance_table::format as lance;

use super::commit::Attempt;
use super::landing::{self, Landing};
use crate::store::VERSION_HINT;
use crate::versions::VersionFile;
use crate::{Error, ErrorKind, Manifest, Result, if_found};

impl Attempt<'_> {
    /// Stores the manifest, and keeps the files if it is or may be in the history.
    pub(super) fn publish(
        &self,
        file: VersionFile,
        bytes: bytes::Bytes,
    ) -> Result<Option<Arc<Manifest>>> {
        let store = &self.staging.store;
        let path = file.path();
        let manifest = Manifest::of_bytes(store, file, bytes.clone())?;
        let is_absent = || {
            if_found(store.read(&path))
                .is_ok_and(|stored| stored.is_none_or(|stored| stored != bytes))
        };
        let landing = match store.put_new(&path, bytes.clone()) {
            Ok(true) => landing::verify(self.previous, &manifest),
            Ok(false) => return Ok(None),
            // A request that failed may still reach an object store later.
            Err(error) if !store.is_remote() && is_absent() => return Err(error),
            Err(error) => Err(error),
        };
        let cause = match landing {
            Ok(Landing::Lost) => {
                self.data.is_exposed.store(true, Ordering::Relaxed);
                return store.delete(&path).map(|()| None);
            }
            Ok(Landing::InHistory) => None,
            Ok(Landing::Unknown) => Some(format!(
                "{} was changed and cleaned up during a commit",
                store.root()
            )),
            Err(error) => Some(error.to_string()),
        };
        self.staging.keep();
        if !self.data.is_exposed.load(Ordering::Relaxed) {
            self.data.keep();
        }
        let Some(cause) = cause else {
            if store.has_version_hint() {
                // Lance only starts its search at the hint, so a failure to update it is harmless.
                let _ =
                    store.put_unsynced(VERSION_HINT, format!("{{\"version\":{}}}", file.version));
            }
            return Ok(Some(manifest));
        };
        Err(Error::new(
            ErrorKind::Io,
            format!(
                "{cause}; version {} may or may not have been committed",
                file.version
            ),
        ))
    }

    /// Checks that a cleanup has not removed a new data file. If a lost manifest has exposed the
    /// file to cleanup, points `file` at a fresh copy.
    pub(super) fn secure(&self, file: &mut lance::DataFile) -> Result<()> {
        let path = format!("data/{}", file.path);
        if !self.data.is_exposed.load(Ordering::Relaxed) {
            return self.secure_path(&path, None);
        }
        file.path = format!("{}.lance", uuid::Uuid::new_v4().simple());
        self.secure_path(&path, Some(&format!("data/{}", file.path)))
    }

    /// Checks that a cleanup has not removed a new file, and copies it if `copy` names a path.
    pub(super) fn secure_path(&self, path: &str, copy: Option<&str>) -> Result<()> {
        let store = &self.staging.store;
        let secured = if let Some(copy) = copy {
            self.staging.copy(path, copy)
        } else if self
            .previous
            .is_some_and(|previous| previous.time() > self.data.started)
        {
            // Lance's cleanup can be told to remove any unused file that is older than the latest
            // version.
            store.stamp(path, None).map(drop)
        } else {
            Ok(())
        };
        if_found(secured)?.ok_or_else(|| {
            let message = format!(
                "a cleanup removed {} before its commit; nothing was written",
                store.locate(path)
            );
            Error::new(ErrorKind::Conflict, message)
        })
    }
}
