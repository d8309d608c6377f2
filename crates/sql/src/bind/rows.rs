//! Rewrites, after binding, what compares or gathers the whole rows of a query.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, FunctionArguments, Query, SetExpr, SetQuantifier};

use super::build;
use super::call::name_of;
use super::scope::numbered_repeats;
use crate::functions::ROW_OF;

fn numbered_columns(width: usize) -> String {
    let names: Vec<_> = (1..=width).map(|place| format!("c{place}")).collect();
    names.join(", ")
}

/// Marks both sides of `(a, b) IN (subquery)`, ANY or ALL as rows, since DataFusion takes only one
/// column. `width` is the subquery's.
pub(super) fn compare_rows(test: &mut Expr, width: usize) -> Result<()> {
    let (value, subquery) = match test {
        Expr::InSubquery { expr, subquery, .. } => (expr, subquery),
        Expr::AnyOp { left, right, .. } | Expr::AllOp { left, right, .. } => match right.as_mut() {
            Expr::Subquery(subquery) => (left, subquery),
            _ => return Ok(()),
        },
        _ => return Ok(()),
    };
    if width <= 1 {
        return Ok(());
    }
    let members = match value.as_ref() {
        Expr::Function(call) if name_of(call) == "row" => build::arguments(call)
            .unwrap_or_default()
            .into_iter()
            .cloned()
            .collect(),
        other => build::members(other.clone()),
    };
    if members.len() != width {
        let count = members.len();
        return plan_err!(
            "IN, ANY and ALL compare a row of {count} with a subquery of {width} columns"
        );
    }
    **value = Expr::Function(build::call(ROW_OF, members));
    let columns = numbered_columns(width);
    build::select_from(
        subquery,
        &format!("SELECT {ROW_OF}({columns}) FROM t AS __rows ({columns})"),
    )
}

/// `ARRAY(subquery)`
pub(super) fn gather_list(expr: &mut Expr, width: usize) -> Result<()> {
    let Expr::Function(call) = expr else {
        return Ok(());
    };
    let FunctionArguments::Subquery(items) = &mut call.args else {
        return Ok(());
    };
    if width != 1 {
        return plan_err!("ARRAY takes a subquery of one column, not {width}");
    }
    let mut items = std::mem::replace(items, build::template()?);
    build::select_from(
        &mut items,
        "SELECT coalesce(array_agg(item), []) FROM t AS __items (item)",
    )?;
    *expr = Expr::Subquery(items);
    Ok(())
}

/// INTERSECT ALL and EXCEPT ALL. With each row's repeats numbered, they are the plain operations.
/// Gives the result's columns.
pub(super) fn count_repeats(body: &mut SetExpr, names: Vec<String>) -> Result<Vec<String>> {
    let SetExpr::SetOperation {
        left,
        right,
        set_quantifier,
        ..
    } = body
    else {
        return Ok(names);
    };
    if names.is_empty() {
        return not_impl_err!("this * beside UNNEST; give UNNEST an alias with column names");
    }
    *set_quantifier = SetQuantifier::None;
    let columns = numbered_columns(names.len());
    let numbered = format!(
        "SELECT *, row_number() OVER (PARTITION BY {columns}) AS repeat FROM t AS __rows ({columns})"
    );
    around(left, &numbered)?;
    around(right, &numbered)?;
    let names = numbered_repeats(names, '_');
    let item = |(place, name): (usize, &String)| format!("c{place} AS {}", build::quoted(name));
    let items: Vec<_> = (1..).zip(&names).map(item).collect();
    around(body, &format!("SELECT {} FROM t", items.join(", ")))?;
    Ok(names)
}

/// [`build::select_from`] for a query's body.
fn around(body: &mut SetExpr, select: &str) -> Result<()> {
    let mut query: Box<Query> = build::template()?;
    std::mem::swap(body, &mut query.body);
    build::select_from(&mut query, select)?;
    *body = SetExpr::Query(query);
    Ok(())
}
