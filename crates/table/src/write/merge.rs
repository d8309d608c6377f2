//! Updates, deletes and inserts by key, in one version.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use pennon_format::{Error, ErrorKind, Manifest, Result, Staging, Store, TableSchema};
use pennon_scan::{Sources, Take};

use super::transaction::{Outcome, Removed, keys_of, rows_of};
use super::{Change, Destination, Transaction, transact};
use crate::feed::{Fit, Held};
use crate::keys::{KeyColumns, Match, find_key};
use crate::{Batches, Feed, Job, Snapshot};

/// What a merge does with a row of the table whose key is in the source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenMatched {
    /// Take the source's values, and keep the row's own in the columns that the source lacks.
    #[default]
    Update,
    Delete,
    Ignore,
}

/// What a merge does with a row of the source whose key is not in the table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenNotMatched {
    /// Add it, with NULL in the columns that the source lacks.
    #[default]
    Insert,
    Ignore,
}

/// How to merge rows. By default, an upsert on the table's key.
#[derive(Clone, Debug, Default)]
pub struct MergeOptions {
    on: Option<Vec<String>>,
    matched: WhenMatched,
    not_matched: WhenNotMatched,
}

impl MergeOptions {
    /// The columns to match rows on.
    pub fn on(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            on: Some(columns.into_iter().map(Into::into).collect()),
            ..self
        }
    }

    /// What to do with a row of the table whose key is in the source.
    pub fn when_matched(self, matched: WhenMatched) -> Self {
        Self { matched, ..self }
    }

    /// What to do with a row of the source whose key is not in the table.
    pub fn when_not_matched(self, not_matched: WhenNotMatched) -> Self {
        Self {
            not_matched,
            ..self
        }
    }
}

struct Merge<'a> {
    options: &'a MergeOptions,
    schema: Arc<TableSchema>,
    on: KeyColumns,
    /// The table's columns that the source has, in the table's order.
    given: Vec<usize>,
    /// The positions in `given` of the columns to match on.
    on_given: Vec<usize>,
    source: Held,
}

pub fn merge(store: &Store, feed: Feed, options: &MergeOptions, job: &Job) -> Result<Change> {
    let _span = tracing::info_span!("merge", dataset = store.root()).entered();
    let schema = Manifest::latest(store)?.schema.clone();
    let on = options.on.as_ref().map_or_else(
        || Ok(schema.key.clone()),
        |names| find_key(&schema.arrow, names),
    )?;
    if on.is_empty() {
        return Err(Error::invalid(format!(
            "{} has no key, so name the columns to merge on",
            store.root()
        )));
    }
    let mut fit = Fit::partial(&feed.schema, &schema)?;
    let given = fit.columns.clone();
    let place = |column: &usize| {
        let name = schema.arrow.field(*column).name();
        given
            .binary_search(column)
            .map_err(|_| Error::invalid(format!("the source lacks the key column {name}")))
    };
    let on_given = on.iter().map(place).collect::<Result<_>>()?;
    let batches = feed
        .batches
        .map(|batch| job.meter.check().and_then(|()| fit.apply(&batch?)));
    let source = Held::of(batches, job.buffer_bytes())?;

    let merge = Merge {
        options,
        on: KeyColumns::new(&schema, on)?,
        schema,
        given,
        on_given,
        source,
    };
    merge
        .on
        .check_unique(&|| merge.keys(), merge.source.rows, job)?;
    transact(store, job, |transaction| merge.attempt(transaction))
}

