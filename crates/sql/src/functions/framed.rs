//! An aggregate over a sliding frame, for the frames and aggregates that DataFusion's own can't
//! take.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::filter;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, Expr, ExprSchemable, PartitionEvaluator, Signature, Volatility,
    WindowUDF, WindowUDFImpl,
};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{col, lit};

/// An aggregate as a window function. Its arguments are the aggregate's, then the FILTER condition.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Framed {
    function: Arc<AggregateUDF>,
    /// Each argument's field, and its value if it is a constant, which some aggregates require.
    arguments: Vec<(Field, Option<ScalarValue>)>,
    is_distinct: bool,
    signature: Signature,
}

/// Whether a window function is an aggregate in Pennon's frame wrapper. Its name alone does not
/// identify it, so it can't be sent to another process.
pub fn is_framed(function: &WindowUDF) -> bool {
    function.inner().downcast_ref::<Framed>().is_some()
}

impl Framed {
    pub(crate) fn new(
        function: &Arc<AggregateUDF>,
        args: &[Expr],
        is_distinct: bool,
        schema: &DFSchema,
    ) -> Result<Self> {
        let argument = |(place, arg): (usize, &Expr)| {
            Ok((
                Field::new(place.to_string(), arg.get_type(schema)?, true),
                arg.as_literal().cloned(),
            ))
        };
        let arguments = args
            .iter()
            .enumerate()
            .map(argument)
            .collect::<Result<_>>()?;
        let signature = Signature::any(args.len() + 1, Volatility::Immutable);
        Ok(Self {
            function: Arc::clone(function),
            arguments,
            is_distinct,
            signature,
        })
    }

    /// Whether the aggregate can retract rows that leave the frame.
    pub(crate) fn can_slide(&self) -> Result<bool> {
        Ok(self.aggregate()?.create_sliding_accumulator().is_ok())
    }

    /// Whether retracting rows can leave a wrong result: a stale NaN, rounding error from a large
    /// value, or zero instead of NULL for an empty frame.
    pub(crate) fn drifts(&self) -> bool {
        let name = self.name();
        matches!(
            name,
            "stddev"
                | "stddev_pop"
                | "var"
                | "var_pop"
                | "covar_samp"
                | "covar_pop"
                | "corr"
                | "bit_xor"
        ) || name.starts_with("regr_") && name != "regr_count"
    }

    fn aggregate(&self) -> Result<AggregateFunctionExpr> {
        let schema = Arc::new(Schema::new(
            self.arguments
                .iter()
                .map(|(field, _)| field.clone())
                .collect::<Vec<_>>(),
        ));
        let argument = |(field, value): &(Field, Option<ScalarValue>)| {
            value
                .clone()
                .map_or_else(|| col(field.name(), &schema), |value| Ok(lit(value)))
        };
        let args = self.arguments.iter().map(argument).collect::<Result<_>>()?;
        let builder = AggregateExprBuilder::new(Arc::clone(&self.function), args).schema(schema);
        builder
            .alias(self.name())
            .with_distinct(self.is_distinct)
            .build()
    }
}

impl WindowUDFImpl for Framed {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(
            self.aggregate()?
                .field()
                .as_ref()
                .clone()
                .with_name(args.name()),
        ))
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Evaluator {
            aggregate: self.aggregate()?,
            can_slide: self.can_slide()?,
            drifts: self.drifts(),
            last: None,
            peak: 0.0,
        }))
    }
}

/// An aggregate that drifts is recomputed for frames up to this long, which is as quick as sliding.
const SHORT_FRAME: usize = 32;
/// A result this many times below the peak may be mostly leftover rounding error, so is recomputed.
const MAX_FALL: f64 = 100.0;

#[derive(Debug)]
struct Evaluator {
    aggregate: AggregateFunctionExpr,
    can_slide: bool,
    drifts: bool,
    /// The last frame, and the aggregate of its rows.
    last: Option<(Range<usize>, Box<dyn Accumulator>)>,
    /// The largest magnitude of a result since the aggregate was last computed from scratch.
    peak: f64,
}

impl PartitionEvaluator for Evaluator {
    fn uses_window_frame(&self) -> bool {
        true
    }

    fn evaluate(&mut self, columns: &[ArrayRef], frame: &Range<usize>) -> Result<ScalarValue> {
        let width = self.aggregate.expressions().len();
        let rows = |rows: Range<usize>| {
            let part = |column: &ArrayRef| column.slice(rows.start, rows.len());
            let passes = part(&columns[width]);
            columns[..width]
                .iter()
                .map(|column| Ok(filter(&part(column), passes.as_boolean())?))
                .collect::<Result<Vec<_>>>()
        };
        let slides = self.can_slide && !(self.drifts && frame.len() <= SHORT_FRAME);
        let (held, mut accumulator) = match self.last.take() {
            Some((last, accumulator)) if frame.start == last.start => (last, accumulator),
            Some((last, accumulator)) if slides && frame.start < last.end => (last, accumulator),
            _ if self.can_slide => (
                frame.start..frame.start,
                self.aggregate.create_sliding_accumulator()?,
            ),
            _ => (
                frame.start..frame.start,
                self.aggregate.create_accumulator()?,
            ),
        };
        accumulator.update_batch(&rows(held.end..frame.end)?)?;
        if held.start < frame.start {
            accumulator.retract_batch(&rows(held.start..frame.start)?)?;
        }
        let result = accumulator.evaluate()?;
        if self.drifts {
            let size = magnitude(&result);
            let is_trusted = size.is_finite() && size * MAX_FALL > self.peak;
            if held.start < frame.start && !is_trusted {
                return self.evaluate(columns, frame);
            }
            self.peak = if held.is_empty() {
                size
            } else {
                self.peak.max(size)
            };
        }
        self.last = Some((frame.clone(), accumulator));
        Ok(result)
    }
}

fn magnitude(value: &ScalarValue) -> f64 {
    match value.cast_to(&DataType::Float64) {
        Ok(ScalarValue::Float64(Some(number))) => number.abs(),
        _ => 0.0,
    }
}
