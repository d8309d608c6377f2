//! The physical optimizer: every rule that Pennon uses, in order. `tests/sql/patches.txt` says why
//! each patch is needed.
//!
//! Rules are named by their types, so one that DataFusion renames or removes fails the build.

mod forget;
mod operators;
mod projections;
mod sorts;
mod statistics;
mod window_limits;

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::combine_partial_final_agg::CombinePartialFinalAggregate;
use datafusion::physical_optimizer::enforce_distribution::EnforceDistribution;
use datafusion::physical_optimizer::enforce_sorting::EnforceSorting;
use datafusion::physical_optimizer::ensure_coop::EnsureCooperative;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::limit_pushdown::LimitPushdown;
use datafusion::physical_optimizer::limited_distinct_aggregation::LimitedDistinctAggregation;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_optimizer::pushdown_sort::PushdownSort;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_optimizer::topk_repartition::TopKRepartition;
use datafusion::physical_optimizer::update_aggr_exprs::OptimizeAggregateOrder;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, WindowExpr};

pub use self::forget::ForgetExec;
use self::forget::ForgetFalseFacts;
use self::operators::{AmendOperators, HashUnmergeableKeys};
use self::projections::PushProjections;
use self::sorts::KeepSorts;
use self::statistics::AnswerFromStatistics;
use self::window_limits::LimitWindows;

type Node = Arc<dyn ExecutionPlan>;
type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// What [`session_state`](crate::session_state) installs. A caller's `own` rules run on the
/// finished plan.
pub fn physical_rules(own: impl IntoIterator<Item = Rule>) -> Vec<Rule> {
    let mut rules: Vec<Rule> = vec![
        Arc::new(KeepSorts),
        Arc::new(AnswerFromStatistics),
        Arc::new(HashUnmergeableKeys),
        Arc::new(JoinSelection::new()),
        Arc::new(LimitedDistinctAggregation::new()),
        Arc::new(ForgetFalseFacts),
        Arc::new(EnforceDistribution::new()),
        Arc::new(CombinePartialFinalAggregate::new()),
        Arc::new(EnforceSorting::new()),
        Arc::new(OptimizeAggregateOrder::new()),
        Arc::new(PushProjections),
        Arc::new(OutputRequirements::new_remove_mode()),
        Arc::new(LimitWindows::default()),
        Arc::new(LimitPushdown::new()),
        Arc::new(TopKRepartition::new()),
        Arc::new(PushProjections),
        Arc::new(PushdownSort::new()),
        Arc::new(AmendOperators),
        Arc::new(EnsureCooperative::new()),
    ];
    rules.extend(own);
    rules.push(Arc::new(SanityCheckPlan::new()));
    rules
}

/// The calls of a window operator, of either kind. Any other node has none.
pub fn window_calls(node: &Node) -> &[Arc<dyn WindowExpr>] {
    let bounded = node.downcast_ref().map(BoundedWindowAggExec::window_expr);
    let whole = node.downcast_ref().map(WindowAggExec::window_expr);
    bounded.or(whole).unwrap_or_default()
}

fn join_type(node: &Node) -> Option<JoinType> {
    let hashed = node.downcast_ref().map(HashJoinExec::join_type);
    let looped = node.downcast_ref().map(NestedLoopJoinExec::join_type);
    hashed
        .or(looped)
        .copied()
        .or_else(|| node.downcast_ref().map(SortMergeJoinExec::join_type))
}
