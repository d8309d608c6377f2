//! What a commit does to a dataset's indices.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use lance_table::format::{IndexFile, IndexMetadata};
use lance_table::transaction::Operation;
use roaring::RoaringBitmap;
use uuid::Uuid;

use super::Staging;
use super::commit::{Attempt, Edit};
use crate::{Column, Fragment, IndexKind, IndexLayout, Manifest, Result};

/// A segment of an index that is written but not committed.
pub struct NewSegment {
    id: Uuid,
    pub name: String,
    pub column: Arc<Column>,
    pub layout: IndexLayout,
    /// The version whose rows it lists, and the fragments of it that it covers.
    pub version: u64,
    pub fragments: Vec<Arc<Fragment>>,
    /// The name and the size of each file.
    pub files: Vec<(String, u64)>,
    /// The protobuf message that the manifest keeps of its settings.
    pub details: Vec<u8>,
}

/// Given a version that is about to be committed, writes segments for fragments of it that its
/// indices lack.
pub type Cover<'a> = &'a dyn Fn(&Arc<Manifest>, &Staging) -> Result<Vec<NewSegment>>;

fn path_in(id: Uuid, file: &str) -> String {
    format!("_indices/{id}/{file}")
}

impl NewSegment {
    /// A segment that has no files yet.
    pub fn new(
        name: &str,
        column: &Arc<Column>,
        layout: IndexLayout,
        version: u64,
        fragments: &[Arc<Fragment>],
    ) -> Self {
        Self {
            id: Uuid::new_v4(),
            name: name.to_owned(),
            column: column.clone(),
            layout,
            version,
            fragments: fragments.to_vec(),
            files: Vec::new(),
            details: Vec::new(),
        }
    }

    pub fn path_of(&self, file: &str) -> String {
        path_in(self.id, file)
    }

    pub fn folder(&self) -> String {
        format!("_indices/{}", self.id)
    }

    /// The manifest's record of the segment, whose files lie under `id`.
    fn record(&self, id: Uuid, covered: impl Iterator<Item = u64>) -> IndexMetadata {
        let files = self.files.iter().map(|(path, size)| IndexFile {
            path: path.clone(),
            size_bytes: *size,
        });
        let kind = self.layout.kind;
        let package = if kind == IndexKind::IvfRq {
            "index.pb"
        } else {
            "table"
        };
        let details = prost_types::Any {
            type_url: format!("/lance.{package}.{}", kind.message()),
            value: self.details.clone(),
        };
        IndexMetadata {
            uuid: id,
            fields: vec![self.column.id()],
            covering_fields: Vec::new(),
            name: self.name.clone(),
            dataset_version: self.version,
            fragment_bitmap: Some(covered.map(|id| id as u32).collect()),
            index_details: Some(Arc::new(details)),
            index_version: self.layout.version,
            created_at: Some(std::time::SystemTime::now().into()),
            base_id: None,
            files: (!self.files.is_empty()).then(|| files.collect()),
        }
    }
}

/// Adds segments to the indices of a version that is being made, in place of any that cover nothing.
///
/// The version's transaction does not mention them, so a Lance writer may rebase its own change of
/// the index over it. That is harmless only while no segment that covers rows is replaced here.
pub(super) fn add(added: &[NewSegment], version: &Manifest, indices: &mut Vec<IndexMetadata>) {
    for segment in added {
        let is_needed = |index: &IndexMetadata| {
            let mut covered = index.fragment_bitmap.iter().flatten();
            index.name != segment.name || covered.any(|id| version.fragment(id.into()).is_some())
        };
        indices.retain(is_needed);
        let covered = segment.fragments.iter().map(|fragment| fragment.id());
        indices.push(segment.record(segment.id, covered));
    }
}

/// The indices that an edit starts from.
pub(super) fn before(manifest: &Manifest, edit: &Edit) -> Result<Vec<IndexMetadata>> {
    let mut indices = Vec::new();
    for index in &manifest.indices {
        let mut metadata = index.metadata()?;
        if let Some(covered) = &mut metadata.fragment_bitmap {
            // Without the moves, Lance would drop each segment that seems to cover nothing.
            *covered = manifest.covered_by(index)?;
            if let (Edit::Rewrite { groups }, Some(layout)) = (edit, index.layout())
                && manifest.has_stable_row_ids()
            {
                // With stable row ids, Lance extends a segment to the new fragments. That is right
                // only if it holds those ids, and for all of a group's rows.
                for (old, _) in groups {
                    let old: RoaringBitmap = old.iter().map(|&id| id as u32).collect();
                    if !layout.holds_stable_ids(manifest) || !old.is_subset(covered) {
                        *covered -= old;
                    }
                }
            }
        }
        indices.push(metadata);
    }
    Ok(indices)
}

impl Attempt<'_> {
    /// `removed` are the folders of the segments to drop.
    pub(super) fn change_indices(
        &self,
        added: &[NewSegment],
        removed: &[String],
    ) -> Result<Operation> {
        let previous = self.previous()?;
        let is_removed = |index: &&crate::Index| removed.contains(&index.folder);
        let removed = previous.segments().filter(is_removed);
        Ok(Operation::CreateIndex {
            new_indices: added
                .iter()
                .map(|new| self.describe(new))
                .collect::<Result<_>>()?,
            removed_indices: removed
                .map(|index| index.metadata())
                .collect::<Result<_>>()?,
        })
    }

    fn describe(&self, segment: &NewSegment) -> Result<IndexMetadata> {
        let previous = self.previous()?;
        let is_exposed = self.data.is_exposed.load(Ordering::Relaxed);
        let id = if is_exposed {
            Uuid::new_v4()
        } else {
            segment.id
        };
        for (file, _) in &segment.files {
            let copy = is_exposed.then(|| path_in(id, file));
            self.secure_path(&segment.path_of(file), copy.as_deref())?;
        }

        // Another writer may have rewritten the column in a fragment since it was read.
        let is_unchanged = |read: &&Arc<Fragment>| {
            let now = previous.fragment(read.id());
            now.is_none_or(|now| now.files_of(&segment.column) == read.files_of(&segment.column))
        };
        let covered = segment.fragments.iter().filter(is_unchanged);
        Ok(segment.record(id, covered.map(|fragment| fragment.id())))
    }
}
