//! The files of an inverted index: one of settings, and three for each partition.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch};
use pennon_format::{CacheKey, Error, Index, IndexFile, IndexFileWriter, Result, Staging, Store};
use pennon_scan::Meter;
use pennon_scan::index::read_columns;
use roaring::RoaringBitmap;

use crate::blocks::Codec;
use crate::build::Built;
use crate::partition::Columns;
use crate::{Partition, Settings};

pub(crate) const METADATA_FILE: &str = "metadata.lance";
const DELETED_FRAGMENTS: &str = "deleted_fragments";
pub(crate) const DICTIONARY: &str = "_token_fst_bytes";
pub(crate) const ROW_ID: &str = "_rowid";
pub(crate) const LENGTH: &str = "_num_tokens";
pub(crate) const POSTINGS: &str = "_posting";
pub(crate) const COUNT: &str = "_length";
pub(crate) const POSITIONS: &str = "_compressed_position";
pub(crate) const POSITION_STARTS: &str = "_position_block_offset";

// Keys of the files' metadata, with the values that Pennon writes.
const SETTINGS: &str = "params";
const PARTITIONS: &str = "partitions";
const BLOCK_SIZE: &str = "posting_block_size";
const TOKEN_FORMAT: (&str, &str) = ("token_set_format", "fst");
const TAIL_CODEC: (&str, &str) = ("posting_tail_codec", "varint_delta_v1");
const POSITIONS_LAYOUT: (&str, &str) = ("positions_layout", "shared_stream_v2");
const POSITIONS_CODEC: (&str, &str) = ("positions_codec", "packed_delta_v1");

fn names_of(partition: u64) -> [String; 3] {
    ["tokens", "docs", "invert"].map(|part| format!("part_{partition}_{part}.lance"))
}

fn says(file: &IndexFile, (key, value): (&str, &str)) -> bool {
    file.schema()
        .metadata()
        .get(key)
        .is_some_and(|of| of == value)
}

/// The id of the file of a partition's posting lists.
#[derive(Hash, PartialEq, Eq)]
struct PartitionKey(u64);

impl CacheKey for PartitionKey {
    type Value = Arc<Partition>;
}

/// The files of one segment, or of the index beside a generation.
pub struct Folder<'a> {
    pub store: Store,
    pub path: String,
    /// The manifest's record of the segment, if there is one.
    pub record: Option<&'a Index>,
}

impl Folder<'_> {
    fn open(&self, name: &str) -> Result<IndexFile> {
        let size = self.record.and_then(|record| record.file_size(name));
        IndexFile::open(&self.store, &format!("{}/{name}", self.path), size)
    }

    pub fn settings(&self) -> Result<Settings> {
        let file = self.open(METADATA_FILE)?;
        let settings = file.schema().metadata().get(SETTINGS);
        let settings = settings.and_then(|json| Settings::of_json(json).ok());
        settings.ok_or_else(|| file.damaged("its settings are missing or malformed"))
    }

    /// The fragments whose documents are still listed, though they no longer count.
    pub(crate) fn deleted_fragments(&self, meter: &Meter) -> Result<RoaringBitmap> {
        let file = self.open(METADATA_FILE)?;
        if file.rows() == 0 {
            return Ok(RoaringBitmap::new());
        }
        let values = read_columns(&file, &[DELETED_FRAGMENTS], 0..1, meter)?.remove(0);
        let bytes = values.as_binary_opt::<i32>().map(|values| values.value(0));
        let fragments = bytes.and_then(|bytes| RoaringBitmap::deserialize_from(bytes).ok());
        fragments.ok_or_else(|| file.damaged("its deleted fragments are malformed"))
    }

    pub fn partitions(&self, meter: &Meter) -> Result<Vec<Arc<Partition>>> {
        let file = self.open(METADATA_FILE)?;
        if !says(&file, TOKEN_FORMAT) {
            return Err(Error::unsupported(
                "Pennon does not read its list of tokens",
            ));
        }
        let numbers = file.schema().metadata().get(PARTITIONS);
        let numbers: Vec<u64> = numbers
            .and_then(|json| serde_json::from_str(json).ok())
            .ok_or_else(|| file.damaged("its list of partitions is missing or malformed"))?;
        self.store
            .map_requests(&numbers, |&number| self.partition(number, meter))
    }

    fn partition(&self, number: u64, meter: &Meter) -> Result<Arc<Partition>> {
        let [tokens, documents, lists] = names_of(number);
        let lists = self.open(&lists)?;
        self.store
            .cache()
            .get_or_load(PartitionKey(lists.id()), || {
                let codec = if says(&lists, (BLOCK_SIZE, "256")) {
                    Codec::Wide
                } else if says(&lists, TAIL_CODEC) {
                    Codec::V2
                } else {
                    Codec::V1
                };
                let has_positions = says(&lists, POSITIONS_LAYOUT) && says(&lists, POSITIONS_CODEC);
                let columns =
                    [self.open(&tokens)?, self.open(&documents)?, lists].map(Columns::File);
                let partition = Partition::new(columns, codec, has_positions, meter)?;
                let bytes = partition.bytes();
                Ok((Arc::new(partition), bytes))
            })
    }
}

