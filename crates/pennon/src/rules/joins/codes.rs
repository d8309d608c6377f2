//! Carries a small table's strings through joins and into an aggregate as codes of a dictionary, so
//! that they are neither copied nor hashed for each row.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Column, ExprSchema};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, cast};

use super::grouped::Grouped;
use crate::error::EngineResult;
use crate::exec::{Spread, coded_text};

/// Making a string's code costs about as much as it saves on this many rows.
const LEAST_ROWS_A_STRING: f64 = 8.0;

pub(super) fn rewrite(
    grouped: &Grouped,
    state: &SessionState,
) -> EngineResult<Option<LogicalPlan>> {
    let Grouped {
        groups,
        calls,
        joined,
        settings,
        ..
    } = grouped;
    // Only Pennon's own aggregate makes use of codes.
    let is_own = settings.buckets && state.config().target_partitions() > 1;
    if !settings.string_codes || !is_own || Spread::is_wanted(state.config()) {
        return Ok(None);
    }
    let pays = |&key: &&Column| {
        let is_text = joined
            .plan
            .schema()
            .data_type(key)
            .is_ok_and(|key| *key == DataType::Utf8);
        is_text && grouped.are_few(joined.domain(&key.clone().into()), LEAST_ROWS_A_STRING)
    };
    let mut coded: HashSet<_> = groups
        .iter()
        .filter_map(Expr::try_as_col)
        .filter(pays)
        .cloned()
        .collect();
    let computed = groups.iter().filter(|key| key.try_as_col().is_none());
    for column in computed.chain(calls).flat_map(Expr::column_refs) {
        coded.remove(column);
    }
    let Some(input) = with_codes(&joined.plan, coded)? else {
        return Ok(None);
    };

    let name = |at: usize| format!("__pennon_coded_{at}");
    let mut named = groups
        .iter()
        .chain(calls)
        .enumerate()
        .map(|(at, own)| own.clone().alias(name(at)));
    let groups = named.by_ref().take(groups.len()).collect();
    let coded = Aggregate::try_new(Arc::new(input), groups, named.collect())?;
    let outputs = coded.schema.iter().map(Expr::from).collect();
    grouped.replace(coded, outputs).map(Some)
}

/// The joins with codes for those of some columns that come from a build side, and that no join
/// tests. `None` if there are none.
fn with_codes(
    plan: &LogicalPlan,
    mut columns: HashSet<Column>,
) -> EngineResult<Option<LogicalPlan>> {
    let LogicalPlan::Join(join) = plan else {
        return Ok(None);
    };
    let exprs = plan.expressions();
    for column in exprs.iter().flat_map(Expr::column_refs) {
        columns.remove(column);
    }
    let has_any = columns
        .iter()
        .any(|column| join.left.schema().has_column(column));
    let code = |column: Column| match columns.contains(&column) {
        true => {
            cast(column.clone().into(), coded_text()).alias_qualified(column.relation, column.name)
        }
        false => column.into(),
    };
    let coded = join.left.schema().columns().into_iter().map(code);
    let left = match has_any {
        true => LogicalPlan::Projection(Projection::try_new(coded.collect(), join.left.clone())?),
        false => LogicalPlan::clone(&join.left),
    };
    match with_codes(&join.right, columns)? {
        None if !has_any => Ok(None),
        right => {
            let right = right.unwrap_or_else(|| LogicalPlan::clone(&join.right));
            plan.with_new_exprs(exprs, vec![left, right]).map(Some)
        }
    }
}
