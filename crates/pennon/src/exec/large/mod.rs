//! Operators for large inputs. Each stands in for some of DataFusion's in a finished plan, and most
//! run those on parts of their input.

mod aggregate;
mod buckets;
mod by_bucket;
mod kept;
mod keys;
mod once;
mod page;
mod range_join;
mod ranks;
mod shared;
mod spill_join;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{Stream, TryStreamExt};

pub(crate) use aggregate::{FinalAggregate, PartialAggregate};
pub(crate) use by_bucket::{ByBucket, Shortcut};
pub(crate) use keys::coded_text;
pub(crate) use page::Page;
pub(crate) use range_join::RangeJoin;
pub(crate) use ranks::Ranks;
pub(crate) use shared::Shared;
pub(crate) use spill_join::SpillingJoin;

use crate::settings::Settings;
use crate::statement::Statement;

type Node = Arc<dyn ExecutionPlan>;
type Batches = SendableRecordBatchStream;

pub(crate) trait Operator: Any + Send + Sync {
    /// The node's line in a plan.
    fn describe(&self) -> String;

    fn execute(self: Arc<Self>, task: Task) -> Result<Batches>;
}

/// One partition's share of an operator's work.
#[derive(Clone)]
pub(crate) struct Task {
    inputs: Vec<Node>,
    partition: usize,
    partitions: usize,
    schema: SchemaRef,
    context: Arc<TaskContext>,
    spilled_bytes: Count,
}

impl Task {
    /// Whether a test wants every input treated as too large.
    fn is_stressed(&self) -> bool {
        Settings::of(self.context.session_config().options()).stress
    }

    /// For what a plan's own node holds, since the inputs would keep that plan alive.
    fn without_inputs(&self) -> Self {
        Self {
            inputs: Vec::new(),
            ..self.clone()
        }
    }

    fn memory_limit(&self) -> usize {
        let statement = self.context.session_config().get_extension::<Statement>();
        statement.map_or(usize::MAX, |statement| {
            statement.job.resources.memory_limit()
        })
    }

    /// The most bytes for one batch that an operator puts together.
    fn batch_bytes(&self) -> usize {
        (self.memory_limit() / 64).min(16 << 20)
    }

    fn stream(&self, batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static) -> Batches {
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }

    /// The rows of a stream that takes some work to start.
    fn later(&self, start: impl Future<Output = Result<Batches>> + Send + 'static) -> Batches {
        self.stream(futures::stream::once(start).try_flatten())
    }
}

/// The plan node of any [`Operator`].
pub(crate) struct LargeExec {
    operator: Arc<dyn Operator>,
    inputs: Vec<Node>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl LargeExec {
    pub(crate) fn node(
        operator: Arc<dyn Operator>,
        inputs: Vec<Node>,
        properties: Arc<PlanProperties>,
    ) -> Node {
        Arc::new(Self {
            operator,
            inputs,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    pub(crate) fn operator(&self) -> &Arc<dyn Operator> {
        &self.operator
    }
}

impl fmt::Debug for LargeExec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, formatter)
    }
}

impl DisplayAs for LargeExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.operator.describe())
    }
}

impl ExecutionPlan for LargeExec {
    fn name(&self) -> &str {
        "Pennon"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Node> {
        self.inputs.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Node>) -> Result<Node> {
        Ok(Self::node(
            self.operator.clone(),
            inputs,
            self.properties.clone(),
        ))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let task = Task {
            inputs: self.inputs.clone(),
            partition,
            partitions: self.properties.partitioning.partition_count(),
            schema: self.schema(),
            context,
            spilled_bytes: MetricBuilder::new(&self.metrics).spilled_bytes(partition),
        };
        let rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        let batches = self.operator.clone().execute(task.clone())?;
        Ok(task.stream(batches.inspect_ok(move |batch| rows.add(batch.num_rows()))))
    }
}

/// A leaf whose rows an operator has at hand, as the input of one of DataFusion's.
struct Given<F>(F);

impl<F: Fn(Task) -> Result<Batches> + Send + Sync + 'static> Operator for Given<F> {
    fn describe(&self) -> String {
        "PennonGiven".into()
    }

    fn execute(self: Arc<Self>, task: Task) -> Result<Batches> {
        (self.0)(task)
    }
}

fn given(
    properties: Arc<PlanProperties>,
    rows: impl Fn(Task) -> Result<Batches> + Send + Sync + 'static,
) -> Node {
    LargeExec::node(Arc::new(Given(rows)), Vec::new(), properties)
}

/// Puts a chain of nodes, listed from the top down, over another input.
fn chain_over(chain: &[Node], input: Node) -> Result<Node> {
    let mut nodes = chain.iter().rev();
    nodes.try_fold(input, |input, node| {
        node.clone().with_new_children(vec![input])
    })
}

/// A node's own line in a plan.
fn line_of(node: &Node) -> String {
    let line = datafusion::physical_plan::displayable(node.as_ref())
        .one_line()
        .to_string();
    line.trim_end().to_owned()
}

fn partitions_of(node: &Node) -> usize {
    node.output_partitioning().partition_count()
}

/// Some rows of a batch, which may have no columns.
fn take_rows(batch: &RecordBatch, rows: &UInt32Array) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    let columns = take_arrays(batch.columns(), rows, None)?;
    Ok(RecordBatch::try_new_with_options(
        batch.schema(),
        columns,
        &options,
    )?)
}
