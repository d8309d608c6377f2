//! Cuts the batches that go into an `unnest`, which repeats their other columns for each item.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use pennon_format::decoded_bytes;

use super::Relay;
use crate::error::EngineResult;

#[derive(Clone, Debug)]
pub(crate) struct Portions {
    /// The places of the lists that are unnested.
    pub(crate) lists: Vec<usize>,
    /// How large the repeated columns of one batch may become.
    pub(crate) most_bytes: usize,
}

impl Portions {
    fn portions(&self, mut rest: RecordBatch) -> Vec<RecordBatch> {
        let mut portions = Vec::new();
        while rest.num_rows() > 0 {
            let mut portion = rest.clone();
            while portion.num_rows() > 1 && self.repeated_bytes(&portion) > self.most_bytes {
                portion = portion.slice(0, portion.num_rows() / 2);
            }
            rest = rest.slice(portion.num_rows(), rest.num_rows() - portion.num_rows());
            portions.push(portion);
        }
        portions
    }

    fn repeated_bytes(&self, batch: &RecordBatch) -> usize {
        let items = self.lists.iter().map(|list| items_in(batch.column(*list)));
        let others = (0..batch.num_columns()).filter(|place| !self.lists.contains(place));
        let bytes: usize = others.map(|place| decoded_bytes(batch.column(place))).sum();
        (bytes / batch.num_rows()).saturating_mul(items.max().unwrap_or(0))
    }
}

fn items_in(lists: &dyn Array) -> usize {
    let rows = lists.len();
    match lists.data_type() {
        DataType::List(_) => {
            let offsets = lists.as_list::<i32>().offsets();
            (offsets[rows] - offsets[0]) as usize
        }
        DataType::LargeList(_) => {
            let offsets = lists.as_list::<i64>().offsets();
            (offsets[rows] - offsets[0]) as usize
        }
        DataType::FixedSizeList(..) => lists.as_fixed_size_list().values().len(),
        _ => rows,
    }
}

impl Relay for Portions {
    const NAME: &str = "PennonPortions";

    fn relay(
        self,
        batches: SendableRecordBatchStream,
        _: Arc<TaskContext>,
    ) -> impl Stream<Item = EngineResult<RecordBatch>> + Send + 'static {
        let cut = move |batch| stream::iter(self.portions(batch)).map(Ok);
        batches.map_ok(cut).try_flatten()
    }
}
