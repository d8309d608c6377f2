//! Gives the two terms of a recursive query the same fields. DataFusion fails if even their
//! metadata differs.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, RecursiveQuery};

use super::{columns, replace_columns};
use crate::functions::without_metadata;

/// Casts a recursive term whose types coercion has changed, as it does those of a mixed CASE, back to
/// the types of the first term.
pub(super) fn keep_types(query: &mut RecursiveQuery) -> Result<()> {
    let first = query.static_term.schema().fields();
    for (planned, coerced) in query.schema.fields().iter().zip(first) {
        // The recursive term has been planned for the earlier type.
        if !planned.data_type().equals_datatype(coerced.data_type()) {
            return plan_err!(
                "the first SELECT of a recursive query mixes types in \"{}\"; give it one with CAST",
                planned.name()
            );
        }
    }
    let schema = query.recursive_term.schema();
    let outputs = columns(&query.recursive_term).into_iter().zip(first);
    let retyped = outputs.map(|(column, field)| column.cast_to(field.data_type(), schema));
    let retyped = retyped.collect::<Result<_>>()?;
    replace_columns(&mut query.recursive_term, retyped)
}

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
