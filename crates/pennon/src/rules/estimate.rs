//! Guesses how many rows a plan gives.

use datafusion::common::{DFSchema, JoinType};
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::{Expr, FetchType, Join, LogicalPlan, TableScan};
use pennon_scan::{Scan, range_of, selectivity};

use super::share::SharedTable;
use crate::error::EngineResult;
use crate::exec::new_meter;
use crate::filter::StaticFilter;
use crate::provider::LanceTable;
use crate::settings::Settings;

/// The assumed fraction of rows that pass a condition that can't be sampled.
pub(super) const SELECTIVITY: f64 = 0.25;
const UNKNOWN_ROWS: f64 = 10_000.0;

#[derive(Clone)]
pub(super) struct Estimate {
    pub(super) rows: f64,
    /// For each column, at most how many distinct values it had before any filter.
    pub(super) domains: Vec<f64>,
    /// The rows of its largest table, before any filter.
    pub(super) stored: f64,
}

impl Estimate {
    fn of_table(rows: f64, schema: &DFSchema) -> Self {
        Self {
            rows,
            domains: vec![rows.max(1.0); schema.fields().len()],
            stored: rows.max(1.0),
        }
    }

    /// Estimates an expression's distinct values as the largest domain among its columns.
    pub(super) fn domain(&self, expr: &Expr, schema: &DFSchema) -> f64 {
        let columns = expr
            .column_refs()
            .into_iter()
            .filter_map(|column| schema.maybe_index_of_column(column));
        columns
            .filter_map(|column| self.domains.get(column).copied())
            .fold(1.0, f64::max)
    }

    pub(super) fn of(
        plan: &LogicalPlan,
        inputs: &[Self],
        state: &SessionState,
    ) -> EngineResult<Self> {
        let domains = |exprs: &[Expr]| {
            exprs
                .iter()
                .map(|expr| inputs[0].domain(expr, plan.inputs()[0].schema()))
                .collect::<Vec<_>>()
        };
        let with_rows = |rows: f64| Self {
            rows,
            ..inputs[0].clone()
        };
        Ok(match (plan, inputs) {
            (LogicalPlan::TableScan(scan), _) => Self::of_scan(scan, state)?,
            (LogicalPlan::Projection(projection), [input]) => Self {
                domains: domains(&projection.expr),
                ..*input
            },
            (LogicalPlan::Filter(_), [input]) => with_rows(input.rows * SELECTIVITY),
            (LogicalPlan::Aggregate(aggregate), [input]) => {
                let mut domains = domains(&aggregate.group_expr);
                let rows = domains.iter().product::<f64>().min(input.rows);
                domains.resize(plan.schema().fields().len(), rows.max(1.0));
                Self {
                    rows,
                    domains,
                    stored: rows.max(1.0),
                }
            }
            (LogicalPlan::Limit(limit), [input]) => match limit.get_fetch_type()? {
                FetchType::Literal(Some(fetch)) => with_rows(input.rows.min(fetch as f64)),
                _ => input.clone(),
            },
            (LogicalPlan::Sort(sort), [input]) => with_rows(
                input
                    .rows
                    .min(sort.fetch.map_or(f64::MAX, |fetch| fetch as f64)),
            ),
            (LogicalPlan::Join(join), [left, right]) => Self::of_join(join, left, right),
            (LogicalPlan::SubqueryAlias(_) | LogicalPlan::Window(_), [input]) => input.clone(),
            (_, []) => Self::of_table(
                plan.max_rows().map_or(UNKNOWN_ROWS, |rows| rows as f64),
                plan.schema(),
            ),
            _ => Self::of_table(inputs.iter().map(|input| input.rows).sum(), plan.schema()),
        })
    }

    fn of_scan(scan: &TableScan, state: &SessionState) -> EngineResult<Self> {
        let Some(table) = LanceTable::of(&scan.source) else {
            if let Some(shared) = source_as_provider(&scan.source)?.downcast_ref::<SharedTable>() {
                let (_, all) = shared.ordered(state)?;
                let columns = scan.projection.iter().flatten();
                let domains =
                    columns.map(|&column| all.domains.get(column).copied().unwrap_or(all.rows));
                return Ok(Self {
                    domains: domains.collect(),
                    ..*all
                });
            }
            let rows = source_as_provider(&scan.source).ok().and_then(|table| {
                match table.downcast_ref::<MemTable>() {
                    Some(memory) => memory
                        .batches
                        .iter()
                        .map(|part| {
                            Some(
                                part.try_read()
                                    .ok()?
                                    .iter()
                                    .map(|batch| batch.num_rows())
                                    .sum::<usize>(),
                            )
                        })
                        .sum(),
                    None => table.statistics()?.num_rows.get_value().copied(),
                }
            });
            return Ok(Self::of_table(
                rows.map_or(UNKNOWN_ROWS, |rows| rows as f64),
                &scan.projected_schema,
            ));
        };
        let snapshot = table.snapshot(state)?;
        let stored = snapshot
            .sources
            .iter()
            .map(|source| f64::from(source.known_live_rows().unwrap_or(source.rows())));
        let mut all = Self::of_table(stored.sum(), &scan.projected_schema);
        let position = |name: &str| table.position(name, snapshot.schema());
        let whole = snapshot.scan(Vec::new());
        for (field, domain) in scan.projected_schema.fields().iter().zip(&mut all.domains) {
            if let Some(range) = range_of(&whole, position(field.name())?) {
                *domain = domain.min((range.end() - range.start() + 1) as f64);
            }
        }
        let filter = StaticFilter::plan(
            &unnormalize_cols(scan.filters.clone()),
            snapshot.schema(),
            position,
            state,
        )?;
        let share = filter.map_or(1.0, |filter| {
            let tried = Scan {
                filter: filter.predicate(),
                options: Settings::of(state.config_options()).scan(),
                ..whole
            };
            selectivity(&tried, &new_meter(state.config())).unwrap_or(SELECTIVITY)
        });
        Ok(Self {
            rows: (all.rows * share).min(scan.fetch.map_or(f64::MAX, |fetch| fetch as f64)),
            ..all
        })
    }

    fn of_join(join: &Join, left: &Self, right: &Self) -> Self {
        let domain = |(a, b): &(Expr, Expr)| {
            left.domain(a, join.left.schema())
                .min(right.domain(b, join.right.schema()))
        };
        let matches = left.rows * right.rows / join.on.iter().map(domain).fold(1.0, f64::max);
        let both = || [&left.domains[..], &right.domains].concat();
        let (rows, domains) = match join.join_type {
            JoinType::Inner => (matches, both()),
            JoinType::Left => (matches.max(left.rows), both()),
            JoinType::Right => (matches.max(right.rows), both()),
            JoinType::Full => (matches.max(left.rows + right.rows), both()),
            JoinType::LeftSemi => (matches.min(left.rows), left.domains.clone()),
            JoinType::RightSemi => (matches.min(right.rows), right.domains.clone()),
            JoinType::LeftAnti | JoinType::LeftMark => (left.rows, left.domains.clone()),
            JoinType::RightAnti | JoinType::RightMark => (right.rows, right.domains.clone()),
        };
        Self {
            rows,
            domains,
            stored: left.stored.max(right.stored),
        }
    }
}
