//! Small writes, which go to the fresh tier.

mod condition;
mod options;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use arrow::datatypes::Schema;
use pennon_format::{Manifest, Store};
use pennon_table::{Extra, Feed, Job, Upkeep, Upserts, Write};

use self::condition::Condition;
pub use self::options::{UpsertOptions, WriterOptions};
use crate::error::from_files;
use crate::source::{Origin, Reading};
use crate::{Error, ErrorKind, FileFormat, ReadOptions, Result, Session, Source, Table, Written};

/// Upserts and deletes rows by key, from [`Table::writer`]. Every query sees a write once it has
/// returned.
///
/// It follows changes of the table's columns.
///
/// Threads may share a writer, and writes that meet then share a sync. Once a writer on another
/// machine or of another tool has taken over, or the table was overwritten, every write fails with
/// [`ErrorKind::Conflict`].
pub struct Writer {
    session: Session,
    store: Store,
    log: pennon_table::Writer,
    options: WriterOptions,
}

impl Writer {
    pub(crate) fn open(table: &Table, options: WriterOptions) -> Result<Self> {
        if options.leaves_maintenance && options.retention.is_some() {
            return Err(Error::invalid(
                "a retention needs the writer's maintenance, which is turned off",
            ));
        }
        let store = table.writable()?;
        let upkeep = (!options.leaves_maintenance).then_some(Upkeep {
            retention: options.retention,
        });
        let log = pennon_table::Writer::open(store, upkeep, &table.session.job())?;
        Ok(Self {
            session: table.session.clone(),
            store: store.clone(),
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
        self.upsert_with(source, &UpsertOptions::default())
    }

    /// Like [`Self::upsert`], for a stream of changes: partial rows, deletions, or new columns.
    pub fn upsert_with(&self, source: Source, options: &UpsertOptions) -> Result<Written> {
        let job = self.session.job();
        let condition = options
            .delete_when
            .as_deref()
            .map(Condition::parse)
            .transpose()?;
        let reading = Reading {
            is_partial: options.is_partial,
            takes_extra: options.extra != Extra::Refuse || condition.is_some(),
        };
        let feed = self.feed(source, reading, self.session.read_options().clone(), &job)?;
        let deletions = condition
            .as_ref()
            .map(|of| |batch: &_| of.test(&self.session, batch));
        let upserts = Upserts {
            is_partial: options.is_partial,
            extra: options.extra,
            delete_when: deletions.as_ref().map(|test| test as _),
            condition_columns: condition
                .as_ref()
                .map_or(&[], |condition| &condition.columns),
        };
        let written = self
            .log
            .upsert(upserts, feed, |rows| self.acknowledge(rows), &job)?;
        for name in condition.iter().flat_map(Condition::unseen_columns) {
            job.warn(&format!(
                "no row had the column {name}, so the condition for deleting took it as NULL"
            ));
        }
        Ok(written)
    }

    /// Deletes the rows that have the source's keys. Its other columns are ignored.
    pub fn delete(&self, keys: Source) -> Result<Written> {
        let job = self.session.job();
        let key = self.log.current_schema()?.key_names();
        let options = self.session.read_options().clone().only_columns(key);
        let feed = self.feed(keys, Reading::default(), options, &job)?;
        self.log
            .write(Write::Delete, feed, |rows| self.acknowledge(rows), &job)
    }

    /// Waits for the work in the background, as dropping the writer does, and reports its failure.
    pub fn close(self) -> Result<()> {
        self.log.finish()
    }

    fn acknowledge(&self, rows: u64) -> Result<()> {
        self.options
            .on_durable
            .as_ref()
            .map_or(Ok(()), |report| report(rows))
    }

    fn feed(
        &self,
        source: Source,
        reading: Reading,
        options: ReadOptions,
        job: &Job,
    ) -> Result<Feed<'static>> {
        // Only text needs the table's types to be read.
        let table = match source.0 {
            Origin::Paths(_) | Origin::Reader(_) => self.log.current_schema()?,
            Origin::Batches(_) | Origin::Table(_) => self.log.schema(),
        };
        let expected = &reading.expected(&table.arrow);
        let options = reading.options(options);
        let only_path = match source.0 {
            Origin::Reader(reader) => return self.stream(reader, &options, reading, expected),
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
        // lack the columns that their folders name. So are compressed ones, in which damage can
        // garble rows before the malformed one.
        let only_path = only_path.filter(|path| {
            let path = Path::new(path);
            !pennon_files::is_partitioned(path)
                && pennon_files::Compression::of_path(path).is_none()
        });
        let good_part = only_path
            .filter(|_| error.kind() == ErrorKind::Invalid)
            .and_then(|path| {
                let format = FileFormat::of_path(Path::new(&path))
                    .filter(|format| matches!(format, FileFormat::Csv | FileFormat::JsonLines))?;
                self.stream(
                    File::open(path).ok()?,
                    &options.format(format),
                    reading,
                    expected,
                )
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
        reading: Reading,
        expected: &Schema,
    ) -> Result<Feed<'static>> {
        let store = self.store.clone();
        let latest = move || {
            Some(
                reading
                    .expected(&Manifest::latest(&store).ok()?.schema.arrow)
                    .fields()
                    .clone(),
            )
        };
        let batches = pennon_files::stream_following(
            reader,
            options,
            (expected, Box::new(latest)),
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
            .map_or_else(|| self.log.schema().arrow.clone(), |batch| batch.schema());
        Ok(Feed::new(schema, batches))
    }
}
