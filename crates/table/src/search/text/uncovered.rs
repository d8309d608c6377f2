//! Indexes the text of a source that no segment covers: in memory, or in files beside a generation.

use std::sync::Arc;

use pennon_format::{CacheKey, Result, Staging};
use pennon_scan::in_parallel;
use pennon_scan::index::Work;
use pennon_text::{Folder, Member, Origin, Partition, Segment, Settings};

use super::corpus::segments_on;
use crate::search::column::{Searched, Values};
use crate::{Job, Snapshot};

/// Some text, and how it was indexed.
#[derive(Hash, PartialEq, Eq)]
struct IndexKey(Values, Settings);

impl CacheKey for IndexKey {
    type Value = Vec<Arc<Partition>>;
}

pub(super) struct Uncovered<'a> {
    pub(super) column: Searched<'a>,
    pub(super) settings: &'a Settings,
    pub(super) job: &'a Job,
}

impl Uncovered<'_> {
    /// The partitions of the sources at some positions.
    pub(super) fn members(
        &self,
        sources: &[usize],
        may_use_stored: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<Vec<Member>> {
        let store = &self.column.snapshot.manifest.store;
        let mut members = Vec::new();
        let mut add = |source, partitions: Vec<_>, origin: Origin| {
            let member = |partition| Member::of_source(partition, source, origin.clone());
            members.extend(partitions.into_iter().map(member));
        };
        let stored = store.map_requests(sources, |&source| {
            Ok(may_use_stored(source)
                .then(|| self.stored(source))
                .flatten())
        })?;
        let mut unindexed = Vec::new();
        for (&source, stored) in sources.iter().zip(stored) {
            match (stored, self.key(source).map(|key| store.cache().get(key))) {
                (Some(partitions), _) => add(source, partitions, Origin::Beside(source)),
                (_, Some(Some(partitions))) => add(source, partitions, Origin::Memory),
                (_, Some(None)) => unindexed.push(source),
                (_, None) => {}
            }
        }

        let at_once = unindexed.len().clamp(1, self.job.threads);
        let count = |_| self.job.meter.check();
        let work = Work {
            threads: self.job.threads / at_once,
            buffer_bytes: self.job.buffer_bytes() / at_once,
            ..self.job.work(&count)
        };
        let built = in_parallel(at_once, unindexed.len(), |at| {
            self.build(unindexed[at], work)
        })?;
        for (source, partitions) in unindexed.into_iter().zip(built) {
            add(source, partitions, Origin::Memory);
        }
        Ok(members)
    }

    fn key(&self, source: usize) -> Option<IndexKey> {
        Some(IndexKey(self.column.values(source)?, self.settings.clone()))
    }

    fn build(&self, source: usize, work: Work) -> Result<Vec<Arc<Partition>>> {
        let Some(key) = self.key(source) else {
            return Ok(Vec::new());
        };
        self.column
            .snapshot
            .manifest
            .store
            .cache()
            .get_or_load(key, || {
                let partitions =
                    pennon_text::build_in_memory(self.column.scan(source), self.settings, work)?;
                let bytes = partitions.iter().map(|partition| partition.bytes()).sum();
                Ok((partitions, bytes))
            })
    }

    /// Where the index beside a source belongs, if that is a large generation.
    fn folder(&self, source: usize) -> Option<Folder<'static>> {
        let (fragment, path) = self
            .column
            .beside(source, "text", self.settings.checksum())?;
        Some(Folder {
            store: fragment.store().clone(),
            path,
            record: None,
        })
    }

    /// `None` unless a whole index lies beside the source.
    fn stored(&self, source: usize) -> Option<Vec<Arc<Partition>>> {
        let folder = self.folder(source)?;
        folder.settings().ok().filter(|of| of == self.settings)?;
        folder.partitions(&self.job.meter).ok()
    }

    fn store(&self, source: usize) -> Result<()> {
        let Some(folder) = self
            .folder(source)
            .filter(|_| self.stored(source).is_none())
        else {
            return Ok(());
        };
        let staging = Staging::new(&folder.store);
        let count = |_| self.job.meter.check();
        let work = self.job.work(&count);
        pennon_text::build_beside(
            self.column.scan(source),
            self.settings,
            &staging,
            &folder.path,
            work,
        )?;
        staging.keep();
        Ok(())
    }
}

/// Stores an index beside each large generation that lacks one, for each column that the table has
/// an inverted index on. A new process then need not read their text.
pub(in crate::search) fn index_generations(snapshot: &Snapshot, job: &Job) -> Result<()> {
    let schema = snapshot.schema();
    let indexed = Segment::all(&snapshot.manifest).map(|segment| segment.column.id());
    let mut positions: Vec<_> = indexed.filter_map(|id| schema.position_of_id(id)).collect();
    positions.sort_unstable();
    positions.dedup();
    for position in positions {
        let first = segments_on(snapshot, position).swap_remove(0);
        if first.record().layout().is_none() {
            continue;
        }
        let column = Uncovered {
            column: Searched { snapshot, position },
            settings: &first.settings()?,
            job,
        };
        (0..snapshot.fresh_sources().len()).try_for_each(|source| column.store(source))?;
    }
    Ok(())
}
