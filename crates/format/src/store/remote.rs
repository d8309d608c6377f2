//! Files in an object store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectMeta, ObjectStoreExt, PutMode};

use super::client::Client;
use super::extents::RemoteFile;
use super::{Backend, Contents, Stamp, StoreOptions, Upload, VERSION_HINT};
use crate::{Error, Result, if_found};

const PART_BYTES: usize = 16 << 20;
const LISTING_PAGE: usize = 1000;
const PUT_ATTEMPTS: u32 = 6;

pub(super) struct Remote {
    client: Arc<Client>,
    root: String,
    /// The root and each folder above it, as pairs: the URL's spelling, and the bucket followed by
    /// the percent-decoded key prefix.
    spellings: Vec<(String, String)>,
    /// Whether a listing has shown the version hint. Saves each commit a request to check for it.
    has_listed_hint: AtomicBool,
}

fn stamp_of(object: &ObjectMeta) -> Stamp {
    Stamp {
        size: object.size,
        modified: object.last_modified.into(),
    }
}

impl Remote {
    pub(super) fn open(url: &str, options: &StoreOptions) -> Result<Self> {
        let client = Client::of(url, &options.remote, &options.resources)?;
        let root = url.trim_end_matches('/').to_owned();
        let invalid = |error: &dyn std::fmt::Display| {
            Error::invalid(format!("{url} is not a valid URL: {error}"))
        };
        let mut spellings = Vec::new();
        let mut folder = root.as_str();
        while folder.len() > client.bucket.len() {
            let parsed = url::Url::parse(folder).map_err(|error| invalid(&error))?;
            let prefix = Path::from_url_path(parsed.path()).map_err(|error| invalid(&error))?;
            let decoded = format!("{}/{prefix}", client.bucket)
                .trim_end_matches('/')
                .to_owned();
            spellings.push((folder.to_owned(), decoded));
            folder = folder.rsplit_once('/').unwrap_or_default().0;
        }
        Ok(Self {
            client,
            root,
            spellings,
            has_listed_hint: AtomicBool::new(false),
        })
    }

    /// The whole of the URL's bucket, in which nothing is decoded.
    pub(super) fn whole_bucket(url: &str, options: &StoreOptions) -> Result<Self> {
        let client = Client::of(url, &options.remote, &options.resources)?;
        Ok(Self {
            root: client.bucket.clone(),
            client,
            spellings: Vec::new(),
            has_listed_hint: AtomicBool::new(false),
        })
    }

    pub(super) fn upload(&self, url: &str) -> Box<dyn Upload> {
        Box::new(RemoteUpload {
            client: self.client.clone(),
            url: self.decode(url),
            pending: Vec::new(),
            parts: None,
        })
    }

    /// Percent-decodes the part of a path that came from the URL. In the name of a stored file, `%`
    /// is an ordinary character.
    fn decode(&self, path: &str) -> String {
        let decode = |(folder, decoded): &(String, String)| {
            let rest = path
                .strip_prefix(folder)
                .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            Some([decoded, rest].concat())
        };
        self.spellings
            .iter()
            .find_map(decode)
            .unwrap_or_else(|| path.to_owned())
    }

    fn look_for_hint(&self, listed: &[ObjectMeta]) {
        if listed
            .iter()
            .any(|object| object.location.as_ref().ends_with(VERSION_HINT))
        {
            self.has_listed_hint.store(true, Ordering::Relaxed);
        }
    }

    fn put_if_absent(&self, url: &str, bytes: Bytes) -> object_store::Result<()> {
        self.client
            .try_call(&self.decode(url), async move |store, path| {
                store
                    .put_opts(&path, bytes.into(), PutMode::Create.into())
                    .await
                    .map(drop)
            })
    }

    fn no_conditional_puts(&self) -> Error {
        let bucket = &self.client.bucket;
        Error::unsupported(format!(
            "{bucket} does not support conditional puts, without which writers could overwrite each other's commits"
        ))
    }

    /// Probes once that the bucket honours conditional puts. Some stores accept the condition and
    /// ignore it, so only a test can tell.
    fn require_conditional_puts(&self) -> Result<()> {
        if self.client.has_conditional_puts.load(Ordering::Relaxed) {
            return Ok(());
        }
        let probe = format!(
            "{}/_pennon/{}.probe",
            self.root,
            uuid::Uuid::new_v4().simple()
        );
        self.put_unsynced(&probe, Bytes::from_static(b"first"))?;
        let replaced = self.put_or_recognise(&probe, Bytes::from_static(b"second"));
        let _ = self.delete(&probe);
        if replaced? {
            return Err(self.no_conditional_puts());
        }
        self.client
            .has_conditional_puts
            .store(true, Ordering::Relaxed);
        Ok(())
    }

    /// A conditional put with retries. Returns whether the stored object is ours.
    fn put_or_recognise(&self, url: &str, bytes: Bytes) -> Result<bool> {
        use object_store::Error::{
            NotImplemented, NotSupported, PermissionDenied, Unauthenticated,
        };
        let mut attempt = 0;
        loop {
            let error = match self.put_if_absent(url, bytes.clone()) {
                Ok(()) => return Ok(true),
                Err(NotImplemented { .. } | NotSupported { .. }) => {
                    return Err(self.no_conditional_puts());
                }
                Err(error) if error.to_string().contains("501 Not Implemented") => {
                    return Err(self.no_conditional_puts());
                }
                Err(error) => error,
            };
            attempt += 1;
            let hopeless = matches!(error, PermissionDenied { .. } | Unauthenticated { .. });
            // The object may be ours, stored by a request whose reply was lost.
            if !hopeless && let Some(stored) = if_found(self.read(url))? {
                return Ok(stored == bytes);
            }
            if hopeless || attempt == PUT_ATTEMPTS {
                return Err(self.client.explain("write", url, &error));
            }
            std::thread::sleep(Duration::from_millis(25 << attempt));
        }
    }
}

