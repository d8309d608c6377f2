//! Codes the vectors of a large source that no segment covers, under the index's own centroids: in
//! memory, or in a file beside a generation.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pennon_format::{CacheKey, Result, Staging};
use pennon_vector::{Centroids, Codes, Segment, dimension_of};

use crate::search::column::{Searched, Values};
use crate::{Job, Snapshot};

const KIND: &str = "vectors";
/// A smaller source is measured whole in less time than a search takes.
const LEAST_CODED_ROWS: u32 = 1024;
/// Coding a source takes many times as long as measuring it whole, so a process waits for this many
/// searches as a sign of more to come.
const SEARCHES_BEFORE_CODING: usize = 3;

/// Some vectors, and the checksum of the centroids that they are coded under.
#[derive(Hash, PartialEq, Eq)]
struct CodesKey(Values, u32);

impl CacheKey for CodesKey {
    type Value = Arc<Codes>;
}

/// Counts the searches of some vectors.
#[derive(Hash, PartialEq, Eq)]
struct SearchesKey(Values);

impl CacheKey for SearchesKey {
    type Value = Arc<AtomicUsize>;
}

pub(super) enum Found {
    Codes(Arc<Codes>),
    /// The source is to be measured whole for now, or for good.
    NotYet,
    Never,
}

pub(super) struct Uncovered<'a> {
    pub(super) column: Searched<'a>,
    pub(super) centroids: &'a Arc<Centroids>,
    pub(super) job: &'a Job,
}

impl Uncovered<'_> {
    /// The codes of a source that is about to be searched so many times.
    pub(super) fn find(&self, source: usize, searches: usize) -> Result<Found> {
        let snapshot = self.column.snapshot;
        let rows = snapshot.sources[source].rows();
        let values = || {
            self.column
                .values(source)
                .filter(|_| rows >= LEAST_CODED_ROWS)
        };
        let (Some(counted), Some(coded)) = (values(), values()) else {
            return Ok(Found::Never);
        };
        if let Some(codes) = self.stored(source) {
            return Ok(Found::Codes(codes));
        }
        // Codes that did not stay in the cache would be made anew for every search.
        let dimension = dimension_of(snapshot.schema().column(self.column.position)).unwrap_or(0);
        if rows as usize * (dimension / 8 + 32) > self.job.resources.full_cache_bytes() / 8 {
            return Ok(Found::Never);
        }

        let cache = snapshot.manifest.store.cache();
        let count = cache.get_or_load(SearchesKey(counted), || Ok((Arc::default(), 0)))?;
        if count.fetch_add(searches, Ordering::Relaxed) + searches < SEARCHES_BEFORE_CODING {
            return Ok(Found::NotYet);
        }
        let codes = cache.get_or_load(CodesKey(coded, self.centroids.checksum()), || {
            let count = |_| self.job.meter.check();
            let scan = self.column.scan(source);
            let codes =
                pennon_vector::build_in_memory(scan, self.centroids, self.job.work(&count))?;
            let bytes = codes.bytes();
            Ok((codes, bytes))
        });
        codes.map(Found::Codes)
    }

    /// `None` unless a whole file of codes lies beside the source.
    fn stored(&self, source: usize) -> Option<Arc<Codes>> {
        let (fragment, path) = self
            .column
            .beside(source, KIND, self.centroids.checksum())?;
        Codes::open(fragment.store(), &path, None, self.centroids).ok()
    }

    fn store(&self, source: usize) -> Result<()> {
        let beside = self.column.beside(source, KIND, self.centroids.checksum());
        let Some((fragment, path)) = beside.filter(|_| self.stored(source).is_none()) else {
            return Ok(());
        };
        let staging = Staging::new(fragment.store());
        let count = |_| self.job.meter.check();
        let (scan, work) = (self.column.scan(source), self.job.work(&count));
        pennon_vector::build_beside(scan, self.centroids, &staging, &path, work)?;
        staging.keep();
        Ok(())
    }
}

/// Stores codes beside each large generation that lacks them, for each vector index of the table.
pub(in crate::search) fn index_generations(snapshot: &Snapshot, job: &Job) -> Result<()> {
    let mut done = Vec::new();
    for segment in Segment::all(&snapshot.manifest) {
        let name = segment.record().name.clone();
        let position = snapshot.schema().position_of_id(segment.column.id());
        let (Some(position), Ok(Some(codes)), false) =
            (position, segment.codes(), done.contains(&name))
        else {
            continue;
        };
        let uncovered = Uncovered {
            column: Searched { snapshot, position },
            centroids: codes.centroids(),
            job,
        };
        (0..snapshot.fresh_sources().len()).try_for_each(|source| uncovered.store(source))?;
        done.push(name);
    }
    Ok(())
}
