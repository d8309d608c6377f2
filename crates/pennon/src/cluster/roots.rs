//! The places that a worker may read.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pennon_format::{Store, is_url};
use pennon_table::Snapshot;

use crate::{Error, Result, Session};

pub(super) struct Roots {
    session: Session,
    /// Without symbolic links.
    folders: Vec<PathBuf>,
    urls: Vec<String>,
}

impl Roots {
    pub(super) fn new(session: &Session, roots: &[String]) -> Result<Self> {
        let (urls, folders): (Vec<_>, Vec<_>) =
            roots.iter().cloned().partition(|root| is_url(root));
        let resolve = |folder: &String| {
            std::fs::canonicalize(folder).map_err(|error| Error::io("open", folder, &error))
        };
        Ok(Self {
            session: session.clone(),
            folders: folders.iter().map(resolve).collect::<Result<_>>()?,
            urls,
        })
    }

    /// The same words for what is absent as for what is outside, so that they tell nothing of the rest of the disk.
    fn require(&self, location: &str) -> Result<()> {
        let is_within = if is_url(location) {
            !location.split('/').any(|part| part == "..")
                && self
                    .urls
                    .iter()
                    .any(|root| Path::new(location).starts_with(root))
        } else {
            let path = std::fs::canonicalize(location.strip_prefix("file://").unwrap_or(location));
            path.is_ok_and(|path| self.folders.iter().any(|root| path.starts_with(root)))
        };
        let refusal = || {
            Error::invalid(format!(
                "a worker does not have {location} under its roots; see its --root"
            ))
        };
        is_within.then_some(()).ok_or_else(refusal)
    }

    pub(super) fn snapshot(&self, root: &str, pin: &[u8]) -> Result<Arc<Snapshot>> {
        self.require(root)?;
        let store: Store = self.session.store(root)?;
        let snapshot = Snapshot::from_pin(&store, pin)?;
        // A clone keeps its data in the dataset that it was made from.
        snapshot
            .manifest
            .base_paths()
            .try_for_each(|base| self.require(base))?;
        Ok(snapshot)
    }
}
