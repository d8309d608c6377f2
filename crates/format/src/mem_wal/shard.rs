//! A shard, and the chain of manifests that says who writes to it and what it has flushed.

use uuid::Uuid;

use super::ShardManifest;
use crate::{Error, ErrorKind, Result, Stamp, Store, if_found};

pub(super) const MANIFESTS: &str = "manifest";
pub(super) const LOG: &str = "wal";
const HINT: &str = "manifest/version_hint.json";

#[derive(Clone)]
pub struct Shard {
    pub id: Uuid,
    pub store: Store,
}

/// The path of a numbered file. Lance writes the number's bits in reverse, to spread the names over
/// an object store's partitions.
pub(super) fn numbered(folder: &str, number: u64, extension: &str) -> String {
    format!("{folder}/{:064b}.{extension}", number.reverse_bits())
}

pub(super) fn number_of(name: &str, extension: &str) -> Option<u64> {
    let digits = name
        .strip_suffix(extension)?
        .strip_suffix('.')
        .filter(|digits| digits.len() == 64)?;
    u64::from_str_radix(digits, 2).ok().map(u64::reverse_bits)
}

fn path(version: u64) -> String {
    numbered(MANIFESTS, version, "binpb")
}

impl Shard {
    pub fn new(dataset: &Store, tier_folder: &str, id: Uuid) -> Self {
        Self {
            id,
            store: dataset.child(&format!("{tier_folder}/{id}")),
        }
    }

    /// The shards in a tier's folder, sorted by id.
    pub fn all_in(dataset: &Store, tier_folder: &str) -> Result<Vec<Self>> {
        let mut ids: Vec<_> = dataset
            .list(tier_folder)?
            .iter()
            .filter_map(|name| Uuid::try_parse(name).ok())
            .collect();
        ids.sort_unstable();
        Ok(ids
            .into_iter()
            .map(|id| Self::new(dataset, tier_folder, id))
            .collect())
    }

    pub(super) fn stamp(&self, path: &str) -> Result<Option<Stamp>> {
        if_found(self.store.stamp(path, None))
    }

    pub fn latest(&self) -> Result<ShardManifest> {
        let hint = self
            .store
            .read(HINT)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<serde_json::Value>(&bytes).ok());
        let mut version = match hint.and_then(|hint| hint["version"].as_u64()) {
            Some(hinted) if self.stamp(&path(hinted))?.is_some() => hinted,
            _ => self
                .store
                .list(MANIFESTS)?
                .iter()
                .filter_map(|name| number_of(name, "binpb"))
                .max()
                .unwrap_or(0),
        };
        while version < u64::MAX && self.stamp(&path(version + 1))?.is_some() {
            version += 1;
        }
        if version == 0 {
            return Ok(ShardManifest::default());
        }
        let latest = self.manifest(version)?;
        if !latest.is_ours() {
            self.cross_check(&latest)?;
        }
        Ok(latest)
    }

    /// Checks another tool's manifest, which has no checksum, against the previous version.
    fn cross_check(&self, manifest: &ShardManifest) -> Result<()> {
        let previous = match manifest.version() - 1 {
            0 => ShardManifest::default(),
            version => match self.manifest(version) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Damaged) => {
                    return Ok(());
                }
                read => read?,
            },
        };
        if !manifest.can_follow(&previous) {
            let name = self.store.locate(&path(manifest.version()));
            return Err(
                Error::damaged("it contradicts the shard's manifest before it").in_file(&name),
            );
        }
        Ok(())
    }

    pub fn manifest(&self, version: u64) -> Result<ShardManifest> {
        let path = path(version);
        let stamp = self.store.stamp(&path, None)?;
        ShardManifest::decode(self.store.read(&path)?, self.id, version, stamp)
            .map_err(|error| error.in_file(&self.store.locate(&path)))
    }

    pub fn is_latest(&self, manifest: &ShardManifest) -> Result<bool> {
        // The order of the two checks matters, since manifests are removed oldest first.
        let version = manifest.version();
        Ok(self.stamp(&path(version + 1))?.is_none()
            && self.stamp(&path(version))? == manifest.stamp)
    }

    /// Stores a changed manifest as the next version. `None` if another writer took that version.
    pub fn publish(&self, mut next: ShardManifest) -> Result<Option<ShardManifest>> {
        let bytes = next.encode_next(self.id)?;
        let path = path(next.version());
        if !self.store.put_new(&path, bytes)? {
            return Ok(None);
        }
        let _ = self
            .store
            .put_unsynced(HINT, format!("{{\"version\":{}}}", next.version()));
        next.stamp = self.stamp(&path)?;
        Ok(Some(next))
    }

    /// Makes durable the manifests and entries that another process wrote, in case it died before
    /// syncing their folders.
    pub fn sync(&self) -> Result<()> {
        [MANIFESTS, LOG, ""]
            .into_iter()
            .try_for_each(|folder| self.store.sync_folder(folder))
    }
}
