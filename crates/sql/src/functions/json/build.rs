//! The functions that turn SQL values into JSON.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type};
use datafusion::common::{DataFusionError, Result};

use super::document::Parser;
use super::{CAST_TO_JSON, EMBEDDED, TRY_CAST_TO_JSON, is_json_field, write};
use crate::functions::rowwise::Takes::{Any, More};
use crate::functions::rowwise::{
    Call, Fallible, Function, Planned, Row, Value, by_batch, check_size, display,
};

/// The most digits of a decimal that is written as a double.
const DOUBLE_DIGITS: u8 = 15;

/// The JSON of each row, or `None` for a NULL.
type Encoded = Vec<Option<String>>;

pub(super) fn functions() -> [Function; 5] {
    use DataType::Utf8;
    [
        by_batch(
            "to_json json_quote array_to_json row_to_json",
            &[&[Any]],
            Utf8,
            to_json,
        ),
        by_batch(CAST_TO_JSON, &[&[Any]], Utf8, cast_to_json),
        by_batch(TRY_CAST_TO_JSON, &[&[Any]], Utf8, cast_to_json),
        by_batch("json_array", &[&[Any, More]], Utf8, json_array).strict_in(0),
        by_batch("json_object", &[&[Any, More]], Utf8, json_object)
            .typed_by(check_members)
            .strict_in(0),
    ]
}

fn check_members(planned: Planned) -> Fallible<DataType> {
    let is_member = |pair: &[&DataType]| matches!(pair, [key, _] if key.is_string());
    if !planned.types.chunks(2).all(is_member) {
        return Err("the arguments must be pairs of a text and a value".into());
    }
    Ok(planned.usual)
}

fn encode_arguments(call: &Call) -> Result<Vec<Encoded>> {
    call.arguments
        .iter()
        .map(|argument| encode(&argument.array, false))
        .collect()
}

fn at<'a>(encoded: &'a [Encoded], row: Row, place: usize) -> &'a str {
    or_null(&encoded[place][row.position(place)])
}

fn or_null(json: &Option<String>) -> &str {
    json.as_deref().unwrap_or("null")
}

fn to_json(call: &Call) -> Result<ArrayRef> {
    let encoded = encode(&call.arguments[0].array, false)?;
    call.map(|row| Ok(encoded[row.position(0)].as_deref().into()))
}

/// Text is checked, and stays as it is written.
fn cast_to_json(call: &Call) -> Result<ArrayRef> {
    if !call.type_of(0).is_string() {
        return to_json(call);
    }
    let mut parser = Parser::default();
    call.map(|row| match parser.parse(row.text(0)) {
        Ok(_) => Ok(row.value(0)),
        Err(_) if call.name == TRY_CAST_TO_JSON => Ok(Value::Null),
        Err(cause) => Err(cause),
    })
}

fn json_array(call: &Call) -> Result<ArrayRef> {
    let encoded = encode_arguments(call)?;
    call.map(|row| Ok(write::array((0..row.count()).map(|place| at(&encoded, row, place))).into()))
}

fn json_object(call: &Call) -> Result<ArrayRef> {
    let encoded = encode_arguments(call)?;
    call.map(|row| {
        let keys = (0..row.count()).step_by(2);
        if keys.clone().any(|key| row.optional_text(key).is_none()) {
            return Err("a key is NULL".into());
        }
        Ok(write::object(keys.map(|key| (row.text(key), at(&encoded, row, key + 1)))).into())
    })
}

/// If `is_json`, the texts among the values are JSON already.
pub(super) fn encode(values: &ArrayRef, is_json: bool) -> Result<Encoded> {
    use DataType::*;
    Ok(match values.data_type() {
        Dictionary(_, plain) => encode(&cast(values, plain)?, is_json)?,
        text if text.is_string() && is_json => {
            let texts = cast(values, &Utf8View)?;
            let mut parser = Parser::default();
            let compact = (texts.as_string_view().iter()).map(|text| {
                text.map(|text| parser.parse(text).map(write::compact))
                    .transpose()
            });
            compact
                .collect::<Fallible<_>>()
                .map_err(DataFusionError::Execution)?
        }
        Decimal128(..=DOUBLE_DIGITS, _) | Float16 | Float32 | Float64 => {
            let doubles = cast(values, &Float64)?;
            doubles
                .as_primitive::<Float64Type>()
                .iter()
                .map(|number| number.map(write::double))
                .collect()
        }
        plain if plain.is_numeric() || *plain == Boolean => display(values)?,
        List(item)
        | LargeList(item)
        | FixedSizeList(item, _)
        | ListView(item)
        | LargeListView(item) => {
            let lists = cast(values, &List(Arc::clone(item)))?;
            let lists = lists.as_list::<i32>();
            let (items, ends) = used(lists.values(), lists.value_offsets());
            let items = encode(&items, is_json || is_json_field(item))?;
            rows(lists, &|row| {
                write::array(items[ends[row]..ends[row + 1]].iter().map(or_null))
            })?
        }
        Map(..) => {
            let maps = values.as_map();
            let (keys, ends) = used(maps.keys(), maps.value_offsets());
            let keys = display(&keys)?;
            let items = encode(&used(maps.values(), maps.value_offsets()).0, is_json)?;
            let member = |entry: usize| (or_null(&keys[entry]), or_null(&items[entry]));
            rows(maps, &|row| {
                write::object((ends[row]..ends[row + 1]).map(member))
            })?
        }
        Struct(fields) => {
            let structs = values.as_struct();
            if fields.len() == 1 && fields[0].name() == EMBEDDED {
                return encode(structs.column(0), true);
            }
            let encode = |(field, column): (&Arc<Field>, _)| encode(column, is_json_field(field));
            let columns = fields
                .iter()
                .zip(structs.columns())
                .map(encode)
                .collect::<Result<Vec<_>>>()?;
            rows(structs, &|row| {
                let members = fields.iter().zip(&columns);
                write::object(
                    members.map(|(field, column)| (field.name().as_str(), or_null(&column[row]))),
                )
            })?
        }
        _ => (display(values)?.iter())
            .map(|text| text.as_deref().map(write::string))
            .collect(),
    })
}

/// The items that some lists have, and the offsets among those.
fn used(items: &ArrayRef, offsets: &[i32]) -> (ArrayRef, Vec<usize>) {
    let first = offsets[0];
    let ends: Vec<_> = offsets
        .iter()
        .map(|offset| (offset - first) as usize)
        .collect();
    (items.slice(first as usize, ends[ends.len() - 1]), ends)
}

/// Keys are repeated in each row, so the text can be far larger than the values.
fn rows(values: &dyn Array, write: &dyn Fn(usize) -> String) -> Result<Encoded> {
    let mut bytes = 0;
    let texts = (0..values.len()).map(|row| {
        let text = values.is_valid(row).then(|| write(row));
        bytes += text.as_ref().map_or(0, String::len);
        check_size(bytes)
            .map(|()| text)
            .map_err(DataFusionError::Execution)
    });
    texts.collect()
}
