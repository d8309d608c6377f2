//! Turns `CAST(column) op constant` into `column op literal` without losing precision, so that
//! statistics can prune.
//!
//! Integers, decimals, dates and timestamps all count ticks of some size. A constant that falls
//! between two ticks of the column, or outside its range, changes the operator instead of being
//! rounded.

use std::cmp::Ordering;

use arrow::array::timezone::Tz;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, TimeUnit, i256};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    Between, BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, lit,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::ticks::{Ticks, is_exact_cast};
use super::{is_comparison, is_constant, rewrite_parts};

#[derive(Debug)]
pub(super) struct ExactComparisons;

impl OptimizerRule for ExactComparisons {
    fn name(&self) -> &str {
        "exact_comparisons"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        rewrite_parts(plan, compares_cast, |expr, schema| {
            Ok(Rewriter { schema, config }
                .rewrite(&expr)
                .map_or(Transformed::no(expr), Transformed::yes))
        })
    }
}

fn compares_cast(expr: &Expr) -> bool {
    let is_cast = |operand: &Expr| matches!(operand, Expr::Cast(_));
    match expr {
        Expr::BinaryExpr(binary) => {
            is_comparison(binary.op) && (is_cast(&binary.left) || is_cast(&binary.right))
        }
        Expr::Between(between) => [&between.expr, &between.low, &between.high]
            .into_iter()
            .any(|e| is_cast(e)),
        Expr::InList(test) => is_cast(&test.expr),
        _ => false,
    }
}

struct Rewriter<'a> {
    schema: &'a DFSchema,
    config: &'a dyn OptimizerConfig,
}

impl Rewriter<'_> {
    fn rewrite(&self, expr: &Expr) -> Option<Expr> {
        match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => self
                .compare(left, *op, right)
                .or_else(|| self.compare(right, op.swap()?, left)),
            Expr::Between(Between {
                expr,
                negated,
                low,
                high,
            }) => {
                let bound = |op, limit: &Expr| {
                    self.compare(expr, op, limit)
                        .unwrap_or_else(|| binary_expr(*expr.clone(), op, limit.clone()))
                };
                self.subject(expr).filter(|_| !expr.is_volatile())?;
                let within = bound(Operator::GtEq, low).and(bound(Operator::LtEq, high));
                Some(if *negated { !within } else { within })
            }
            Expr::InList(test) => {
                let (subject, ticks) = self.subject(&test.expr)?;
                let mut items = Vec::with_capacity(test.list.len());
                for item in &test.list {
                    match self.constant(item, &ticks)? {
                        Some(value) => items
                            .extend(ticks.exactly(value).and_then(|count| ticks.literal(count))),
                        None => items.push(lit(ScalarValue::try_from(&ticks.data_type).ok()?)),
                    }
                }
                if items.is_empty() {
                    return always(test.negated, subject, &ticks);
                }
                Some(subject.clone().in_list(items, test.negated))
            }
            _ => None,
        }
    }

    fn compare(&self, operand: &Expr, op: Operator, constant: &Expr) -> Option<Expr> {
        use Operator::*;
        if !is_constant(constant) {
            return None;
        }
        let (subject, ticks) = self.subject(operand)?;
        let value = self.constant(constant, &ticks)??;
        if let Some(count) = ticks.exactly(value) {
            return Some(binary_expr(subject.clone(), op, ticks.literal(count)?));
        }
        let below = ticks.floor(value);
        let holds_below = match op {
            Eq | NotEq => return always(op == NotEq, subject, &ticks),
            IsDistinctFrom | IsNotDistinctFrom => return Some(lit(op == IsDistinctFrom)),
            _ => matches!(op, Lt | LtEq),
        };
        match ticks.locate(below) {
            Ordering::Less => always(!holds_below, subject, &ticks),
            Ordering::Greater => always(holds_below, subject, &ticks),
            Ordering::Equal => Some(binary_expr(
                subject.clone(),
                if holds_below { LtEq } else { Gt },
                ticks.literal(below)?,
            )),
        }
    }

    fn without_exact_casts<'e>(&self, mut expr: &'e Expr) -> Option<&'e Expr> {
        while let Expr::Cast(cast) = expr
            && is_exact_cast(
                &cast.expr.get_type(self.schema).ok()?,
                cast.field.data_type(),
            )
        {
            expr = &cast.expr;
        }
        Some(expr)
    }

    /// The expression being compared, without the casts around it, and its type's ticks.
    fn subject<'e>(&self, operand: &'e Expr) -> Option<(&'e Expr, Ticks)> {
        let subject = match operand {
            Expr::Cast(cast)
                if *cast.field.data_type() == DataType::Float64
                    && cast.expr.get_type(self.schema).ok()?.is_integer() =>
            {
                &cast.expr
            }
            _ => self.without_exact_casts(operand)?,
        };
        Some((subject, Ticks::of(&subject.get_type(self.schema).ok()?)?))
            .filter(|_| !is_constant(subject))
    }

    /// The value of a constant on the scale that [`Ticks`] share, or `Some(None)` for NULL.
    fn constant(&self, expr: &Expr, subject: &Ticks) -> Option<Option<i256>> {
        let expr = self.without_exact_casts(expr)?;
        if let Some(nanoseconds) = timestamp_text(expr) {
            return Some(Some(nanoseconds));
        }
        let folded = match expr {
            Expr::Literal(..) => expr.clone(),
            _ if is_constant(expr) => {
                let context = SimplifyContext::builder()
                    .with_config_options(self.config.options())
                    .with_query_execution_start_time(self.config.query_execution_start_time());
                ExprSimplifier::new(context.build())
                    .simplify(expr.clone())
                    .ok()?
            }
            _ => return None,
        };
        match folded.as_literal()? {
            null if null.is_null() => Some(None),
            ScalarValue::Float64(Some(double)) => subject.measure_double(*double).map(Some),
            value => Ticks::measure(value).map(Some),
        }
    }
}

/// Reads a timestamp literal without the limit to the years 1677 to 2262 that 64 bits of
/// nanoseconds have.
fn timestamp_text(expr: &Expr) -> Option<i256> {
    let Expr::Cast(cast) = expr else { return None };
    let DataType::Timestamp(TimeUnit::Nanosecond, zone) = cast.field.data_type() else {
        return None;
    };
    let zone: Tz = zone.as_deref().unwrap_or("+00:00").parse().ok()?;
    let time = string_to_datetime(&zone, cast.expr.as_literal()?.try_as_str()??).ok()?;
    Some(i256::from_i128(
        i128::from(time.timestamp()) * 1_000_000_000 + i128::from(time.timestamp_subsec_nanos()),
    ))
}

/// A comparison that gives `outcome` for every value, and NULL for NULL.
fn always(outcome: bool, subject: &Expr, ticks: &Ticks) -> Option<Expr> {
    let op = if outcome {
        Operator::GtEq
    } else {
        Operator::Lt
    };
    Some(binary_expr(
        subject.clone(),
        op,
        ticks.literal(ticks.least)?,
    ))
}
