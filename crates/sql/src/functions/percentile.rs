//! `percentile_cont`. Reuses DataFusion's accumulators to gather the values, but not their
//! interpolation, which is accurate to only six digits.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::functions_aggregate::percentile_cont::PercentileCont;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, Documentation, EmitTo, GroupsAccumulator, Signature,
};
use datafusion::physical_expr::expressions::Literal;

use super::floats::canonical_f64;
use super::summary::interpolate;

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Percentile(PercentileCont);

impl AggregateUDFImpl for Percentile {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let stock = self.0.accumulator(args.clone())?;
        if args.expr_fields[0].data_type().is_null() {
            return Ok(stock);
        }
        Ok(Box::new(OneGroup {
            stock,
            position: Position::of(&args)?,
            is_distinct: args.is_distinct,
        }))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        self.0.groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Groups {
            stock: self.0.create_groups_accumulator(args.clone())?,
            position: Position::of(&args)?,
        }))
    }

    fn supports_within_group_clause(&self) -> bool {
        true
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }
}

#[derive(Debug, Clone, Copy)]
struct Position {
    fraction: f64,
    is_descending: bool,
}

impl Position {
    fn of(args: &AccumulatorArgs) -> Result<Self> {
        let Some(ScalarValue::Float64(Some(fraction))) =
            args.exprs[1].downcast_ref().map(Literal::value)
        else {
            return plan_err!("percentile_cont takes a constant between 0 and 1");
        };
        let is_descending = args
            .order_bys
            .first()
            .is_some_and(|key| key.options.descending);
        Ok(Self {
            fraction: *fraction,
            is_descending,
        })
    }

    fn pick(self, values: &mut [f64]) -> Option<f64> {
        let order = |a: &f64, b: &f64| {
            if self.is_descending {
                b.total_cmp(a)
            } else {
                a.total_cmp(b)
            }
        };
        let place = self.fraction * values.len().checked_sub(1)? as f64;
        let (_, &mut first, later) = values.select_nth_unstable_by(place as usize, order);
        let second = later.iter().copied().min_by(order).unwrap_or(first);
        Some(interpolate(first, second, place.fract()))
    }

    /// One result for each list of floats, of their type.
    fn pick_each(self, lists: &ArrayRef) -> Result<ArrayRef> {
        let lists = lists.as_list::<i32>();
        let doubles = cast(lists.values(), &DataType::Float64)?;
        let doubles = doubles.as_primitive::<Float64Type>().values();
        let mut values: Vec<_> = doubles.iter().copied().map(canonical_f64).collect();
        let bounds = lists.offsets().windows(2);
        let picked: Float64Array = bounds
            .map(|ends| self.pick(&mut values[ends[0] as usize..ends[1] as usize]))
            .collect();
        Ok(cast(&picked, &lists.value_type())?)
    }
}

#[derive(Debug)]
struct OneGroup {
    stock: Box<dyn Accumulator>,
    position: Position,
    is_distinct: bool,
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.stock.update_batch(&columns[..1])
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.stock.retract_batch(columns)
    }

    /// A set of distinct values does not know how many rows hold each.
    fn supports_retract_batch(&self) -> bool {
        !self.is_distinct
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.stock.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        // The stock accumulator reads only the first state of a batch.
        (0..states[0].len()).try_for_each(|row| self.stock.merge_batch(&[states[0].slice(row, 1)]))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let values = self.stock.state()?[0].to_array()?;
        // `state` drained the values. Put them back, since a window needs them for its next row.
        self.stock.merge_batch(&[Arc::clone(&values)])?;
        ScalarValue::try_from_array(&self.position.pick_each(&values)?, 0)
    }

    fn size(&self) -> usize {
        self.stock.size()
    }
}

struct Groups {
    stock: Box<dyn GroupsAccumulator>,
    position: Position,
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        input: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.stock.update_batch(input, groups, filter, group_count)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.stock.merge_batch(states, groups, filter, group_count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        self.position.pick_each(&self.stock.state(emit_to)?[0])
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        self.stock.state(emit_to)
    }

    fn convert_to_state(
        &self,
        input: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        self.stock.convert_to_state(&input[..1], filter)
    }

    fn supports_convert_to_state(&self) -> bool {
        true
    }

    fn size(&self) -> usize {
        self.stock.size()
    }
}
