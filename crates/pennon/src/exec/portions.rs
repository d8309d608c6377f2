//! Cuts the batches that go into an `unnest`, which repeats their other columns for each item.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use pennon_format::decoded_bytes;

use crate::error::EngineResult;

type Node = Arc<dyn ExecutionPlan>;

#[derive(Clone, Debug)]
pub(crate) struct PortionsExec {
    pub(crate) input: Node,
    /// The places of the lists that are unnested.
    pub(crate) lists: Vec<usize>,
    /// How large the repeated columns of one batch may become.
    pub(crate) most_bytes: usize,
}

impl PortionsExec {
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

impl DisplayAs for PortionsExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl ExecutionPlan for PortionsExec {
    fn name(&self) -> &str {
        "PennonPortions"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Node> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Node>) -> EngineResult<Node> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            ..Self::clone(&self)
        }))
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let node = self.clone();
        let batches = self.input.execute(partition, context)?;
        let portions = batches.map_ok(move |batch| stream::iter(node.portions(batch)).map(Ok));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            portions.try_flatten(),
        )))
    }
}
