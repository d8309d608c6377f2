//! Which of DataFusion's scalar functions are corrected, and how. `tests/sql/stock_functions.rs`
//! shows why.

use std::sync::{Arc, LazyLock};

use arrow::array::AsArray;
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, exec_err};
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF};

use super::convert::Conversion;
use super::patched::{Patch, Patched, on_array};
use super::{calendar, lists, maps, nested, numbers, text, times};

fn patch_of(name: &str) -> Option<Patch> {
    Some(match name {
        // Their simplifications are identities of real numbers, which NULL, NaN and rounding don't
        // obey.
        "power" | "log" => Patch::NONE.unsimplified(),
        "round" | "trunc" => Patch::kernel(numbers::to_places),
        "asinh" | "acosh" => Patch::kernel(numbers::inverse_hyperbolic),
        "arrow_cast" => Patch::kernel(arrow_cast).simplified_if(keeps_digits),
        "arrow_try_cast" => Patch::kernel(arrow_cast).unsimplified(),
        "greatest" | "least" => Patch::kernel(nested::extreme_argument),

        // Its simplification drops NULL constants, which may leave too few arguments.
        "concat_ws" => Patch::NONE.unsimplified(),
        "replace" => Patch::kernel(text::replace),
        "regexp_replace" => Patch::kernel(text::regexp_replace),
        "regexp_like" => Patch::kernel(text::search).simplified_if(text::has_known_flags),
        "regexp_match" | "regexp_count" | "regexp_instr" => Patch::kernel(text::search),

        "date_bin" => Patch::kernel(calendar::date_bin),
        "to_date" | "to_time" | "to_unixtime" => Patch::kernel(times::parse),
        _ if name.starts_with("to_timestamp") => Patch::kernel(times::to_timestamp),

        "array_has" => Patch::NONE
            .simplified_if(lists::has_plain_items)
            .with_items(&[1]),
        "array_append" => Patch::kernel(lists::extend).with_items(&[1]),
        "array_prepend" => Patch::kernel(lists::extend).with_items(&[0]),
        "array_position" | "array_positions" => Patch::kernel(lists::position).with_items(&[1]),
        "array_replace" | "array_replace_n" | "array_replace_all" => {
            Patch::NONE.with_items(&[1, 2])
        }
        "repeat" | "array_repeat" | "array_resize" => Patch::kernel(limit_count),
        "array_concat" => Patch {
            takes_lists: true,
            ..Patch::NONE
        },
        "array_has_any" | "array_has_all" => Patch::kernel(lists::has_items),
        "array_distinct" | "array_intersect" => Patch::kernel(lists::as_set),
        "array_any_value" => Patch::kernel(lists::any_value),
        "array_element" => Patch::kernel(lists::subscript),
        "array_slice" => Patch::kernel(lists::slice),
        "array_remove" | "array_remove_n" | "array_remove_all" => Patch {
            adds_nulls: true,
            ..Patch::NONE.with_items(&[1])
        },
        "map" => Patch::kernel(maps::map),
        "map_extract" => Patch::kernel(maps::map_extract),
        _ => return None,
    })
}

pub(super) fn all() -> impl Iterator<Item = Arc<ScalarUDF>> {
    static ALL: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
        SessionStateDefaults::default_scalar_functions()
            .iter()
            .filter_map(|f| patched(f))
            .collect()
    });
    ALL.iter().cloned()
}

/// The corrected version of a stock function, if there is one. Syntax such as `extract` calls stock
/// functions directly, bypassing the registry.
pub(crate) fn patched(function: &ScalarUDF) -> Option<Arc<ScalarUDF>> {
    let is_stock = function.inner().downcast_ref::<Patched>().is_none();
    patch_of(function.name())
        .filter(|_| is_stock)
        .map(|patch| patch.apply(function))
}

/// Whether `arrow_cast` may be simplified to a plain cast, which DataFusion would drop from a
/// comparison even if it cuts digits off.
fn keeps_digits(args: &[Expr], context: &SimplifyContext) -> bool {
    let has_fraction =
        |from: DataType| from.is_decimal() || matches!(from, DataType::Timestamp(..));
    !context.get_data_type(&args[0]).is_ok_and(has_fraction)
}

fn arrow_cast(stock: &ScalarUDF, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let conversion = Conversion {
        zone: "UTC",
        is_try: stock.name() == "arrow_try_cast",
    };
    on_array(&args.args[0], |values| {
        conversion.cast(Arc::clone(values), args.return_type())
    })
}

/// The stock kernels panic when the size of their result overflows, and take a negative size for
/// their own bug.
fn limit_count(stock: &ScalarUDF, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let counts = cast(&args.args[1].to_array(1)?, &DataType::Float64)?;
    let counts = counts.as_primitive::<Float64Type>();
    if max(counts).is_some_and(|count| count > i32::MAX.into()) {
        return exec_err!("{} takes a count of at most {}", stock.name(), i32::MAX);
    }
    if stock.name() == "array_resize" && min(counts).is_some_and(|count| count < 0.0) {
        return exec_err!("array_resize takes no negative size");
    }
    stock.invoke_with_args(args)
}
