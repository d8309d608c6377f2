//! Reading a pipe whose writer may pause, without holding back the rows that have arrived.

use std::io::{self, BufReader, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::Schema;

use crate::batch::{Batches, generate};
use crate::error::{Error, Result};
use crate::input::{Input, required};
use crate::ipc::IpcReader;
use crate::location::STANDARD_INPUT;
use crate::options::{FileFormat, ReadOptions};
use crate::text::{Feed, Settings, Text};
use crate::{csv, json};

const BLOCK_BYTES: usize = 16 << 10;
const BLOCKS_AHEAD: usize = 256;
const BATCHES_AHEAD: usize = 8;
/// How long to wait for the reading thread when more input is very likely there already.
const CATCH_UP: Duration = Duration::from_millis(100);
/// How long to wait for an Arrow batch that may be in the middle of being decoded.
const DECODING: Duration = Duration::from_millis(1);

/// Reads rows as they arrive, up to `batch_rows` a batch. A batch is short only when the input
/// pauses or ends, or when its rows are very wide.
///
/// CSV and Arrow give the columns that they have, and JSON Lines those of `expected`. A bad row
/// makes its whole batch an error. Parquet can only be read once all of it has arrived.
pub fn stream(
    reader: impl Read + Send + 'static,
    options: &ReadOptions,
    expected: &Schema,
    batch_rows: usize,
) -> Result<Batches> {
    let settings = Settings::new(options, Some(expected))?;
    let batch_rows = batch_rows.max(1);
    let text = |reader| {
        Ok(Text::new(
            STANDARD_INPUT,
            Pipe::new(reader)?,
            settings.encoding,
        ))
    };
    match required(options.format, STANDARD_INPUT)? {
        FileFormat::Csv => csv::stream(text(reader)?, &settings, batch_rows),
        FileFormat::JsonLines => Ok(json::stream(text(reader)?, &settings, batch_rows)),
        FileFormat::Arrow => {
            let reader = IpcReader::from_stream(STANDARD_INPUT, BufReader::new(reader))?;
            let columns = (0..reader.schema.fields().len()).collect();
            let batches = in_background(reader.batches(columns), BATCHES_AHEAD)?;
            Ok(regroup(batches, batch_rows, DECODING))
        }
        FileFormat::Parquet => {
            let input = Input::spool(reader, options, Some(expected))?;
            let batches = (0..input.parts()).flat_map(move |part| {
                input
                    .read(part, None)
                    .unwrap_or_else(|error| Box::new([Err(error)].into_iter()))
            });
            Ok(regroup(
                in_background(batches, 1)?,
                batch_rows,
                Duration::MAX,
            ))
        }
    }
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

/// Cuts and joins batches to `batch_rows`, waiting no longer than `patience` to fill one.
fn regroup(
    source: Receiver<Result<RecordBatch>>,
    batch_rows: usize,
    patience: Duration,
) -> Batches {
    let mut held = None;
    generate(move || {
        let (mut pieces, mut room) = (Vec::new(), batch_rows);
        while room > 0 {
            let wait = if pieces.is_empty() {
                Duration::MAX
            } else {
                patience
            };
            match held.take().or_else(|| source.recv_timeout(wait).ok()) {
                None => break,
                Some(Err(error)) if pieces.is_empty() => return Err(error),
                Some(Err(error)) => {
                    held = Some(Err(error));
                    break;
                }
                Some(Ok(batch)) => {
                    let (rows, taken) = (batch.num_rows(), batch.num_rows().min(room));
                    held = (taken < rows).then(|| Ok(batch.slice(taken, rows - taken)));
                    pieces.push(batch.slice(0, taken));
                    room -= taken;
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

impl Feed for Pipe {
    fn block(&mut self) -> io::Result<Vec<u8>> {
        let block = self.peeked.take().or_else(|| self.blocks.recv().ok());
        let block = block.transpose()?.unwrap_or_default();
        self.behind = block.len() == BLOCK_BYTES;
        Ok(block)
    }

    fn is_ready(&mut self) -> bool {
        if self.peeked.is_none() {
            let patience = if std::mem::take(&mut self.behind) {
                CATCH_UP
            } else {
                Duration::ZERO
            };
            match self.blocks.recv_timeout(patience) {
                Ok(block) => self.peeked = Some(block),
                Err(error) => return error == RecvTimeoutError::Disconnected,
            }
        }
        true
    }
}
