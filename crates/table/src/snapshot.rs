use std::sync::{Arc, LazyLock};

use pennon_format::{Cache, Fragment, Manifest, Result, Store, TableSchema, Version};
use pennon_scan::{Scan, Source, Sources};

use crate::fresh;

/// Sources keep their masks, so a version's are shared among its queries.
static BASES: LazyLock<Cache<(String, u64), Arc<Snapshot>>> = LazyLock::new(|| Cache::new(64));

/// A table at one moment: immutable sources, each with a mask of dead rows.
pub struct Snapshot {
    pub manifest: Arc<Manifest>,
    pub sources: Sources,
}

impl Snapshot {
    /// Every write that has been acknowledged.
    pub fn latest(store: &Store) -> Result<Arc<Self>> {
        let manifest = Manifest::latest(store)?;
        fresh::refuse(&manifest)?;
        Ok(Self::base(manifest))
    }

    /// The base table alone.
    pub fn at(store: &Store, version: &Version) -> Result<Arc<Self>> {
        Manifest::at(store, version).map(Self::base)
    }

    pub(crate) fn base(manifest: Arc<Manifest>) -> Arc<Self> {
        let key = (manifest.store.root().to_owned(), manifest.version());
        if let Some(cached) = BASES.get(&key).filter(|cached| Arc::ptr_eq(&cached.manifest, &manifest)) {
            return cached;
        }
        let mask_bytes = |fragment: &Arc<Fragment>| fragment.deletion_path().map_or(0, |_| fragment.rows() / 8);
        let bytes = manifest.fragments.iter().map(|fragment| 1024 + mask_bytes(fragment) as usize).sum();
        let snapshot = Arc::new(Self { sources: sources_of(&manifest.fragments), manifest });
        BASES.insert(key, snapshot.clone(), bytes);
        snapshot
    }

    pub fn schema(&self) -> &Arc<TableSchema> {
        &self.manifest.schema
    }

    /// Every live row of some columns.
    pub fn scan(&self, columns: Vec<usize>) -> Scan {
        Scan::new(self.schema(), &self.sources, columns)
    }
}

pub(crate) fn sources_of<'a>(fragments: impl IntoIterator<Item = &'a Arc<Fragment>>) -> Sources {
    fragments.into_iter().map(|fragment| Source::stored(fragment.clone(), None)).collect()
}
