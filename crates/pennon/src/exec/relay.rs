//! A node that passes on its input's rows in their order, and does some work on the way.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::Stream;

use crate::error::EngineResult;

type Node = Arc<dyn ExecutionPlan>;

pub(crate) trait Relay: Clone + fmt::Debug + Send + Sync + 'static {
    /// The node's name in a plan.
    const NAME: &str;

    /// Gives the same rows as one partition's `batches`.
    fn relay(
        self,
        batches: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> impl Stream<Item = EngineResult<RecordBatch>> + Send + 'static;

    /// Puts this between a node and its only input.
    fn insert_below(self, node: Node) -> EngineResult<Node> {
        let input = node.children()[0].clone();
        node.with_new_children(vec![Arc::new(RelayExec { input, relay: self })])
    }
}

#[derive(Debug)]
pub(crate) struct RelayExec<R> {
    input: Node,
    relay: R,
}

impl<R: Relay> DisplayAs for RelayExec<R> {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(R::NAME)
    }
}

impl<R: Relay> ExecutionPlan for RelayExec<R> {
    fn name(&self) -> &str {
        R::NAME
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
            relay: self.relay.clone(),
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
        let batches = self.input.execute(partition, context.clone())?;
        let batches = self.relay.clone().relay(batches, context);
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
