//! `date_part`, `date_trunc`, and the functions such as `year` that are named after a part.

use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::compute::kernels::cast_utils::IntervalUnit as Unit;
use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::datetime;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ScalarUDF, cast, lit};

use super::moment::{Moment, to_utc, zone_named};
use super::parts::{Part, plain_name};
use crate::functions::calendar;
use crate::functions::patched::Patch;
use crate::functions::rowwise::Takes::{self, Interval, Text, Texts, Time};
use crate::functions::rowwise::{
    Call, Fallible, Forms, Function, Memo, Outcome, Planned, Row, Value, by_batch, texts_of,
};

/// Each with its aliases. The first name is also that of the part.
const NAMED_PARTS: &str = "era,millennium,century,decade,year,isoyear,quarter,month,\
    week weekofyear,yearweek,day dayofmonth,dayofweek weekday,isodow,dayofyear,julian,hour,minute,\
    second,epoch,millisecond,microsecond,nanosecond,timezone_hour,timezone_minute";

static DATE_PART: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    const FORMS: Forms = &[
        &[Text, Takes::Moment],
        &[Text, Time],
        &[Text, Interval],
        &[Texts, Takes::Moment],
        &[Texts, Time],
        &[Texts, Interval],
    ];
    by_batch("date_part", FORMS, DataType::Float64, parts)
        .decided_by(0, type_of_parts)
        .extending_where(Patch::NONE.apply(&datetime::date_part()), stock_extracts)
});

/// `extract(part FROM value)`.
pub(crate) fn date_part(args: Vec<Expr>) -> Expr {
    DATE_PART.call(args)
}

pub(super) fn extensions() -> [Arc<ScalarUDF>; 2] {
    const FORMS: Forms = &[&[Text, Takes::Moment], &[Text, Time], &[Text, Interval]];
    let stock = Patch::kernel(calendar::date_trunc).apply(&datetime::date_trunc());
    let date_trunc = by_batch("date_trunc", FORMS, super::TIMESTAMP, truncate)
        .typed_by(|planned| Ok(planned.types[1].clone()))
        .extending_where(stock, stock_truncates);
    [Arc::clone(&DATE_PART), date_trunc]
}

pub(super) fn functions() -> impl Iterator<Item = Function> {
    let named = NAMED_PARTS.split(',').map(|names| {
        let is_fraction = matches!(names, "epoch" | "julian");
        let gives = if is_fraction {
            DataType::Float64
        } else {
            DataType::Int64
        };
        by_batch(
            names,
            &[&[Takes::Moment], &[Time], &[Interval]],
            gives,
            named_part,
        )
        .rewritten(as_date_part)
    });
    let timezone = by_batch(
        "timezone",
        &[&[Takes::Moment], &[Text, Takes::Moment]],
        DataType::Int64,
        |call| match call.arguments.len() {
            1 => named_part(call),
            _ => call.map(at_time_zone),
        },
    );
    named.chain([timezone.typed_by(|planned| {
        Ok(match planned.types[..] {
            [_] => planned.usual,
            [_, DataType::Timestamp(unit, Some(_))] => DataType::Timestamp(*unit, None),
            [_, DataType::Timestamp(unit, None)] => {
                DataType::Timestamp(*unit, Some(planned.zone.clone()))
            }
            _ => super::instant(&planned),
        })
    })])
}

fn literal_name(part: Option<&ScalarValue>) -> Option<&str> {
    match part {
        Some(ScalarValue::Utf8(name)) => name.as_deref(),
        _ => None,
    }
}

/// Of an interval, the stock function would give the whole length in a unit, and not one field.
fn stock_extracts(part: Option<&ScalarValue>, of: &DataType) -> bool {
    let is_known = |name: String| match name.parse() {
        Ok(unit) => !matches!(unit, Unit::Century | Unit::Decade),
        Err(_) => ["isoyear", "quarter", "qtr", "doy", "dow", "isodow", "epoch"].contains(&&*name),
    };
    !matches!(
        of,
        DataType::Interval(_) | DataType::Duration(_) | DataType::Null
    ) && literal_name(part).map(plain_name).is_some_and(is_known)
}

