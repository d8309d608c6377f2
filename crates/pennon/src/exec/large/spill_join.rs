//! A hash join whose build side may be too large for memory. If it is, both sides go to buckets in
//! files, and DataFusion's join runs on a few buckets at a time.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::limit::LimitStream;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};
use pennon_format::batch_bytes;

use super::buckets::{Buckets, Hashing, Size, copied};
use super::kept::optional_memory;
use super::once::Once;
use super::{Batches, Node, Operator, Task, given, line_of};
use crate::statement::lock;

/// DataFusion's join holds its batches, a copy of them all, and a table.
fn table_bytes(size: Size) -> usize {
    2 * size.bytes + 32 * size.rows
}

/// The start of a build side.
pub(super) struct Start {
    pub(super) batches: Vec<RecordBatch>,
    /// Whether that is all of it, and a table of it fits in memory.
    pub(super) fits: bool,
    rest: Batches,
}

impl Start {
    pub(super) async fn read(mut rest: Batches, task: &Task) -> Result<Self> {
        let memory = optional_memory(task, "a join");
        let (mut batches, mut fits) = (Vec::new(), true);
        while fits && let Some(mut batch) = rest.try_next().await? {
            let (rows, bytes) = (batch.num_rows(), batch_bytes(&batch));
            if batch.get_array_memory_size() > 2 * bytes + (64 << 10) {
                batch = copied(&batch.schema(), &[batch])?;
            }
            fits = memory.try_grow(table_bytes(Size { rows, bytes })).is_ok();
            batches.push(batch);
        }
        Ok(Self {
            batches,
            fits,
            rest,
        })
    }

    fn into_stream(self) -> Batches {
        let schema = self.rest.schema();
        let rest = stream::iter((!self.fits).then_some(self.rest)).flatten();
        let all = stream::iter(self.batches).map(Ok).chain(rest);
        Box::pin(RecordBatchStreamAdapter::new(schema, all))
    }

    /// A node like `input`, which first gives these rows.
    pub(super) fn into_node(self, input: Node) -> Node {
        let rows = Mutex::new(Some(self.into_stream()));
        given(input.properties().clone(), move |task| {
            match lock(&rows).take() {
                Some(rows) => Ok(rows),
                None => input.execute(task.partition, task.context),
            }
        })
    }
}

enum Build {
    /// The join itself, over the rows that were read.
    Fits(Node),
    Spilled(Arc<Buckets>),
}

pub(crate) struct SpillingJoin {
    join: Arc<HashJoinExec>,
    build: Once<Build>,
    probe: Once<Buckets>,
}

impl SpillingJoin {
    /// `None` for `NOT IN`, whose result depends on NULLs in any bucket, and for a join that keeps an
    /// order.
    pub(crate) fn like(join: &HashJoinExec) -> Result<Option<Self>> {
        if join.null_aware || join.properties().output_ordering().is_some() {
            return Ok(None);
        }
        Ok(Some(Self {
            join: Arc::new(join.builder().build()?),
            build: Once::default(),
            probe: Once::default(),
        }))
    }

    /// Whether any partition may take any probe row. It must be so where the result needs to know
    /// which rows of a shared build side have a match, and DataFusion then promises no partitioning.
    fn shares_probe(&self) -> bool {
        let partitioning = self.join.properties().output_partitioning();
        self.join.mode == PartitionMode::CollectLeft
            && !matches!(partitioning, Partitioning::Hash(..))
    }

    fn hashings(&self, task: &Task) -> (Hashing, Hashing) {
        let partitions = if self.shares_probe() {
            task.partitions
        } else {
            1
        };
        let (left, right) = self.join.on.iter().cloned().unzip();
        (
            Hashing {
                keys: left,
                partitions,
            },
            Hashing {
                keys: right,
                partitions,
            },
        )
    }

    async fn build(
        join: Arc<HashJoinExec>,
        hashing: Hashing,
        partition: usize,
        task: Task,
    ) -> Result<Build> {
        let (left, right) = (task.inputs[0].clone(), task.inputs[1].clone());
        let start = Start::read(left.execute(partition, task.context.clone())?, &task).await?;
        if start.fits && !task.is_stressed() {
            let join = join
                .builder()
                .with_new_children(vec![start.into_node(left), right])?;
            return join.reset_state().build_exec().map(Build::Fits);
        }
        let chunks = hashing.scatter(start.into_stream(), task).await?;
        Ok(Build::Spilled(Arc::new(Buckets::new(
            left.schema(),
            vec![chunks],
        ))))
    }

    async fn join_buckets(self: Arc<Self>, build: Arc<Buckets>, task: Task) -> Result<Batches> {
        let (_, hashing) = self.hashings(&task);
        let (right, own) = (task.inputs[1].clone(), task.partition);
        let (buckets, probe) = if self.shares_probe() {
            let buckets = hashing.buckets_of(own);
            let all = hashing.gather(right, 0..task.partitions, task.clone());
            (buckets, self.probe.get(task.partitions, all).await?)
        } else {
            let buckets = hashing.buckets_of(0);
            (
                buckets,
                Arc::new(hashing.gather(right, own..own + 1, task.clone()).await?),
            )
        };
        let most_bytes = match task.is_stressed() {
            true => 512,
            false => task.memory_limit() / 16 / task.partitions,
        };
        let runs: Vec<Range<usize>> = build.runs(buckets, |run| table_bytes(run) <= most_bytes);
        let count = runs.len();
        let join = (self
            .join
            .builder()
            .with_partition_mode(PartitionMode::Partitioned))
        .with_new_children(vec![build.as_node(runs.clone()), probe.as_node(runs)])?
        .reset_state()
        .build_exec()?;
        let context = task.context.clone();
        let joined = stream::iter(0..count).map(move |run| join.execute(run, context.clone()));
        let unused = BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), own);
        let joined = task.stream(joined.try_flatten());
        Ok(Box::pin(LimitStream::new(
            joined,
            0,
            self.join.fetch(),
            unused,
        )))
    }
}

impl Operator for SpillingJoin {
    fn describe(&self) -> String {
        line_of(&(self.join.clone() as Node))
    }

    fn execute(self: Arc<Self>, task: Task) -> Result<Batches> {
        let (hashing, _) = self.hashings(&task);
        let build = |partition| Self::build(self.join.clone(), hashing, partition, task.clone());
        let build = match self.join.mode {
            PartitionMode::CollectLeft => self.build.get(task.partitions, build(0)),
            _ => Once::default().get(1, build(task.partition)),
        };
        Ok(task.clone().later(async move {
            match &*build.await? {
                Build::Fits(join) => join.execute(task.partition, task.context),
                Build::Spilled(build) => self.join_buckets(build.clone(), task).await,
            }
        }))
    }
}
