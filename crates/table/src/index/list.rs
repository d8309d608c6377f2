//! Describes a snapshot's indices.

use pennon_format::{Index, Result};
use pennon_index::kind_name;
use roaring::RoaringBitmap;

use super::Segment;
use crate::{Job, Snapshot};

/// One index of a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IndexInfo {
    pub name: String,
    pub kind: String,
    pub columns: Vec<String>,
    pub rows_covered: u64,
    /// Live rows that are scanned instead, those of the fresh tier among them.
    pub rows_not_covered: u64,
    /// The size of its files.
    pub bytes: u64,
    /// `used`, or why queries don't use it.
    pub status: String,
}

/// The indices, by name.
pub fn list_indices(snapshot: &Snapshot, job: &Job) -> Result<Vec<IndexInfo>> {
    let names = snapshot.manifest.index_names().into_iter();
    names.map(|name| describe(snapshot, name, job)).collect()
}

fn describe(snapshot: &Snapshot, name: String, job: &Job) -> Result<IndexInfo> {
    let manifest = &snapshot.manifest;
    let mut info = IndexInfo {
        name,
        kind: String::new(),
        columns: Vec::new(),
        rows_covered: 0,
        rows_not_covered: 0,
        bytes: 0,
        status: "used".to_owned(),
    };
    let mut covered = RoaringBitmap::new();
    for (place, index) in manifest.indices.iter().enumerate() {
        if index.name != info.name {
            continue;
        }
        info.kind = kind_name(index);
        info.columns = index
            .fields()
            .iter()
            .filter_map(|&id| manifest.schema.path_of(id))
            .collect();
        info.bytes += index
            .bytes()
            .map_or_else(|| stored_bytes(snapshot, index), Ok)?;
        covered |= manifest.covered_by(index).unwrap_or_default();
        if let Err(error) = Segment::open(manifest, place).and_then(|of| of.try_files(&job.meter)) {
            info.status = format!("not used: {error}");
        } else if index.is_untrained() {
            info.status = "not used: it waits for enough rows to train on".to_owned();
        }
    }
    let fresh_sources = snapshot.fresh_sources().len();
    for (position, source) in snapshot.sources.iter().enumerate() {
        let rows = u64::from(source.live_rows(&job.meter)?);
        let fragment = source.fragment().filter(|_| position >= fresh_sources);
        if fragment.is_some_and(|fragment| covered.contains(fragment.id() as u32)) {
            info.rows_covered += rows;
        } else {
            info.rows_not_covered += rows;
        }
    }
    Ok(info)
}

/// The size of a segment's files, for a manifest that does not record it.
fn stored_bytes(snapshot: &Snapshot, index: &Index) -> Result<u64> {
    let (store, folder) = snapshot.manifest.index_folder(index)?;
    let size = |name: &String| Ok(store.stamp(&format!("{folder}/{name}"), None)?.size);
    store.list(&folder)?.iter().map(size).sum()
}
