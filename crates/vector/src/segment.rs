//! One segment of a vector index that a manifest lists.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use pennon_distance::Metric;
use pennon_format::{Column, Error, Index, IndexFile, IndexKind, Manifest, Result, VectorDetails};
use pennon_scan::index::Work;
use pennon_scan::{Addresses, Meter, Plan, Queue, Scan, address};
use roaring::RoaringBitmap;

use crate::files::{CENTROIDS_FILE, CODES_FILE, read_centroids};
use crate::vectors::{for_each_vector, push_prepared};
use crate::{Codes, dimension_of};

pub struct Segment {
    pub(crate) manifest: Arc<Manifest>,
    /// Its place among the manifest's indices.
    place: usize,
    pub column: Arc<Column>,
    pub(crate) details: VectorDetails,
    pub metric: Metric,
    dimension: usize,
}

impl Segment {
    /// The manifest's index at some place, if that is a vector index on a column of floats.
    pub fn at(manifest: &Arc<Manifest>, place: usize) -> Option<Self> {
        let record = &manifest.indices[place];
        let details = record.vector_details()?;
        let column = manifest.column_of(record)?;
        Some(Self {
            manifest: manifest.clone(),
            place,
            column: column.clone(),
            metric: *Metric::ALL.get(usize::try_from(details.metric).ok()?)?,
            details,
            dimension: dimension_of(column)?,
        })
    }

    pub fn all(manifest: &Arc<Manifest>) -> impl Iterator<Item = Self> {
        (0..manifest.indices.len()).filter_map(|place| Self::at(manifest, place))
    }

    pub fn record(&self) -> &Index {
        &self.manifest.indices[self.place]
    }

    /// `None` for an index that waits for enough rows to train on.
    pub fn codes(&self) -> Result<Option<Arc<Codes>>> {
        let record = self.record();
        if record.is_untrained() {
            return Ok(None);
        }
        if !(1..=2).contains(&record.version()) {
            return Err(Error::unsupported(
                "Pennon does not read this version of a vector index",
            ));
        }
        let (store, folder) = self.manifest.index_folder(record)?;
        let path = |name| format!("{folder}/{name}");
        let file = IndexFile::open(
            &store,
            &path(CENTROIDS_FILE),
            record.file_size(CENTROIDS_FILE),
        )?;
        let centroids = read_centroids(&store, &file, self.metric, self.dimension)?;
        Codes::open(
            &store,
            &path(CODES_FILE),
            record.file_size(CODES_FILE),
            &centroids,
        )
        .map(Some)
    }

    /// Calls `visit` with the address of each row that has a code, within some fragments.
    fn for_each_row(
        &self,
        fragments: &RoaringBitmap,
        meter: &Meter,
        mut visit: impl FnMut(u64),
    ) -> Result<()> {
        let Some(codes) = self.codes()? else {
            return Ok(());
        };
        for partition in (0..codes.centroids.count()).filter(|&of| codes.rows_in(of) > 0) {
            let ids = &codes.read(partition, meter)?.ids;
            let found = self
                .manifest
                .addresses_of(IndexKind::IvfRq.layout(), ids, fragments)?;
            let found = found.into_iter().flatten();
            found
                .filter(|at| fragments.contains((at >> 32) as u32))
                .for_each(&mut visit);
        }
        Ok(())
    }

    /// Whether any code is of a row of some fragments. One outside the covered fragments is stale:
    /// its row was updated, or its column rewritten.
    pub fn names_rows_of(&self, fragments: &RoaringBitmap, meter: &Meter) -> Result<bool> {
        let mut has_any = false;
        self.for_each_row(fragments, meter, |_| has_any = true)?;
        Ok(has_any)
    }

    /// Reads the whole segment and its column, and fails unless each vector has a code.
    pub fn check(&self, work: Work) -> Result<()> {
        let manifest = &self.manifest;
        let covered = manifest.covered_by(self.record())?;
        let mut fragments = manifest.fragments.clone();
        fragments.retain(|fragment| covered.contains(fragment.id() as u32));
        let sources: foldhash::HashMap<_, _> =
            fragments.iter().map(|of| of.id()).zip(0..).collect();
        let mut listed = Addresses::default();
        self.for_each_row(&covered, work.meter, |at| {
            listed.extend(
                sources
                    .get(&(at >> 32))
                    .map(|&source| address(source, at as u32)),
            )
        })?;

        let scan = Scan::of_column(&manifest.schema, &self.column, &fragments)?;
        let plan = Plan::new(scan, work.threads, work.meter)?;
        Queue::new(Arc::new(plan), work.meter).for_each(|batch| {
            let addresses = batch.column(1).as_primitive::<UInt64Type>();
            let mut lacks_row = false;
            for_each_vector(batch.column(0), self.dimension, |row, float, vector| {
                lacks_row |= !listed.contains(addresses.value(row))
                    && push_prepared(&mut Vec::new(), float, vector, self.metric);
            })?;
            if lacks_row {
                let (store, folder) = manifest.index_folder(self.record())?;
                let error = Error::damaged("it does not list all the rows that it covers");
                return Err(error.in_file(&store.locate(&folder)));
            }
            Ok(())
        })
    }
}
