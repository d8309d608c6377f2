//! Writing values of any Arrow type as plain text or as JSON.

use std::ops::Range;

use arrow::array::{Array, AsArray, GenericListViewArray, OffsetSizeTrait, downcast_run_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::error::Fallible;

/// Maps a row to something in a child array.
type Lookup<'a, T> = Box<dyn Fn(usize) -> T + 'a>;

/// A writer for the values of one array.
pub(super) struct ValueWriter<'a> {
    nulls: Option<NullBuffer>,
    kind: Kind<'a>,
}

enum Kind<'a> {
    /// Booleans and numbers, which JSON doesn't quote.
    Bare(ArrayFormatter<'a>),
    Text(ArrayFormatter<'a>),
    List(Lookup<'a, Range<usize>>, Box<ValueWriter<'a>>),
    Map(Lookup<'a, Range<usize>>, Box<[ValueWriter<'a>; 2]>),
    Object(ObjectWriter<'a>),
    /// Dictionaries, runs and unions: the value is in one of the children, at some row.
    Indirect(Lookup<'a, (usize, usize)>, Vec<ValueWriter<'a>>),
}

impl<'a> ValueWriter<'a> {
    pub fn new(array: &'a dyn Array) -> Fallible<Self> {
        use DataType::*;
        let list = |range, items: &'a dyn Array| {
            Fallible::Ok(Kind::List(range, Box::new(Self::new(items)?)))
        };
        let formatter =
            || ArrayFormatter::try_new(array, &FormatOptions::new().with_display_error(false));
        let kind = match array.data_type() {
            List(_) => {
                let array = array.as_list::<i32>();
                list(between(array.value_offsets()), array.values())?
            }
            LargeList(_) => {
                let array = array.as_list::<i64>();
                list(between(array.value_offsets()), array.values())?
            }
            ListView(_) => list(
                viewed(array.as_list_view::<i32>()),
                array.as_list_view::<i32>().values(),
            )?,
            LargeListView(_) => list(
                viewed(array.as_list_view::<i64>()),
                array.as_list_view::<i64>().values(),
            )?,
            FixedSizeList(_, size) => {
                let size = *size as usize;
                list(
                    Box::new(move |row| row * size..(row + 1) * size),
                    array.as_fixed_size_list().values(),
                )?
            }
            Map(..) => {
                let map = array.as_map();
                let entries = [Self::new(map.keys())?, Self::new(map.values())?];
                Kind::Map(between(map.value_offsets()), Box::new(entries))
            }
            Struct(fields) => {
                let names = fields.iter().map(|field| field.name());
                Kind::Object(ObjectWriter::new(names, array.as_struct().columns())?)
            }
            Dictionary(..) => {
                let dictionary = array.as_any_dictionary();
                let values = dictionary.values();
                // With no values every row is NULL, and the keys are never used.
                let keys = if values.is_empty() {
                    Vec::new()
                } else {
                    dictionary.normalized_keys()
                };
                Kind::Indirect(
                    Box::new(move |row| (0, keys[row])),
                    vec![Self::new(values)?],
                )
            }
            RunEndEncoded(..) => downcast_run_array! {
                array => {
                    let run = Box::new(|row| (0, array.get_physical_index(row)));
                    Kind::Indirect(run, vec![Self::new(array.values())?])
                },
                other => return Err(format!("{other} is not a valid type").into())
            },
            Union(fields, _) => {
                let union = array.as_union();
                let children = fields.iter().map(|(id, _)| Self::new(union.child(id)));
                let child = |row| fields.iter().position(|(id, _)| id == union.type_id(row));
                let lookup = move |row| (child(row).unwrap_or(0), union.value_offset(row));
                Kind::Indirect(Box::new(lookup), children.collect::<Fallible<_>>()?)
            }
            other if other.is_numeric() || *other == Boolean => Kind::Bare(formatter()?),
            _ => Kind::Text(formatter()?),
        };
        Ok(Self {
            nulls: array.logical_nulls(),
            kind,
        })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Whether the value is a number or a boolean.
    pub fn is_bare(&self, row: usize) -> bool {
        match &self.kind {
            Kind::Bare(_) => true,
            Kind::Indirect(lookup, children) => {
                let (child, row) = lookup(row);
                children[child].is_bare(row)
            }
            _ => false,
        }
    }

    /// Writes a value that is not NULL: a scalar as it is, and a nested one as JSON.
    pub fn write_plain(&self, row: usize, out: &mut String) -> Fallible<()> {
        match &self.kind {
            Kind::Bare(formatter) | Kind::Text(formatter) => Ok(formatter.value(row).write(out)?),
            Kind::Indirect(lookup, children) => {
                let (child, row) = lookup(row);
                children[child].write_plain(row, out)
            }
            _ => self.write_json(row, out),
        }
    }

    fn write_json(&self, row: usize, out: &mut String) -> Fallible<()> {
        let start = out.len();
        match &self.kind {
            _ if self.is_null(row) => out.push_str("null"),
            Kind::Text(_) => self.write_string(row, out)?,
            Kind::Bare(formatter) => {
                formatter.value(row).write(out)?;
                // JSON has no such numbers, and null would lose them.
                let name = match &out[start..] {
                    "NaN" => "\"NaN\"",
                    "inf" => "\"Infinity\"",
                    "-inf" => "\"-Infinity\"",
                    _ => return Ok(()),
                };
                out.replace_range(start.., name);
            }
            Kind::List(range, items) => enclose(['[', ']'], range(row), out, |item, out| {
                items.write_json(item, out)
            })?,
            Kind::Map(range, entries) => enclose(['{', '}'], range(row), out, |entry, out| {
                entries[0].write_string(entry, out)?;
                out.push(':');
                entries[1].write_json(entry, out)
            })?,
            Kind::Object(object) => object.write(row, out)?,
            Kind::Indirect(lookup, children) => {
                let (child, row) = lookup(row);
                children[child].write_json(row, out)?;
            }
        }
        Ok(())
    }

    /// Writes the plain text as a JSON string.
    fn write_string(&self, row: usize, out: &mut String) -> Fallible<()> {
        let start = out.len();
        out.push('"');
        self.write_plain(row, out)?;
        let text = &out[start + 1..];
        if text
            .bytes()
            .any(|byte| matches!(byte, ..b' ' | b'"' | b'\\'))
        {
            let escaped = serde_json::to_string(text)?;
            out.replace_range(start.., &escaped);
        } else {
            out.push('"');
        }
        Ok(())
    }
}

/// A writer for named columns, as one JSON object a row.
pub(super) struct ObjectWriter<'a>(Vec<(String, ValueWriter<'a>)>);

