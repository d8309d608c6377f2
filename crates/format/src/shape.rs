//! What the decoders need to know of a column's type.

use arrow::datatypes::DataType;
use lance_core::datatypes::Field;

/// How the values of a physical column lie in memory.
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

/// A physical column: the values of one innermost field, and the structs and lists around them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leaf {
    pub(crate) shape: Shape,
    /// The items in a value, if it is a vector. Lance stores a vector as one wide value.
    pub(crate) vector_items: Option<usize>,
    /// How many structs and lists enclose the values.
    pub(crate) depth: usize,
    /// A bit for each of those, outermost first, that is set for a list.
    pub(crate) lists: u32,
}

impl Leaf {
    /// The leaves of a top-level field, each with its field id, in the schema's order. `None` if
    /// the field is left to the reference decoder.
    pub(crate) fn all_of(field: &Field) -> Option<Vec<(i32, Self)>> {
        let mut leaves = Vec::new();
        Self::collect(field, 0, 0, &mut leaves)?;
        Some(leaves)
    }

    fn collect(
        field: &Field,
        depth: usize,
        lists: u32,
        leaves: &mut Vec<(i32, Self)>,
    ) -> Option<()> {
        let is_special = field.is_blob() || field.is_packed_struct();
        if is_special || depth >= u32::BITS as usize {
            return None;
        }
        let (shape, vector_items) = match field.data_type() {
            DataType::FixedSizeList(item, items) => {
                let items = usize::try_from(items).ok().filter(|&items| items > 0)?;
                let width = item.data_type().primitive_width()? * items;
                (Shape::Fixed(width), Some(items))
            }
            data_type if field.children.is_empty() => (Shape::of(&data_type)?, None),
            data_type => {
                let is_list = !matches!(data_type, DataType::Struct(_));
                let lists = lists | u32::from(is_list) << depth;
                let mut children = field.children.iter();
                return children
                    .try_for_each(|child| Self::collect(child, depth + 1, lists, leaves));
            }
        };
        let leaf = Self {
            shape,
            vector_items,
            depth,
            lists,
        };
        leaves.push((field.id, leaf));
        Some(())
    }

    pub(crate) fn is_in_list(self) -> bool {
        self.lists != 0
    }
}
