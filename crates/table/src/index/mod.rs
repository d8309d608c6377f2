//! A table's indices: making, dropping, listing and checking them, and keeping them up to date.

mod create;
mod list;
mod segment;
mod upkeep;

use std::sync::Arc;

use pennon_format::{
    Column, Edit, Error, ErrorKind, Fragment, IndexFile, IndexKind, IndexLayout, Manifest,
    NewSegment, Result, Staging,
};
use pennon_text::Settings;
use pennon_vector::Design;

pub use create::{IndexOptions, Indexing, create_index, drop_index};
pub use list::{IndexInfo, list_indices};
pub(crate) use upkeep::{catch_up, cover};

use self::segment::Segment;
use crate::Job;
use crate::write::commit_rebasing;

/// What the segments of one index have in common.
struct Definition<'a> {
    name: &'a str,
    column: &'a Arc<Column>,
    form: Form,
}

enum Form {
    Scalar(IndexLayout),
    Text(Settings),
    Vector(Design),
}

impl Form {
    fn layout(&self) -> IndexLayout {
        match self {
            Self::Scalar(layout) => *layout,
            Self::Text(settings) => settings.layout(),
            Self::Vector(_) => IndexKind::IvfRq.layout(),
        }
    }
}

fn live_rows(fragments: &[Arc<Fragment>]) -> Result<u64> {
    let rows = fragments
        .iter()
        .map(|fragment| fragment.live_rows().map(u64::from));
    rows.sum()
}

/// Writes an index's segments for some fragments: one, unless that would be too large to read.
fn build(
    manifest: &Manifest,
    mut index: Definition,
    mut fragments: &[Arc<Fragment>],
    staging: &Staging,
    job: &Job,
) -> Result<Vec<NewSegment>> {
    let tally = job.tally(Some(live_rows(fragments)?));
    let count = |rows| tally.add(rows);
    let work = job.work(&count);
    if let Form::Vector(design) = &mut index.form {
        design.train(manifest, index.column, fragments, work)?;
        fragments = if design.is_trained() { fragments } else { &[] };
    }
    let mut segments = Vec::new();
    while segments.is_empty() || !fragments.is_empty() {
        let mut rows = 0;
        let fitting = fragments.iter().take_while(|fragment| {
            rows += u64::from(fragment.rows());
            rows <= IndexFile::MOST_ROWS
        });
        let own;
        (own, fragments) = fragments.split_at(fitting.count());
        let mut segment = NewSegment::new(
            index.name,
            index.column,
            index.form.layout(),
            manifest.version(),
            own,
        );
        match &index.form {
            Form::Scalar(_) => pennon_index::build(manifest, &mut segment, staging, work)?,
            Form::Text(settings) => {
                pennon_text::build_segment(manifest, &mut segment, settings, staging, work)?
            }
            Form::Vector(design) => {
                pennon_vector::build_segment(manifest, &mut segment, design, staging, work)?
            }
        }
        segments.push(segment);
    }
    Ok(segments)
}

/// Commits new segments in place of those that have some folders. Gives the new version, or `None`
/// if the attempt must be redone.
fn commit(
    manifest: &Arc<Manifest>,
    added: Vec<NewSegment>,
    removed: Vec<String>,
    staging: &Staging,
    job: &Job,
) -> Result<Option<u64>> {
    let edit = Edit::Indices { added, removed };
    let committed = commit_rebasing(staging, manifest, &edit, &|_| Ok(true), job)?;
    Ok(committed.map(|manifest| manifest.version()))
}

/// Compares the manifest's index at some place with its column. Of a kind that Pennon doesn't read,
/// it only checks that there are files.
pub(crate) fn check(manifest: &Arc<Manifest>, place: usize, job: &Job) -> Result<()> {
    let record = &manifest.indices[place];
    let (store, folder) = manifest.index_folder(record)?;
    if !record.is_untrained() && store.list(&folder)?.is_empty() {
        let folder = store.locate(&folder);
        return Err(Error::damaged(format!("it has no files in {folder}")));
    }
    let check = |segment: Segment| segment.check(job.work(&|_| job.meter.check()));
    match Segment::open(manifest, place).and_then(check) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(()),
        checked => checked,
    }
}
