//! A table's columns, as Lance stores them and as Arrow shows them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, FieldRef, Schema as ArrowSchema, SchemaRef};
use lance_core::datatypes::{Field, Schema};

use crate::error::{lance_message, parse};
use crate::{Column, Error, Result};

pub(crate) const KEY: &str = "lance-schema:unenforced-primary-key";
pub(crate) const KEY_POSITION: &str = "lance-schema:unenforced-primary-key:position";
pub(crate) const FIELD_ID: &str = "lance:field_id";

/// A column is known by its position. The top-level ones come first. The position after them stands
/// for each row's address, and the fields of structs follow it.
#[derive(Debug)]
pub struct TableSchema {
    /// The top-level columns.
    pub columns: Vec<Arc<Column>>,
    /// The fields of structs.
    members: Vec<Arc<Column>>,
    pub arrow: SchemaRef,
    /// The columns as the user declared them. This differs from `arrow` only for dictionaries with
    /// keys of 8 or 16 bits.
    pub declared: SchemaRef,
    /// The positions of the primary key's columns, in key order. Empty if there is no key, or if it
    /// lies inside a struct.
    pub key: Vec<usize>,
    pub(crate) lance: Schema,
    positions: HashMap<String, usize>,
}

impl TableSchema {
    pub(crate) fn of(lance: &Schema) -> Result<Arc<Self>> {
        let columns: Vec<_> =
            parse(|| Ok::<_, Error>(lance.fields.iter().map(Column::new).collect()))?;
        let fields: Vec<_> = columns.iter().map(|column| column.field.clone()).collect();
        let arrow = Arc::new(ArrowSchema::new_with_metadata(
            fields,
            lance.metadata.clone(),
        ));
        let declared: Vec<_> = columns
            .iter()
            .map(|column| column.declared.clone())
            .collect();
        let declared = Arc::new(ArrowSchema::new_with_metadata(
            declared,
            lance.metadata.clone(),
        ));
        let position = |field: &&Field| columns.iter().position(|column| column.id() == field.id);
        let key = lance
            .unenforced_primary_key()
            .iter()
            .map(position)
            .collect::<Option<_>>()
            .unwrap_or_default();
        let mut members = Vec::new();
        parse(|| {
            columns.iter().for_each(|top| top.add_members(&mut members));
            Ok::<_, Error>(())
        })?;
        // Where two columns share a name, the first has it.
        let mut positions = HashMap::new();
        let of_members = members.iter().zip(columns.len() + 1..);
        for (column, position) in columns.iter().zip(0..).chain(of_members) {
            let name = column.field.name().clone();
            positions.entry(name).or_insert(position);
        }
        Ok(Arc::new(Self {
            columns,
            members,
            arrow,
            declared,
            key,
            lance: lance.clone(),
            positions,
        }))
    }

    /// Derives a new table's schema from that of its `rows`. `key`, if given, replaces any primary
    /// key that they declare.
    pub fn design(rows: &ArrowSchema, key: Option<&[usize]>) -> Result<Arc<Self>> {
        if rows.fields().is_empty() {
            return Err(Error::invalid("a table needs at least one column"));
        }
        let mut fields = Vec::new();
        let mut names = HashSet::new();
        for (index, field) in rows.fields().iter().enumerate() {
            if !names.insert(field.name()) {
                return Err(Error::invalid(format!(
                    "two columns are named {}",
                    field.name()
                )));
            }
            let mut field = storable(field);
            crate::names::check_column(&field)?;
            if let Some(key) = key {
                field
                    .metadata_mut()
                    .retain(|name, _| !name.starts_with(KEY));
                if let Some(position) = key.iter().position(|&column| column == index) {
                    field.metadata_mut().extend([
                        (KEY.into(), "true".into()),
                        (KEY_POSITION.into(), (position + 1).to_string()),
                    ]);
                    field.set_nullable(false);
                }
            }
            let unsupported = |_| {
                Error::unsupported(format!(
                    "Lance cannot store column {} of type {}",
                    field.name(),
                    field.data_type()
                ))
            };
            parse(|| Field::try_from(&field).map(|stored| stored.data_type()))
                .map_err(unsupported)?;
            fields.push(field);
        }
        let invalid = |error| Error::invalid(lance_message(error));
        let empty = arrow::array::RecordBatch::new_empty(Arc::new(ArrowSchema::new_with_metadata(
            fields,
            rows.metadata().clone(),
        )));
        let lance = Schema::try_from(
            lance_arrow::json::convert_json_columns(&empty)?
                .schema()
                .as_ref(),
        )
        .map_err(invalid)?;
        Self::of(&lance)
    }

    /// Some of the top-level columns, with the same ids.
    pub fn select(&self, columns: &[usize]) -> Result<Arc<Self>> {
        let fields = columns
            .iter()
            .map(|&column| self.lance.fields[column].clone());
        Self::of(&Schema {
            fields: fields.collect(),
            metadata: self.lance.metadata.clone(),
        })
    }

