//! Checks that a segment lists every row that it covers, under the row's own key.
//!
//! Both sides are read in their own order. Each entry marks its row with a signature of its key,
//! and each row must then bear the signature of its value.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use foldhash::quality::FixedState;
use pennon_format::{Error, Fragment, IndexKind, Result, RowSet};
use pennon_scan::index::Work;
use pennon_scan::{Key, locate};
use roaring::RoaringBitmap;

use crate::build::{for_each_list, scan_of};
use crate::{Segment, btree, row_set};

/// A signature is one of this many bits.
const SIGNATURE_BITS: usize = 64;

fn signature(key: &Option<Key>) -> usize {
    FixedState::default().hash_one(key) as usize % SIGNATURE_BITS
}

impl Segment {
    /// Reads the whole segment and its column, and fails if they disagree. A wrong entry is missed
    /// about once in 64 times.
    pub fn check(&self, work: Work) -> Result<()> {
        let files = self.files(work.meter)?;
        if self.layout.kind == IndexKind::BTree {
            btree::check_bounds(&files)?;
        }
        let mut by_signature = vec![RowSet::new(); SIGNATURE_BITS];
        self.for_each_key(work.meter, |key, ids| {
            let rows = &mut by_signature[signature(key)];
            ids.for_each(|id| row_set::insert(rows, id));
            Ok(())
        })?;
        let rows = |entries| {
            self.manifest
                .rows_named(self.layout, entries, &self.covered)
        };
        let listed = by_signature
            .into_iter()
            .map(rows)
            .collect::<Result<Vec<_>>>()?;

        let fragments: Vec<Arc<Fragment>> = self.fragments();
        let require = |key: &Option<Key>, address: u64| {
            let (source, row) = locate(address);
            let fragment = fragments[source].id();
            let rows = listed[signature(key)].get(&(fragment as u32));
            if rows.is_some_and(|rows: &RoaringBitmap| rows.contains(row)) {
                return Ok(());
            }
            let error = Error::damaged(format!(
                "it does not list all the rows of fragment {fragment}"
            ));
            Err(error.in_file(&files.store.locate(&files.folder)))
        };
        scan_of(&self.manifest, &self.column, &fragments, work)?.for_each(|batch| {
            let values = batch.column(0);
            let addresses = batch.column(1).as_primitive::<UInt64Type>().values();
            if self.layout.kind != IndexKind::LabelList {
                let keys = files.order.keys(values)?;
                return keys
                    .iter()
                    .zip(addresses)
                    .try_for_each(|(key, &at)| require(key, at));
            }
            for_each_list(values, files.key_type, |row, items| {
                let labels = files.order.keys(&items)?;
                let mut labels = labels.iter().filter(|label| label.is_some());
                labels.try_for_each(|label| require(label, addresses[row]))
            })
        })
    }
}
