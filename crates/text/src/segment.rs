//! One segment of an inverted index that a manifest lists, and the rows of its documents.

use std::sync::{Arc, Weak};

use pennon_format::{CacheKey, Column, Error, Index, IndexKind, Manifest, Result, RowSet};
use pennon_scan::Meter;
use roaring::RoaringBitmap;

use crate::places::{Places, Run};
use crate::{Folder, Partition, Settings};

/// A dataset, and a segment's folder. It keeps what was found for the last version.
#[derive(Hash, PartialEq, Eq)]
struct PlacedKey(String, String);

impl CacheKey for PlacedKey {
    type Value = (Weak<Manifest>, Arc<Placed>);
}

/// A segment's partitions, each with the addresses that its documents have in one version.
pub(crate) struct Placed {
    pub(crate) partitions: Vec<(Arc<Partition>, Arc<Places>)>,
    /// The fragments whose text the segment has.
    pub(crate) covered: RoaringBitmap,
}

pub struct Segment {
    pub(crate) manifest: Arc<Manifest>,
    /// Its place among the manifest's indices.
    place: usize,
    pub column: Arc<Column>,
}

impl Segment {
    /// The manifest's index at some place, if that is an inverted index on a column of text.
    pub fn at(manifest: &Arc<Manifest>, place: usize) -> Option<Self> {
        let record = &manifest.indices[place];
        let column = manifest.column_of(record)?;
        (record.kind() == Some(IndexKind::Inverted) && column.holds_text()).then(|| Self {
            manifest: manifest.clone(),
            place,
            column: column.clone(),
        })
    }

    pub fn all(manifest: &Arc<Manifest>) -> impl Iterator<Item = Self> {
        (0..manifest.indices.len()).filter_map(|place| Self::at(manifest, place))
    }

    pub fn record(&self) -> &Index {
        &self.manifest.indices[self.place]
    }

    pub(crate) fn folder(&self) -> Result<Folder<'_>> {
        let (store, path) = self.manifest.index_folder(self.record())?;
        Ok(Folder {
            store,
            path,
            record: Some(self.record()),
        })
    }

    /// The settings in the segment's files. If those are damaged, the ones in the manifest.
    pub fn settings(&self) -> Result<Settings> {
        match self.folder()?.settings() {
            Err(error) if error.is_permanent() => {
                Ok(Settings::of_details(&self.record().inverted_details()))
            }
            stored => stored,
        }
    }

    /// Fails unless the segment's files open, as far as a search for nothing would read them.
    pub fn try_files(&self, meter: &Meter) -> Result<()> {
        crate::analyzer::Analyzer::new(&self.folder()?.settings()?)?;
        self.placed(meter).map(drop)
    }

    pub(crate) fn placed(&self, meter: &Meter) -> Result<Arc<Placed>> {
        let store = &self.manifest.store;
        let key = || PlacedKey(store.root().to_owned(), self.record().folder.clone());
        let version = Arc::downgrade(&self.manifest);
        if let Some((_, placed)) = store
            .cache()
            .get(key())
            .filter(|(of, _)| of.ptr_eq(&version))
        {
            return Ok(placed);
        }
        let placed = Arc::new(self.place_documents(meter)?);
        let bytes = placed
            .partitions
            .iter()
            .map(|(of, at)| of.bytes() + at.bytes());
        store
            .cache()
            .insert(key(), (version, placed.clone()), bytes.sum());
        Ok(placed)
    }

    fn place_documents(&self, meter: &Meter) -> Result<Placed> {
        let record = self.record();
        let layout = record.layout().ok_or_else(|| {
            Error::unsupported("Pennon does not read this version or form of an inverted index")
        })?;
        let folder = self.folder()?;
        let mut covered = self.manifest.covered_by(record)? - folder.deleted_fragments(meter)?;
        let mut partitions = Vec::new();
        for partition in folder.partitions(meter)? {
            let mut places = partition.ids.clone();
            if !self.manifest.names_addresses(layout) {
                let (documents, ids): (Vec<_>, Vec<_>) = places.ids().unzip();
                let addresses = self.manifest.addresses_of(layout, &ids, &covered)?;
                let found = documents.into_iter().zip(addresses);
                places = Arc::new(Places::new(found.filter_map(|(of, at)| Some((of, at?)))));
            }
            partitions.push((partition, places));
        }

        // Of two documents for one row, nothing says which has its text now.
        let runs = partitions.iter().flat_map(|(_, places)| places.runs());
        let mut runs: Vec<Run> = runs.copied().collect();
        runs.sort_by_key(|run| run.id);
        for pair in runs.windows(2) {
            if pair[1].id - pair[0].id < pair[0].len.into() {
                covered.remove((pair[1].id >> 32) as u32);
            }
        }
        Ok(Placed {
            partitions,
            covered,
        })
    }

    /// The ids of the fragments whose text the segment has. Some of them may be gone.
    pub fn covered(&self, meter: &Meter) -> Result<RoaringBitmap> {
        Ok(self.placed(meter)?.covered.clone())
    }

    /// Whether any document names a row of some fragments. One outside the covered fragments is
    /// stale: its row was updated, or its column rewritten.
    pub fn names_rows_of(&self, fragments: &RoaringBitmap, meter: &Meter) -> Result<bool> {
        let mut ids = RowSet::new();
        for (partition, _) in &self.placed(meter)?.partitions {
            for run in partition.ids.runs() {
                let lows = ids.entry((run.id >> 32) as u32).or_default();
                lows.insert_range(run.row()..=run.row() + (run.len - 1));
            }
        }
        let layout = IndexKind::Inverted.layout();
        Ok(!self.manifest.rows_named(layout, ids, fragments)?.is_empty())
    }
}
