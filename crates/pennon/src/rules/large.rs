//! Puts the operators for large inputs into a finished plan.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Operator::{Eq, Lt, LtEq};
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, Literal};
use datafusion::physical_expr::{Partitioning, PhysicalExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::with_new_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, InputOrderMode};
use pennon_sql::{ForgetExec, window_calls};

use super::interrupts::unwatched;
use crate::error::EngineResult;
use crate::exec::{
    ByBucket, FinalAggregate, LargeExec, Operator, Page, PartialAggregate, RangeJoin, Ranks,
    RelayExec, Reserve, Shared, Shortcut, SpillingJoin,
};
use crate::settings::Settings;

type Node = Arc<dyn ExecutionPlan>;

/// From this OFFSET on, holding all rows once costs less than a heap of the skipped ones.
const DEEP_PAGE: usize = 100_000;

/// What the nodes above ask of one.
#[derive(Clone, Copy, Default)]
struct Above {
    /// Whether they rely on the order within its partitions.
    needs_order: bool,
    /// A column, and the greatest of its values that their filter lets pass.
    cut: Option<(usize, u64)>,
}

pub(super) fn substitute(plan: Node, settings: &Settings) -> EngineResult<Node> {
    let plan = visit(plan, Above::default(), settings)?;
    let show = |node| Ok(Shared::shown(&node).map_or(Transformed::no(node), Transformed::yes));
    Ok(plan.transform_up(show)?.data)
}

fn visit(node: Node, above: Above, settings: &Settings) -> EngineResult<Node> {
    // A recursion resets its plan for each round.
    if node.is::<RecursiveQueryExec>() {
        return Ok(node);
    }
    if let Some(replaced) = replacement(&node, above, settings)? {
        let inputs = replaced.children().into_iter().cloned();
        let inputs = inputs.map(|input| visit(input, Above::default(), settings));
        let inputs = inputs.collect::<EngineResult<_>>()?;
        return replaced.with_new_children(inputs);
    }
    let is_ordered =
        |aggregate: &AggregateExec| *aggregate.input_order_mode() != InputOrderMode::Linear;
    let (required, maintained) = (node.required_input_ordering(), node.maintains_input_order());
    let mut inputs = Vec::new();
    for (place, input) in node.children().into_iter().enumerate() {
        let needs_order = required[place].is_some()
            || node.downcast_ref().is_some_and(is_ordered)
            || above.needs_order && maintained[place];
        let cut = cut_below(&node, above.cut);
        inputs.push(visit(input.clone(), Above { needs_order, cut }, settings)?);
    }
    with_new_children_if_necessary(node, inputs)
}

fn replacement(node: &Node, above: Above, settings: &Settings) -> EngineResult<Option<Node>> {
    let in_place = |operator: Arc<dyn Operator>| {
        let inputs = node.children().into_iter().cloned().collect();
        LargeExec::node(operator, inputs, node.properties().clone())
    };
    let is_unordered = node.output_ordering().is_none();
    Ok(if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        let join = SpillingJoin::like(join)?.filter(|_| settings.join_spill);
        join.map(|join| in_place(Arc::new(join)))
    } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
        let filter = join
            .filter()
            .filter(|_| settings.range_join && is_unordered);
        let join = filter.and_then(|filter| RangeJoin::like(node, unwatched(filter.expression())));
        join.map(|join| in_place(Arc::new(join)))
    } else if let Some(limit) = node.downcast_ref::<GlobalLimitExec>() {
        let is_deep = limit.skip() >= if settings.stress { 1 } else { DEEP_PAGE };
        page(limit).filter(|_| settings.deep_pages && is_deep)
    } else if settings.buckets && (is_unordered || !above.needs_order) {
        by_bucket(node, above.cut)
    } else {
        None
    })
}

/// The one input of a node.
fn below(node: &Node) -> Node {
    node.children()[0].clone()
}

fn page(limit: &GlobalLimitExec) -> Option<Node> {
    let (mut node, mut projections) = (limit.input().clone(), Vec::new());
    let end = limit.skip().saturating_add(limit.fetch()?);
    let mut merges = false;
    let sort = loop {
        if node.fetch().is_some_and(|fetch| fetch < end) {
            return None;
        } else if let Some(sort) = node.downcast_ref::<SortExec>() {
            break sort;
        } else if node.is::<ProjectionExec>() {
            projections.push(node.clone());
        } else if node.is::<SortPreservingMergeExec>() {
            merges = true;
        } else if !node.is::<LocalLimitExec>() && !node.is::<ForgetExec>() {
            return None;
        }
        node = below(&node);
    };
    let schema = sort.input().schema();
    let is_plain = |key: &Arc<dyn PhysicalExpr>| {
        !is_volatile(key) && key.data_type(&schema).is_ok_and(|key| !key.is_nested())
    };
    let is_total = merges || node.output_partitioning().partition_count() == 1;
    let page = Page {
        order: sort.expr().clone(),
        skip: limit.skip(),
        fetch: limit.fetch()?,
        projections,
    };
    let inputs = vec![sort.input().clone()];
    (is_total && sort.expr().iter().all(|key| is_plain(&key.expr)))
        .then(|| LargeExec::node(Arc::new(page), inputs, limit.properties().clone()))
}

