//! Chooses the order of joins, and hashes the smaller side of each. DataFusion would keep the order
//! in which the query lists them.

mod codes;
mod eager;
mod graph;
mod grouped;
mod ranges;

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{ExprSchema, JoinConstraint, JoinType};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Aggregate, Expr, Join, LogicalPlan, Projection};
use datafusion::optimizer::OptimizerRule;
use pennon_scan::Order;
use pennon_sql::PruneColumns;

use self::graph::order;
use self::grouped::Grouped;
use super::chain::with_input;
use super::estimate::Estimate;
use crate::error::EngineResult;
use crate::settings::Settings;

/// Fewer keys than this are not worth making distinct.
const MANY_KEYS: f64 = 4096.0;

pub(super) fn reorder(plan: LogicalPlan, state: &SessionState) -> EngineResult<LogicalPlan> {
    if let LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) = plan {
        return Ok(plan
            .map_children(|query| reorder(query, state).map(Transformed::yes))?
            .data);
    }
    let plan = reorder_subqueries(plan, state)?;
    if !plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))? {
        return Ok(plan);
    }
    narrow(visit(&plan, state)?.plan, state)
}

/// Like [`reorder`], for a part of a query.
pub(super) fn reorder_and_estimate(
    plan: LogicalPlan,
    state: &SessionState,
) -> EngineResult<(LogicalPlan, Estimate)> {
    if !Settings::of(state.config_options()).join_order {
        let estimate = visit(&plan, state)?.estimate;
        return Ok((plan, estimate));
    }
    let Part { plan, estimate } = visit(&reorder_subqueries(plan, state)?, state)?;
    Ok((narrow(plan, state)?, estimate))
}

fn reorder_subqueries(plan: LogicalPlan, state: &SessionState) -> EngineResult<LogicalPlan> {
    let each = |query| reorder(query, state).map(Transformed::yes);
    Ok(plan.transform_up(|node| node.map_subqueries(each))?.data)
}

/// The new joins give every column of their inputs, so columns are pruned again.
fn narrow(plan: LogicalPlan, state: &SessionState) -> EngineResult<LogicalPlan> {
    let prune = |plan| PruneColumns.rewrite(plan, state);
    let pruned = match plan {
        LogicalPlan::Subquery(_) => plan.map_children(prune),
        _ => prune(plan),
    };
    Ok(pruned?.data)
}

#[derive(Clone)]
struct Part {
    plan: LogicalPlan,
    estimate: Estimate,
}

impl Part {
    fn has(&self, expr: &Expr) -> bool {
        expr.column_refs()
            .iter()
            .all(|column| self.plan.schema().has_column(column))
    }

    fn domain(&self, expr: &Expr) -> f64 {
        self.estimate.domain(expr, self.plan.schema())
    }

    /// Projects the plan to the columns of `wanted`, in that order.
    fn shaped_as(self, wanted: &LogicalPlan) -> EngineResult<Self> {
        let columns: Vec<_> = wanted
            .schema()
            .columns()
            .into_iter()
            .map(Expr::Column)
            .collect();
        let estimate = Estimate {
            domains: columns.iter().map(|column| self.domain(column)).collect(),
            ..self.estimate
        };
        Ok(Self {
            plan: LogicalPlan::Projection(Projection::try_new(columns, Arc::new(self.plan))?),
            estimate,
        })
    }
}

/// Orders the joins under an aggregate, which may then start before some of them.
fn order_under(plan: &LogicalPlan, state: &SessionState) -> EngineResult<Option<Part>> {
    let LogicalPlan::Aggregate(aggregate) = plan else {
        return Ok(None);
    };
    let (mut projections, mut below) = (Vec::new(), &*aggregate.input);
    while let LogicalPlan::Projection(projection) = below {
        projections.push(std::mem::replace(&mut below, &projection.input));
    }
    let Some(joined) = order(below, state)? else {
        return Ok(None);
    };
    let rewritten = match Grouped::of(aggregate, &projections, &joined, state) {
        Some(grouped) => match eager::rewrite(&grouped, state)? {
            None => codes::rewrite(&grouped, state)?,
            rewritten => rewritten,
        },
        None => None,
    };
    let mut part = joined.shaped_as(below)?;
    for &step in projections.iter().rev().chain([&plan]) {
        part = Part {
            estimate: Estimate::of(step, &[part.estimate], state)?,
            plan: with_input(step, part.plan)?,
        };
    }
    part.plan = rewritten.unwrap_or(part.plan);
    Ok(Some(part))
}

fn visit(plan: &LogicalPlan, state: &SessionState) -> EngineResult<Part> {
    if let Some(joined) = order(plan, state)? {
        return joined.shaped_as(plan);
    }
    if let Some(aggregated) = order_under(plan, state)? {
        return Ok(aggregated);
    }
    let mut inputs = Vec::new();
    let rebuilt = plan.clone().map_children(|input| {
        let part = visit(&input, state)?;
        inputs.push(part.estimate);
        Ok(Transformed::yes(part.plan))
    })?;
    let part = Part {
        estimate: Estimate::of(&rebuilt.data, &inputs, state)?,
        plan: rebuilt.data,
    };
    let LogicalPlan::Join(join) = &part.plan else {
        return Ok(part);
    };
    let swaps = inputs[0].rows > inputs[1].rows && !join.null_aware;
    if swaps && let Ok(swapped) = swapped(join, &part, inputs[1].rows) {
        return Ok(swapped);
    }
    Ok(part)
}

/// The build side of a join that only asks whether a row has a match, with each key once.
/// DataFusion would visit every match.
fn distinct_keys(build: &Arc<LogicalPlan>, on: &[(Expr, Expr)]) -> EngineResult<Arc<LogicalPlan>> {
    let columns = on.iter().flat_map(|(key, _)| key.column_refs());
    let columns: BTreeSet<_> = columns.cloned().collect();
    let is_flat = |column: &_| {
        let field = build.schema().field_from_column(column);
        field.is_ok_and(|field| Order::of(field.data_type()).is_some())
    };
    let mut source = &**build;
    while let LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) = source {
        source = source.inputs()[0];
    }
    if columns.is_empty()
        || !columns.iter().all(is_flat)
        || matches!(source, LogicalPlan::Aggregate(_))
    {
        return Ok(build.clone());
    }
    let keys = columns.into_iter().map(Expr::Column).collect();
    Ok(Arc::new(LogicalPlan::Aggregate(Aggregate::try_new(
        build.clone(),
        keys,
        Vec::new(),
    )?)))
}

fn swapped(join: &Join, part: &Part, build_rows: f64) -> EngineResult<Part> {
    let on: Vec<_> = join
        .on
        .iter()
        .map(|(left, right)| (right.clone(), left.clone()))
        .collect();
    let mut left = join.right.clone();
    let right = join.left.clone();
    let kind = join.join_type.swap();
    let only_tests = matches!(kind, JoinType::RightSemi | JoinType::RightAnti);
    if only_tests && join.filter.is_none() && build_rows >= MANY_KEYS {
        left = distinct_keys(&left, &on)?;
    }
    let swapped = Join::try_new(
        left,
        right,
        on,
        join.filter.clone(),
        kind,
        JoinConstraint::On,
        join.null_equality,
        false,
    )?;
    let swapped = Part {
        plan: LogicalPlan::Join(swapped),
        estimate: part.estimate.clone(),
    };
    Ok(Part {
        estimate: part.estimate.clone(),
        ..swapped.shaped_as(&part.plan)?
    })
}
