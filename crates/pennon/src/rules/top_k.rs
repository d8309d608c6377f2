//! A top-k reads its most promising zones first, and fetches the columns that it does not sort by
//! for its survivors. If it sorts by a distance, the scan measures that and drops the far rows.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, SkipType, Sort, SortExpr};
use pennon_distance::{Metric, Query};
use pennon_format::fixed_width;
use pennon_scan::{Nearest, Order, Preference, Scan};
use pennon_table::Snapshot;

use super::chain::{Chain, with_input};
use super::take::{narrow, take};
use crate::error::EngineResult;
use crate::provider::Hints;
use crate::settings::Settings;

/// Fetching a row costs about as much as scanning this many, or two where rows are wide.
const ROWS_PER_FETCH: usize = 16;

/// Rewrites a sort that has a limit, with the OFFSET above it if there is one.
pub(super) fn rewrite(
    top: &LogicalPlan,
    settings: &Settings,
    state: &SessionState,
) -> EngineResult<Option<LogicalPlan>> {
    let sort_node = if let LogicalPlan::Limit(limit) = top {
        &*limit.input
    } else {
        top
    };
    let LogicalPlan::Sort(
        sort @ Sort {
            fetch: Some(fetch), ..
        },
    ) = sort_node
    else {
        return Ok(None);
    };
    let Some(chain) = Chain::of(&sort.input).filter(|chain| chain.scan.fetch.is_none()) else {
        return Ok(None);
    };
    let Some(table) = chain.table() else {
        return Ok(None);
    };
    let snapshot = table.snapshot(state)?;
    let position = |expr: &Expr| {
        table
            .position(&expr.try_as_col()?.name, snapshot.schema())
            .ok()
    };

    let preference = sort
        .expr
        .first()
        .filter(|_| settings.dynamic_filters)
        .and_then(|first| {
            let column = match chain.inline(&first.expr).ok()? {
                Expr::ScalarFunction(call) if call.name() == pennon_sql::CANONICAL => {
                    position(call.args.first()?)
                }
                other => position(&other),
            }?;
            Order::of_column(snapshot.schema().get(column)?)?;
            Some(Preference {
                column,
                descending: !first.asc,
                nulls_first: first.nulls_first,
            })
        });
    // A filter above the scan could drop the rows that set the threshold.
    let nearest = sort
        .expr
        .first()
        .filter(|_| settings.dynamic_filters && !chain.drops_rows())
        .and_then(|first| nearest(&chain.inline(&first.expr).ok()?, first, *fetch, position))
        .filter(|nearest| nearest.fits(snapshot.schema()));
    let table = table.with_hints(Hints {
        preference,
        nearest: nearest.map(Arc::new),
        is_top_k: true,
        ..Hints::default()
    });
    let over = |input| {
        let sorted = with_input(sort_node, input)?;
        if std::ptr::eq(top, sort_node) {
            Ok(sorted)
        } else {
            with_input(top, sorted)
        }
    };

    let needed = sort
        .expr
        .iter()
        .flat_map(|key| key.expr.column_refs())
        .map(|column| sort.input.schema().index_of_column(column));
    let needed = needed.collect::<EngineResult<_>>()?;
    let has_addresses = chain
        .scan
        .source
        .schema()
        .column_with_name(Scan::ADDRESS)
        .is_some();
    if settings.late_materialization && !has_addresses {
        let (narrow, deferred) = narrow(&sort.input, needed, &table)?;
        let positions = deferred.iter().map(|name| {
            name.as_ref()
                .map(|name| table.position(name, snapshot.schema()))
                .transpose()
        });
        let positions = positions.collect::<EngineResult<Vec<_>>>()?;
        let skipped = match top {
            LogicalPlan::Limit(limit) if let SkipType::Literal(skip) = limit.get_skip_type()? => {
                skip
            }
            _ => 0,
        };
        if pays(fetch.saturating_sub(skipped), &positions, &snapshot) {
            return take(over(narrow)?, &positions, &snapshot, settings, top.schema()).map(Some);
        }
    }
    over(chain.with_provider(Arc::new(table))?).map(Some)
}

/// What the scan needs to know of a sort key that is a column's distance from a constant vector.
fn nearest(
    mut key: &Expr,
    sort: &SortExpr,
    count: usize,
    position: impl Fn(&Expr) -> Option<usize>,
) -> Option<Nearest> {
    let mut is_negated = false;
    let call = loop {
        key = match key {
            Expr::Negative(inner) => {
                is_negated = !is_negated;
                inner
            }
            Expr::ScalarFunction(call) if call.name() == pennon_sql::CANONICAL => {
                call.args.first()?
            }
            Expr::ScalarFunction(call) => break call,
            _ => return None,
        };
    };
    let metric = Metric::ALL
        .into_iter()
        .find(|metric| metric.function() == call.name())?;
    let ([Expr::Literal(vector, _), column] | [column, Expr::Literal(vector, _)]) = &call.args[..]
    else {
        return None;
    };
    Some(Nearest {
        column: position(column)?,
        query: Query::new(metric, pennon_sql::as_vector(vector)?),
        is_negated,
        descending: !sort.asc,
        nulls_first: sort.nulls_first,
        count,
    })
}

/// Whether fetching the deferred columns for `fetch` rows should cost less than scanning them.
fn pays(fetch: usize, deferred: &[Option<usize>], snapshot: &Snapshot) -> bool {
    let rows: usize = snapshot
        .sources
        .iter()
        .map(|source| source.rows() as usize)
        .sum();
    let is_narrow = |&column: &usize| {
        let column = snapshot.schema().column(column);
        column.is_flat() && fixed_width(column.field.data_type()).is_some_and(|width| width <= 16)
    };
    deferred
        .iter()
        .flatten()
        .any(|column| fetch <= rows / if is_narrow(column) { ROWS_PER_FETCH } else { 2 })
}
