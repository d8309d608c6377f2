//! Makes joins yield their thread. One input batch can produce hours of output, during which a join
//! could not otherwise be stopped.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};

use crate::error::EngineResult;

type Node = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(super) struct TakeTurns;

impl PhysicalOptimizerRule for TakeTurns {
    fn name(&self) -> &str {
        "TakeTurns"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Node, _: &ConfigOptions) -> EngineResult<Node> {
        let wrapped = plan.transform_up(|node| {
            Ok(
                if node.is::<CrossJoinExec>()
                    || node.is::<NestedLoopJoinExec>()
                    || node.is::<HashJoinExec>()
                {
                    Transformed::yes(Arc::new(CooperativeExec::new(node)) as Node)
                } else {
                    Transformed::no(node)
                },
            )
        })?;
        Ok(wrapped.data)
    }
}
