//! A table's columns, as Lance stores them and as Arrow shows them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, FieldRef, Schema as ArrowSchema, SchemaRef};
use lance_core::datatypes::{Field, Schema};

use crate::error::{lance_message, parse};
use crate::{Error, Result, Shape};

const KEY: &str = "lance-schema:unenforced-primary-key";
const KEY_POSITION: &str = "lance-schema:unenforced-primary-key:position";
pub(crate) const FIELD_ID: &str = "lance:field_id";

/// A top-level field. Its id, not its name, finds it in a file.
#[derive(Debug, PartialEq)]
pub struct Column {
    /// As readers see it: a blob is its bytes, and JSON is text.
    pub field: FieldRef,
    /// `None` unless the column is flat, and is stored as readers see it.
    pub shape: Option<Shape>,
    pub(crate) stored_field: ArrowField,
    pub(crate) lance: Field,
}

impl Column {
    pub(crate) fn new(lance: &Field) -> Arc<Self> {
        let stored_field = match lance.is_blob() {
            true => ArrowField::new(&lance.name, DataType::LargeBinary, lance.nullable),
            false => ArrowField::from(lance),
        };
        let is_json = lance_arrow::json::has_json_fields(&stored_field);
        let field = if is_json {
            json_as_text(&stored_field)
        } else {
            stored_field.clone()
        };
        let shape = Shape::of(field.data_type()).filter(|_| !is_json && !lance.is_blob());
        Arc::new(Self {
            field: Arc::new(field),
            shape,
            stored_field,
            lance: lance.clone(),
        })
    }

    pub fn id(&self) -> i32 {
        self.lance.id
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
    /// The columns of the key, in its order. Empty if there is none, or if it lies inside a struct.
    pub key: Vec<usize>,
    pub(crate) lance: Schema,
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
        let position = |field: &&Field| columns.iter().position(|column| column.id() == field.id);
        let key = lance
            .unenforced_primary_key()
            .iter()
            .map(position)
            .collect::<Option<_>>()
            .unwrap_or_default();
        Ok(Arc::new(Self {
            columns,
            arrow,
            key,
            lance: lance.clone(),
        }))
    }

    /// The schema of a new table that holds such rows. `key` replaces any key that they declare.
    pub fn design(rows: &ArrowSchema, key: Option<&[usize]>) -> Result<Arc<Self>> {
        if rows.fields().is_empty() {
            return Err(Error::invalid("a table needs at least one column"));
        }
        let mut fields = Vec::new();
        for (index, field) in rows.fields().iter().enumerate() {
            if rows.fields()[..index]
                .iter()
                .any(|earlier| earlier.name() == field.name())
            {
                return Err(Error::invalid(format!(
                    "two columns are named {}",
                    field.name()
                )));
            }
            let mut field = storable(field);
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

    /// Finds a column by name: exactly, or else in any letter case.
    pub fn find(&self, name: &str) -> Option<usize> {
        find_column(&self.arrow, name)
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
