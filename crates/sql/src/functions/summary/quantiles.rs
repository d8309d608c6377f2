//! Quantiles of any type, one or several at a time, and the median absolute deviation. They keep
//! every value.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, UInt64Array, new_null_array,
};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use datafusion::common::{Result, exec_datafusion_err};

use super::frequencies::without_nulls;
use super::{Call, Method, Methods};
use crate::functions::floats::canonical_array;
use crate::functions::kernel::Types;
use crate::functions::lists::list_of;
use crate::functions::nested::{comparator, item_of};

pub(super) const ALL: Methods = &[
    ("quantile_disc", &Quantiles::Discrete),
    ("mad", &Quantiles::Deviation),
];

#[derive(Debug, PartialEq)]
pub(super) enum Quantiles {
    Discrete,
    Continuous,
    /// Continuous at a half, or discrete for a type that has nothing between two values.
    Median,
    Deviation,
}

/// The type in which values are interpolated, if they can be.
fn continuous_type(value: &DataType) -> Option<DataType> {
    use DataType::*;
    match value {
        Date32 | Date64 => Some(Timestamp(TimeUnit::Microsecond, None)),
        Time32(_) => Some(Time64(TimeUnit::Microsecond)),
        Timestamp(..) | Time64(_) | Duration(_) => Some(value.clone()),
        _ => (value.is_numeric() || value.is_null()).then_some(Float64),
    }
}

/// The fractions of a call, each with whether it counts from the top.
fn fractions(call: &Call) -> Result<Vec<(f64, bool)>> {
    let given = match &call.constant {
        None => return Ok(vec![(0.5, false)]),
        Some(list) if let Some(list) = list.as_list_opt::<i32>() => list.value(0),
        Some(one) => one.clone(),
    };
    let fraction = |given: Option<f64>| {
        let given = given.filter(|given| given.abs() <= 1.0);
        let given = given
            .ok_or_else(|| exec_datafusion_err!("a quantile takes fractions between 0 and 1"))?;
        Ok((given.abs(), call.is_descending != (given < 0.0)))
    };
    given
        .as_primitive::<Float64Type>()
        .iter()
        .map(fraction)
        .collect()
}

/// Finds the rows at given ranks, without sorting all the values.
struct Ranks {
    rows: Vec<usize>,
    compare: arrow::array::DynComparator,
}

impl Ranks {
    fn of(values: &ArrayRef) -> Result<Self> {
        Ok(Self {
            rows: (0..values.len()).collect(),
            compare: comparator(values, values)?,
        })
    }

    fn row(&mut self, rank: usize, from_top: bool) -> usize {
        let last = self.rows.len() - 1;
        let rank = if from_top {
            last - rank.min(last)
        } else {
            rank.min(last)
        };
        *self
            .rows
            .select_nth_unstable_by(rank, |a, b| (self.compare)(*a, *b))
            .1
    }
}

/// The first value that has at least each fraction of the values up to it.
fn discrete(values: &ArrayRef, fractions: &[(f64, bool)]) -> Result<ArrayRef> {
    let mut ranks = Ranks::of(values)?;
    let count = values.len() as f64;
    // A double such as 0.07 is a little above the decimal that was meant.
    let rank = |fraction: f64| {
        ((count * fraction * (1.0 - 4.0 * f64::EPSILON)).ceil() as usize).saturating_sub(1)
    };
    let rows = fractions
        .iter()
        .map(|(fraction, from_top)| ranks.row(rank(*fraction), *from_top) as u64);
    Ok(take(values, &UInt64Array::from_iter_values(rows), None)?)
}

