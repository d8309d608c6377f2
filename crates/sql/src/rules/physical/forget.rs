//! Hides the false facts that DataFusion derives about a node's rows, which would make it skip a
//! sort or a sort key.
//!
//! - An outer join pads a side's constants with NULLs, and grouping sets do that to any key.
//! - What is constant or equal in one input of a union need not be in another. A sort pushed to
//!   each input would get different keys in each, and a top-k would share one threshold among them.
//! - A projection records a unique group key by its position, and so passes that on to whatever
//!   column is there afterwards.
//! - An aggregate over a moving frame is taken to be sorted.
//!
//! It also hides some true facts from windows and merge joins. These rely on the order of their
//! input, and a later rule or the trip to a worker can lose the fact that proved it.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::SetMonotonicity;
use datafusion::physical_expr::equivalence::EquivalenceClass;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, WindowExpr,
};
use datafusion::physical_expr::{ConstExpr, EquivalenceProperties, Partitioning};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::SortMergeJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    with_new_children_if_necessary,
};
use futures::StreamExt;

use super::{Node, join_type, window_calls};

#[derive(Debug)]
pub(super) struct ForgetFalseFacts;

impl PhysicalOptimizerRule for ForgetFalseFacts {
    fn name(&self) -> &str {
        "ForgetFalseFacts"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Node, _: &ConfigOptions) -> Result<Node> {
        // A constant matters only to an order, and a unique key only where it lets one order pass
        // for another.
        let orders = count_orders(&plan)?;
        let forget = |node: Node| {
            if has_grouping_sets(&node) {
                let rows = ForgetExec::over(Arc::clone(node.children()[0]));
                return Ok(Transformed::yes(ForgetExec::over(
                    node.with_new_children(vec![rows])?,
                )));
            }
            let is_wrong = pads_constants(&node)
                || unites_equal_columns(&node)
                || unites_unlike_nullability(&node)
                || equates_expressions(&node)
                || window_calls(&node).iter().any(claims_false_order)
                || orders > 0 && fixes_an_expression(&node)
                || orders > 1 && has_unique_key(&node);
            Ok(if is_wrong {
                Transformed::yes(ForgetExec::over(node))
            } else {
                Transformed::no(node)
            })
        };
        plan.transform_up(|node| with_literal_order(node)?.transform_data(forget))
            .data()
    }
}

