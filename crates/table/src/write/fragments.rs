//! Cuts a stream of rows into fragments, and encodes several at once.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, MutableArrayData, RecordBatch, make_array};
use arrow::datatypes::DataType;
use pennon_format::{BATCH, batch_bytes, rows_within};
use pennon_format::{
    Fragment, FragmentWriter, Manifest, NewFragment, Result, Staging, TableSchema,
};
use pennon_scan::in_parallel;
use pennon_scan::zones::Recorder;

use crate::job::Tally;
use crate::{Batches, Job};

/// The default limit on a fragment's rows, as in Lance.
pub(crate) const FRAGMENT_ROWS: usize = 1 << 20;
pub(crate) const FRAGMENT_BYTES: usize = 2 << 30;
/// One reader of the input can't keep more encoders busy than this.
const MOST_ENCODERS: usize = 8;
/// An encoder takes batches whole, so larger ones would make larger pages.
const BATCH_ROWS: usize = 65_536;

/// Where new fragments go, and what they look like.
pub(crate) struct Destination<'a> {
    pub(crate) staging: &'a Staging,
    pub(crate) schema: &'a TableSchema,
    /// The dataset that the fragments are for, if it exists.
    pub(crate) dataset: Option<&'a Manifest>,
    pub(crate) fragment_rows: usize,
}

/// The input stream. One encoder at a time reads a fragment's worth of rows from it.
struct Supply<'a> {
    batches: Option<Batches<'a>>,
    left_over: Option<RecordBatch>,
    /// Rows that the last fragment could not take. They come before those in `left_over`.
    returned: Option<RecordBatch>,
    fragments: usize,
}

impl Supply<'_> {
    /// Returns the first `rows` of a batch from [`Self::next`], and puts the rest back.
    fn keep_first(&mut self, batch: RecordBatch, rows: usize) -> RecordBatch {
        if rows >= batch.num_rows() {
            return batch;
        }
        self.returned = Some(batch.slice(rows, batch.num_rows() - rows));
        batch.slice(0, rows)
    }

    fn next(&mut self, most_rows: usize) -> Result<Option<RecordBatch>> {
        if self.returned.is_some() {
            return Ok(self.returned.take());
        }
        while self
            .left_over
            .as_ref()
            .is_none_or(|batch| batch.num_rows() == 0)
        {
            self.left_over = self.batches.as_mut().and_then(Iterator::next).transpose()?;
            if self.left_over.is_none() {
                self.batches = None;
                break;
            }
        }
        Ok(self.left_over.as_mut().map(|batch| {
            let rows = rows_within(
                &batch.slice(0, most_rows.min(batch.num_rows())),
                BATCH.most_bytes,
            );
            std::mem::replace(batch, batch.slice(rows, batch.num_rows() - rows)).slice(0, rows)
        }))
    }
}

impl<'a> Destination<'a> {
    pub(crate) fn of(staging: &'a Staging, dataset: &'a Manifest) -> Self {
        Self {
            staging,
            schema: &dataset.schema,
            dataset: Some(dataset),
            fragment_rows: FRAGMENT_ROWS,
        }
    }

    /// Writes batches of the schema's types as fragments with zone maps, keeping the rows' order.
    pub(crate) fn write(
        &self,
        batches: Batches,
        tally: &Tally,
        job: &Job,
    ) -> Result<Vec<NewFragment>> {
        let is_small = batches.size_hint().1.is_some_and(|batches| batches <= 2);
        let encoders = if is_small {
            1
        } else {
            job.threads.min(MOST_ENCODERS)
        };
        let buffer_bytes = job
            .buffer_bytes()
            .min(job.resources.memory_limit() / 4 / encoders);
        let supply = Mutex::new(Supply {
            batches: Some(batches),
            left_over: None,
            returned: None,
            fragments: 0,
        });
        let encode = |_| {
            let written =
                std::iter::from_fn(|| self.write_next(&supply, buffer_bytes, tally).transpose());
            written.collect::<Result<Vec<_>>>().inspect_err(|_| {
                let mut supply = supply.lock().unwrap_or_else(PoisonError::into_inner);
                supply.batches = None;
                supply.left_over = None;
                supply.returned = None;
            })
        };
        let mut written = in_parallel(encoders, encoders, encode)?.concat();
        written.sort_by_key(|(place, _)| *place);
        Ok(written
            .into_iter()
            .map(|(_, fragment)| NewFragment {
                fragment,
                origins: Vec::new(),
            })
            .collect())
    }

    /// Writes one fragment, and returns it with its position in the stream. Buffers up to `room`
    /// bytes of input, so that the next encoder can start reading while this one encodes.
    fn write_next(
        &self,
        supply: &Mutex<Supply>,
        room: usize,
        tally: &Tally,
    ) -> Result<Option<(usize, Arc<Fragment>)>> {
        let mut supply = supply.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(first) = supply.next(self.fragment_rows.min(BATCH_ROWS))? else {
            return Ok(None);
        };
        let mut writer = FragmentWriter::create(self.staging, self.schema, self.dataset)?;
        let mut recorder = Recorder::new(self.schema);
        let mut encode = |writer: &mut FragmentWriter, batch: RecordBatch| {
            recorder.record(&batch)?;
            writer.write(&RecordBatch::try_new(
                batch.schema(),
                batch.columns().iter().map(unsliced).collect(),
            )?)?;
            tally.add(batch.num_rows())
        };
        let admitted = writer.admit(&first)?;
        let first = supply.keep_first(first, admitted);
        let mut rows = first.num_rows();
        let mut buffered = batch_bytes(&first);
        let mut waiting = VecDeque::from([(buffered, first)]);
        while supply.returned.is_none()
            && rows < self.fragment_rows
            && writer.bytes() < FRAGMENT_BYTES
        {
            tally.add(0)?;
            let Some(batch) = supply.next((self.fragment_rows - rows).min(BATCH_ROWS))? else {
                break;
            };
            if writer.admit(&batch)? < batch.num_rows() {
                supply.returned = Some(batch);
                break;
            }
            let bytes = batch_bytes(&batch);
            rows += batch.num_rows();
            buffered += bytes;
            waiting.push_back((bytes, batch));
            while let Some((bytes, oldest)) = waiting.pop_front_if(|_| buffered > room) {
                buffered -= bytes;
                encode(&mut writer, oldest)?;
            }
        }
        supply.fragments += 1;
        let place = supply.fragments;
        drop(supply);
        waiting
            .into_iter()
            .try_for_each(|(_, batch)| encode(&mut writer, batch))?;
        let fragment = writer.finish()?;
        recorder.store(self.staging, &fragment)?;
        Ok(Some((place, fragment)))
    }
}

/// Lance's encoder misplaces the NULLs of a slice of nested structs, so a column with structs is
/// copied.
fn unsliced(column: &ArrayRef) -> ArrayRef {
    fn has_struct(data_type: &DataType) -> bool {
        use DataType::*;
        match data_type {
            List(item) | LargeList(item) | FixedSizeList(item, _) => has_struct(item.data_type()),
            other => matches!(other, Struct(_) | Map(..)),
        }
    }
    if !has_struct(column.data_type()) {
        return column.clone();
    }
    let data = column.to_data();
    let mut copy = MutableArrayData::new(vec![&data], false, data.len());
    copy.extend(0, 0, data.len());
    make_array(copy.freeze())
}
