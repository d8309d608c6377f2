//! The one node that reads a snapshot, whatever tiers it has.

use std::fmt;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::{Precision, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::projection::Projector;
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation,
};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion::prelude::SessionConfig;
use futures::TryStreamExt;
use pennon_scan::aggregate::Aggregator;
use pennon_scan::{Meter, Plan, Queue, Scan, Window, Worker};
use pennon_table::Snapshot;

use super::{Spread, leaf_properties, new_meter, ordered, stream_of};
use crate::Result;
use crate::error::EngineResult;
use crate::filter::{Condition, DynamicFilter, StaticFilter};
use crate::provider::Fused;
use crate::settings::Settings;
use crate::statement::lock;

/// The estimated fraction of rows that pass a filter, in the zones that pruning leaves.
const SELECTIVITY: f64 = 0.2;

/// What the planner asks of a scan, beyond the `Scan` itself.
pub(crate) struct Request {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) filter: Option<StaticFilter>,
    /// Whether rows come in stored order. Such a scan has one partition, fed by its own workers.
    pub(crate) is_ordered: bool,
    pub(crate) fused: Option<Fused>,
}

/// One execution of the plan: its queue of morsels, and the partitions that have joined it.
type Run = (Arc<Queue>, Vec<usize>);

#[derive(Clone)]
pub(crate) struct ScanExec {
    pub(crate) request: Arc<Request>,
    pub(crate) plan: Arc<Plan>,
    dynamic: Vec<Arc<DynamicFilter>>,
    /// A projection that an ordered scan's workers compute, since nothing above runs in parallel.
    projector: Option<Arc<Projector>>,
    is_spread: bool,
    properties: Arc<PlanProperties>,
    meter: Arc<Meter>,
    metrics: ExecutionPlanMetricsSet,
    run: Arc<Mutex<Option<Run>>>,
}

impl ScanExec {
    pub(crate) fn new(request: Request, scan: Scan, config: &SessionConfig) -> Result<Self> {
        let schema = request
            .fused
            .as_ref()
            .map_or_else(|| scan.output_schema(), |fused| fused.aggregation.schema());
        let meter = new_meter(config);
        let plan = Arc::new(Plan::new(scan, config.target_partitions(), &meter)?);
        let is_spread = Spread::is_wanted(config);
        let partitions = if is_spread {
            config.target_partitions()
        } else {
            plan.workers()
        };
        let properties = leaf_properties(schema, if request.is_ordered { 1 } else { partitions });
        let (dynamic, projector, metrics, run) = Default::default();
        Ok(Self {
            request: Arc::new(request),
            plan,
            dynamic,
            projector,
            is_spread,
            properties,
            meter,
            metrics,
            run,
        })
    }

    #[cfg(feature = "distributed")]
    pub(crate) fn with_partitions(self, partitions: usize) -> Self {
        Self {
            properties: leaf_properties(self.schema(), partitions),
            ..self
        }
    }

    /// Splits the scan into scans of about equal size that together read the same rows.
    #[cfg(feature = "distributed")]
    pub(crate) fn shares(&self, count: usize) -> Vec<Self> {
        let share = |plan| Self {
            plan: Arc::new(plan),
            run: Arc::default(),
            ..self.clone()
        };
        self.plan.shares(count).into_iter().map(share).collect()
    }

    /// Maps an output column of the scan to its position in the table's schema.
    fn position(&self, output: usize) -> Option<usize> {
        self.request
            .fused
            .as_ref()
            .map_or(&self.plan.scan.columns, |fused| &fused.keys)
            .get(output)
            .copied()
    }