impl Merge<'_> {
    fn keys(&self) -> Result<Batches<'_>> {
        Ok(Box::new(
            self.source
                .iter()
                .map(|batch| Ok(batch.project(&self.on_given)?)),
        ))
    }

    fn attempt(&self, transaction: &Transaction) -> Result<Option<Change>> {
        let snapshot = &transaction.snapshot;
        let job = transaction.job;
        let manifest = &snapshot.manifest;
        if !manifest.schema.same_columns(&self.schema) {
            let message = format!(
                "another writer changed the columns of {}; nothing was merged",
                manifest.store.root()
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        let matches = self.on.search(&|| self.keys(), &snapshot.sources, job)?;
        let mut removed = Removed::default();
        if self.options.matched != WhenMatched::Ignore {
            removed.extend(matches.iter().map(|found| found.address));
        }
        let updates = if self.options.matched == WhenMatched::Update {
            &matches[..]
        } else {
            &[]
        };
        let replaced = updates
            .iter()
            .filter(|_| manifest.has_stable_row_ids())
            .map(|found| found.address)
            .collect();

        // Updated rows go first, since only a fragment's first rows can keep their stable ids.
        let mut batches = self.updated_rows(snapshot, updates, job)?;
        if self.options.not_matched == WhenNotMatched::Insert {
            batches = Box::new(batches.chain(self.inserted_rows(&matches)?));
        }
        let staging = &Staging::new(&manifest.store);
        let added = Destination::of(staging, manifest).write(
            batches,
            &job.tally(Some(self.source.rows)),
            job,
        )?;
        let updated = updates.len() as u64;
        let inserted = rows_of(&added) - updated;
        let deleted = removed.count() - updated;

        let allows = |newer: &Sources| Ok(self.on.search(&|| self.keys(), newer, job)?.is_empty());
        let outcome = Outcome {
            staging,
            removed,
            added,
            replaced,
            allows: Some(&allows),
        };
        // Rows that are matched on other columns could break the table's own key.
        let version =
            match KeyColumns::of(&self.schema)?.filter(|key| key.columns != self.on.columns) {
                Some(key) if key.columns.iter().any(|column| self.given.contains(column)) => {
                    key.check_unique(
                        &|| keys_of(&key, &self.schema, &outcome.added, job),
                        inserted + updated,
                        job,
                    )?;
                    transaction.commit_new_keys(&key, outcome)?
                }
                _ => transaction.commit(outcome)?,
            };
        Ok(version.map(|version| Change {
            version,
            inserted,
            updated,
            deleted,
            ..Change::default()
        }))
    }

    /// Each batch of the source, the position of its first row, and its share of the matches.
    fn with_matches<'a>(
        &'a self,
        mut matches: &'a [Match],
    ) -> impl Iterator<Item = (RecordBatch, u64, &'a [Match])> + Send + 'a {
        let mut end = 0;
        self.source.iter().map(move |batch| {
            let first = end;
            end += batch.num_rows() as u64;
            let own;
            (own, matches) = matches.split_at(matches.partition_point(|found| found.sought < end));
            (batch, first, own)
        })
    }

    fn updated_rows<'a>(
        &'a self,
        snapshot: &Snapshot,
        matches: &'a [Match],
        job: &'a Job,
    ) -> Result<Batches<'a>> {
        if matches.is_empty() {
            return Ok(Box::new(std::iter::empty()));
        }
        let others = Arc::new(snapshot.scan(self.other_columns().collect()));
        let updated = move |(batch, first, mut matches): (RecordBatch, u64, &'a [Match])| {
            // The table's own columns may be far wider than the source's, so they decide the size
            // of a batch.
            let kept = Take::new(
                &others,
                matches.iter().map(|found| found.address).collect(),
                &job.meter,
            );
            kept.map(move |kept| {
                let kept = kept?;
                let own;
                (own, matches) = matches.split_at(kept.num_rows());
                let rows =
                    UInt64Array::from_iter_values(own.iter().map(|found| found.sought - first));
                self.whole_rows(&take_record_batch(&batch, &rows)?, kept.columns().to_vec())
            })
        };
        Ok(Box::new(self.with_matches(matches).flat_map(updated)))
    }

    fn inserted_rows<'a>(&'a self, matches: &'a [Match]) -> Result<Batches<'a>> {
        let inserted = |(batch, first, matches): (RecordBatch, u64, &[Match])| {
            let mut is_new = vec![true; batch.num_rows()];
            matches
                .iter()
                .for_each(|found| is_new[(found.sought - first) as usize] = false);
            let new = arrow::compute::filter_record_batch(&batch, &is_new.into())?;
            if new.num_rows() == 0 {
                return Ok(new);
            }
            let absent = self
                .other_columns()
                .map(|column| Fit::absent(self.schema.arrow.field(column), new.num_rows()));
            self.whole_rows(&new, absent.collect::<Result<_>>()?)
        };
        Ok(Box::new(self.with_matches(matches).map(inserted)))
    }

    fn other_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.schema.columns.len()).filter(|column| self.given.binary_search(column).is_err())
    }

    fn whole_rows(&self, given: &RecordBatch, others: Vec<ArrayRef>) -> Result<RecordBatch> {
        let mut others = others.into_iter();
        let values = |column| {
            self.given
                .binary_search(&column)
                .map_or_else(|_| others.next(), |at| Some(given.column(at).clone()))
        };
        Ok(RecordBatch::try_new(
            self.schema.arrow.clone(),
            (0..self.schema.columns.len()).filter_map(values).collect(),
        )?)
    }
}
