//! The reference decoder: Lance's own, used for every page that the fast decoders don't support.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{DataType, Field as ArrowField, Schema as ArrowSchema};
use bytes::Bytes;
use futures::future::{BoxFuture, ready};
use futures::{FutureExt, StreamExt, TryStreamExt};
use lance_core::datatypes::{Field, Schema};
use lance_encoding::EncodingsIo;
use lance_encoding::decoder::FilterExpression;
use lance_file::reader::{CachedFileMetadata, FileReader, FileReaderOptions, ReaderProjection};
use lance_file::version::ConcreteFileVersion;
use lance_io::ReadBatchParams;
use lance_io::object_store::ObjectStore;
use lance_io::scheduler::{ScanScheduler, SchedulerConfig};
use object_store::path::Path;
use tokio::runtime::Builder;

use super::{DataFile, blob, stitch};
use crate::error::{lance_message, parse};
use crate::nested::has_narrow_keys;
use crate::selection::split_front;
use crate::store::Contents;
use crate::threads::waiting;
use crate::{Column, Error, ErrorKind, Fetch, Result, Threads, Usage, decoded_bytes, fixed_width};

thread_local! {
    /// Lance's decoders and encoders spawn tasks. Each calling thread blocks while a companion
    /// thread runs them, so the host's thread budget holds, and the caller may itself be inside an
    /// async runtime.
    static COMPANION: Result<Threads> =
        Threads::start(Builder::new_multi_thread().worker_threads(1).thread_name("pennon-lance").enable_time());
}

/// Runs Lance's asynchronous code to its end. `None` if it panicked.
pub(crate) fn block_on<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<Option<T>> {
    let (sender, receiver) = mpsc::sync_channel(1);
    let companion = COMPANION.with(|threads| {
        threads
            .as_ref()
            .map(|threads| threads.handle.clone())
            .map_err(Error::clone)
    })?;
    companion.spawn(async move { sender.send(work.await).is_ok() });
    Ok(receiver.recv().ok())
}

/// A file's bytes as Lance's readers want them.
#[derive(Debug)]
struct Io {
    contents: Contents,
    path: Path,
    bytes_read: AtomicU64,
    /// The last read error, kept so that an I/O failure inside Lance is not reported as damage.
    failure: Mutex<Option<Error>>,
}

impl Io {
    fn new(file: &DataFile) -> Arc<Self> {
        let path = Path::from(file.id.to_string());
        Arc::new(Self {
            contents: file.contents.clone(),
            path,
            bytes_read: AtomicU64::new(0),
            failure: Mutex::new(None),
        })
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let read = self.contents.read_all(ranges);
        match (&read, self.failure.lock()) {
            (Ok(parts), _) => {
                self.bytes_read.fetch_add(
                    parts.iter().map(|part| part.len() as u64).sum(),
                    Ordering::Relaxed,
                );
            }
            (Err(error), Ok(mut failure)) => *failure = Some(error.clone()),
            (Err(_), Err(_)) => {}
        }
        read
    }

    fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = lance_core::Result<T>> + Send + 'static,
    ) -> Result<T> {
        let outcome = if self.contents.is_remote() {
            waiting(|| block_on(work))
        } else {
            block_on(work)
        };
        let message = match outcome? {
            Some(Ok(value)) => return Ok(value),
            Some(Err(error)) => lance_message(error),
            None => "a page is malformed".to_owned(),
        };
        Err(self
            .failure
            .lock()
            .ok()
            .and_then(|mut failure| failure.take())
            .unwrap_or_else(|| Error::damaged(message)))
    }
}

impl EncodingsIo for Io {
    fn submit_request(
        &self,
        ranges: Vec<Range<u64>>,
        _: u64,
    ) -> BoxFuture<'static, lance_core::Result<Vec<Bytes>>> {
        ready(
            self.read(&ranges)
                .map_err(|error| lance_core::Error::invalid_input(error.to_string())),
        )
        .boxed()
    }
}

