//! `product`, and the statistics that come from central moments.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::Result;

use super::frequencies::without_nulls;
use super::{Call, Method, Methods};
use crate::functions::kernel::Types;

pub(super) const ALL: Methods = &[
    ("product", &Product),
    ("sem", &Shape::StandardError),
    ("skewness", &Shape::Skewness),
    ("kurtosis", &Shape::Kurtosis),
    ("kurtosis_pop", &Shape::PopulationKurtosis),
];

fn of_doubles(given: &[DataType]) -> Option<Types> {
    let fits = matches!(given, [value] if value.is_numeric() || value.is_null());
    Types::of([DataType::Float64], DataType::Float64).filter(|_| fits)
}

fn doubles(column: &ArrayRef) -> &[f64] {
    column.as_primitive::<Float64Type>().values()
}

#[derive(Debug)]
struct Product;

impl Method for Product {
    fn types(&self, given: &[DataType]) -> Option<Types> {
        of_doubles(given)
    }

    fn start(&self, values: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        Ok(vec![without_nulls(&values[0])?])
    }

    fn shrink(&self, kept: Vec<ArrayRef>, _: &Call) -> Result<Vec<ArrayRef>> {
        let product = doubles(&kept[0]).iter().copied().reduce(|a, b| a * b);
        Ok(vec![Arc::new(Float64Array::from_iter_values(product))])
    }

    fn finish(&self, kept: &[ArrayRef], _: &Call) -> Result<ArrayRef> {
        Ok(Arc::new(Float64Array::from(vec![
            doubles(&kept[0]).first().copied(),
        ])))
    }
}

/// The count and the mean of some values, and the sums of their deviations to the powers 2 to 4.
type Moments = [f64; 5];

fn moments_of(values: &[f64]) -> Option<Moments> {
    // Counted from the first value, the mean of equal values is exactly that value.
    let first = *values.first()?;
    let count = values.len() as f64;
    let mean = first + values.iter().map(|value| value - first).sum::<f64>() / count;
    let sum = |power| values.iter().map(|value| (value - mean).powi(power)).sum();
    Some([count, mean, sum(2), sum(3), sum(4)])
}

/// The moments of two sets together, by the binomial theorem around their common mean.
fn merged(a: Moments, b: Moments) -> Moments {
    let count = a[0] + b[0];
    let mean = a[1] + (b[1] - a[1]) * b[0] / count;
    let [a, b] = [a, b].map(|[n, own_mean, m2, m3, m4]| {
        let d = own_mean - mean;
        [
            m2 + n * d.powi(2),
            m3 + 3.0 * d * m2 + n * d.powi(3),
            m4 + 4.0 * d * m3 + 6.0 * d.powi(2) * m2 + n * d.powi(4),
        ]
    });
    [count, mean, a[0] + b[0], a[1] + b[1], a[2] + b[2]]
}

fn as_columns(moments: Option<Moments>) -> Vec<ArrayRef> {
    let column = |place: usize| {
        Arc::new(Float64Array::from_iter_values(
            moments.map(|all| all[place]),
        )) as _
    };
    (0..5).map(column).collect()
}

fn rows_of(columns: &[ArrayRef]) -> impl Iterator<Item = Moments> {
    (0..columns[0].len()).map(|row| std::array::from_fn(|place| doubles(&columns[place])[row]))
}

#[derive(Debug)]
enum Shape {
    StandardError,
    Skewness,
    Kurtosis,
    PopulationKurtosis,
}

impl Shape {
    /// NULL with too few values or, where it divides by their spread, with none.
    fn of(&self, [n, _, m2, m3, m4]: Moments) -> Option<f64> {
        let excess = n * m4 / (m2 * m2) - 3.0;
        match self {
            Self::StandardError => Some(m2.sqrt() / n),
            _ if m2 == 0.0 => None,
            Self::Skewness => {
                (n > 2.0).then(|| n * (n - 1.0).sqrt() / (n - 2.0) * m3 / m2.powf(1.5))
            }
            Self::Kurtosis => {
                (n > 3.0).then(|| (n - 1.0) * ((n + 1.0) * excess + 6.0) / ((n - 2.0) * (n - 3.0)))
            }
            Self::PopulationKurtosis => Some(excess),
        }
    }
}

impl Method for Shape {
    fn types(&self, given: &[DataType]) -> Option<Types> {
        of_doubles(given)
    }

    fn start(&self, values: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        Ok(as_columns(moments_of(doubles(&without_nulls(&values[0])?))))
    }

    fn shrink(&self, kept: Vec<ArrayRef>, _: &Call) -> Result<Vec<ArrayRef>> {
        Ok(as_columns(rows_of(&kept).reduce(merged)))
    }

    fn finish(&self, kept: &[ArrayRef], _: &Call) -> Result<ArrayRef> {
        let result = rows_of(kept).next().and_then(|moments| self.of(moments));
        Ok(Arc::new(Float64Array::from(vec![result])))
    }
}
