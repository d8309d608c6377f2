//! `avg` of decimals as a double, from their exact sum. Other types are left to DataFusion's.

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::Result;
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, Documentation, EmitTo, GroupsAccumulator, ReversedUDAF,
    Signature,
};

use super::sum::{exact_group_sums, exact_sum_type, exact_total, moving_total};
use super::total::{Output, means, state_fields};

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Average(Avg);

impl AggregateUDFImpl for Average {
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
        if types.iter().any(DataType::is_decimal) {
            Ok(DataType::Float64)
        } else {
            self.0.return_type(types)
        }
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        match args
            .input_fields
            .first()
            .and_then(|input| exact_sum_type(input.data_type()))
        {
            Some(sum_type) => Ok(state_fields(&args, sum_type, Output::Mean)),
            None => self.0.state_fields(args),
        }
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        exact_total(&args, Output::Mean).map_or_else(|| self.0.accumulator(args), Ok)
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        moving_total(&args, Output::Mean)
            .map_or_else(|| self.0.create_sliding_accumulator(args), Ok)
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        self.0.groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        match exact_group_sums(&args) {
            Some(sums) => Ok(Box::new(GroupMeans {
                sums,
                counts: count_udaf().create_groups_accumulator(args)?,
            })),
            None => self.0.create_groups_accumulator(args),
        }
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        self.0.reverse_expr()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }
}

struct GroupMeans {
    sums: Box<dyn GroupsAccumulator>,
    counts: Box<dyn GroupsAccumulator>,
}

impl GroupsAccumulator for GroupMeans {
    fn update_batch(
        &mut self,
        input: &[ArrayRef],
        groups: &[usize],
        mask: Option<&BooleanArray>,
        n: usize,
    ) -> Result<()> {
        self.sums.update_batch(input, groups, mask, n)?;
        self.counts.update_batch(input, groups, mask, n)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        mask: Option<&BooleanArray>,
        n: usize,
    ) -> Result<()> {
        self.sums.merge_batch(&states[..1], groups, mask, n)?;
        self.counts.merge_batch(&states[1..], groups, mask, n)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let counts = self.counts.evaluate(emit_to)?;
        means(
            &self.sums.evaluate(emit_to)?,
            counts.as_primitive::<Int64Type>().values(),
        )
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok([self.sums.state(emit_to)?, self.counts.state(emit_to)?].concat())
    }

    fn convert_to_state(
        &self,
        input: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        Ok([
            self.sums.convert_to_state(input, filter)?,
            self.counts.convert_to_state(input, filter)?,
        ]
        .concat())
    }

    fn supports_convert_to_state(&self) -> bool {
        true
    }

    fn size(&self) -> usize {
        self.sums.size() + self.counts.size()
    }
}
