//! Puts a tree of inner joins in order.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Join, LogicalPlan};

use super::ranges::narrow_to_shared_keys;
use super::{Part, visit};
use crate::error::EngineResult;
use crate::rules::estimate::{Estimate, SELECTIVITY};

/// Orders a tree of inner joins. The result has every column of their inputs.
pub(super) fn order(plan: &LogicalPlan, state: &SessionState) -> EngineResult<Option<Part>> {
    let mut graph = Graph::default();
    if !(is_plain_join(plan) && graph.add(plan) && graph.is_sound()) {
        return Ok(None);
    }
    let parts = graph.leaves.iter().map(|leaf| visit(leaf, state));
    let mut parts = parts.collect::<EngineResult<Vec<_>>>()?;
    let sizes = parts.iter().map(|part| part.estimate.rows).collect();
    narrow_to_shared_keys(&mut parts, &graph.leaves, &graph.classes, state)?;
    graph.join_all(parts, sizes).map(Some)
}

fn is_plain_join(plan: &LogicalPlan) -> bool {
    let LogicalPlan::Join(join) = plan else {
        return false;
    };
    join.join_type == JoinType::Inner && join.null_equality == NullEquality::NullEqualsNothing
}

/// What ties two parts together, from the cheapest to join to the dearest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    Keys,
    /// A non-equality condition, such as a range. It keeps fewer rows than a cross join.
    Filter,
    None,
}

/// Whether a filter needs both parts, and no other.
fn links(filter: &Expr, a: &Part, b: &Part) -> bool {
    let is_there =
        |column: &&_| a.plan.schema().has_column(column) || b.plan.schema().has_column(column);
    !a.has(filter) && !b.has(filter) && filter.column_refs().iter().all(is_there)
}

/// Inner joins that may be done in any order.
#[derive(Default)]
struct Graph<'a> {
    leaves: Vec<&'a LogicalPlan>,
    /// Equivalence classes: all the keys in one class must be equal.
    classes: Vec<Vec<&'a Expr>>,
    filters: Vec<&'a Expr>,
}

impl<'a> Graph<'a> {
    /// An outer join is as good as an inner one if the joins above it match on its padded side.
    fn is_inner(&self, plan: &LogicalPlan) -> bool {
        let padded = match plan {
            LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull => {
                return false;
            }
            LogicalPlan::Join(join) if join.join_type == JoinType::Left => &join.right,
            LogicalPlan::Join(join) if join.join_type == JoinType::Right => &join.left,
            _ => return is_plain_join(plan),
        };
        let mut keys = self
            .classes
            .iter()
            .flatten()
            .filter_map(|key| key.try_as_col());
        keys.any(|key| padded.schema().has_column(key))
    }

    /// Adds a tree of joins to the graph. Returns false if a volatile filter forbids reordering.
    fn add(&mut self, plan: &'a LogicalPlan) -> bool {
        match plan {
            LogicalPlan::Projection(projection)
                if self.is_inner(&projection.input)
                    && projection
                        .expr
                        .iter()
                        .all(|expr| matches!(expr, Expr::Column(_))) =>
            {
                self.add(&projection.input)
            }
            LogicalPlan::Join(join) if self.is_inner(plan) => {
                for (left, right) in &join.on {
                    let joined = self
                        .classes
                        .extract_if(.., |class| class.contains(&left) || class.contains(&right));
                    let mut class: Vec<_> = joined
                        .flatten()
                        .filter(|key| ![left, right].contains(key))
                        .collect();
                    class.extend([left, right]);
                    self.classes.push(class);
                }
                self.filters
                    .extend(join.filter.iter().flat_map(split_conjunction));
                !join.filter.as_ref().is_some_and(Expr::is_volatile)
                    && self.add(&join.left)
                    && self.add(&join.right)
            }
            leaf => {
                self.leaves.push(leaf);
                true
            }
        }
    }

