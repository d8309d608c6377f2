//! Finds the segment that covers a column of a fragment, among a version's indices or a
//! generation's.

use std::sync::{Arc, OnceLock};

use pennon_format::mem_wal::Generation;
use pennon_format::{Column, Fragment, Index, IndexKind, Manifest, Result, RowSet, if_found};
use pennon_scan::index::{self, Budget, Indices};
use pennon_scan::{Meter, Test};
use roaring::RoaringBitmap;

use crate::files::Files;
use crate::{Segment, btree, key_order};

/// Lance's other kinds of index, by the names of their messages. None of them answers the tests
/// that Pennon asks of an index, so passing one over is not worth a warning.
const OTHER_KINDS: [(&str, &str); 8] = [
    ("BloomFilterIndexDetails", "bloomfilter"),
    ("FMIndexDetails", "fm"),
    ("InvertedIndexDetails", "inverted"),
    ("JsonIndexDetails", "json"),
    ("NGramIndexDetails", "ngram"),
    ("RTreeIndexDetails", "rtree"),
    ("VectorIndexDetails", "vector"),
    ("ZoneMapIndexDetails", "zonemap"),
];

fn other_kind(index: &Index) -> Option<&'static str> {
    let mut kinds = OTHER_KINDS.into_iter();
    let (_, name) = kinds.find(|(message, _)| message.eq_ignore_ascii_case(index.message()))?;
    Some(name)
}

/// What users call the kind of an index.
pub fn kind_name(index: &Index) -> String {
    if let Some(details) = index.vector_details() {
        return details.kind_name();
    }
    let known = other_kind(index).or(index.kind().map(IndexKind::name));
    let recorded = Some(index.message()).filter(|message| !message.is_empty());
    known.or(recorded).unwrap_or("unknown").to_owned()
}

/// The indices of one version of a dataset.
pub struct Catalog {
    manifest: Arc<Manifest>,
    /// Each of the manifest's indices, once it has been opened.
    segments: Vec<OnceLock<Arc<Segment>>>,
}

impl Catalog {
    /// `None` if the version has no index.
    pub fn of(manifest: &Arc<Manifest>) -> Option<Arc<dyn Indices>> {
        manifest.segments().next()?;
        Some(Arc::new(Self {
            manifest: manifest.clone(),
            segments: vec![OnceLock::new(); manifest.indices.len()],
        }))
    }

    fn segment(&self, place: usize) -> Result<&Arc<Segment>> {
        if let Some(known) = self.segments[place].get() {
            return Ok(known);
        }
        let segment = Segment::open(&self.manifest, place)?;
        Ok(self.segments[place].get_or_init(|| Arc::new(segment)))
    }
}

impl Indices for Catalog {
    fn covering(
        &self,
        fragment: &Fragment,
        column: &Column,
        meter: &Meter,
    ) -> Option<Arc<dyn index::Segment>> {
        for (place, record) in self.manifest.indices.iter().enumerate() {
            let is_on_column = record.fields().first() == Some(&column.id()) && !record.is_system();
            if !is_on_column || other_kind(record).is_some() {
                continue;
            }
            match self.segment(place) {
                Ok(segment) if segment.covers(fragment) => return Some(segment.clone()),
                Ok(_) => {}
                Err(error) => meter.warn(&format!("index {} is not used: {error}", record.name)),
            }
        }
        None
    }
}

/// The B-tree of a generation's keys.
#[derive(Clone)]
pub struct KeyIndex {
    fragment: Arc<Fragment>,
    key: Arc<Column>,
}

impl KeyIndex {
    /// `None` unless the key is one column, and the generation's rows are one fragment.
    pub fn of(generation: &Generation, table: &Manifest) -> Option<Arc<dyn Indices>> {
        let ([fragment], &[key]) = (&generation.fragments[..], &table.schema.key[..]) else {
            return None;
        };
        let index = Arc::new(Self {
            fragment: fragment.clone(),
            key: table.schema.columns[key].clone(),
        });
        Some(index)
    }
}

impl Indices for KeyIndex {
    fn covering(
        &self,
        _: &Fragment,
        column: &Column,
        _: &Meter,
    ) -> Option<Arc<dyn index::Segment>> {
        (column.id() == self.key.id()).then(|| Arc::new(self.clone()) as _)
    }
}

impl index::Segment for KeyIndex {
    fn name(&self) -> &str {
        Generation::KEY_INDEX
    }

    fn search(&self, test: &Test, budget: Budget, meter: &Meter) -> Result<Option<RowSet>> {
        let Some((key_type, order)) = key_order(IndexKind::BTree, &self.key) else {
            return Ok(None);
        };
        let files = Files {
            store: self.fragment.store().clone(),
            folder: Generation::KEY_INDEX.to_owned(),
            record: None,
            key_type,
            order,
            meter,
        };
        // Not every generation has the index, and only one of all its rows is known to number them
        // as they are stored.
        let opened = if_found(btree::open(&files))?;
        if opened.is_none_or(|(entries, _)| entries.rows() != self.fragment.rows()) {
            return Ok(None);
        }
        let in_fragment = |mut positions: RowSet| {
            let rows = positions.remove(&0).unwrap_or_default();
            RowSet::from([(self.fragment.id() as u32, rows)])
        };
        Ok(btree::search(&files, test, budget)?.map(in_fragment))
    }

    fn unlisted(&self, _: &Fragment) -> Result<Option<Arc<RoaringBitmap>>> {
        Ok(None)
    }
}
