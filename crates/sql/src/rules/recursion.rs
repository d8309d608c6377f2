//! Gives the two terms of a recursive query the same fields. DataFusion fails if even their
//! metadata differs.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan, RecursiveQuery};

use super::{columns, replace_columns};
use crate::functions::without_metadata;

pub(super) fn align_terms(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::RecursiveQuery(mut query) = node else {
        return Ok(Transformed::no(node));
    };
    for term in [&mut query.static_term, &mut query.recursive_term] {
        let bare: Vec<Expr> = columns(term).into_iter().map(without_metadata).collect();
        replace_columns(term, bare)?;
    }
    let query = RecursiveQuery::try_new(
        query.name,
        query.static_term,
        query.recursive_term,
        query.is_distinct,
    )?;
    Ok(Transformed::yes(LogicalPlan::RecursiveQuery(query)))
}
