//! DataFusion's physical optimizer, with guards around the rules that would change an answer.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::remove_unnecessary_projections;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;

type Node = Arc<dyn ExecutionPlan>;

/// What [`session_state`](crate::session_state) installs, for a caller that adds rules of its own.
pub fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    if let Some(first) = rules.iter_mut().find(|rule| rule.name() == "OutputRequirements") {
        *first = Arc::new(RequireResultOrder);
    }
    for rule in rules.iter_mut().filter(|rule| rule.name() == "ProjectionPushdown") {
        *rule = Arc::new(PushProjections);
    }
    rules
}

/// The stock rule stops looking for the result's sort at a node that runs subqueries, and the sort is then dropped.
#[derive(Debug)]
struct RequireResultOrder;

impl PhysicalOptimizerRule for RequireResultOrder {
    fn name(&self) -> &str {
        "RequireResultOrder"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Node, options: &ConfigOptions) -> Result<Node> {
        if !plan.is::<ScalarSubqueryExec>() {
            return OutputRequirements::new_add_mode().optimize(plan, options);
        }
        let mut children: Vec<_> = plan.children().into_iter().cloned().collect();
        children[0] = self.optimize(Arc::clone(&children[0]), options)?;
        plan.with_new_children(children)
    }
}

/// The stock rule numbers a join's columns as if both its sides came out of it, and so can pick the wrong ones.
#[derive(Debug)]
struct PushProjections;

impl PhysicalOptimizerRule for PushProjections {
    fn name(&self) -> &str {
        "PushProjections"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Node, options: &ConfigOptions) -> Result<Node> {
        // The columns of a left semi or anti join are all taken for the left side's, which they are.
        let is_misread = |kind: &JoinType| {
            matches!(kind, JoinType::RightSemi | JoinType::RightAnti | JoinType::LeftMark | JoinType::RightMark)
        };
        // Nothing is pushed through a join that has a projection of its own.
        let sealed = plan.transform_up(|node| {
            let all = Some((0..node.schema().fields().len()).collect());
            let sealed: Node = match (node.downcast_ref::<HashJoinExec>(), node.downcast_ref::<NestedLoopJoinExec>()) {
                (Some(join), _) if is_misread(join.join_type()) => Arc::new(join.with_projection(all)?),
                (_, Some(join)) if is_misread(join.join_type()) => Arc::new(join.with_projection(all)?),
                _ => return Ok(Transformed::no(node)),
            };
            Ok(Transformed::yes(sealed))
        })?;
        match sealed.transformed {
            // This is the stock rule without its first step, which would renumber those projections wrongly.
            true => sealed.data.transform_down(remove_unnecessary_projections).data(),
            false => ProjectionPushdown::new().optimize(sealed.data, options),
        }
    }
}
