//! A search gives its hits best first. So it takes LIMIT and OFFSET itself, and needs no sort by its
//! own column.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, Limit, LogicalPlan, Sort, lit};
use pennon_scan::Window;
use pennon_table::Ending;

use super::chain::{Chain, with_input};
use super::order::window_of;
use crate::error::EngineResult;
use crate::search::SearchTable;

pub(super) fn rewrite(node: &LogicalPlan) -> EngineResult<Option<LogicalPlan>> {
    match node {
        LogicalPlan::Limit(limit) => push_window(limit),
        LogicalPlan::Sort(sort) => spare_sort(node, sort),
        _ => Ok(None),
    }
}

/// The chain above a search that no rule has given a window yet.
fn search_under(plan: &LogicalPlan) -> Option<(Chain<'_>, &SearchTable)> {
    let chain = Chain::of(plan)?;
    let table = SearchTable::of(&chain.scan.source)?;
    table.window.is_none().then_some((chain, table))
}

/// The part of a window that lies within the first rows, if those are limited.
fn within(window: Window, first: Option<usize>) -> Window {
    let left = first.map(|first| first.saturating_sub(window.skip));
    Window {
        fetch: window.fetch.into_iter().chain(left).min(),
        ..window
    }
}

fn push_window(limit: &Limit) -> EngineResult<Option<LogicalPlan>> {
    let (input, first) = match &*limit.input {
        LogicalPlan::Sort(sort) if sort.expr.len() == 1 && is_best_first(sort) => {
            (&*sort.input, sort.fetch)
        }
        other => (other, None),
    };
    let found = search_under(input).filter(|(chain, _)| !chain.drops_rows());
    let (Some((chain, table)), Some(window)) = (found, window_of(limit)?) else {
        return Ok(None);
    };
    let window = within(within(window, first), chain.scan.fetch);
    chain
        .with_provider(Arc::new(table.with_window(window, Ending::Window)))
        .map(Some)
}

/// Whether a sort's first key is the order in which a search below it gives its hits.
fn is_best_first(sort: &Sort) -> bool {
    let (Some((chain, table)), Some(first)) = (search_under(&sort.input), sort.expr.first()) else {
        return false;
    };
    let key = match chain.inline(&first.expr) {
        Ok(Expr::ScalarFunction(mut call)) if call.name() == pennon_sql::CANONICAL => {
            call.args.pop()
        }
        other => other.ok(),
    };
    let column = key.as_ref().and_then(Expr::try_as_col);
    column.is_some_and(|column| table.is_sorted_by(&column.name, first.asc))
}

fn spare_sort(node: &LogicalPlan, sort: &Sort) -> EngineResult<Option<LogicalPlan>> {
    let Some((chain, table)) = search_under(&sort.input).filter(|_| is_best_first(sort)) else {
        return Ok(None);
    };
    if sort.expr.len() == 1 {
        let limit = Limit {
            skip: None,
            fetch: sort.fetch.map(|rows| Box::new(lit(rows as i64))),
            input: sort.input.clone(),
        };
        return Ok(push_window(&limit)?.or(Some(LogicalPlan::Limit(limit))));
    }
    // The later keys choose among the hits that tie with the last one.
    if sort.fetch.is_none() || chain.drops_rows() || chain.scan.fetch.is_some() {
        return Ok(None);
    }
    let window = within(Window::default(), sort.fetch);
    let input = chain.with_provider(Arc::new(table.with_window(window, Ending::Ties)))?;
    with_input(node, input).map(Some)
}
