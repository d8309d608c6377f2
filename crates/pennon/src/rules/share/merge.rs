//! Makes one plan of two that give the same rows, and differ in which of their columns they keep.

use std::mem::discriminant;
use std::sync::Arc;

use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, TableScan};

/// A plan that has each column of both under its name. `None` if their rows may differ, or if one
/// name would stand for two things.
pub(super) fn merge(a: &LogicalPlan, b: &LogicalPlan) -> Option<LogicalPlan> {
    use LogicalPlan::{Filter, Join, SubqueryAlias, Window};
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (LogicalPlan::Projection(_), _) | (_, LogicalPlan::Projection(_)) => {
            let ((ours, a), (theirs, b)) = (as_projection(a), as_projection(b));
            let merged = Projection::try_new(union(&ours, &theirs)?, Arc::new(merge(a, b)?));
            merged.ok().map(LogicalPlan::Projection)
        }
        (LogicalPlan::Aggregate(a), LogicalPlan::Aggregate(b)) if a.group_expr == b.group_expr => {
            let input = Arc::new(merge(&a.input, &b.input)?);
            let calls = union(&a.aggr_expr, &b.aggr_expr)?;
            let merged = Aggregate::try_new(input, a.group_expr.clone(), calls);
            merged.ok().map(LogicalPlan::Aggregate)
        }
        (LogicalPlan::TableScan(a), LogicalPlan::TableScan(b)) => scans(a, b),
        (Join(x), Join(y)) => {
            let kinds =
                [x, y].map(|of| (of.join_type, of.null_equality, of.null_aware, of.on.len()));
            (kinds[0] == kinds[1]).then(|| over_merged_inputs(a, b))?
        }
        (SubqueryAlias(x), SubqueryAlias(y)) if x.alias == y.alias => {
            // The alias hides the qualifiers that could tell two columns apart.
            let input = merge(&x.input, &y.input)?;
            let mut names: Vec<_> = input.schema().fields().iter().map(|of| of.name()).collect();
            names.sort_unstable();
            let are_distinct = names.is_sorted_by(|before, after| before < after);
            are_distinct.then(|| a.with_new_exprs(Vec::new(), vec![input]).ok())?
        }
        (Filter(_) | Window(_), _) if discriminant(a) == discriminant(b) => {
            over_merged_inputs(a, b)
        }
        _ => None,
    }
}

fn as_projection(plan: &LogicalPlan) -> (Vec<Expr>, &LogicalPlan) {
    match plan {
        LogicalPlan::Projection(projection) => (projection.expr.clone(), &projection.input),
        _ => (plan.schema().iter().map(Expr::from).collect(), plan),
    }
}

fn union(ours: &[Expr], theirs: &[Expr]) -> Option<Vec<Expr>> {
    let names: Vec<_> = ours.iter().map(Expr::qualified_name).collect();
    let mut all = ours.to_vec();
    for expr in theirs {
        let name = expr.qualified_name();
        match names.iter().position(|own| *own == name) {
            Some(place) if ours[place] != *expr => return None,
            Some(_) => {}
            None => all.push(expr.clone()),
        }
    }
    Some(all)
}

fn scans(a: &TableScan, b: &TableScan) -> Option<LogicalPlan> {
    if (&a.table_name, &a.filters, a.fetch) != (&b.table_name, &b.filters, b.fetch) {
        return None;
    }
    let columns = a
        .projection
        .as_ref()
        .zip(b.projection.as_ref())
        .map(|(a, b)| {
            let mut columns = [&a[..], b].concat();
            columns.sort_unstable();
            columns.dedup();
            columns
        });
    let (name, source) = (a.table_name.clone(), a.source.clone());
    let scan = TableScan::try_new(name, source, columns, a.filters.clone(), a.fetch);
    scan.ok().map(LogicalPlan::TableScan)
}

fn over_merged_inputs(a: &LogicalPlan, b: &LogicalPlan) -> Option<LogicalPlan> {
    let exprs = Some(a.expressions()).filter(|exprs| *exprs == b.expressions())?;
    let inputs = a.inputs().into_iter().zip(b.inputs());
    let inputs = inputs.map(|(a, b)| merge(a, b)).collect::<Option<_>>()?;
    a.with_new_exprs(exprs, inputs).ok()
}
