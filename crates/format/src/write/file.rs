//! Writes data files with Lance's own encoder.

use std::io;
use std::num::NonZero;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use lance_core::datatypes::Schema;
use lance_file::version::ConcreteFileVersion;
use lance_file::versions::{create_writer, data_file_columns};
use lance_file::writer::FileWriterOptions;
use lance_io::object_writer::WriteResult;
use lance_table::format as lance;

use super::{Dictionaries, Staging};
use crate::error::lance_message;
use crate::file::{blob, block_on};
use crate::fragment::Bases;
use crate::store::Upload;
use crate::{Error, Fragment, Manifest, Result, Share, TableSchema};

pub(crate) const DEFAULT_VERSION: ConcreteFileVersion = ConcreteFileVersion::V2_2;

/// What one writer buffers for all its columns before it encodes pages.
const BUFFER: Share = Share {
    one_in: 16,
    most_bytes: 96 << 20,
};
const PAGE_BYTES: u64 = 8 << 20;

struct Output {
    upload: Box<dyn Upload>,
    size: usize,
    /// The upload's own error, kept because Lance would reword it.
    failure: Option<Error>,
}

/// Adapts an [`Upload`] to the writer traits that Lance's encoder needs.
#[derive(Clone)]
struct Sink(Arc<Mutex<Output>>);

impl Sink {
    fn output(&self) -> MutexGuard<'_, Output> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl tokio::io::AsyncWrite for Sink {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut output = self.output();
        output.size += bytes.len();
        let written = output.upload.write(bytes).map(|()| bytes.len());
        Poll::Ready(written.map_err(|error| io::Error::other(output.failure.insert(error).clone())))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[async_trait::async_trait]
impl lance_io::traits::Writer for Sink {
    async fn tell(&mut self) -> lance_core::Result<usize> {
        Ok(self.output().size)
    }

    async fn shutdown(&mut self) -> lance_core::Result<WriteResult> {
        Ok(WriteResult {
            size: self.output().size,
            e_tag: None,
        })
    }
}

type Encoder = Box<lance_file::writer::FileWriter>;

/// One Lance file.
pub(crate) struct FileWriter {
    sink: Sink,
    /// `None` while the encoder runs, and after it has failed.
    encoder: Option<Encoder>,
}

impl FileWriter {
    pub(crate) fn create(
        staging: &Staging,
        path: &str,
        schema: &Schema,
        version: ConcreteFileVersion,
    ) -> Result<Self> {
        staging.add(path);
        let sink = Sink(Arc::new(Mutex::new(Output {
            upload: staging.store.create(path)?,
            size: 0,
            failure: None,
        })));
        // Lance divides this among the columns.
        let buffer_bytes = staging.store.resources().share(BUFFER).max(1 << 20) as u64;
        let data_cache_bytes = Some(buffer_bytes.min(PAGE_BYTES * schema.fields.len() as u64));
        let options = FileWriterOptions {
            data_cache_bytes,
            keep_original_array: Some(true),
            ..Default::default()
        };
        let encoder = create_writer(version, Box::new(sink.clone()), schema.clone(), options)
            .map_err(|error| Error::unsupported(lance_message(error)))?;
        Ok(Self {
            sink,
            encoder: Some(Box::new(encoder)),
        })
    }

    /// Lends the encoder to some work, which runs on the companion thread.
    fn encode<Work>(&mut self, work: impl FnOnce(Encoder) -> Work) -> Result<()>
    where
        Work: Future<Output = lance_core::Result<Encoder>> + Send + 'static,
    {
        let encoder = self
            .encoder
            .take()
            .ok_or_else(|| Error::internal("a failed writer was used again"))?;
        let outcome = block_on(work(encoder))?;
        if let Some(failure) = self.sink.output().failure.take() {
            return Err(failure);
        }
        let outcome = outcome
            .ok_or_else(|| Error::unsupported("Lance's encoder cannot store these values"))?;
        self.encoder = Some(outcome.map_err(|error| {
            Error::invalid(format!(
                "Lance's encoder refused the rows: {}",
                lance_message(error)
            ))
        })?);
        Ok(())
    }

    pub(crate) fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.encode(async move |mut encoder| encoder.write_batch(&batch).await.map(|()| encoder))
    }

    pub(crate) fn set_metadata(&mut self, key: String, value: String) -> Result<()> {
        self.encode(async move |mut encoder| {
            encoder.add_schema_metadata(key, value);
            Ok(encoder)
        })
    }