impl lance_core::deepsize::DeepSizeOf for Io {
    fn deep_size_of_children(&self, _: &mut lance_core::deepsize::Context) -> usize {
        0
    }
}

impl lance_io::traits::Reader for Io {
    fn path(&self) -> &Path {
        &self.path
    }

    fn block_size(&self) -> usize {
        4096
    }

    fn io_parallelism(&self) -> usize {
        1
    }

    fn size(&self) -> BoxFuture<'_, object_store::Result<usize>> {
        ready(Ok(self.contents.size() as usize)).boxed()
    }

    fn get_range(&self, range: Range<usize>) -> BoxFuture<'static, object_store::Result<Bytes>> {
        let read = self
            .read(std::slice::from_ref(
                &(range.start as u64..range.end as u64),
            ))
            .map(|mut parts| parts.remove(0));
        ready(read.map_err(|error| object_store::Error::Generic {
            store: "file",
            source: Box::new(error),
        }))
        .boxed()
    }

    fn get_all(&self) -> BoxFuture<'_, object_store::Result<Bytes>> {
        self.get_range(0..self.contents.size() as usize)
    }
}

pub(crate) fn metadata(file: &DataFile) -> Result<Arc<CachedFileMetadata>> {
    if let Some(metadata) = file.reference.get() {
        return metadata.clone();
    }
    let io = Io::new(file);
    let reader = io.clone();
    let metadata = io.run(async move {
        let config = SchedulerConfig {
            io_buffer_size_bytes: 1 << 30,
            use_lite_scheduler: Some(true),
        };
        let scheduler = ScanScheduler::new(Arc::new(ObjectStore::memory()), config);
        FileReader::read_all_metadata(&scheduler.open_reader(reader)).await
    })?;
    file.reference
        .get_or_init(|| Ok(Arc::new(metadata)))
        .clone()
}

/// The part of a column that one data file holds.
struct Part {
    file: Arc<DataFile>,
    field: Field,
    /// Maps each field id to its physical column in the file.
    columns: BTreeMap<u32, u32>,
    opened: Option<(Arc<Io>, Arc<FileReader>, ReaderProjection)>,
}

impl Part {
    fn open(&self) -> Result<(Arc<Io>, Arc<FileReader>, ReaderProjection)> {
        let metadata = metadata(&self.file)?;
        let schema = Schema {
            fields: vec![self.field.clone()],
            metadata: Default::default(),
        };
        let projection = parse(|| {
            lance_file::versions::reader_projection_from_field_ids(
                metadata.version,
                &schema,
                &self.columns,
            )
        })?;
        let io = Io::new(&self.file);
        let scheduler = io.clone();
        let path = io.path.clone();
        let base = Some(projection.clone());
        let resources = self.file.store.resources().clone();
        let mut options = FileReaderOptions::default();
        options.decoder_config.validate_on_decode = true;
        let reader = io.run(async move {
            FileReader::try_open_with_file_metadata(
                scheduler,
                path,
                base,
                Arc::default(),
                metadata,
                resources.lance_cache(),
                options,
            )
            .await
        })?;
        Ok((io, Arc::new(reader), projection))
    }

    fn read(&mut self, runs: &[Range<u32>], rows: usize, usage: &mut Usage) -> Result<ArrayRef> {
        match self.decode(runs, rows, usage) {
            // Lance writes files with more dictionary values than the key type can index, and then
            // calls them corrupt, so retry as plain values. It writes no such files in version 2.0,
            // whose decoder could not look up the keys.
            Err(error)
                if error.kind() == ErrorKind::Damaged
                    && has_narrow_keys(&self.field.data_type())
                    && metadata(&self.file)?.version != ConcreteFileVersion::V2_0 =>
            {
                self.field = stitch::without_narrow_dictionaries(&self.field)?;
                self.opened = None;
                self.decode(runs, rows, usage).map_err(|_| error)
            }
            decoded => decoded,
        }
    }

