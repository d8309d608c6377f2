//! VALUES lists. DataFusion computes their cells while it plans, which it can't do for a subquery
//! or an outer column.

use std::ops::ControlFlow;

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    Expr, SelectItem, SetExpr, SetOperator, SetQuantifier, visit_expressions,
};

use super::build;
use crate::limits;
use crate::syntax::balanced;

/// Turns a VALUES list that has a column or a subquery into a union of one SELECT for each row.
pub(super) fn select_if_computed(body: &mut SetExpr) -> Result<()> {
    let SetExpr::Values(values) = body else {
        return Ok(());
    };
    let stop_at_input = |part: &Expr| match part {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => ControlFlow::Break(()),
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    if visit_expressions(values, stop_at_input).is_continue() {
        return Ok(());
    }
    limits::SET_OPERATIONS.check(values.rows.len() - 1)?;
    if values
        .rows
        .iter()
        .any(|row| row.content.len() != values.rows[0].content.len())
    {
        return plan_err!("the rows of VALUES differ in length");
    }
    let mut selects = Vec::new();
    for row in values.rows.drain(..).rev() {
        let named = |(position, expr)| SelectItem::ExprWithAlias {
            expr,
            alias: build::quoted(&column_name(position)),
        };
        let mut body = build::template()?.body;
        let select = build::select_of(&mut body)?;
        select.from.clear();
        select.projection = (1..).zip(row.content).map(named).collect();
        selects.push(body);
    }
    let union = |left, right| SetExpr::SetOperation {
        left,
        op: SetOperator::Union,
        set_quantifier: SetQuantifier::All,
        right,
    };
    if let Some(all) = balanced(selects, &union) {
        *body = *all;
    }
    Ok(())
}

pub(super) fn column_name(position: usize) -> String {
    format!("column{position}")
}
