//! Deletes, updates and inserts, once queries have chosen the rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use pennon_format::{NewColumns, Result, Staging};
use pennon_scan::{Sources, Take, in_parallel};

use super::assigned::{Assigned, Entry, Rest, addresses};
use super::transaction::{Outcome, Removed, keys_of, rows_of};
use super::{Change, Destination, Transaction};
use crate::Batches;
use crate::feed::Fit;
use crate::keys::KeyColumns;

/// Fewer rows are quicker to move than a column's file is to keep track of.
const LEAST_ROWS_IN_PLACE: usize = 64;

/// What a statement does to a snapshot's rows.
#[derive(Default)]
pub struct RowChanges<'a> {
    /// The last column has the rows' addresses.
    pub deleted: Option<Batches<'a>>,
    /// Some of the table's columns, in its order, and rows with their new values and then an address.
    pub updated: Option<(Vec<usize>, Batches<'a>)>,
    /// Whole rows.
    pub inserted: Option<Batches<'a>>,
}

impl Transaction<'_> {
    /// Commits the changes as one version. Where they update most of a fragment, it keeps its rows
    /// and gets a new file of those columns. Other updated rows move to new fragments.
    pub fn apply(&self, changes: RowChanges) -> Result<Option<Change>> {
        let manifest = &self.snapshot.manifest;
        let schema = &manifest.schema;
        let staging = &Staging::new(&manifest.store);
        let mut removed = Removed::default();
        for batch in changes.deleted.into_iter().flatten() {
            removed.extend(addresses(&batch?)?.iter().copied());
        }
        let deleted = removed.count();

        let (columns, updates) = changes
            .updated
            .unwrap_or_else(|| (Vec::new(), Box::new(std::iter::empty())));
        let assigned = Assigned::of(schema.select(&columns)?, updates, self.job)?;
        if assigned
            .entries
            .iter()
            .any(|entry| removed.contains(entry.address))
        {
            return Err(Assigned::ambiguous());
        }
        let (rewritten, moved) = self.update_in_place(&assigned, &columns, staging)?;
        removed.extend(moved.iter().map(|entry| entry.address));

        // Updated rows go first, since only a fragment's first rows can keep their stable ids.
        let may_insert = changes.inserted.is_some();
        let mut fit = Fit::whole(&schema.arrow, schema)?;
        let inserts = changes
            .inserted
            .into_iter()
            .flatten()
            .map(move |batch| fit.apply(&batch?));
        let rows = self.moved_rows(&assigned, &columns, &moved).chain(inserts);
        let tally = self.job.tally((!may_insert).then_some(moved.len() as u64));
        let added = Destination::of(staging, manifest).write(Box::new(rows), &tally, self.job)?;
        let inserted = rows_of(&added) - moved.len() as u64;

        // A row that another writer has added might have matched one that is inserted here.
        let has_no_rows = |newer: &Sources| Ok(newer.is_empty());
        let replaced = moved.iter().filter(|_| manifest.has_stable_row_ids());
        let outcome = Outcome {
            staging,
            removed,
            added,
            rewritten,
            replaced: replaced.map(|entry| entry.address).collect(),
            allows: (inserted > 0).then_some(&has_no_rows),
        };
        let sets_key = schema.key.iter().any(|column| columns.contains(column));
        let version = match KeyColumns::of(schema)?.filter(|_| sets_key || inserted > 0) {
            Some(key) => {
                let keys = || keys_of(&key, schema, &outcome.added, self.job);
                key.check_unique(&keys, rows_of(&outcome.added), self.job)?;
                self.commit_new_keys(&key, outcome)?
            }
            None => self.commit(outcome)?,
        };
        Ok(version.map(|version| Change {
            version,
            inserted,
            updated: assigned.entries.len() as u64,
            deleted,
            ..Change::default()
        }))
    }

    /// Writes the columns of the fragments that are mostly updated. Also gives the other entries.
    fn update_in_place(
        &self,
        assigned: &Assigned,
        columns: &[usize],
        staging: &Staging,
    ) -> Result<(Vec<NewColumns>, Vec<Entry>)> {
        let manifest = &self.snapshot.manifest;
        let schema = &manifest.schema;
        // A dictionary may outgrow one file.
        let fields = assigned.columns.arrow.flattened_fields();
        let may_stay = columns.len() < schema.columns.len()
            && !schema.key.iter().any(|column| columns.contains(column))
            && !fields
                .iter()
                .any(|field| matches!(field.data_type(), DataType::Dictionary(..)));
        let fresh = self.snapshot.fresh_sources().len();
        let (mut staying, mut moved) = (Vec::new(), Vec::new());
        for source in 0..self.snapshot.sources.len() {
            let entries = assigned.of_source(source);
            match source
                .checked_sub(fresh)
                .map(|place| &manifest.fragments[place])
            {
                Some(fragment)
                    if may_stay
                        && entries.len() >= LEAST_ROWS_IN_PLACE
                        && 2 * entries.len() > fragment.live_rows()? as usize =>
                {
                    staying.push((fragment, entries))
                }
                _ => moved.extend(entries),
            }
        }
        let written = in_parallel(self.job.threads, staying.len(), |index| {
            let (fragment, entries) = staying[index];
            assigned.write((manifest, fragment), entries, Rest::Old, staging, self.job)
        })?;
        Ok((written, moved))
    }

    /// Whole rows, with their old values in the other columns.
    fn moved_rows<'a>(
        &'a self,
        assigned: &'a Assigned,
        columns: &'a [usize],
        moved: &'a [Entry],
    ) -> Batches<'a> {
        let schema = self.snapshot.schema();
        let is_other = |column: &usize| columns.binary_search(column).is_err();
        let others = (0..schema.columns.len()).filter(is_other).collect();
        let others = Arc::new(self.snapshot.scan(others));
        let whole = move |kept: RecordBatch, entries: &[Entry]| {
            let choices: Vec<_> = entries.iter().copied().map(Ok).collect();
            let mut new = assigned.gather(&choices, None)?.into_iter();
            let mut kept = kept.into_parts().1.into_iter();
            let values = |column| {
                if is_other(&column) {
                    kept.next()
                } else {
                    new.next()
                }
            };
            let values = (0..schema.columns.len()).filter_map(values).collect();
            Ok(RecordBatch::try_new(schema.arrow.clone(), values)?)
        };
        Box::new(moved.chunks(assigned.step).flat_map(move |mut entries| {
            let addresses = entries.iter().map(|entry| entry.address).collect();
            Take::new(&others, addresses, &self.job.meter).map(move |kept| {
                let kept = kept?;
                let own;
                (own, entries) = entries.split_at(kept.num_rows());
                whole(kept, own)
            })
        }))
    }
}