fn continuous(values: &ArrayRef, fractions: &[(f64, bool)]) -> Result<ArrayRef> {
    let mut ranks = Ranks::of(values)?;
    let neighbours = fractions.iter().map(|&(fraction, from_top)| {
        let place = fraction * (values.len() - 1) as f64;
        let [low, high] =
            [place.floor(), place.ceil()].map(|rank| ranks.row(rank as usize, from_top));
        (low, high, place.fract())
    });
    if let Some(doubles) = values.as_primitive_opt::<Float64Type>() {
        let between =
            |(low, high, weight)| interpolate(doubles.value(low), doubles.value(high), weight);
        return Ok(Arc::new(Float64Array::from_iter_values(
            neighbours.map(between),
        )));
    }
    let ticks = cast(values, &DataType::Int64)?;
    let ticks = ticks.as_primitive::<Int64Type>();
    let between = |(low, high, weight): (usize, usize, f64)| {
        let gap = i128::from(ticks.value(high)) - i128::from(ticks.value(low));
        ticks
            .value(low)
            .saturating_add((gap as f64 * weight).round() as i64)
    };
    Ok(cast(
        &Int64Array::from_iter_values(neighbours.map(between)),
        values.data_type(),
    )?)
}

/// The point that lies `weight` of the way from one number to another.
pub(in crate::functions) fn interpolate(first: f64, second: f64, weight: f64) -> f64 {
    let gap = second - first;
    match gap.is_finite() {
        _ if weight == 0.0 || first == second => first,
        true => first + gap * weight,
        false => first * (1.0 - weight) + second * weight,
    }
}

/// Each value's distance from the median.
fn deviations(values: &ArrayRef) -> Result<ArrayRef> {
    let median = continuous(values, &[(0.5, false)])?;
    if let Some(doubles) = values.as_primitive_opt::<Float64Type>() {
        let median = median.as_primitive::<Float64Type>().value(0);
        return Ok(Arc::new(
            doubles.unary::<_, Float64Type>(|value| (value - median).abs()),
        ));
    }
    let median = cast(&median, &DataType::Int64)?
        .as_primitive::<Int64Type>()
        .value(0);
    let distance = |ticks: i64| ticks.saturating_sub(median).saturating_abs();
    Ok(Arc::new(
        cast(values, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .unary::<_, Int64Type>(distance),
    ))
}

impl Method for Quantiles {
    fn types(&self, given: &[DataType]) -> Option<Types> {
        let (value, fraction) = given.split_first()?;
        let value = match self {
            Self::Discrete => value.clone(),
            Self::Median if matches!(value, DataType::Interval(_)) => return None,
            Self::Median => continuous_type(value).unwrap_or(value.clone()),
            _ => continuous_type(value)?,
        };
        let is_fraction = |given: &DataType| given.is_numeric() || given.is_null();
        let list = |item| DataType::new_list(item, true);
        match (self, fraction, &value) {
            (Self::Deviation, [], DataType::Timestamp(unit, _) | DataType::Time64(unit)) => {
                Types::of([value.clone()], DataType::Duration(*unit))
            }
            (Self::Median | Self::Deviation, [], _) => Types::of([value.clone()], value),
            (Self::Median | Self::Deviation, ..) => None,
            (_, [one], _) if is_fraction(one) => {
                Types::of([value.clone(), DataType::Float64], value)
            }
            (_, [several], _) if is_fraction(item_of(several)?.data_type()) => {
                Types::of([value.clone(), list(DataType::Float64)], list(value))
            }
            _ => None,
        }
    }

    fn start(&self, values: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        Ok(vec![canonical_array(&without_nulls(&values[0])?)?])
    }

    fn finish(&self, kept: &[ArrayRef], call: &Call) -> Result<ArrayRef> {
        let values = &kept[0];
        if values.is_empty() {
            return Ok(new_null_array(&call.result_type, 1));
        }
        let fractions = fractions(call)?;
        let picked = match self {
            Self::Deviation => cast(
                &continuous(&deviations(values)?, &fractions)?,
                &call.result_type,
            )?,
            Self::Discrete => discrete(values, &fractions)?,
            _ if continuous_type(values.data_type()).is_none() => discrete(values, &fractions)?,
            _ => continuous(values, &fractions)?,
        };
        match &call.constant {
            Some(list) if list.data_type().is_list() => list_of(picked, [Some(fractions.len())]),
            _ => Ok(picked),
        }
    }

    fn is_ordered_set(&self) -> bool {
        matches!(self, Self::Discrete | Self::Continuous)
    }
}
