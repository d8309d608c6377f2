//! An outer join pads a side with NULLs, so a column that is constant on that side no longer is.
//!
//! DataFusion goes on taking it for one, and so would neither sort by it nor tell its groups apart.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use super::{Node, join_type};

#[derive(Debug)]
pub(super) struct ForgetPaddedConstants;

impl PhysicalOptimizerRule for ForgetPaddedConstants {
    fn name(&self) -> &str {
        "ForgetPaddedConstants"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Node, _: &ConfigOptions) -> Result<Node> {
        let forget = |node: Node| {
            let sides = node.children();
            let padded = match join_type(&node) {
                Some(JoinType::Right) => &sides[..1],
                Some(JoinType::Left) => &sides[1..],
                Some(JoinType::Full) => &sides[..],
                _ => &[],
            };
            let has_constants = padded.iter().any(|side| !side.properties().eq_properties.constants().is_empty());
            Ok(if has_constants { Transformed::yes(Padded::over(node)) } else { Transformed::no(node) })
        };
        plan.transform_up(forget).data()
    }
}

/// Passes rows on, and nothing that was known of their values or order.
#[derive(Debug)]
struct Padded {
    join: Node,
    properties: Arc<PlanProperties>,
}

impl Padded {
    fn over(join: Node) -> Node {
        let properties = PlanProperties::clone(join.properties());
        let properties = Arc::new(properties.with_eq_properties(EquivalenceProperties::new(join.schema())));
        Arc::new(Self { join, properties })
    }
}

impl DisplayAs for Padded {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl ExecutionPlan for Padded {
    fn name(&self) -> &str {
        "PaddedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Node> {
        vec![&self.join]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Node>) -> Result<Node> {
        Ok(Self::over(children.swap_remove(0)))
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        self.join.partition_statistics(partition)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.join.execute(partition, context)
    }
}
