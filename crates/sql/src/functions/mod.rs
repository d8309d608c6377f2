//! Functions that the dialect adds, or puts in place of DataFusion's.

mod arithmetic;
mod average;
mod bare;
mod calendar;
mod clauses;
mod convert;
mod dates;
mod distance;
mod extreme;
mod field;
mod floats;
mod fold;
mod framed;
mod glob;
mod grades;
mod intervals;
mod json;
mod kernel;
mod lambda;
mod list_aggregates;
mod lists;
mod maps;
mod nested;
mod nested_text;
mod nulls;
mod numbered;
mod numbers;
mod one_row;
mod ordered_list;
mod patched;
mod patches;
mod percentile;
mod picks;
mod regression;
mod rowwise;
mod scaling;
mod shift;
mod sort_bytes;
mod sort_row;
mod spelling;
mod string_agg;
mod strings;
mod structs;
mod sum;
mod summary;
mod text;
mod times;
mod total;
mod types;
mod zones;

use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};

pub(crate) use arithmetic::checked_arithmetic;
pub(crate) use bare::without_metadata;
pub(crate) use clauses::{AS_OF, ROW_OF};
pub(crate) use convert::Conversion;
pub(crate) use dates::date_part;
pub use distance::as_vector;
pub(crate) use distance::function as distance;
pub(crate) use extreme::extreme;
pub use extreme::extremes;
pub(crate) use field::field;
pub use floats::CANONICAL;
pub(crate) use floats::{canonical, has_floats, round_half_even};
pub(crate) use framed::Framed;
pub use framed::is_framed;
pub(crate) use intervals::interval_length;
pub(crate) use json::{
    CAST_TO_JSON, EMBEDDED, JSON_TEXTS, Strictness, TRY_CAST_TO_JSON, extract_json, is_json_field,
    json_field, plan_json_operator, structure_type, unquoted_json,
};
pub use lambda::is_lambda;
pub(crate) use lambda::{
    Body, Traversal, Vocabulary, capture_name, lambda_function, parameter_name,
};
pub use lists::EQUALS_ANY;
pub(crate) use nested::{COMPARE_NESTED, compare_nested, has_own_order, item_of};
pub(crate) use numbered::NUMBERED;
pub(crate) use numbers::{negate, truncate_decimal};
pub(crate) use one_row::at_most_one_row;
pub(crate) use ordered_list::ORDERED_LIST;
pub(crate) use patches::patched;
pub(crate) use picks::TEXT_SLICE;
pub(crate) use rowwise::settle_type;
pub(crate) use scaling::{DIVIDE_INTERVAL, MULTIPLY_INTERVAL};
pub(crate) use sort_bytes::sortable;
pub(crate) use sort_row::sort_row;
pub(crate) use spelling::Spelling;
pub(crate) use summary::{PERCENTILE, constant_argument};
pub(crate) use types::type_name;
pub(crate) use zones::{AT_TIME_ZONE, is_utc, session_zone};

pub(crate) fn scalars() -> impl Iterator<Item = Arc<ScalarUDF>> {
    floats::all()
        .into_iter()
        .chain(arithmetic::all())
        .chain(convert::all())
        .chain(numbers::all())
        .chain(patches::all())
        .chain(dates::all())
        .chain(json::all())
        .chain(strings::all())
        .chain(pennon_distance::Metric::ALL.map(distance))
        .chain([
            zones::function(),
            lists::equals_any(),
            numbered::function(),
            types::function(),
            glob::function(),
            grades::function(),
            crate::counts::function(),
        ])
        .chain(
            [
                &*field::FUNCTION,
                &*intervals::FUNCTION,
                &*nested::FUNCTION,
                &*one_row::FUNCTION,
                &*sort_bytes::FUNCTION,
                &*sort_row::FUNCTION,
                &*DIVIDE_INTERVAL,
                &*MULTIPLY_INTERVAL,
            ]
            .map(Arc::clone),
        )
        .chain(clauses::all())
        .chain(list_aggregates::all())
        .chain(maps::all())
        .chain(picks::all())
        .chain(structs::all())
}

pub(crate) fn aggregates() -> Vec<Arc<AggregateUDF>> {
    let corrected = [
        Arc::new(sum::Sum::default().into()),
        Arc::new(average::Average::default().into()),
        Arc::new(string_agg::StringAgg::default().into()),
        regression::r_squared(),
        Arc::clone(&ORDERED_LIST),
    ];
    corrected.into_iter().chain(summary::all()).collect()
}

pub(crate) fn windows() -> impl Iterator<Item = Arc<WindowUDF>> {
    shift::all().into_iter()
}
