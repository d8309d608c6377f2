//! A table's columns, as Lance stores them and as Arrow shows them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, FieldRef, Schema as ArrowSchema, SchemaRef};
use lance_core::datatypes::{Field, Schema};

use crate::error::{lance_message, parse};
use crate::nested::with_wide_keys;
use crate::{Error, Result, Shape};

const KEY: &str = "lance-schema:unenforced-primary-key";
const KEY_POSITION: &str = "lance-schema:unenforced-primary-key:position";
pub(crate) const FIELD_ID: &str = "lance:field_id";

/// A top-level field. Data files identify it by id, not by name.
#[derive(Debug, PartialEq)]
pub struct Column {
    /// The field as readers see it: a blob is its bytes, JSON is text, and a dictionary's keys have
    /// at least 32 bits.
    pub field: FieldRef,
    /// `field`, but with dictionary keys of their stored width.
    declared: FieldRef,
    /// `None` for a column that is left to Lance's decoder.
    pub(crate) shape: Option<Shape>,
    /// The type that decoded arrays are converted to: `field`, but with JSON in its stored form.
    pub(crate) stored_field: FieldRef,
    pub(crate) lance: Field,
}

impl Column {
    pub(crate) fn new(lance: &Field) -> Arc<Self> {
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
        let stored_field = with_wide_keys(&Arc::new(stored_field));
        Arc::new(Self {
            field: with_wide_keys(&declared),
            shape,
            declared,
            stored_field,
            lance: lance.clone(),
        })
    }

    pub fn id(&self) -> i32 {
        self.lance.id
    }

    /// Whether each row is a single value, stored as readers see it. Filters, zone maps and
    /// grouping require that.
    pub fn is_flat(&self) -> bool {
        self.shape.is_some()
    }

    pub(crate) fn has_nested_blobs(&self) -> bool {
        fn has_blobs(field: &Field) -> bool {
            field.is_blob_v2() || field.children.iter().any(has_blobs)
        }
        !self.lance.is_blob() && has_blobs(&self.lance)
    }
}

fn json_as_text(stored: &ArrowField) -> ArrowField {
    let empty =
        arrow::array::RecordBatch::new_empty(Arc::new(ArrowSchema::new(vec![stored.clone()])));
    lance_arrow::json::convert_lance_json_to_arrow(&empty)
        .map_or_else(|_| stored.clone(), |batch| batch.schema().field(0).clone())
}

#[derive(Debug)]
pub struct TableSchema {
    pub columns: Vec<Arc<Column>>,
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
        let positions = lance
            .fields
            .iter()
            .enumerate()
            .rev()
            .map(|(at, field)| (field.name.clone(), at))
            .collect();
        Ok(Arc::new(Self {
            columns,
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

    /// Whether files written for `other` can be added to a table of this schema.
    pub fn same_columns(&self, other: &Self) -> bool {
        self.columns == other.columns
    }

    pub fn key_names(&self) -> Vec<String> {
        self.key
            .iter()
            .map(|&column| self.arrow.field(column).name().clone())
            .collect()
    }

    /// The column of exactly that name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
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