    /// Adds a dynamic filter, or returns `None` if the scan can't use it. `columns` pairs each
    /// column of the condition with an output column of the scan.
    pub(crate) fn with_dynamic_filter(
        &self,
        condition: &Condition,
        columns: &[(usize, usize)],
    ) -> Option<Self> {
        let columns: Vec<_> = columns
            .iter()
            .filter_map(|&(own, output)| Some((own, self.position(output)?)))
            .collect();
        // An ordered scan takes none: dropping rows would change which fall within its LIMIT and
        // OFFSET.
        let filter = DynamicFilter::new(condition, &self.plan.scan.schema, columns)
            .filter(|_| !self.request.is_ordered)?;
        let dynamic = self
            .dynamic
            .iter()
            .cloned()
            .chain([Arc::new(filter)])
            .collect();
        Some(Self {
            dynamic,
            run: Arc::default(),
            ..self.clone()
        })
    }

    /// The queue that all partitions share. Executing a partition a second time starts a new run.
    fn queue(&self, partition: usize) -> Arc<Queue> {
        let mut run = lock(&self.run);
        run.take_if(|(_, joined)| joined.contains(&partition));
        let (queue, joined) = run.get_or_insert_with(|| {
            let mut plan = self.plan.clone();
            if !self.dynamic.is_empty() {
                Arc::make_mut(&mut plan).scan.dynamic = self
                    .dynamic
                    .iter()
                    .map(|filter| filter.clone() as _)
                    .collect();
            }
            (Queue::new(plan, &self.meter), Vec::new())
        });
        joined.push(partition);
        queue.clone()
    }

    pub(crate) fn stream(&self, partition: usize) -> SendableRecordBatchStream {
        let queue = self.queue(partition);
        let schema = self.schema();
        match &self.request.fused {
            Some(fused) => stream_of(schema.clone(), Aggregator::new(&fused.aggregation, &queue)),
            None if self.request.is_ordered => {
                ordered::stream(queue, self.projector.clone(), schema.clone())
            }
            None => {
                let mut worker = Worker::new(&queue);
                let empty = RecordBatch::new_empty(schema.clone());
                let next = move || {
                    worker
                        .next_in_morsel()
                        .transpose()
                        .or_else(|| worker.claim().map(|_| Ok(empty.clone())))
                };
                stream_of(schema.clone(), std::iter::from_fn(next))
            }
        }
    }

