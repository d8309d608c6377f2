//! Plain files as sources: finding them, on a disk or in an object store, and their table functions.

mod arguments;
mod function;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use pennon_files::{InputPath, RemoteFile};
use pennon_format::{Bucket, Object, StoreOptions, is_url};

use crate::error::from_files;
use crate::{Error, ErrorKind, Result};
pub(crate) use function::register_functions;

/// The files that some paths, URLs and globs name, in order.
pub(crate) fn find(patterns: &[impl AsRef<str>], store: &StoreOptions) -> Result<Vec<InputPath>> {
    let mut files = Vec::new();
    for pattern in patterns.iter().map(AsRef::as_ref) {
        if is_url(pattern) {
            files.extend(find_objects(pattern, store)?);
        } else {
            let paths = pennon_files::expand(pattern).map_err(from_files)?;
            files.extend(paths.into_iter().map(InputPath::from));
        }
    }
    Ok(files)
}

fn find_objects(pattern: &str, store: &StoreOptions) -> Result<Vec<InputPath>> {
    let bucket = Bucket::of(pattern, store)?;
    let Some(folder) = pennon_files::glob_folder(pattern) else {
        return Ok(vec![input_of(bucket.open(pattern)?)]);
    };
    if folder.ends_with("://") {
        return Err(Error::invalid(format!(
            "{pattern}: a glob can't stand for a bucket's name"
        )));
    }
    let listed = bucket.walk(folder)?.into_iter().map(input_of);
    pennon_files::select(pattern, listed.collect()).map_err(from_files)
}

fn input_of(object: Object) -> InputPath {
    let url = object.url.clone();
    InputPath::remote(&url, Arc::new(StoredFile(object)))
}

struct StoredFile(Object);

impl RemoteFile for StoredFile {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read_all(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        self.0.read_all(ranges).map_err(|error| {
            // The readers would take the kind `Other` for damage to the file.
            let kind = match error.kind() {
                ErrorKind::NotFound => io::ErrorKind::NotFound,
                _ => io::ErrorKind::ConnectionAborted,
            };
            io::Error::new(kind, error)
        })
    }
}
