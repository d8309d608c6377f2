//! The columns of the tier's rows, and how rows that were stored under an older schema map onto
//! them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray, make_array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter, not, nullif};
use arrow::datatypes::{
    DataType, Field as ArrowField, FieldRef, Fields, Schema as ArrowSchema, SchemaRef,
};
use lance_core::datatypes::Field;
use lance_file::version::ConcreteFileVersion;

use super::{Entry, Tier};
use crate::error::parse;
use crate::file::blob;
use crate::nested::{has_null_struct, has_struct};
use crate::schema::FIELD_ID;
use crate::write::Dictionaries;
use crate::{
    Error, Manifest, Result, TableSchema, if_found, inherit_nulls, list_versions, normalize,
    split_by_dictionaries,
};

/// The name of the boolean column that marks a row as the deletion of its key.
pub(crate) const TOMBSTONE: &str = "_tombstone";

/// The schema of the fresh tier's rows, derived from one version of the table.
pub struct Layout {
    pub manifest: Arc<Manifest>,
    /// The table's columns, all nullable except the key, and then a flag that marks a row as the
    /// deletion of its key.
    pub schema: Arc<TableSchema>,
    /// `schema` with the types that values are stored in.
    stored: SchemaRef,
    /// The schema of log entries: `stored`, with the table's field ids in the fields' metadata.
    pub(super) logged: ArrowSchema,
    /// Memoizes [`Self::was_renamed`], by field id and old name.
    renames: Mutex<HashMap<(i32, String), bool>>,
}

impl Layout {
    pub fn of(manifest: &Arc<Manifest>) -> Result<Arc<Self>> {
        let table = &manifest.schema;
        let root = manifest.store.root();
        if table.key.is_empty() && !table.lance.unenforced_primary_key().is_empty() {
            return Err(Error::unsupported(format!(
                "the fresh tier of {root} cannot have a key inside a struct"
            )));
        }
        if table.arrow.index_of(TOMBSTONE).is_ok() {
            return Err(Error::invalid(format!(
                "{root} has a column {TOMBSTONE}, a name that the fresh tier reserves"
            )));
        }
        let mut lance = table.lance.clone();
        lance
            .fields
            .iter_mut()
            .enumerate()
            .for_each(|(index, field)| field.nullable |= !table.key.contains(&index));
        let flag = ArrowField::new(TOMBSTONE, DataType::Boolean, false);
        let mut logged: Vec<_> = lance
            .fields
            .iter()
            .map(|field| with_ids(&blob::prepared_field(field), field))
            .collect();
        logged.push(flag.clone().into());
        let id = manifest.lance.max_field_id().saturating_add(1);
        lance.fields.push(Field {
            id,
            ..parse(|| Field::try_from(&flag))?
        });
        let stored: Fields = lance.fields.iter().map(blob::prepared_field).collect();
        Ok(Arc::new(Self {
            manifest: manifest.clone(),
            schema: TableSchema::of(&lance)?,
            stored: Arc::new(ArrowSchema::new_with_metadata(
                stored,
                lance.metadata.clone(),
            )),
            logged: ArrowSchema::new_with_metadata(logged, lance.metadata),
            renames: Mutex::default(),
        }))
    }

    /// Whether this layout also fits another version of the table: same columns and metadata.
    pub fn suits(&self, manifest: &Manifest) -> bool {
        let ours = &self.manifest.schema;
        let theirs = &manifest.schema;
        Arc::ptr_eq(ours, theirs)
            || ours.same_columns(theirs) && ours.arrow.metadata() == theirs.arrow.metadata()
    }

    /// Fails for a table whose rows could be logged but never flushed.
    pub fn check_writable(&self) -> Result<()> {
        self.manifest.check_writable()?;
        crate::write::check_storable(
            &self.schema,
            self.manifest.lance.data_storage_format.version,
        )
    }

    /// Whether the table has structs, but a file version in which a struct cannot be NULL.
    fn lacks_null_structs(&self) -> bool {
        self.manifest.lance.data_storage_format.version == ConcreteFileVersion::V2_0
            && self
                .stored
                .fields()
                .iter()
                .any(|field| has_struct(field.data_type()))
    }

    /// The file version for generations. It is the table's, unless that can't store a deletion row,
    /// which is NULL in every column but the key.
    pub(super) fn generation_version(&self) -> ConcreteFileVersion {
        if self.lacks_null_structs() {
            ConcreteFileVersion::V2_1
        } else {
            self.manifest.lance.data_storage_format.version
        }
    }

