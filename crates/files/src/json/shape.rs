//! Working out the types of JSON values from all of them.

use std::borrow::Cow;
use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Fields};

use super::syntax::{self, Container};
use crate::text::number::{Extent, Mark, Number, is_special};
use crate::text::time::{Moment, Span};
use crate::text::{MAX_COLUMNS, Settings};

/// What the values at one place in the rows have in common.
enum Shape {
    Unknown,
    /// Only strings such as `"NaN"`, which are floats if numbers join them.
    Special,
    Boolean,
    Number(Extent),
    Moment(Span),
    List(Box<Shape>),
    Object(Members),
    /// Strings, or values of different kinds.
    Text,
    Declared(Field),
}

/// The keys of objects, in the order that they first appeared.
#[derive(Default)]
struct Members {
    shapes: Vec<(String, Shape)>,
    by_key: HashMap<String, usize>,
}

/// The columns of a file.
pub(super) struct Inference<'a> {
    columns: Members,
    context: Context<'a>,
}

struct Context<'a> {
    settings: &'a Settings,
    keys: usize,
}

impl<'a> Inference<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self {
            columns: Members::default(),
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

impl Members {
    fn add(&mut self, object: &str, is_row: bool, context: &mut Context) -> Result<(), String> {
        let mut next = 0;
        syntax::split(object, Container::Object, |key, value| {
            let in_order = self
                .shapes
                .get(next)
                .filter(|(name, _)| *name == key)
                .map(|_| next);
            let index = match in_order.or_else(|| self.by_key.get(key.as_ref()).copied()) {
                Some(index) => index,
                None => self.insert(key, is_row, context)?,
            };
            next = index + 1;
            self.shapes[index].1.add(value, context)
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
        let (name, shape) = match is_row.then(|| context.settings.declared(&key)).flatten() {
            Some(field) => (field.name().clone(), Shape::Declared(field)),
            None => (key.to_string(), Shape::Unknown),
        };
        // Keys that differ in letter case may name one declared column.
        let index = *self.by_key.entry(name.clone()).or_insert_with(|| {
            self.shapes.push((name, shape));
            self.shapes.len() - 1
        });
        self.by_key.insert(key.into_owned(), index);
        Ok(index)
    }

    fn fields(&self) -> Fields {
        let field = |(name, shape): &(String, Shape)| match shape {
            Shape::Declared(field) => field.clone(),
            _ => Field::new(name, shape.data_type(), true),
        };
        self.shapes.iter().map(field).collect()
    }
}

impl Shape {
    fn add(&mut self, value: &str, context: &mut Context) -> Result<(), String> {
        let first = value.bytes().next().unwrap_or_default();
        if value == "null" {
            return Ok(());
        }
        let special = is_special(value.trim_matches('"'));
        let numeric = !matches!(first, b'"' | b'[' | b'{' | b't' | b'f');
        match (&*self, first) {
            (Self::Unknown | Self::Special, _) if numeric => {
                let mut extent = Extent::default();
                if matches!(self, Self::Special) {
                    extent.add_special();
                }
                *self = Self::Number(extent);
            }
            (Self::Unknown, b'"') if special => *self = Self::Special,
            (Self::Unknown, b'"') => *self = Self::Moment(Span::default()),
            (Self::Unknown, b'[') => *self = Self::List(Box::new(Self::Unknown)),
            (Self::Unknown, b'{') => *self = Self::Object(Members::default()),
            (Self::Unknown, _) => *self = Self::Boolean,
            _ => {}
        }
        match (&mut *self, first) {
            (Self::Text | Self::Declared(_), _) | (Self::Boolean, b't' | b'f') => {}
            (Self::Special, _) if special => {}
            (Self::Number(extent), _) if special => extent.add_special(),
            (Self::Number(extent), _) if numeric => match Number::parse(value, Mark::Point) {
                Some(number) if !number.is_code => extent.add(&number),
                _ => *self = Self::Text,
            },
            (Self::Moment(span), b'"') => {
                match moment(&syntax::unquote(value)?, context.settings) {
                    Some(moment) => span.add(&moment),
                    None => *self = Self::Text,
                }
            }
            (Self::List(item), b'[') => {
                syntax::split(value, Container::Array, |_, value| item.add(value, context))?;
            }
            (Self::Object(members), b'{') => members.add(value, false, context)?,
            _ => *self = Self::Text,
        }
        Ok(())
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Unknown => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Number(extent) => extent.data_type(),
            Self::Moment(span) => span.data_type(),
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Object(members) if !members.shapes.is_empty() => {
                DataType::Struct(members.fields())
            }
            Self::Object(_) | Self::Special | Self::Text => DataType::Utf8,
            Self::Declared(field) => field.data_type().clone(),
        }
    }
}

/// JSON says that strings are strings, so only ISO 8601 and the user's format count as dates.
fn moment(text: &str, settings: &Settings) -> Option<Moment> {
    let custom = settings
        .date_format
        .as_ref()
        .and_then(|format| format.parse(text));
    let iso = matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, ..]);
    custom.or_else(|| Moment::parse(text, None, None).filter(|_| iso))
}
