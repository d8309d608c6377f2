//! Working out the types of JSON values from all of them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::syntax::{self, Container};
use crate::names;
use crate::text::number::{DecimalMark, Number, NumberSummary, is_special};
use crate::text::time::{DateSummary, DateTime};
use crate::text::{MAX_COLUMNS, Settings};

/// What the values at one place in the rows have in common.
enum ValueType {
    Unknown,
    /// Only strings such as `"NaN"`, which are floats if numbers join them.
    Special,
    Boolean,
    Number(NumberSummary),
    DateTime(DateSummary),
    List(Box<ValueType>),
    Object(ObjectType),
    /// Strings, or values of different kinds.
    Text,
    Declared(Field),
    /// A declared struct, or a list of them, and what its values look like. They may have more fields.
    Open(Field, Box<ValueType>),
}

/// The keys of objects, in the order that they first appeared.
#[derive(Default)]
struct ObjectType {
    members: Vec<(String, ValueType)>,
    by_key: HashMap<String, usize>,
}

/// The columns of a file.
pub(super) struct Inference<'a> {
    columns: ObjectType,
    context: Context<'a>,
}

struct Context<'a> {
    settings: &'a Settings,
    keys: usize,
}

impl<'a> Inference<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self {
            columns: ObjectType::default(),
            context: Context { settings, keys: 0 },
        }
    }

    pub fn add(&mut self, row: &str) -> Result<(), String> {
        self.columns.add(row, true, &mut self.context)
    }

    pub fn fields(&self) -> Fields {
        self.columns.fields()
    }
}

impl ObjectType {
    fn add(&mut self, object: &str, is_row: bool, context: &mut Context) -> Result<(), String> {
        let mut next = 0;
        syntax::split(object, Container::Object, |key, value| {
            let in_order = self
                .members
                .get(next)
                .filter(|(name, _)| *name == key)
                .map(|_| next);
            let index = match in_order.or_else(|| self.by_key.get(key.as_ref()).copied()) {
                Some(index) => index,
                None => self.insert(key, is_row, context)?,
            };
            next = index + 1;
            self.members[index].1.add(value, context)
        })
    }

    fn insert(
        &mut self,
        key: Cow<str>,
        is_row: bool,
        context: &mut Context,
    ) -> Result<usize, String> {
        context.keys += 1;
        if context.keys > MAX_COLUMNS {
            return Err(format!(
                "the objects have more than the limit of {MAX_COLUMNS} different keys; \
                 --type COLUMN=text reads a column as JSON text"
            ));
        }
        let (name, value_type) = match is_row.then(|| context.settings.declared(&key)).flatten() {
            Some(field)
                if context.settings.options.takes_extra && has_members(field.data_type()) =>
            {
                (
                    field.name().clone(),
                    ValueType::Open(field, Box::new(ValueType::Unknown)),
                )
            }
            Some(field) => (field.name().clone(), ValueType::Declared(field)),
            None => (key.to_string(), ValueType::Unknown),
        };
        // Keys that differ in letter case may name one declared column.
        let index = *self.by_key.entry(name.clone()).or_insert_with(|| {
            self.members.push((name, value_type));
            self.members.len() - 1
        });
        self.by_key.insert(key.into_owned(), index);
        Ok(index)
    }

    fn fields(&self) -> Fields {
        let field = |(name, value_type): &(String, ValueType)| match value_type {
            ValueType::Declared(field) => field.clone(),
            ValueType::Open(field, _) => field.clone().with_data_type(value_type.data_type()),
            _ => Field::new(name, value_type.data_type(), true),
        };
        self.members.iter().map(field).collect()
    }
}

impl ValueType {
    fn add(&mut self, value: &str, context: &mut Context) -> Result<(), String> {
        let first = value.bytes().next().unwrap_or_default();
        if value == "null" {
            return Ok(());
        }
        let special = is_special(value.trim_matches('"'));
        let numeric = !matches!(first, b'"' | b'[' | b'{' | b't' | b'f');
        match (&*self, first) {
            (Self::Unknown | Self::Special, _) if numeric => {
                let mut summary = NumberSummary::default();
                if matches!(self, Self::Special) {
                    summary.add_special();
                }
                *self = Self::Number(summary);
            }
            (Self::Unknown, b'"') if special => *self = Self::Special,
            (Self::Unknown, b'"') => *self = Self::DateTime(DateSummary::default()),
            (Self::Unknown, b'[') => *self = Self::List(Box::new(Self::Unknown)),
            (Self::Unknown, b'{') => *self = Self::Object(ObjectType::default()),
            (Self::Unknown, _) => *self = Self::Boolean,
            _ => {}
        }
        match (&mut *self, first) {
            (Self::Text | Self::Declared(_), _) | (Self::Boolean, b't' | b'f') => {}
            (Self::Open(_, seen), _) => seen.add(value, context)?,
            (Self::Special, _) if special => {}
            (Self::Number(summary), _) if special => summary.add_special(),
            (Self::Number(summary), _) if numeric => match Number::parse(value, DecimalMark::Point)
            {
                Some(number) if !number.is_code => summary.add(&number),
                _ => *self = Self::Text,
            },
            (Self::DateTime(summary), b'"') => {
                match parse_date_time(&syntax::unquote(value)?, context.settings) {
                    Some(date_time) => summary.add(&date_time),
                    None => *self = Self::Text,
                }
            }
            (Self::List(item), b'[') => {
                syntax::split(value, Container::Array, |_, value| item.add(value, context))?;
            }
            (Self::Object(object), b'{') => object.add(value, false, context)?,
            _ => *self = Self::Text,
        }
        Ok(())
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Unknown => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Number(summary) => summary.data_type(),
            Self::DateTime(summary) => summary.data_type(),
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Object(object) if !object.members.is_empty() => DataType::Struct(object.fields()),
            Self::Object(_) | Self::Special | Self::Text => DataType::Utf8,
            Self::Declared(field) => field.data_type().clone(),
            Self::Open(field, seen) => extended(field.data_type(), &seen.data_type()),
        }
    }
}

fn has_members(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) => has_members(item.data_type()),
        other => matches!(other, DataType::Struct(_)),
    }
}

/// A declared type, whose structs also have the fields that were `seen` in them.
fn extended(declared: &DataType, seen: &DataType) -> DataType {
    let extend = |field: &FieldRef, seen: &FieldRef| {
        Arc::new(Field::clone(field).with_data_type(extended(field.data_type(), seen.data_type())))
    };
    match (declared, seen) {
        (DataType::List(item), DataType::List(seen)) => DataType::List(extend(item, seen)),
        (DataType::LargeList(item), DataType::List(seen)) => {
            DataType::LargeList(extend(item, seen))
        }
        (DataType::Struct(declared), DataType::Struct(seen)) => {
            let mut fields = declared.to_vec();
            for seen in seen {
                match names::position(declared, seen.name()) {
                    Some(place) => fields[place] = extend(&fields[place], seen),
                    None => fields.push(seen.clone()),
                }
            }
            DataType::Struct(fields.into())
        }
        _ => declared.clone(),
    }
}

/// JSON says that strings are strings, so only ISO 8601 and the user's format count as dates.
fn parse_date_time(text: &str, settings: &Settings) -> Option<DateTime> {
    let custom = settings
        .date_format
        .as_ref()
        .and_then(|format| format.parse(text));
    let iso = matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, ..]);
    custom.or_else(|| DateTime::parse(text, None, None).filter(|_| iso))
}
