//! Numbers the distinct keys of groups.

mod coded;
mod integers;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Int32Type, Int64Type, Schema};
use datafusion::common::Result;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use self::coded::Coded;
use self::integers::Integers;

/// A table for keys of some types. It starts with room for some `groups`, if it can.
pub(super) fn table_for(keys: &[&DataType], groups: usize) -> Result<Box<dyn GroupValues>> {
    match keys {
        [DataType::Int64] => Ok(Integers::<Int64Type>::boxed(groups)),
        [DataType::Int32] => Ok(Integers::<Int32Type>::boxed(groups)),
        _ if keys.contains(&&coded_text()) => Coded::boxed(keys, groups),
        _ => {
            let fields: Vec<_> = keys
                .iter()
                .map(|&key| Field::new("", key.clone(), true))
                .collect();
            new_group_values(Arc::new(Schema::new(fields)), &GroupOrdering::None)
        }
    }
}

pub(super) fn types_of(keys: &[arrow::array::ArrayRef]) -> Vec<&DataType> {
    keys.iter().map(|key| key.data_type()).collect()
}

/// Text that is grouped by its codes.
pub(crate) fn coded_text() -> DataType {
    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
}
