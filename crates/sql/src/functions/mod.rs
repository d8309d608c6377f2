//! Functions that the dialect adds, or puts in place of DataFusion's.

mod arithmetic;
mod average;
mod extreme;
mod floats;
mod fold;
mod framed;
mod intervals;
mod one_row;
mod sum;
mod total;
mod zoned;

use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

pub(crate) use arithmetic::checked_arithmetic;
pub(crate) use extreme::extreme;
pub use extreme::extremes;
pub use floats::CANONICAL;
pub(crate) use floats::{canonical, round_half_even};
pub(crate) use framed::Framed;
pub use framed::is_framed;
pub(crate) use intervals::interval_length;
pub(crate) use one_row::at_most_one_row;

pub(crate) fn scalars() -> impl Iterator<Item = Arc<ScalarUDF>> {
    floats::all()
        .into_iter()
        .chain(arithmetic::all())
        .chain(zoned::all())
        .chain([&*intervals::FUNCTION, &*one_row::FUNCTION].map(Arc::clone))
}

pub(crate) fn aggregates() -> [Arc<AggregateUDF>; 2] {
    [
        Arc::new(sum::Sum::default().into()),
        Arc::new(average::Average::default().into()),
    ]
}
