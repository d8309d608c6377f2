//! Quantiles of any type, one or several at a time, and the median absolute deviation. They keep
//! every value.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, UInt64Array, new_null_array,
};
use arrow::compute::{binary, cast, take};
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use datafusion::common::{Result, exec_datafusion_err};

use super::grouped::{Grouped, indices};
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
        Some(list) if list.is_null(0) => new_null_array(&DataType::Float64, 1),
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

/// For each group that has rows, and each fraction: the rows of the two ranks around the place that
/// `place_of` gives for the fraction and the count, and how far it lies from the first to the second.
fn neighbours(
    kept: &Grouped,
    fractions: &[(f64, bool)],
    place_of: fn(f64, usize) -> f64,
) -> Result<Vec<(usize, usize, f64)>> {
    let compare = comparator(&kept.columns[0], &kept.columns[0])?;
    let mut found = Vec::new();
    let mut rows = Vec::new();
    for range in kept.ranges().filter(|range| !range.is_empty()) {
        rows.clear();
        rows.extend(range);
        for &(fraction, from_top) in fractions {
            let order = |&a: &usize, &b: &usize| {
                if from_top {
                    compare(b, a)
                } else {
                    compare(a, b)
                }
            };
            let place = place_of(fraction, rows.len());
            let (_, &mut first, later) = rows.select_nth_unstable_by(place as usize, order);
            let later = later.iter().copied().take_while(|_| place.fract() > 0.0);
            found.push((first, later.min_by(order).unwrap_or(first), place.fract()));
        }
    }
    Ok(found)
}

/// The first value that has at least each fraction of its group's values up to it.
fn discrete(kept: &Grouped, fractions: &[(f64, bool)]) -> Result<ArrayRef> {
    // A double such as 0.07 is a little above the decimal that was meant.
    let rank = |fraction: f64, count| {
        (count as f64 * fraction * (1.0 - 4.0 * f64::EPSILON))
            .ceil()
            .max(1.0)
            - 1.0
    };
    let rows = neighbours(kept, fractions, rank)?
        .into_iter()
        .map(|(row, ..)| row);
    Ok(take(&kept.columns[0], &indices(rows), None)?)
}

fn continuous(kept: &Grouped, fractions: &[(f64, bool)]) -> Result<ArrayRef> {
    let values = &kept.columns[0];
    let neighbours = neighbours(kept, fractions, |fraction, count| {
        fraction * (count - 1) as f64
    })?
    .into_iter();
    if let Some(doubles) = values.as_primitive_opt::<Float64Type>() {
        let between =
            |(low, high, weight)| interpolate(doubles.value(low), doubles.value(high), weight);
        return Ok(Arc::new(Float64Array::from_iter_values(
            neighbours.map(between),
        )));
    }
    let ticks = ticks_of(values)?;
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

fn ticks_of(times: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(times, &DataType::Int64)?.as_primitive().clone())
}

/// For each group, its place among those that have rows.
fn places(kept: &Grouped) -> impl Iterator<Item = Option<usize>> {
    let mut places = 0..;
    kept.ranges()
        .map(move |mut rows: Range<usize>| rows.next().and_then(|_| places.next()))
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

/// Each value's distance from its group's median.
fn deviations(kept: &Grouped) -> Result<Grouped> {
    let values = &kept.columns[0];
    let of_groups = places(kept).zip(&kept.lengths);
    let of_rows =
        of_groups.flat_map(|(place, length)| std::iter::repeat_n(place.unwrap_or(0), *length));
    let medians = take(&continuous(kept, &[(0.5, false)])?, &indices(of_rows), None)?;
    let distances: ArrayRef = match values.as_primitive_opt::<Float64Type>() {
        Some(doubles) => {
            let medians = medians.as_primitive::<Float64Type>();
            Arc::new(binary::<_, _, _, Float64Type>(
                doubles,
                medians,
                |value, median| (value - median).abs(),
            )?)
        }
        None => {
            let distance = |value: i64, median| value.saturating_sub(median).saturating_abs();
            Arc::new(binary::<_, _, _, Int64Type>(
                &ticks_of(values)?,
                &ticks_of(&medians)?,
                distance,
            )?)
        }
    };
    Ok(Grouped {
        columns: vec![distances],
        lengths: kept.lengths.clone(),
    })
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
        Ok(vec![canonical_array(&values[0])?])
    }

    fn can_shrink(&self) -> bool {
        false
    }

    fn shrink(&self, all: Grouped, _: &Call) -> Result<Grouped> {
        Ok(all)
    }

    fn finish(&self, kept: &Grouped, call: &Call) -> Result<ArrayRef> {
        if kept.rows() == 0 {
            return Ok(new_null_array(&call.result_type, kept.lengths.len()));
        }
        let fractions = fractions(call)?;
        let picked = match self {
            Self::Deviation => cast(
                &continuous(&deviations(kept)?, &fractions)?,
                &call.result_type,
            )?,
            Self::Discrete => discrete(kept, &fractions)?,
            _ if continuous_type(kept.columns[0].data_type()).is_none() => {
                discrete(kept, &fractions)?
            }
            _ => continuous(kept, &fractions)?,
        };
        if call
            .constant
            .as_ref()
            .is_some_and(|given| given.data_type().is_list())
        {
            return list_of(
                picked,
                places(kept).map(|place| place.map(|_| fractions.len())),
            );
        }
        let rows: UInt64Array = places(kept).map(|place| Some(place? as u64)).collect();
        Ok(take(&picked, &rows, None)?)
    }

    fn is_ordered_set(&self) -> bool {
        matches!(self, Self::Discrete | Self::Continuous)
    }
}
