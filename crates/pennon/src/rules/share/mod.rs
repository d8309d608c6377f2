//! Computes once what a query has several times, as the uses of a CTE or as equal subqueries.
//!
//! It looks at the optimized plan. Uses that have got filters of their own no longer look alike, and
//! each then does only its own work.

mod merge;
mod table;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};

pub(super) use table::SharedTable;

use self::merge::merge;
use crate::error::EngineResult;
use crate::settings::Settings;
use crate::statement::lock;

/// Bounds the time that planning takes.
const MOST_ATTEMPTS: usize = 24;
/// A join's rows are held only if it reads this many for each.
const ROWS_READ_FOR_EACH: f64 = 4.0;

/// What the scans of a plan have in common.
#[derive(Default)]
pub(super) struct Tables {
    /// Plans compare equal by their tables' names, so those that stand for several can't be shared.
    ambiguous: HashSet<TableReference>,
    has_repeats: bool,
    /// A recursion runs its plan anew for each round.
    pub(super) recurses: bool,
}

impl Tables {
    pub(super) fn of(plan: &LogicalPlan) -> EngineResult<Self> {
        let mut tables = Self::default();
        let mut seen: HashMap<TableReference, Arc<dyn TableProvider>> = HashMap::new();
        plan.apply_with_subqueries(|node| {
            tables.recurses |= matches!(node, LogicalPlan::RecursiveQuery(_));
            if let LogicalPlan::TableScan(scan) = node {
                let table = source_as_provider(&scan.source)?;
                match seen.insert(scan.table_name.clone(), table.clone()) {
                    Some(other) if Arc::ptr_eq(&other, &table) => tables.has_repeats = true,
                    Some(_) => drop(tables.ambiguous.insert(scan.table_name.clone())),
                    None => {}
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(tables)
    }
}

/// A plan's count of nodes, and a hash of all that decides its rows but not their columns.
type Shape = (usize, u64);

/// The parts that are worth holding, by their shapes.
struct Parts<'a> {
    tables: &'a Tables,
    found: BTreeMap<Shape, Vec<LogicalPlan>>,
}

impl Parts<'_> {
    /// Adds a plan's parts. `None` if the plan itself can't be shared.
    fn add(&mut self, plan: &LogicalPlan, is_in_join: bool) -> EngineResult<Option<Shape>> {
        use LogicalPlan::{
            Aggregate, Filter, Join, Projection, Subquery, SubqueryAlias, TableScan, Union, Window,
        };
        let mut below = Vec::new();
        plan.apply_subqueries(|subquery| {
            below.push(self.add(subquery, false)?);
            Ok(TreeNodeRecursion::Continue)
        })?;
        let is_join = matches!(plan, Join(_)) || is_in_join && matches!(plan, Projection(_));
        for input in plan.inputs() {
            below.push(self.add(input, is_join)?);
        }
        let exprs = plan.expressions();
        let varies = |expr: &Expr| expr.is_volatile() || expr.contains_outer();
        let Some(below) = below.into_iter().collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let mut hash = DefaultHasher::new();
        match plan {
            _ if exprs.iter().any(varies) => return Ok(None),
            Projection(_) => return Ok(below.last().copied()),
            TableScan(scan)
                if scan.fetch.is_none() && !self.tables.ambiguous.contains(&scan.table_name) =>
            {
                (&scan.table_name, exprs).hash(&mut hash)
            }
            Aggregate(aggregate) => aggregate.group_expr.hash(&mut hash),
            SubqueryAlias(named) => named.alias.hash(&mut hash),
            Filter(_) | Join(_) | Window(_) | Union(_) | Subquery(_) => exprs.hash(&mut hash),
            _ => return Ok(None),
        }
        (std::mem::discriminant(plan), &below).hash(&mut hash);
        let shape = (
            1 + below.iter().map(|(nodes, _)| nodes).sum::<usize>(),
            hash.finish(),
        );
        // A join within others would no longer be ordered with them, or get their keys.
        if matches!(plan, Aggregate(_) | Window(_)) || matches!(plan, Join(_)) && !is_in_join {
            self.found.entry(shape).or_default().push(plan.clone());
        }
        Ok(Some(shape))
    }
}

pub(super) fn share(
    mut plan: LogicalPlan,
    tables: &Tables,
    state: &SessionState,
) -> EngineResult<LogicalPlan> {
    let mut shared: Vec<Arc<SharedTable>> = Vec::new();
    let mut tried = HashSet::new();
    for _ in (0..MOST_ATTEMPTS).filter(|_| tables.has_repeats) {
        let mut parts = Parts {
            tables,
            found: BTreeMap::new(),
        };
        parts.add(&plan, false)?;
        for table in &shared {
            parts.add(&lock(&table.plan), false)?;
        }
        let mut repeated = parts
            .found
            .into_iter()
            .rev()
            .filter(|(_, uses)| uses.len() > 1);
        let mut chosen = None;
        while chosen.is_none()
            && let Some((shape, uses)) = repeated.next()
        {
            if tried.insert(shape) {
                chosen = one_for_all(&uses, state)?.map(|merged| (uses, merged));
            }
        }
        let Some((uses, merged)) = chosen else {
            break;
        };
        let table = SharedTable::new(format!("part_{}", shared.len() + 1), merged)?;
        let replace = |plan: LogicalPlan| {
            let replaced = plan.transform_down_with_subqueries(|node| match uses.contains(&node) {
                true => table.read(node.schema()).map(Transformed::yes),
                false => Ok(Transformed::no(node)),
            });
            replaced.map(|replaced| replaced.data)
        };
        plan = replace(plan)?;
        for outer in &shared {
            let mut plan = lock(&outer.plan);
            *plan = replace(std::mem::take(&mut *plan))?;
        }
        shared.push(table);
    }
    Ok(plan)
}

/// A plan with the columns of all the uses, if that is cheaper than running each.
fn one_for_all(uses: &[LogicalPlan], state: &SessionState) -> EngineResult<Option<LogicalPlan>> {
    let merged = uses[1..]
        .iter()
        .try_fold(uses[0].clone(), |all, more| merge(&all, more));
    let is_stressed = Settings::of(state.config_options()).stress;
    match &merged {
        Some(join @ LogicalPlan::Join(_)) if !is_stressed => {
            let (_, estimate) = super::joins::reorder_and_estimate(join.clone(), state)?;
            let pays = estimate.rows * ROWS_READ_FOR_EACH <= estimate.stored;
            Ok(merged.filter(|_| pays))
        }
        _ => Ok(merged),
    }
}
