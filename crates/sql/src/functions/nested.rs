//! The order of lists and structs: a NULL inside one sorts above every value, where Arrow puts it
//! below. Intervals use the same `min` and `max` code, since Arrow misorders them too.

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, DynComparator, Int8Array, make_comparator,
};
use arrow::buffer::NullBuffer;
use arrow::compute::SortOptions;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, FieldRef, IntervalMonthDayNanoType};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    Accumulator, ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::intervals::{INTERVAL, length};
use super::patched::on_arrays;

pub(crate) const COMPARE_NESTED: &str = "compare_nested";

pub(super) static FUNCTION: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Arc::new(Compare(Signature::any(2, Volatility::Immutable)).into()));

/// -1, 0 or 1 as a TINYINT, for two values of one type.
pub(crate) fn compare_nested(left: Expr, right: Expr) -> Expr {
    FUNCTION.call(vec![left, right])
}

pub(crate) fn item_of(data_type: &DataType) -> Option<&FieldRef> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Some(item)
        }
        _ => None,
    }
}

/// Whether DataFusion's `min` and `max` order this type differently from SQL.
pub(crate) fn has_own_order(data_type: &DataType) -> bool {
    data_type.is_nested() || *data_type == INTERVAL
}

pub(super) fn comparator(left: &dyn Array, right: &dyn Array) -> Result<DynComparator> {
    if let (Some(left), Some(right)) = (
        left.as_primitive_opt::<IntervalMonthDayNanoType>(),
        right.as_primitive_opt::<IntervalMonthDayNanoType>(),
    ) {
        let left = left.values().clone();
        let right = right.values().clone();
        let key = |interval| (length(interval), interval);
        return Ok(Box::new(move |a, b| key(left[a]).cmp(&key(right[b]))));
    }
    Ok(make_comparator(
        left,
        right,
        SortOptions {
            descending: false,
            nulls_first: false,
        },
    )?)
}

/// The row of the greatest or least value that is not NULL.
fn extreme_row(
    values: &dyn Array,
    rows: impl Iterator<Item = usize>,
    compare: &DynComparator,
    wanted: Ordering,
) -> Option<usize> {
    rows.filter(|row| values.is_valid(*row))
        .reduce(|best, row| {
            if compare(row, best) == wanted {
                row
            } else {
                best
            }
        })
}

/// `greatest` and `least`.
pub(super) fn extreme_argument(
    stock: &ScalarUDF,
    args: ScalarFunctionArgs,
) -> Result<ColumnarValue> {
    if !has_own_order(args.return_type()) {
        return stock.invoke_with_args(args);
    }
    let wanted = if stock.name() == "greatest" {
        Ordering::Greater
    } else {
        Ordering::Less
    };
    on_arrays(&args.args, |arrays| {
        arrays[1..]
            .iter()
            .try_fold(Arc::clone(&arrays[0]), |best, next| {
                let compare = comparator(next, &best)?;
                let wins =
                    |row| next.is_valid(row) && (best.is_null(row) || compare(row, row) == wanted);
                let wins: BooleanArray = (0..best.len()).map(|row| Some(wins(row))).collect();
                Ok(zip(&wins, next, &best)?)
            })
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Compare(Signature);

impl ScalarUDFImpl for Compare {
    fn name(&self) -> &str {
        COMPARE_NESTED
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int8)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&args.args, |arrays| {
            let compare = comparator(&arrays[0], &arrays[1])?;
            let signs = (0..arrays[0].len()).map(|row| compare(row, row) as i8);
            let nulls = NullBuffer::union(arrays[0].nulls(), arrays[1].nulls());
            Ok(Arc::new(Int8Array::new(signs.collect(), nulls)))
        })
    }
}

/// The accumulator for `min` or `max` of a nested type or an interval.
#[derive(Debug)]
pub(super) struct NestedExtreme {
    pub best: ScalarValue,
    pub wanted: Ordering,
}

impl Accumulator for NestedExtreme {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let values = &columns[0];
        let Some(row) = extreme_row(
            values,
            0..values.len(),
            &comparator(values, values)?,
            self.wanted,
        ) else {
            return Ok(());
        };
        if self.best.is_null() || comparator(values, &self.best.to_array()?)?(row, 0) == self.wanted
        {
            self.best = ScalarValue::try_from_array(values, row)?.compacted();
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.best.clone()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.best.clone())
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.best.size()
    }
}
