//! Pushes a limit to the sort below a window, unless several threads share that window.
//!
//! Their top-ks would share one threshold, which leaves gaps in the rows that each thread sees.

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::limit_pushdown_past_window::LimitPushPastWindows;
use datafusion::physical_plan::ExecutionPlanProperties;

use super::{Node, window_calls};

#[derive(Debug, Default)]
pub(super) struct LimitWindows(LimitPushPastWindows);

impl PhysicalOptimizerRule for LimitWindows {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }

    fn optimize(&self, plan: Node, options: &ConfigOptions) -> Result<Node> {
        let is_shared_window = |node: &Node| {
            let threads = node.output_partitioning().partition_count();
            Ok(threads > 1 && !window_calls(node).is_empty())
        };
        if plan.exists(is_shared_window)? {
            return Ok(plan);
        }
        self.0.optimize(plan, options)
    }
}
