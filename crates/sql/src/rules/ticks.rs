//! Exact types as counts of a tick: numbers on a common scale of 10^-38, and times on one of
//! nanoseconds.

use std::cmp::Ordering;

use arrow::datatypes::{DECIMAL128_MAX_SCALE, DataType, TimeUnit, i256};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};

use crate::functions::is_utc;

/// Every integer below this is a double, so comparing as doubles and as integers agree.
const EXACT_DOUBLES: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

const NANOSECONDS_A_DAY: i128 = 86_400 * 1_000_000_000;

/// An exact type, described by the size of its smallest step and the range of steps that it holds.
pub(super) struct Ticks {
    pub data_type: DataType,
    size: i256,
    /// The range of counts that the type holds.
    pub least: i128,
    greatest: i128,
}

impl Ticks {
    pub fn of(data_type: &DataType) -> Option<Self> {
        let power_of_ten = |exponent: i8| 10_i128.checked_pow(u32::try_from(exponent).ok()?);
        let bits = 8 * data_type.primitive_width()?;
        let size = match data_type {
            DataType::Decimal128(_, scale) => {
                power_of_ten(DECIMAL128_MAX_SCALE.checked_sub(*scale)?)?
            }
            integer if integer.is_integer() => power_of_ten(DECIMAL128_MAX_SCALE)?,
            DataType::Date32 => NANOSECONDS_A_DAY,
            DataType::Timestamp(TimeUnit::Second, _) => 1_000_000_000,
            DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => 1_000_000,
            DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => 1,
            _ => return None,
        };
        let (least, greatest) = match data_type {
            DataType::Decimal128(digits, _) => {
                let bound = 10_i128.checked_pow((*digits).into())?;
                (1 - bound, bound - 1)
            }
            unsigned if unsigned.is_unsigned_integer() => (0, (1 << bits) - 1),
            _ => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
        };
        Some(Self {
            data_type: data_type.clone(),
            size: i256::from_i128(size),
            least,
            greatest,
        })
    }

    /// A value's place on the common scale.
    pub fn measure(value: &ScalarValue) -> Option<i256> {
        let size = Self::of(&value.data_type())?.size;
        let count = match value {
            ScalarValue::Decimal128(count, ..) => (*count)?,
            ScalarValue::UInt64(count) => (*count)?.into(),
            ScalarValue::Int64(count) => (*count)?.into(),
            _ => i64::try_from(value.cast_to(&DataType::Int64).ok()?)
                .ok()?
                .into(),
        };
        i256::from_i128(count).checked_mul(size)
    }

    /// A place on the scale that compares with every value of this integer type as the double does.
    pub fn measure_double(&self, double: f64) -> Option<i256> {
        let whole = i256::from_i128(double.floor() as i128).checked_mul(self.size)?;
        let fraction = if double.fract() == 0.0 {
            i256::ZERO
        } else {
            i256::ONE
        };
        (self.data_type.is_integer() && double.abs() < EXACT_DOUBLES).then(|| whole + fraction)
    }

    /// The number of whole ticks at or below a place, saturating.
    pub fn floor(&self, place: i256) -> i128 {
        let count = place / self.size
            - if (place % self.size).is_negative() {
                i256::ONE
            } else {
                i256::ZERO
            };
        count.to_i128().unwrap_or(if count.is_negative() {
            i128::MIN
        } else {
            i128::MAX
        })
    }

    /// The count for a place, if the type has a value there.
    pub fn exactly(&self, place: i256) -> Option<i128> {
        Some(self.floor(place))
            .filter(|count| place % self.size == i256::ZERO && self.locate(*count).is_eq())
    }

    /// Whether a count is below, within or above the type's range.
    pub fn locate(&self, count: i128) -> Ordering {
        count.cmp(&count.clamp(self.least, self.greatest))
    }

    pub fn literal(&self, count: i128) -> Option<Expr> {
        let value = match self.data_type {
            DataType::Decimal128(digits, scale) => {
                ScalarValue::Decimal128(Some(count), digits, scale)
            }
            DataType::UInt64 => ScalarValue::UInt64(Some(count.try_into().ok()?)),
            _ => ScalarValue::Int64(Some(count.try_into().ok()?))
                .cast_to(&self.data_type)
                .ok()?,
        };
        Some(lit(value))
    }
}

/// Whether a cast keeps every value at its place on the common scale, or else fails.
pub(super) fn is_exact_cast(from: &DataType, to: &DataType) -> bool {
    let (Some(source), Some(target)) = (Ticks::of(from), Ticks::of(to)) else {
        return false;
    };
    let keeps_instant = match (from, to) {
        (DataType::Timestamp(_, Some(_)), other) => matches!(other, DataType::Timestamp(..)),
        (_, DataType::Timestamp(_, Some(zone))) => is_utc(zone),
        _ => true,
    };
    // A cast to a narrower integer or decimal was written by the user, who expects its error.
    let widens = from.is_temporal() || target.greatest >= source.greatest;
    from.is_temporal() == to.is_temporal() && keeps_instant && widens && target.size <= source.size
}