fn stock_truncates(part: Option<&ScalarValue>, _: &DataType) -> bool {
    const UNITS: &str = "year quarter month week day hour minute second millisecond microsecond";
    let name = part.and_then(|part| part.try_as_str()?);
    name.is_some_and(|name| UNITS.split(' ').any(|unit| unit.eq_ignore_ascii_case(name)))
}

/// As a `date_part`, `year(d) = 2024` becomes a range of `d`, and the scan groups by `hour(t)`.
fn as_date_part(name: &str, args: &[Expr], context: &SimplifyContext) -> Option<Expr> {
    let part = ScalarValue::from(match name {
        "dayofweek" => "dow",
        "dayofyear" => "doy",
        other => other,
    });
    let of = context.get_data_type(&args[0]).ok()?;
    let is_moment = matches!(of, DataType::Date32 | DataType::Timestamp(..));
    let gives = Part::named(name).ok()?.data_type();
    (is_moment && stock_extracts(Some(&part), &of))
        .then(|| cast(date_part(vec![lit(part), args[0].clone()]), gives))
}

/// A list of parts gives a struct. A part that varies gives a double, which holds any.
fn type_of_parts(planned: Planned) -> Fallible<DataType> {
    if planned.types[0].is_list() {
        let names = planned
            .literal
            .and_then(texts_of)
            .filter(|names| !names.is_empty());
        let names = names.ok_or("a list of parts must be a constant, with no NULL")?;
        let mut fields = Vec::<Field>::new();
        for name in names {
            if fields
                .iter()
                .any(|field| field.name().eq_ignore_ascii_case(name))
            {
                return Err(format!("the part '{name}' is listed twice"));
            }
            fields.push(Field::new(name, Part::named(name)?.data_type(), true));
        }
        return Ok(DataType::Struct(fields.into()));
    }
    Ok(
        match literal_name(planned.literal).map(Part::named).transpose()? {
            None | Some(Part::Epoch | Part::Julian) => DataType::Float64,
            Some(Part::Nanosecond) => DataType::Int64,
            Some(_) => DataType::Int32,
        },
    )
}

fn parts(call: &Call) -> Result<ArrayRef> {
    let named = |name: &str| Part::named(name)?.check(call.type_of(1));
    if let DataType::Struct(fields) = call.gives {
        let parts = fields.iter().map(|field| named(field.name()));
        let parts = parts
            .collect::<Fallible<Vec<_>>>()
            .map_err(|cause| call.error(cause))?;
        return call.map(|row| parts.iter().map(|part| part.extract(row, 1)).collect());
    }
    let mut part = Memo::new();
    call.map(|row| part.get(row.text(0), |name| named(name))?.extract(row, 1))
}

fn named_part(call: &Call) -> Result<ArrayRef> {
    let part = Part::named(call.name).and_then(|part| part.check(call.type_of(0)));
    let part = part.map_err(|cause| call.error(cause))?;
    call.map(|row| part.extract(row, 0))
}

fn truncate(call: &Call) -> Result<ArrayRef> {
    let mut part = Memo::new();
    call.map(|row| {
        let part = part.get(row.text(0), |name| {
            Part::named(name)?.check(call.type_of(1))
        })?;
        Ok(match (row.interval(1), row.moment(1)?) {
            (Some(interval), _) => Value::Interval(part.truncate_interval(interval)?),
            (_, Some(moment)) => part.truncate(moment)?.into(),
            _ => row.value(1),
        })
    })
}

fn at_time_zone(row: Row) -> Outcome {
    let zone = Some(zone_named(row.text(0))?);
    Ok(match row.moment(1)? {
        Some(moment) if moment.zone.is_some() => Moment::at(moment.utc, zone)?.clock.into(),
        Some(moment) => to_utc(moment.clock, zone)?.into(),
        None => super::infinity(row, 1),
    })
}
