//! The casts whose result Arrow gets wrong, or that DataFusion would drop from a comparison as if
//! they were exact.

use std::borrow::Cow;
use std::iter::repeat;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray, StructArray, make_array};
use arrow::compute::{CastOptions, cast, nullif};
use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields, Float32Type, Float64Type,
    Int64Type, TimeUnit,
};
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, lit,
};

use super::floats::round_floats;
use super::nested::item_of;
use super::nested_text::{has_fields, nested_text};
use super::patched::{constant_text, on_array};
use super::spelling::Spelling;
use super::times::as_intervals;
use super::zones::{is_utc, parse_zone, shift, ticks_a_second};

static FUNCTIONS: LazyLock<[Arc<ScalarUDF>; 2]> = LazyLock::new(|| {
    [false, true].map(|is_try| {
        Arc::new(
            Convert {
                is_try,
                signature: Signature::any(3, Volatility::Immutable),
            }
            .into(),
        )
    })
});

pub(super) fn all() -> impl Iterator<Item = Arc<ScalarUDF>> {
    FUNCTIONS.iter().cloned()
}

#[derive(Clone, Copy)]
pub(crate) struct Conversion<'a> {
    /// The time zone in which a time without an offset is read.
    pub zone: &'a str,
    /// Whether a value that does not convert becomes NULL, and not an error.
    pub is_try: bool,
}

