//! The indices that a manifest lists, and the rows that their entries name.

mod file;
mod inverted;
mod moves;
mod rows;
mod vector;

use std::sync::Arc;

use lance_table::format::{IndexMetadata, pb};
use roaring::RoaringBitmap;

pub use file::{IndexFile, IndexFileWriter};
pub use inverted::InvertedDetails;
pub(crate) use moves::Moves;
pub use rows::{RowIds, RowSet};
pub use vector::VectorDetails;

use crate::error::parse;
use crate::{Column, Fragment, Manifest, Result, Store, flags};

/// One segment of an index, or one of Lance's own records that is stored as one. The segments that
/// share a name cover different fragments.
pub struct Index {
    pub name: String,
    /// The folder under `_indices`.
    pub folder: String,
    /// The ids of the fragments that the segment covered when the manifest was written, if
    /// recorded. [`Manifest::covered_by`] also follows later compactions.
    pub(crate) fragments: Option<RoaringBitmap>,
    pub(crate) stored: pb::IndexMetadata,
}

/// The kinds of index that Pennon reads and writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexKind {
    BTree,
    Bitmap,
    LabelList,
    Inverted,
    /// Other kinds of vector index have the same message, and no layout.
    IvfRq,
}

/// How the entries of a segment are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexLayout {
    pub kind: IndexKind,
    pub version: i32,
}

impl IndexKind {
    pub const ALL: [Self; 5] = [
        Self::BTree,
        Self::Bitmap,
        Self::LabelList,
        Self::Inverted,
        Self::IvfRq,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::BTree => "btree",
            Self::Bitmap => "bitmap",
            Self::LabelList => "label_list",
            Self::Inverted => "inverted",
            Self::IvfRq => "ivf_rq",
        }
    }

    /// The name of the protobuf message by which a manifest tells the kind.
    pub(crate) fn message(self) -> &'static str {
        match self {
            Self::BTree => "BTreeIndexDetails",
            Self::Bitmap => "BitmapIndexDetails",
            Self::LabelList => "LabelListIndexDetails",
            Self::Inverted => "InvertedIndexDetails",
            Self::IvfRq => "VectorIndexDetails",
        }
    }

    /// The layout that Pennon writes, which holds row ids and which every Lance release since 14
    /// reads. The version after it holds addresses, if the kind is a scalar one.
    pub fn layout(self) -> IndexLayout {
        let version = match self {
            Self::BTree | Self::Bitmap => 0,
            Self::LabelList => 1,
            Self::Inverted | Self::IvfRq => 2,
        };
        IndexLayout {
            kind: self,
            version,
        }
    }

    pub fn is_scalar(self) -> bool {
        matches!(self, Self::BTree | Self::Bitmap | Self::LabelList)
    }
}

impl IndexLayout {
    /// The layout of a new segment that is to stand beside one of this layout.
    pub fn beside(self) -> Self {
        Self {
            version: self.version.max(self.kind.layout().version),
            ..self
        }
    }

    /// Whether entries name rows by their stable ids, rather than by their addresses.
    pub fn holds_stable_ids(self, manifest: &Manifest) -> bool {
        let holds_addresses = self.kind.is_scalar() && self.version > self.kind.layout().version;
        manifest.has_stable_row_ids() && !holds_addresses
    }
}

impl Index {
    pub(crate) fn of(stored: pb::IndexMetadata) -> Result<Self> {
        let uuid =
            parse(|| uuid::Uuid::from_slice(stored.uuid.as_ref().map_or(&[], |id| &id.uuid)))?;
        let bitmap = Some(&stored.fragment_bitmap[..]).filter(|bitmap| !bitmap.is_empty());
        let fragments = bitmap
            .map(|bitmap| parse(|| RoaringBitmap::deserialize_from(bitmap)))
            .transpose()?;
        Ok(Self {
            name: stored.name.clone(),
            folder: uuid.to_string(),
            fragments,
            stored,
        })
    }

    /// Whether this is a record of Lance's own rather than an index on columns.
    pub fn is_system(&self) -> bool {
        self.name.starts_with("__lance_")
    }

    /// The ids of the indexed fields.
    pub fn fields(&self) -> &[i32] {
        &self.stored.fields
    }

    /// The name of the protobuf message that tells the segment's kind. Empty if none is recorded.
    pub fn message(&self) -> &str {
        let details = self.stored.index_details.as_ref();
        let url = details.map_or("", |details| &details.type_url);
        url.rsplit(['.', '/']).next().unwrap_or(url)
    }

    pub fn version(&self) -> i32 {
        self.stored.index_version.unwrap_or(0)
    }

