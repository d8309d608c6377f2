//! One segment of an index that a manifest lists, and the rows that it has for a test.

use std::sync::Arc;

use pennon_format::{
    Column, Error, Fragment, Index, IndexKind, IndexLayout, Manifest, Result, RowSet,
};
use pennon_scan::index::Budget;
use pennon_scan::{Key, Meter, Test};
use roaring::RoaringBitmap;

use crate::files::Files;
use crate::{bitmap, btree, key_order, kind_name, row_set};

/// A segment that Pennon can read.
pub struct Segment {
    pub(crate) manifest: Arc<Manifest>,
    /// Its place among the manifest's indices.
    place: usize,
    pub layout: IndexLayout,
    pub column: Arc<Column>,
    /// The ids of the fragments that it covers. Some of them may be gone.
    pub(crate) covered: RoaringBitmap,
}

impl Segment {
    /// Opens the manifest's index at some place, without reading its files. The error says why it
    /// can't be used.
    pub fn open(manifest: &Arc<Manifest>, place: usize) -> Result<Self> {
        let record = &manifest.indices[place];
        let layout = record.layout().ok_or_else(|| {
            Error::unsupported(match record.kind() {
                Some(kind) => format!(
                    "Pennon does not read version {} of {}",
                    record.version(),
                    kind.name()
                ),
                None => format!("Pennon does not read indices of kind {}", kind_name(record)),
            })
        })?;
        let column = manifest
            .column_of(record)
            .filter(|column| key_order(layout.kind, column).is_some())
            .ok_or_else(|| Error::unsupported("Pennon does not index columns of this type"))?;
        Ok(Self {
            manifest: manifest.clone(),
            place,
            layout,
            column: column.clone(),
            covered: manifest.covered_by(record)?,
        })
    }

    pub fn record(&self) -> &Index {
        &self.manifest.indices[self.place]
    }

    /// The manifest's fragments that the segment covers.
    pub fn fragments(&self) -> Vec<Arc<Fragment>> {
        let is_covered = |fragment: &&Arc<Fragment>| self.covered.contains(fragment.id() as u32);
        self.manifest
            .fragments
            .iter()
            .filter(is_covered)
            .cloned()
            .collect()
    }

    /// Whether the segment has the values of a fragment, which may be of another version.
    pub(crate) fn covers(&self, fragment: &Fragment) -> bool {
        let has_same_files = |own: &Arc<Fragment>| {
            std::ptr::eq(&**own, fragment)
                || own.files_of(&self.column) == fragment.files_of(&self.column)
        };
        self.covered.contains(fragment.id() as u32)
            && self
                .manifest
                .fragment(fragment.id())
                .is_some_and(has_same_files)
    }

    pub(crate) fn files<'a>(&'a self, meter: &'a Meter) -> Result<Files<'a>> {
        let (store, folder) = self.manifest.index_folder(self.record())?;
        let (key_type, order) = key_order(self.layout.kind, &self.column)
            .ok_or_else(|| Error::internal("an index does not fit its column"))?;
        Ok(Files {
            store,
            folder,
            record: Some(self.record()),
            key_type,
            order,
            meter,
        })
    }

    /// Fails unless the segment's files open, as far as a search for nothing would read them.
    pub fn try_files(&self, meter: &Meter) -> Result<()> {
        let files = self.files(meter)?;
        match self.layout.kind {
            IndexKind::BTree => btree::open(&files).map(drop),
            _ => bitmap::open(&files).map(drop),
        }
    }

    /// Calls `visit` with each key, and the ids of some of its rows. A key may come several times.
    pub(crate) fn for_each_key(
        &self,
        meter: &Meter,
        mut visit: impl FnMut(&Option<Key>, &mut dyn Iterator<Item = u64>) -> Result<()>,
    ) -> Result<()> {
        let files = self.files(meter)?;
        if self.layout.kind == IndexKind::BTree {
            return btree::for_each(&files, true, |keys, ids| {
                let mut entries = keys.iter().zip(ids);
                entries.try_for_each(|(key, &id)| visit(key, &mut std::iter::once(id)))
            });
        }
        bitmap::for_each(&files, |key, rows| {
            let whole = |(high, lows): (u32, RoaringBitmap)| {
                lows.into_iter()
                    .map(move |low| u64::from(high) << 32 | u64::from(low))
            };
            visit(&key, &mut rows.into_iter().flat_map(whole))
        })
    }

    /// Whether any entry names a row of some fragments. One outside the covered fragments is stale:
    /// its row was updated, or its column rewritten.
    pub fn names_rows_of(&self, fragments: &RoaringBitmap, meter: &Meter) -> Result<bool> {
        let files = self.files(meter)?;
        let mut entries = RowSet::new();
        if self.layout.kind == IndexKind::BTree {
            btree::for_each(&files, false, |_, ids| {
                ids.iter().for_each(|&id| row_set::insert(&mut entries, id));
                Ok(())
            })?;
        } else {
            bitmap::for_each(&files, |_, rows| {
                rows.into_iter()
                    .for_each(|(high, lows)| *entries.entry(high).or_default() |= lows);
                Ok(())
            })?;
        }
        Ok(!self
            .manifest
            .rows_named(self.layout, entries, fragments)?
            .is_empty())
    }
}

impl pennon_scan::index::Segment for Segment {
    fn name(&self) -> &str {
        &self.record().name
    }

    fn search(&self, test: &Test, budget: Budget, meter: &Meter) -> Result<Option<RowSet>> {
        let files = self.files(meter)?;
        let entries = match self.layout.kind {
            IndexKind::BTree => btree::search(&files, test, budget)?,
            _ => bitmap::search(&files, test, budget)?,
        };
        let rows = |entries| {
            self.manifest
                .rows_named(self.layout, entries, &self.covered)
        };
        entries.map(rows).transpose()
    }

    fn unlisted(&self, fragment: &Fragment) -> Result<Option<Arc<RoaringBitmap>>> {
        match self.manifest.fragment(fragment.id()) {
            Some(own) if own.deletion_path() != fragment.deletion_path() => own.deleted(),
            _ => Ok(None),
        }
    }
}
