//! Computes each grouping set from the totals of a finer one. DataFusion groups every input row once
//! for each set.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    Aggregate, Expr, GroupingSet, LogicalPlan, Projection, Union, ident, lit,
};

use super::chain::named_as;
use super::share::SharedTable;
use super::totals::Totals;
use crate::error::EngineResult;

/// Each set is a plan of its own.
const MOST_SETS: usize = 16;

/// A bit for each key that a set has, with the first key as the highest, as in `GROUPING`.
type Set = u32;

fn key(index: usize) -> String {
    format!("__pennon_key_{index}")
}

fn output(index: usize) -> String {
    format!("__pennon_output_{index}")
}

/// The sets from the finest on. `None` unless they all differ, and one has every key.
fn sets_of(grouping: &GroupingSet, keys: &[&Expr]) -> Option<Vec<Set>> {
    let bit = |expr: &Expr| {
        keys.iter()
            .rev()
            .position(|key| *key == expr)
            .map(|at| 1 << at)
    };
    let set = |exprs: &[Expr]| exprs.iter().try_fold(0, |set, expr| Some(set | bit(expr)?));
    let all: Set = Some(keys.len())
        .filter(|&keys| keys < MOST_SETS)
        .map(|keys| (1 << keys) - 1)?;
    let mut sets: Vec<Set> = match grouping {
        GroupingSet::Rollup(of) => (0..=of.len())
            .map(|len| set(&of[..len]))
            .collect::<Option<_>>()?,
        GroupingSet::Cube(of) if of.len() == keys.len() => (0..=all).collect(),
        GroupingSet::Cube(_) => return None,
        GroupingSet::GroupingSets(of) => of.iter().map(|own| set(own)).collect::<Option<_>>()?,
    };
    sets.sort_unstable_by(|a, b| b.cmp(a));
    let are_distinct = sets.is_sorted_by(|before, after| before > after);
    (are_distinct && (2..=MOST_SETS).contains(&sets.len()) && sets[0] == all).then_some(sets)
}

pub(super) fn roll_up(plan: LogicalPlan, state: &SessionState) -> EngineResult<LogicalPlan> {
    let rolled_up = plan.transform_up_with_subqueries(|node| {
        let rewritten = match &node {
            LogicalPlan::Aggregate(aggregate) => rewrite(aggregate, state)?,
            _ => None,
        };
        Ok(rewritten.map_or(Transformed::no(node), Transformed::yes))
    });
    Ok(rolled_up?.data)
}

fn rewrite(aggregate: &Aggregate, state: &SessionState) -> EngineResult<Option<LogicalPlan>> {
    let [Expr::GroupingSet(grouping)] = &aggregate.group_expr[..] else {
        return Ok(None);
    };
    let keys = grouping_set_to_exprlist(&aggregate.group_expr)?;
    let mut totals = Totals::new(state, "total")?;
    let calls = aggregate.aggr_expr.iter();
    let results: Option<Vec<_>> = calls
        .map(|call| totals.result(call, aggregate.input.schema()))
        .collect();
    let Some((sets, results)) = sets_of(grouping, &keys).zip(results) else {
        return Ok(None);
    };
    // With no aggregates the set of no keys would have no columns.
    if results.is_empty() {
        return Ok(None);
    }

    let has = |set: Set, index: usize| set >> (keys.len() - 1 - index) & 1 == 1;
    let finer = |place: usize| (0..place).rfind(|&other| sets[other] & sets[place] == sets[place]);
    let (mut levels, mut outputs) = (Vec::<LogicalPlan>::new(), Vec::new());
    for (place, &set) in sets.iter().enumerate() {
        let input = finer(place).map(|finer| Arc::new(levels[finer].clone()));
        let own_key = |index| match input {
            Some(_) => ident(key(index)),
            None => keys[index].clone().unalias().alias(key(index)),
        };
        let own_keys = (0..keys.len())
            .filter(|&index| has(set, index))
            .map(own_key)
            .collect();
        let own_totals = if input.is_some() {
            totals.merged()
        } else {
            totals.first()
        };
        let input = input.unwrap_or_else(|| aggregate.input.clone());
        let mut level = LogicalPlan::Aggregate(Aggregate::try_new(input, own_keys, own_totals)?);
        if (place..sets.len()).any(|other| finer(other) == Some(place)) {
            let schema = level.schema().clone();
            level = SharedTable::new(format!("set_{}", place + 1), level)?.read(&schema)?;
        }

        let type_of = |column: usize| aggregate.schema.field(column).data_type();
        let mut columns = Vec::new();
        for index in 0..keys.len() {
            columns.push(match has(set, index) {
                true => ident(key(index)),
                false => lit(ScalarValue::try_from(type_of(index))?),
            });
        }
        columns.push(lit(
            ScalarValue::from(sets[0] & !set).cast_to(type_of(keys.len()))?
        ));
        columns.extend(results.iter().cloned());
        let numbered = columns.into_iter().enumerate();
        let numbered = numbered
            .map(|(at, column)| column.alias(output(at)))
            .collect();
        let own = Projection::try_new(numbered, Arc::new(level.clone()))?;
        outputs.push(Arc::new(LogicalPlan::Projection(own)));
        levels.push(level);
    }
    // A union's columns have no qualifiers.
    let union = LogicalPlan::Union(Union::try_new_with_loose_types(outputs)?);
    let named = (0..aggregate.schema.fields().len())
        .map(|at| named_as(ident(output(at)), &aggregate.schema, at));
    let named =
        Projection::try_new_with_schema(named.collect(), Arc::new(union), aggregate.schema.clone());
    named.map(LogicalPlan::Projection).map(Some)
}
