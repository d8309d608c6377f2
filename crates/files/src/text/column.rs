//! Parsing cells of text to a column of any type. A nested value is JSON text, which is split
//! into the cells of its child columns.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeListArray, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, FieldRef, Fields};
use arrow::error::ArrowError;

use super::number::DecimalMark;
use super::scalar::{Spelling, parse_scalars};
use crate::batch::BatchLimit;
use crate::error::excerpt;
use crate::json::syntax::{self, Container};
use crate::size::{min_row_bytes, row_slots, value_slots};
use crate::{names, unify};

/// The most values in one nested column of one batch. Sparse objects and NULL vectors take far
/// more memory than the text that they come from.
const MAX_SLOTS: usize = 1 << 26;

/// The text of one value, or `None` for NULL.
pub(crate) type Cell<'a> = Option<Cow<'a, str>>;
pub(super) type ParsedColumn = Result<ArrayRef, BadCell>;

/// A cell that doesn't fit its type. `row` counts from the start of the batch.
pub(crate) struct BadCell {
    pub row: usize,
    pub problem: String,
}

impl BadCell {
    pub fn new(row: usize, problem: impl Into<String>) -> Self {
        Self {
            row,
            problem: problem.into(),
        }
    }
}

impl From<ArrowError> for BadCell {
    fn from(error: ArrowError) -> Self {
        Self::new(0, format!("in this row or one soon after: {error}"))
    }
}

/// The limit with no more rows than can be parsed to these fields, however little text they have.
pub(crate) fn limit_for_fields(limit: BatchLimit, fields: &Fields) -> BatchLimit {
    let slots = row_slots(fields).max(1);
    // While it is parsed, each slot takes a `Cell`, which is several times the size of most values.
    let row_bytes = min_row_bytes(fields).max(slots.saturating_mul(size_of::<Cell>() / 4));
    BatchLimit {
        rows: limit.rows.min(MAX_SLOTS / slots),
        ..limit
    }
    .for_rows_of(row_bytes)
}

pub(crate) fn parse_column(
    cells: &[Cell],
    data_type: &DataType,
    spelling: &Spelling,
) -> ParsedColumn {
    use DataType::*;
    if value_slots(data_type).saturating_mul(cells.len()) > MAX_SLOTS {
        return Err(BadCell::new(
            0,
            "the nested values are too many; read them as text with --type",
        ));
    }
    let recast = |column| {
        unify::conform(&column, data_type).map_err(|cause| BadCell::new(0, cause.to_string()))
    };
    match data_type {
        List(item) => lists(cells, item, spelling),
        LargeList(item) | ListView(item) | LargeListView(item) => {
            recast(lists(cells, item, spelling)?)
        }
        FixedSizeList(item, size) => vectors(cells, item, *size, spelling),
        Struct(fields) => structs(cells, fields, spelling),
        Map(entry, sorted) => maps(cells, entry, *sorted, spelling),
        Dictionary(_, values) => recast(parse_column(cells, values, spelling)?),
        RunEndEncoded(_, values) => recast(parse_column(cells, values.data_type(), spelling)?),
        _ => parse_scalars(cells, data_type, spelling),
    }
}

/// Parses the values inside containers, where JSON's spelling holds. `parent` gives the row that
/// a value came from, or `None` for the padding under a NULL.
fn children(
    cells: &[Cell],
    field: &FieldRef,
    outer: &Spelling,
    parent: impl Fn(usize) -> Option<usize>,
) -> ParsedColumn {
    let mut missing = (0..cells.len()).filter(|&index| cells[index].is_none());
    if !field.is_nullable()
        && let Some(row) = missing.find_map(&parent)
    {
        return Err(BadCell::new(
            row,
            format!("\"{}\" can't be null", field.name()),
        ));
    }
    let spelling = Spelling {
        mark: DecimalMark::Point,
        missing_words: false,
        ..outer.clone()
    };
    parse_column(cells, field.data_type(), &spelling)
        .map_err(|bad| BadCell::new(parent(bad.row).unwrap_or(0), bad.problem))
}

fn validity(cells: &[Cell], spelling: &Spelling) -> NullBuffer {
    cells
        .iter()
        .map(|cell| spelling.present(cell).is_some())
        .collect()
}

/// The keys and values of a column of containers, end to end.
struct Flattened<'a> {
    keys: Vec<Cell<'a>>,
    values: Vec<Cell<'a>>,
    offsets: OffsetBuffer<i32>,
}

impl<'a> Flattened<'a> {
    /// With a `size`, each container must hold that many values, and a NULL is padded to it.
    fn new(
        cells: &'a [Cell],
        container: Container,
        size: Option<usize>,
        spelling: &Spelling,
    ) -> Result<Self, BadCell> {
        let mut keys = Vec::new();
        let mut values = Vec::new();
        let mut lengths = Vec::new();
        for (row, cell) in cells.iter().enumerate() {
            let start = values.len();
            match spelling.present(cell) {
                None => values.resize(start + size.unwrap_or(0), None),
                Some(text) => syntax::split(text, container, |key, value| {
                    if container == Container::Object {
                        keys.push(Some(key));
                    }
                    values.push(syntax::cell(value)?);
                    Ok(())
                })
                .map_err(|problem| BadCell::new(row, problem))?,
            }
            let length = values.len() - start;
            if let Some(size) = size.filter(|size| *size != length) {
                let problem = format!("the vector has {length} values, but must have {size}");
                return Err(BadCell::new(row, problem));
            }
            lengths.push(length);
        }
        Ok(Self {
            keys,
            values,
            offsets: OffsetBuffer::from_lengths(lengths),
        })
    }

