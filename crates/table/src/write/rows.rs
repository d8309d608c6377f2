//! UPDATE and DELETE, once a query has chosen the rows.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Schema, UInt64Type};
use pennon_format::{Error, Result, Staging};

use super::transaction::{Outcome, Removed, keys_of, rows_of};
use super::{Change, Destination, Transaction};
use crate::feed::Fit;
use crate::keys::KeyColumns;
use crate::{Batches, Feed};

fn addresses(batch: &RecordBatch) -> Result<&[u64]> {
    let last = batch
        .columns()
        .last()
        .and_then(|column| column.as_primitive_opt::<UInt64Type>());
    Ok(last
        .ok_or_else(|| Error::internal("rows lack their addresses"))?
        .values())
}

impl Transaction<'_> {
    /// Deletes the snapshot's rows whose addresses are the batches' last column.
    pub fn delete(&self, rows: Batches) -> Result<Option<Change>> {
        let mut removed = Removed::default();
        for batch in rows {
            removed.extend(addresses(&batch?)?.iter().copied());
        }
        let staging = &Staging::new(&self.snapshot.manifest.store);
        let deleted = removed.count();
        let version = self.commit(Outcome {
            staging,
            removed,
            added: Vec::new(),
            replaced: Vec::new(),
            allows: None,
        })?;
        Ok(version.map(|version| Change {
            version,
            deleted,
            ..Change::default()
        }))
    }

    /// Replaces rows. The feed has the table's columns and then the rows' addresses. Only the
    /// `assigned` columns have new values.
    pub fn update(&self, rows: Feed, assigned: &[usize]) -> Result<Option<Change>> {
        let manifest = &self.snapshot.manifest;
        let values: Vec<_> = rows
            .schema
            .fields()
            .iter()
            .take(manifest.schema.columns.len())
            .cloned()
            .collect();
        let mut fit = Fit::whole(&Schema::new(values), &manifest.schema)?;
        let staging = &Staging::new(&manifest.store);
        let mut removed = Removed::default();
        let mut replaced = Vec::new();
        let batches = rows.batches.map(|batch| {
            let batch = batch?;
            removed.extend(addresses(&batch)?.iter().copied());
            if manifest.has_stable_row_ids() {
                replaced.extend(addresses(&batch)?);
            }
            fit.apply(&batch)
        });
        let added = Destination::of(staging, manifest).write(
            Box::new(batches),
            &self.job.tally(rows.rows),
            self.job,
        )?;
        let updated = removed.count();
        if rows_of(&added) != updated {
            return Err(Error::invalid(
                "the statement gives one row more than one new value",
            ));
        }
        let outcome = Outcome {
            staging,
            removed,
            added,
            replaced,
            allows: None,
        };
        let key = KeyColumns::of(&manifest.schema)?;
        let version =
            match key.filter(|key| key.columns.iter().any(|column| assigned.contains(column))) {
                Some(key) => {
                    key.check_unique(
                        &|| keys_of(&key, &manifest.schema, &outcome.added, self.job),
                        updated,
                        self.job,
                    )?;
                    self.commit_new_keys(&key, outcome)?
                }
                None => self.commit(outcome)?,
            };
        Ok(version.map(|version| Change {
            version,
            updated,
            ..Change::default()
        }))
    }
}
