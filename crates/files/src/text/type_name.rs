//! The type names that `--type` takes.

use arrow::datatypes::{
    DataType, Decimal128Type, TimeUnit::Microsecond, validate_decimal_precision_and_scale,
};

const MAX_NAME_BYTES: usize = 256;

/// Parses a SQL or Arrow-style name. `T[]` is a list, and `T[n]` a vector.
pub(super) fn parse_type(name: &str) -> Option<DataType> {
    // The limit also bounds the recursion.
    (name.len() <= MAX_NAME_BYTES).then(|| parse(&name.to_ascii_lowercase().replace(' ', "")))?
}

fn parse(name: &str) -> Option<DataType> {
    use DataType::*;
    if let Some((item, size)) = name
        .strip_suffix(']')
        .and_then(|name| name.rsplit_once('['))
    {
        return Some(match size {
            "" => DataType::new_list(parse(item)?, true),
            _ => {
                let size = size.parse().ok().filter(|size| *size > 0)?;
                DataType::new_fixed_size_list(parse(item)?, size, true)
            }
        });
    }
    if let Some(("decimal" | "numeric", digits)) = name.split_once('(') {
        let digits = digits.strip_suffix(')')?;
        let (precision, scale) = digits.split_once(',').unwrap_or((digits, "0"));
        let precision = precision.parse().ok()?;
        let scale = scale.parse().ok()?;
        validate_decimal_precision_and_scale::<Decimal128Type>(precision, scale).ok()?;
        return Some(Decimal128(precision, scale));
    }
    Some(match name {
        "text" | "string" | "varchar" | "utf8" => Utf8,
        "boolean" | "bool" => Boolean,
        "tinyint" | "int8" => Int8,
        "smallint" | "int16" => Int16,
        "int" | "integer" | "int32" => Int32,
        "bigint" | "int64" => Int64,
        "uint8" | "utinyint" => UInt8,
        "uint16" | "usmallint" => UInt16,
        "uint32" | "uinteger" => UInt32,
        "uint64" | "ubigint" => UInt64,
        "hugeint" => Decimal128(38, 0),
        "float16" => Float16,
        "float" | "real" | "float32" => Float32,
        "double" | "doubleprecision" | "float64" => Float64,
        "date" | "date32" => Date32,
        "time" => Time64(Microsecond),
        "timestamp" | "datetime" => Timestamp(Microsecond, None),
        "timestamptz" | "timestampwithtimezone" => Timestamp(Microsecond, Some("UTC".into())),
        "binary" | "blob" | "bytea" => Binary,
        _ => return None,
    })
}
