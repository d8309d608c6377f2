//! What the decoders need to know of a column's type.

use arrow::datatypes::DataType;

/// How the values of a flat column lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// One bit per value when stored, one byte in a [`Piece`](crate::Piece).
    Boolean,
    Fixed(usize),
    Strings,
}

impl Shape {
    /// `None` for a nested type.
    pub(crate) fn of(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Boolean => Some(Self::Boolean),
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary => {
                Some(Self::Strings)
            }
            DataType::FixedSizeBinary(width) if *width > 0 => Some(Self::Fixed(*width as usize)),
            other => other.primitive_width().map(Self::Fixed),
        }
    }

    pub(crate) fn width(self) -> Option<usize> {
        match self {
            Self::Boolean => Some(1),
            Self::Fixed(width) => Some(width),
            Self::Strings => None,
        }
    }
}
