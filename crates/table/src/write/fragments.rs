//! Cuts a stream of rows into fragments, and encodes several at once.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, MutableArrayData, RecordBatch, make_array};
use arrow::datatypes::DataType;
use pennon_format::{
    Fragment, FragmentWriter, Manifest, NewFragment, Result, Staging, TableSchema,
};
use pennon_scan::in_parallel;
use pennon_scan::zones::Recorder;

use super::dictionaries::Dictionaries;
use crate::feed::batch_bytes;
use crate::job::Tally;
use crate::{Batches, Job};

/// As in Lance.
pub(crate) const FRAGMENT_ROWS: usize = 1 << 20;
pub(crate) const FRAGMENT_BYTES: usize = 2 << 30;
/// One reader can't keep more encoders busy than this.
const MOST_ENCODERS: usize = 8;
/// An encoder takes batches whole, so larger ones would make larger pages.
const BATCH_ROWS: usize = 65_536;

/// Where new fragments go, and what they look like.
pub(crate) struct Layout<'a> {
    pub(crate) staging: &'a Staging,
    pub(crate) schema: &'a TableSchema,
    /// The dataset that they are for, if it exists.
    pub(crate) dataset: Option<&'a Manifest>,
    pub(crate) fragment_rows: usize,
}

/// The stream, which one encoder at a time reads a fragment's worth from.
struct Supply<'a> {
    batches: Option<Batches<'a>>,
    left_over: Option<RecordBatch>,
    /// Rows that the last fragment could not take, and that come before those left over.
    returned: Option<RecordBatch>,
    fragments: usize,
}

impl Supply<'_> {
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
            let rows = most_rows.min(batch.num_rows());
            std::mem::replace(batch, batch.slice(rows, batch.num_rows() - rows)).slice(0, rows)
        }))
    }
}

impl<'a> Layout<'a> {
    pub(crate) fn of(staging: &'a Staging, dataset: &'a Manifest) -> Self {
        Self {
            staging,
            schema: &dataset.schema,
            dataset: Some(dataset),
            fragment_rows: FRAGMENT_ROWS,
        }
    }

    /// The batches have the schema's types. The fragments keep their order, and have zone maps.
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
            .memory_limit
            .map_or(job.buffer_bytes(), |_| job.buffer_bytes() / encoders);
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
                (supply.batches, supply.left_over, supply.returned) = (None, None, None);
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

    /// Reads ahead as far as its buffer allows, so that the next encoder can start while this one is at work.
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
        let (mut writer, mut recorder) = (
            FragmentWriter::create(self.staging, self.schema, self.dataset)?,
            Recorder::new(self.schema),
        );
        let mut encode = |writer: &mut FragmentWriter, batch: RecordBatch| {
            recorder.record(&batch)?;
            writer.write(&RecordBatch::try_new(
                batch.schema(),
                batch.columns().iter().map(unsliced).collect(),
            )?)?;
            tally.add(batch.num_rows())
        };
        let (mut rows, mut buffered) = (first.num_rows(), batch_bytes(&first));
        let mut dictionaries = Dictionaries::of(&self.schema.arrow);
        dictionaries.admit(&first)?;
        let mut waiting = VecDeque::from([(buffered, first)]);
        while rows < self.fragment_rows && writer.bytes() < FRAGMENT_BYTES {
            tally.add(0)?;
            let Some(batch) = supply.next((self.fragment_rows - rows).min(BATCH_ROWS))? else {
                break;
            };
            if !dictionaries.admit(&batch)? {
                supply.returned = Some(batch);
                break;
            }
            let bytes = batch_bytes(&batch);
            (rows, buffered) = (rows + batch.num_rows(), buffered + bytes);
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

/// Lance's encoder misplaces the NULLs of a slice of nested structs, so a column with structs is copied.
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