impl<'a> ObjectWriter<'a> {
    pub fn new<'n>(
        names: impl Iterator<Item = &'n String>,
        columns: &'a [arrow::array::ArrayRef],
    ) -> Fallible<Self> {
        let members = names.zip(columns);
        let members = members
            .map(|(name, column)| Ok((serde_json::to_string(name)?, ValueWriter::new(column)?)));
        members.collect::<Fallible<_>>().map(Self)
    }

    pub fn write(&self, row: usize, out: &mut String) -> Fallible<()> {
        enclose(['{', '}'], &self.0, out, |(key, values), out| {
            out.extend([key, ":"]);
            values.write_json(row, out)
        })
    }
}

fn enclose<T>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    write: impl Fn(T, &mut String) -> Fallible<()>,
) -> Fallible<()> {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        write(item, out)?;
    }
    out.push(close);
    Ok(())
}

fn between<O: OffsetSizeTrait>(offsets: &[O]) -> Lookup<'_, Range<usize>> {
    Box::new(|row| offsets[row].as_usize()..offsets[row + 1].as_usize())
}

fn viewed<O: OffsetSizeTrait>(array: &GenericListViewArray<O>) -> Lookup<'_, Range<usize>> {
    Box::new(|row| {
        let start = array.value_offset(row).as_usize();
        start..start + array.value_size(row).as_usize()
    })
}
