//! A dataset's folder, on a local disk or in an object store. Every call blocks.

mod bucket;
mod client;
mod contents;
mod credentials;
mod download;
mod extents;
mod local;
mod progress;
mod remote;
mod settings;

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

pub use bucket::{Bucket, Object, ObjectWriter};
pub(crate) use client::MAX_REQUESTS;
pub(crate) use contents::Contents;
pub(crate) use extents::Extents;
pub use extents::Fetch;

use crate::threads::waiting;
use crate::{Cache, Error, Resources, Result};

/// Where Lance starts its search for the latest version, in a store whose listings are not sorted.
pub(crate) const VERSION_HINT: &str = "_versions/latest_version_hint.json";

#[derive(Clone)]
pub struct StoreOptions {
    /// Whether a local write reaches the disk before it is reported.
    pub sync: bool,
    /// Settings of an object store, which take precedence over the environment's.
    pub remote: BTreeMap<String, String>,
    /// Sees every change to a local disk before it happens, and can fail it. For tests.
    pub watcher: Option<Watcher>,
    pub resources: Arc<Resources>,
}

impl StoreOptions {
    pub fn new(resources: &Arc<Resources>) -> Self {
        Self {
            sync: true,
            remote: BTreeMap::new(),
            watcher: None,
            resources: resources.clone(),
        }
    }

    /// A hash for cache keys, which is equal for options that behave alike.
    pub fn fingerprint(&self) -> usize {
        let watcher = self
            .watcher
            .as_ref()
            .map(|watcher| Arc::as_ptr(watcher).addr());
        BuildHasherDefault::<DefaultHasher>::new().hash_one((self.sync, &self.remote, watcher))
            as usize
    }
}

pub type Watcher = Arc<dyn Fn(Step, &Path) -> std::io::Result<()> + Send + Sync>;

/// A kind of change to a local disk, as reported to a [`Watcher`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    CreateFolder,
    Create,
    Write,
    Sync,
    /// A finished file takes its name.
    Publish,
    SyncFolder,
    Delete,
}

/// A file's size and modification time, which distinguish it from a later file of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub size: u64,
    pub modified: SystemTime,
}

/// A file that is being written. It is not durable until it is finished.
pub(crate) trait Upload: Send {
    fn write(&mut self, bytes: &[u8]) -> Result<()>;
    fn finish(&mut self) -> Result<()>;
}

/// A local disk or an object store. Every path is complete: the store's root, a slash, and a
/// relative path.
trait Backend: Send + Sync {
    fn read(&self, path: &str) -> Result<Bytes>;
    /// A backend for which asking is slow may answer from `known_size`.
    fn stamp(&self, path: &str, known_size: Option<u64>) -> Result<Stamp>;
    fn contents(&self, path: &str, size: u64) -> Result<Contents>;
    fn list(&self, folder: &str) -> Result<Vec<String>>;
    /// The first page of a listing, and whether it is the whole listing. `None` if the caller must
    /// use `list` instead.
    fn list_start(&self, _: &str) -> Result<Option<(Vec<String>, bool)>> {
        Ok(None)
    }
    fn walk(&self, folder: &str) -> Result<Vec<(String, Stamp)>>;
    fn create(&self, path: &str) -> Result<Box<dyn Upload>>;
    fn put_new(&self, path: &str, bytes: Bytes) -> Result<bool>;
    fn put_unsynced(&self, path: &str, bytes: Bytes) -> Result<()>;
    fn delete(&self, path: &str) -> Result<()>;
    fn remove_empty_folder(&self, path: &str);
    fn has_version_hint(&self, path: &str) -> bool {
        self.stamp(path, None).is_ok()
    }
    fn sync_folder(&self, _: &str) -> Result<()> {
        Ok(())
    }
}

/// A handle to a folder, local or remote. Its methods take paths relative to that folder.
#[derive(Clone)]
pub struct Store {
    root: Arc<str>,
    options: Arc<StoreOptions>,
    backend: Arc<dyn Backend>,
}

impl fmt::Debug for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.root)
    }
}

/// Whether a location names an object store rather than a local path.
pub fn is_url(location: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme != "file"
            && scheme
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '+')
    };
    location
        .split_once("://")
        .is_some_and(|(scheme, _)| is_scheme(scheme))
}

impl Store {
    /// Touches nothing yet: the folder need not exist.
    pub fn open(location: &str, options: &StoreOptions) -> Result<Self> {
        let (root, backend): (String, Arc<dyn Backend>) = if is_url(location) {
            (
                location.to_owned(),
                Arc::new(remote::Remote::open(location, options)?),
            )
        } else {
            (
                local::absolute(location)?,
                Arc::new(local::Local::new(options)),
            )
        };
        Ok(Self {
            root: root.trim_end_matches('/').into(),
            options: Arc::new(options.clone()),
            backend,
        })
    }

    pub fn child(&self, folder: &str) -> Self {
        Self {
            root: self.locate(folder).into(),
            ..self.clone()
        }
    }

    pub fn root(&self) -> &str {
        &self.root
    }

    /// The store of which this one is the [`Self::child`] at `folder`, if it is one.
    pub(crate) fn parent_of(&self, folder: &str) -> Option<Self> {
        Some(Self {
            root: self.root.strip_suffix(folder)?.strip_suffix('/')?.into(),
            ..self.clone()
        })
    }

