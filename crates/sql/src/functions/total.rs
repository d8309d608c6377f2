//! Running totals of one group or window frame, shared by `sum` and `avg`.

use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, ArrowNumericType, AsArray, PrimitiveArray};
use arrow::compute::{cast, sum, sum_checked};
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Field, FieldRef, Float64Type, Int64Type,
};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{DataFusionError, Result, ScalarValue, exec_datafusion_err, internal_err};
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::StateFieldsArgs;
use datafusion::logical_expr::utils::format_state_name;

pub(super) fn overflow(data_type: &DataType) -> DataFusionError {
    let name = match data_type {
        DataType::Int64 => "BIGINT".to_owned(),
        DataType::UInt64 => "UBIGINT".to_owned(),
        DataType::Decimal128(digits, scale) | DataType::Decimal256(digits, scale) => {
            format!("DECIMAL({digits},{scale})")
        }
        other => other.to_string(),
    };
    exec_datafusion_err!("overflow: a sum is out of the range of {name}")
}

/// A decimal can fit its integer and still have more digits than its type allows.
pub(super) fn check_precision(sums: &ArrayRef) -> Result<()> {
    let checked = match sums.data_type() {
        DataType::Decimal128(digits, _) => sums
            .as_primitive::<Decimal128Type>()
            .validate_decimal_precision(*digits),
        DataType::Decimal256(digits, _) => sums
            .as_primitive::<Decimal256Type>()
            .validate_decimal_precision(*digits),
        _ => Ok(()),
    };
    checked.map_err(|_| overflow(sums.data_type()))
}

/// What a total is turned into.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Output {
    Sum,
    Mean,
}

/// The partial state: the distinct values for DISTINCT, or else the sum and, for a mean, the count.
pub(super) fn state_fields(
    args: &StateFieldsArgs,
    sum_type: DataType,
    output: Output,
) -> Vec<FieldRef> {
    let field = |name, data_type| {
        Arc::new(Field::new(
            format_state_name(args.name, name),
            data_type,
            true,
        ))
    };
    match output {
        _ if args.is_distinct => vec![field("distinct", DataType::new_list(sum_type, true))],
        Output::Sum => vec![field("sum", sum_type)],
        Output::Mean => vec![field("sum", sum_type), field("count", DataType::Int64)],
    }
}

/// Divides decimal sums by their counts, rounding only once where both are below 2^53.
pub(super) fn means(sums: &ArrayRef, counts: &[i64]) -> Result<ArrayRef> {
    let (unscaled, scale): (PrimitiveArray<Float64Type>, _) = match sums.data_type() {
        DataType::Decimal128(_, scale) => (
            sums.as_primitive::<Decimal128Type>()
                .unary(|sum| sum as f64),
            *scale,
        ),
        DataType::Decimal256(..) => (cast(sums, &DataType::Float64)?.as_primitive().clone(), 0),
        other => return internal_err!("a mean of {other} is not a decimal's"),
    };
    let unit = 10_f64.powi(scale.into());
    let means = unscaled
        .values()
        .iter()
        .zip(counts)
        .map(|(sum, count)| sum / (*count as f64 * unit));
    Ok(Arc::new(PrimitiveArray::<Float64Type>::new(
        means.collect(),
        sums.nulls().cloned(),
    )))
}

/// An exact total of integers or decimals.
#[derive(Debug)]
pub(super) struct Total<T: ArrowNumericType> {
    sum: T::Native,
    count: i64,
    /// For DISTINCT, how often each value is present.
    occurrences: Option<HashMap<T::Native, usize>>,
    data_type: DataType,
    output: Output,
}

impl<T: ArrowNumericType<Native: Hash + Eq> + Debug> Total<T> {
    pub fn boxed(data_type: &DataType, distinct: bool, output: Output) -> Box<dyn Accumulator> {
        let sum = T::Native::ZERO;
        let occurrences = distinct.then(HashMap::new);
        Box::new(Self {
            sum,
            count: 0,
            occurrences,
            data_type: data_type.clone(),
            output,
        })
    }

    fn add(&mut self, values: &PrimitiveArray<T>) -> Result<()> {
        let added =
            sum_checked(values).and_then(|sum| self.sum.add_checked(sum.unwrap_or_default()));
        self.sum = added.map_err(|_| overflow(&self.data_type))?;
        self.count += (values.len() - values.null_count()) as i64;
        Ok(())
    }

    fn sum(&self) -> Result<ScalarValue> {
        ScalarValue::new_primitive::<T>((self.count > 0).then_some(self.sum), &self.data_type)
    }
}