    /// Whether files written for `other` can be added to a table of this schema.
    pub fn same_columns(&self, other: &Self) -> bool {
        self.columns == other.columns
    }

    /// Whether the same columns identify a row, though they may have been renamed or widened.
    pub fn has_key_like(&self, other: &Self) -> bool {
        let is_like = |(&own, &theirs): (&usize, &usize)| {
            let (own, theirs) = (&self.columns[own], &other.columns[theirs]);
            own.id() == theirs.id() || own.field.name() == theirs.field.name()
        };
        self.key.len() == other.key.len() && self.key.iter().zip(&other.key).all(is_like)
    }

    pub fn key_names(&self) -> Vec<String> {
        self.key
            .iter()
            .map(|&column| self.arrow.field(column).name().clone())
            .collect()
    }

    /// The top-level column of exactly that name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.position_of_path(name)
            .filter(|&position| position < self.columns.len())
    }

    /// The top-level column or the struct's field that has exactly that name.
    pub fn position_of_path(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// The column at any position. `None` for the address, and past the last field.
    #[inline]
    pub fn get(&self, position: usize) -> Option<&Arc<Column>> {
        let member = || {
            self.members
                .get(position.checked_sub(self.columns.len() + 1)?)
        };
        self.columns.get(position).or_else(member)
    }

    /// The column at a position that must be one of a column.
    #[inline]
    pub fn column(&self, position: usize) -> &Arc<Column> {
        match self.columns.get(position) {
            Some(column) => column,
            None => &self.members[position - self.columns.len() - 1],
        }
    }

    /// The name of the field that has an id, after those of the fields around it.
    pub fn path_of(&self, id: i32) -> Option<String> {
        self.lance.field_path(id).ok()
    }

    /// One more than the last position.
    pub fn positions(&self) -> usize {
        self.columns.len() + 1 + self.members.len()
    }

    /// The position of the column or the struct's field that has some id.
    pub fn position_of_id(&self, id: i32) -> Option<usize> {
        let mut columns = self.all_columns();
        columns.find_map(|(position, column)| (column.id() == id).then_some(position))
    }

    /// The position of a column or a struct's field: of exactly that name, or else the only one in
    /// any letter case.
    pub fn find_path(&self, name: &str) -> Option<usize> {
        self.position_of_path(name).or_else(|| {
            let lowercase = name.to_lowercase();
            let columns = self.all_columns();
            let mut alike = columns.filter(|(_, of)| of.field.name().to_lowercase() == lowercase);
            let (position, _) = alike.next().filter(|_| alike.next().is_none())?;
            Some(position)
        })
    }

    /// Every top-level column and every field of a struct, with its position.
    pub fn all_columns(&self) -> impl Iterator<Item = (usize, &Arc<Column>)> {
        (0..self.positions()).filter_map(|position| Some((position, self.get(position)?)))
    }

    /// The Arrow schema of some columns.
    pub fn project(&self, positions: &[usize]) -> ArrowSchema {
        let fields = positions
            .iter()
            .map(|&position| self.column(position).field.clone());
        ArrowSchema::new(fields.collect::<Vec<_>>())
    }

    /// Finds a column by name: exactly, or else in any letter case.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.position(name)
            .or_else(|| find_column(&self.arrow, name))
    }
}

/// Finds a column by name: exactly, or else in any letter case if only one matches so.
pub fn find_column(schema: &ArrowSchema, name: &str) -> Option<usize> {
    let lowercase = name.to_lowercase();
    let mut alike = (0..schema.fields().len())
        .filter(|&index| schema.field(index).name().to_lowercase() == lowercase);
    schema
        .index_of(name)
        .ok()
        .or_else(|| alike.next().filter(|_| alike.next().is_none()))
}

/// The field with each type that Lance lacks replaced by the one that holds the same values.
fn storable(field: &ArrowField) -> ArrowField {
    let child = |child: &FieldRef| Arc::new(storable(child));
    let data_type = match field.data_type() {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::List(item) | DataType::ListView(item) => DataType::List(child(item)),
        DataType::LargeList(item) | DataType::LargeListView(item) => {
            DataType::LargeList(child(item))
        }
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(child(item), *size),
        DataType::Map(entries, _) => DataType::Map(child(entries), false),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(child).collect()),
        DataType::Dictionary(code, value) if **value == DataType::Utf8View => {
            DataType::Dictionary(code.clone(), Box::new(DataType::Utf8))
        }
        DataType::RunEndEncoded(_, values) => storable(values).data_type().clone(),
        other => other.clone(),
    };
    let mut field = field.clone().with_data_type(data_type);
    field
        .metadata_mut()
        .retain(|name, _| name != FIELD_ID && name != "PARQUET:field_id");
    field
}
