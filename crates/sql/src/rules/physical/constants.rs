//! Hides the columns that DataFusion wrongly takes for constants, and so would neither sort by nor group by.
//!
//! An outer join pads a side's constants with NULLs. A union's are constant in each partition alone, yet a top-k that
//! leaves them out of its keys shares one threshold among all partitions.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{AcrossPartitions, ConstExpr, EquivalenceProperties};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use super::{Node, join_type};

#[derive(Debug)]
pub(super) struct ForgetConstants;

impl PhysicalOptimizerRule for ForgetConstants {
    fn name(&self) -> &str {
        "ForgetConstants"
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
            let is_wrong = padded.iter().any(|side| !constants(side).is_empty())
                || node.is::<UnionExec>()
                    && constants(&node)
                        .iter()
                        .any(|known| known.across_partitions == AcrossPartitions::Heterogeneous);
            Ok(if is_wrong {
                Transformed::yes(ForgetExec::over(node))
            } else {
                Transformed::no(node)
            })
        };
        plan.transform_up(forget).data()
    }
}

fn constants(node: &Node) -> Vec<ConstExpr> {
    node.properties().eq_properties.constants()
}

/// Passes rows on, and nothing that was known of their values or order.
#[derive(Debug)]
pub struct ForgetExec {
    input: Node,
    properties: Arc<PlanProperties>,
}

impl ForgetExec {
    pub fn over(input: Node) -> Node {
        let properties = PlanProperties::clone(input.properties());
        let properties =
            Arc::new(properties.with_eq_properties(EquivalenceProperties::new(input.schema())));
        Arc::new(Self { input, properties })
    }
}

impl DisplayAs for ForgetExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl ExecutionPlan for ForgetExec {
    fn name(&self) -> &str {
        "ForgetExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Node> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Node>) -> Result<Node> {
        Ok(Self::over(children.swap_remove(0)))
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn supports_limit_pushdown(&self) -> bool {
        true
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        self.input.partition_statistics(partition)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
