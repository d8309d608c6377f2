//! A page deep in a sorted result. A sample gives two keys that enclose it, and only the rows
//! between those are sorted.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::filter_record_batch;
use arrow::row::{OwnedRow, RowConverter, Rows};
use datafusion::common::Result;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use pennon_format::batch_bytes;

use super::kept::Kept;
use super::once::in_tasks;
use super::ranks::key_converter;
use super::{Batches, Node, Operator, Task, chain_over, given, take_rows};
use crate::exec::{leaf_properties, stream_of};

const SAMPLE_ROWS: usize = 1 << 16;

pub(crate) struct Page {
    pub(crate) order: LexOrdering,
    pub(crate) skip: usize,
    pub(crate) fetch: usize,
    /// The nodes between the limit and the sort, from the top down.
    pub(crate) projections: Vec<Node>,
}

/// The least and the greatest key to keep.
type Bounds = [Option<OwnedRow>; 2];

struct Search {
    page: Arc<Page>,
    converter: RowConverter,
    partitions: Vec<Kept>,
    task: Task,
}

impl Search {
    fn batches(&self) -> impl Iterator<Item = &RecordBatch> {
        self.partitions.iter().flat_map(|kept| &kept.batches)
    }

    fn keys(&self, batch: &RecordBatch) -> Result<Rows> {
        let keys = self.page.order.iter().map(|key| &key.expr);
        Ok(self
            .converter
            .convert_columns(&evaluate_expressions_to_arrays(keys, batch)?)?)
    }

    /// The keys of one row in every `step`, sorted.
    fn sample(&self, step: usize) -> Result<Vec<OwnedRow>> {
        let (mut sample, mut first) = (Vec::new(), 0);
        for batch in self.batches() {
            let rows = (first..batch.num_rows())
                .step_by(step)
                .map(|row| row as u32);
            let rows = UInt32Array::from_iter_values(rows);
            first = first + rows.len() * step - batch.num_rows();
            sample.extend(
                self.keys(&take_rows(batch, &rows)?)?
                    .iter()
                    .map(|key| key.owned()),
            );
        }
        sample.sort_unstable();
        Ok(sample)
    }

    /// How many rows of a partition are below the bounds, and those within them.
    async fn split(
        self: Arc<Self>,
        partition: usize,
        [low, high]: Bounds,
    ) -> Result<(usize, Kept)> {
        let (mut below, mut within) = (0, Kept::new(&self.task));
        let (low, high) = (
            low.as_ref().map(OwnedRow::row),
            high.as_ref().map(OwnedRow::row),
        );
        for batch in &self.partitions[partition].batches {
            let keys = self.keys(batch)?;
            let is_within = |key| {
                let is_below = low.is_some_and(|low| key < low);
                below += usize::from(is_below);
                !is_below && high.is_none_or(|high| key <= high)
            };
            let is_within = BooleanArray::new(keys.iter().map(is_within).collect(), None);
            within.push(filter_record_batch(batch, &is_within)?)?;
            tokio::task::coop::consume_budget().await;
        }
        Ok((below, within.finish()?))
    }

    /// Some rows that include the page, and how many sort before them.
    async fn enclose(self: Arc<Self>) -> Result<(usize, Vec<Kept>)> {
        let rows: usize = self.batches().map(RecordBatch::num_rows).sum();
        let bytes: usize = self.batches().map(batch_bytes).sum();
        let step = (rows / SAMPLE_ROWS)
            .max(bytes / self.task.batch_bytes().max(1))
            .max(3);
        let sample = self.sample(step)?;
        let start = self.page.skip.min(rows);
        let end = start.saturating_add(self.page.fetch).min(rows);
        // Four standard deviations of a key's place in the sample. A miss only costs another pass.
        let mut margin = if self.task.is_stressed() {
            0
        } else {
            2 * sample.len().isqrt()
        };
        loop {
            let low = (start / step)
                .checked_sub(margin)
                .and_then(|low| sample.get(low));
            let bounds = [low.cloned(), sample.get(end / step + margin).cloned()];
            let split = |partition| self.clone().split(partition, bounds.clone());
            let parts = in_tasks((0..self.partitions.len()).map(split)).await?;
            let (below, within): (Vec<usize>, Vec<Kept>) = parts.into_iter().unzip();
            let below: usize = below.iter().sum();
            let kept = within.iter().flat_map(|kept| &kept.batches);
            if below <= start && end <= below + kept.map(RecordBatch::num_rows).sum::<usize>() {
                return Ok((below, within));
            }
            margin = margin * 4 + 1;
        }
    }
}

impl Operator for Page {
    fn describe(&self) -> String {
        format!(
            "PennonPage: expr=[{}], skip={}, fetch={}",
            self.order, self.skip, self.fetch
        )
    }

    fn execute(self: Arc<Self>, task: Task) -> Result<Batches> {
        Ok(task.clone().later(async move {
            let input = &task.inputs[0];
            let search = Search {
                page: self.clone(),
                converter: key_converter(&self.order, &input.schema())?,
                partitions: Kept::all_of(input.clone(), task.clone()).await?,
                task: task.clone(),
            };
            let (below, within) = Arc::new(search).enclose().await?;
            let rows = given(leaf_properties(input.schema(), 1), move |task| {
                let batches: Vec<_> = within
                    .iter()
                    .flat_map(|kept| kept.batches.clone())
                    .collect();
                let copy =
                    |batch: RecordBatch| Ok(super::buckets::copied(&batch.schema(), &[batch])?);
                Ok(stream_of(task.schema, batches.into_iter().map(copy)))
            });
            let sorted = Arc::new(SortExec::new(self.order.clone(), rows));
            let page = GlobalLimitExec::new(sorted, self.skip - below, Some(self.fetch));
            chain_over(&self.projections, Arc::new(page))?.execute(0, task.context)
        }))
    }
}
