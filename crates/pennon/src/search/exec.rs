//! The plan node of a search, which gives its hits as one stream, best first.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use pennon_scan::Scan;
use pennon_table::{Ending, Hits, Job, Search, Snapshot};

use crate::error::EngineResult;
use crate::exec::{leaf_properties, stream_of, with_counters};
use crate::filter::StaticFilter;

pub(super) struct SearchExec {
    search: Search,
    snapshot: Arc<Snapshot>,
    scan: Scan,
    filter: Option<StaticFilter>,
    ending: Ending,
    job: Job,
    properties: Arc<PlanProperties>,
}

impl SearchExec {
    pub(super) fn new(
        search: Search,
        snapshot: Arc<Snapshot>,
        scan: Scan,
        filter: Option<StaticFilter>,
        ending: Ending,
        job: Job,
    ) -> Self {
        Self {
            properties: leaf_properties(Hits::schema(&search, &scan), 1),
            search,
            snapshot,
            scan,
            filter,
            ending,
            job,
        }
    }
}

impl fmt::Debug for SearchExec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, formatter)
    }
}

impl DisplayAs for SearchExec {
    fn fmt_as(&self, format: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        let manifest = &self.snapshot.manifest;
        let schema = self.schema();
        let columns: Vec<_> = schema
            .fields()
            .iter()
            .map(|of| of.name().as_str())
            .collect();
        let mut facts = vec![
            format!("path={}", manifest.store.root()),
            format!("version={}", manifest.version()),
            format!("columns=[{}]", columns.join(", ")),
            self.search.to_string(),
        ];
        let indices = self.search.indices(&self.snapshot).into_iter();
        let indices = indices.filter(|_| self.scan.options.indices);
        facts.extend(indices.map(|name| format!("index={name}")));
        facts.extend(self.filter.iter().map(|filter| format!("filter={filter}")));
        let window = self.scan.window;
        facts.extend((window.skip > 0).then(|| format!("offset={}", window.skip)));
        let ties = if self.ending == Ending::Ties {
            " with ties"
        } else {
            ""
        };
        facts.extend(window.fetch.map(|fetch| format!("limit={fetch}{ties}")));
        match format {
            DisplayFormatType::TreeRender => write!(formatter, "{}", facts.join("\n")),
            _ => write!(formatter, "{}: {}", self.name(), facts.join(", ")),
        }
    }
}

impl ExecutionPlan for SearchExec {
    fn name(&self) -> &str {
        "PennonSearch"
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

    fn partition_statistics(&self, _: Option<usize>) -> EngineResult<Arc<Statistics>> {
        let rows = self
            .scan
            .window
            .fetch
            .map_or(Precision::Absent, Precision::Inexact);
        Ok(Arc::new(
            Statistics::new_unknown(&self.schema()).with_num_rows(rows),
        ))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(with_counters(
            &ExecutionPlanMetricsSet::new(),
            &self.job.meter,
        ))
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> EngineResult<SendableRecordBatchStream> {
        let (scan, job) = (self.scan.clone(), self.job.clone());
        let hits = Hits::new(&self.search, &self.snapshot, scan, self.ending, job);
        Ok(stream_of(self.schema(), hits))
    }
}
