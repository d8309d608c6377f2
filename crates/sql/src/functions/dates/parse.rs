//! `strptime` and `try_strptime`.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;

use super::fields::parse;
use super::format::{Item, items};
use super::moment::{ticks_of, zone_named, zone_of};
use crate::functions::rowwise::Takes::{Text, Texts};
use crate::functions::rowwise::{
    Call, Fallible, Function, Memo, Planned, Value, by_batch, texts_of,
};

pub(super) fn functions() -> [Function; 2] {
    ["strptime", "try_strptime"].map(|name| {
        by_batch(
            name,
            &[&[Text, Text], &[Text, Texts]],
            super::TIMESTAMP,
            strptime,
        )
        .decided_by(1, type_of_formats)
    })
}

fn has_zone(format: &[Item]) -> bool {
    format
        .iter()
        .any(|item| matches!(item, Item::Name('z' | 'Z')))
}

/// A format with a zone gives an instant, and one with `%n` nanoseconds.
fn type_of_formats(planned: Planned) -> Fallible<DataType> {
    let formats = if planned.types[1].is_list() {
        let formats = planned.literal.and_then(texts_of);
        formats.ok_or("a list of formats must be a constant, with no NULL")?
    } else {
        Vec::from_iter(planned.literal.and_then(|format| format.try_as_str()?))
    };
    let items = formats
        .into_iter()
        .map(items)
        .collect::<Fallible<Vec<_>>>()?
        .concat();
    let unit = if items.contains(&Item::Number('n', true)) {
        TimeUnit::Nanosecond
    } else {
        TimeUnit::Microsecond
    };
    Ok(DataType::Timestamp(
        unit,
        has_zone(&items).then(|| Arc::clone(planned.zone)),
    ))
}

fn strptime(call: &Call) -> Result<ArrayRef> {
    let session = zone_of(call.gives).map(zone_named).transpose();
    let session = session.map_err(|cause| call.error(cause))?;
    let compile = |format: &str| match items(format)? {
        items if has_zone(&items) && session.is_none() => {
            Err("a format with a zone must be a constant".to_owned())
        }
        items => Ok(items),
    };
    let mut formats = Memo::new();
    call.map(|row| {
        // A list is a constant, and reads as an empty text.
        let formats: &Vec<_> = formats.get(row.text(1), |format| match row.texts(1) {
            Some(formats) => formats.into_iter().flatten().map(compile).collect(),
            None => Ok(vec![compile(format)?]),
        })?;
        let text = row.text(0);
        let mut cause = String::new();
        for format in formats {
            match parse(text, format, session).and_then(|found| ticks_of(found, call.gives)) {
                Ok(ticks) => return Ok(ticks.into()),
                Err(found) => cause = found,
            }
        }
        match call.name {
            "try_strptime" => Ok(Value::Null),
            _ => Err(format!("'{text:.100}' does not fit the format: {cause}")),
        }
    })
}
