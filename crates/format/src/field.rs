//! A column as readers see it: a top-level field, or a field of a struct.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field as ArrowField, FieldRef, Schema as ArrowSchema};
use lance_core::datatypes::Field;

use crate::nested::{masked, with_wide_keys};
use crate::{Error, Leaf, Result, Shape};

/// Data files identify a column by its field's id, not by name.
#[derive(Debug, PartialEq)]
pub struct Column {
    /// The field as readers see it: a blob is its bytes, JSON is text, and a dictionary's keys have
    /// at least 32 bits. A struct's field is named by its path, such as `point.x`.
    pub field: FieldRef,
    /// `field`, but with dictionary keys of their stored width.
    pub(crate) declared: FieldRef,
    /// `None` unless the column is flat.
    pub(crate) shape: Option<Shape>,
    /// The physical columns, each with its field id. Empty for a column that is left to Lance's
    /// decoder.
    pub(crate) leaves: Vec<(i32, Leaf)>,
    /// The type that decoded arrays are converted to: `field`, but with JSON in its stored form.
    pub(crate) stored_field: FieldRef,
    pub(crate) lance: Field,
    /// `None` for a top-level field.
    member: Option<Member>,
}

/// How a field lies in its top-level struct.
#[derive(Debug, PartialEq)]
struct Member {
    top: Arc<Column>,
    /// `top` without the fields that neither hold this one nor lie in it.
    narrowed: Arc<Column>,
    /// The names that lead from `top` to the field.
    path: Vec<String>,
}

impl Column {
    pub(crate) fn new(lance: &Field) -> Arc<Self> {
        Arc::new(Self::top_level(lance))
    }

    fn top_level(lance: &Field) -> Self {
        let stored_field = if lance.is_blob() {
            ArrowField::new(&lance.name, DataType::LargeBinary, lance.nullable)
        } else {
            ArrowField::from(lance)
        };
        let is_json = lance_arrow::json::has_json_fields(&stored_field);
        let field = if is_json {
            json_as_text(&stored_field)
        } else {
            stored_field.clone()
        };
        let shape = Shape::of(field.data_type()).filter(|_| !is_json && !lance.is_blob());
        let declared = Arc::new(field);
        Self {
            field: with_wide_keys(&declared),
            shape,
            leaves: Leaf::all_of(lance).filter(|_| !is_json).unwrap_or_default(),
            declared,
            stored_field: with_wide_keys(&Arc::new(stored_field)),
            lance: lance.clone(),
            member: None,
        }
    }

    /// Appends a column for each field of a top-level struct, and of the structs in it.
    pub(crate) fn add_members(self: &Arc<Self>, members: &mut Vec<Arc<Self>>) {
        if !has_field(&self.lance, Field::is_blob) {
            self.add_members_of(&self.lance, &mut Vec::new(), members);
        }
    }

    /// `ancestors` are the structs around `parent`, outermost first, without their fields.
    fn add_members_of(
        self: &Arc<Self>,
        parent: &Field,
        ancestors: &mut Vec<Field>,
        members: &mut Vec<Arc<Self>>,
    ) {
        // A packed struct is stored as one value.
        if !parent.logical_type.is_struct() || parent.is_packed_struct() {
            return;
        }
        ancestors.push(Field {
            children: Vec::new(),
            ..parent.clone()
        });
        for child in &parent.children {
            members.push(Arc::new(self.member(ancestors, child)));
            self.add_members_of(child, ancestors, members);
        }
        ancestors.pop();
    }

    fn member(self: &Arc<Self>, ancestors: &[Field], lance: &Field) -> Self {
        let narrowed = ancestors
            .iter()
            .rfold(lance.clone(), |child, parent| Field {
                children: vec![child],
                ..parent.clone()
            });
        let names = ancestors[1..].iter().chain([lance]);
        let path: Vec<_> = names.map(|field| field.name.clone()).collect();
        let name = path.iter().fold(self.lance.name.clone(), |parent, name| {
            member_name(&parent, name)
        });
        let is_nullable = lance.nullable || ancestors.iter().any(|parent| parent.nullable);

        let own = Self::top_level(lance);
        let field = ArrowField::clone(&own.field).with_name(name);
        Self {
            field: Arc::new(field.with_nullable(is_nullable)),
            member: Some(Member {
                top: self.clone(),
                narrowed: Self::new(&narrowed),
                path,
            }),
            ..own
        }
    }

    pub fn id(&self) -> i32 {
        self.lance.id
    }

    /// Whether each row is a single value, stored as readers see it. Filters, zone maps and
    /// grouping require that.
    pub fn is_flat(&self) -> bool {
        self.shape.is_some()
    }

    /// The type of the items, if each row is a list of flat values.
    pub fn flat_items(&self) -> Option<&DataType> {
        let (DataType::List(item) | DataType::LargeList(item)) = self.field.data_type() else {
            return None;
        };
        let is_flat = !self.leaves.is_empty() && Shape::of(item.data_type()).is_some();
        is_flat.then(|| item.data_type())
    }

    /// Whether each row is a string or a list of strings.
    pub fn holds_text(&self) -> bool {
        let value = match self.stored_field.data_type() {
            DataType::List(item) | DataType::LargeList(item) => item.data_type(),
            DataType::Dictionary(_, value) => value,
            other => other,
        };
        value.is_string()
    }

    /// The top-level struct that this is a field of, if it is one.
    pub fn top(&self) -> Option<&Arc<Self>> {
        self.member.as_ref().map(|member| &member.top)
    }

    /// The top-level column to decode for a struct's field, which has no other fields.
    pub(crate) fn narrowed(&self) -> Option<&Arc<Self>> {
        self.member.as_ref().map(|member| &member.narrowed)
    }

    pub(crate) fn narrowest(&self) -> &Self {
        self.narrowed().map_or(self, Arc::as_ref)
    }

    /// This column's values, from those of its top-level column. A field is NULL wherever a struct
    /// around it is.
    pub fn within(&self, mut array: ArrayRef) -> Result<ArrayRef> {
        for name in self.member.iter().flat_map(|member| &member.path) {
            let child = array
                .as_struct_opt()
                .and_then(|parent| parent.column_by_name(name))
                .ok_or_else(|| Error::internal(format!("a struct lacks its field {name}")))?;
            array = match array.nulls().filter(|nulls| nulls.null_count() > 0) {
                Some(nulls) => masked(child.clone(), nulls)?,
                None => child.clone(),
            };
        }
        Ok(array)
    }

    pub fn holds_blobs(&self) -> bool {
        self.lance.is_blob()
    }

    pub(crate) fn has_nested_blobs(&self) -> bool {
        !self.lance.is_blob() && has_field(&self.lance, Field::is_blob_v2)
    }
}

/// The name by which a struct's field is a column. As in Lance, backticks quote a name that has a
/// dot.
pub fn member_name(parent: &str, name: &str) -> String {
    if name.contains(['.', '`']) {
        format!("{parent}.`{}`", name.replace('`', "``"))
    } else {
        format!("{parent}.{name}")
    }
}

/// Whether the field, or any field in it, is of some kind.
fn has_field(field: &Field, is_of_kind: fn(&Field) -> bool) -> bool {
    is_of_kind(field)
        || field
            .children
            .iter()
            .any(|child| has_field(child, is_of_kind))
}

fn json_as_text(stored: &ArrowField) -> ArrowField {
    let empty = RecordBatch::new_empty(Arc::new(ArrowSchema::new(vec![stored.clone()])));
    lance_arrow::json::convert_lance_json_to_arrow(&empty)
        .map_or_else(|_| stored.clone(), |batch| batch.schema().field(0).clone())
}
