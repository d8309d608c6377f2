//! Fits an optimized plan to what the scan can do.

mod arithmetic;
mod chain;
mod distinct;
mod estimate;
mod fields;
mod finish;
mod floors;
mod fuse;
mod interrupts;
mod joins;
mod large;
mod memory;
mod order;
mod plain;
mod rollup;
mod route;
mod search;
mod share;
mod subqueries;
mod take;
mod top_k;
mod totals;
mod turns;
mod whole_window;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

pub(crate) use memory::with_sort_batches;
pub(crate) use plain::optimize;
pub(crate) use route::RouteDynamicFilters;

use self::finish::Finish;
use crate::error::EngineResult;
use crate::exec::Spread;
use crate::settings::Settings;

pub(crate) fn configure(options: &mut ConfigOptions) {
    // One hash table that every thread probes avoids repartitioning the larger side.
    options.optimizer.hash_join_single_partition_threshold = 64 << 20;
    options.optimizer.hash_join_single_partition_threshold_rows = 2 << 20;
    // Keys within this range are looked up in an array, however few they are.
    options.execution.perfect_hash_join_small_build_threshold = 1 << 17;
    // DataFusion's size estimates would undo the build sides that `joins` chose.
    options.optimizer.join_reordering = false;
}

pub(crate) fn install(state: SessionStateBuilder) -> SessionStateBuilder {
    state
        .with_physical_optimizer_rules(physical(Some(RouteDynamicFilters)))
        .with_query_planner(Arc::new(Planner))
}

/// The physical optimizer's rules. `routing` is `None` for a cluster, where each worker routes the
/// dynamic filters of its own task.
pub(crate) fn physical(
    routing: Option<RouteDynamicFilters>,
) -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let routing = routing.map(|rule| Arc::new(rule) as _);
    let own = routing.into_iter().chain([Arc::new(turns::TakeTurns) as _]);
    pennon_sql::physical_rules(own)
        .into_iter()
        .map(plain::unless_bare)
        .collect()
}

#[derive(Debug)]
pub(crate) struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        state: &SessionState,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let settings = Settings::of(state.config_options());
        let mut plan = subqueries::number(plan.clone())?;
        if settings.struct_fields {
            plan = fields::read_as_columns(plan, state)?;
        }
        let tables = share::Tables::of(&plan)?;
        // A worker could not be sent rows that another part of the plan has computed.
        let may_share = !tables.recurses && !Spread::is_wanted(state.config());
        if settings.shared_plans && may_share {
            plan = share::share(plan, &tables, state)?;
        }
        if settings.rollup && may_share {
            plan = rollup::roll_up(plan, state)?;
        }
        if settings.join_order {
            plan = joins::reorder(plan, state)?;
        }
        lower(plan, state).await
    }
}

/// Makes the physical plan of a whole query, or of a shared part of one.
async fn lower(plan: LogicalPlan, state: &SessionState) -> EngineResult<Arc<dyn ExecutionPlan>> {
    let settings = Settings::of(state.config_options());
    // One scan in stored order could not be shared among machines.
    let plan = if Spread::is_wanted(state.config()) {
        plan
    } else {
        order::keep_order_of_result(plan)?
    };
    let plan = plan.transform_down_with_subqueries(|node| {
        let rewritten = match &node {
            _ if let Some(searched) = search::rewrite(&node)? => Some(searched),
            LogicalPlan::Limit(limit) => match top_k::rewrite(&node, &settings, state)? {
                None => order::push_window(limit, &settings)?,
                rewritten => rewritten,
            },
            LogicalPlan::Sort(_) => top_k::rewrite(&node, &settings, state)?,
            LogicalPlan::Aggregate(aggregate) => match distinct::rewrite(aggregate, state)? {
                None if settings.fused_aggregate => fuse::rewrite(aggregate, state)?,
                rewritten => rewritten,
            },
            LogicalPlan::Window(window) => whole_window::rewrite(window)?,
            _ => None,
        };
        Ok(rewritten.map_or(Transformed::no(node), Transformed::yes))
    })?;
    let planner =
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(take::TakePlanner)]);
    let plan = pennon_sql::checked_plan(plan.data)?;
    let finish = Finish::of(state);
    if let LogicalPlan::Explain(_) = plan {
        // DataFusion then makes the query's plan by itself, and prints it after the last rule.
        let state = SessionStateBuilder::new_from_existing(state.clone());
        let state = state.with_physical_optimizer_rule(Arc::new(finish)).build();
        return planner.create_physical_plan(&plan, &state).await;
    }
    let plan = planner.create_physical_plan(&plan, state).await?;
    finish.optimize(plan, state.config_options())
}