    /// Builds rows as the log stores them, from the table's columns and a flag for each deletion.
    /// Fails on a value that can't be stored, such as malformed JSON.
    pub fn stored_rows(
        &self,
        mut columns: Vec<ArrayRef>,
        deletions: &BooleanArray,
    ) -> Result<RecordBatch> {
        let has_deletions = deletions.true_count() > 0;
        for (column, values) in columns.iter_mut().enumerate() {
            if self.lacks_null_structs()
                && has_null_struct(&filter(values, &not(deletions)?)?.to_data())
            {
                let name = self.stored.field(column).name();
                return Err(Error::invalid(format!(
                    "column {name} has a NULL struct, which file version 2.0 cannot store"
                )));
            }
            let has_values = values.logical_null_count() < values.len();
            if has_deletions && has_values && !self.schema.key.contains(&column) {
                *values = inherit_nulls(&nullif(values, deletions)?)?;
            }
        }
        columns.push(Arc::new(deletions.clone()));
        let rows = RecordBatch::try_new(self.schema.arrow.clone(), columns)?;
        let rows = lance_arrow::json::convert_json_columns(&rows)?;
        blob::prepare_all(&self.schema.lance.fields, rows)
    }

    /// Narrows dictionary keys to their stored types, splitting the rows into several batches if
    /// the keys would overflow.
    pub(super) fn with_stored_keys(&self, rows: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let narrow = |run: &RecordBatch| {
            let mut dictionaries = Dictionaries::of(&self.stored)?;
            dictionaries.admit(run)?;
            dictionaries.narrow(run)
        };
        split_by_dictionaries(&self.stored, rows)?
            .iter()
            .map(narrow)
            .collect()
    }

    /// An entry's rows in this layout's schema. Columns added since it was written are NULL.
    pub fn rows_of(&self, entry: &Entry) -> Result<Vec<RecordBatch>> {
        let batches = entry
            .batches
            .iter()
            .map(|batch| self.shown(&self.as_stored(batch)?));
        batches
            .collect::<Result<_>>()
            .map_err(|error| error.in_file(&entry.name))
    }

    /// A logged batch with this layout's columns, in their stored types.
    fn as_stored(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let found = batch.schema_ref().fields();
        let rows = batch.num_rows();
        let positions = Positions::of(found);
        let column = |(field, stored): (&Field, &FieldRef)| match positions.find(field) {
            _ if field.name == TOMBSTONE => {
                let none =
                    || Arc::new(BooleanArray::new(BooleanBuffer::new_unset(rows), None)) as _;
                Ok(batch
                    .column_by_name(TOMBSTONE)
                    .map_or_else(none, Arc::clone))
            }
            Some(at) if self.is_same_column(field, found[at].name(), found[at].data_type())? => {
                match field.is_blob_v2() {
                    true => blob::prepare(&logged_blobs(batch.column(at), field)?),
                    false => reshape(batch.column(at), stored.data_type(), field),
                }
            }
            _ => Ok(new_null_array(stored.data_type(), rows)),
        };
        let fields = self.schema.lance.fields.iter().zip(self.stored.fields());
        let columns = fields.map(column).collect::<Result<_>>()?;
        normalize(parse(|| {
            RecordBatch::try_new(self.stored.clone(), columns)
        })?)
    }

    /// Stored rows as readers see them.
    fn shown(&self, stored: &RecordBatch) -> Result<RecordBatch> {
        let mut fields = self.stored.fields().iter();
        let mut columns = match fields.any(|field| lance_arrow::json::has_json_fields(field)) {
            true => {
                parse(|| lance_arrow::json::convert_lance_json_to_arrow(stored))?
                    .into_parts()
                    .1
            }
            false => stored.columns().to_vec(),
        };
        for (values, field) in columns.iter_mut().zip(&self.schema.lance.fields) {
            if field.is_blob_v2() {
                *values = logged_blobs(values, field)?;
            }
        }
        parse(|| RecordBatch::try_new(self.schema.arrow.clone(), columns))
    }

    /// Whether values that were stored under a field's id belong to it, and not to a dropped column
    /// that had the id.
    pub(super) fn is_same_column(
        &self,
        field: &Field,
        stored_name: &str,
        stored_type: &DataType,
    ) -> Result<bool> {
        if !stored_type.is_nested() && !field.is_blob() && *stored_type != field.data_type() {
            return Ok(false);
        }
        if stored_name == field.name {
            return Ok(true);
        }
        let mut renames = self.renames.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (field.id, stored_name.to_owned());
        let is_renamed = renames
            .get(&key)
            .copied()
            .map_or_else(|| self.was_renamed(field.id, stored_name), Ok)?;
        renames.insert(key, is_renamed);
        Ok(is_renamed)
    }

