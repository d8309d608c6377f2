//! Splits aggregates into two steps: totals of some rows, and totals of those.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Expr, ExprSchemable, cast, ident, lit, when};

use crate::error::EngineResult;

/// A sum of ten billion decimals with this many digits still fits.
pub(super) const MOST_DIGITS: u8 = 28;

/// A count, from the sum of partial ones, which is NULL if there are none. The CASE also lets
/// DataFusion infer that the result is never NULL.
pub(super) fn merged_count(sum: Expr) -> EngineResult<Expr> {
    when(sum.clone().is_not_null(), sum).otherwise(lit(0_i64))
}

pub(super) struct Totals {
    /// Tells their columns from those of other totals.
    purpose: &'static str,
    /// Each total of rows, and the function that merges it.
    calls: Vec<(Expr, Arc<AggregateUDF>)>,
    sum: Arc<AggregateUDF>,
    count: Arc<AggregateUDF>,
}

impl Totals {
    pub(super) fn new(state: &SessionState, purpose: &'static str) -> EngineResult<Self> {
        Ok(Self {
            purpose,
            calls: Vec::new(),
            sum: state.udaf("sum")?,
            count: state.udaf("count")?,
        })
    }

    fn name(&self, index: usize) -> String {
        format!("__pennon_{}_{index}", self.purpose)
    }

    /// The calls of the first step.
    pub(super) fn first(&self) -> Vec<Expr> {
        let calls = self.calls.iter().enumerate();
        calls
            .map(|(index, (call, _))| call.clone().alias(self.name(index)))
            .collect()
    }

    /// Those of any later one, which give the same columns.
    pub(super) fn merged(&self) -> Vec<Expr> {
        let merge = |index: usize| self.calls[index].1.call(vec![ident(self.name(index))]);
        (0..self.calls.len())
            .map(|index| merge(index).alias(self.name(index)))
            .collect()
    }

    fn add(&mut self, call: AggregateFunction, merge: Arc<AggregateUDF>) -> Expr {
        self.calls.push((Expr::AggregateFunction(call), merge));
        ident(self.name(self.calls.len() - 1))
    }

    /// An aggregate's value, from totals.
    pub(super) fn result(&mut self, call: &Expr, input: &DFSchema) -> Option<Expr> {
        let result_type = call.get_type(input).ok()?;
        let Expr::AggregateFunction(call) = call.clone().unalias() else {
            return None;
        };
        let params = &call.params;
        let ([argument], false, []) = (&params.args[..], params.distinct, &params.order_by[..])
        else {
            return None;
        };
        let sums_alike = match argument.get_type(input).ok()? {
            DataType::Decimal128(digits, _) => digits <= MOST_DIGITS,
            other => other == DataType::Float64,
        };
        let is_flat = !result_type.is_nested() && !matches!(result_type, DataType::Dictionary(..));
        let (own, sum) = (call.func.clone(), self.sum.clone());
        let of = |func| AggregateFunction {
            func,
            ..call.clone()
        };
        match own.name() {
            "min" | "max" if is_flat => Some(self.add(call, own)),
            "sum" if result_type.is_numeric() => Some(self.add(call, sum)),
            "count" => merged_count(self.add(call, sum)).ok(),
            "avg" if sums_alike && result_type == DataType::Float64 && !argument.is_volatile() => {
                let total = self.add(of(sum.clone()), sum.clone());
                let count = self.add(of(self.count.clone()), sum);
                Some(cast(total, DataType::Float64) / cast(count, DataType::Float64))
            }
            _ => None,
        }
    }
}
