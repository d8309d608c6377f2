//! Keeps a stream of small statements from costing more and more.
//!
//! Each statement leaves a tiny fragment, and every later manifest lists them all. So once many
//! have piled up at the table's end, the next statement rewrites them as one, in its own version.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::UInt64Type;
use pennon_format::{Edit, Fragment, Manifest, NewFragment, Result, Staging, ZONE_ROWS};
use pennon_scan::{Scan, Worker, locate};
use roaring::RoaringBitmap;

use super::Destination;
use crate::Job;
use crate::snapshot::sources_of;

/// How many tiny fragments must pile up before they are rewritten.
const FEWEST_FRAGMENTS: usize = 256;
/// With `TINY_ROWS` and `TINY_BYTES`, this bounds the work that one statement takes on.
const MOST_FRAGMENTS: usize = 2 * FEWEST_FRAGMENTS;
const TINY_ROWS: u32 = ZONE_ROWS as u32;
const TINY_BYTES: u64 = 256 << 10;

/// The tiny fragments at the end of a table, whose rows can move without anything else noticing.
pub(super) struct TinyFragments<'a> {
    manifest: &'a Manifest,
    fragments: &'a [Arc<Fragment>],
}

impl<'a> TinyFragments<'a> {
    /// `None` if there are too few, or if the table has stable row ids, with which Lance would
    /// record the moved rows as updated.
    pub(super) fn of(manifest: &'a Manifest) -> Option<Self> {
        if manifest.has_stable_row_ids() || !manifest.is_ours() {
            return None;
        }
        let can_move = |fragment: &&Arc<Fragment>| {
            is_tiny(fragment) && !manifest.is_indexed(fragment) && manifest.can_move(fragment)
        };
        let count = manifest
            .fragments
            .iter()
            .rev()
            .take(MOST_FRAGMENTS)
            .take_while(can_move)
            .count();
        let fragments = &manifest.fragments[manifest.fragments.len() - count..];
        // More rows than this in tiny fragments suggest a deliberate layout, which is left alone.
        let rows: u32 = fragments.iter().map(|fragment| fragment.rows()).sum();
        (count >= FEWEST_FRAGMENTS && rows <= 16 * TINY_ROWS).then_some(Self {
            manifest,
            fragments,
        })
    }

    /// The edit that makes a statement's change, and also replaces the fragments.
    pub(super) fn absorb(
        &self,
        mut deleted: BTreeMap<u64, RoaringBitmap>,
        added: Vec<NewFragment>,
        staging: &Staging,
        job: &Job,
    ) -> Result<Edit> {
        let schema = &self.manifest.schema;
        let address_column = schema.columns.len();
        let scan = Scan::new(
            schema,
            &sources_of(self.fragments),
            (0..=address_column).collect(),
        );
        let is_kept = |&address: &u64| {
            let (source, row) = locate(address);
            !deleted
                .get(&self.fragments[source].id())
                .is_some_and(|rows| rows.contains(row))
        };
        let kept_rows = |batch: Result<RecordBatch>| {
            let mut batch = batch?;
            let addresses = batch.remove_column(address_column);
            let kept: Vec<_> = addresses
                .as_primitive::<UInt64Type>()
                .values()
                .iter()
                .map(is_kept)
                .collect();
            Ok(filter_record_batch(&batch, &BooleanArray::from(kept))?)
        };
        // The statement's progress is about its own rows.
        let mut job = job.clone();
        job.on_progress = None;
        let batches = Box::new(Worker::new(&job.queue(scan)?).map(kept_rows));
        let mut rewritten =
            Destination::of(staging, self.manifest).write(batches, &job.tally(None), &job)?;
        rewritten.extend(added);

        for fragment in self.fragments {
            let mut live = RoaringBitmap::from_iter(0..fragment.rows());
            live -= &*fragment.deleted()?.unwrap_or_default();
            deleted.insert(fragment.id(), live);
        }
        Ok(Edit::Update {
            deleted,
            added: rewritten,
            rewritten: Vec::new(),
            folded: Vec::new(),
        })
    }
}

fn is_tiny(fragment: &Fragment) -> bool {
    let bytes: Option<u64> = fragment.files().map(|file| file.size()).sum();
    fragment.rows() < TINY_ROWS && bytes.is_some_and(|bytes| bytes < TINY_BYTES)
}
