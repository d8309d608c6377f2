//! Rows that nothing sorts come in stored order, and LIMIT and OFFSET reach the scan.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{FetchType, Limit, LogicalPlan, SkipType};
use pennon_scan::Window;

use super::chain::Chain;
use crate::error::EngineResult;
use crate::provider::{FileTable, Hints};
use crate::settings::Settings;

pub(super) fn window_of(limit: &Limit) -> EngineResult<Option<Window>> {
    let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
        (limit.get_skip_type()?, limit.get_fetch_type()?)
    else {
        return Ok(None);
    };
    Ok(Some(Window { skip, fetch }))
}

fn ordered(chain: &Chain, window: Window) -> EngineResult<Option<LogicalPlan>> {
    if let Some(table) = chain.table() {
        return chain
            .with_provider(Arc::new(table.with_hints(Hints {
                ordered: Some(window),
                ..Hints::default()
            })))
            .map(Some);
    }
    let files = source_as_provider(&chain.scan.source)
        .ok()
        .and_then(|table| table.downcast_ref().map(FileTable::ordered));
    files
        .map(|files| chain.with_provider(Arc::new(files)))
        .transpose()
}

/// Makes a query that only filters and projects one table return its rows in stored order.
pub(super) fn keep_order_of_result(plan: LogicalPlan) -> EngineResult<LogicalPlan> {
    if let LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) = plan {
        return Ok(plan
            .map_children(|query| keep_order_of_result(query).map(Transformed::yes))?
            .data);
    }
    let rewritten = Chain::of(&plan).map(|chain| {
        ordered(
            &chain,
            Window {
                skip: 0,
                fetch: chain.scan.fetch,
            },
        )
    });
    Ok(rewritten.transpose()?.flatten().unwrap_or(plan))
}

/// Pushes LIMIT and OFFSET into the scan. DataFusion would push only their sum.
pub(super) fn push_window(limit: &Limit, settings: &Settings) -> EngineResult<Option<LogicalPlan>> {
    let Some(chain) = Chain::of(&limit.input) else {
        return Ok(None);
    };
    let own = Window {
        skip: 0,
        fetch: chain.scan.fetch,
    };
    let is_within_own = |window: &Window| {
        own.fetch.is_none_or(|own| {
            window
                .fetch
                .is_some_and(|fetch| window.skip.saturating_add(fetch) <= own)
        })
    };
    match window_of(limit)?.filter(is_within_own) {
        Some(window)
            if settings.limit_pushdown && !chain.drops_rows() && chain.table().is_some() =>
        {
            ordered(&chain, window)
        }
        _ => Ok(ordered(&chain, own)?.map(|input| {
            LogicalPlan::Limit(Limit {
                input: Arc::new(input),
                ..limit.clone()
            })
        })),
    }
}
