//! Skips the optimizer rules that can't change the plan of a lookup or a LIMIT/OFFSET page. Running
//! them all takes longer than reading the rows.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::Optimizer;
use datafusion::physical_optimizer::{PhysicalOptimizerContext, PhysicalOptimizerRule};
use datafusion::physical_plan::ExecutionPlan;

use super::chain::Chain;
use crate::error::EngineResult;
use crate::exec::ScanExec;

type Node = Arc<dyn ExecutionPlan>;
type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// Gives the same plan as [`SessionState::optimize`], with fewer rules where that is enough.
pub(crate) fn optimize(plan: LogicalPlan, state: &SessionState) -> EngineResult<LogicalPlan> {
    if !is_plain(&plan)? {
        return state.optimize(&plan);
    }
    let analyzed = state
        .analyzer()
        .execute_and_check(plan, state.config_options(), |_, _| {})?;
    Optimizer::with_rules(pennon_sql::rules_for_lookups()).optimize(analyzed, state, |_, _| {})
}

/// Whether the plan only picks rows and columns of one dataset, with no subquery.
fn is_plain(plan: &LogicalPlan) -> EngineResult<bool> {
    let rows = if let LogicalPlan::Limit(limit) = plan {
        &limit.input
    } else {
        plan
    };
    let picks = |step: &&LogicalPlan| match step {
        LogicalPlan::Projection(projection) => projection
            .expr
            .iter()
            .all(|expr| matches!(expr, Expr::Column(_))),
        _ => true,
    };
    let is_subquery = |node: &LogicalPlan| match node {
        LogicalPlan::Subquery(_) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    };
    Ok(Chain::of(rows)
        .is_some_and(|chain| chain.table().is_some() && chain.steps.iter().all(picks))
        && plan.apply_with_subqueries(is_subquery)? != TreeNodeRecursion::Stop)
}

/// Wraps a rule so that it skips a plan that is only a scan.
pub(super) fn unless_bare(rule: PhysicalRule) -> PhysicalRule {
    Arc::new(UnlessBare(rule))
}

#[derive(Debug)]
struct UnlessBare(PhysicalRule);

impl PhysicalOptimizerRule for UnlessBare {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }

    fn optimize(&self, plan: Node, options: &ConfigOptions) -> EngineResult<Node> {
        if plan.is::<ScanExec>() {
            Ok(plan)
        } else {
            self.0.optimize(plan, options)
        }
    }

    fn optimize_with_context(
        &self,
        plan: Node,
        context: &dyn PhysicalOptimizerContext,
    ) -> EngineResult<Node> {
        if plan.is::<ScanExec>() {
            Ok(plan)
        } else {
            self.0.optimize_with_context(plan, context)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Session;

    #[test]
    fn the_rules_that_are_left_out_would_change_nothing() {
        let session = Session::new().unwrap();
        session
            .register("t", "../../examples/data/events.lance")
            .unwrap();
        let state = session.0.context.state();
        for (sql, is_spared) in [
            ("SELECT * FROM t WHERE id = 7", true),
            (
                "SELECT kind FROM t AS u WHERE id IN (1, 2) AND u.amount + 1 > 2 * 3 LIMIT 5 OFFSET 9",
                true,
            ),
            (
                "SELECT id FROM (SELECT * FROM t WHERE kind LIKE 'v%') WHERE id < 2.5 OR NULL",
                true,
            ),
            ("SELECT * FROM t WHERE id > 1 AND false", true),
            ("SELECT * FROM t LIMIT 0", true),
            ("SELECT * FROM t WHERE id = (SELECT max(id) FROM t)", false),
            ("SELECT id + 1 FROM t", false),
        ] {
            let planning = pennon_sql::plan(&state, pennon_sql::parse(sql).unwrap());
            let plan = crate::rows::block_on(planning).unwrap();
            assert_eq!(is_plain(&plan).unwrap(), is_spared, "{sql}");
            assert_eq!(
                state.optimize(&plan).unwrap(),
                optimize(plan, &state).unwrap(),
                "{sql}"
            );
        }
    }
}
