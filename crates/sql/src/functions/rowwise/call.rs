//! A batch of arguments, as a kernel reads them row by row.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, Float64Array, Int64Array,
    IntervalMonthDayNanoArray, StringViewArray, UInt64Array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit, TimeUnit};
use datafusion::common::{DataFusionError, Result, ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};

use super::output::{Fallible, Outcome, Output, Value};
use crate::functions::dates::Moment;
use crate::functions::times::as_intervals;
use crate::functions::zones::parse_zone;

/// An argument's values, in the one layout that kernels read for their kind.
enum Values {
    Texts(StringViewArray),
    Bytes(BinaryViewArray),
    Booleans(BooleanArray),
    Integers(Int64Array),
    Unsigned(UInt64Array),
    Doubles(Float64Array),
    Intervals(IntervalMonthDayNanoArray),
    /// Ticks of a unit, or else days.
    Moments(Int64Array, Option<TimeUnit>, Option<Tz>),
    Other,
}

impl Values {
    fn of(array: &ArrayRef) -> Result<Self> {
        use DataType::*;
        let ticks = |of: &ArrayRef| cast(of, &Int64).map(|ticks| ticks.as_primitive().clone());
        Ok(match array.data_type() {
            Dictionary(_, values) if !values.is_string() => Self::of(&cast(array, values)?)?,
            Utf8 | LargeUtf8 | Utf8View | Dictionary(..) => {
                Self::Texts(cast(array, &Utf8View)?.as_string_view().clone())
            }
            FixedSizeBinary(_) => Self::of(&cast(array, &LargeBinary)?)?,
            Binary | LargeBinary | BinaryView => {
                Self::Bytes(cast(array, &BinaryView)?.as_binary_view().clone())
            }
            Boolean => Self::Booleans(array.as_boolean().clone()),
            UInt64 => Self::Unsigned(array.as_primitive().clone()),
            integer if integer.is_integer() => Self::Integers(ticks(array)?),
            number if number.is_numeric() => {
                Self::Doubles(cast(array, &Float64)?.as_primitive().clone())
            }
            Duration(_) => Self::of(&as_intervals(array)?)?,
            Interval(_) => {
                let intervals = cast(array, &Interval(IntervalUnit::MonthDayNano))?;
                Self::Intervals(intervals.as_primitive().clone())
            }
            Date32 => Self::Moments(ticks(array)?, None, None),
            Date64 => Self::of(&cast(array, &Date32)?)?,
            Time32(_) => Self::of(&cast(array, &Time64(TimeUnit::Nanosecond))?)?,
            Time64(unit) => Self::Moments(ticks(array)?, Some(*unit), None),
            Timestamp(unit, zone) => {
                let zone = zone.as_deref().map(parse_zone).transpose()?;
                Self::Moments(ticks(array)?, Some(*unit), zone)
            }
            _ => Self::Other,
        })
    }
}

pub(in crate::functions) struct Argument {
    /// Has one row if the argument is a constant.
    pub array: ArrayRef,
    pub is_constant: bool,
    nulls: Option<NullBuffer>,
    values: Values,
}

impl Argument {
    pub(super) fn new(array: ArrayRef, is_constant: bool) -> Result<Self> {
        Ok(Self {
            nulls: array.logical_nulls(),
            values: Values::of(&array)?,
            array,
            is_constant,
        })
    }

    fn position(&self, row: usize) -> usize {
        if self.is_constant { 0 } else { row }
    }

    fn is_null(&self, row: usize) -> bool {
        (self.nulls.as_ref()).is_some_and(|nulls| nulls.is_null(self.position(row)))
    }

    /// A date or a time gives its ticks, and a nested value NULL.
    pub(super) fn value(&self, row: usize) -> Value<'_> {
        let at = self.position(row);
        match &self.values {
            _ if self.is_null(row) => Value::Null,
            Values::Texts(texts) => texts.value(at).into(),
            Values::Bytes(bytes) => Value::Bytes(bytes.value(at).into()),
            Values::Booleans(booleans) => booleans.value(at).into(),
            Values::Integers(numbers) | Values::Moments(numbers, ..) => numbers.value(at).into(),
            Values::Unsigned(numbers) => Value::Unsigned(numbers.value(at)),
            Values::Doubles(numbers) => numbers.value(at).into(),
            Values::Intervals(intervals) => Value::Interval(intervals.value(at)),
            Values::Other => Value::Null,
        }
    }

    pub(super) fn moment(&self, row: usize) -> Fallible<Option<Moment>> {
        match &self.values {
            Values::Moments(ticks, unit, zone) => {
                Moment::from_ticks(ticks.value(self.position(row)), *unit, *zone)
            }
            _ => Ok(None),
        }
    }
}

pub(in crate::functions) struct Call<'a> {
    pub name: &'a str,
    pub arguments: Vec<Argument>,
    pub gives: &'a DataType,
    rows: usize,
    strict: usize,
}

impl<'a> Call<'a> {
    pub(super) fn new(name: &'a str, args: &'a ScalarFunctionArgs, strict: usize) -> Result<Self> {
        let argument = |value: &ColumnarValue| match value {
            ColumnarValue::Array(array) => Argument::new(Arc::clone(array), false),
            ColumnarValue::Scalar(constant) => Argument::new(constant.to_array()?, true),
        };
        let arguments = args.args.iter().map(argument).collect::<Result<Vec<_>>>()?;
        let column = arguments.iter().find(|argument| !argument.is_constant);
        Ok(Self {
            name,
            rows: column.map_or(1, |column| column.array.len()),
            arguments,
            gives: args.return_type(),
            strict,
        })
    }

