//! Where the rows of a write come from.

use std::io::Read;
use std::sync::Arc;

use arrow::array::RecordBatchReader;
use arrow::datatypes::{Fields, Schema};
use pennon_files::Input;
use pennon_scan::{Plan, Queue, Worker};
use pennon_table::{Feed, Job, MARKS, Snapshot, loosened};

use crate::catalog::is_dataset;
use crate::error::from_files;
use crate::{Error, ReadOptions, Result, Session, Table, files};

/// Rows to write.
pub struct Source(pub(crate) Origin);

pub(crate) enum Origin {
    Paths(Vec<String>),
    Reader(Box<dyn Read + Send>),
    Batches(Box<dyn RecordBatchReader + Send>),
    Table(Table),
}

/// What a write wants of a text file, beyond the table's own columns.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reading {
    pub(crate) is_partial: bool,
    pub(crate) takes_extra: bool,
}

impl Reading {
    pub(crate) fn options(self, options: ReadOptions) -> ReadOptions {
        options
            .with_extra(self.takes_extra)
            .marking_keys(self.is_partial.then_some(MARKS))
    }

    /// The types to read a table's columns as. A partial row may lack any field.
    pub(crate) fn expected(self, table: &Schema) -> Schema {
        match self.is_partial {
            true => Schema::new(Fields::from_iter(table.fields().iter().map(loosened))),
            false => table.clone(),
        }
    }
}

impl Source {
    /// Parquet, CSV, JSON Lines or Arrow files, globs of them, or Lance datasets, in order.
    pub fn paths(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(Origin::Paths(
            paths
                .into_iter()
                .map(|path| path.as_ref().to_owned())
                .collect(),
        ))
    }

    /// The bytes of a file, whose format the session's [`ReadOptions`](crate::ReadOptions) must
    /// name.
    pub fn reader(reader: impl Read + Send + 'static) -> Self {
        Self(Origin::Reader(Box::new(reader)))
    }

    /// Arrow batches.
    pub fn batches(batches: impl RecordBatchReader + Send + 'static) -> Self {
        Self(Origin::Batches(Box::new(batches)))
    }

    /// The rows of a table, as they are when the write begins.
    pub fn table(table: &Table) -> Self {
        Self(Origin::Table(table.clone()))
    }

    /// Opens the source. A text file's columns take their types from the `table`, where it has them.
    pub(crate) fn feed(
        self,
        session: &Session,
        table: Option<&Schema>,
        reading: Reading,
        job: &Job,
    ) -> Result<Feed<'static>> {
        let options = reading.options(session.read_options().clone());
        self.feed_with(
            session,
            &options,
            table.map(|table| reading.expected(table)).as_ref(),
            job,
        )
    }

    pub(crate) fn feed_with(
        self,
        session: &Session,
        options: &ReadOptions,
        expected: Option<&Schema>,
        job: &Job,
    ) -> Result<Feed<'static>> {
        let input = match self.0 {
            Origin::Batches(batches) => {
                return Ok(Feed::new(batches.schema(), batches.map(|batch| Ok(batch?))));
            }
            Origin::Table(table) => return rows_of(&[table.snapshot()?], job),
            Origin::Paths(paths) if paths.iter().any(|path| is_dataset(path)) => {
                return datasets(session, &paths, job);
            }
            Origin::Paths(paths) => {
                let files = files::find(&paths, session.store_options())?;
                Input::open(&files, options, expected)
            }
            Origin::Reader(reader) => Input::spool(reader, options, expected),
        };
        let input = input.map_err(from_files)?;
        for warning in input.warnings() {
            session.warn(&warning);
        }
        for name in input.unused_partitions() {
            session.warn(&format!(
                "the table has no column {name}, so the folders named {name}=... are left out"
            ));
        }
        let schema = input.declared_schema();
        let rows = input.rows();
        let parts = 0..input.parts();
        Ok(Feed {
            rows,
            ..Feed::new(schema, read_parts(Arc::new(input), parts, None))
        })
    }
}

pub(crate) fn read_parts(
    input: Arc<Input>,
    parts: std::ops::Range<usize>,
    columns: Option<Vec<usize>>,
) -> impl Iterator<Item = Result<arrow::array::RecordBatch>> + Send {
    let read = move |part| {
        input
            .read(part, columns.as_deref())
            .unwrap_or_else(|error| Box::new([Err(error)].into_iter()))
    };
    parts.flat_map(read).map(|batch| batch.map_err(from_files))
}

fn datasets(session: &Session, paths: &[String], job: &Job) -> Result<Feed<'static>> {
    if let Some(file) = paths.iter().find(|path| !is_dataset(path)) {
        return Err(Error::invalid(format!(
            "{file} is not a Lance dataset, so it cannot be read together with one"
        )));
    }
    let snapshots = paths
        .iter()
        .map(|path| Snapshot::latest(&session.store(path)?))
        .collect::<Result<Vec<_>>>()?;
    rows_of(&snapshots, job)
}

fn rows_of(snapshots: &[Arc<Snapshot>], job: &Job) -> Result<Feed<'static>> {
    let schema = snapshots[0].schema().arrow.clone();
    let mut queues = Vec::new();
    let mut rows = Some(0);
    for snapshot in snapshots {
        if snapshot.schema().arrow.fields() != schema.fields() {
            let [path, first] =
                [snapshot, &snapshots[0]].map(|snapshot| snapshot.manifest.store.root());
            return Err(Error::invalid(format!(
                "{path} and {first} have different columns"
            )));
        }
        let plan = Plan::new(
            snapshot.scan((0..schema.fields().len()).collect()),
            1,
            &job.meter,
        )?;
        rows = snapshot.sources.iter().fold(rows, |rows, source| {
            Some(rows? + u64::from(source.known_live_rows()?))
        });
        queues.push(Queue::new(Arc::new(plan), &job.meter));
    }
    let declared = snapshots[0].schema().declared.clone();
    Ok(Feed {
        rows,
        ..Feed::new(
            declared,
            queues.into_iter().flat_map(|queue| Worker::new(&queue)),
        )
    })
}
