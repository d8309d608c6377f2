//! Finds codes for each source of a snapshot's vectors: a segment that covers it, or its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use pennon_format::{CacheKey, Result};
use pennon_scan::{Options, Scan, Sources};
use pennon_vector::{Member, Segment, Space};

use super::uncovered::{Found, Uncovered};
use crate::Job;
use crate::search::column::Searched;

/// Caches a column's space in the last snapshot that was searched.
#[derive(Hash, PartialEq, Eq)]
struct SpaceKey {
    root: String,
    field: i32,
    index: Option<String>,
}

impl CacheKey for SpaceKey {
    type Value = (Sources, Arc<Space>);
}

/// The space for some number of searches, which uses the segments of one index.
pub(super) fn open(
    column: Searched,
    segments: &[Segment],
    options: Options,
    searches: usize,
    job: &Job,
) -> Result<Arc<Space>> {
    let snapshot = column.snapshot;
    let (store, sources) = (&snapshot.manifest.store, &snapshot.sources);
    let key = || SpaceKey {
        root: store.root().to_owned(),
        field: column.field(),
        index: segments.first().map(|of| of.record().name.clone()),
    };
    if let Some((_, space)) = store
        .cache()
        .get(key())
        .filter(|(of, _)| Arc::ptr_eq(of, sources))
    {
        return Ok(space);
    }

    let mut lacking: BTreeMap<u32, usize> = column.base().collect();
    let mut members = Vec::new();
    let mut centroids = None;
    // A later search must give its warning too, or may find that coding a source has come to pay.
    let mut is_settled = true;
    for segment in segments {
        let record = segment.record();
        let opened = segment
            .codes()
            .and_then(|codes| Ok((codes, snapshot.manifest.covered_by(record)?)));
        match opened {
            Ok((None, _)) => {}
            Ok((Some(codes), covered)) => {
                let own: Vec<_> = lacking
                    .extract_if(.., |&id, _| covered.contains(id))
                    .collect();
                centroids.get_or_insert_with(|| codes.centroids().clone());
                members.push(Member::new(
                    codes,
                    Some(segment),
                    &own,
                    sources,
                    &job.meter,
                )?);
            }
            Err(error) if error.is_permanent() => {
                job.warn(&format!("index {} is not used: {error}", record.name));
                is_settled = false;
            }
            Err(error) => return Err(error),
        }
    }
    if let Some(centroids) = &centroids {
        let uncovered = Uncovered {
            column,
            centroids,
            job,
        };
        for source in (0..snapshot.fresh_sources().len()).chain(lacking.into_values()) {
            match uncovered.find(source, searches)? {
                Found::Codes(codes) => members.push(Member::new(
                    codes,
                    None,
                    &[(0, source)],
                    sources,
                    &job.meter,
                )?),
                Found::NotYet => is_settled = false,
                Found::Never => {}
            }
        }
    }

    let scan = Scan {
        options,
        ..snapshot.scan(vec![column.position, snapshot.schema().columns.len()])
    };
    let space = Arc::new(Space::new(store, scan, members));
    if is_settled {
        store
            .cache()
            .insert(key(), (sources.clone(), space.clone()), space.bytes());
    }
    Ok(space)
}
