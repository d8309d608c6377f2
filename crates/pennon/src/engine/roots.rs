//! The policy on paths: the places that an engine may read when it serves other machines.

use std::path::{Path, PathBuf};

use pennon_format::is_url;

use crate::{Error, Result};

pub(super) struct Roots {
    /// Canonical paths, with symbolic links resolved.
    folders: Vec<PathBuf>,
    urls: Vec<String>,
}

impl Roots {
    pub(super) fn new(roots: &[String]) -> Result<Self> {
        let (urls, folders): (Vec<_>, Vec<_>) =
            roots.iter().cloned().partition(|root| is_url(root));
        let resolve = |folder: &String| {
            std::fs::canonicalize(folder).map_err(|error| Error::io("open", folder, &error))
        };
        Ok(Self {
            folders: folders.iter().map(resolve).collect::<Result<_>>()?,
            urls,
        })
    }

    /// Fails unless `location` is under a root. A missing path gets the same error as one outside
    /// the roots, so errors reveal nothing about the rest of the disk.
    pub(super) fn require(&self, location: &str) -> Result<()> {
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
}
