//! One function's running totals, for every group.

use arrow::array::{ArrayData, ArrayRef, BooleanArray, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::DataType;
use multiversion::multiversion;
use pennon_format::{Result, ZONE_ROWS};

use super::program::Kind;
use super::vector::{Form, Vector, overflow};
use crate::{Key, Order};

/// The group for slots that must not count: NULLs and unselected rows. Real groups start at 1.
pub(super) const SINK: u32 = 0;
/// Up to this many groups, a vectorized pass for each is faster than one pass that scatters.
const FEW_GROUPS: usize = 6;
const DOUBLES: Order = Order::Float(8);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Function {
    Count,
    Sum,
    Min,
    Max,
}

impl Function {
    pub(super) fn supports(self, input: Kind, output: Order, is_ungrouped: bool) -> bool {
        match (self, input, output) {
            (Self::Count, _, output) | (_, Kind::Integer, output) => {
                matches!(output, Order::Signed(_) | Order::Unsigned(_))
            }
            (_, Kind::Float, output) => matches!(output, Order::Float(4 | 8)),
            (function, Kind::Bytes, output) => {
                function != Self::Sum && output == Order::Bytes && is_ungrouped
            }
        }
    }
}

/// Each vector of totals is indexed by group, with [`SINK`] first.
#[derive(Default)]
pub(super) struct Totals {
    /// Counts rows in the totals for the count of rows, and NULLs in all others.
    pub(super) counts: Vec<u64>,
    /// Integer sums, or extremes. A double's extreme is kept as its [`float_key`].
    pub(super) integers: Vec<i128>,
    floats: Vec<f64>,
    /// The extreme string of the only group.
    pub(super) bytes: Option<Key>,
    /// Scratch space: the slots' groups, with NULL slots moved to [`SINK`].
    groups: Vec<u32>,
}

/// An integer that sorts as the double does in SQL: the zeros are equal, and every NaN is highest.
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

    /// The integer totals, with any new groups set to the function's identity.
    pub(super) fn integers(&mut self, function: Function) -> &mut [i128] {
        let start = match function {
            Function::Min => i128::MAX,
            Function::Max => i128::MIN,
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

    pub(super) fn add(
        &mut self,
        function: Function,
        vector: &Vector,
        groups: &[u32],
    ) -> Result<()> {
        let Some(nulls) = &vector.nulls else {
            return self.add_values(function, vector, groups);
        };
        let mut without_nulls = std::mem::take(&mut self.groups);
        groups.clone_into(&mut without_nulls);
        nulls.for_each(0, ZONE_ROWS, |slot| {
            self.counts[std::mem::replace(&mut without_nulls[slot], SINK) as usize] += 1
        });
        let added = self.add_values(function, vector, &without_nulls);
        self.groups = without_nulls;
        added
    }

    fn add_values(&mut self, function: Function, vector: &Vector, groups: &[u32]) -> Result<()> {
        let are_few = self.counts.len() - 1 <= FEW_GROUPS;
        let slots = groups.iter().map(|&group| group as usize).enumerate();
        match (function, vector.form) {
            (Function::Count, _) | (_, Form::Blank) => {}
            (Function::Sum, Form::Float) => {
                self.floats.resize(self.counts.len(), 0.0);
                if are_few {
                    (0..)
                        .zip(&mut self.floats)
                        .skip(1)
                        .for_each(|(group, sum)| *sum += sum_floats(group, groups, &vector.floats))
                } else {
                    slots.for_each(|(slot, group)| self.floats[group] += vector.floats[slot])
                }
            }
            (Function::Sum, Form::Narrow(least, greatest))
                if are_few
                    && least.unsigned_abs().max(greatest.unsigned_abs())
                        < i64::MAX as u64 / ZONE_ROWS as u64 =>
            {
                for (group, sum) in (0..).zip(self.integers(function)).skip(1) {
                    *sum = sum
                        .checked_add(sum_integers(group, groups, &vector.narrow).into())
                        .ok_or_else(overflow)?;
                }
            }
            (Function::Sum, Form::Narrow(..)) => {
                let sums = self.integers(function);
                sums[SINK as usize] = 0;
                for (&group, &value) in groups.iter().zip(&vector.narrow) {
                    let sum = &mut sums[group as usize];
                    let Some(more) = sum.checked_add(value.into()) else {
                        return Err(overflow());
                    };
                    *sum = more;
                }
            }
            (Function::Sum, _) => {
                let sums = self.integers(function);
                for (slot, group) in slots {
                    let sum = sums[group].checked_add(vector.integer(slot));
                    sums[group] = sum
                        .or((group == SINK as usize).then_some(0))
                        .ok_or_else(overflow)?;
                }
            }
            (_, form) => {
                let extremes = self.integers(function);
                for (slot, group) in slots {
                    let key = if form == Form::Float {
                        float_key(vector.floats[slot])
                    } else {
                        vector.integer(slot)
                    };
                    if if function == Function::Min {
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
        function: Function,
        kind: Kind,
        rows: &Self,
        groups: &[usize],
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        self.integers(function);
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
        let float = |group: &usize| match function {
            Function::Sum => self.floats[*group],
            _ => f64::from_bits(DOUBLES.reflect(integer(group)) as u64),
        };
        let floats: Buffer = match (function, kind, data_type) {
            (Function::Count, ..) => {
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
    let order = Order::of(data_type).unwrap_or(Order::Signed(16));
    let len = values.len();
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
    // Float addition is not associative, so the compiler won't split the sum into lanes itself.
    const LANES: usize = 16;
    let wanted = |own: u32, value: f64| if own == group { value } else { 0.0 };
    let (values, last_values) = values[..groups.len()].as_chunks::<LANES>();
    let (groups, last_groups) = groups.as_chunks::<LANES>();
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
