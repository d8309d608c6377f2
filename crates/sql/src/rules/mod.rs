//! Rewrites of the logical plan that correct DataFusion's answers.

mod aggregates;
mod as_of;
mod calls;
mod case;
mod casts;
mod changes;
mod coercion;
mod comparisons;
mod correlation;
mod dictionaries;
mod empty;
mod floats;
mod frames;
mod guards;
mod in_list;
mod json;
mod limits;
mod nested_order;
mod numbers;
mod operands;
mod optimizer;
mod overflow;
mod physical;
mod prune;
mod quantified;
mod recursion;
mod shared;
mod simplifier;
mod sort_keys;
mod struct_unnest;
mod ticks;
mod uniqueness;
mod unnest;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;

pub(crate) use dictionaries::decode_if;
pub(crate) use operands::{Operands, decimal_literal_as_float};
pub use optimizer::rules_for_lookups;
pub(crate) use optimizer::{optimizer, rules_for_expressions};
pub(crate) use overflow::CheckedPlanner;
pub use overflow::{checked, checked_plan};
pub use physical::{ForgetExec, physical_rules, window_calls};
pub use prune::PruneColumns;
pub(crate) use shared::SHARED;
pub(crate) use uniqueness::without_dependencies;

pub(crate) fn analyzer() -> Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    vec![
        Arc::new(json::TraceJson),
        Arc::new(shared::ShareVolatileCtes),
        Arc::new(ResolveGroupingFunction::new()),
        Arc::new(numbers::DropNumbers),
        Arc::new(as_of::AsOfJoins),
        Arc::new(frames::PeerFrames),
        Arc::new(struct_unnest::StructUnnest),
        Arc::new(quantified::Quantified),
        Arc::new(unnest::Unnest),
        Arc::new(coercion::Coercion),
        Arc::new(floats::CanonicalFloats),
        Arc::new(aggregates::AmendAggregates),
        Arc::new(correlation::CorrelatedKeys),
    ]
}

/// The columns that a node's expressions can refer to.
fn input_schema(plan: &LogicalPlan) -> Result<Arc<DFSchema>> {
    Ok(match (plan, plan.inputs().as_slice()) {
        (LogicalPlan::TableScan(scan), _) if !scan.filters.is_empty() => Arc::new(
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?,
        ),
        (_, [input]) => Arc::clone(input.schema()),
        (_, inputs) => Arc::new(merge_schema(inputs)),
    })
}

/// Applies `rewrite` to each expression of one node, and keeps the names of the node's columns.
fn map_named(
    plan: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    if matches!(plan, LogicalPlan::Sort(_) | LogicalPlan::Values(_)) {
        return plan.map_expressions(rewrite);
    }
    let names = NamePreserver::new(&plan);
    let mut rewrite = |expr: Expr| {
        if matches!(expr, Expr::Column(_)) {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        Ok(rewrite(expr)?.update_data(|expr| name.restore(expr)))
    };
    plan.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(&mut rewrite),
        _ => rewrite(expr),
    })
}

/// Applies `rewrite` bottom-up within each expression of one node, if any part of them
/// `is_candidate`.
fn rewrite_parts(
    plan: LogicalPlan,
    is_candidate: impl Fn(&Expr) -> bool,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    use TreeNodeRecursion::{Continue, Stop};
    let search = plan.apply_expressions(|expr| {
        expr.apply(|part| Ok(if is_candidate(part) { Stop } else { Continue }))
    })?;
    if search != Stop {
        return Ok(Transformed::no(plan));
    }
    let schema = input_schema(&plan)?;
    map_named(plan, |expr| {
        expr.transform_up(|part| {
            if is_candidate(&part) {
                rewrite(part, &schema)
            } else {
                Ok(Transformed::no(part))
            }
        })
    })
}

/// The number of a plan's nodes, those of its subqueries included.
fn size(plan: &LogicalPlan) -> Result<usize> {
    let mut nodes = 0;
    plan.apply_with_subqueries(|_| {
        nodes += 1;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(nodes)
}

fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema()
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect()
}

/// Replaces a plan's columns by `values`, under the same names.
fn replace_columns(plan: &mut Arc<LogicalPlan>, values: Vec<Expr>) -> Result<()> {
    if values.iter().all(|value| matches!(value, Expr::Column(_))) {
        return Ok(());
    }
    let named = values.into_iter().zip(plan.schema().columns()).map(
        |(value, Column { relation, name, .. })| match value {
            Expr::Column(_) => value,
            _ => value.alias_qualified(relation, name),
        },
    );
    *plan = Arc::new(LogicalPlan::Projection(Projection::try_new(
        named.collect(),
        Arc::clone(plan),
    )?));
    Ok(())
}

/// `replace_columns` for the subquery of an IN. Its item gets a new name, since a correlation may
/// need the old column too.
fn replace_compared(plan: &mut Arc<LogicalPlan>, values: Vec<Expr>) -> Result<()> {
    match &values[..] {
        [item] if item.try_as_col().is_none() => {
            let named = item.clone().alias_qualified(Some("__in"), "__compared");
            *plan = Arc::new(LogicalPlan::Projection(Projection::try_new(
                vec![named],
                Arc::clone(plan),
            )?));
            Ok(())
        }
        _ => replace_columns(plan, values),
    }
}

fn update(expr: &mut Expr, change: impl FnOnce(Expr) -> Expr) {
    *expr = change(std::mem::take(expr));
}

fn is_subquery(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_)
    )
}

/// Whether an expression has the same value in every row.
fn is_constant(expr: &Expr) -> bool {
    let varies = |part: &Expr| {
        use Expr::*;
        let is_input = matches!(
            part,
            Column(_) | OuterReferenceColumn(..) | Placeholder(_) | LambdaVariable(_)
        );
        Ok(is_input
            || is_subquery(part)
            || matches!(part, AggregateFunction(_) | WindowFunction(_))
            || part.is_volatile_node())
    };
    matches!(expr.exists(varies), Ok(false))
}

/// The operands that an expression compares with one another, if it is a comparison of any kind but
/// a subquery's.
fn compared_operands(expr: &mut Expr) -> Vec<&mut Expr> {
    match expr {
        Expr::BinaryExpr(binary) if is_comparison(binary.op) => {
            vec![&mut binary.left, &mut binary.right]
        }
        Expr::Between(between) => vec![&mut between.expr, &mut between.low, &mut between.high],
        Expr::InList(test) => std::iter::once(test.expr.as_mut())
            .chain(&mut test.list)
            .collect(),
        Expr::Case(case) => match &mut case.expr {
            Some(operand) => {
                let whens = case
                    .when_then_expr
                    .iter_mut()
                    .map(|(when, _)| when.as_mut());
                std::iter::once(operand.as_mut()).chain(whens).collect()
            }
            None => Vec::new(),
        },
        Expr::ScalarFunction(call)
            if matches!(call.func.name(), "nullif" | "greatest" | "least") =>
        {
            call.args.iter_mut().collect()
        }
        _ => Vec::new(),
    }
}

fn is_comparison(op: datafusion::logical_expr::Operator) -> bool {
    use datafusion::logical_expr::Operator::*;
    matches!(
        op,
        Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
    )
}

/// The value and the subquery of `value IN (subquery)`.
fn subquery_comparison(expr: &mut Expr) -> Option<(&mut Expr, &mut Arc<LogicalPlan>)> {
    match expr {
        Expr::InSubquery(test) => Some((&mut test.expr, &mut test.subquery.subquery)),
        _ => None,
    }
}