    /// Adds a global buffer, and records its number under a key of the schema's metadata.
    pub(crate) fn attach(&mut self, key: String, bytes: bytes::Bytes) -> Result<()> {
        self.encode(async move |mut encoder| {
            let number = encoder.add_global_buffer(bytes).await?;
            encoder.add_schema_metadata(key, number.to_string());
            Ok(encoder)
        })
    }

    /// Makes the file durable, and gives its size.
    pub(crate) fn finish(mut self) -> Result<u64> {
        self.encode(async |mut encoder| encoder.finish().await.map(|_| encoder))?;
        let mut output = self.sink.output();
        output.upload.finish()?;
        Ok(output.size as u64)
    }
}

/// A fragment that is written but not committed.
#[derive(Clone)]
pub struct NewFragment {
    pub fragment: Arc<Fragment>,
    /// For the leading rows, the row that each one replaces, as `fragment id << 32 | position`.
    /// Needed only for stable row ids.
    pub origins: Vec<u64>,
}

impl NewFragment {
    /// The entry in `origins` for a row that replaces none, when later rows do.
    pub const NO_ORIGIN: u64 = u64::MAX;
}

pub(crate) fn check_storable(schema: &TableSchema, version: ConcreteFileVersion) -> Result<()> {
    use ConcreteFileVersion::{V2_0, V2_1};
    let is_unwritable = |field: &&lance_core::datatypes::Field| match version {
        V2_0 | V2_1 => field.is_blob_v2(),
        _ => field.is_blob() && !(field.is_blob_v2() && field.parent_id < 0),
    };
    if let Some(field) = schema.lance.fields_pre_order().find(is_unwritable) {
        return Err(Error::unsupported(format!(
            "Pennon does not write the blobs of {}, which are nested, or of another file version than the table",
            field.name
        )));
    }
    Ok(())
}

pub struct FragmentWriter {
    file: FileWriter,
    bases: Arc<Bases>,
    entry: lance::DataFile,
    dictionaries: Dictionaries,
    fields: Vec<lance_core::datatypes::Field>,
    rows: usize,
}

impl FragmentWriter {
    /// Starts a data file in the file version of `dataset`, or in the default one for a new
    /// dataset.
    pub fn create(
        staging: &Staging,
        schema: &TableSchema,
        dataset: Option<&Manifest>,
    ) -> Result<Self> {
        let version = dataset.map_or(DEFAULT_VERSION, |manifest| {
            manifest.lance.data_storage_format.version
        });
        Self::of_version(staging, schema, version)
    }

    pub(crate) fn of_version(
        staging: &Staging,
        schema: &TableSchema,
        version: ConcreteFileVersion,
    ) -> Result<Self> {
        check_storable(schema, version)?;
        let name = format!("{}.lance", uuid::Uuid::new_v4().simple());
        let (fields, columns) = data_file_columns(version, &schema.lance);
        let file = FileWriter::create(staging, &format!("data/{name}"), &schema.lance, version)?;
        let entry = lance::Fragment::new(0)
            .with_file(name, fields, columns, version, None)
            .files
            .remove(0);
        let bases = Arc::new(Bases::of(&staging.store, &Default::default()));
        Ok(Self {
            file,
            bases,
            entry,
            dictionaries: Dictionaries::of(&schema.declared)?,
            fields: schema.lance.fields.clone(),
            rows: 0,
        })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Bytes written so far, not counting those that wait in the encoder.
    pub fn bytes(&self) -> usize {
        self.file.sink.output().size
    }

    /// Reserves room in the file's dictionaries for as many leading rows as fit. Returns how many.
    ///
    /// After the first write, there is room only for values that were admitted before it.
    pub fn admit(&mut self, batch: &RecordBatch) -> Result<usize> {
        self.dictionaries.admit(batch)
    }

    /// Writes a batch, which must have the schema's Arrow types and only admitted rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        let batch = blob::prepare_all(&self.fields, self.dictionaries.narrow(batch)?)?;
        self.file
            .write(lance_arrow::json::convert_json_columns(&batch)?)
    }

    pub fn finish(mut self) -> Result<Arc<Fragment>> {
        self.entry.file_size_bytes = NonZero::new(self.file.finish()?).into();
        let mut fragment = lance::Fragment::new(0).with_physical_rows(self.rows);
        fragment.files.push(self.entry);
        Fragment::new(&self.bases, fragment)
    }
}
