//! Narrows the estimate of a joined table to the keys that the other tables have. A calendar of two
//! centuries says little of sales in five years.

use std::ops::RangeInclusive;

use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, TableScan, lit};
use pennon_scan::range_of;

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

/// For each leaf, a plan that leaves out rows with no match, if those are most of it.
pub(super) fn within_shared_ranges(
    leaves: &[&LogicalPlan],
    classes: &[Vec<&Expr>],
    state: &SessionState,
) -> Vec<Option<LogicalPlan>> {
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
                && let Some((least, most)) = bound(least).zip(bound(most))
            {
                filters[*leaf].extend([key.clone().gt_eq(least), key.clone().lt_eq(most)]);
            }
        }
    }
    let narrowed = |(chain, more): (&Option<Chain>, Vec<Expr>)| {
        let chain = chain.as_ref().filter(|_| !more.is_empty())?;
        let filters = [&chain.scan.filters[..], &more].concat();
        chain
            .with_scan(TableScan {
                filters,
                ..chain.scan.clone()
            })
            .ok()
    };
    chains.iter().zip(filters).map(narrowed).collect()
}
