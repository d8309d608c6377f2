//! Small writes, which go to the fresh tier.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::Schema;
use pennon_table::{Feed, Job, Write};

use crate::error::from_files;
use crate::source::Origin;
use crate::{ErrorKind, FileFormat, ReadOptions, Result, Session, Source, Table, Written};

type OnDurable = Arc<dyn Fn(u64) -> Result<()> + Send + Sync>;

/// Sets up a [`Writer`].
#[derive(Clone, Default)]
pub struct WriterOptions {
    batch_rows: Option<usize>,
    leaves_maintenance: bool,
    on_durable: Option<OnDurable>,
}

impl WriterOptions {
    /// The most rows that are written as one batch, whole or not at all. By default, 65,536.
    pub fn batch_rows(self, rows: usize) -> Self {
        Self {
            batch_rows: Some(rows),
            ..self
        }
    }

    /// Whether the writer flushes and compacts in the background, which keeps queries fast. It
    /// does, by default.
    pub fn maintenance(self, maintains: bool) -> Self {
        Self {
            leaves_maintenance: !maintains,
            ..self
        }
    }

    /// Called after each batch with how many of the source's rows are durable. An error from it
    /// stops the write.
    pub fn on_durable(self, report: impl Fn(u64) -> Result<()> + Send + Sync + 'static) -> Self {
        Self {
            on_durable: Some(Arc::new(report)),
            ..self
        }
    }
}

/// Upserts and deletes rows by key, from [`Table::writer`]. Every query sees a write once it has
/// returned.
///
/// Threads may share a writer, and writes that meet then share a sync. Once a writer on another
/// machine or of another tool has taken over, or the table was overwritten, every write fails with
/// [`ErrorKind::Conflict`].
pub struct Writer {
    session: Session,
    log: pennon_table::Writer,
    options: WriterOptions,
}

impl Writer {
    pub(crate) fn open(table: &Table, options: WriterOptions) -> Result<Self> {
        let log = pennon_table::Writer::open(
            table.writable()?,
            !options.leaves_maintenance,
            &table.session.job(),
        )?;
        Ok(Self {
            session: table.session.clone(),
            log,
            options,
        })
    }

    pub(crate) fn is_current(&self) -> Result<bool> {
        self.log.is_current()
    }

    /// Adds each row, or replaces the whole row that has its key. A column that the source lacks
    /// becomes NULL.
    ///
    /// The rows of a [`Source::reader`] are written as they arrive.
    pub fn upsert(&self, source: Source) -> Result<Written> {
        self.write(Write::Upsert, source)
    }

    /// Deletes the rows that have the source's keys. Its other columns are ignored.
    pub fn delete(&self, keys: Source) -> Result<Written> {
        self.write(Write::Delete, keys)
    }

    /// Waits for the work in the background, as dropping the writer does, and reports its failure.
    pub fn close(self) -> Result<()> {
        self.log.finish()
    }

    fn write(&self, kind: Write, source: Source) -> Result<Written> {
        let job = self.session.job();
        let acknowledge = |rows| {
            self.options
                .on_durable
                .as_ref()
                .map_or(Ok(()), |report| report(rows))
        };
        self.log
            .write(kind, self.feed(kind, source, &job)?, acknowledge, &job)
    }

    fn feed(&self, kind: Write, source: Source, job: &Job) -> Result<Feed<'static>> {
        let table = self.log.schema();
        let expected = &table.arrow;
        let mut options = self.session.read_options().clone();
        if kind == Write::Delete {
            options = options.only_columns(
                table
                    .key
                    .iter()
                    .map(|&key| expected.field(key).name().clone())
                    .collect(),
            );
        }
        let only_path = match source.0 {
            Origin::Reader(reader) => return self.stream(reader, &options, expected),
            Origin::Paths(ref paths) if paths.len() == 1 && self.options.batch_rows.is_some() => {
                Some(paths[0].clone())
            }
            _ => None,
        };
        let options = self
            .options
            .batch_rows
            .into_iter()
            .fold(options, ReadOptions::batch_rows);
        let error = match source.feed_with(&self.session, &options, Some(expected), job) {
            Ok(feed) => return Ok(feed.in_batches_of(self.options.batch_rows)),
            Err(error) => error,
        };
        // A malformed row makes opening a text file fail, but the batches before it must still be
        // written, so reread it as a stream. Partitioned files are left out, since a stream would
        // lack the columns that their folders name.
        let only_path = only_path.filter(|path| !pennon_files::is_partitioned(Path::new(path)));
        let good_part = only_path
            .filter(|_| error.kind() == ErrorKind::Invalid)
            .and_then(|path| {
                let format = FileFormat::of_path(Path::new(&path))
                    .filter(|format| matches!(format, FileFormat::Csv | FileFormat::JsonLines))?;
                self.stream(File::open(path).ok()?, &options.format(format), expected)
                    .ok()
            });
        let Some(feed) = good_part else {
            return Err(error);
        };
        Ok(Feed::new(
            feed.schema,
            feed.batches.take_while(Result::is_ok).chain([Err(error)]),
        ))
    }

    fn stream(
        &self,
        reader: impl Read + Send + 'static,
        options: &ReadOptions,
        expected: &Schema,
    ) -> Result<Feed<'static>> {
        let batches = pennon_files::stream(
            reader,
            options,
            expected,
            self.options.batch_rows.unwrap_or(Feed::BATCH_ROWS),
        );
        let mut batches = batches
            .map_err(from_files)?
            .map(|batch| batch.map_err(from_files))
            .peekable();
        let schema = batches
            .peek()
            .cloned()
            .transpose()?
            .map_or_else(|| expected.clone().into(), |batch| batch.schema());
        Ok(Feed::new(schema, batches))
    }
}
