//! Answers `count(*)` from a table's own statistics.
//!
//! The stock rule also trusts the statistics that other nodes derive and wrongly call exact. A
//! ROLLUP's, for example, omit the row that it gives for an empty input.

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::projection::ProjectionExec;

use super::Node;

#[derive(Debug)]
pub(super) struct AnswerFromStatistics;

impl PhysicalOptimizerRule for AnswerFromStatistics {
    fn name(&self) -> &str {
        "AnswerFromStatistics"
    }

    fn schema_check(&self) -> bool {
        AggregateStatistics::new().schema_check()
    }

    fn optimize(&self, plan: Node, options: &ConfigOptions) -> Result<Node> {
        let answer = |node: Node| {
            if aggregates_table(&node) {
                AggregateStatistics::new()
                    .optimize(node, options)
                    .map(Transformed::yes)
            } else {
                Ok(Transformed::no(node))
            }
        };
        plan.transform_down(answer).data()
    }
}

/// Whether the node is the second step of an aggregate of a table's rows as they are.
fn aggregates_table(node: &Node) -> bool {
    let step = |node: &Node, mode| {
        let aggregate = node.downcast_ref::<AggregateExec>()?;
        (aggregate.mode().input_mode() == mode).then(|| aggregate.input().clone())
    };
    let rows = step(node, AggregateInputMode::Partial)
        .and_then(|first| step(&first, AggregateInputMode::Raw));
    rows.is_some_and(|rows| is_table(&rows))
}

fn is_table(node: &Node) -> bool {
    match node.downcast_ref::<ProjectionExec>() {
        Some(picked) => {
            picked
                .expr()
                .iter()
                .all(|output| output.expr.is::<Column>())
                && is_table(picked.input())
        }
        None => node.children().is_empty(),
    }
}
