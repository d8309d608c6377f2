//! Pennon's own nodes of a physical plan.

mod flatten;
mod keys;
mod large;
mod metrics;
mod ordered;
mod portions;
mod relay;
mod reserve;
mod scan;
mod take;

use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{Partitioning, PlanProperties};
use datafusion::prelude::SessionConfig;
use pennon_scan::Meter;

pub(crate) use flatten::FlattenExec;
pub(crate) use keys::{JoinKeys, KeysExec};
pub(crate) use large::{
    ByBucket, FinalAggregate, LargeExec, Operator, Page, PartialAggregate, RangeJoin, Ranks,
    Shared, Shortcut, SpillingJoin, coded_text,
};
pub(crate) use metrics::{added, with_counters};
#[cfg(feature = "distributed")]
pub(crate) use metrics::{counters_in, is_added};
pub(crate) use portions::Portions;
pub(crate) use relay::{Relay, RelayExec};
pub(crate) use reserve::Reserve;
pub(crate) use scan::{Request, ScanExec};
pub(crate) use take::TakeExec;

use crate::Result;
use crate::error::to_engine;
use crate::statement::Statement;

/// How long a task may run before it yields its thread.
const TURN: Duration = Duration::from_millis(2);

/// Marks a statement that is planned for a cluster, where a scan has a partition for each thread of
/// a worker.
pub(crate) struct Spread;

impl Spread {
    pub(crate) fn is_wanted(config: &SessionConfig) -> bool {
        config.get_extension::<Self>().is_some()
    }
}

pub(crate) fn leaf_properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    let equivalences = EquivalenceProperties::new(schema);
    let partitioning = Partitioning::UnknownPartitioning(partitions);
    let properties = PlanProperties::new(
        equivalences,
        partitioning,
        EmissionType::Incremental,
        Boundedness::Bounded,
    );
    Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative))
}

/// Streams an iterator's batches, computing them on the polling thread. Empty batches are dropped,
/// and serve only as points at which to yield.
pub(crate) fn stream_of(
    schema: SchemaRef,
    mut batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
) -> SendableRecordBatchStream {
    let mut turn = None;
    let stream = futures::stream::poll_fn(move |context| {
        while turn.get_or_insert_with(Instant::now).elapsed() < TURN {
            match batches.next() {
                Some(Ok(batch)) if batch.num_rows() == 0 => {}
                next => return Poll::Ready(next.map(|batch| batch.map_err(to_engine))),
            }
        }
        turn = None;
        context.waker().wake_by_ref();
        Poll::Pending
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, stream))
}

/// A meter for one node, which also counts towards its statement.
pub(crate) fn new_meter(config: &SessionConfig) -> Arc<Meter> {
    config
        .get_extension::<Statement>()
        .map_or_else(Arc::default, |statement| statement.job.meter.part())
}
