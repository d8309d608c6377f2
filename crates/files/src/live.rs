//! Reading a pipe whose writer may pause, without holding back the rows that have arrived.

use std::io::{self, BufReader, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{Fields, Schema};

use crate::batch::{BatchLimit, Batches, cut, generate};
use crate::compression::Decoder;
use crate::error::{Error, Result};
use crate::file::require_format;
use crate::input::{ColumnOrigin, Input, arrange, with_wide_keys};
use crate::ipc::IpcReader;
use crate::location::STANDARD_INPUT;
use crate::options::{FileFormat, ReadOptions};
use crate::size::decoded_bytes;
use crate::text::{BlockSource, Settings, TextReader};
use crate::{csv, json};

const BLOCK_BYTES: usize = 16 << 10;
const BLOCKS_AHEAD: usize = 256;
const BATCHES_AHEAD: usize = 8;
/// How long to wait for the reading thread when more input is very likely there already.
const CATCH_UP_TIMEOUT: Duration = Duration::from_millis(100);
/// How long to wait for an Arrow batch that may be in the middle of being decoded.
const DECODING_TIMEOUT: Duration = Duration::from_millis(1);

/// Gives the columns of a table that may change while it is written to. `None` if they are unknown.
pub type Expected = Box<dyn Fn() -> Option<Fields> + Send>;

/// Reads rows as they arrive, up to `batch_rows` a batch. A batch is short only when the input
/// pauses or ends, or when it has about 16 MiB. If `options` has [`ReadOptions::batch_rows`], that
/// is the row count instead, and a batch may have up to 1 GiB.
///
/// CSV and Arrow give the columns that they have, and JSON Lines those of `expected`. A bad row
/// makes its whole batch an error. Parquet can only be read once all of it has arrived.
pub fn stream(
    reader: impl Read + Send + 'static,
    options: &ReadOptions,
    expected: &Schema,
    batch_rows: usize,
) -> Result<Batches> {
    stream_following(reader, options, (expected, Box::new(|| None)), batch_rows)
}

/// Like [`stream`]. Each batch of JSON has the columns that `latest` gives when it has arrived.
pub fn stream_following(
    reader: impl Read + Send + 'static,
    options: &ReadOptions,
    (expected, latest): (&Schema, Expected),
    batch_rows: usize,
) -> Result<Batches> {
    let settings = Settings::new(options, Some(expected))?;
    let limit = match options.batch_rows {
        Some(rows) => BatchLimit::chosen(rows),
        None => BatchLimit {
            rows: batch_rows.max(1),
            ..BatchLimit::DEFAULT
        },
    };
    let text = |reader| {
        Ok(TextReader::new(
            STANDARD_INPUT,
            Pipe::new(Decoder::new(STANDARD_INPUT, reader))?,
            settings.encoding,
        ))
    };
    match require_format(options.format, STANDARD_INPUT)? {
        FileFormat::Csv => Ok(cut(csv::stream(text(reader)?, &settings, limit)?, limit)),
        FileFormat::JsonLines => Ok(cut(
            json::stream(text(reader)?, settings.clone(), limit, latest),
            limit,
        )),
        FileFormat::Arrow => {
            let batches = in_background(arrow_batches(reader)?, BATCHES_AHEAD)?;
            Ok(regroup(batches, limit, DECODING_TIMEOUT))
        }
        FileFormat::Parquet => {
            let input = Input::spool(reader, options, Some(expected))?;
            let batches = (0..input.parts()).flat_map(move |part| {
                input
                    .read(part, None)
                    .unwrap_or_else(|error| Box::new([Err(error)].into_iter()))
            });
            Ok(regroup(in_background(batches, 1)?, limit, Duration::MAX))
        }
    }
}

/// All the columns of an Arrow stream, with wide dictionary keys so that its batches can be joined.
fn arrow_batches(reader: impl Read + Send + 'static) -> Result<Batches> {
    let reader = IpcReader::from_stream(STANDARD_INPUT, BufReader::new(reader))?;
    let schema = with_wide_keys(&reader.schema);
    let columns = 0..schema.fields().len();
    let origins: Vec<_> = columns.clone().map(ColumnOrigin::Own).collect();
    let batches = cut(reader.batches(columns.collect()), BatchLimit::DEFAULT);
    Ok(Box::new(batches.map(move |batch| {
        arrange(STANDARD_INPUT, &batch?, &origins, &schema)
    })))
}

/// Drains an iterator on a thread, which ends with it or once nobody listens.
fn in_background<T: Send + 'static>(
    mut items: impl Iterator<Item = T> + Send + 'static,
    ahead: usize,
) -> Result<Receiver<T>> {
    let (sender, receiver) = sync_channel(ahead);
    std::thread::Builder::new()
        .name("pennon-input".to_owned())
        .spawn(move || items.try_for_each(|item| sender.send(item)).is_ok())
        .map_err(|error| Error::io(STANDARD_INPUT, error))?;
    Ok(receiver)
}