    fn decode(&mut self, runs: &[Range<u32>], rows: usize, usage: &mut Usage) -> Result<ArrayRef> {
        let (io, reader, projection) = match &self.opened {
            Some(opened) => opened.clone(),
            None => self.opened.insert(self.open()?).clone(),
        };
        let params = ReadBatchParams::Ranges(
            runs.iter()
                .map(|run| run.start.into()..run.end.into())
                .collect(),
        );
        let batches: Result<Vec<RecordBatch>> = io.run(async move {
            let tasks = reader
                .read_tasks(
                    params,
                    rows as u32,
                    Some(projection),
                    FilterExpression::no_filter(),
                )
                .await?;
            tasks.then(|task| task.task).try_collect().await
        });
        usage.bytes_read += io.bytes_read.swap(0, Ordering::Relaxed);
        let batches = batches?;
        let arrays: Vec<_> = batches
            .iter()
            .map(|batch| batch.column(0).as_ref())
            .collect();
        let array = if let [batch] = &batches[..] {
            batch.column(0).clone()
        } else {
            parse(|| arrow::compute::concat(&arrays))?
        };
        if array.len() != rows {
            return Err(Error::damaged(format!(
                "a column gave {} rows where {rows} were asked for",
                array.len()
            )));
        }
        if self.field.is_blob_v2() {
            blob::load(&self.file, &array, usage)
        } else {
            Ok(array)
        }
    }
}

/// Reads a column of any type, from however many files hold its fields.
pub(crate) struct Reference {
    column: Arc<Column>,
    parts: Vec<Part>,
    pace: Pace,
}

/// Limits how many variable-width rows are decoded in one step. A few compressed bytes may expand
/// to a huge value, so each page starts with a small step, and steps grow while the rows fit.
#[derive(Default)]
struct Pace {
    /// The rows of the page being read.
    page: Range<u32>,
    most_rows: usize,
    /// The average decoded size of a row in the last step.
    row_bytes: usize,
}

impl Pace {
    /// The rows in a page's first step, and the factor by which steps grow.
    const GROWTH: usize = 16;
}

impl Reference {
    /// Each file comes with a map from the ids of the fields that it holds to their physical
    /// columns.
    pub(crate) fn new(
        column: &Arc<Column>,
        files: Vec<(Arc<DataFile>, BTreeMap<u32, u32>)>,
    ) -> Self {
        let part = |(file, columns): (Arc<DataFile>, BTreeMap<u32, u32>)| {
            let mut field = stitch::stored_part(&column.lance, &columns)?;
            field.unload_blobs_recursive();
            Some(Part {
                file,
                field,
                columns,
                opened: None,
            })
        };
        Self {
            column: column.clone(),
            parts: files.into_iter().filter_map(part).collect(),
            pace: Pace::default(),
        }
    }

    /// Announces the remote pages that hold the runs. Skips physical columns whose length is not
    /// the file's row count, since row numbers don't locate their pages.
    pub(crate) fn prefetch(&self, runs: &[Range<u32>], fetch: &mut Fetch) {
        for Part { file, columns, .. } in self
            .parts
            .iter()
            .filter(|part| part.file.contents.is_remote())
        {
            let stored = columns
                .values()
                .filter_map(|&index| file.column(index).ok());
            for column in stored.filter(|column| column.rows as u64 == file.rows()) {
                let pages = column.pages_of_runs(runs);
                pages
                    .into_iter()
                    .for_each(|page| file.prefetch_page(&column.pages[page], runs, fetch));
            }
        }
    }

