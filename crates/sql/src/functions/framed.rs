//! An aggregate over a sliding frame, for the frames and aggregates that DataFusion's own can't take.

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

/// As a window function it takes the aggregate's arguments, and then the condition of its FILTER.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Framed {
    function: Arc<AggregateUDF>,
    /// Each with its value if it is a constant, which some aggregates ask for.
    arguments: Vec<(Field, Option<ScalarValue>)>,
    is_distinct: bool,
    signature: Signature,
}

/// Whether a window function is one that its name alone does not tell, and so can't be sent to another process.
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

    /// Whether rows can be taken out of the aggregate again.
    pub(crate) fn can_slide(&self) -> Result<bool> {
        Ok(self.aggregate()?.create_sliding_accumulator().is_ok())
    }

    /// Whether taking rows out can leave a wrong NaN, a variance below zero, or a zero for no values at all.
    pub(crate) fn drifts(&self) -> bool {
        matches!(
            self.name(),
            "stddev" | "stddev_pop" | "var" | "var_pop" | "bit_xor"
        )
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
        }))
    }
}

#[derive(Debug)]
struct Evaluator {
    aggregate: AggregateFunctionExpr,
    can_slide: bool,
    drifts: bool,
    /// The last frame, and the aggregate of its rows.
    last: Option<(Range<usize>, Box<dyn Accumulator>)>,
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
        let (held, mut accumulator) = match self.last.take() {
            Some((last, accumulator)) if frame.start == last.start => (last, accumulator),
            Some((last, accumulator)) if self.can_slide && frame.start < last.end => {
                (last, accumulator)
            }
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
            if self.drifts && !is_positive(&accumulator.evaluate()?) {
                return self.evaluate(columns, frame);
            }
        }
        self.last.insert((frame.clone(), accumulator)).1.evaluate()
    }
}

/// Any other result of an aggregate that drifts is computed again from its frame alone.
fn is_positive(value: &ScalarValue) -> bool {
    matches!(value.cast_to(&DataType::Float64), Ok(ScalarValue::Float64(Some(number))) if number > 0.0)
}
