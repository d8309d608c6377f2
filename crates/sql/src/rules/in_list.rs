//! Leaves only constants other than NULL in an IN list.
//!
//! DataFusion combines two lists on one value as if they were sets, and takes some CASE items for
//! constants.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Expr, lit};

use super::{is_constant, is_subquery};

/// Splits each NULL or non-constant item into a comparison of its own. That repeats the tested
/// value, so it is done only if the value is cheap.
pub(super) fn split(test: InList) -> Expr {
    if test.list.iter().all(is_plain) || !is_cheap(&test.expr) {
        return Expr::InList(test);
    }
    let (plain, mut others): (Vec<_>, Vec<_>) = test.list.into_iter().partition(is_plain);
    let mut has_null = false;
    others.retain(|item| !(is_null(item) && std::mem::replace(&mut has_null, true)));
    let value = *test.expr;
    let compare = |item| {
        if is_null(&item) {
            lit(ScalarValue::Boolean(None))
        } else {
            value.clone().eq(item)
        }
    };
    let mut terms: Vec<_> = (!plain.is_empty())
        .then(|| value.clone().in_list(plain, false))
        .into_iter()
        .collect();
    terms.extend(others.into_iter().map(compare));
    let any = any_of(terms);
    if test.negated { !any } else { any }
}

fn is_plain(item: &Expr) -> bool {
    is_constant(item) && !is_null(item)
}

fn is_null(item: &Expr) -> bool {
    match item {
        Expr::Cast(cast) => is_null(&cast.expr),
        other => other.as_literal().is_some_and(ScalarValue::is_null),
    }
}

fn is_cheap(value: &Expr) -> bool {
    const MOST_TERMS: usize = 64;
    let mut terms = 0;
    let is_costly = value.exists(|part| {
        terms += 1;
        Ok(terms > MOST_TERMS || part.is_volatile_node() || is_subquery(part))
    });
    matches!(is_costly, Ok(false))
}

/// ORs the terms together, as a tree of logarithmic depth.
fn any_of(mut terms: Vec<Expr>) -> Expr {
    if terms.len() < 2 {
        return terms.pop().unwrap_or_else(|| lit(false));
    }
    let later = terms.split_off(terms.len() / 2);
    any_of(terms).or(any_of(later))
}
