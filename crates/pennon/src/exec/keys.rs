//! Collects the keys on a hash join's build side, so that the scan on its probe side can drop rows
//! that have no match.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Poll;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::stats::Statistics;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::StreamExt;
use pennon_scan::{Integers, Order, Predicate, Set};

use crate::error::EngineResult;
use crate::statement::lock;

/// Up to this many keys, an exact set is quick to build. Only a set can skip the zones between keys
/// that lie far apart.
const FEW_KEYS: usize = 1024;
/// Past these counts of keys no filter is built. Integers go in a bitmap, other types in a set.
const MOST_INTEGERS: usize = 1 << 24;
const MOST_OTHERS: usize = 1 << 16;

/// Arrays, and their total length.
type Gathered = (Vec<ArrayRef>, usize);

/// All the build side's keys, in a form that a scan can test.
enum Known {
    Set(Set),
    Integers(Arc<Integers>),
}

/// The values of one key column on a join's build side.
pub(crate) struct JoinKeys {
    pub(crate) expr: Arc<dyn PhysicalExpr>,
    order: Order,
    nulls_match: bool,
    /// The keys so far (`None` once there are too many), and the partitions that have finished.
    gathered: Mutex<(Option<Gathered>, Vec<usize>)>,
    known: OnceLock<Known>,
}

impl JoinKeys {
    pub(crate) fn new(
        expr: Arc<dyn PhysicalExpr>,
        data_type: &DataType,
        nulls_match: bool,
    ) -> Option<Self> {
        let order = Order::of(data_type).filter(|order| !matches!(order, Order::Float(_)))?;
        Some(Self {
            expr,
            order,
            nulls_match,
            gathered: Mutex::new((Some((Vec::new(), 0)), Vec::new())),
            known: OnceLock::new(),
        })
    }

    fn add(&self, values: ArrayRef) {
        let gathered = &mut lock(&self.gathered).0;
        if let Some((arrays, rows)) = gathered {
            *rows += values.len();
            arrays.push(values);
        }
        gathered.take_if(|(_, rows)| {
            *rows
                > if Integers::suit(self.order) {
                    MOST_INTEGERS
                } else {
                    MOST_OTHERS
                }
        });
    }

    fn end(&self, partition: usize, partitions: usize) {
        let (gathered, ended) = &mut *lock(&self.gathered);
        ended.extend((!ended.contains(&partition)).then_some(partition));
        if let Some(known) = gathered
            .take_if(|_| ended.len() == partitions)
            .and_then(|(arrays, rows)| self.summarize(&arrays, rows))
        {
            let _ = self.known.set(known);
        }
    }

    fn summarize(&self, arrays: &[ArrayRef], rows: usize) -> Option<Known> {
        if rows <= FEW_KEYS || !Integers::suit(self.order) {
            let keys = arrays
                .iter()
                .map(|array| self.order.keys(array).ok())
                .collect::<Option<Vec<_>>>()?;
            return Some(Known::Set(Set::points(
                keys.into_iter().flatten().flatten().collect(),
            )));
        }
        Some(Known::Integers(Arc::new(Integers::of_arrays(arrays)?)))
    }

    pub(crate) fn is_known(&self) -> bool {
        self.known.get().is_some()
    }

    /// Passes the rows of a table's column that may have a match.
    pub(crate) fn predicate(&self, column: usize, order: Order) -> Predicate {
        match self.known.get() {
            Some(Known::Set(set)) => {
                Predicate::within(column, order, set.clone(), self.nulls_match)
            }
            Some(Known::Integers(integers)) => {
                Predicate::among(column, order, integers.clone(), self.nulls_match)
            }
            None => Predicate::constant(true),
        }
    }
}

/// Passes a join's build side through unchanged, and records its keys.
pub(crate) struct KeysExec {
    pub(crate) input: Arc<dyn ExecutionPlan>,
    pub(crate) keys: Vec<Arc<JoinKeys>>,
}

impl fmt::Debug for KeysExec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, formatter)
    }
}

impl DisplayAs for KeysExec {
    fn fmt_as(&self, format: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        let label = if format == DisplayFormatType::TreeRender {
            ""
        } else {
            "PennonJoinKeys: "
        };
        write!(
            formatter,
            "{label}keys=[{}]",
            self.keys
                .iter()
                .map(|keys| keys.expr.to_string())
                .collect::<Vec<_>>()
                .join(", ")
        )
    }
}

impl ExecutionPlan for KeysExec {
    fn name(&self) -> &str {
        "PennonJoinKeys"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            keys: self.keys.clone(),
        }))
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn partition_statistics(&self, partition: Option<usize>) -> EngineResult<Arc<Statistics>> {
        self.input.partition_statistics(partition)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(super::added())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let all = self.keys.clone();
        let partitions = self.input.output_partitioning().partition_count();
        let mut input = self.input.execute(partition, context)?;
        let batches = futures::stream::poll_fn(move |context| {
            let Some(batch) = std::task::ready!(input.poll_next_unpin(context)).transpose()? else {
                all.iter().for_each(|keys| keys.end(partition, partitions));
                return Poll::Ready(None);
            };
            for keys in &all {
                keys.add(keys.expr.evaluate(&batch)?.into_array(batch.num_rows())?);
            }
            Poll::Ready(Some(Ok(batch)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
