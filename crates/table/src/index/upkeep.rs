//! Brings indices up to date: covers the fragments that they lack, merges small segments, and makes
//! damaged ones anew.
//!
//! A new segment is always built from the table's rows, so its cost follows the rows that it covers.

use std::sync::Arc;

use pennon_format::{ErrorKind, Fragment, Manifest, NewSegment, Result, Staging, Store};
use roaring::RoaringBitmap;

use super::{Segment, build, commit, live_rows};
use crate::{Job, fresh};

/// An index may have this many segments before small ones are merged.
const FEW_SEGMENTS: usize = 3;
/// A segment of at most this many rows is merged whatever the size of the others.
const SMALL_ROWS: u64 = 1 << 12;

/// Writes segments for the fragments that the indices of a version about to be committed lack. An
/// index that needs more than that is left to [`catch_up`].
pub(crate) fn cover(
    draft: &Arc<Manifest>,
    staging: &Staging,
    job: &Job,
) -> Result<Vec<NewSegment>> {
    let cover_one = |name: &str| {
        let segments = segments_of(draft, name);
        let renewal = Renewal::of(draft, &segments, job)?;
        let is_addition = !renewal.fragment_ids.is_empty() && renewal.replaced.is_empty();
        let built = is_addition.then(|| renewal.build(&segments, staging, job));
        built.unwrap_or(Ok(Vec::new()))
    };
    // A failure here must not hold the rows back. `catch_up` meets it again, and reports it.
    let names = draft.index_names();
    let added = names
        .iter()
        .flat_map(|name| cover_one(name).unwrap_or_default());
    let added = added.collect();
    job.meter.check().map(|()| added)
}

/// Gives the version that it made, if an index needed one.
pub(crate) fn catch_up(store: &Store, job: &Job) -> Result<Option<u64>> {
    fresh::on_settled(store, job, |manifest| {
        let staging = Staging::new(store);
        let mut added = Vec::new();
        let mut removed = Vec::new();
        for name in manifest.index_names() {
            let segments = segments_of(manifest, &name);
            let mut renewal = Renewal::of(manifest, &segments, job)?;
            renewal.merge_small(job)?;
            if renewal.is_needed() {
                let built = renewal.build(&segments, &staging, job)?;
                removed.extend(renewal.replaced.into_iter().filter(|_| !built.is_empty()));
                added.extend(built);
            }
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
    let segments = places.map(|place| {
        manifest.indices[place].layout()?;
        Segment::open(manifest, place).ok()
    });
    segments.collect::<Option<_>>().unwrap_or_default()
}

/// A sound segment, and the fragments that it covers.
struct Kept<'a> {
    segment: &'a Segment,
    fragment_ids: RoaringBitmap,
    rows: u64,
}

/// The fragments of an index's next segment, and the segments whose place it takes.
struct Renewal<'a> {
    manifest: &'a Manifest,
    fragment_ids: RoaringBitmap,
    /// Their folders.
    replaced: Vec<String>,
    /// The other segments, smallest first.
    kept: Vec<Kept<'a>>,
}

impl<'a> Renewal<'a> {
    /// The least that makes the index cover every fragment.
    fn of(manifest: &'a Manifest, segments: &'a [Segment], job: &Job) -> Result<Self> {
        let ids = manifest.fragments.iter().map(|of| of.id() as u32);
        let all: RoaringBitmap = ids.filter(|_| !segments.is_empty()).collect();
        let mut renewal = Self {
            manifest,
            fragment_ids: all.clone(),
            replaced: Vec::new(),
            kept: Vec::new(),
        };
        for segment in segments {
            if is_damage(segment.try_files(&job.meter))? {
                renewal.replaced.push(segment.record().folder.clone());
                continue;
            }
            let fragment_ids = manifest.covered_by(segment.record())? & &all;
            renewal.fragment_ids -= &fragment_ids;
            renewal.kept.push(Kept {
                segment,
                rows: live_rows(&renewal.fragments(&fragment_ids))?,
                fragment_ids,
            });
        }
        renewal.kept.sort_by_key(|kept| kept.rows);
        renewal.replace_stale(job)?;
        Ok(renewal)
    }

    fn is_needed(&self) -> bool {
        !self.fragment_ids.is_empty() || !self.replaced.is_empty()
    }

    fn replace(&mut self, place: usize) {
        let kept = self.kept.remove(place);
        self.fragment_ids |= kept.fragment_ids;
        self.replaced.push(kept.segment.record().folder.clone());
    }

    /// Replaces each segment that has stale entries for the new segment's rows. Lance would take
    /// those for true once another segment covers their fragments.
    fn replace_stale(&mut self, job: &Job) -> Result<()> {
        let mut place = 0;
        while self.is_needed() && place < self.kept.len() {
            let segment = self.kept[place].segment;
            let is_stale = || {
                Ok(segment.is_outdated(self.manifest, &job.meter)?
                    || segment.names_rows_of(&self.fragment_ids, &job.meter)?)
            };
            if is_stale().or_else(|error| is_damage(Err(error)).map(|_| true))? {
                self.replace(place);
                place = 0;
            } else {
                place += 1;
            }
        }
        Ok(())
    }

    /// Takes in each segment that is no larger than the new one so far. That no more than doubles
    /// the work, and keeps the count of segments logarithmic.
    fn merge_small(&mut self, job: &Job) -> Result<()> {
        if !self.is_needed() {
            // With nothing new, the smallest segment is the start, if the next would join it.
            let joins = |pair: &[Kept]| pair[1].rows <= (2 * pair[0].rows).max(SMALL_ROWS);
            let first = self.kept.windows(2).position(joins);
            let Some(first) = first.filter(|_| self.kept.len() > FEW_SEGMENTS) else {
                return Ok(());
            };
            (0..first + 2).for_each(|_| self.replace(0));
        }
        while let Some(next) = self.kept.first()
            && next.rows <= live_rows(&self.fragments(&self.fragment_ids))?.max(SMALL_ROWS)
        {
            self.replace(0);
        }
        self.replace_stale(job)
    }

    fn fragments(&self, ids: &RoaringBitmap) -> Vec<Arc<Fragment>> {
        let mut fragments = self.manifest.fragments.clone();
        fragments.retain(|fragment| ids.contains(fragment.id() as u32));
        fragments
    }

    /// Writes the new segment, in the form of the largest that stays. Gives none if that would
    /// change nothing, as for a vector index that still has too few rows to train on.
    fn build(&self, all: &[Segment], staging: &Staging, job: &Job) -> Result<Vec<NewSegment>> {
        let like = self.kept.last().map_or(&all[0], |kept| kept.segment);
        let fragments = self.fragments(&self.fragment_ids);
        let built = build(self.manifest, like.definition()?, &fragments, staging, job)?;
        let is_idle = built.iter().all(|segment| segment.files.is_empty())
            && all.iter().all(|segment| segment.record().is_untrained());
        Ok(if is_idle { Vec::new() } else { built })
    }
}

/// Whether a segment's files are damaged or missing. A layout that Pennon lacks is no damage.
fn is_damage(read: Result<()>) -> Result<bool> {
    match read {
        Err(error) if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::NotFound) => Ok(true),
        Err(error) if error.kind() != ErrorKind::Unsupported => Err(error),
        _ => Ok(false),
    }
}
