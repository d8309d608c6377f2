//! Indexes the text of a source that no segment covers: in memory, or in files beside a generation.
//!
//! Such an index has every stored row, so it stays right whichever of them die.

use std::sync::Arc;

use pennon_format::{CacheKey, Fragment, Result, Staging};
use pennon_scan::index::Work;
use pennon_scan::{Scan, Sources, in_parallel};
use pennon_text::{Folder, Member, Origin, Partition, Segment, Settings};

use super::corpus::segments_on;
use crate::{Job, Snapshot};

/// A smaller generation is indexed in less time than the files would take to open.
const LEAST_STORED_ROWS: u32 = 1024;

#[derive(Hash, PartialEq, Eq)]
enum Text {
    /// The folder and the name of the file that holds a fragment's column.
    File(String, String),
    /// The id of a run of log entries.
    Run(u64),
}

/// Some text, the id of its field, and how it was indexed.
#[derive(Hash, PartialEq, Eq)]
struct IndexKey(Text, i32, Settings);

impl CacheKey for IndexKey {
    type Value = Vec<Arc<Partition>>;
}

/// One column of a snapshot.
pub(super) struct Uncovered<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) position: usize,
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
        let store = &self.snapshot.manifest.store;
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

    fn field(&self) -> i32 {
        self.snapshot.schema().column(self.position).id()
    }

    /// `None` if the source lacks the column.
    fn key(&self, source: usize) -> Option<IndexKey> {
        let column = self.snapshot.schema().column(self.position);
        let text = match self.snapshot.sources[source].fragment() {
            Some(fragment) => {
                let files = Some(fragment.files_of(column)).filter(|files| !files.is_empty())?;
                Text::File(fragment.store().root().to_owned(), files.join(" "))
            }
            None => Text::Run(self.snapshot.fresh.as_ref()?.run_of(source)?),
        };
        Some(IndexKey(text, self.field(), self.settings.clone()))
    }

    /// Every stored row's text and address.
    fn scan(&self, source: usize) -> Scan {
        let schema = self.snapshot.schema();
        let sources = Sources::from([self.snapshot.sources[source].unmasked()]);
        Scan::new(schema, &sources, vec![self.position, schema.columns.len()])
    }

    fn build(&self, source: usize, work: Work) -> Result<Vec<Arc<Partition>>> {
        let Some(key) = self.key(source) else {
            return Ok(Vec::new());
        };
        self.snapshot.manifest.store.cache().get_or_load(key, || {
            let partitions = pennon_text::build_in_memory(self.scan(source), self.settings, work)?;
            let bytes = partitions.iter().map(|partition| partition.bytes()).sum();
            Ok((partitions, bytes))
        })
    }

    /// Where the index beside a source belongs, if that is a large generation.
    fn folder(&self, source: usize) -> Option<Folder<'static>> {
        let fragment: &Fragment = self.snapshot.fresh_sources().get(source)?.fragment()?;
        self.key(source)
            .filter(|_| fragment.rows() >= LEAST_STORED_ROWS)?;
        let checksum = self.settings.checksum();
        Some(Folder {
            store: fragment.store().clone(),
            path: format!(
                "_pennon/text/{}-{}-{checksum:08x}",
                fragment.id(),
                self.field()
            ),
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
        let Some(folder) = self.folder(source).filter(|of| of.settings().is_err()) else {
            return Ok(());
        };
        let staging = Staging::new(&folder.store);
        let count = |_| self.job.meter.check();
        let work = self.job.work(&count);
        pennon_text::build_beside(
            self.scan(source),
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
pub(crate) fn index_generations(snapshot: &Snapshot, job: &Job) -> Result<()> {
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
            snapshot,
            position,
            settings: &first.settings()?,
            job,
        };
        (0..snapshot.fresh_sources().len()).try_for_each(|source| column.store(source))?;
    }
    Ok(())
}
