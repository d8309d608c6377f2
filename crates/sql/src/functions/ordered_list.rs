//! `array_agg(x ORDER BY y)`, which always sorts its own values. DataFusion's version is reversed to
//! suit other calls, or told that its rows are sorted, and then gives lists in the wrong order.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::functions_aggregate::array_agg::ArrayAgg;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};

pub(crate) static ORDERED_LIST: LazyLock<Arc<AggregateUDF>> =
    LazyLock::new(|| Arc::new(OrderedList::default().into()));

/// Unlike the stock function, it declares no reverse.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
struct OrderedList(ArrayAgg);

impl AggregateUDFImpl for OrderedList {
    fn name(&self) -> &str {
        "array_agg_ordered"
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(args)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::SoftRequirement
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn supports_null_handling_clause(&self) -> bool {
        self.0.supports_null_handling_clause()
    }
}
