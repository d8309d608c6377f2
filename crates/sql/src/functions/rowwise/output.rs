//! The values that kernels give, and the array that they are gathered in.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, IntervalMonthDayNanoArray,
    ListArray, NullArray, NullBufferBuilder, StringArray, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use chrono::NaiveDateTime;
use datafusion::common::Result;

use crate::functions::dates::ticks_of;

/// The most bytes of text in one value, and in one batch of results.
const MAX_BYTES: usize = 1 << 30;

/// An error is only its cause. The caller adds the function's name.
pub(in crate::functions) type Fallible<T> = std::result::Result<T, String>;
pub(in crate::functions) type Outcome<'a> = Fallible<Value<'a>>;

pub(in crate::functions) fn check_size(bytes: usize) -> Fallible<()> {
    if bytes > MAX_BYTES {
        return Err("the result is larger than the limit of 1 GiB".into());
    }
    Ok(())
}

#[derive(Clone)]
pub(in crate::functions) enum Value<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Unsigned(u64),
    Double(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// A date, a time of day or a timestamp. An instant is in UTC.
    Moment(NaiveDateTime),
    Interval(IntervalMonthDayNano),
    /// The items of a list, or the fields of a struct.
    Nested(Vec<Value<'a>>),
}

macro_rules! values_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl<'a> From<$source> for Value<'a> {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

values_from!(
    bool => Boolean, i32 => Integer, u32 => Integer, i64 => Integer, f64 => Double,
    &'a str => Text, String => Text, Vec<u8> => Bytes, NaiveDateTime => Moment
);

impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        Self::Integer(count as i64)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a, T: Into<Value<'a>>> FromIterator<T> for Value<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::Nested(items.into_iter().map(Into::into).collect())
    }
}

/// Builds an array of any type that a kernel gives. Each type uses only some of the buffers.
pub(super) struct Output<'a> {
    data_type: &'a DataType,
    nulls: NullBufferBuilder,
    integers: Vec<i64>,
    doubles: Vec<f64>,
    intervals: Vec<IntervalMonthDayNano>,
    bytes: Vec<u8>,
    offsets: Vec<i32>,
    children: Vec<Output<'a>>,
}

impl<'a> Output<'a> {
    pub fn new(data_type: &'a DataType) -> Self {
        let children = match data_type {
            DataType::List(item) => vec![Self::new(item.data_type())],
            DataType::Struct(fields) => fields.iter().map(|f| Self::new(f.data_type())).collect(),
            _ => Vec::new(),
        };
        Self {
            data_type,
            nulls: NullBufferBuilder::new(0),
            integers: Vec::new(),
            doubles: Vec::new(),
            intervals: Vec::new(),
            bytes: Vec::new(),
            offsets: vec![0],
            children,
        }
    }

    pub fn push(&mut self, value: Value) -> Fallible<()> {
        use DataType::*;
        self.nulls.append(!matches!(value, Value::Null));
        match (self.data_type, value) {
            (Utf8 | Binary, value) => {
                let bytes = match &value {
                    Value::Text(text) => text.as_bytes(),
                    Value::Bytes(bytes) => bytes,
                    _ => &[],
                };
                self.end_at(self.bytes.len() + bytes.len())?;
                self.bytes.extend_from_slice(bytes);
            }
            (List(_), value) => {
                if let Value::Nested(items) = value {
                    items
                        .into_iter()
                        .try_for_each(|item| self.children[0].push(item))?;
                }
                self.end_at(self.children[0].nulls.len())?;
            }
            (Struct(_), value) => {
                let mut fields = match value {
                    Value::Nested(fields) => fields.into_iter(),
                    _ => Vec::new().into_iter(),
                };
                for child in &mut self.children {
                    child.push(fields.next().into())?;
                }
            }
            (Float64, Value::Double(number)) => self.doubles.push(number),
            (Float64, Value::Integer(number)) => self.doubles.push(number as f64),
            (Float64, _) => self.doubles.push(0.0),
            (Interval(_), Value::Interval(interval)) => self.intervals.push(interval),
            (Interval(_), _) => self.intervals.push(IntervalMonthDayNano::ZERO),
            (_, Value::Integer(number)) => self.integers.push(number),
            (_, Value::Boolean(truth)) => self.integers.push(truth.into()),
            (to, Value::Moment(moment)) => self.integers.push(ticks_of(moment, to)?),
            _ => self.integers.push(0),
        }
        Ok(())
    }

    fn end_at(&mut self, offset: usize) -> Fallible<()> {
        check_size(offset)?;
        self.offsets.push(offset as i32);
        Ok(())
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        use DataType::*;
        let nulls = self.nulls.finish();
        let offsets = OffsetBuffer::new(self.offsets.into());
        let children = self.children.into_iter().map(Self::finish);
        let mut children = children.collect::<Result<Vec<_>>>()?;
        let array: ArrayRef = match self.data_type {
            Utf8 => Arc::new(StringArray::try_new(offsets, self.bytes.into(), nulls)?),
            Binary => Arc::new(BinaryArray::try_new(offsets, self.bytes.into(), nulls)?),
            List(item) => {
                let items = children.remove(0);
                Arc::new(ListArray::try_new(Arc::clone(item), offsets, items, nulls)?)
            }
            Struct(fields) => Arc::new(StructArray::try_new(fields.clone(), children, nulls)?),
            Null => Arc::new(NullArray::new(self.integers.len())),
            Float64 => Arc::new(Float64Array::try_new(self.doubles.into(), nulls)?),
            Interval(_) => Arc::new(IntervalMonthDayNanoArray::try_new(
                self.intervals.into(),
                nulls,
            )?),
            Boolean => {
                let truths = self.integers.iter().map(|truth| *truth != 0);
                Arc::new(BooleanArray::new(truths.collect(), nulls))
            }
            _ => Arc::new(Int64Array::try_new(self.integers.into(), nulls)?),
        };
        let exact = CastOptions {
            safe: false,
            ..CastOptions::default()
        };
        // Arrow casts only 32-bit integers to these.
        let array = match self.data_type {
            Time32(_) => cast_with_options(&array, &Int32, &exact)?,
            _ => array,
        };
        Ok(cast_with_options(&array, self.data_type, &exact)?)
    }
}
