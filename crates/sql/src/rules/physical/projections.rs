//! Pushes projections down, but not through a node where the stock rule could pick the wrong
//! columns.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::SortMergeJoinExec;
use datafusion::physical_plan::projection::{ProjectionExec, remove_unnecessary_projections};

use super::{Node, join_type};

#[derive(Debug)]
pub(super) struct PushProjections;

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
        // Run only the stock rule's last step. The step before it makes the same mistake.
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

/// Whether the stock rule would misplace a node's columns. It assumes that they are the columns of
/// the node's inputs, concatenated.
fn is_misread(node: &Node) -> bool {
    use JoinType::{LeftMark, RightAnti, RightMark, RightSemi};
    matches!(
        join_type(node),
        Some(RightSemi | RightAnti | LeftMark | RightMark)
    ) || node
        .downcast_ref::<SortMergeJoinExec>()
        .is_some_and(|join| join.filter.is_some())
        || node
            .downcast_ref::<FilterExec>()
            .is_some_and(|filter| filter.projection().is_some())
}
