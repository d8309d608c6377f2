//! Reserves memory on behalf of an operator that buffers all its input without reserving any.

use std::fmt;
use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;
use pennon_format::batch_bytes;

use crate::error::EngineResult;

type Node = Arc<dyn ExecutionPlan>;

/// The operator holds the input batches, and then their concatenation too.
const COPIES: usize = 2;

/// Passes its input through unchanged, and reserves memory for each batch.
#[derive(Debug)]
pub(crate) struct ReserveExec {
    pub(crate) input: Node,
    /// The name of the operator above, for out-of-memory errors.
    pub(crate) operator: &'static str,
}

impl DisplayAs for ReserveExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl ExecutionPlan for ReserveExec {
    fn name(&self) -> &str {
        "PennonReserve"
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
            operator: self.operator,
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
        let reservation = MemoryConsumer::new(self.operator).register(context.memory_pool());
        let batches = self.input.execute(partition, context)?.map(move |batch| {
            let batch = batch?;
            reservation.try_grow(COPIES * batch_bytes(&batch))?;
            Ok(batch)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
