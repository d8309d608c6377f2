//! The logical optimizer: every rule that Pennon uses, in order. `tests/sql/patches.txt` says why
//! each patch is needed.
//!
//! Rules are named by their types, so one that DataFusion renames or removes fails the build.

use std::sync::Arc;

use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::decorrelate_predicate_subquery::DecorrelatePredicateSubquery;
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::eliminate_join::EliminateJoin;
use datafusion::optimizer::eliminate_limit::EliminateLimit;
use datafusion::optimizer::eliminate_outer_join::EliminateOuterJoin;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::optimize_unions::OptimizeUnions;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::scalar_subquery_to_join::ScalarSubqueryToJoin;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;

use super::comparisons::ExactComparisons;
use super::empty::PropagateEmpty;
use super::guards::{
    changes_rows, has_spanning_key, has_two_distinct_arguments, has_unsimplified_bounds,
    matches_nulls, must_stay_above, repeats_call_in_sets, repeats_window_call, unless,
};
use super::limits::ClampLimits;
use super::overflow::CheckConstants;
use super::prune::PruneColumns;
use super::simplifier::Simplifier;
use super::uniqueness::{DistinctAsAggregate, DropRepeatedKeys};

pub(super) type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// The rules in order. Pennon's own come first in each pass, before the simplifier can fold with
/// wrapping arithmetic or remove an inexact cast.
pub(crate) fn optimizer() -> Vec<Rule> {
    vec![
        Arc::new(CheckConstants),
        Arc::new(ExactComparisons),
        Arc::new(OptimizeUnions::new()),
        Arc::new(Simplifier(Arc::new(SimplifyExpressions::new()))),
        Arc::new(DistinctAsAggregate),
        Arc::new(EliminateJoin::new()),
        Arc::new(DecorrelatePredicateSubquery::new()),
        Arc::new(ScalarSubqueryToJoin::new()),
        unless(matches_nulls, ExtractEquijoinPredicate::new()),
        Arc::new(DropRepeatedKeys),
        Arc::new(EliminateFilter::new()),
        unless(
            |node| matches_nulls(node) || has_spanning_key(node),
            EliminateCrossJoin::new(),
        ),
        Arc::new(ClampLimits),
        Arc::new(EliminateLimit::new()),
        Arc::new(PropagateEmpty::default()),
        Arc::new(EliminateOuterJoin::new()),
        Arc::new(PushDownLimit::new()),
        push_down_filter(),
        unless(has_two_distinct_arguments, SingleDistinctToGroupBy::new()),
        unless(
            |node| changes_rows(node) || repeats_call_in_sets(node) || repeats_window_call(node),
            CommonSubexprEliminate::new(),
        ),
        Arc::new(PruneColumns),
    ]
}

fn push_down_filter() -> Rule {
    unless(
        |node| must_stay_above(node) || has_unsimplified_bounds(node),
        PushDownFilter::new(),
    )
}

/// Those of the rules that can change a plan which only picks rows and columns of one table.
pub fn rules_for_lookups() -> Vec<Rule> {
    vec![
        Arc::new(CheckConstants),
        Arc::new(ExactComparisons),
        Arc::new(Simplifier(Arc::new(SimplifyExpressions::new()))),
        Arc::new(EliminateFilter::new()),
        Arc::new(ClampLimits),
        Arc::new(EliminateLimit::new()),
        Arc::new(PropagateEmpty::default()),
        Arc::new(PushDownLimit::new()),
        push_down_filter(),
        Arc::new(PruneColumns),
    ]
}

/// Those of the rules that change an expression by itself.
pub(crate) fn rules_for_expressions() -> Vec<Rule> {
    vec![
        Arc::new(CheckConstants),
        Arc::new(ExactComparisons),
        Arc::new(Simplifier(Arc::new(SimplifyExpressions::new()))),
    ]
}