    /// The range of rows that share a page with `row` in every physical column that has one entry
    /// per row.
    fn page_around(&self, row: u32) -> Range<u32> {
        let mut around = 0..u32::MAX;
        for Part { file, columns, .. } in &self.parts {
            let stored = columns
                .values()
                .filter_map(|&index| file.column(index).ok());
            for column in stored.filter(|column| column.rows as u64 == file.rows()) {
                for page in &column.pages[column.pages_holding(&(row as usize..row as usize + 1))] {
                    around = around.start.max(page.rows.start as u32)
                        ..around.end.min(page.rows.end as u32);
                }
            }
        }
        around
    }

    /// Reads a prefix of the runs: as many rows as take about `most_bytes`, and at least one.
    pub(crate) fn read(
        &mut self,
        runs: &[Range<u32>],
        most_bytes: usize,
        usage: &mut Usage,
    ) -> Result<ArrayRef> {
        let mut rest = runs.to_vec();
        if let Some(width) = fixed_width(self.column.field.data_type()) {
            return self.decode(
                &split_front(&mut rest, (most_bytes / width.max(1)).max(1)),
                usage,
            );
        }
        let mut steps = Vec::new();
        let mut room = most_bytes;
        while let Some(first) = rest
            .first()
            .filter(|_| steps.is_empty() || room > self.pace.row_bytes)
        {
            if !self.pace.page.contains(&first.start) {
                self.pace.page = self.page_around(first.start);
                self.pace.most_rows = Pace::GROWTH;
            }
            let on_page = rest
                .iter()
                .map(|run| (run.start..run.end.min(self.pace.page.end)).len())
                .sum::<usize>();
            // A few rows may come from several pages, so that a take is not cut into many requests.
            let rows = on_page
                .max(Pace::GROWTH)
                .min(self.pace.most_rows)
                .min(room / self.pace.row_bytes.max(1));
            let array = self.decode(&split_front(&mut rest, rows.max(1)), usage)?;
            let bytes = decoded_bytes(&array);
            self.pace.most_rows = self.pace.most_rows.max(array.len() * Pace::GROWTH);
            self.pace.row_bytes = bytes / array.len().max(1);
            room = room.saturating_sub(bytes);
            steps.push(array);
        }
        match &steps[..] {
            [] => self.decode(&[], usage),
            [only] => Ok(only.clone()),
            _ => Ok(arrow::compute::concat(
                &steps.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            )?),
        }
    }

    fn decode(&mut self, runs: &[Range<u32>], usage: &mut Usage) -> Result<ArrayRef> {
        let rows = runs.iter().map(|run| run.len()).sum();
        let data_type = self.column.field.data_type();
        if rows == 0 || self.parts.is_empty() || *data_type == DataType::Null {
            return Ok(new_null_array(data_type, rows));
        }
        if self.column.has_nested_blobs() {
            return Err(Error::unsupported(format!(
                "column {} has blobs inside a nested type, which Pennon does not read",
                self.column.field.name()
            )));
        }
        usage.fallback_values += rows as u64;
        let arrays = self.parts.iter_mut().map(|part| {
            part.read(runs, rows, usage)
                .map_err(|error| error.in_file(&part.file.name))
        });
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        parse(|| self.present(&arrays, rows))
            .map_err(|error| error.in_file(&self.parts[0].file.name))
    }

    /// Joins the files' parts into one array, and converts Lance's stored JSON to text.
    fn present(
        &self,
        arrays: &[ArrayRef],
        rows: usize,
    ) -> std::result::Result<ArrayRef, arrow::error::ArrowError> {
        let stored: &ArrowField = &self.column.stored_field;
        let array = stitch::combine(stored.data_type(), arrays, rows)?;
        if !lance_arrow::json::has_json_fields(stored) {
            return Ok(array);
        }
        let schema = Arc::new(ArrowSchema::new(vec![stored.clone().with_nullable(true)]));
        let batch =
            RecordBatch::try_new_with_options(schema, vec![array], &RecordBatchOptions::new())?;
        Ok(lance_arrow::json::convert_lance_json_to_arrow(&batch)?
            .column(0)
            .clone())
    }
}