    /// Whether the field `id` was renamed from `old_name`. Lance reuses the id of a dropped column
    /// that no data file has, so only the history can tell such reuse from a rename.
    fn was_renamed(&self, id: i32, old_name: &str) -> Result<bool> {
        let store = &self.manifest.store;
        let mut files = list_versions(store)?;
        files.retain(|file| file.version < self.manifest.version());
        let mut was_absent = false;
        for (steps_back, file) in (1..).zip(files.into_iter().rev()) {
            let Some(older) = if_found(file.load(store))? else {
                continue;
            };
            match older.schema.lance.field_by_id(id) {
                _ if Tier::of(&older)?.is_none() => break,
                None if file.version + steps_back == self.manifest.version() => return Ok(false),
                // The versions that a cleanup took since may have added the field and renamed it.
                None => was_absent = true,
                Some(field) if field.name == old_name => return Ok(!was_absent),
                Some(_) => {}
            }
        }
        Ok(true)
    }
}

fn logged_blobs(blobs: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    blob::inline_blobs(blobs).ok_or_else(|| {
        Error::unsupported(format!(
            "it has unflushed blobs of column {} in other files, which Pennon does not read",
            field.name
        ))
    })
}

fn with_ids(arrow: &ArrowField, lance: &Field) -> FieldRef {
    let child = |child: &FieldRef| {
        lance
            .child(child.name())
            .map_or_else(|| child.clone(), |lance| with_ids(child, lance))
    };
    let data_type = match arrow.data_type() {
        DataType::Struct(members) => DataType::Struct(members.iter().map(child).collect()),
        DataType::List(item) => DataType::List(child(item)),
        DataType::LargeList(item) => DataType::LargeList(child(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(child(item), *size),
        DataType::Map(entries, sorted) => DataType::Map(child(entries), *sorted),
        flat => flat.clone(),
    };
    let mut field = arrow.clone().with_data_type(data_type);
    field
        .metadata_mut()
        .insert(FIELD_ID.into(), lance.id.to_string());
    Arc::new(field)
}

/// The positions of stored fields: by id, or by name if none has an id.
enum Positions<'a> {
    ById(HashMap<i32, usize>),
    ByName(HashMap<&'a str, usize>),
}

impl<'a> Positions<'a> {
    fn of(stored: &'a Fields) -> Self {
        let id = |field: &FieldRef| field.metadata().get(FIELD_ID)?.parse::<i32>().ok();
        // Insert in reverse, so that the first of two duplicate fields wins.
        let fields = stored.iter().enumerate().rev();
        if stored.iter().any(|field| id(field).is_some()) {
            let columns = fields.filter(|(_, field)| field.name() != TOMBSTONE);
            Self::ById(
                columns
                    .filter_map(|(at, field)| Some((id(field)?, at)))
                    .collect(),
            )
        } else {
            Self::ByName(
                fields
                    .map(|(at, field)| (field.name().as_str(), at))
                    .collect(),
            )
        }
    }

    fn find(&self, wanted: &Field) -> Option<usize> {
        match self {
            Self::ById(positions) => positions.get(&wanted.id).copied(),
            Self::ByName(positions) => positions.get(wanted.name.as_str()).copied(),
        }
    }
}

/// Converts stored values to the `target` type, allowing for struct members that have since been
/// renamed, added or dropped.
fn reshape(values: &ArrayRef, target: &DataType, field: &Field) -> Result<ArrayRef> {
    use DataType::*;
    match (values.data_type(), target) {
        (Struct(stored), Struct(members)) => {
            let values = values.as_struct();
            let positions = Positions::of(stored);
            let member = |(member, field): (&FieldRef, &Field)| match positions.find(field) {
                Some(at) => reshape(values.column(at), member.data_type(), field),
                None => Ok(new_null_array(member.data_type(), values.len())),
            };
            let columns = members
                .iter()
                .zip(&field.children)
                .map(member)
                .collect::<Result<_>>()?;
            let nulls = values.nulls().cloned();
            Ok(Arc::new(parse(|| {
                StructArray::try_new_with_length(members.clone(), columns, nulls, values.len())
            })?))
        }
        (stored, _) if stored == target => Ok(values.clone()),
        (List(_), List(item))
        | (LargeList(_), LargeList(item))
        | (FixedSizeList(..), FixedSizeList(item, _))
        | (Map(..), Map(item, _)) => {
            let data = values.to_data();
            let items = make_array(data.child_data()[0].clone());
            let items = reshape(
                &items,
                item.data_type(),
                field.children.first().unwrap_or(field),
            )?;
            parse(|| {
                data.into_builder()
                    .data_type(target.clone())
                    .child_data(vec![items.to_data()])
                    .build()
            })
            .map(make_array)
        }
        (stored, _) => Err(Error::damaged(format!(
            "it has {stored} in column {}, which is {target}",
            field.name
        ))),
    }
}
