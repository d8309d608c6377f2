//! Fetches more columns for rows whose addresses it is given.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{SchemaRef, UInt64Type};
use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Statistics;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::filter_pushdown::{FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::TryStreamExt;
use pennon_scan::{Meter, Scan, Take};
use pennon_table::Snapshot;

use crate::error::{EngineResult, to_engine};

/// Outputs its input's columns, the last of which is the row address, then the fetched columns.
#[derive(Clone)]
pub(crate) struct TakeExec {
    input: Arc<dyn ExecutionPlan>,
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) scan: Arc<Scan>,
    properties: Arc<PlanProperties>,
    meter: Arc<Meter>,
    metrics: ExecutionPlanMetricsSet,
}

impl TakeExec {
    pub(crate) fn new(
        input: Arc<dyn ExecutionPlan>,
        snapshot: Arc<Snapshot>,
        scan: Arc<Scan>,
        schema: SchemaRef,
        meter: Arc<Meter>,
    ) -> Self {
        let equivalences =
            EquivalenceProperties::new_with_orderings(schema, input.output_ordering().cloned());
        let partitioning = input.output_partitioning().clone();
        let properties = Arc::new(PlanProperties::new(
            equivalences,
            partitioning,
            input.pipeline_behavior(),
            input.boundedness(),
        ));
        Self {
            input,
            snapshot,
            scan,
            properties,
            meter,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

impl fmt::Debug for TakeExec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, formatter)
    }
}

impl DisplayAs for TakeExec {
    fn fmt_as(&self, format: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<_> = self
            .scan
            .columns
            .iter()
            .map(|&column| self.scan.schema.column(column).field.name().as_str())
            .collect();
        let label = if format == DisplayFormatType::TreeRender {
            ""
        } else {
            "PennonTake: "
        };
        write!(formatter, "{label}columns=[{}]", names.join(", "))
    }
}

impl ExecutionPlan for TakeExec {
    fn name(&self) -> &str {
        "PennonTake"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(
            children.swap_remove(0),
            self.snapshot.clone(),
            self.scan.clone(),
            self.schema(),
            self.meter.clone(),
        )))
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn partition_statistics(&self, partition: Option<usize>) -> EngineResult<Arc<Statistics>> {
        let rows = self.input.partition_statistics(partition)?.num_rows;
        Ok(Arc::new(
            Statistics::new_unknown(&self.schema()).with_num_rows(rows),
        ))
    }

    /// Pushes down filters on the input's columns. Filters on fetched columns stay above.
    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> EngineResult<FilterDescription> {
        FilterDescription::from_children(filters, &self.children())
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(super::metrics::with_counters(&self.metrics, &self.meter))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let scan = self.scan.clone();
        let meter = self.meter.clone();
        let schema = self.schema();
        let rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        let with_taken = move |batch: RecordBatch| {
            rows.add(batch.num_rows());
            let addresses = batch
                .column(batch.num_columns() - 1)
                .as_primitive::<UInt64Type>()
                .values();
            let schema = schema.clone();
            let mut start = 0;
            futures::stream::iter(
                Take::new(&scan, addresses.to_vec(), &meter).map(move |taken| {
                    let taken = taken.map_err(to_engine)?;
                    let given = batch.slice(start, taken.num_rows());
                    start += taken.num_rows();
                    EngineResult::Ok(RecordBatch::try_new(
                        schema.clone(),
                        [given.columns(), taken.columns()].concat(),
                    )?)
                }),
            )
        };
        let batches = self
            .input
            .execute(partition, context)?
            .map_ok(with_taken)
            .try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
