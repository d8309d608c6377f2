//! DuckDB pushes rows and a write pulls them, so the write has a thread of its own.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{Builder, JoinHandle};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use pennon_format::{Error, ErrorKind, Result};
use pennon_table::Feed;

/// Dropped before it is finished, it makes the write fail, and waits until that has cleared up.
pub struct Pipe {
    /// `None` ends the rows.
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
        let writer = Builder::new()
            .name("pennon".into())
            .spawn(move || write(Feed::new(schema, batches)));
        Ok(Self {
            sender: Some(sender),
            writer: Some(writer.map_err(|error| Error::io("start", "a thread", &error))?),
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
        // If the write has failed already, its outcome tells why.
        self.sender
            .iter()
            .for_each(|sender| drop(sender.send(None)));
        self.outcome()
    }

    fn outcome(&mut self) -> Result<()> {
        self.sender = None;
        let writer = self
            .writer
            .take()
            .ok_or_else(|| Error::invalid("the write has failed"))?;
        writer
            .join()
            .unwrap_or_else(|_| Err(Error::internal("the writer panicked")))
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let _ = self.outcome();
    }
}
