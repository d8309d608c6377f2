//! `typeof`, which gives types DuckDB's names.

use std::sync::Arc;

use arrow::array::StringArray;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::logical_expr::ScalarUDF;

use super::kernel::{Types, kernel};

pub(super) fn function() -> Arc<ScalarUDF> {
    kernel(
        "typeof",
        |given| Types::of(given, DataType::Utf8).filter(|_| given.len() == 1),
        |values| {
            Ok(Arc::new(StringArray::new_repeated(
                type_name(values[0].data_type()),
                values[0].len(),
            )))
        },
    )
}

pub(crate) fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    let name = match data_type {
        Null => "\"NULL\"",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INTEGER",
        Int64 => "BIGINT",
        UInt8 => "UTINYINT",
        UInt16 => "USMALLINT",
        UInt32 => "UINTEGER",
        UInt64 => "UBIGINT",
        Float16 | Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Utf8 | LargeUtf8 | Utf8View => "VARCHAR",
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BLOB",
        Date32 | Date64 => "DATE",
        Time32(_) | Time64(_) => "TIME",
        Timestamp(_, Some(_)) => "TIMESTAMP WITH TIME ZONE",
        Timestamp(TimeUnit::Second, None) => "TIMESTAMP_S",
        Timestamp(TimeUnit::Millisecond, None) => "TIMESTAMP_MS",
        Timestamp(_, None) => "TIMESTAMP",
        Interval(_) | Duration(_) => "INTERVAL",
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => {
            return format!("DECIMAL({digits},{scale})");
        }
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => {
            return format!("{}[]", type_name(item.data_type()));
        }
        FixedSizeList(item, size) => return format!("{}[{size}]", type_name(item.data_type())),
        Struct(fields) => {
            let fields = fields
                .iter()
                .map(|field| format!("{} {}", field.name(), type_name(field.data_type())));
            return format!("STRUCT({})", fields.collect::<Vec<_>>().join(", "));
        }
        Map(entries, _) if let Struct(pair) = entries.data_type() => {
            let types: Vec<_> = pair
                .iter()
                .map(|field| type_name(field.data_type()))
                .collect();
            return format!("MAP({})", types.join(", "));
        }
        Dictionary(_, values) => return type_name(values),
        other => return other.to_string(),
    };
    name.to_owned()
}
