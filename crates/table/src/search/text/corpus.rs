//! Finds an index for each source of a snapshot's text: a segment that covers it, or one of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use pennon_format::{CacheKey, Result};
use pennon_scan::{Options, Scan, Sources};
use pennon_text::{Corpus, Damage, Member, Origin, Segment, Settings};

use super::uncovered::Uncovered;
use crate::search::column::Searched;
use crate::{Job, Snapshot};

/// Caches a column's corpus in the last snapshot that was searched.
#[derive(Hash, PartialEq, Eq)]
struct CorpusKey {
    root: String,
    field: i32,
    uses_indices: bool,
}

impl CacheKey for CorpusKey {
    type Value = (Sources, Arc<Corpus>);
}

/// The segments of the first inverted index on a column.
pub(super) fn segments_on(snapshot: &Snapshot, position: usize) -> Vec<Segment> {
    let id = snapshot.schema().column(position).id();
    let all = Segment::all(&snapshot.manifest);
    let mut segments: Vec<_> = all.filter(|segment| segment.column.id() == id).collect();
    let name = segments.iter().map(|of| of.record().name.clone()).min();
    segments.retain(|segment| Some(&segment.record().name) == name.as_ref());
    segments
}

/// The corpus of the column at some position, without the files that were found `damaged`.
pub(super) fn open(
    snapshot: &Snapshot,
    position: usize,
    options: Options,
    damaged: &[Damage],
    job: &Job,
) -> Result<Arc<Corpus>> {
    let store = &snapshot.manifest.store;
    let key = || CorpusKey {
        root: store.root().to_owned(),
        field: snapshot.schema().column(position).id(),
        uses_indices: options.indices,
    };
    let earlier = store.cache().get(key());
    if let Some((sources, corpus)) = &earlier
        && Arc::ptr_eq(sources, &snapshot.sources)
        && damaged.is_empty()
    {
        return Ok(corpus.clone());
    }

    let segments = segments_on(snapshot, position);
    let settings = segments.first().map(Segment::settings);
    let settings: Settings = settings.transpose()?.unwrap_or_default();
    let fresh_sources = snapshot.fresh_sources().len();
    let column = Searched { snapshot, position };
    let mut lacking: BTreeMap<u32, usize> = column.base().collect();
    let mut members = Vec::new();
    let mut is_sound = damaged.is_empty();
    for segment in segments.iter().filter(|_| options.indices) {
        match members_of(segment, &mut lacking, damaged, job) {
            Err(error) if error.is_permanent() => {
                let name = &segment.record().name;
                job.warn(&format!("index {name} is not used: {error}"));
                is_sound = false;
            }
            found => members.extend(found?),
        }
    }
    let uncovered = Uncovered {
        column,
        settings: &settings,
        job,
    };
    let may_use_stored = |source| {
        let is_damaged = damaged.iter().any(|of| of.origin == Origin::Beside(source));
        options.indices && !segments.is_empty() && !is_damaged
    };
    let sources = (0..fresh_sources).chain(lacking.into_values());
    members.extend(uncovered.members(&sources.collect::<Vec<_>>(), &may_use_stored)?);

    let scan = Scan {
        options,
        ..snapshot.scan(vec![position])
    };
    let earlier = earlier.as_ref().map(|(_, corpus)| &**corpus);
    let corpus = Arc::new(Corpus::new(
        store, scan, &settings, members, earlier, &job.meter,
    )?);
    // Each search of a damaged index gives its warning.
    if is_sound {
        let entry = (snapshot.sources.clone(), corpus.clone());
        store.cache().insert(key(), entry, corpus.bytes());
    }
    Ok(corpus)
}

/// Takes the fragments that a segment covers out of `lacking`, which has their sources' positions.
fn members_of(
    segment: &Segment,
    lacking: &mut BTreeMap<u32, usize>,
    damaged: &[Damage],
    job: &Job,
) -> Result<Vec<Member>> {
    let record = segment.record();
    let origin = Origin::Segment(record.name.clone(), record.folder.clone());
    if let Some(damage) = damaged.iter().find(|damage| damage.origin == origin) {
        return Err(damage.error.clone());
    }
    segment.try_files(&job.meter)?;
    let covered = segment.covered(&job.meter)?;
    let own = |id| Some((id, *lacking.get(&id)?));
    let members = Member::of_segment(
        segment,
        covered.iter().filter_map(own).collect(),
        &job.meter,
    )?;
    lacking.retain(|&id, _| !covered.contains(id));
    Ok(members)
}
