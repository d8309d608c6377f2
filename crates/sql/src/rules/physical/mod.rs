//! DataFusion's physical optimizer, with guards around the rules that would change an answer.

mod constants;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::{ProjectionExec, remove_unnecessary_projections};
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;

pub use self::constants::ForgetExec;

type Node = Arc<dyn ExecutionPlan>;

/// What [`session_state`](crate::session_state) installs, for a caller that adds rules of its own.
pub fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    if let Some(first) = rules
        .iter_mut()
        .find(|rule| rule.name() == "OutputRequirements")
    {
        *first = Arc::new(RequireResultOrder);
    }
    for rule in rules
        .iter_mut()
        .filter(|rule| rule.name() == "ProjectionPushdown")
    {
        *rule = Arc::new(PushProjections);
    }
    if let Some(first) = rules
        .iter()
        .position(|rule| rule.name() == "EnforceDistribution")
    {
        rules.insert(first, Arc::new(constants::ForgetConstants));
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

/// Pushes projections down, but not through a node where the stock rule could pick the wrong columns.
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
        if !plan.exists(|node| Ok(is_misread(node)))? {
            return ProjectionPushdown::new().optimize(plan, options);
        }
        // This is the stock rule's last step. The one before it makes the same mistake.
        let push = |node: Node| {
            let mut below = &node;
            while let Some(projection) = below.downcast_ref::<ProjectionExec>() {
                below = projection.input();
            }
            if is_misread(below) {
                Ok(Transformed::no(node))
            } else {
                remove_unnecessary_projections(node)
            }
        };
        plan.transform_down(push).data()
    }
}

/// Whether a node's columns are not where the stock rule looks for them: at their places in its inputs, end to end.
fn is_misread(node: &Node) -> bool {
    use JoinType::{LeftMark, RightAnti, RightMark, RightSemi};
    matches!(
        join_type(node),
        Some(RightSemi | RightAnti | LeftMark | RightMark)
    ) || node
        .downcast_ref::<FilterExec>()
        .is_some_and(|filter| filter.projection().is_some())
}

fn join_type(node: &Node) -> Option<&JoinType> {
    let hash = node.downcast_ref().map(HashJoinExec::join_type);
    hash.or_else(|| node.downcast_ref().map(NestedLoopJoinExec::join_type))
}