impl Backend for Remote {
    fn read(&self, url: &str) -> Result<Bytes> {
        self.client.fetch(&self.decode(url))
    }

    fn stamp(&self, url: &str, known_size: Option<u64>) -> Result<Stamp> {
        match known_size {
            Some(size) => Ok(Stamp {
                size,
                modified: SystemTime::UNIX_EPOCH,
            }),
            None => self
                .client
                .call("read", &self.decode(url), async |store, path| {
                    store.head(&path).await.map(|object| stamp_of(&object))
                }),
        }
    }

    fn contents(&self, url: &str, size: u64) -> Result<Contents> {
        Ok(Contents::Remote(RemoteFile::new(
            &self.client,
            &self.decode(url),
            size,
        )))
    }

    fn list(&self, url: &str) -> Result<Vec<String>> {
        let (folder, listed) = self
            .client
            .list(&self.decode(url), |store, path| async move {
                store
                    .list_with_delimiter(Some(&path))
                    .await
                    .map(|listed| (path, listed))
            })?;
        self.look_for_hint(&listed.objects);
        let paths = listed
            .objects
            .iter()
            .map(|object| &object.location)
            .chain(&listed.common_prefixes);
        Ok(paths
            .filter(|path| **path != folder)
            .filter_map(|path| path.filename().map(str::to_owned))
            .collect())
    }

    /// The names from one page of the listing, and whether that is the whole listing.
    fn list_start(&self, url: &str) -> Result<Option<(Vec<String>, bool)>> {
        let (depth, objects): (_, Vec<ObjectMeta>) =
            self.client
                .list(&self.decode(url), |store, path| async move {
                    Ok((
                        path.parts().count(),
                        store
                            .list(Some(&path))
                            .take(LISTING_PAGE)
                            .try_collect()
                            .await?,
                    ))
                })?;
        self.look_for_hint(&objects);
        let names = objects
            .iter()
            .filter_map(|object| Some(object.location.parts().nth(depth)?.as_ref().to_owned()));
        let names: Vec<_> = names.collect();
        Ok((!names.is_empty() || objects.len() < LISTING_PAGE)
            .then_some((names, objects.len() < LISTING_PAGE)))
    }

    fn walk(&self, url: &str) -> Result<Vec<(String, Stamp)>> {
        let folder = url.trim_end_matches('/');
        let decoded_folder = self.decode(folder);
        let objects: Vec<ObjectMeta> = self
            .client
            .list(&decoded_folder, |store, path| async move {
                store.list(Some(&path)).try_collect().await
            })?;
        let file = |object: &ObjectMeta| {
            let decoded = format!("{}/{}", self.client.bucket, object.location);
            Some((
                [folder, decoded.strip_prefix(&decoded_folder)?].concat(),
                stamp_of(object),
            ))
        };
        // Consoles and file-system drivers mark a folder with an empty object, which is listed
        // without its last slash.
        Ok(objects
            .iter()
            .filter(|object| object.size > 0)
            .filter_map(file)
            .collect())
    }

    fn create(&self, url: &str) -> Result<Box<dyn Upload>> {
        self.require_conditional_puts()?;
        Ok(self.upload(url))
    }

    fn put_new(&self, url: &str, bytes: Bytes) -> Result<bool> {
        self.require_conditional_puts()?;
        self.put_or_recognise(url, bytes)
    }

    fn put_unsynced(&self, url: &str, bytes: Bytes) -> Result<()> {
        self.client
            .call("write", &self.decode(url), async move |store, path| {
                store.put(&path, bytes.into()).await.map(drop)
            })
    }

    fn delete(&self, url: &str) -> Result<()> {
        self.client
            .call("delete", &self.decode(url), async |store, path| {
                store.delete(&path).await
            })
    }

    fn remove_empty_folder(&self, _: &str) {}

    fn has_version_hint(&self, _: &str) -> bool {
        self.client.is_express || self.has_listed_hint.load(Ordering::Relaxed)
    }
}

struct RemoteUpload {
    client: Arc<Client>,
    url: String,
    pending: Vec<u8>,
    parts: Option<Box<dyn MultipartUpload>>,
}

impl RemoteUpload {
    fn send_part(&mut self, len: usize) -> Result<()> {
        let parts = match &mut self.parts {
            Some(parts) => parts,
            None => {
                self.parts
                    .insert(self.client.call("write", &self.url, async |store, path| {
                        store.put_multipart(&path).await
                    })?)
            }
        };
        let rest = self.pending.split_off(len);
        let part = parts.put_part(std::mem::replace(&mut self.pending, rest).into());
        self.client.call("write", &self.url, |_, _| part)
    }
}

impl Upload for RemoteUpload {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        for piece in bytes.chunks(PART_BYTES) {
            self.pending.extend_from_slice(piece);
            if self.pending.len() > PART_BYTES {
                self.send_part(PART_BYTES)?;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        if self.parts.is_some() {
            self.send_part(self.pending.len())?;
        }
        let parts = self.parts.take();
        let whole = std::mem::take(&mut self.pending);
        self.client
            .call("write", &self.url, async move |store, path| match parts {
                Some(mut parts) => parts.complete().await.map(drop),
                None => store.put(&path, whole.into()).await.map(drop),
            })
    }
}

impl Drop for RemoteUpload {
    fn drop(&mut self) {
        if let Some(mut parts) = self.parts.take() {
            let _ = self
                .client
                .try_call(&self.url, async move |_, _| parts.abort().await);
        }
    }
}
