//! A table at one moment.

use std::sync::Arc;

use pennon_format::mem_wal::Tier;
use pennon_format::{CacheKey, Fragment, Manifest, Result, Store, TableSchema, Version};
use pennon_index::Catalog;
use pennon_scan::{Scan, Source, Sources, in_parallel};

use crate::Job;
use crate::fresh::{self, Fresh};

/// Caches a version's snapshot, so that its queries share the sources' masks.
#[derive(Hash, PartialEq, Eq)]
struct BaseKey {
    root: String,
    /// The version modulo `Manifest::CACHED_VERSIONS`, which bounds the entries for one dataset.
    place: u64,
}

impl CacheKey for BaseKey {
    type Value = Arc<Snapshot>;
}

/// A table at one moment: immutable sources, each with a mask of dead rows.
pub struct Snapshot {
    pub manifest: Arc<Manifest>,
    /// The fresh tier's sources, and then one for each of the manifest's fragments.
    pub sources: Sources,
    pub(crate) fresh: Option<Fresh>,
}

impl Snapshot {
    /// The latest version with its fresh tier, which includes every acknowledged write.
    pub fn latest(store: &Store) -> Result<Arc<Self>> {
        fresh::latest(store)
    }

    /// One version of the base table, without the fresh tier.
    pub fn at(store: &Store, version: &Version) -> Result<Arc<Self>> {
        Manifest::at(store, version).map(Self::base)
    }

    pub(crate) fn base(manifest: Arc<Manifest>) -> Arc<Self> {
        let store = manifest.store.clone();
        let place = manifest.version() % Manifest::CACHED_VERSIONS;
        let key = || BaseKey {
            root: store.root().to_owned(),
            place,
        };
        if let Some(cached) = store
            .cache()
            .get(key())
            .filter(|cached| Arc::ptr_eq(&cached.manifest, &manifest))
        {
            return cached;
        }
        let mask_bytes =
            |fragment: &Arc<Fragment>| fragment.deletion_path().map_or(0, |_| fragment.rows() / 8);
        let bytes = manifest
            .fragments
            .iter()
            .map(|fragment| 1024 + mask_bytes(fragment) as usize)
            .sum();
        let indices = Catalog::of(&manifest);
        let source =
            |fragment: &Arc<_>| Source::indexed(Arc::clone(fragment), None, indices.clone());
        let snapshot = Arc::new(Self {
            sources: manifest.fragments.iter().map(source).collect(),
            manifest,
            fresh: None,
        });
        store.cache().insert(key(), snapshot.clone(), bytes);
        snapshot
    }

    pub fn schema(&self) -> &Arc<TableSchema> {
        &self.manifest.schema
    }

    pub fn fresh_sources(&self) -> &[Arc<Source>] {
        &self.sources[..self.sources.len() - self.manifest.fragments.len()]
    }

    /// The live rows of the base and of the fresh tier.
    pub fn live_rows(&self, job: &Job) -> Result<u64> {
        live_rows(&self.sources, job)
    }

    /// The live rows of the fresh tier, which plain Lance readers don't see.
    pub(crate) fn fresh_rows(&self, job: &Job) -> Result<u64> {
        live_rows(self.fresh_sources(), job)
    }

    /// The rows of the base that the fresh tier has replaced or deleted, which plain Lance readers
    /// still see.
    pub(crate) fn stale_rows(&self, job: &Job) -> Result<u64> {
        Ok(self.manifest.live_rows()?
            - live_rows(&self.sources[self.fresh_sources().len()..], job)?)
    }

    /// Whether this snapshot is the base alone, while the table's tier has writes or can't be read.
    pub fn omits_fresh_rows(&self) -> bool {
        let has_writes = || {
            Self::latest(&self.manifest.store)
                .ok()
                .is_none_or(|latest| !latest.fresh_sources().is_empty())
        };
        self.fresh.is_none()
            && Tier::of(&self.manifest).is_ok_and(|tier| tier.is_some())
            && has_writes()
    }

    /// The warning for a user of the latest rows, if a restore has set writes aside.
    pub fn set_aside_warning(&self) -> Option<String> {
        fresh::statement_warning(&self.manifest)
    }

    /// What to tell a user who asked for this version, if it leaves fresh rows out.
    pub fn warning(&self) -> Option<String> {
        let root = self.manifest.store.root();
        let version = self.manifest.version();
        self.omits_fresh_rows().then(|| {
            format!(
                "version {version} of {root} is its base alone, without the fresh rows; ask for no version to see them"
            )
        })
    }

    /// Every live row of some columns.
    pub fn scan(&self, columns: Vec<usize>) -> Scan {
        Scan::new(self.schema(), &self.sources, columns)
    }
}

fn live_rows(sources: &[Arc<Source>], job: &Job) -> Result<u64> {
    let counts = in_parallel(job.threads, sources.len(), |index| {
        sources[index].live_rows(&job.meter)
    })?;
    Ok(counts.into_iter().map(u64::from).sum())
}

pub(crate) fn sources_of<'a>(fragments: impl IntoIterator<Item = &'a Arc<Fragment>>) -> Sources {
    fragments
        .into_iter()
        .map(|fragment| Source::stored(fragment.clone(), None))
        .collect()
}