/// Cuts and joins batches to the limit, waiting no longer than `timeout` to fill one.
fn regroup(source: Receiver<Result<RecordBatch>>, limit: BatchLimit, timeout: Duration) -> Batches {
    // What was received but didn't fit into the last batch: the rest of a batch, or an error.
    let mut held = None;
    generate(move || {
        let mut pieces = Vec::new();
        let mut room = limit;
        while room.rows > 0 && room.bytes > 0 {
            let wait = if pieces.is_empty() {
                Duration::MAX
            } else {
                timeout
            };
            match held.take().or_else(|| source.recv_timeout(wait).ok()) {
                None => break,
                Some(Err(error)) if pieces.is_empty() => return Err(error),
                Some(Err(error)) => {
                    held = Some(Err(error));
                    break;
                }
                Some(Ok(batch)) => {
                    let fitting = room.rows_that_fit(&batch);
                    let taken = if pieces.is_empty() {
                        fitting.max(1).min(batch.num_rows())
                    } else {
                        fitting
                    };
                    pieces.push(batch.slice(0, taken));
                    if taken < batch.num_rows() {
                        held = Some(Ok(batch.slice(taken, batch.num_rows() - taken)));
                        break;
                    }
                    room.rows -= taken;
                    room.bytes = room.bytes.saturating_sub(decoded_bytes(&batch, 0..taken));
                }
            }
        }
        let joined = pieces
            .first()
            .map(|first| concat_batches(first.schema_ref(), &pieces));
        joined
            .transpose()
            .map_err(|error| Error::in_file(STANDARD_INPUT, error))
    })
}

/// A reader that can tell whether reading would block.
struct Pipe {
    blocks: Receiver<io::Result<Vec<u8>>>,
    peeked: Option<io::Result<Vec<u8>>>,
    /// The last read filled its block, so the writer is probably ahead of us.
    behind: bool,
}

impl Pipe {
    fn new(mut reader: impl Read + Send + 'static) -> Result<Self> {
        let blocks = std::iter::from_fn(move || {
            let mut block = vec![0; BLOCK_BYTES];
            loop {
                match reader.read(&mut block) {
                    Ok(0) => return None,
                    Ok(count) => break block.truncate(count),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Some(Err(error)),
                }
            }
            Some(Ok(block))
        });
        Ok(Self {
            blocks: in_background(blocks, BLOCKS_AHEAD)?,
            peeked: None,
            behind: false,
        })
    }
}

impl BlockSource for Pipe {
    fn block(&mut self) -> io::Result<Vec<u8>> {
        let block = self.peeked.take().or_else(|| self.blocks.recv().ok());
        let block = block.transpose()?.unwrap_or_default();
        self.behind = block.len() == BLOCK_BYTES;
        Ok(block)
    }

    fn is_ready(&mut self) -> bool {
        if self.peeked.is_none() {
            let timeout = if self.behind {
                CATCH_UP_TIMEOUT
            } else {
                Duration::ZERO
            };
            self.behind = false;
            match self.blocks.recv_timeout(timeout) {
                Ok(block) => self.peeked = Some(block),
                Err(error) => return error == RecvTimeoutError::Disconnected,
            }
        }
        true
    }
}
