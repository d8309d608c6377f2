//! Aggregates a large table by its join keys before it is joined with small ones, whose columns then
//! are copied and hashed for each group and not for each row.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema, JoinType, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, Join, LogicalPlan, Operator, cast, ident,
};
use pennon_scan::Order;

use super::grouped::Grouped;
use crate::error::EngineResult;
use crate::rules::totals::{MOST_DIGITS, Totals};

const LEAST_ROWS_A_GROUP: f64 = 4.0;

/// Whether an expression can't fail. It will see rows that a join would have dropped.
fn is_total(expr: &Expr, schema: &DFSchema) -> bool {
    use DataType::{Decimal128, Float64};
    let type_of = |expr: &Expr| expr.get_type(schema).unwrap_or(DataType::Null);
    let may_fail = |part: &Expr| match part {
        Expr::Column(_) | Expr::Literal(..) | Expr::Case(_) | Expr::InList(_) => false,
        Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::Not(_) => false,
        Expr::ScalarFunction(call) => call.name() != pennon_sql::CANONICAL,
        Expr::Cast(cast) => match (type_of(&cast.expr), cast.field.data_type()) {
            (from, Float64) => !from.is_numeric(),
            (Decimal128(digits, scale), &Decimal128(more_digits, more_scale)) => {
                more_scale < scale
                    || i16::from(more_digits) - i16::from(more_scale)
                        < i16::from(digits) - i16::from(scale)
            }
            (from, &Decimal128(digits, scale)) => {
                !from.is_signed_integer() || i16::from(digits) - i16::from(scale) < 19
            }
            (from, to) => {
                !(from.is_signed_integer()
                    && to.is_signed_integer()
                    && from.primitive_width() <= to.primitive_width())
            }
        },
        Expr::BinaryExpr(binary) => match binary.op {
            Operator::And | Operator::Or | Operator::Eq | Operator::NotEq => false,
            Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => false,
            Operator::Plus | Operator::Minus | Operator::Multiply => {
                !matches!(type_of(part), Float64 | Decimal128(..38, _))
            }
            Operator::Divide => {
                let is_not_zero = matches!(binary.right.as_literal(), Some(ScalarValue::Float64(Some(by))) if *by != 0.0);
                !is_not_zero
            }
            _ => true,
        },
        _ => true,
    };
    matches!(expr.exists(|part| Ok(may_fail(part))), Ok(false))
}

/// A call that can't fail on any rows. A sum of integers becomes one of decimals, which has room.
fn total_call(call: Expr, schema: &DFSchema) -> Option<Expr> {
    let Expr::AggregateFunction(mut call) = call else {
        return None;
    };
    let mut parts = call.params.args.iter().chain(call.params.filter.as_deref());
    parts.all(|part| is_total(part, schema)).then_some(())?;
    if let ("sum", [argument]) = (call.func.name(), &mut call.params.args[..]) {
        match argument.get_type(schema).ok()? {
            DataType::Int64 => *argument = cast(argument.clone(), DataType::Decimal128(20, 0)),
            DataType::Float64 | DataType::Decimal128(..=MOST_DIGITS, _) => {}
            _ => return None,
        }
    }
    Some(Expr::AggregateFunction(call))
}

/// The names of the columns that a scan's filter holds to one value.
fn constants(plan: &LogicalPlan) -> EngineResult<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    plan.apply(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            let fixed = |filter: &Expr| match filter {
                Expr::BinaryExpr(test)
                    if test.op == Operator::Eq && test.right.as_literal().is_some() =>
                {
                    Some(test.left.try_as_col()?.name.clone())
                }
                _ => None,
            };
            names.extend(scan.filters.iter().filter_map(fixed));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(names)
}

/// A join, and whether the aggregates' columns come from its left side.
type Step<'a> = (&'a Join, bool);

pub(super) fn rewrite(
    grouped: &Grouped,
    state: &SessionState,
) -> EngineResult<Option<LogicalPlan>> {
    if !grouped.settings.eager_aggregate {
        return Ok(None);
    }
    let (joined, groups) = (&grouped.joined.plan, &grouped.groups);
    let schema = joined.schema();
    let mut totals = Totals::new(state, "early")?;
    let result = |call| totals.result(&total_call(call, schema)?, schema);
    let results: Option<Vec<_>> = grouped.calls.iter().cloned().map(result).collect();
    let Some(results) = results else {
        return Ok(None);
    };

    // Go down the joins for as long as one side has all that the aggregates need.
    let used: Vec<_> = grouped.calls.iter().flat_map(Expr::column_refs).collect();
    let constants = constants(joined)?;
    let mut needed: BTreeSet<Column> = groups.iter().flat_map(Expr::column_refs).cloned().collect();
    let (mut steps, mut side, mut best) = (Vec::<Step>::new(), joined, None);
    while let LogicalPlan::Join(join) = side
        && join.join_type == JoinType::Inner
    {
        let has_all =
            |side: &&Arc<LogicalPlan>| used.iter().all(|column| side.schema().has_column(column));
        let Some(next) = [&join.right, &join.left].into_iter().find(has_all) else {
            break;
        };
        needed.extend(
            side.expressions()
                .iter()
                .flat_map(Expr::column_refs)
                .cloned(),
        );
        steps.push((join, Arc::ptr_eq(next, &join.left)));
        side = next;
        let keys: Vec<_> = needed
            .iter()
            .filter(|key| side.schema().has_column(key))
            .cloned()
            .collect();
        let is_flat = |key| {
            schema
                .field_from_column(key)
                .is_ok_and(|key| Order::of(key.data_type()).is_some())
        };
        let varying = keys.iter().filter(|key| !constants.contains(&key.name));
        let count: f64 = varying
            .map(|key| grouped.joined.domain(&key.clone().into()))
            .product();
        let pays = grouped.are_few(count, LEAST_ROWS_A_GROUP);
        if pays && !keys.is_empty() && keys.iter().all(is_flat) {
            best = Some((steps.len(), side, keys));
        }
    }
    let Some((depth, side, keys)) = best else {
        return Ok(None);
    };

    let keys = keys.into_iter().map(Expr::Column).collect();
    let mut plan = LogicalPlan::Aggregate(Aggregate::try_new(
        Arc::new(side.clone()),
        keys,
        totals.first(),
    )?);
    for &(join, is_left) in steps[..depth].iter().rev() {
        let inputs = match is_left {
            true => vec![plan, LogicalPlan::clone(&join.right)],
            false => vec![LogicalPlan::clone(&join.left), plan],
        };
        let join = LogicalPlan::Join(join.clone());
        plan = join.with_new_exprs(join.expressions(), inputs)?;
    }
    let name = |index: usize| format!("__pennon_late_{index}");
    let outputs: Vec<_> = (0..groups.len())
        .map(|index| ident(name(index)))
        .chain(results)
        .collect();
    let groups = groups
        .iter()
        .enumerate()
        .map(|(index, group)| group.clone().alias(name(index)));
    let merged = Aggregate::try_new(Arc::new(plan), groups.collect(), totals.merged())?;
    grouped.replace(merged, outputs).map(Some)
}
