//! Queries and set operations.

use datafusion::common::{Result, internal_err, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    Fetch, LimitClause, Query, SetExpr, SetOperator, SetQuantifier,
};

use super::order::may_shadow;
use super::rows::count_repeats;
use super::scope::Relation;
use super::values::select_if_computed;
use super::{Binder, build};
use crate::limits;

/// Whether the query is a VALUES list and nothing more.
pub(crate) fn bare_values(query: &Query) -> bool {
    let Query {
        with: None,
        order_by: None,
        limit_clause: None,
        fetch: None,
        body,
        ..
    } = query
    else {
        return false;
    };
    matches!(**body, SetExpr::Values(_))
}

/// DataFusion knows only LIMIT, and not the standard's `FETCH FIRST n ROWS ONLY`.
fn fetch_as_limit(query: &mut Query) {
    let Some(Fetch { quantity, .. }) = query.fetch.take() else {
        return;
    };
    let none = LimitClause::LimitOffset {
        limit: None,
        offset: None,
        limit_by: Vec::new(),
    };
    if let LimitClause::LimitOffset { limit, .. } = query.limit_clause.get_or_insert(none) {
        *limit = quantity.or(Some(build::number(1)));
    }
}

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &mut Query) -> Result<Relation> {
        fetch_as_limit(query);
        let visible_ctes = self.ctes.len();
        if let Some(with) = &mut query.with {
            self.with(with)?;
        }
        let (mut output, scope) = self.nested(|binder| {
            binder.scope.names_subqueries = may_shadow(query);
            let output = binder.body(&mut query.body)?;
            binder.order_by(&mut query.order_by, &mut query.body, &output.columns)?;
            if binder.expressions_and_uses(&mut query.limit_clause)?.any() {
                return not_impl_err!("a column or a subquery in LIMIT or OFFSET");
            }
            Ok(output)
        })?;
        if let Some(with) = &mut query.with {
            self.end_with(with, visible_ctes)?;
        }
        output.size += scope.subquery_size;
        output.depth += scope.subquery_depth;
        within_limits(output)
    }

    /// Binds a query's body. A lone SELECT leaves its tables in the current scope, for ORDER BY to
    /// see.
    fn body(&mut self, body: &mut SetExpr) -> Result<Relation> {
        select_if_computed(body)?;
        match body {
            SetExpr::Select(select) => self.select(select),
            SetExpr::Query(query) => self.query(query),
            // Inside FROM, `crate::relations::Relations` gets to plan it.
            SetExpr::Values(_) => self.select(build::select_all_from(body, None)?),
            SetExpr::SetOperation {
                left,
                right,
                op,
                set_quantifier,
            } => {
                use SetQuantifier::{AllByName, ByName, DistinctByName};
                let mut left = self.operand(left)?;
                let right = self.operand(right)?;
                if matches!(set_quantifier, ByName | AllByName | DistinctByName) {
                    let added: Vec<_> = right
                        .columns
                        .into_iter()
                        .filter(|name| !left.columns.contains(name))
                        .collect();
                    left.columns.extend(added);
                }
                if *op != SetOperator::Union && *set_quantifier == SetQuantifier::All {
                    left.columns = count_repeats(body, left.columns)?;
                }
                within_limits(Relation {
                    size: left.size + right.size,
                    depth: left.depth.max(right.depth) + 1,
                    ..left
                })
            }
            _ => internal_err!("a query's body was not checked"),
        }
    }

    pub(super) fn operand(&mut self, operand: &mut SetExpr) -> Result<Relation> {
        let (output, scope) = self.nested(|binder| {
            let output = binder.body(operand)?;
            binder.order_by(&mut None, operand, &output.columns)?;
            Ok(output)
        })?;
        Ok(Relation {
            size: output.size + scope.subquery_size,
            depth: output.depth + scope.subquery_depth,
            ..output
        })
    }
}

pub(super) fn within_limits(relation: Relation) -> Result<Relation> {
    limits::PLAN_SIZE.check(relation.size)?;
    limits::PLAN_DEPTH.check(relation.depth)?;
    Ok(relation)
}
