//! Turns a panic in a worker's task into an error. Otherwise the task's stream would just end, and
//! look like a complete result.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_distributed::BroadcastExec;
use futures::StreamExt;

use crate::Error;
use crate::error::{EngineResult, to_engine};

type Node = Arc<dyn ExecutionPlan>;

/// Wraps a stage in a guard. A repartition or broadcast at its root is replaced when the task
/// starts, so the guard goes below that node.
pub(super) fn guarded(stage: Node) -> EngineResult<Node> {
    if stage.is::<RepartitionExec>() || stage.is::<BroadcastExec>() {
        let input = stage.children()[0].clone();
        return stage.with_new_children(vec![Arc::new(GuardExec(input))]);
    }
    Ok(Arc::new(GuardExec(stage)))
}

#[derive(Debug)]
struct GuardExec(Node);

impl DisplayAs for GuardExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl ExecutionPlan for GuardExec {
    fn name(&self) -> &str {
        "PennonGuard"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Node> {
        vec![&self.0]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Node>) -> EngineResult<Node> {
        Ok(Arc::new(Self(children.swap_remove(0))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(crate::exec::added())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let batches = AssertUnwindSafe(self.0.execute(partition, context)?).catch_unwind();
        let batches = batches.map(|batch| {
            batch.unwrap_or_else(|payload| Err(to_engine(Error::from_panic(payload))))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
