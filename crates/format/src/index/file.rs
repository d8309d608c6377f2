//! An index's files, which are Lance files that belong to no fragment.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema as ArrowSchema;
use bytes::Bytes;
use lance_core::datatypes::{Field, Schema};
use lance_file::version::ConcreteFileVersion;

use crate::error::parse;
use crate::file::{DataFile, metadata};
use crate::write::FileWriter;
use crate::{CacheKey, ColumnReader, Error, Fetch, Reach, Result, Staging, Store, TableSchema};

#[derive(Hash, PartialEq, Eq)]
struct SchemaKey(u64);

impl CacheKey for SchemaKey {
    type Value = Arc<TableSchema>;
}

/// An open file of flat columns, and of lists of them.
pub struct IndexFile {
    file: Arc<DataFile>,
    schema: Arc<TableSchema>,
}

impl IndexFile {
    /// Rows are numbered as in a fragment, which limits their count.
    pub const MOST_ROWS: u64 = 1 << 31;

    /// `size` is the file's size according to the manifest, if recorded.
    pub fn open(store: &Store, path: &str, size: Option<u64>) -> Result<Self> {
        let file = DataFile::open(store, path, size)?;
        if file.rows() > Self::MOST_ROWS {
            let name = &file.name;
            return Err(Error::unsupported(format!("{name} has too many rows")));
        }
        let schema = store.cache().get_or_load(SchemaKey(file.id), || {
            let schema = TableSchema::of(&metadata(&file)?.file_schema)?;
            Ok((schema, 4096))
        });
        Ok(Self {
            schema: schema.map_err(|error| error.in_file(&file.name))?,
            file,
        })
    }

    /// Unique to the file's contents, for keys of the cache.
    pub fn id(&self) -> u64 {
        self.file.id
    }

    pub fn rows(&self) -> u32 {
        self.file.rows() as u32
    }

    pub fn schema(&self) -> &ArrowSchema {
        &self.schema.arrow
    }

    /// Whether reading takes the reference decoder, whatever the pages hold.
    pub fn is_slow(&self) -> bool {
        !self.file.has_layouts()
    }

    /// The bytes of one of the buffers that are stored beside the columns.
    pub fn buffer(&self, number: usize) -> Result<Bytes> {
        let contents = &self.file.contents;
        let metadata = metadata(&self.file)?;
        let buffer = metadata.file_buffers.get(number);
        let range = buffer.and_then(|of| Some(of.position..of.position.checked_add(of.size)?));
        let range = range.filter(|range| range.end <= contents.size());
        contents.read(range.ok_or_else(|| self.damaged("one of its buffers is missing"))?)
    }

    /// An error that names the file.
    pub fn damaged(&self, what: &str) -> Error {
        Error::damaged(what).in_file(&self.file.name)
    }

    pub fn reader(&self, name: &str) -> Result<ColumnReader> {
        let missing = || self.damaged(&format!("it has no column {name}"));
        let position = self.schema.position(name).ok_or_else(missing)?;
        let mut physical = BTreeMap::new();
        let mut next = 0;
        for column in &self.schema.columns[..=position] {
            physical.clear();
            self.number_columns(&column.lance, &mut next, &mut physical);
        }
        let column = &self.schema.columns[position];
        ColumnReader::stored(column, column, vec![(self.file.clone(), physical)])
    }

    /// Gives a field's physical columns their numbers. From file version 2.1 on, only leaves have one.
    fn number_columns(&self, field: &Field, next: &mut u32, physical: &mut BTreeMap<u32, u32>) {
        if field.children.is_empty() || !self.file.has_layouts() {
            physical.insert(field.id as u32, *next);
            *next += 1;
        }
        for child in &field.children {
            self.number_columns(child, next, physical);
        }
    }

    /// Starts fetching some rows of some of the file's columns together, if the file is remote.
    pub fn fetch(&self, readers: &mut [&mut ColumnReader], rows: &[Range<u32>]) -> Result<Fetch> {
        let mut fetch = Fetch::default();
        if self.file.contents.is_remote() {
            for reader in readers.iter() {
                reader.announce(rows, Reach::Rows, &mut fetch);
            }
            fetch.start();
            for reader in readers {
                reader.prefetch(rows, &mut fetch)?;
            }
        }
        Ok(fetch)
    }
}

pub struct IndexFileWriter(FileWriter);

impl IndexFileWriter {
    /// The schema's metadata is stored with it.
    pub fn create(staging: &Staging, path: &str, schema: &ArrowSchema) -> Result<Self> {
        let schema = parse(|| Schema::try_from(schema))?;
        FileWriter::create(staging, path, &schema, ConcreteFileVersion::V2_1).map(Self)
    }

    pub fn write(&mut self, rows: RecordBatch) -> Result<()> {
        self.0.write(rows)
    }

    /// Stores bytes beside the columns, and records their buffer's number under a key of the
    /// schema's metadata.
    pub fn attach(&mut self, key: &str, bytes: Vec<u8>) -> Result<()> {
        self.0.attach(key.to_owned(), bytes.into())
    }

    pub fn set_metadata(&mut self, key: &str, value: String) -> Result<()> {
        self.0.set_metadata(key.to_owned(), value)
    }

    /// Makes the file durable, and gives its size.
    pub fn finish(self) -> Result<u64> {
        self.0.finish()
    }
}
