//! One fold's running totals, for every group.

use arrow::array::{ArrayData, ArrayRef, BooleanArray, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::DataType;
use multiversion::multiversion;
use pennon_format::{Result, ZONE_ROWS};

use super::program::Kind;
use super::vector::{Form, Vector, overflow};
use crate::{Key, Order};

/// The group that takes the slots which must not count. Real ones follow it.
pub(super) const SINK: u32 = 0;
/// Up to this many groups, a vectorized pass for each is faster than one pass that scatters.
const FEW_GROUPS: usize = 6;
const DOUBLES: Order = Order::Float(8);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fold {
    Count,
    Sum,
    Min,
    Max,
}

impl Fold {
    pub(super) fn supports(self, input: Kind, output: Order, is_ungrouped: bool) -> bool {
        match (self, input, output) {
            (Self::Count, _, output) | (_, Kind::Integer, output) => {
                matches!(output, Order::Signed(_) | Order::Unsigned(_))
            }
            (_, Kind::Float, output) => matches!(output, Order::Float(4 | 8)),
            (fold, Kind::Bytes, output) => {
                fold != Self::Sum && output == Order::Bytes && is_ungrouped
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Totals {
    /// Of rows for the count of rows, and otherwise of NULLs.
    pub(super) counts: Vec<u64>,
    /// Sums of integers, or extremes. A double's is its key.
    pub(super) integers: Vec<i128>,
    floats: Vec<f64>,
    /// The extreme string of the only group.
    pub(super) bytes: Option<Key>,
    groups: Vec<u32>,
}

pub(super) fn float_key(value: f64) -> i128 {
    DOUBLES.reflect(
        ((if value.is_nan() {
            f64::NAN
        } else {
            value + 0.0
        })
        .to_bits() as i64)
            .into(),
    )
}

impl Totals {
    pub(super) fn resize(&mut self, groups: usize) {
        self.counts.resize(groups + 1, 0);
    }

    pub(super) fn clear(&mut self) {
        self.counts.clear();
        self.integers.clear();
        self.floats.clear();
    }

    pub(super) fn integers(&mut self, fold: Fold) -> &mut [i128] {
        let start = match fold {
            Fold::Min => i128::MAX,
            Fold::Max => i128::MIN,
            _ => 0,
        };
        self.integers.resize(self.counts.len(), start);
        &mut self.integers
    }

    pub(super) fn count_rows(&mut self, groups: &[u32]) {
        match self.counts.len() - 1 {
            ..=FEW_GROUPS => (0..)
                .zip(&mut self.counts)
                .skip(1)
                .for_each(|(group, count)| *count += count_of(group, groups)),
            _ => groups
                .iter()
                .for_each(|&group| self.counts[group as usize] += 1),
        }
    }

    pub(super) fn add(&mut self, fold: Fold, vector: &Vector, groups: &[u32]) -> Result<()> {
        let Some(nulls) = &vector.nulls else {
            return self.add_values(fold, vector, groups);
        };
        let mut without_nulls = std::mem::take(&mut self.groups);
        groups.clone_into(&mut without_nulls);
        nulls.for_each(0, ZONE_ROWS, |slot| {
            self.counts[std::mem::replace(&mut without_nulls[slot], SINK) as usize] += 1
        });
        let added = self.add_values(fold, vector, &without_nulls);
        self.groups = without_nulls;
        added
    }

    fn add_values(&mut self, fold: Fold, vector: &Vector, groups: &[u32]) -> Result<()> {
        let are_few = self.counts.len() - 1 <= FEW_GROUPS;
        let slots = groups.iter().map(|&group| group as usize).enumerate();
        match (fold, vector.form) {
            (Fold::Count, _) | (_, Form::Blank) => {}
            (Fold::Sum, Form::Float) => {
                self.floats.resize(self.counts.len(), 0.0);
                match are_few {
                    true => (0..)
                        .zip(&mut self.floats)
                        .skip(1)
                        .for_each(|(group, sum)| *sum += sum_floats(group, groups, &vector.floats)),
                    false => {
                        slots.for_each(|(slot, group)| self.floats[group] += vector.floats[slot])
                    }
                }
            }
            (Fold::Sum, Form::Narrow(least, greatest))
                if are_few
                    && least.unsigned_abs().max(greatest.unsigned_abs())
                        < i64::MAX as u64 / ZONE_ROWS as u64 =>
            {
                for (group, sum) in (0..).zip(self.integers(fold)).skip(1) {
                    *sum = sum
                        .checked_add(sum_integers(group, groups, &vector.narrow).into())
                        .ok_or_else(overflow)?;
                }
            }
            (Fold::Sum, Form::Narrow(..)) => {
                let sums = self.integers(fold);
                sums[SINK as usize] = 0;
                for (&group, &value) in groups.iter().zip(&vector.narrow) {
                    let sum = &mut sums[group as usize];
                    let Some(more) = sum.checked_add(value.into()) else {
                        return Err(overflow());
                    };
                    *sum = more;
                }
            }
            (Fold::Sum, _) => {
                let sums = self.integers(fold);
                for (slot, group) in slots {
                    let sum = sums[group].checked_add(vector.integer(slot));
                    sums[group] = sum
                        .or((group == SINK as usize).then_some(0))
                        .ok_or_else(overflow)?;
                }
            }
            (_, form) => {
                let extremes = self.integers(fold);
                for (slot, group) in slots {
                    let key = if form == Form::Float {
                        float_key(vector.floats[slot])
                    } else {
                        vector.integer(slot)
                    };
                    if if fold == Fold::Min {
                        key < extremes[group]
                    } else {
                        key > extremes[group]
                    } {
                        extremes[group] = key;
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn finish_rows(&self, groups: &[usize], data_type: &DataType) -> Result<ArrayRef> {
        integers(
            data_type,
            groups
                .iter()
                .map(|&group| self.counts[group].into())
                .collect(),
            None,
        )
    }

    pub(super) fn finish(
        &mut self,
        fold: Fold,
        kind: Kind,
        rows: &Self,
        groups: &[usize],
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        self.integers(fold);
        self.floats.resize(self.counts.len(), 0.0);
        let count = |&group: &usize| rows.counts[group] - self.counts[group];
        let nulls = Some(NullBuffer::from_iter(
            groups.iter().map(|group| count(group) > 0),
        ));
        let integer = |group: &usize| {
            if count(group) > 0 {
                self.integers[*group]
            } else {
                0
            }
        };
        let float = |group: &usize| match fold {
            Fold::Sum => self.floats[*group],
            _ => f64::from_bits(DOUBLES.reflect(integer(group)) as u64),
        };
        let floats: Buffer = match (fold, kind, data_type) {
            (Fold::Count, ..) => {
                return integers(
                    data_type,
                    groups.iter().map(|group| count(group).into()).collect(),
                    None,
                );
            }
            (_, Kind::Integer, _) => {
                return integers(data_type, groups.iter().map(integer).collect(), nulls);
            }
            (_, Kind::Bytes, _) => return Order::Bytes.value(data_type, self.bytes.as_ref()),
            (_, Kind::Float, DataType::Float32) => {
                groups.iter().map(|group| float(group) as f32).collect()
            }
            (_, Kind::Float, _) => groups.iter().map(float).collect(),
        };
        array(data_type, groups.len(), floats, nulls)
    }
}

fn integers(
    data_type: &DataType,
    values: Vec<i128>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let (order, len) = (
        Order::of(data_type).unwrap_or(Order::Signed(16)),
        values.len(),
    );
    let (least, greatest) = order.limits();
    if values
        .iter()
        .any(|value| !(least..=greatest).contains(value))
    {
        return Err(overflow());
    }
    let narrowed = values.iter().copied();
    let buffer = match order.width() {
        _ if *data_type == DataType::Boolean => {
            return Ok(std::sync::Arc::new(BooleanArray::new(
                narrowed.map(|value| value != 0).collect(),
                nulls,
            )));
        }
        1 => narrowed.map(|value| value as u8).collect(),
        2 => narrowed.map(|value| value as u16).collect(),
        4 => narrowed.map(|value| value as u32).collect(),
        8 => narrowed.map(|value| value as u64).collect(),
        _ => Buffer::from_vec(values),
    };
    array(data_type, len, buffer, nulls)
}

fn array(
    data_type: &DataType,
    len: usize,
    values: Buffer,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    Ok(make_array(
        ArrayData::builder(data_type.clone())
            .len(len)
            .add_buffer(values)
            .nulls(nulls)
            .build()?,
    ))
}

#[multiversion(targets = "simd")]
fn count_of(group: u32, groups: &[u32]) -> u64 {
    groups
        .iter()
        .fold(0, |count: u32, &own| {
            count.wrapping_add((own == group).into())
        })
        .into()
}

#[multiversion(targets = "simd")]
fn sum_integers(group: u32, groups: &[u32], values: &[i64]) -> i64 {
    groups
        .iter()
        .zip(values)
        .fold(0, |sum: i64, (&own, &value)| {
            sum.wrapping_add(if own == group { value } else { 0 })
        })
}

#[multiversion(targets = "simd")]
fn sum_floats(group: u32, groups: &[u32], values: &[f64]) -> f64 {
    // A compiler may not reorder the additions itself.
    const LANES: usize = 16;
    let wanted = |own: u32, value: f64| if own == group { value } else { 0.0 };
    let ((groups, last_groups), (values, last_values)) = (
        groups.as_chunks::<LANES>(),
        values[..groups.len()].as_chunks::<LANES>(),
    );
    let mut sums = [0.0; LANES];
    for (groups, values) in groups.iter().zip(values) {
        sums = std::array::from_fn(|lane| sums[lane] + wanted(groups[lane], values[lane]));
    }
    last_groups
        .iter()
        .zip(last_values)
        .map(|(&own, &value)| wanted(own, value))
        .chain(sums)
        .sum()
}
