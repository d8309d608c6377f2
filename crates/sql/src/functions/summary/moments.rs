//! `product`, and the statistics that come from central moments.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::Result;

use super::grouped::Grouped;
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

/// A function from the number of a row to its doubles.
fn rows_of<const WIDTH: usize>(kept: &Grouped) -> impl Fn(usize) -> [f64; WIDTH] + Copy {
    let columns: [_; WIDTH] = std::array::from_fn(|place| doubles(&kept.columns[place]));
    move |row| columns.map(|column| column[row])
}

/// One row for each group that has any.
fn folded<const WIDTH: usize>(
    all: &Grouped,
    merge: fn([f64; WIDTH], [f64; WIDTH]) -> [f64; WIDTH],
) -> Grouped {
    let row = rows_of(all);
    let totals: Vec<_> = all
        .ranges()
        .filter_map(|rows| rows.map(row).reduce(merge))
        .collect();
    let column = |place: usize| {
        Arc::new(Float64Array::from_iter_values(
            totals.iter().map(|total| total[place]),
        )) as _
    };
    Grouped {
        columns: (0..WIDTH).map(column).collect(),
        lengths: all.lengths.iter().map(|length| *length.min(&1)).collect(),
    }
}

fn results<const WIDTH: usize>(
    kept: &Grouped,
    result: impl Fn([f64; WIDTH]) -> Option<f64>,
) -> ArrayRef {
    let row = rows_of(kept);
    let results = kept.ranges().map(|mut rows| result(row(rows.next()?)));
    Arc::new(results.collect::<Float64Array>())
}

#[derive(Debug)]
struct Product;

impl Method for Product {
    fn types(&self, given: &[DataType]) -> Option<Types> {
        of_doubles(given)
    }

    fn start(&self, values: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        Ok(values.to_vec())
    }

    fn shrink(&self, all: Grouped, _: &Call) -> Result<Grouped> {
        Ok(folded(&all, |[a], [b]| [a * b]))
    }

    fn finish(&self, kept: &Grouped, _: &Call) -> Result<ArrayRef> {
        Ok(results(kept, |[product]| Some(product)))
    }
}

/// The count and the mean of some values, and the sums of their deviations to the powers 2 to 4.
type Moments = [f64; 5];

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
        let all = |number| Arc::new(Float64Array::from_value(number, values[0].len())) as ArrayRef;
        let zeros = all(0.0);
        Ok(vec![
            all(1.0),
            values[0].clone(),
            zeros.clone(),
            zeros.clone(),
            zeros,
        ])
    }

    fn shrink(&self, all: Grouped, _: &Call) -> Result<Grouped> {
        Ok(folded(&all, merged))
    }

    fn finish(&self, kept: &Grouped, _: &Call) -> Result<ArrayRef> {
        Ok(results(kept, |moments| self.of(moments)))
    }
}
