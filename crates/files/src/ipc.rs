//! Reading Arrow IPC files and streams.
//!
//! Arrow's own readers allocate whatever length a message claims, which aborts the process on a
//! damaged file. So the messages are framed here, and Arrow only decodes them.

use std::io::{BufReader, Read};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::reader::{FileDecoder, read_footer_length};
use arrow::ipc::{self, Block, MessageHeader, MetadataVersion};

use crate::batch::{BATCH_BYTES, Batches, generate};
use crate::error::{Fallible, Result, guard};
use crate::location::{Cursor, Location};

const DAMAGED: &str = "not Arrow IPC data, or truncated or damaged";
const FILE_MAGIC: &[u8] = b"ARROW1";
const CONTINUATION: [u8; 4] = [0xff; 4];
/// Neither LZ4 nor Zstandard expands its input more than this many times.
const MAX_EXPANSION: i64 = 1 << 15;

type Messages = Box<dyn FnMut() -> Fallible<Option<Message>> + Send>;

pub(crate) struct IpcReader {
    name: String,
    pub schema: SchemaRef,
    decoder: FileDecoder,
    messages: Messages,
}

impl IpcReader {
    /// Opens either format, as `.arrow` is used for both.
    pub fn open(location: &Location) -> Result<Self> {
        let name = &location.name;
        let file = location.open()?;
        if file
            .range(0, FILE_MAGIC.len())
            .is_ok_and(|magic| magic == FILE_MAGIC)
        {
            guard(name, DAMAGED, || Self::from_footer(name, file))
        } else {
            Self::from_stream(name, BufReader::new(file))
        }
    }

    pub fn from_stream(name: &str, mut reader: impl Read + Send + 'static) -> Result<Self> {
        guard(name, DAMAGED, || {
            let first = Message::read(&mut reader)?.ok_or("it is empty")?;
            let header = header(&first.bytes)?;
            let schema = header.header_as_schema().ok_or("it has no schema")?;
            let messages = Box::new(move || Message::read(&mut reader));
            Self::new(name, schema, header.version(), messages)
        })
    }

    fn from_footer(name: &str, file: Cursor) -> Fallible<Self> {
        let mut tail = [0; 10];
        let end = file.size.saturating_sub(tail.len() as u64);
        file.at(end).read_exact(&mut tail)?;
        let length = read_footer_length(tail)?;
        let bytes = file.range(end.saturating_sub(length as u64), length)?;
        let footer = ipc::root_as_footer(&bytes).map_err(|_| "its footer is unreadable")?;
        let blocks = [footer.dictionaries(), footer.recordBatches()];
        let offsets: Vec<i64> = blocks
            .into_iter()
            .flatten()
            .flatten()
            .map(Block::offset)
            .collect();
        let mut offsets = offsets.into_iter();
        let messages = Box::new(move || {
            let Some(offset) = offsets.next() else {
                return Ok(None);
            };
            let message = Message::read(&mut file.at(offset.try_into()?))?;
            Ok(Some(message.ok_or("a batch is missing")?))
        });
        let schema = footer.schema().ok_or("it has no schema")?;
        Self::new(name, schema, footer.version(), messages)
    }

    fn new(
        name: &str,
        schema: ipc::Schema,
        version: MetadataVersion,
        messages: Messages,
    ) -> Fallible<Self> {
        if !schema.endianness().equals_to_target_endianness() {
            return Err("it has another byte order than this machine".into());
        }
        let schema = Arc::new(fb_to_schema(schema));
        let decoder = FileDecoder::new(schema.clone(), version);
        Ok(Self {
            name: name.to_owned(),
            schema,
            decoder,
            messages,
        })
    }

    /// The given columns, in the writer's batches, which may be of any size.
    pub fn batches(mut self, columns: Vec<usize>) -> Batches {
        self.decoder = self.decoder.with_projection(columns);
        generate(move || self.next())
    }

    /// The next batch that has rows.
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        guard(&self.name, DAMAGED, || {
            while let Some(Message { block, bytes }) = (self.messages)()? {
                if header(&bytes)?.header_type() == MessageHeader::DictionaryBatch {
                    self.decoder.read_dictionary(&block, &bytes)?;
                    continue;
                }
                let batch = self.decoder.read_record_batch(&block, &bytes)?;
                let batch = batch.ok_or("a message is empty")?;
                if batch.num_rows() > 0 {
                    return Ok(Some(batch));
                }
            }
            Ok(None)
        })
    }
}

/// An encapsulated message: an 8-byte prefix, a header and a body.
struct Message {
    block: Block,
    bytes: Buffer,
}

impl Message {
    fn read(reader: &mut impl Read) -> Fallible<Option<Self>> {
        let mut length = [0; 4];
        if reader.read(&mut length[..1])? == 0 {
            return Ok(None);
        }
        reader.read_exact(&mut length[1..])?;
        if length == FILE_MAGIC[..4] {
            return Err("an Arrow file can't be read as a live stream".into());
        } else if length == CONTINUATION {
            reader.read_exact(&mut length)?;
        }
        if length == [0; 4] {
            return Ok(None);
        }
        let mut bytes = [CONTINUATION, length].concat();
        append(reader, i32::from_le_bytes(length).into(), &mut bytes)?;
        let body_start = bytes.len();
        let body_length = header(&bytes)?.bodyLength();
        append(reader, body_length, &mut bytes)?;
        check_lengths(header(&bytes)?, &bytes[body_start..]).ok_or("a length is impossible")?;
        let block = Block::new(0, body_start.try_into()?, body_length);
        Ok(Some(Self {
            block,
            bytes: bytes.into(),
        }))
    }
}

fn header(message: &[u8]) -> Fallible<ipc::Message<'_>> {
    Ok(ipc::root_as_message(&message[8..]).map_err(|_| "a message header is unreadable")?)
}

/// Reads `length` more bytes, taking memory only as they arrive.
fn append(reader: &mut impl Read, length: i64, bytes: &mut Vec<u8>) -> Fallible<()> {
    let length = usize::try_from(length).map_err(|_| "a length is negative")?;
    bytes.reserve(length.min(BATCH_BYTES));
    if reader.take(length as u64).read_to_end(bytes)? < length {
        return Err("it ends in the middle of a message".into());
    }
    Ok(())
}

/// Whether every buffer lies in the body, and claims a size that it could decompress to.
fn check_lengths(header: ipc::Message, body: &[u8]) -> Option<()> {
    let dictionary = header
        .header_as_dictionary_batch()
        .and_then(|batch| batch.data());
    let Some(batch) = header.header_as_record_batch().or(dictionary) else {
        return Some(());
    };
    let mut nodes = batch.nodes().into_iter().flatten();
    let rows_agree = nodes
        .next()
        .is_none_or(|first| first.length() == batch.length());
    for buffer in batch.buffers().into_iter().flatten() {
        let from_start = body.get(usize::try_from(buffer.offset()).ok()?..)?;
        let bytes = from_start.get(..usize::try_from(buffer.length()).ok()?)?;
        if let (Some(_), Some(claim)) = (batch.compression(), bytes.first_chunk())
            && i64::from_le_bytes(*claim) / MAX_EXPANSION > buffer.length()
        {
            return None;
        }
    }
    (rows_agree && batch.length() >= 0).then_some(())
}