fn is_window(node: &Node) -> bool {
    !window_calls(node).is_empty()
}

/// An aggregate, or some windows and their sorts, over a repartition by hash.
fn by_bucket(top: &Node, cut: Option<(usize, u64)>) -> Option<Node> {
    let is_final = |aggregate: &AggregateExec| {
        *aggregate.mode() == AggregateMode::FinalPartitioned && aggregate.limit_options().is_none()
    };
    let serves_window = |node: &Node| {
        let is_step =
            node.is::<SortExec>() || node.is::<ProjectionExec>() || node.is::<FilterExec>();
        is_window(node) || is_step && node.fetch().is_none() || node.is::<RelayExec<Reserve>>()
    };
    if !is_window(top) && !top.downcast_ref().is_some_and(is_final) {
        return None;
    }
    let (mut chain, mut node) = (vec![top.clone()], below(top));
    while node.is::<ForgetExec>() || is_window(top) && serves_window(&node) {
        chain.extend((!node.is::<ForgetExec>()).then(|| node.clone()));
        node = below(&node);
    }
    let repartition = node.downcast_ref::<RepartitionExec>()?;
    let Partitioning::Hash(keys, partitions) = repartition.partitioning() else {
        return None;
    };
    // A window with no sort of its own relies on the order of the repartition's input.
    if node.output_ordering().is_some() || is_window(top) && !sorts_first(&chain) {
        return None;
    }
    // One partition suits every window, so the keys are known to be only those of the lowest.
    if *partitions == 1 && chain[1..].iter().any(is_window) {
        return None;
    }

    let mut input = below(&node);
    let columns = input.schema().fields().len();
    let cut = cut.and_then(|(column, best)| Some((column.checked_sub(columns)?, best)));
    let shortcut: Option<Box<dyn Shortcut>> = match &chain[..] {
        [window, _sort] => Ranks::like(window_calls(window), &input.schema(), cut)
            .map(|ranks| Box::new(ranks) as _),
        [aggregate] => FinalAggregate::like(aggregate).map(|merge| Box::new(merge) as _),
        _ => None,
    };
    let first_step = if input.is::<ForgetExec>() {
        below(&input)
    } else {
        input.clone()
    };
    if let Some(partial) = PartialAggregate::like(&first_step) {
        input = LargeExec::node(
            Arc::new(partial),
            vec![below(&first_step)],
            input.properties().clone(),
        );
    }
    let mut properties = top.properties().clone();
    if top.output_ordering().is_some() {
        let mut facts = properties.eq_properties.clone();
        facts.clear_orderings();
        properties = Arc::new(properties.as_ref().clone().with_eq_properties(facts));
    }
    let operator = ByBucket::new(chain, keys.clone(), shortcut);
    Some(LargeExec::node(Arc::new(operator), vec![input], properties))
}

fn sorts_first(chain: &[Node]) -> bool {
    let mut steps = chain.iter().rev();
    let first = steps.find(|node| is_window(node) || node.is::<SortExec>());
    first.is_some_and(|first| first.is::<SortExec>())
}

/// The column that an expression is, perhaps as a wider integer.
fn column_of(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    match expr.downcast_ref::<CastExpr>() {
        Some(cast) if cast.cast_type().is_integer() => column_of(cast.expr()),
        _ => expr.downcast_ref::<Column>().map(Column::index),
    }
}

/// The cut that holds for a node's input.
fn cut_below(node: &Node, cut: Option<(usize, u64)>) -> Option<(usize, u64)> {
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        let (column, best) = cut?;
        return Some((column_of(&projection.expr()[column].expr)?, best));
    }
    let Some(filter) = node.downcast_ref::<FilterExec>() else {
        return cut.filter(|_| node.is::<ForgetExec>());
    };
    split_conjunction(filter.predicate())
        .into_iter()
        .find_map(|term| {
            let term = term.downcast_ref::<BinaryExpr>()?;
            let best = match term.right().downcast_ref::<Literal>()?.value() {
                ScalarValue::Int64(Some(best)) => u64::try_from(*best).ok()?,
                ScalarValue::UInt64(Some(best)) => *best,
                _ => return None,
            };
            matches!(term.op(), Eq | Lt | LtEq).then_some((column_of(term.left())?, best))
        })
}