    pub(super) fn is_constant(&self) -> bool {
        self.arguments.iter().all(|argument| argument.is_constant)
    }

    pub fn type_of(&self, place: usize) -> &DataType {
        (self.arguments.get(place)).map_or(&DataType::Null, |argument| argument.array.data_type())
    }

    pub fn error(&self, cause: String) -> DataFusionError {
        exec_datafusion_err!("{}: {cause}", self.name)
    }

    /// Runs a kernel on each row that has no NULL among its strict arguments.
    pub fn map(&'a self, mut kernel: impl FnMut(Row<'a>) -> Outcome<'a>) -> Result<ArrayRef> {
        self.run(&mut kernel)
    }

    fn run(&'a self, kernel: &mut dyn FnMut(Row<'a>) -> Outcome<'a>) -> Result<ArrayRef> {
        let strict = self.arguments.iter().take(self.strict);
        let nullable: Vec<_> = strict.filter(|argument| argument.nulls.is_some()).collect();
        let mut output = Output::new(self.gives);
        for row in 0..self.rows {
            let value = if nullable.iter().any(|argument| argument.is_null(row)) {
                Ok(Value::Null)
            } else {
                kernel(Row { call: self, row })
            };
            (value.and_then(|value| output.push(value))).map_err(|cause| self.error(cause))?;
        }
        output.finish()
    }
}

/// One row of a call. An argument that is absent or of another kind reads as empty, or as zero.
#[derive(Clone, Copy)]
pub(in crate::functions) struct Row<'a> {
    pub call: &'a Call<'a>,
    row: usize,
}

impl<'a> Row<'a> {
    /// How many arguments the call has.
    pub fn count(self) -> usize {
        self.call.arguments.len()
    }

    /// The row's position in an argument's array.
    pub fn position(self, place: usize) -> usize {
        self.call.arguments[place].position(self.row)
    }

    pub fn value(self, place: usize) -> Value<'a> {
        (self.call.arguments.get(place)).map_or(Value::Null, |argument| argument.value(self.row))
    }

    pub fn optional_text(self, place: usize) -> Option<&'a str> {
        let argument = self.call.arguments.get(place)?;
        match &argument.values {
            Values::Texts(texts) if !argument.is_null(self.row) => {
                Some(texts.value(argument.position(self.row)))
            }
            _ => None,
        }
    }

    pub fn text(self, place: usize) -> &'a str {
        self.optional_text(place).unwrap_or_default()
    }

    /// The items of a list of texts, if the argument is one.
    pub fn texts(self, place: usize) -> Option<Vec<Option<&'a str>>> {
        list_items(&self.call.arguments.get(place)?.array, self.position(place))
    }

    pub fn bytes(self, place: usize) -> &'a [u8] {
        match self.call.arguments.get(place).map(|found| &found.values) {
            Some(Values::Bytes(bytes)) => bytes.value(self.position(place)),
            _ => self.text(place).as_bytes(),
        }
    }

    pub fn integer(self, place: usize) -> i64 {
        match self.value(place) {
            Value::Integer(integer) => integer,
            _ => 0,
        }
    }

    pub fn number(self, place: usize) -> f64 {
        match self.value(place) {
            Value::Double(number) => number,
            _ => 0.0,
        }
    }

    pub fn interval(self, place: usize) -> Option<IntervalMonthDayNano> {
        match self.value(place) {
            Value::Interval(interval) => Some(interval),
            _ => None,
        }
    }

    /// `None` if it is infinite.
    pub fn moment(self, place: usize) -> Fallible<Option<Moment>> {
        (self.call.arguments.get(place)).map_or(Ok(None), |argument| argument.moment(self.row))
    }
}

fn list_items(lists: &dyn Array, row: usize) -> Option<Vec<Option<&str>>> {
    let lists = lists.as_list_opt::<i32>()?;
    let texts = lists.values().as_string_opt::<i32>()?;
    let ends = lists.value_offsets();
    let items = ends[row] as usize..ends[row + 1] as usize;
    Some(
        items
            .map(|item| texts.is_valid(item).then(|| texts.value(item)))
            .collect(),
    )
}

/// The items of a literal list of texts, if none is NULL.
pub(in crate::functions) fn texts_of(literal: &ScalarValue) -> Option<Vec<&str>> {
    let ScalarValue::List(list) = literal else {
        return None;
    };
    list_items(list.as_ref(), 0)?.into_iter().collect()
}

/// Keeps what was made from the last key. Most patterns and formats are the same in every row.
pub(in crate::functions) struct Memo<K, T>(Option<(K, T)>);

impl<K: PartialEq, T> Memo<K, T> {
    pub fn new() -> Self {
        Self(None)
    }

    pub fn get(&mut self, key: K, make: impl FnOnce(&K) -> Fallible<T>) -> Fallible<&T> {
        self.0.take_if(|(last, _)| *last != key);
        match &mut self.0 {
            Some((_, made)) => Ok(made),
            empty => {
                let made = make(&key)?;
                Ok(&empty.insert((key, made)).1)
            }
        }
    }
}
