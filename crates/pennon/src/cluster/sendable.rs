//! Lets a plan go to workers only if decoding it gives the same plan.
//!
//! DataFusion's codec silently drops a window's FILTER and IGNORE NULLS, a function's reversed
//! flag, a join's limit, and all but 32 bits of other limits.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{exec_datafusion_err, not_impl_err};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::{LogicalPlan, WindowUDF};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, displayable};
use datafusion_proto::physical_plan::{AsExecutionPlan, PhysicalExtensionCodec};
use datafusion_proto::protobuf::PhysicalPlanNode;
use prost::Message;

use super::codec::{Codec, check_filter};
use crate::error::EngineResult;
use crate::exec::ScanExec;
use crate::rules;
use crate::statement::lock;

type Node = Arc<dyn ExecutionPlan>;

/// Plans a query, and fails unless every part of it can be sent to a worker.
#[derive(Debug)]
pub(super) struct Sendable;

#[async_trait]
impl QueryPlanner for Sendable {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        state: &SessionState,
    ) -> EngineResult<Node> {
        let plan = rules::Planner.create_physical_plan(plan, state).await?;
        let plan = plan
            .transform_up(|node| restated(node).map(Transformed::yes))?
            .data;
        let decoded = sent_and_received(&plan, &state.task_ctx())?;
        require_same(&plan, &decoded)?;
        Ok(plan)
    }
}

/// Rewrites a node into equivalent ones that the codec serializes without loss.
fn restated(node: Node) -> EngineResult<Node> {
    // A plan is never cut right above a leaf, so whatever gathers a bare scan's rows would run in
    // every task.
    if node.is::<ScanExec>() {
        return Ok(Arc::new(CooperativeExec::new(node)));
    }
    if let (true, Some(limit)) = (node.is::<HashJoinExec>(), node.fetch())
        && let Some(join) = node.with_fetch(None)
    {
        return Ok(Arc::new(LocalLimitExec::new(restated(join)?, limit)));
    }
    // A join that gives no columns would arrive as one that gives them all.
    if !node.schema().fields().is_empty() {
        return Ok(node);
    }
    let all_columns: Node = match (
        node.downcast_ref::<HashJoinExec>(),
        node.downcast_ref::<NestedLoopJoinExec>(),
    ) {
        (Some(join), _) => Arc::new(join.with_projection(None)?),
        (_, Some(join)) => Arc::new(join.with_projection(None)?),
        _ => return Ok(node),
    };
    Ok(Arc::new(ProjectionExec::try_new(
        Vec::<ProjectionExpr>::new(),
        all_columns,
    )?))
}

fn sent_and_received(plan: &Node, context: &TaskContext) -> EngineResult<Node> {
    let codec = Keeping::default();
    let bytes = PhysicalPlanNode::try_from_physical_plan(plan.clone(), &codec)?.encode_to_vec();
    let received =
        PhysicalPlanNode::decode(&bytes[..]).map_err(|error| exec_datafusion_err!("{error}"))?;
    received.try_into_physical_plan(context, &codec)
}

/// A codec for the round-trip check. It encodes Pennon's own nodes, but "decodes" them by returning
/// the originals, since real decoding would open their datasets.
#[derive(Debug, Default)]
struct Keeping(Mutex<Vec<Node>>);

impl PhysicalExtensionCodec for Keeping {
    fn try_encode(&self, node: Node, buffer: &mut Vec<u8>) -> EngineResult<()> {
        Codec(None).try_encode(node.clone(), &mut Vec::new())?;
        let mut kept = lock(&self.0);
        buffer.extend(kept.len().to_le_bytes());
        kept.push(node);
        Ok(())
    }

    fn try_encode_udwf(&self, function: &WindowUDF, buffer: &mut Vec<u8>) -> EngineResult<()> {
        Codec(None).try_encode_udwf(function, buffer)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Node],
        context: &TaskContext,
    ) -> EngineResult<Node> {
        let index = bytes.try_into().ok().map(usize::from_le_bytes);
        let node = index.and_then(|index| lock(&self.0).get(index).cloned());
        let node =
            node.ok_or_else(|| exec_datafusion_err!("a node was decoded that was not encoded"))?;
        match node.downcast_ref::<ScanExec>() {
            Some(scan) => check_filter(&scan.request, context).map(|()| node.clone()),
            None => node.with_new_children(inputs.to_vec()),
        }
    }
}

fn require_same(sent: &Node, received: &Node) -> EngineResult<()> {
    // Cutting the plan into stages copies limits into nodes that the codec gives 32 bits.
    let is_too_large = sent
        .fetch()
        .is_some_and(|limit| u32::try_from(limit).is_err());
    if is_too_large || describe(sent) != describe(received) {
        return not_impl_err!("this {} on a worker", sent.name());
    }
    sent.children()
        .into_iter()
        .zip(received.children())
        .try_for_each(|(sent, received)| require_same(sent, received))
}

/// Everything but its inputs that decides a node's rows: its EXPLAIN line, and what that omits.
fn describe(node: &Node) -> Vec<String> {
    let types: Vec<_> = node
        .schema()
        .fields()
        .iter()
        .map(|field| field.data_type().clone())
        .collect();
    let mut facts = vec![
        displayable(node.as_ref()).one_line().to_string(),
        format!(
            "{} inputs, {} partitions",
            node.children().len(),
            node.output_partitioning().partition_count()
        ),
        format!("{types:?}, limit {:?}", node.fetch()),
    ];
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        facts.extend(
            aggregate
                .aggr_expr()
                .iter()
                .map(|call| describe_aggregate(call)),
        );
        facts.extend(
            aggregate
                .filter_expr()
                .iter()
                .map(|filter| format!("{:?}", filter.as_ref().map(ToString::to_string))),
        );
    }
    let windows = pennon_sql::window_calls(node).iter();
    facts.extend(windows.map(|call| describe_window(call.as_ref())));
    facts
}

fn describe_aggregate(call: &AggregateFunctionExpr) -> String {
    let flags = [call.is_distinct(), call.ignore_nulls(), call.is_reversed()];
    format!(
        "{}({}) {} {flags:?}",
        call.fun().name(),
        listed(&call.expressions()),
        listed(call.order_bys())
    )
}

fn describe_window(call: &dyn WindowExpr) -> String {
    let plain = call
        .as_any()
        .downcast_ref()
        .map(PlainAggregateWindowExpr::get_aggregate_expr);
    let sliding = call
        .as_any()
        .downcast_ref()
        .map(SlidingAggregateWindowExpr::get_aggregate_expr);
    let standard = call
        .as_any()
        .downcast_ref()
        .map(StandardWindowExpr::get_standard_func_expr);
    let function = plain
        .or(sliding)
        .map_or_else(|| format!("{standard:?}"), describe_aggregate);
    // Only the `Debug` output shows the FILTER, after the frame. The text before the frame is cut
    // because it holds whole schemas.
    let whole = format!("{call:?}");
    let frame_and_filter = whole
        .split_once("window_frame")
        .map_or(whole.as_str(), |(_, rest)| rest);
    format!(
        "{function} {} {} {frame_and_filter}",
        listed(call.partition_by()),
        listed(call.order_by())
    )
}

fn listed(items: &[impl ToString]) -> String {
    items
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}
