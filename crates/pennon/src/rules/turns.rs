//! Makes joins share their thread. One input batch can give them hours of output, in which nothing could stop them.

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
                match node.is::<CrossJoinExec>()
                    || node.is::<NestedLoopJoinExec>()
                    || node.is::<HashJoinExec>()
                {
                    true => Transformed::yes(Arc::new(CooperativeExec::new(node)) as Node),
                    false => Transformed::no(node),
                },
            )
        })?;
        Ok(wrapped.data)
    }
}
