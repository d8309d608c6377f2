//! Narrows the estimate of a joined table to the keys that the other tables have. A calendar of two
//! centuries says little of sales in five years.

use std::ops::RangeInclusive;

use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, TableScan, lit};
use pennon_scan::range_of;

use super::{Part, visit};
use crate::error::EngineResult;
use crate::rules::chain::Chain;

/// The integers that a column of a dataset has, by its statistics.
fn stored_range(
    chain: &Chain,
    key: &Expr,
    state: &SessionState,
) -> Option<(Expr, RangeInclusive<i128>)> {
    let table = chain.table()?;
    let snapshot = table.snapshot(state).ok()?;
    let key = chain.inline(key).ok()?;
    let column = table
        .position(&key.try_as_col()?.name, snapshot.schema())
        .ok()?;
    Some((key, range_of(&snapshot.scan(Vec::new()), column)?))
}

/// Leaves the rows that can have no match out of each leaf's estimate, if those are most of it.
pub(super) fn narrow_to_shared_keys(
    parts: &mut [Part],
    leaves: &[&LogicalPlan],
    classes: &[Vec<&Expr>],
    state: &SessionState,
) -> EngineResult<()> {
    let chains: Vec<_> = leaves.iter().map(|leaf| Chain::of(leaf)).collect();
    let mut filters = vec![Vec::new(); leaves.len()];
    for class in classes {
        let known = |key: &&Expr| {
            let column = key.try_as_col()?;
            let leaf = leaves
                .iter()
                .position(|leaf| leaf.schema().has_column(column))?;
            Some((leaf, stored_range(chains[leaf].as_ref()?, key, state)?))
        };
        let known: Vec<_> = class.iter().filter_map(known).collect();
        let ranges = || known.iter().map(|(_, (_, range))| range);
        let least = ranges().map(|range| *range.start()).max().unwrap_or(0);
        let most = ranges().map(|range| *range.end()).min().unwrap_or(0);
        for (leaf, (key, own)) in &known {
            let bound = |value: i128| {
                let data_type = key
                    .get_type(&*chains[*leaf].as_ref()?.scan.projected_schema)
                    .ok()?;
                ScalarValue::from(i64::try_from(value).ok()?)
                    .cast_to(&data_type)
                    .ok()
                    .map(lit)
            };
            if 2 * (most - least) < own.end() - own.start()
                && let Some((low, high)) = bound(least).zip(bound(most))
            {
                let share = (most - least + 1).max(1) as f64 / (own.end() - own.start() + 1) as f64;
                parts[*leaf].estimate.rows *= share;
                filters[*leaf].extend([key.clone().gt_eq(low), key.clone().lt_eq(high)]);
            }
        }
    }
    // A leaf's own filter may well depend on its key, as a calendar's year does. A sample shows that.
    for ((part, chain), more) in parts.iter_mut().zip(chains).zip(filters) {
        if let Some(chain) =
            chain.filter(|chain| !chain.scan.filters.is_empty() && !more.is_empty())
        {
            let filters = [&chain.scan.filters[..], &more].concat();
            let narrowed = chain.with_scan(TableScan {
                filters,
                ..chain.scan.clone()
            })?;
            part.estimate = visit(&narrowed, state)?.estimate;
        }
    }
    Ok(())
}
