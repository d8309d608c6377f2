//! UPDATE and DELETE, once a query has chosen the rows.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Schema, UInt64Type};
use pennon_format::{Error, Result, Staging};

use super::transaction::{Outcome, Removed, keys_of, rows_of};
use super::{Change, Layout, Transaction};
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
        let (staging, deleted) = (
            &Staging::new(&self.snapshot.manifest.store),
            removed.count(),
        );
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

    /// Replaces rows. The feed has the table's columns and then the rows' addresses, and only `assigned` are new.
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
        let (staging, mut removed, mut replaced) = (
            &Staging::new(&manifest.store),
            Removed::default(),
            Vec::new(),
        );
        let batches = rows.batches.map(|batch| {
            let batch = batch?;
            removed.extend(addresses(&batch)?.iter().copied());
            if manifest.has_stable_row_ids() {
                replaced.extend(addresses(&batch)?);
            }
            fit.apply(&batch)
        });
        let added = Layout::of(staging, manifest).write(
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
