//! Columns of vectors, and Lance's names and units for their distances.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::ArrowPrimitiveType;
use arrow::datatypes::{DataType, Float16Type};
use pennon_distance::{Float, Metric, Query};
use pennon_format::{Column, Error, Result};

pub(crate) type Half = <Float16Type as ArrowPrimitiveType>::Native;

/// The type of a column's items, if each row is a list of floats.
pub(crate) fn float_of(data_type: &DataType) -> Option<Float> {
    match data_type {
        DataType::FixedSizeList(item, 1..) | DataType::List(item) | DataType::LargeList(item) => {
            Float::of(item.data_type())
        }
        _ => None,
    }
}

pub fn holds_vectors(column: &Column) -> bool {
    float_of(column.field.data_type()).is_some()
}

/// `None` unless the column's type gives all its vectors one length.
pub fn dimension_of(column: &Column) -> Option<usize> {
    match column.field.data_type() {
        DataType::FixedSizeList(_, len) if holds_vectors(column) => Some(*len as usize),
        _ => None,
    }
}

pub fn metric_name(metric: Metric) -> &'static str {
    match metric {
        Metric::L2 => "l2",
        Metric::Cosine => "cosine",
        Metric::Dot => "dot",
    }
}

pub fn parse_metric(name: &str) -> Result<Metric> {
    let is_named = |metric: &Metric| metric_name(*metric).eq_ignore_ascii_case(name);
    let metric = Metric::ALL.into_iter().find(is_named);
    let metric = metric.or(name.eq_ignore_ascii_case("euclidean").then_some(Metric::L2));
    metric.ok_or_else(|| Error::invalid(format!("the metric is l2, cosine or dot, not '{name}'")))
}

/// The distance in Lance's units: the square for L2, and one less the product for dot. `None` for a
/// vector that has none, or no finite one.
pub(crate) fn distance(query: &Query, float: Float, vector: &[u8]) -> Option<f32> {
    let measured = query.distance(float, vector)?;
    let distance = match query.metric() {
        _ if !measured.is_finite() => return None,
        Metric::L2 => measured * measured,
        Metric::Cosine => measured.max(0.0),
        Metric::Dot => 1.0 - measured,
    };
    Some(distance as f32)
}

/// Calls `visit` with the row and the bytes of each vector that has no NULL. They must all have
/// `len` items.
pub(crate) fn for_each_vector(
    values: &ArrayRef,
    len: usize,
    mut visit: impl FnMut(usize, Float, &[u8]),
) -> Result<()> {
    let float = float_of(values.data_type());
    let float = float.ok_or_else(|| Error::internal("a column of vectors has another type"))?;
    let lists = match values.data_type() {
        DataType::List(item) => cast(values, &DataType::LargeList(item.clone()))?,
        _ => values.clone(),
    };
    let (items, offsets) = match lists.as_list_opt::<i64>() {
        Some(lists) => (lists.values(), Some(lists.value_offsets())),
        None => (lists.as_fixed_size_list().values(), None),
    };
    let data = items.to_data();
    let bytes = &data.buffers()[0][data.offset() * float.width()..];
    let null_items = items.nulls().filter(|nulls| nulls.null_count() > 0);
    for row in (0..lists.len()).filter(|&row| lists.is_valid(row)) {
        let first = offsets.map_or(row * len, |offsets| offsets[row] as usize);
        match offsets.map_or(len, |offsets| offsets[row + 1] as usize - first) {
            0 => continue,
            own if own != len => {
                return Err(Error::invalid(format!(
                    "the query vector has {len} items, and a vector of the table has {own}"
                )));
            }
            _ => {}
        }
        if null_items.is_none_or(|nulls| nulls.slice(first, len).null_count() == 0) {
            visit(
                row,
                float,
                &bytes[first * float.width()..][..len * float.width()],
            );
        }
    }
    Ok(())
}

/// Appends little-endian floats of any width.
pub(crate) fn extend_from_bytes(singles: &mut Vec<f32>, float: Float, bytes: &[u8]) {
    match float {
        Float::Half => {
            let halves = bytes.as_chunks().0.iter();
            singles.extend(halves.map(|&of| Half::from_le_bytes(of).to_f32()))
        }
        Float::Single => {
            singles.extend(bytes.as_chunks().0.iter().map(|&of| f32::from_le_bytes(of)))
        }
        Float::Double => {
            let doubles = bytes.as_chunks().0.iter();
            singles.extend(doubles.map(|&of| f64::from_le_bytes(of) as f32))
        }
    }
}

/// Sums a term of each pair of items, in lanes that the compiler keeps in a vector register.
#[inline(always)]
pub(crate) fn sum_of<T: Copy>(a: &[T], b: &[f32], term: impl Fn(T, f32) -> f32) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut lanes = [0.0; 16];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..16 {
            lanes[lane] += term(a[lane], b[lane]);
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b));
    lanes.into_iter().chain(rest).sum()
}

#[inline(always)]
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_of(a, b, |a, b| a * b)
}

/// Makes a vector what an index compares: for the cosine, one of length 1. False if it has no
/// distance under the metric.
pub(crate) fn prepare(vector: &mut [f32], metric: Metric) -> bool {
    let largest = vector
        .iter()
        .fold(0.0, |largest: f32, item| largest.max(item.abs()));
    if metric == Metric::Cosine {
        // Dividing first keeps the squares of very large and very small items in range.
        vector.iter_mut().for_each(|item| *item /= largest);
        let scale = dot(vector, vector).sqrt().recip();
        vector.iter_mut().for_each(|item| *item *= scale);
    }
    dot(vector, vector).is_finite()
}

/// Appends a vector as [`prepare`] makes it, if it has a distance.
pub(crate) fn push_prepared(
    all: &mut Vec<f32>,
    float: Float,
    bytes: &[u8],
    metric: Metric,
) -> bool {
    let start = all.len();
    extend_from_bytes(all, float, bytes);
    let is_sound = prepare(&mut all[start..], metric);
    if !is_sound {
        all.truncate(start);
    }
    is_sound
}