/// Counts the nodes that produce or require an order, but not a root that only restates one.
fn count_orders(plan: &Node) -> Result<usize> {
    let mut count = 0;
    plan.apply(|node| {
        let inputs = node.children();
        let makes =
            node.output_ordering().is_some() && !node.maintains_input_order().contains(&true);
        let needs = node.required_input_ordering().iter().any(Option::is_some);
        let repeats = needs
            && inputs.iter().all(|input| input.output_ordering().is_some())
            && Arc::ptr_eq(node, plan);
        count += usize::from((makes || needs) && !repeats);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(count)
}

/// Makes a window or a merge join sort by its very keys, and not by columns that equal them.
fn with_literal_order(node: Node) -> Result<Transformed<Node>> {
    let has_partitions = window_calls(&node)
        .iter()
        .any(|call| !call.partition_by().is_empty());
    if !has_partitions && !node.is::<SortMergeJoinExec>() {
        return Ok(Transformed::no(node));
    }
    let plain = |input: &Node| {
        let facts = input.equivalence_properties();
        // Equal keys are what lets one merge join use the order of another.
        let is_plain = if has_partitions {
            facts.eq_group().is_empty()
        } else {
            facts.constants().is_empty()
        };
        if is_plain {
            Arc::clone(input)
        } else {
            ForgetExec::over(Arc::clone(input))
        }
    };
    let inputs = node.children().into_iter().map(plain).collect();
    with_new_children_if_necessary(node, inputs).map(Transformed::yes)
}

fn has_grouping_sets(node: &Node) -> bool {
    node.downcast_ref::<AggregateExec>()
        .is_some_and(|aggregate| aggregate.group_expr().has_grouping_set())
}

fn has_unique_key(node: &Node) -> bool {
    let is_last_step =
        |aggregate: &AggregateExec| aggregate.mode().output_mode() == AggregateOutputMode::Final;
    node.downcast_ref()
        .is_some_and(|aggregate| is_last_step(aggregate) && !aggregate.group_expr().is_empty())
}

fn pads_constants(node: &Node) -> bool {
    let sides = node.children();
    let padded = match join_type(node) {
        Some(JoinType::Right) => &sides[..1],
        Some(JoinType::Left) => &sides[1..],
        Some(JoinType::Full) => &sides[..],
        _ => &[],
    };
    padded
        .iter()
        .any(|side| !side.equivalence_properties().constants().is_empty())
}

fn unites_equal_columns(node: &Node) -> bool {
    node.is::<UnionExec>()
        && node
            .children()
            .iter()
            .any(|input| !input.equivalence_properties().eq_group().is_empty())
}

/// A union passes on each batch with its input's schema, and a top-k goes by the first that it gets.
fn unites_unlike_nullability(node: &Node) -> bool {
    let nullability = |node: &Node| -> Vec<_> {
        let schema = node.schema();
        schema
            .fields()
            .iter()
            .map(|field| field.is_nullable())
            .collect()
    };
    let is_unlike = |input: &&Node| nullability(input) != nullability(node);
    node.is::<UnionExec>() && node.children().iter().any(is_unlike)
}

/// After `f(x) = y`, a sort may take one side for the other, where a later rule can't tell.
fn equates_expressions(node: &Node) -> bool {
    let is_computed = |class: &EquivalenceClass| {
        let varying = || class.iter().filter(|member| !member.is::<Literal>());
        varying().count() > 1 && varying().any(|member| !member.is::<Column>())
    };
    node.is::<FilterExec>()
        && node
            .equivalence_properties()
            .eq_group()
            .iter()
            .any(is_computed)
}

/// After `f(x) = 1`, a sort drops the key `f(x)`. A projection that is later pushed into the filter
/// loses the reason.
fn fixes_an_expression(node: &Node) -> bool {
    let is_computed = |fact: &ConstExpr| !fact.expr.is::<Column>() && !fact.expr.is::<Literal>();
    node.is::<FilterExec>()
        && node
            .equivalence_properties()
            .constants()
            .iter()
            .any(is_computed)
}

/// DataFusion takes a `count`, `min` or `max` over a moving frame to be sorted. That overlooks
/// rows that leave the frame, partitions, and the NULL of a frame with no value.
fn claims_false_order(call: &Arc<dyn WindowExpr>) -> bool {
    let plain = call
        .as_any()
        .downcast_ref()
        .map(PlainAggregateWindowExpr::get_aggregate_expr);
    let sliding = call
        .as_any()
        .downcast_ref()
        .map(SlidingAggregateWindowExpr::get_aggregate_expr);
    let Some(aggregate) = plain.or(sliding) else {
        return false;
    };
    let frame = call.get_window_frame();
    let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
    let is_running_count = frame.start_bound.is_unbounded() && aggregate.fun().name() == "count";
    aggregate.set_monotonicity() != SetMonotonicity::NotMonotonic && !is_whole && !is_running_count
}

/// A projection is partitioned by whichever copy of a key comes first, which changes when it is
/// merged with another. With their equality hidden, nothing above may rely on one of them.
fn copies_a_hash_key(node: &Node) -> bool {
    let Partitioning::Hash(keys, _) = node.output_partitioning() else {
        return false;
    };
    let equalities = node.equivalence_properties().eq_group();
    let has_copy = |key| {
        equalities
            .get_equivalence_class(key)
            .is_some_and(|class| class.len() > 1)
    };
    node.is::<ProjectionExec>() && keys.iter().any(has_copy)
}

/// Passes rows through, under its own schema, and hides what was known of their order, constants and
/// equalities.
#[derive(Debug)]
pub struct ForgetExec {
    input: Node,
    properties: Arc<PlanProperties>,
}

impl ForgetExec {
    pub fn over(input: Node) -> Node {
        let mut properties = PlanProperties::clone(input.properties())
            .with_eq_properties(EquivalenceProperties::new(input.schema()));
        if copies_a_hash_key(&input) {
            let partitions = input.output_partitioning().partition_count();
            properties =
                properties.with_partitioning(Partitioning::UnknownPartitioning(partitions));
        }
        let properties = Arc::new(properties);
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
        Ok(Arc::new(
            Arc::unwrap_or_clone(self.input.partition_statistics(partition)?).to_inexact(),
        ))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        let restate = move |batch: Result<RecordBatch>| {
            let (_, columns, rows) = batch?.into_parts();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(
                Arc::clone(&schema),
                columns,
                &options,
            )?)
        };
        let batches = self.input.execute(partition, context)?.map(restate);
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
