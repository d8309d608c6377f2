//! Updates, deletes and inserts by key, in one version.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array, new_null_array};
use arrow::compute::take_record_batch;
use pennon_format::{Error, Manifest, Result, Staging, Store, TableSchema};
use pennon_scan::{Sources, Take};

use super::transaction::{Outcome, Removed, keys_of, rows_of};
use super::{Change, Destination, Transaction, transact, widen};
use crate::feed::{Extra, Fit, Held, Patches, require_values};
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
    is_partial: bool,
    extra: Extra,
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

    /// Whether an update also keeps the fields of a struct that the source lacks, and the values whose
    /// keys a row of JSON leaves out.
    pub fn partial(self, is_partial: bool) -> Self {
        Self { is_partial, ..self }
    }

    #[doc(hidden)]
    pub fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// Whether to add the columns and struct fields that the table lacks, in a version of their own.
    pub fn add_columns(self, adds: bool) -> Self {
        Self {
            extra: self.extra.with(Extra::Add, adds),
            ..self
        }
    }

    /// Whether to leave them out instead. By default, they are an error.
    pub fn ignore_extra(self, ignores: bool) -> Self {
        Self {
            extra: self.extra.with(Extra::Ignore, ignores),
            ..self
        }
    }

    #[doc(hidden)]
    pub fn takes_extra(&self) -> bool {
        self.extra != Extra::Refuse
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
    let manifest = Manifest::latest(store)?;
    let widened = options.extra.widened(&feed.schema, &manifest)?;
    let schema = widened.clone().unwrap_or_else(|| manifest.schema.clone());
    let feed = options.extra.trim_feed(feed, &schema)?;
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
    let mut fit = match options.is_partial {
        true => Fit::loose(&feed.schema, &schema)?,
        false => Fit::partial(&feed.schema, &schema)?,
    };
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
        .map(|batch| match job.meter.check().and(batch)? {
            batch if options.is_partial => fit.patches(&batch, &schema),
            batch => fit.apply(&batch),
        });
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
    if let Some(widened) = widened {
        widen(store, &manifest.schema, &widened, job)?;
    }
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
        transaction.require_columns(&self.schema)?;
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
            rewritten: Vec::new(),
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
                .map(|column| match self.schema.arrow.field(column) {
                    field if self.options.is_partial => {
                        Ok(new_null_array(field.data_type(), new.num_rows()))
                    }
                    field => Fit::absent(field, new.num_rows()),
                });
            self.whole_rows(&new, absent.collect::<Result<_>>()?)
        };
        Ok(Box::new(self.with_matches(matches).map(inserted)))
    }

    /// The columns whose old values a row may keep.
    fn other_columns(&self) -> impl Iterator<Item = usize> {
        let is_kept =
            |column: &usize| self.options.is_partial || self.given.binary_search(column).is_err();
        (0..self.schema.columns.len()).filter(is_kept)
    }

    fn patched_rows(&self, given: &RecordBatch, old: &[ArrayRef]) -> Result<RecordBatch> {
        let patches = Patches {
            rows: given,
            given: &self.given,
            targets: &Vec::from_iter(0..given.num_rows()),
            deletions: None,
        };
        let columns = patches.apply(&self.schema.arrow, old)?;
        for (field, values) in self.schema.arrow.fields().iter().zip(&columns) {
            require_values(field, values, None, None)?;
        }
        Ok(RecordBatch::try_new(self.schema.arrow.clone(), columns)?)
    }

    fn whole_rows(&self, given: &RecordBatch, others: Vec<ArrayRef>) -> Result<RecordBatch> {
        if self.options.is_partial {
            return self.patched_rows(given, &others);
        }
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
