//! The kinds of argument that a function takes, and the types that they are cast to.

use std::sync::Arc;

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use datafusion::common::{Result, plan_err};

use super::list_of;
use crate::functions::item_of;

/// The lists of arguments that a function takes. The first that fits is used.
pub(in crate::functions) type Forms = &'static [&'static [Takes]];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::functions) enum Takes {
    Text,
    /// A list of texts.
    Texts,
    /// A blob, or the bytes of a text.
    Bytes,
    Boolean,
    Integer,
    /// An integer that may be too large for a BIGINT.
    Bits,
    Number,
    Date,
    /// A date or a timestamp.
    Moment,
    /// A timestamp with a zone.
    Instant,
    /// A time of day.
    Time,
    Interval,
    Any,
    /// Any number of further arguments, of the kind before this.
    More,
}

impl Takes {
    fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Texts => "list of texts",
            Self::Bytes => "text or blob",
            Self::Boolean => "boolean",
            Self::Integer | Self::Bits => "integer",
            Self::Number => "number",
            Self::Date => "date",
            Self::Moment | Self::Instant => "timestamp",
            Self::Time => "time",
            Self::Interval => "interval",
            Self::Any => "value",
            Self::More => "...",
        }
    }

    fn coerce(self, given: &DataType, zone: &Arc<str>) -> Option<DataType> {
        use DataType::*;
        let plain = match given {
            Dictionary(_, values) => values,
            other => other,
        };
        let is_null = plain.is_null();
        let is_spelled = is_null || plain.is_string();
        let is_whole = is_null || plain.is_integer() || matches!(plain, Decimal128(_, 0));
        let has_texts = |list| {
            item_of(list).is_some_and(|item| Self::Text.coerce(item.data_type(), zone).is_some())
        };
        Some(match (self, plain) {
            (Self::Text | Self::Bytes, Null) => Utf8,
            (Self::Text | Self::Bytes, _) if plain.is_string() => given.clone(),
            (Self::Bytes, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)) => plain.clone(),
            (Self::Texts, list) if has_texts(list) => list_of(Utf8),
            (Self::Boolean, _) if is_spelled || *plain == Boolean => Boolean,
            (Self::Bits, UInt64) => UInt64,
            (Self::Integer | Self::Bits, _) if is_whole => Int64,
            (Self::Number, _) if is_null || plain.is_numeric() => Float64,
            (Self::Date | Self::Moment, Date32 | Date64) => Date32,
            (Self::Moment, Timestamp(_, None)) => plain.clone(),
            (Self::Moment, _) if is_spelled => Timestamp(TimeUnit::Microsecond, None),
            (Self::Moment | Self::Instant, Timestamp(unit, _))
            | (Self::Any, Timestamp(unit, Some(_))) => Timestamp(*unit, Some(Arc::clone(zone))),
            (Self::Instant, _) if is_spelled || matches!(plain, Date32 | Date64) => {
                Timestamp(TimeUnit::Microsecond, Some(Arc::clone(zone)))
            }
            (Self::Time, Time32(_) | Time64(_)) => Time64(TimeUnit::Nanosecond),
            (Self::Interval, _) if is_spelled || matches!(plain, Interval(_) | Duration(_)) => {
                Interval(IntervalUnit::MonthDayNano)
            }
            (Self::Any, _) => plain.clone(),
            _ => return None,
        })
    }
}

pub(super) fn coerce(
    name: &str,
    forms: Forms,
    types: &[DataType],
    zone: &Arc<str>,
) -> Result<Vec<DataType>> {
    if let Some(coerced) = forms.iter().find_map(|form| fit(form, types, zone)) {
        return Ok(coerced);
    }
    let spell = |form: &&[Takes]| {
        let names: Vec<_> = form.iter().map(|takes| takes.name()).collect();
        format!("({})", names.join(", "))
    };
    let forms: Vec<_> = forms.iter().map(spell).collect();
    let types: Vec<_> = types.iter().map(DataType::to_string).collect();
    plan_err!(
        "{name} takes {}, not ({})",
        forms.join(" or "),
        types.join(", ")
    )
}

fn fit(form: &[Takes], types: &[DataType], zone: &Arc<str>) -> Option<Vec<DataType>> {
    let mut kinds = form.to_vec();
    if let [.., repeated, Takes::More] = *form {
        kinds.truncate(form.len() - 2);
        kinds.resize(types.len().max(kinds.len()), repeated);
    }
    if kinds.len() != types.len() {
        return None;
    }
    let mut coerced = (kinds.iter().zip(types))
        .map(|(takes, given)| takes.coerce(given, zone))
        .collect::<Option<Vec<_>>>()?;
    let moments = kinds.iter().zip(&mut coerced);
    let moments = moments.filter_map(|(takes, to)| (*takes == Takes::Moment).then_some(to));
    align(moments.collect());
    Some(coerced)
}

/// Beside a timestamp a date becomes one, and beside an instant both become instants.
fn align(moments: Vec<&mut DataType>) {
    let zones = moments.iter().filter_map(|moment| match &**moment {
        DataType::Timestamp(_, zone) => Some(zone.clone()),
        _ => None,
    });
    let Some(zone) = zones.max() else {
        return;
    };
    for moment in moments {
        let unit = match moment {
            DataType::Timestamp(unit, _) => *unit,
            _ => TimeUnit::Microsecond,
        };
        *moment = DataType::Timestamp(unit, zone.clone());
    }
}