    /// `None` for any other kind of index.
    pub fn kind(&self) -> Option<IndexKind> {
        let is_it = |kind: &IndexKind| kind.message().eq_ignore_ascii_case(self.message());
        IndexKind::ALL.into_iter().find(is_it)
    }

    /// `None` unless Pennon can read the segment, and write others like it.
    pub fn layout(&self) -> Option<IndexLayout> {
        let kind = self.kind()?;
        let version = self.version();
        let is_known = match kind {
            IndexKind::Inverted => {
                (1..=3).contains(&version) && self.inverted_details().is_writable()
            }
            IndexKind::IvfRq => version == 2 && self.vector_details()?.is_writable(),
            _ => (0..=kind.layout().version + 1).contains(&version),
        };
        let is_plain = self.fields().len() == 1 && self.fragments.is_some();
        (is_known && is_plain).then_some(IndexLayout { kind, version })
    }

    /// The size of one of the segment's files, if the manifest records it.
    pub fn file_size(&self, name: &str) -> Option<u64> {
        let mut files = self.stored.files.iter();
        files
            .find(|file| file.path == name)
            .map(|file| file.size_bytes)
    }

    /// The size of all the segment's files, if the manifest records them.
    pub fn bytes(&self) -> Option<u64> {
        let sizes = self.stored.files.iter().map(|file| file.size_bytes);
        sizes.reduce(u64::saturating_add)
    }

    pub(crate) fn metadata(&self) -> Result<IndexMetadata> {
        parse(|| IndexMetadata::try_from(self.stored.clone()))
    }

    fn lists(&self, fragment: &Fragment) -> bool {
        let ids = self.fragments.as_ref();
        ids.is_none_or(|ids| ids.contains(fragment.id() as u32))
    }
}

impl Manifest {
    /// The segments of the indices on columns.
    pub fn segments(&self) -> impl Iterator<Item = &Index> {
        self.indices.iter().filter(|index| !index.is_system())
    }

    /// The segments that Pennon can't make anew for rows that have moved.
    fn foreign_segments(&self) -> impl Iterator<Item = &Index> {
        let is_ours = |index: &Index| match index.layout().map(|layout| layout.kind) {
            Some(IndexKind::Inverted) => self.column_of(index).is_some_and(|of| of.holds_text()),
            kind => kind.is_some(),
        };
        self.segments().filter(move |index| !is_ours(index))
    }

    /// The column or the struct's field that an index is on, if it is on one.
    pub fn column_of(&self, index: &Index) -> Option<&Arc<Column>> {
        let &[id] = index.fields() else {
            return None;
        };
        Some(self.schema.column(self.schema.position_of_id(id)?))
    }

    /// The sorted names of the indices on columns. An index with several segments is named once.
    pub fn index_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.segments().map(|index| index.name.clone()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The store that holds an index's files, and their folder in it. For a clone or a branch, the
    /// store may be another dataset's.
    pub fn index_folder(&self, index: &Index) -> Result<(Store, String)> {
        let (store, is_dataset) = self.bases.store(index.stored.base_id)?;
        Ok((
            store,
            [if is_dataset { "_indices/" } else { "" }, &index.folder].concat(),
        ))
    }

    /// The ids of the fragments that a segment covers. Some of them may be gone.
    pub fn covered_by(&self, index: &Index) -> Result<RoaringBitmap> {
        let mut fragments = index.fragments.clone().unwrap_or_default();
        if let Some(moves) = self.moves()? {
            moves.follow_fragments(&mut fragments)?;
        }
        Ok(fragments)
    }

    /// Whether any index lists the fragment.
    pub fn is_indexed(&self, fragment: &Fragment) -> bool {
        self.segments().any(|index| index.lists(fragment))
    }

    /// For each segment that Pennon can't write, whether it covers the fragment.
    pub fn foreign_coverage(&self, fragment: &Fragment) -> Vec<bool> {
        let segments = self.foreign_segments();
        segments.map(|index| index.lists(fragment)).collect()
    }

    /// Whether the indices that Pennon can't write stay valid if the fragment's rows are rewritten
    /// elsewhere.
    pub fn can_move(&self, fragment: &Fragment) -> bool {
        let coverage = self.foreign_coverage(fragment);
        if self.record_of_moves().is_some() {
            return coverage.is_empty();
        }
        !coverage.contains(&true) || self.foreign_indices_follow_rows()
    }

    /// Whether each of those holds stable row ids, and so stays valid when rows move to another
    /// fragment.
    fn foreign_indices_follow_rows(&self) -> bool {
        let holds_ids =
            |index: &Index| index.metadata().is_ok_and(|of| !of.results_are_row_addrs());
        let is_marked = self.lance.writer_feature_flags & flags::POSITIONAL_INDICES != 0;
        self.has_stable_row_ids() && !is_marked && self.foreign_segments().all(holds_ids)
    }
}
