//! Changes a table's columns. The files of the others stay as they are.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{can_cast_types, cast};
use arrow::datatypes::{DataType, Field};
use pennon_format::mem_wal::{Sharding, Tier};
use pennon_format::{
    Alteration, Error, Manifest, NewColumns, NewField, Result, Staging, Store, TableSchema,
};
use pennon_scan::{Scan, Sources, Worker};

use super::backfill::backfill;
use super::{Change, Transaction, transact_folded};
use crate::feed::convert;
use crate::keys::{KeyColumns, find_key};
use crate::snapshot::sources_of;
use crate::{Batches, Job};

/// One change of a table's columns. A path is a column, and the fields that lead into it.
#[derive(Clone, Debug)]
pub enum Alter {
    /// Adds a column that is NULL in every row.
    Add {
        new: NewField,
        if_not_exists: bool,
    },
    Drop {
        path: Vec<String>,
        if_exists: bool,
    },
    Rename {
        path: Vec<String>,
        name: String,
    },
    SetType {
        path: Vec<String>,
        data_type: DataType,
    },
    SetNullable {
        path: Vec<String>,
        is_nullable: bool,
    },
    AddKey {
        columns: Vec<String>,
    },
}

pub fn alter(store: &Store, alter: &Alter, job: &Job) -> Result<Change> {
    let _span = tracing::info_span!("alter", dataset = store.root()).entered();
    // A mistake should not cost a fold.
    alter.columns_after(&*Manifest::latest(store)?)?;
    transact_folded(store, job, |transaction| {
        let schema = alter.columns_after(&transaction.snapshot.manifest)?;
        let stale = transaction.check_rows(&schema)?;
        transaction.change_columns(schema.clone(), |staging| match &stale[..] {
            [] => Ok(Vec::new()),
            stale => transaction.convert_columns(&schema, stale, staging),
        })
    })
}

impl Alter {
    fn columns_after(&self, manifest: &Manifest) -> Result<Arc<TableSchema>> {
        let mut columns = Alteration::of(manifest);
        match self {
            Self::Add { new, if_not_exists } => {
                let path = [&new.parents[..], &[new.field.name().clone()]].concat();
                if !(*if_not_exists && columns.has(&path)) {
                    columns.add(new)?;
                }
                if !new.field.is_nullable() && !new.parents.is_empty() {
                    return Err(Error::unsupported(
                        "a new field of a struct must allow NULL",
                    ));
                }
            }
            Self::Drop { path, if_exists } if *if_exists && !columns.has(path) => {}
            Self::Drop { path, .. } => columns.drop(path)?,
            Self::Rename { path, name } => columns.rename(path, name)?,
            Self::SetType { path, data_type } => {
                let column = columns.set_type(path, data_type)?;
                let sharding =
                    Tier::of(manifest)?.map(|tier| Sharding::of(&tier, &manifest.schema));
                if sharding
                    .transpose()?
                    .is_some_and(|sharding| sharding.column == Some(column))
                {
                    return Err(Error::invalid(
                        "the fresh tier is sharded by that column, so its type must stay",
                    ));
                }
                let schema = columns.finish()?;
                let type_in =
                    |schema: &TableSchema| schema.declared.field(column).data_type().clone();
                let is_same = type_in(&schema) == type_in(&manifest.schema);
                return Ok(if is_same {
                    manifest.schema.clone()
                } else {
                    schema
                });
            }
            Self::SetNullable {
                path,
                is_nullable: false,
            } if path.len() > 1 => {
                return Err(Error::unsupported(
                    "not supported: NOT NULL on a struct's field",
                ));
            }
            Self::SetNullable { path, is_nullable } => columns.set_nullable(path, *is_nullable)?,
            Self::AddKey { columns: names } => {
                columns.set_key(&find_key(&manifest.schema.arrow, names)?)?
            }
        }
        columns.finish()
    }
}

impl Transaction<'_> {
    /// Fails unless the rows keep the promises of other columns. Gives those that must be written anew.
    fn check_rows(&self, schema: &Arc<TableSchema>) -> Result<Vec<usize>> {
        let (before, live) = (self.snapshot.schema(), &self.snapshot.sources);
        let fragments = self.snapshot.manifest.fragments.iter();
        let stored: Vec<_> = fragments
            .map(|fragment| fragment.without_deletions())
            .collect();
        let mut stale = Vec::new();
        for (place, column) in schema.columns.iter().enumerate() {
            let name = column.field.name();
            let has_nulls = || {
                Error::invalid(format!(
                    "column {name} cannot be NOT NULL: some rows have no value for it"
                ))
            };
            let old = before
                .columns
                .get(place)
                .filter(|old| old.field.name() == name);
            match old {
                _ if column.field.is_nullable() && old.is_none() => {}
                None if place < before.columns.len() || live.is_empty() => {}
                None => return Err(has_nulls()),
                Some(old) if old.id() != column.id() => stale.push(place),
                Some(old) if column.field.is_nullable() || !old.field.is_nullable() => {}
                Some(_) if self.has_nulls(place, live)? => return Err(has_nulls()),
                // Lance can't decode a NULL in such a column, even that of a deleted row.
                Some(_) => stale.extend(
                    self.has_nulls(place, &sources_of(&stored))?
                        .then_some(place),
                ),
            }
        }
        if let Some(key) = KeyColumns::of(schema)?.filter(|_| before.key.is_empty()) {
            let scan = self.snapshot.scan(key.columns.clone());
            let keys = || Ok(Box::new(Worker::new(&self.job.queue(scan.clone())?)) as Batches);
            key.check_unique(&keys, self.snapshot.manifest.live_rows()?, self.job)?;
        }
        Ok(stale)
    }

    fn has_nulls(&self, column: usize, sources: &Sources) -> Result<bool> {
        let found = AtomicBool::new(false);
        let scan = Scan::new(self.snapshot.schema(), sources, vec![column]);
        self.job.queue(scan)?.for_each(|batch| {
            found.fetch_or(batch.column(0).logical_null_count() > 0, Ordering::Relaxed);
            Ok(())
        })?;
        Ok(found.into_inner())
    }

    /// Writes some columns anew, in the types of `schema`.
    fn convert_columns(
        &self,
        schema: &TableSchema,
        columns: &[usize],
        staging: &Staging,
    ) -> Result<Vec<NewColumns>> {
        let address = self.snapshot.schema().columns.len();
        let scan = self.snapshot.scan([columns, &[address]].concat());
        let wanted = schema.select(columns)?;
        let fields = wanted.arrow.fields().clone();
        let exact = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            for (values, field) in batch.columns().iter().zip(&fields) {
                check_exact(values, field)?;
            }
            Ok(batch)
        };
        let values = Box::new(Worker::new(&self.job.queue(scan)?).map(exact));
        backfill(&wanted, values, &self.snapshot.manifest, staging, self.job)
    }
}

/// Fails unless a column's values come back from its new type as they are.
fn check_exact(values: &ArrayRef, field: &Field) -> Result<()> {
    let (name, from, to) = (field.name(), values.data_type(), field.data_type());
    let refuse = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("cannot make column {name} {to}: {cause}"))
    };
    if !can_cast_types(from, to) || !can_cast_types(to, from) {
        return Err(refuse(&format_args!("it is {from}")));
    }
    let converted = convert(values, to).map_err(|cause| refuse(&cause))?;
    if *cast(&converted, from)? != **values {
        return Err(refuse(
            &"that would change some values; add a computed column instead",
        ));
    }
    Ok(())
}