impl<T: ArrowNumericType<Native: Hash + Eq> + Debug> Accumulator for Total<T> {
    fn update_batch(&mut self, input: &[ArrayRef]) -> Result<()> {
        let values = input[0].as_primitive::<T>();
        let Some(occurrences) = &mut self.occurrences else {
            return self.add(values);
        };
        let is_new = |value: &T::Native| {
            *occurrences
                .entry(*value)
                .and_modify(|count| *count += 1)
                .or_insert(1)
                == 1
        };
        let new_values = PrimitiveArray::from_iter_values(values.iter().flatten().filter(is_new));
        self.add(&new_values)
    }

    fn retract_batch(&mut self, input: &[ArrayRef]) -> Result<()> {
        for value in input[0].as_primitive::<T>().iter().flatten() {
            if let Some(occurrences) = &mut self.occurrences {
                if let Some(count @ 2..) = occurrences.get_mut(&value) {
                    *count -= 1;
                    continue;
                }
                occurrences.remove(&value);
            }
            self.sum = self
                .sum
                .sub_checked(value)
                .map_err(|_| overflow(&self.data_type))?;
            self.count -= 1;
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(match (&self.occurrences, self.output) {
            (Some(occurrences), _) => {
                let values = PrimitiveArray::<T>::from_iter_values(occurrences.keys().copied());
                let values = Arc::new(values.with_data_type(self.data_type.clone()));
                vec![SingleRowListArrayBuilder::new(values).build_list_scalar()]
            }
            (None, Output::Sum) => vec![self.sum()?],
            (None, Output::Mean) => vec![self.sum()?, self.count.into()],
        })
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        if self.occurrences.is_some() {
            return states[0]
                .as_list::<i32>()
                .iter()
                .flatten()
                .try_for_each(|values| self.update_batch(&[values]));
        }
        let count_before = self.count;
        self.add(states[0].as_primitive())?;
        if let Some(counts) = states.get(1) {
            self.count = count_before + sum(counts.as_primitive::<Int64Type>()).unwrap_or(0);
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let sum = self.sum()?;
        match self.output {
            Output::Sum => check_precision(&sum.to_array()?).map(|()| sum),
            Output::Mean => {
                ScalarValue::try_from_array(&means(&sum.to_array()?, &[self.count])?, 0)
            }
        }
    }

    fn size(&self) -> usize {
        size_of_val(self)
            + self.occurrences.as_ref().map_or(0, HashMap::capacity)
                * size_of::<(T::Native, usize)>()
    }
}

/// A total of the doubles in a moving window frame.
///
/// Subtracting what leaves the frame would never get rid of a NaN, an infinity, or the rounding
/// that a huge value caused. So the frame is a queue of two stacks, and values are only ever added.
#[derive(Debug)]
pub(super) struct MovingTotal {
    /// Running sums of the older values, newest first. The last entry is their total, and popping
    /// it removes the oldest value.
    older: Vec<f64>,
    newer: Vec<f64>,
    newer_sum: f64,
    output: Output,
}

impl MovingTotal {
    pub fn boxed(output: Output) -> Box<dyn Accumulator> {
        Box::new(Self {
            older: Vec::new(),
            newer: Vec::new(),
            newer_sum: 0.0,
            output,
        })
    }
}

impl Accumulator for MovingTotal {
    fn update_batch(&mut self, input: &[ArrayRef]) -> Result<()> {
        for value in input[0].as_primitive::<Float64Type>().iter().flatten() {
            self.newer.push(value);
            self.newer_sum += value;
        }
        Ok(())
    }

    fn retract_batch(&mut self, input: &[ArrayRef]) -> Result<()> {
        for _ in input[0].null_count()..input[0].len() {
            if self.older.is_empty() {
                for value in self.newer.drain(..).rev() {
                    self.older.push(value + self.older.last().unwrap_or(&0.0));
                }
                self.newer_sum = 0.0;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let count = self.older.len() + self.newer.len();
        let sum = self.newer_sum + self.older.last().unwrap_or(&0.0);
        let value = if self.output == Output::Mean {
            sum / count as f64
        } else {
            sum
        };
        Ok(ScalarValue::Float64((count > 0).then_some(value)))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window frame has no partial state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("window frames are not merged")
    }

    fn size(&self) -> usize {
        size_of_val(self) + (self.older.capacity() + self.newer.capacity()) * size_of::<f64>()
    }
}
