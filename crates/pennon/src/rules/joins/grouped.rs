//! An aggregate over inner joins, in the terms of the joins' own columns.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, Projection};

use super::Part;
use crate::error::EngineResult;
use crate::rules::chain::{inline, named_as};
use crate::settings::Settings;

/// Fewer rows are not worth another plan.
const LEAST_ROWS: f64 = 50_000.0;

pub(super) struct Grouped<'a> {
    aggregate: &'a Aggregate,
    pub(super) groups: Vec<Expr>,
    pub(super) calls: Vec<Expr>,
    /// The joins in their order, with every column of their inputs.
    pub(super) joined: &'a Part,
    pub(super) settings: Settings,
}

impl<'a> Grouped<'a> {
    /// The `projections` lie between the aggregate and the joins.
    pub(super) fn of(
        aggregate: &'a Aggregate,
        projections: &[&LogicalPlan],
        joined: &'a Part,
        state: &SessionState,
    ) -> Option<Self> {
        let settings = Settings::of(state.config_options());
        let has_sets = matches!(aggregate.group_expr.first(), Some(Expr::GroupingSet(_)));
        if has_sets || joined.estimate.rows < LEAST_ROWS && !settings.stress {
            return None;
        }
        let inlined = |expr| {
            inline(projections, expr)
                .ok()
                .filter(|expr| !expr.is_volatile())
        };
        Some(Self {
            groups: aggregate
                .group_expr
                .iter()
                .map(inlined)
                .collect::<Option<_>>()?,
            calls: aggregate
                .aggr_expr
                .iter()
                .map(inlined)
                .collect::<Option<_>>()?,
            aggregate,
            joined,
            settings,
        })
    }

    /// Whether so many groups or values are few enough, if each must stand for some rows.
    pub(super) fn are_few(&self, count: f64, rows_each: f64) -> bool {
        self.settings.stress || count * rows_each <= self.joined.estimate.rows
    }

    /// The original's columns, as some values of another aggregate.
    pub(super) fn replace(&self, other: Aggregate, values: Vec<Expr>) -> EngineResult<LogicalPlan> {
        let schema = &self.aggregate.schema;
        let mut named = Vec::new();
        for (at, value) in values.into_iter().enumerate() {
            let value = value.cast_to(schema.field(at).data_type(), &*other.schema)?;
            named.push(named_as(value, schema, at));
        }
        let other = Arc::new(LogicalPlan::Aggregate(other));
        Projection::try_new_with_schema(named, other, schema.clone()).map(LogicalPlan::Projection)
    }
}
