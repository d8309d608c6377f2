//! Counters as DataFusion's metrics, which EXPLAIN ANALYZE shows and workers send to their
//! coordinator.

use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use pennon_scan::{Counters, Meter};

const ADDED: &str = "added_after_planning";

fn named(counters: &mut Counters) -> [(&'static str, &mut u64); 7] {
    [
        ("partitions", &mut counters.partitions),
        ("rows_scanned", &mut counters.rows_scanned),
        ("bytes_read", &mut counters.bytes_read),
        ("zones_skipped", &mut counters.zones_skipped),
        ("sources_opened", &mut counters.sources_opened),
        ("fallback_values", &mut counters.fallback_values),
        ("index_searches", &mut counters.index_searches),
    ]
}

pub(crate) fn with_counters(own: &ExecutionPlanMetricsSet, meter: &Meter) -> MetricsSet {
    let counted = ExecutionPlanMetricsSet::new();
    for (name, count) in named(&mut meter.counters()) {
        MetricBuilder::new(&counted)
            .global_counter(name)
            .add(*count as usize);
    }
    let mut all = own.clone_inner();
    counted
        .clone_inner()
        .iter()
        .for_each(|metric| all.push(metric.clone()));
    all
}

#[cfg(feature = "distributed")]
pub(crate) fn counters_in(metrics: &MetricsSet) -> Counters {
    let mut counters = Counters::default();
    for (name, count) in named(&mut counters) {
        *count = metrics
            .sum_by_name(name)
            .map_or(0, |sum| sum.as_usize() as u64);
    }
    counters
}

/// Metrics that mark a node as added after planning, and so absent from a coordinator's plan.
pub(crate) fn added() -> MetricsSet {
    let metrics = ExecutionPlanMetricsSet::new();
    MetricBuilder::new(&metrics).global_counter(ADDED).add(1);
    metrics.clone_inner()
}

#[cfg(feature = "distributed")]
pub(crate) fn is_added(metrics: &MetricsSet) -> bool {
    metrics.sum_by_name(ADDED).is_some()
}
