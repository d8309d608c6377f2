//! One entry of the write-ahead log: an Arrow IPC stream. Pennon appends a trailer, which Lance's
//! reader never reaches.
//!
//! The trailer is a nonce (8 bytes), a CRC-32 of everything before it (4), and a mark (4).

use std::collections::HashMap;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use bytes::Bytes;

use super::Layout;
use crate::error::parse;
use crate::{Error, Result};

const EPOCH: &str = "writer_epoch";
const GENERATION: &str = "generation";
const FENCE: &str = "fence_sentinel";
const MARK: &[u8] = b"PNW1";
const NONCE_BYTES: usize = 8;
const END_OF_STREAM: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];

pub struct Entry {
    /// The entry's location, for messages.
    pub(super) name: String,
    pub(super) batches: Vec<RecordBatch>,
    pub epoch: u64,
    /// The generation that the writer assigned the entry to. Pennon's entries name none, which
    /// leaves a Lance writer free to choose where generations end.
    generation: Option<u64>,
    pub bytes: usize,
}

impl Entry {
    /// An upper bound on the size of a fence, the entry that opens an epoch.
    pub const FENCE_BYTES: u64 = 1024;

    pub(super) fn decode(bytes: Bytes, name: String) -> Result<Self> {
        let size = bytes.len();
        let read = || {
            let mut stream = Buffer::from(stream_of(bytes)?);
            let mut decoder = StreamDecoder::new();
            let mut batches = Vec::new();
            parse(|| {
                while !stream.is_empty() {
                    batches.extend(decoder.decode(&mut stream)?);
                }
                decoder.finish()
            })?;
            let schema = decoder
                .schema()
                .ok_or_else(|| Error::damaged("it has no schema"))?;
            let number = |key| {
                schema
                    .metadata()
                    .get(key)
                    .map(|text: &String| parse(|| text.parse::<u64>()))
                    .transpose()
            };
            let epoch = number(EPOCH)?.filter(|epoch| epoch >> 62 == 0);
            Ok((
                batches,
                epoch.ok_or_else(|| Error::damaged("it names no epoch"))?,
                number(GENERATION)?,
            ))
        };
        let (batches, epoch, generation) = read().map_err(|error: Error| error.in_file(&name))?;
        Ok(Self {
            name,
            batches,
            epoch,
            generation,
            bytes: size,
        })
    }

    /// Whether the entry is a fence, which opens an epoch and holds no rows.
    pub fn is_fence(&self) -> bool {
        self.batches.is_empty()
    }

    /// Whether the entry has rows that no generation before `next_generation` holds. Its position
    /// alone can't tell, since Lance may record too early a position as a flush's end.
    pub fn is_unflushed(&self, next_generation: u64) -> bool {
        self.batches.iter().any(|batch| batch.num_rows() > 0)
            && self.generation.is_none_or(|own| own >= next_generation)
    }

    /// The batches come from [`Layout::stored_rows`].
    pub fn encode(layout: &Layout, epoch: u64, batches: &[RecordBatch]) -> Result<Bytes> {
        // Lance's replay fails unless the other metadata keys are exactly the table's.
        let mut schema = layout.logged.clone();
        schema.metadata.remove(GENERATION);
        schema.metadata.insert(EPOCH.into(), epoch.to_string());
        let mut stored = Vec::new();
        for batch in batches {
            stored.extend(layout.with_stored_keys(batch)?);
        }
        Ok(write(&schema, &stored)?)
    }

    /// Encodes the entry that opens an epoch. Storing it at the position that the previous writer
    /// would use next fences that writer out.
    pub fn fence(epoch: u64) -> Result<Bytes> {
        let metadata = HashMap::from([
            (EPOCH.into(), epoch.to_string()),
            (FENCE.into(), "true".into()),
        ]);
        Ok(write(&Schema::empty().with_metadata(metadata), &[])?)
    }
}

fn write(schema: &Schema, batches: &[RecordBatch]) -> std::result::Result<Bytes, ArrowError> {
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), schema, options)?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    let mut bytes = writer.into_inner()?;
    bytes.extend(rand::random::<[u8; NONCE_BYTES]>());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes.extend(MARK);
    Ok(bytes.into())
}

/// The IPC stream of an entry, without its trailer. Verifies the checksum, if there is one.
fn stream_of(bytes: Bytes) -> Result<Bytes> {
    let end = match bytes.strip_suffix(MARK).and_then(<[u8]>::split_last_chunk) {
        Some((body, checksum)) if crc32fast::hash(body) == u32::from_le_bytes(*checksum) => {
            body.len().saturating_sub(NONCE_BYTES)
        }
        Some(_) => return Err(Error::damaged("its checksum is wrong")),
        None => bytes.len(),
    };
    if !bytes[..end].ends_with(&END_OF_STREAM) {
        return Err(Error::damaged("it is truncated, or not a log entry"));
    }
    Ok(bytes.slice(..end))
}
