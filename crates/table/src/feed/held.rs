//! Rows that can be read many times: in memory while they are few, and then in a temporary file.

use std::io::{BufReader, BufWriter};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use pennon_format::{Error, Result};
use tempfile::NamedTempFile;

use super::{Batches, batch_bytes};

/// Bounds what one step of a merge gathers from a batch.
const BATCH_ROWS: usize = 32_768;

pub(crate) struct Held {
    first: Vec<RecordBatch>,
    rest: Option<NamedTempFile>,
    pub(crate) rows: u64,
}

fn spill_error(error: impl std::fmt::Display) -> Error {
    let folder = std::env::temp_dir();
    Error::new(
        pennon_format::ErrorKind::Io,
        format!(
            "cannot use a temporary file in {}: {error}",
            folder.display()
        ),
    )
}

impl Held {
    pub(crate) fn new(
        schema: &Schema,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        bytes: usize,
    ) -> Result<Self> {
        let (mut held, mut room, mut spill) = (
            Self {
                first: Vec::new(),
                rest: None,
                rows: 0,
            },
            bytes,
            None,
        );
        for batch in batches {
            let batch = batch?;
            held.rows += batch.num_rows() as u64;
            room = room.saturating_sub(batch_bytes(&batch));
            if room == 0 && spill.is_none() {
                let file = held
                    .rest
                    .insert(NamedTempFile::new().map_err(spill_error)?)
                    .reopen()
                    .map_err(spill_error)?;
                spill =
                    Some(StreamWriter::try_new(BufWriter::new(file), schema).map_err(spill_error)?);
            }
            for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
                let part = batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start));
                match &mut spill {
                    Some(spill) => spill.write(&part).map_err(spill_error)?,
                    None => held.first.push(part),
                }
            }
        }
        spill
            .map(|mut spill| spill.finish().and_then(|()| spill.flush()))
            .transpose()
            .map_err(spill_error)?;
        Ok(held)
    }

    pub(crate) fn batches(&self) -> Result<Batches<'_>> {
        let open = |file: &NamedTempFile| {
            StreamReader::try_new(BufReader::new(file.reopen().map_err(spill_error)?), None)
                .map_err(spill_error)
        };
        let rest = self
            .rest
            .as_ref()
            .map(open)
            .transpose()?
            .into_iter()
            .flatten();
        Ok(Box::new(
            self.first
                .iter()
                .cloned()
                .map(Ok)
                .chain(rest.map(|batch| batch.map_err(spill_error))),
        ))
    }
}
