//! Brings the scalar indices up to date: covers the fragments that they lack, merges small
//! segments, and makes damaged ones anew.
//!
//! A new segment is always built from the table's rows, so its cost follows the rows that it covers.

use std::sync::Arc;

use pennon_format::{ErrorKind, Fragment, Manifest, Result, Staging, Store};
use pennon_index::Segment;
use roaring::RoaringBitmap;

use super::{Definition, build, commit, live_rows};
use crate::{Job, fresh};

/// A segment of at most this many rows is always merged with a new one.
const SMALL_ROWS: u64 = 1 << 16;

/// Gives the version that it made, if an index needed one.
pub(crate) fn catch_up(store: &Store, job: &Job) -> Result<Option<u64>> {
    fresh::on_settled(store, job, |manifest| {
        let staging = Staging::new(store);
        let mut added = Vec::new();
        let mut removed = Vec::new();
        for name in manifest.index_names() {
            let segments = segments_of(manifest, &name);
            let Some((first, renewal)) =
                segments.first().zip(Renewal::of(manifest, &segments, job)?)
            else {
                continue;
            };
            let index = Definition {
                name: &name,
                column: &first.column,
                layout: first.layout.beside(),
            };
            added.extend(build(
                manifest,
                &index,
                &renewal.fragments(manifest),
                &staging,
                job,
            )?);
            removed.extend(renewal.replaced);
        }
        if added.is_empty() {
            return Ok(Some(None));
        }
        Ok(commit(manifest, added, removed, &staging, job)?.map(Some))
    })
}

/// The segments of an index. None, unless Pennon can write more like them all.
fn segments_of(manifest: &Arc<Manifest>, name: &str) -> Vec<Segment> {
    let places = (0..manifest.indices.len()).filter(|&place| manifest.indices[place].name == name);
    let segments = places.map(|place| Segment::open(manifest, place).ok());
    segments.collect::<Option<_>>().unwrap_or_default()
}

/// The fragments of an index's next segment, and the segments whose place it takes.
struct Renewal {
    fragment_ids: RoaringBitmap,
    rows: u64,
    /// Their folders.
    replaced: Vec<String>,
}

impl Renewal {
    /// `None` if the index is up to date.
    fn of(manifest: &Manifest, segments: &[Segment], job: &Job) -> Result<Option<Self>> {
        let mut renewal = Self {
            fragment_ids: ids_of(&manifest.fragments),
            rows: manifest.live_rows()?,
            replaced: Vec::new(),
        };
        let mut sound = Vec::new();
        for segment in segments {
            if is_damage(segment.try_files(&job.meter))? {
                renewal.replaced.push(segment.record().folder.clone());
                continue;
            }
            let fragments = segment.fragments();
            let rows = live_rows(&fragments)?;
            renewal.fragment_ids -= ids_of(&fragments);
            renewal.rows = renewal.rows.saturating_sub(rows);
            sound.push((rows, segment));
        }
        if renewal.fragment_ids.is_empty() && renewal.replaced.is_empty() {
            return Ok(None);
        }

        // Merging no more than doubles the work, and keeps the count of segments logarithmic.
        sound.sort_by_key(|(rows, _)| *rows);
        while let Some(place) = renewal.next_to_merge(&sound, job)? {
            let (rows, segment) = sound.remove(place);
            renewal.fragment_ids |= ids_of(&segment.fragments());
            renewal.rows += rows;
            renewal.replaced.push(segment.record().folder.clone());
        }
        Ok(Some(renewal))
    }

    /// The place of a segment that is small, or that has stale entries for the new segment's rows.
    /// Lance would take those for true once another segment covers their fragments.
    fn next_to_merge(&self, segments: &[(u64, &Segment)], job: &Job) -> Result<Option<usize>> {
        for (place, (rows, segment)) in segments.iter().enumerate() {
            if *rows <= self.rows.max(SMALL_ROWS) {
                return Ok(Some(place));
            }
            match segment.names_rows_of(&self.fragment_ids, &job.meter) {
                Ok(false) => {}
                Ok(true) => return Ok(Some(place)),
                Err(error) => return is_damage(Err(error)).map(|_| Some(place)),
            }
        }
        Ok(None)
    }

    fn fragments(&self, manifest: &Manifest) -> Vec<Arc<Fragment>> {
        let is_mine = |fragment: &&Arc<Fragment>| self.fragment_ids.contains(fragment.id() as u32);
        manifest.fragments.iter().filter(is_mine).cloned().collect()
    }
}

fn ids_of(fragments: &[Arc<Fragment>]) -> RoaringBitmap {
    fragments
        .iter()
        .map(|fragment| fragment.id() as u32)
        .collect()
}

/// Whether a segment's files are damaged or missing. A layout that Pennon lacks is no damage.
fn is_damage(read: Result<()>) -> Result<bool> {
    match read {
        Err(error) if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::NotFound) => Ok(true),
        Err(error) if error.kind() != ErrorKind::Unsupported => Err(error),
        _ => Ok(false),
    }
}