    fn rows(&self) -> Precision<usize> {
        let scan = &self.plan.scan;
        let live = scan
            .sources
            .iter()
            .map(|source| source.known_live_rows().map(|rows| rows as usize))
            .sum::<Option<usize>>();
        match (live, &self.request.fused) {
            (_, Some(fused)) if fused.keys.is_empty() => Precision::Inexact(self.plan.workers()),
            _ if !scan.filter.is_true() => {
                Precision::Inexact((self.plan.most_rows() as f64 * SELECTIVITY).ceil() as usize)
            }
            (Some(live), None)
                if scan.window == Window::default()
                    && scan.share == Scan::WHOLE
                    && self.dynamic.is_empty() =>
            {
                Precision::Exact(live)
            }
            _ => Precision::Inexact(self.plan.most_rows()),
        }
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, formatter)
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        let scan = &self.plan.scan;
        let manifest = &self.request.snapshot.manifest;
        let name = |&column: &usize| {
            scan.schema
                .get(column)
                .map_or(Scan::ADDRESS, |column| column.field.name())
        };
        let names = |columns: &[usize]| columns.iter().map(name).collect::<Vec<_>>().join(", ");
        let mut facts = vec![
            format!("path={}", manifest.store.root()),
            format!("version={}", manifest.version()),
        ];
        facts.push(match &self.request.fused {
            Some(fused) => format!(
                "keys=[{}], fused_aggregate=[{}]",
                names(&fused.keys),
                fused.description
            ),
            None => format!("columns=[{}]", names(&scan.columns)),
        });
        facts.extend(
            self.request
                .filter
                .as_ref()
                .map(|filter| format!("filter={filter}")),
        );
        facts.extend(self.plan.indices().map(|name| format!("index={name}")));
        facts.extend(scan.nearest.iter().map(|nearest| {
            let function = nearest.query.metric().function();
            format!(
                "nearest={} by {function}({})",
                nearest.count,
                name(&nearest.column)
            )
        }));
        facts.extend(
            self.dynamic
                .iter()
                .map(|filter| format!("dynamic_filter={filter}")),
        );
        let end = |descending| if descending { "greatest" } else { "least" };
        facts
            .extend(scan.preference.map(|wanted| {
                format!("first={} {}", end(wanted.descending), name(&wanted.column))
            }));
        facts.extend((scan.window.skip > 0).then(|| format!("offset={}", scan.window.skip)));
        facts.extend(scan.window.fetch.map(|fetch| format!("limit={fetch}")));
        facts.extend(
            self.projector
                .as_ref()
                .map(|projector| projector.projection().to_string()),
        );
        facts.extend(self.request.is_ordered.then(|| "order=stored".to_owned()));
        facts.push(format!("partitions={}", self.plan.workers()));
        match format {
            DisplayFormatType::TreeRender => write!(formatter, "{}", facts.join("\n")),
            _ => write!(formatter, "{}: {}", self.name(), facts.join(", ")),
        }
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "PennonScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// Drops the dynamic filters, since the operators above make new ones when they are reset.
    fn reset_state(self: Arc<Self>) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            dynamic: Vec::new(),
            run: Arc::default(),
            ..(*self).clone()
        }))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> EngineResult<Arc<Statistics>> {
        let partitions = self.properties.partitioning.partition_count();
        let rows = if partition.is_some() && partitions > 1 {
            self.rows().map(|rows| rows / partitions).to_inexact()
        } else {
            self.rows()
        };
        Ok(Arc::new(
            Statistics::new_unknown(&self.schema()).with_num_rows(rows),
        ))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(super::metrics::with_counters(&self.metrics, &self.meter))
    }

    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExec,
    ) -> EngineResult<Option<Arc<dyn ExecutionPlan>>> {
        // Don't compute a projection on rows that a LIMIT or OFFSET drops later: they must not make
        // an expression fail.
        if !self.request.is_ordered
            || self.is_spread
            || self.projector.is_some()
            || self.plan.window_left != Window::default()
        {
            return Ok(None);
        }
        let projector = Some(Arc::new(
            projection
                .projection_expr()
                .make_projector(&self.schema())?,
        ));
        Ok(Some(Arc::new(Self {
            projector,
            properties: leaf_properties(projection.schema(), 1),
            ..self.clone()
        })))
    }

    /// Takes DataFusion's dynamic filters in a caller's own context. A session routes them itself.
    fn handle_child_pushdown_result(
        &self,
        phase: FilterPushdownPhase,
        offered: ChildPushdownResult,
        options: &ConfigOptions,
    ) -> EngineResult<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let columns: Vec<_> = (0..self.schema().fields().len())
            .map(|column| (column, column))
            .collect();
        let mut updated: Option<Self> = None;
        if phase == FilterPushdownPhase::Post && Settings::of(options).dynamic_filters {
            for filter in offered
                .parent_filters
                .iter()
                .filter(|offer| offer.filter.is::<DynamicFilterPhysicalExpr>())
            {
                let condition = Condition::Foreign(filter.filter.clone());
                updated = updated
                    .as_ref()
                    .unwrap_or(self)
                    .with_dynamic_filter(&condition, &columns)
                    .or(updated);
            }
        }
        // Dynamic filters only save work, so none is reported as applied.
        let answer = FilterPushdownPropagation::all_unsupported(offered);
        Ok(FilterPushdownPropagation {
            updated_node: updated.map(|scan| Arc::new(scan) as _),
            ..answer
        })
    }

    fn execute(
        &self,
        partition: usize,
        _: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let stream = self.stream(partition);
        let rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            stream.inspect_ok(move |batch| rows.add(batch.num_rows())),
        )))
    }
}