impl Conversion<'_> {
    /// A call that converts `value`. The zone is an argument, so that a worker needs no settings.
    pub fn call(self, value: Expr, to: &DataType) -> Result<Expr> {
        let args = vec![value, lit(ScalarValue::try_from(to)?), lit(self.zone)];
        Ok(FUNCTIONS[usize::from(self.is_try)].call(args))
    }

    /// Whether Arrow's own cast could give a different result from this conversion.
    pub fn is_needed(self, from: &DataType, to: &DataType) -> bool {
        use DataType::*;
        match (from, to) {
            (Dictionary(_, values), _) => self.is_needed(values, to),
            (Utf8 | LargeUtf8 | Utf8View, _) => to.is_numeric() || to.is_temporal(),
            (Timestamp(from_unit, _), Timestamp(to_unit, _)) if to_unit < from_unit => true,
            (Float64, Float32) | (Duration(_), Interval(_)) => true,
            _ if to.is_string() => has_fields(from) || *from == Date64,
            (Struct(sources), Struct(targets)) => sources.iter().any(|source| {
                let target = targets.find(source.name());
                target.is_some_and(|(_, target)| {
                    self.is_needed_inside(source.data_type(), target.data_type())
                })
            }),
            _ => match item_of(from).zip(item_of(to)) {
                Some((source, target)) => {
                    self.is_needed_inside(source.data_type(), target.data_type())
                }
                None => self.changes_zone(from, to),
            },
        }
    }

    /// `is_needed` for list items and struct fields, which also need rounding to integers. For a
    /// top-level value, the plan rounds before it casts.
    fn is_needed_inside(self, from: &DataType, to: &DataType) -> bool {
        let rounds = to.is_integer() && (from.is_floating() || from.is_decimal());
        // Vectors are narrowed in bulk, and are left to Arrow.
        rounds
            || !to.is_floating() && self.is_needed(from, to)
            || from.is_string() && to.is_floating()
    }

    /// Whether the cast is between instants and clock times, in a zone that Arrow would not use.
    fn changes_zone(self, from: &DataType, to: &DataType) -> bool {
        use DataType::*;
        match (from, to) {
            (Timestamp(_, Some(_)), Timestamp(_, None)) => !is_utc(self.zone),
            (Timestamp(_, Some(own)), Date32 | Date64 | Time32(_) | Time64(_))
            | (Timestamp(_, None) | Date32 | Date64, Timestamp(_, Some(own))) => {
                !is_utc(self.zone) || !is_utc(own)
            }
            _ => false,
        }
    }

    pub(super) fn convert(self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        let from = values.data_type();
        let ready = match (from, to) {
            (Dictionary(_, plain), _) => return self.convert(&cast(values, plain)?, to),
            (Utf8 | LargeUtf8 | Utf8View, _) if self.is_needed(from, to) => {
                return self.parse(values, to);
            }
            _ if self.changes_zone(from, to) => {
                return self.convert(&self.change_zone(values, to)?, to);
            }
            (Timestamp(from_unit, zone), Timestamp(to_unit, _)) if to_unit < from_unit => {
                // Arrow would round a time before 1970 up.
                let divisor = ticks_a_second(*from_unit) / ticks_a_second(*to_unit);
                let ticks = cast(values, &Int64)?;
                let floored = ticks
                    .as_primitive::<Int64Type>()
                    .unary::<_, Int64Type>(|t| t.div_euclid(divisor));
                cast(&floored, &Timestamp(*to_unit, zone.clone()))?
            }
            _ if to.is_string() && has_fields(from) => nested_text(values)?,
            // Arrow would add a time of day.
            (Date64, _) if to.is_string() => cast(values, &Date32)?,
            (Duration(_), Interval(_)) => as_intervals(values)?,
            (Float64, Float32) => return self.narrow(values),
            (Float16 | Float32 | Float64, _) if to.is_integer() => round_floats(values)?,
            (Decimal128(..), _) if to.is_integer() => {
                cast(values, &Decimal128(DECIMAL128_MAX_PRECISION, 0))?
            }
            (Struct(_), Struct(targets)) => self.convert_fields(values.as_struct(), targets)?,
            _ => match item_of(to) {
                Some(item) if self.is_needed(from, to) => {
                    self.convert_items(values, item.data_type())?
                }
                _ => Arc::clone(values),
            },
        };
        self.cast(ready, to)
    }

    pub(super) fn cast(self, values: ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let options = CastOptions {
            safe: self.is_try,
            ..CastOptions::default()
        };
        let rows = values.len();
        ColumnarValue::Array(values)
            .cast_to(to, Some(&options))?
            .into_array(rows)
    }

    fn change_zone(self, times: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let (unit, zone) = match (times.data_type(), to) {
            (DataType::Timestamp(unit, None), DataType::Timestamp(_, zone)) => {
                (*unit, zone.clone())
            }
            (DataType::Timestamp(unit, _), _) => (*unit, None),
            _ => {
                let midnights = self.cast(
                    Arc::clone(times),
                    &DataType::Timestamp(TimeUnit::Second, None),
                )?;
                return self.change_zone(&midnights, to);
            }
        };
        shift(
            times,
            repeat(Some(parse_zone(self.zone)?)),
            &DataType::Timestamp(unit, zone),
        )
    }

    /// Parses text, respelling only the values that Arrow refuses, or all if it may misread them.
    fn parse(self, texts: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let spelling = Spelling::new(to, self.zone)?;
        let parsed = (!spelling.may_misread())
            .then(|| cast(texts, to))
            .transpose()?;
        if let Some(parsed) = parsed
            .as_ref()
            .filter(|parsed| parsed.null_count() == texts.null_count())
        {
            return Ok(Arc::clone(parsed));
        }
        let texts = cast(texts, &DataType::Utf8View)?;
        let respelled = texts
            .as_string_view()
            .iter()
            .enumerate()
            .map(|(row, text)| {
                let text = text?;
                let is_read = parsed.as_ref().is_some_and(|parsed| parsed.is_valid(row));
                let respelled = if is_read {
                    None
                } else {
                    spelling.respell(text)
                };
                Some(respelled.map_or(Cow::Borrowed(text), Cow::Owned))
            });
        let respelled: Vec<_> = respelled.collect();
        let is_unchanged = !respelled
            .iter()
            .any(|text| matches!(text, Some(Cow::Owned(_))));
        match parsed {
            Some(parsed) if is_unchanged && self.is_try => Ok(parsed),
            _ => self.cast(Arc::new(StringArray::from_iter(respelled)), to),
        }
    }

    /// Casts doubles to floats, with overflow an error or NULL. Arrow would give infinity.
    fn narrow(self, doubles: &ArrayRef) -> Result<ArrayRef> {
        let doubles = doubles.as_primitive::<Float64Type>();
        let floats = doubles.unary::<_, Float32Type>(|double| double as f32);
        let overflows = BooleanArray::from_unary(doubles, |double| {
            double.is_finite() && (double as f32).is_infinite()
        });
        if !self.is_try && overflows.true_count() > 0 {
            return exec_err!("overflow: a DOUBLE is out of the range of FLOAT");
        }
        Ok(nullif(&floats, &overflows)?)
    }

    fn convert_items(self, lists: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let data = lists.to_data();
        let items = self.convert(&make_array(data.child_data()[0].clone()), to)?;
        let item = Arc::new(Field::new_list_field(to.clone(), true));
        let data_type = match lists.data_type() {
            DataType::FixedSizeList(_, size) => DataType::FixedSizeList(item, *size),
            DataType::LargeList(_) => DataType::LargeList(item),
            _ => DataType::List(item),
        };
        Ok(make_array(
            data.into_builder()
                .data_type(data_type)
                .child_data(vec![items.to_data()])
                .build()?,
        ))
    }

    fn convert_fields(self, structs: &StructArray, targets: &Fields) -> Result<ArrayRef> {
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for (field, column) in structs.fields().iter().zip(structs.columns()) {
            let to = targets
                .find(field.name())
                .map_or(field, |(_, target)| target)
                .data_type();
            let converted = self.convert(column, to)?;
            let is_nullable = field.is_nullable() || self.is_try;
            fields.push(Field::new(field.name(), to.clone(), is_nullable));
            columns.push(converted);
        }
        let nulls = structs.nulls().cloned();
        Ok(Arc::new(StructArray::try_new_with_length(
            fields.into(),
            columns,
            nulls,
            structs.len(),
        )?))
    }
}

/// Takes the value, a NULL of the type to convert it to, and the session's zone.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Convert {
    is_try: bool,
    signature: Signature,
}

impl ScalarUDFImpl for Convert {
    fn name(&self) -> &str {
        if self.is_try {
            "try_convert_to"
        } else {
            "convert_to"
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let [_, to, _] = take_function_args(self.name(), types)?;
        Ok(to.clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let [value, to, _] = take_function_args(self.name(), args.arg_fields)?;
        Ok(Arc::new(Field::new(
            self.name(),
            to.data_type().clone(),
            self.is_try || value.is_nullable(),
        )))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [value, _, zone] = take_function_args(self.name(), &args.args)?;
        let Some(zone) = constant_text(zone) else {
            return exec_err!("{} takes a constant time zone", self.name());
        };
        on_array(value, |values| {
            Conversion {
                zone,
                is_try: self.is_try,
            }
            .convert(values, args.return_type())
        })
    }
}
