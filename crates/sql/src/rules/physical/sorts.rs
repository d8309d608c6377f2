//! Keeps each `ORDER BY` on which an answer depends.
//!
//! DataFusion protects only the result's sort, and not even that below a node that runs subqueries.
//! It drops any other once its first key has been projected away, also under an `OFFSET` or an
//! `array_agg`. And it may move an outer sort to below a limit, which then takes other rows.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::physical_expr::{Distribution, OrderingRequirements};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::output_requirements::OutputRequirementExec;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::{ForgetExec, Node};

/// The common aggregates whose value does not depend on the order of the rows.
const ORDERLESS: [&str; 5] = ["count", "sum", "avg", "min", "max"];

#[derive(Debug)]
pub(super) struct KeepSorts;

/// What sees the order of a node's rows.
#[derive(Clone, Copy, PartialEq)]
enum Observer {
    Result,
    Operator,
    Nobody,
}

impl PhysicalOptimizerRule for KeepSorts {
    fn name(&self) -> &str {
        "KeepSorts"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Node, _: &ConfigOptions) -> Result<Node> {
        let plan = keep_sorts(plan, Observer::Result)?;
        if is_kept_in_order(&plan) {
            return Ok(plan);
        }
        // The later rules treat a plan's root differently from the nodes below it.
        let any = Distribution::UnspecifiedDistribution;
        Ok(Arc::new(OutputRequirementExec::new(plan, None, any, None)))
    }
}

fn keep_sorts(node: Node, observer: Observer) -> Result<Node> {
    let mut children = Vec::new();
    for (index, child) in node.children().into_iter().enumerate() {
        children.push(keep_sorts(
            Arc::clone(child),
            observer_of_input(&node, index, observer),
        )?);
    }
    let node = datafusion::physical_plan::with_new_children_if_necessary(node, children)?;

    if let Some(sort) = node.downcast_ref::<SortExec>()
        && observer != Observer::Nobody
    {
        let order = Some(sort.expr().clone().into());
        let distribution = sort.required_input_distribution().swap_remove(0);
        let fetch = sort.fetch();
        return Ok(Arc::new(OutputRequirementExec::new(
            node,
            order,
            distribution,
            fetch,
        )));
    }
    // No sort moves down through a node that claims no order.
    if node.is::<GlobalLimitExec>() && observer != Observer::Result && is_kept_in_order(&node) {
        return Ok(ForgetExec::over(node));
    }
    Ok(node)
}

fn observer_of_input(node: &Node, input: usize, observer: Observer) -> Observer {
    let depends_on_order = match node.downcast_ref::<AggregateExec>() {
        Some(aggregate) => aggregate
            .aggr_expr()
            .iter()
            .any(|call| call.order_bys().is_empty() && !ORDERLESS.contains(&call.fun().name())),
        None => {
            let is_window = node.is::<WindowAggExec>() || node.is::<BoundedWindowAggExec>();
            node.is::<GlobalLimitExec>() || is_window && passes_order_on(node, input)
        }
    };
    match observer {
        Observer::Result if passes_order_on(node, input) => observer,
        _ if depends_on_order => Observer::Operator,
        _ if passes_order_on(node, input) => observer,
        _ => Observer::Nobody,
    }
}

/// Whether the node's rows come in whatever order those of that input have.
fn passes_order_on(node: &Node, input: usize) -> bool {
    if node.is::<ScalarSubqueryExec>() {
        return input == 0;
    }
    node.children().len() == 1
        && !node.is::<SortExec>()
        && node.maintains_input_order()[0]
        && !matches!(
            node.required_input_ordering()[0],
            Some(OrderingRequirements::Hard(_))
        )
}

fn is_kept_in_order(node: &Node) -> bool {
    node.is::<OutputRequirementExec>()
        || passes_order_on(node, 0) && is_kept_in_order(node.children()[0])
}
