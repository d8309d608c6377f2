//! An upsert into the base table, as one version.

use std::collections::HashSet;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use pennon_format::{Error, Manifest, Result, Store, TableSchema};

use super::{Change, ImportOptions, MergeOptions, import, merge};
use crate::feed::{Fit, Held};
use crate::keys::{KeyColumns, find_key};
use crate::{Feed, Job};

/// Merges the feed's last row for each key, on the options' key or else the table's. If the options
/// name a key, a missing table is created.
pub fn merge_last(store: &Store, feed: Feed, options: &ImportOptions, job: &Job) -> Result<Change> {
    let existing = if options.key.is_some() {
        Manifest::try_latest(store)?
    } else {
        Some(Manifest::latest(store)?)
    };
    let schema = match &existing {
        Some(manifest) => manifest.schema.clone(),
        None => TableSchema::design(&feed.schema, None)?,
    };
    let on = options.key.as_ref().map_or_else(
        || Ok(schema.key.clone()),
        |names| find_key(&schema.arrow, names),
    )?;
    if on.is_empty() {
        return Err(Error::invalid(format!(
            "{} has no key, so name one",
            store.root()
        )));
    }
    let names: Vec<_> = on
        .iter()
        .map(|&column| schema.arrow.field(column).name().clone())
        .collect();
    let mut fit = Fit::partial(&feed.schema, &schema)?;
    let given = fit.schema.clone();
    let key = KeyColumns::new(&schema, on)?;
    let on_given = find_key(&given, &names)?;
    let rows = Held::of(
        feed.batches.map(|batch| fit.apply(&batch?)),
        job.buffer_bytes(),
    )?;

    let keys = rows
        .iter()
        .map(|batch| key.encode(batch.project(&on_given)?.columns()));
    let keys = keys.collect::<Result<Vec<_>>>()?;
    let mut seen = HashSet::new();
    let mut is_last: Vec<_> = keys
        .iter()
        .flat_map(|keys| keys.iter())
        .rev()
        .map(|key| seen.insert(key))
        .collect();
    drop(seen);
    drop(keys);
    let keep_last = move |batch: RecordBatch| {
        let kept: BooleanArray = is_last
            .drain(is_last.len() - batch.num_rows()..)
            .rev()
            .collect();
        Ok(filter_record_batch(&batch, &kept)?)
    };
    let feed = Feed::new(given, rows.iter().map(keep_last));
    match existing {
        Some(_) => merge(store, feed, &MergeOptions::default().on(names), job),
        None => import(store, feed, options, job),
    }
}
