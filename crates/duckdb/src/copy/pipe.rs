//! DuckDB pushes rows and a write pulls them, so the write has a thread of its own.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{Builder, JoinHandle};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use pennon_format::{Error, ErrorKind, Result};
use pennon_table::Feed;

/// The way to a running write. Dropping it before [`Self::finish`] fails the write, and waits for
/// that to clean up.
pub struct Pipe {
    /// Sending `None` marks the end of the rows.
    sender: Option<SyncSender<Option<RecordBatch>>>,
    writer: Option<JoinHandle<Result<()>>>,
}

impl Pipe {
    pub fn open(
        schema: SchemaRef,
        write: impl FnOnce(Feed) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (sender, receiver) = sync_channel(0);
        let abandoned = |_| Error::new(ErrorKind::Interrupted, "the statement was abandoned");
        let batches =
            std::iter::from_fn(move || receiver.recv().map_err(abandoned).transpose()).fuse();
        let thread = Builder::new().name("pennon".into());
        let writer = thread.spawn(move || write(Feed::new(schema, batches)));
        let writer = writer.map_err(|error| Error::io("start", "a thread", &error))?;
        Ok(Self {
            sender: Some(sender),
            writer: Some(writer),
        })
    }

    pub fn send(&mut self, batch: RecordBatch) -> Result<()> {
        match &self.sender {
            Some(sender) if sender.send(Some(batch)).is_ok() => Ok(()),
            _ => self
                .outcome()
                .and(Err(Error::internal("a write ended early"))),
        }
    }

    pub fn finish(&mut self) -> Result<()> {
        if let Some(sender) = &self.sender {
            // If the write has failed already, its outcome tells why.
            let _ = sender.send(None);
        }
        self.outcome()
    }

    /// Closes the pipe, and waits for the write to end.
    fn outcome(&mut self) -> Result<()> {
        self.sender = None;
        let writer = self
            .writer
            .take()
            .ok_or_else(|| Error::invalid("the write has failed"))?;
        writer
            .join()
            .unwrap_or_else(|panic| Err(Error::from_panic(panic)))
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let _ = self.outcome();
    }
}
