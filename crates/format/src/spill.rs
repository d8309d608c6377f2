//! Moves rows out of the heap, into a temporary file that the system reads back as they are used.

use std::io::BufWriter;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;

use crate::{Error, ErrorKind, Result};

/// Returns the same rows, backed by a mapped temporary file. The file has no name, so it goes away
/// when the last batch is dropped or the process ends, even in a crash.
pub fn spill(batches: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
    write_and_map(batches).map_err(|error| {
        let folder = std::env::temp_dir();
        Error::new(
            ErrorKind::Io,
            format!(
                "cannot use a temporary file in {}: {error}",
                folder.display()
            ),
        )
    })
}

fn write_and_map(batches: &[RecordBatch]) -> std::result::Result<Vec<RecordBatch>, ArrowError> {
    let Some(first) = batches.first() else {
        return Ok(Vec::new());
    };
    let file = tempfile::tempfile()?;
    let mut writer = StreamWriter::try_new(BufWriter::new(&file), first.schema_ref())?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    writer.finish()?;
    writer.flush()?;

    // SAFETY: the file has no name, so nothing else can change it.
    let mapping = unsafe { memmap2::Mmap::map(&file) }?;
    tracing::debug!(bytes = mapping.len(), "spilled rows");
    let mut stream = Buffer::from(Bytes::from_owner(mapping));
    let mut decoder = StreamDecoder::new();
    let mut mapped = Vec::with_capacity(batches.len());
    while !stream.is_empty() {
        mapped.extend(decoder.decode(&mut stream)?);
    }
    Ok(mapped)
}