/// Writes an index's files into a folder, and gives their names and sizes.
pub(crate) struct Writer<'a> {
    pub(crate) staging: &'a Staging,
    pub(crate) folder: &'a str,
    pub(crate) settings: &'a Settings,
}

impl Writer<'_> {
    pub(crate) fn partition(&self, number: u64, built: Built) -> Result<[(String, u64); 3]> {
        let [tokens, documents, lists] = names_of(number);
        let total = [("total_tokens", built.total_length.to_string())];
        Ok([
            self.file(tokens, built.tokens, Vec::new())?,
            self.file(documents, built.documents, total.into())?,
            self.file(lists, built.lists, self.layout())?,
        ])
    }

    /// Writes the file that lists the partitions, which must come last.
    pub(crate) fn finish(&self, partitions: &[u64]) -> Result<(String, u64)> {
        let mut none = Vec::new();
        let written = RoaringBitmap::new().serialize_into(&mut none);
        written.map_err(Error::internal)?;
        let deleted: ArrayRef = Arc::new(BinaryArray::from_vec(vec![&none]));
        let rows = RecordBatch::try_from_iter_with_nullable([(DELETED_FRAGMENTS, deleted, false)])?;
        let mut keys = self.layout();
        keys.extend([
            (TOKEN_FORMAT.0, TOKEN_FORMAT.1.to_owned()),
            (SETTINGS, self.settings.to_json()),
            (PARTITIONS, format!("{partitions:?}")),
        ]);
        self.file(METADATA_FILE.to_owned(), rows, keys)
    }

    fn layout(&self) -> Vec<(&'static str, String)> {
        let mut fixed = vec![TAIL_CODEC];
        if self.settings.with_position {
            fixed.extend([POSITIONS_LAYOUT, POSITIONS_CODEC]);
        }
        let fixed = fixed
            .into_iter()
            .map(|(key, value)| (key, value.to_owned()));
        let chosen = [
            ("format_version", self.settings.version().to_string()),
            (BLOCK_SIZE, self.settings.block_size.to_string()),
        ];
        fixed.chain(chosen).collect()
    }

    fn file(
        &self,
        name: String,
        rows: RecordBatch,
        keys: Vec<(&str, String)>,
    ) -> Result<(String, u64)> {
        /// The encoder takes a batch whole, so a larger one would make larger pages.
        const STEP: usize = 1 << 16;
        let keys: HashMap<_, _> = keys
            .into_iter()
            .map(|(key, of)| (key.to_owned(), of))
            .collect();
        let schema = rows.schema().as_ref().clone().with_metadata(keys);
        let path = format!("{}/{name}", self.folder);
        let mut writer = IndexFileWriter::create(self.staging, &path, &schema)?;
        for first in (0..rows.num_rows()).step_by(STEP) {
            writer.write(rows.slice(first, STEP.min(rows.num_rows() - first)))?;
        }
        Ok((name, writer.finish()?))
    }
}
