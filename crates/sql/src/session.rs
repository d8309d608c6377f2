//! Puts the dialect together.

use std::sync::Arc;

use datafusion::common::format::ExplainFormat;
use datafusion::common::{DataFusionError, Result, plan_datafusion_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionConfig;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::SqlToRel;

use crate::context::Context;
use crate::delete::AliasedCondition;
use crate::message::{closest, unknown};
use crate::{ahead, bind, counts, functions, growth, message, planners, rules};

/// DataFusion's default features with the dialect's options, rules and functions.
///
/// The caller adds its catalog, table functions and physical rules of its own. A query planner of
/// its own must call [`checked_plan`](crate::checked_plan), which is what makes integer overflow an
/// error.
pub fn session_state(mut config: SessionConfig, runtime: Arc<RuntimeEnv>) -> SessionStateBuilder {
    let options = config.options_mut();
    options.catalog.information_schema = true;
    options
        .execution
        .time_zone
        .get_or_insert_with(|| "UTC".to_owned());
    // A physical `IS TRUE` may claim NULLs that its logical one rules out, which does no harm.
    options.execution.skip_physical_aggregate_schema_check = true;
    options.explain.format = ExplainFormat::Indent;
    // Round-robin would shuffle the batches of a sort or of an ordered scan, and scans are already
    // parallel.
    options.optimizer.enable_round_robin_repartition = false;
    options.sql_parser.default_null_ordering = "nulls_last".to_owned();
    options.sql_parser.enable_ident_normalization = false;
    options.sql_parser.enable_subquery_sort_elimination = false;
    options.sql_parser.map_string_types_to_utf8view = false;
    options.sql_parser.parse_float_as_decimal = true;

    let mut builder = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime)
        .with_expr_planners(vec![Arc::new(planners::Expressions)])
        .with_default_features()
        .with_analyzer_rules(rules::analyzer())
        .with_optimizer_rules(rules::optimizer())
        .with_physical_optimizer_rules(rules::physical_rules([]))
        .with_query_planner(Arc::new(rules::CheckedPlanner));
    builder
        .scalar_functions()
        .get_or_insert_default()
        .extend(functions::scalars());
    builder
        .aggregate_functions()
        .get_or_insert_default()
        .extend(functions::aggregates());
    builder
        .window_functions()
        .get_or_insert_default()
        .extend(functions::windows());
    builder
}

/// Plans a statement from [`parse`](crate::parse) against the state's catalog, asking it once for
/// each table.
///
/// The plan is not yet analyzed, so take a result's types from the physical plan.
pub async fn plan(state: &SessionState, mut statement: Statement) -> Result<LogicalPlan> {
    bind::restate(&mut statement)?;
    ahead::settle(state, &mut statement).await?;
    plan_settled(state, statement).await
}

/// Plans a statement whose plan depends on no query's result.
pub(crate) async fn plan_settled(
    state: &SessionState,
    mut statement: Statement,
) -> Result<LogicalPlan> {
    let context = Context::load(state, &mut statement).await?;
    bind::bind(&context, &mut statement)?;
    let planner = SqlToRel::new(&context);
    let condition = AliasedCondition::take(&mut statement);
    let mut plan = planner
        .statement_to_plan(statement)
        .map_err(|error| shorten(error, &context))?;
    if let Some(condition) = condition {
        plan = condition
            .restore(plan, &planner)
            .map_err(|error| shorten(error, &context))?;
    }
    growth::check(&plan)?;
    counts::as_unsigned(plan)
}

/// Rewrites errors about names. DataFusion's schema errors list every column in scope, and its
/// error for an unknown struct field suggests nothing. It takes a misplaced `unnest` for its own bug.
fn shorten(error: DataFusionError, context: &Context) -> DataFusionError {
    match error.find_root() {
        DataFusionError::Plan(text)
            if let Some((name, _)) = text
                .strip_prefix("Field ")
                .and_then(|text| text.rsplit_once(" not found in struct")) =>
        {
            let schemas = context.schemas();
            let fields = schemas.iter().flat_map(|schema| schema.flattened_fields());
            DataFusionError::Plan(unknown(
                "struct field",
                name,
                closest(name, fields.map(|field| field.name().as_str())),
            ))
        }
        DataFusionError::Internal(text) if text.contains("unnest on struct") => {
            plan_datafusion_err!(
                "unnest of a struct must be a select item by itself; for a list of structs, add recursive := true"
            )
        }
        DataFusionError::SchemaError(..) => DataFusionError::Plan(message(&error)),
        _ => error,
    }
}
