//! `list_sum` and its kin: an aggregate over the items of each list.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, LargeListArray, new_null_array};
use arrow::compute::{interleave, take};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::{
    AggregateUDF, ColumnarValue, EmitTo, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::col;

use super::kernel::{coerced, misfit, plain};
use super::lists::as_large_list;
use super::nested::item_of;
use super::patched::on_array;

const AGGREGATES: [&str; 22] = [
    "avg",
    "bit_and",
    "bit_or",
    "bit_xor",
    "bool_and",
    "bool_or",
    "count",
    "entropy",
    "histogram",
    "kurtosis",
    "kurtosis_pop",
    "mad",
    "median",
    "mode",
    "product",
    "sem",
    "skewness",
    "stddev_pop",
    "stddev_samp",
    "sum",
    "var_pop",
    "var_samp",
];

pub(super) fn all() -> Vec<Arc<ScalarUDF>> {
    let known = [
        super::aggregates(),
        SessionStateDefaults::default_aggregate_functions(),
    ]
    .concat();
    let function = |name: &str| {
        let is_it = |known: &&Arc<AggregateUDF>| {
            known.name() == name || known.aliases().iter().any(|alias| alias == name)
        };
        let function = ListAggregate {
            name: format!("list_{name}"),
            aggregate: Arc::clone(known.iter().find(is_it)?),
            signature: Signature::user_defined(Volatility::Immutable),
        };
        Some(Arc::new(function.into()))
    };
    AGGREGATES.into_iter().filter_map(function).collect()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ListAggregate {
    name: String,
    aggregate: Arc<AggregateUDF>,
    signature: Signature,
}

impl ListAggregate {
    /// The type in which the aggregate takes the items.
    fn item_type(&self, given: &[DataType]) -> Result<DataType> {
        let item = match given {
            [DataType::Null] => Some(DataType::Null),
            [list] => item_of(list).map(|item| plain(item.data_type())),
            _ => None,
        };
        let item = item.map(|item| match item {
            DataType::Null if self.name.starts_with("list_bool") => DataType::Boolean,
            DataType::Boolean if self.name == "list_sum" => DataType::Int64,
            DataType::Null => DataType::Int64,
            other => other,
        });
        match item.and_then(|item| coerced(&[item], self.aggregate.as_ref()).ok()?.pop()) {
            Some(item) => Ok(item),
            None => plan_err!("{}", misfit(&self.name, given)),
        }
    }
}

impl ScalarUDFImpl for ListAggregate {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(vec![DataType::new_list(self.item_type(given)?, true)])
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        self.aggregate.return_type(&[self.item_type(given)?])
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_array(&args.args[0], |lists| {
            let lists = as_large_list(lists)?;
            let schema = Arc::new(Schema::new(vec![Field::new(
                "item",
                lists.value_type(),
                true,
            )]));
            let aggregate =
                AggregateExprBuilder::new(Arc::clone(&self.aggregate), vec![col("item", &schema)?]);
            let aggregate = aggregate.schema(schema).alias(&self.name).build()?;
            aggregate_each(&aggregate, &lists)
        })
    }
}

/// Each list that has items is a group. An accumulator of groups may take for granted that each has
/// a row.
fn aggregate_each(aggregate: &AggregateFunctionExpr, lists: &LargeListArray) -> Result<ArrayRef> {
    let mut of_groups = match aggregate.groups_accumulator_supported() {
        true => aggregate.create_groups_accumulator()?,
        false => {
            let aggregate = aggregate.clone();
            Box::new(GroupsAccumulatorAdapter::new(move || {
                aggregate.create_accumulator()
            }))
        }
    };
    let mut items = Vec::new();
    let mut groups = Vec::new();
    // For each list, its result among those of a NULL list, of an empty one, and of the groups.
    let mut results = Vec::with_capacity(lists.len());
    let mut count = 0;
    for (row, ends) in lists.offsets().windows(2).enumerate() {
        if lists.is_null(row) || ends[0] == ends[1] {
            results.push((usize::from(lists.is_valid(row)), 0));
            continue;
        }
        items.extend(ends[0]..ends[1]);
        groups.resize(items.len(), count);
        results.push((2, count));
        count += 1;
    }
    let of_none = aggregate.create_accumulator()?.evaluate()?.to_array()?;
    let mut sources = vec![new_null_array(of_none.data_type(), 1), of_none];
    if count > 0 {
        let items = take(lists.values(), &Int64Array::from(items), None)?;
        of_groups.update_batch(&[items], &groups, None, count)?;
        sources.push(of_groups.evaluate(EmitTo::All)?);
    }
    Ok(interleave(
        &sources.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
        &results,
    )?)
}
