//! Distances between vectors, which take their items as they are stored.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, LargeListArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type};
use datafusion::common::{Result, ScalarValue, exec_err, internal_datafusion_err};
use datafusion::functions_nested::cosine_distance::cosine_distance_udf;
use datafusion::functions_nested::distance::array_distance_udf;
use datafusion::functions_nested::inner_product::inner_product_udf;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};
use pennon_distance::{Float, Metric, Query};

use super::lists::as_large_list;
use super::nested::item_of;

pub(crate) fn function(metric: Metric) -> Arc<ScalarUDF> {
    let stock = match metric {
        Metric::L2 => array_distance_udf(),
        Metric::Cosine => cosine_distance_udf(),
        Metric::Dot => inner_product_udf(),
    };
    Arc::new(Distance { metric, stock }.into())
}

/// The items of a constant vector. `None` if it is anything else, or has a NULL.
pub fn as_vector(value: &ScalarValue) -> Option<Vec<f64>> {
    Float::of(item_of(&value.data_type())?.data_type())?;
    let vectors = as_doubles(&value.to_array().ok()?).ok()?;
    let items = vectors.iter().next()??;
    (items.null_count() == 0).then(|| items.as_primitive::<Float64Type>().values().to_vec())
}

fn as_doubles(vectors: &ArrayRef) -> Result<LargeListArray> {
    let item = Arc::new(Field::new_list_field(DataType::Float64, true));
    Ok(cast(vectors, &DataType::LargeList(item))?.as_list().clone())
}

fn is_list_of_lists(data_type: &DataType) -> bool {
    item_of(data_type).is_some_and(|item| item.data_type().is_nested())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Distance {
    metric: Metric,
    stock: Arc<ScalarUDF>,
}

impl ScalarUDFImpl for Distance {
    fn name(&self) -> &str {
        self.metric.function()
    }

    fn aliases(&self) -> &[String] {
        self.stock.aliases()
    }

    fn signature(&self) -> &Signature {
        self.stock.signature()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.stock.documentation()
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    /// The stock function would copy every vector into a list of doubles.
    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let coerced = self.stock.coerce_types(types)?;
        if types.iter().any(is_list_of_lists) {
            return Ok(coerced);
        }
        let choose = |(given, coerced): (&DataType, DataType)| match item_of(given) {
            Some(item) if item.data_type().is_floating() => given.clone(),
            Some(_) => coerced,
            None => DataType::new_list(DataType::Float64, true),
        };
        Ok(types.iter().zip(coerced).map(choose).collect())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_flat = |arg: &ColumnarValue| !is_list_of_lists(&arg.data_type());
        // Each metric is symmetric, to the last bit.
        let (vectors, queries) = match &args.args[..] {
            both if !both.iter().all(is_flat) => return self.stock.invoke_with_args(args),
            [query @ ColumnarValue::Scalar(_), vectors] | [vectors, query] => (vectors, query),
            _ => return self.stock.invoke_with_args(args),
        };
        let distances = self.measure(&vectors.to_array(1)?, &queries.to_array(1)?)?;
        Ok(match vectors {
            ColumnarValue::Scalar(_) => ScalarValue::try_from_array(&distances, 0)?.into(),
            ColumnarValue::Array(_) => ColumnarValue::Array(Arc::new(distances)),
        })
    }
}

/// The range of a list's items. `None` if it is NULL or has a NULL.
fn whole_items(lists: &LargeListArray, row: usize) -> Option<std::ops::Range<usize>> {
    let start = lists.value_offsets()[row] as usize;
    let len = lists.value_length(row) as usize;
    let nulls = lists.values().nulls();
    let has_nulls = nulls.is_some_and(|nulls| nulls.slice(start, len).null_count() > 0);
    (lists.is_valid(row) && !has_nulls).then_some(start..start + len)
}

impl Distance {
    /// `queries` has one row, or one for each of the vectors.
    fn measure(&self, vectors: &ArrayRef, queries: &ArrayRef) -> Result<Float64Array> {
        let vectors = as_large_list(vectors)?;
        let items = vectors.values().to_data();
        let float = Float::of(items.data_type()).ok_or_else(|| {
            internal_datafusion_err!("a vector has items of {}", items.data_type())
        })?;
        let width = float.width();
        let bytes = &items.buffers()[0][items.offset() * width..];

        let queries = as_doubles(queries)?;
        let query_items = queries.values().as_primitive::<Float64Type>().values();
        let query_at = |row| {
            Some(Query::new(
                self.metric,
                &query_items[whole_items(&queries, row)?],
            ))
        };
        let constant = (queries.len() == 1).then(|| query_at(0));

        let distance = |row| {
            let query = constant.clone().unwrap_or_else(|| query_at(row));
            let Some((range, query)) = whole_items(&vectors, row).zip(query) else {
                return Ok(None);
            };
            if range.len() != query.items().len() {
                return exec_err!(
                    "{} needs vectors of the same length, but got {} and {}",
                    self.name(),
                    range.len(),
                    query.items().len()
                );
            }
            Ok(query.distance(float, &bytes[range.start * width..range.end * width]))
        };
        (0..vectors.len()).map(distance).collect()
    }
}
