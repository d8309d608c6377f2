//! Rows, grouped by the `key=value` folders that they belong in.
//!
//! Rows are gathered up to a budget, put in the order of their groups, and spilled as one run. A
//! group is then a slice of each run, with its rows in the order that they came in.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use pennon_files::partition_folder;
use pennon_format::{batch_bytes, spill};
use pennon_table::Feed;

use crate::{Error, Result};

const MOST_GROUPS: usize = 100_000;
/// The longest name that file systems take.
const LONGEST_FOLDER_NAME: usize = 255;

/// As DuckDB spells times in the names of folders.
const SPELLING: FormatOptions = FormatOptions::new()
    .with_display_error(false)
    .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"))
    .with_timestamp_tz_format(Some("%Y-%m-%d %H:%M:%S%.f%:z"));

/// A batch's number, and a row's position in it.
type Position = (usize, usize);

pub(super) struct Group {
    /// From the outermost to the innermost.
    pub folders: Vec<String>,
    gathered: Vec<Position>,
    /// Its rows in each run that has some.
    slices: Vec<(usize, Range<usize>)>,
}

#[derive(Default)]
pub(super) struct Groups {
    pub groups: Vec<Group>,
    by_values: HashMap<Vec<Option<String>>, usize>,
    gathered: Vec<RecordBatch>,
    gathered_bytes: usize,
    runs: Vec<RecordBatch>,
}

impl Groups {
    /// Groups by the columns `keys`, and keeps the columns `kept`.
    pub fn of(
        batches: impl Iterator<Item = Result<RecordBatch>>,
        keys: &[usize],
        kept: &[usize],
        most_heap_bytes: usize,
    ) -> Result<Self> {
        let mut groups = Self::default();
        for batch in batches {
            let batch = batch?;
            groups.gather(&batch.project(keys)?, batch.project(kept)?)?;
            // A run is a copy of the gathered rows.
            if groups.gathered_bytes > most_heap_bytes / 2 {
                let run = groups.take_run()?;
                groups.runs.extend(spill(run.as_slice())?);
            }
        }
        let last_run = groups.take_run()?;
        groups.runs.extend(last_run);
        Ok(groups)
    }

    pub fn rows_of(&self, group: &Group) -> impl Iterator<Item = RecordBatch> {
        group.slices.iter().flat_map(move |(run, rows)| {
            let starts = rows.clone().step_by(Feed::BATCH_ROWS);
            starts.map(move |start| {
                self.runs[*run].slice(start, Feed::BATCH_ROWS.min(rows.end - start))
            })
        })
    }

    fn gather(&mut self, keys: &RecordBatch, rows: RecordBatch) -> Result<()> {
        let mut columns = Vec::new();
        for key in keys.columns() {
            columns.push((
                ArrayFormatter::try_new(key, &SPELLING)?,
                key.logical_nulls(),
            ));
        }
        let mut values = vec![None::<String>; columns.len()];
        for row in 0..rows.num_rows() {
            for (value, (formatter, nulls)) in values.iter_mut().zip(&columns) {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    *value = None;
                } else {
                    let text = value.get_or_insert_default();
                    text.clear();
                    formatter.value(row).write(text)?;
                }
            }
            let group = match self.by_values.get(&values) {
                Some(&group) => group,
                None => self.add_group(keys, &values)?,
            };
            self.groups[group].gathered.push((self.gathered.len(), row));
        }
        self.gathered_bytes += batch_bytes(&rows) + rows.num_rows() * size_of::<Position>();
        self.gathered.push(rows);
        Ok(())
    }

    fn add_group(&mut self, keys: &RecordBatch, values: &[Option<String>]) -> Result<usize> {
        if self.groups.len() == MOST_GROUPS {
            return Err(Error::invalid(format!(
                "PARTITION_BY would make more than the limit of {MOST_GROUPS} files"
            )));
        }
        let mut folders = Vec::new();
        for (key, value) in keys.schema_ref().fields().iter().zip(values) {
            let folder = partition_folder(key.name(), value.as_deref());
            if folder.len() > LONGEST_FOLDER_NAME {
                return Err(Error::invalid(format!(
                    "a value of {} is too long for PARTITION_BY: its folder's name would have {} \
                     bytes, and the limit is {LONGEST_FOLDER_NAME}",
                    key.name(),
                    folder.len()
                )));
            }
            folders.push(folder);
        }
        self.by_values.insert(values.to_vec(), self.groups.len());
        self.groups.push(Group {
            folders,
            gathered: Vec::new(),
            slices: Vec::new(),
        });
        Ok(self.groups.len() - 1)
    }

    /// The gathered rows in the order of their groups, which note where they lie in the next run.
    fn take_run(&mut self) -> Result<Option<RecordBatch>> {
        let mut order = Vec::new();
        for group in self
            .groups
            .iter_mut()
            .filter(|group| !group.gathered.is_empty())
        {
            let start = order.len();
            order.extend(std::mem::take(&mut group.gathered));
            group.slices.push((self.runs.len(), start..order.len()));
        }
        let batches = std::mem::take(&mut self.gathered);
        self.gathered_bytes = 0;
        if order.is_empty() {
            return Ok(None);
        }
        Ok(Some(interleave_record_batch(
            &Vec::from_iter(&batches),
            &order,
        )?))
    }
}