    pub fn options(&self) -> &StoreOptions {
        &self.options
    }

    pub fn resources(&self) -> &Arc<Resources> {
        &self.options.resources
    }

    pub fn cache(&self) -> &Cache {
        self.resources().cache()
    }

    pub fn is_remote(&self) -> bool {
        !self.root.starts_with('/')
    }

    /// The whole path or URL of a file.
    pub fn locate(&self, path: &str) -> String {
        [&self.root, "/", path].concat()
    }

    /// The location to pass to [`Self::open`] for an entry of the folder, escaped if it is a URL.
    pub fn location_of(&self, name: &str) -> String {
        const SPECIAL: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'#');
        if self.is_remote() {
            self.locate(&utf8_percent_encode(name, SPECIAL).to_string())
        } else {
            self.locate(name)
        }
    }

    /// Whether the dataset keeps a [`VERSION_HINT`]. Its versions must have been listed.
    pub(crate) fn has_version_hint(&self) -> bool {
        self.backend.has_version_hint(&self.locate(VERSION_HINT))
    }

    /// Like [`Self::locate`], but refuses `..`: a path read from a stored file must not lead out of
    /// the folder.
    fn within(&self, path: &str) -> Result<String> {
        if path.split('/').any(|part| part == "..") {
            return Err(Error::damaged(format!(
                "{} refers to {path}, which is outside it",
                self.root
            )));
        }
        Ok(self.locate(path))
    }

    pub fn read(&self, path: &str) -> Result<Bytes> {
        self.backend.read(&self.within(path)?)
    }

    pub fn stamp(&self, path: &str, known_size: Option<u64>) -> Result<Stamp> {
        self.backend.stamp(&self.within(path)?, known_size)
    }

    pub(crate) fn contents(&self, path: &str, size: u64) -> Result<Contents> {
        self.backend.contents(&self.within(path)?, size)
    }

    /// The names of the files and folders in a folder. Empty if the folder does not exist.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.backend.list(&self.within(folder)?)
    }

    /// Like [`Self::list`], but may return only the first page of a long listing, if that page is
    /// sorted and its first name satisfies `is_enough`.
    pub(crate) fn list_least(
        &self,
        folder: &str,
        is_enough: impl Fn(&str) -> bool,
    ) -> Result<Vec<String>> {
        match self.backend.list_start(&self.within(folder)?)? {
            Some((names, is_all)) if is_all || names.is_sorted() && is_enough(&names[0]) => {
                Ok(names)
            }
            _ => self.list(folder),
        }
    }

    /// Every file under a folder, by its path in the store.
    pub fn walk(&self, folder: &str) -> Result<Vec<(String, Stamp)>> {
        let files = self.backend.walk(&self.within(folder)?)?;
        Ok(files
            .into_iter()
            .map(|(path, stamp)| (path[self.root.len() + 1..].to_owned(), stamp))
            .collect())
    }

    /// Starts writing a file. Its name must be unique, and nothing may refer to it yet.
    pub(crate) fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        self.backend.create(&self.within(path)?)
    }

    /// Writes a file durably. Its name must be unique.
    pub fn put(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let mut upload = self.create(path)?;
        upload.write(bytes)?;
        upload.finish()
    }

    /// Writes a file atomically and durably, or returns false if its name is taken. After an error,
    /// the file may or may not exist.
    ///
    /// The bytes must be unique to this writer: if a put's reply is lost, they are compared with
    /// the stored file to learn whether it succeeded.
    pub fn put_new(&self, path: &str, bytes: impl Into<Bytes>) -> Result<bool> {
        self.backend.put_new(&self.within(path)?, bytes.into())
    }

    /// Replaces a file atomically but not durably. For derived data and hints, which may be lost in
    /// a power cut.
    pub fn put_unsynced(&self, path: &str, bytes: impl Into<Bytes>) -> Result<()> {
        self.backend.put_unsynced(&self.within(path)?, bytes.into())
    }

    /// Succeeds if the file is already gone.
    pub fn delete(&self, path: &str) -> Result<()> {
        crate::if_found(self.backend.delete(&self.within(path)?)).map(drop)
    }

    pub fn remove_empty_folder(&self, folder: &str) {
        self.backend.remove_empty_folder(&self.locate(folder));
    }

    /// Makes the names in a folder durable, whoever put them there. Succeeds if it is absent.
    pub fn sync_folder(&self, folder: &str) -> Result<()> {
        crate::if_found(self.backend.sync_folder(&self.within(folder)?)).map(drop)
    }

    /// Calls `request` on each item, concurrently if the store is remote. Results keep their order.
    pub fn map_requests<T: Sync, R: Send>(
        &self,
        items: &[T],
        request: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        if !self.is_remote() || items.len() < 2 {
            return items.iter().map(request).collect();
        }
        std::thread::scope(|scope| {
            let shares = items.chunks(items.len().div_ceil(MAX_REQUESTS));
            let threads: Vec<_> = shares
                .map(|share| scope.spawn(|| share.iter().map(&request).collect::<Vec<_>>()))
                .collect();
            let failed = |panic| vec![Err(Error::from_panic(panic))];
            waiting(|| {
                threads
                    .into_iter()
                    .flat_map(|thread| thread.join().unwrap_or_else(failed))
                    .collect()
            })
        })
    }
}