    fn parent(&self, index: usize) -> Option<usize> {
        self.offsets
            .partition_point(|&offset| offset as usize <= index)
            .checked_sub(1)
    }
}

fn lists(cells: &[Cell], item: &FieldRef, spelling: &Spelling) -> ParsedColumn {
    let flat = Flattened::new(cells, Container::Array, None, spelling)?;
    let values = children(&flat.values, item, spelling, |index| flat.parent(index))?;
    let nulls = Some(validity(cells, spelling));
    Ok(Arc::new(ListArray::try_new(
        item.clone(),
        flat.offsets,
        values,
        nulls,
    )?))
}

fn vectors(cells: &[Cell], item: &FieldRef, size: i32, spelling: &Spelling) -> ParsedColumn {
    let flat = Flattened::new(
        cells,
        Container::Array,
        Some(size.unsigned_abs() as usize),
        spelling,
    )?;
    let nulls = validity(cells, spelling);
    let parent = |index| {
        flat.parent(index)
            .filter(|&row| row < nulls.len() && nulls.is_valid(row))
    };
    let values = children(&flat.values, item, spelling, parent)?;
    Ok(Arc::new(FixedSizeListArray::try_new(
        item.clone(),
        size,
        values,
        Some(nulls),
    )?))
}

fn maps(cells: &[Cell], entry: &FieldRef, sorted: bool, spelling: &Spelling) -> ParsedColumn {
    let DataType::Struct(fields) = entry.data_type() else {
        return Err(BadCell::new(0, "the map type has no keys and values"));
    };
    let flat = Flattened::new(cells, Container::Object, None, spelling)?;
    let columns = [&flat.keys, &flat.values].into_iter().zip(fields);
    let columns =
        columns.map(|(cells, field)| children(cells, field, spelling, |i| flat.parent(i)));
    let entries = StructArray::try_new(fields.clone(), columns.collect::<Result<_, _>>()?, None)?;
    let nulls = Some(validity(cells, spelling));
    Ok(Arc::new(MapArray::try_new(
        entry.clone(),
        flat.offsets,
        entries,
        nulls,
        sorted,
    )?))
}

fn structs(cells: &[Cell], fields: &Fields, spelling: &Spelling) -> ParsedColumn {
    let nulls = validity(cells, spelling);
    let parent = |row| (row < nulls.len() && nulls.is_valid(row)).then_some(row);
    let split = split_objects(
        cells.iter().map(|cell| spelling.present(cell)),
        fields,
        false,
    )?;
    let columns = split
        .iter()
        .zip(fields)
        .map(|(cells, field)| children(cells, field, spelling, parent));
    let columns = columns.collect::<Result<_, _>>()?;
    Ok(Arc::new(StructArray::try_new_with_length(
        fields.clone(),
        columns,
        Some(nulls),
        cells.len(),
    )?))
}

/// Splits JSON objects into the cells of each field. A key that is absent is NULL.
pub(crate) fn split_objects<'a>(
    objects: impl Iterator<Item = Option<&'a str>>,
    fields: &Fields,
    skips_other_keys: bool,
) -> Result<Vec<Vec<Cell<'a>>>, BadCell> {
    split_values(objects, fields, skips_other_keys, syntax::cell)
}

/// Like [`split_objects`], with whatever `read` makes of each value's text.
pub(crate) fn split_values<'a, T: Clone>(
    objects: impl Iterator<Item = Option<&'a str>>,
    fields: &Fields,
    skips_other_keys: bool,
    read: impl Fn(&'a str) -> Result<Option<T>, String>,
) -> Result<Vec<Vec<Option<T>>>, BadCell> {
    let by_name: HashMap<&str, usize> = fields.iter().map(|f| f.name().as_str()).zip(0..).collect();
    let mut columns = vec![Vec::new(); fields.len()];
    for (row, object) in objects.enumerate() {
        let mut next = 0;
        let store = |key: Cow<str>, value: &'a str| {
            // Keys usually come in the same order in every row.
            let in_order = fields
                .get(next)
                .filter(|field| *field.name() == key)
                .map(|_| next);
            let index = in_order
                .or_else(|| by_name.get(key.as_ref()).copied())
                .or_else(|| names::position(fields, &key));
            let index = match index {
                Some(index) => index,
                None if skips_other_keys => return Ok(()),
                None => {
                    return Err(format!(
                        "the table has no column or field named {}; --add-columns adds it, and --ignore-extra leaves it out",
                        excerpt(&key)
                    ));
                }
            };
            if columns[index].len() > row {
                return Err(format!(
                    "the key {} appears twice in one object",
                    excerpt(&key)
                ));
            }
            columns[index].push(read(value)?);
            next = index + 1;
            Ok(())
        };
        if let Some(object) = object {
            syntax::split(object, Container::Object, store)
                .map_err(|problem| BadCell::new(row, problem))?;
        }
        columns
            .iter_mut()
            .for_each(|column| column.resize(row + 1, None));
    }
    Ok(columns)
}