    /// Whether no two leaves share a column's name, and each key of a class belongs to a leaf of
    /// its own.
    fn is_sound(&self) -> bool {
        let owner = |key: &&Expr| {
            let has = |leaf: &&LogicalPlan| {
                key.column_refs()
                    .iter()
                    .all(|column| leaf.schema().has_column(column))
            };
            self.leaves
                .iter()
                .position(has)
                .filter(|_| key.any_column_refs() && !key.is_volatile())
        };
        let has_own_leaves = |class: &Vec<&Expr>| {
            let owners: BTreeSet<_> = class.iter().filter_map(owner).collect();
            owners.len() == class.len()
        };
        let names = self
            .leaves
            .iter()
            .try_fold(datafusion::common::DFSchema::empty(), |all, leaf| {
                all.join(leaf.schema())
            });
        names.is_ok() && self.classes.iter().all(has_own_leaves)
    }

    /// Joins greedily: each step takes the pair with the best link, and then the fewest rows.
    ///
    /// A part's size is the rows that its table would hold, those with no match among them.
    fn join_all(&self, mut parts: Vec<Part>, mut sizes: Vec<f64>) -> EngineResult<Part> {
        // As with a foreign key, all the values of a class are taken to be among those of its
        // smallest table.
        let domain = |key: &&Expr| {
            parts
                .iter()
                .find(|part| part.has(key))
                .map_or(1.0, |part| part.domain(key))
        };
        let domains: Vec<_> = self
            .classes
            .iter()
            .map(|class| class.iter().map(domain).fold(f64::MAX, f64::min))
            .collect();
        let mut filters = self.filters.clone();
        loop {
            let keys_of = |part: &Part| {
                self.classes
                    .iter()
                    .map(|class| class.iter().copied().find(|key| part.has(key)))
                    .collect()
            };
            let keys: Vec<Vec<Option<&Expr>>> = parts.iter().map(keys_of).collect();
            let shared = |a: usize, b: usize| {
                keys[a]
                    .iter()
                    .zip(&keys[b])
                    .zip(&domains)
                    .filter_map(|((a, b), domain)| Some(((*a)?, (*b)?, *domain)))
            };
            let cost = |&(a, b): &(usize, usize)| {
                // Several keys together have no more values than the smaller table has rows.
                let most = parts[a].estimate.stored.min(parts[b].estimate.stored);
                let values = shared(a, b)
                    .map(|(.., domain)| domain)
                    .product::<f64>()
                    .min(most);
                let rows = parts[a].estimate.rows * parts[b].estimate.rows / values;
                if shared(a, b).next().is_some() {
                    (Link::Keys, rows)
                } else if filters
                    .iter()
                    .any(|filter| links(filter, &parts[a], &parts[b]))
                {
                    (Link::Filter, rows)
                } else {
                    (Link::None, rows)
                }
            };
            let pairs = (0..parts.len())
                .flat_map(|b| (0..b).map(move |a| (a, b)))
                .map(|pair| (cost(&pair), pair));
            let Some(((_, rows), (a, b))) =
                pairs.min_by(|(x, _), (y, _)| x.0.cmp(&y.0).then(x.1.total_cmp(&y.1)))
            else {
                return Ok(parts.swap_remove(0));
            };
            let (small, large) = if sizes[a] <= sizes[b] { (a, b) } else { (b, a) };
            let on = shared(small, large)
                .map(|(left, right, _)| (left.clone(), right.clone()))
                .collect();
            let left = &parts[small];
            let right = &parts[large];
            let is_ready = |filter: &mut &Expr| {
                let has = |column: &&_| {
                    left.plan.schema().has_column(column) || right.plan.schema().has_column(column)
                };
                parts.len() == 2 || filter.column_refs().iter().all(has)
            };
            let filter = conjunction(filters.extract_if(.., is_ready).cloned());
            let rows = if filter.is_some() {
                rows * SELECTIVITY
            } else {
                rows
            };
            let estimate = Estimate {
                rows,
                domains: [&left.estimate.domains[..], &right.estimate.domains].concat(),
                stored: left.estimate.stored.max(right.estimate.stored),
            };
            let left = Arc::new(left.plan.clone());
            let right = Arc::new(right.plan.clone());
            let join = Join::try_new(
                left,
                right,
                on,
                filter,
                JoinType::Inner,
                JoinConstraint::On,
                NullEquality::NullEqualsNothing,
                false,
            )?;
            parts.remove(b);
            sizes.remove(b);
            sizes[a] = rows;
            parts[a] = Part {
                plan: LogicalPlan::Join(join),
                estimate,
            };
        }
    }
}
