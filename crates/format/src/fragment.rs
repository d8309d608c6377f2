//! A run of rows whose columns lie in one or more data files.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lance_core::datatypes::Field;
use lance_file::version::ConcreteFileVersion;
use lance_table::format::{self as lance, BasePath};
use roaring::RoaringBitmap;

use crate::error::parse;
use crate::file::DataFile;
use crate::{Column, ColumnReader, Error, Result, Store, deletions};

/// Lance's mark, in place of a field's id, for a file's column that no longer counts.
pub(crate) const DROPPED_FIELD: i32 = -2;

/// Where a dataset's files are: in its own folder, or, for a clone or a branch, in another's.
pub(crate) struct Bases {
    root: Store,
    others: HashMap<u32, BasePath>,
}

impl Bases {
    pub(crate) fn of(root: &Store, others: &HashMap<u32, BasePath>) -> Self {
        Self {
            root: root.clone(),
            others: others.clone(),
        }
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.others.values().map(|base| base.path.as_str())
    }

    /// The store of a base, and whether it is laid out as a dataset.
    pub(crate) fn store(&self, id: Option<u32>) -> Result<(Store, bool)> {
        let Some(id) = id else {
            return Ok((self.root.clone(), true));
        };
        let base = self
            .others
            .get(&id)
            .ok_or_else(|| Error::damaged(format!("{} has no base path {id}", self.root.root())))?;
        Ok((
            Store::open(&base.path, self.root.options())?,
            base.is_dataset_root,
        ))
    }
}

pub struct Fragment {
    bases: Arc<Bases>,
    pub(crate) lance: lance::Fragment,
    rows: u32,
}

/// A data file, as its fragment records it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileEntry<'a>(&'a lance::DataFile);

impl<'a> FileEntry<'a> {
    /// The file's name, which is unique and never reused for other contents.
    pub fn name(self) -> &'a str {
        &self.0.path
    }

    pub fn size(self) -> Option<u64> {
        self.0.file_size_bytes.get().map(u64::from)
    }

    /// Whether the file's version can tell a NULL struct from one of NULL fields.
    pub fn keeps_null_structs(self) -> bool {
        !matches!(self.0.file_version(), Ok(ConcreteFileVersion::V2_0))
    }

    /// The physical column of a flat field.
    pub fn position(self, column: &Column) -> Option<u32> {
        self.physical_column(column.id())
    }

    fn physical_column(self, id: i32) -> Option<u32> {
        // Fields mostly lie in the order of their ids, which spares a wide table the search.
        let usual = usize::try_from(id)
            .ok()
            .filter(|&at| self.0.fields.get(at) == Some(&id));
        let position = usual.or_else(|| self.0.fields.iter().position(|&field| field == id))?;
        u32::try_from(*self.0.column_indices.get(position)?).ok()
    }

    fn add_physical_columns(self, field: &Field, columns: &mut BTreeMap<u32, u32>) {
        columns.extend(
            self.physical_column(field.id)
                .map(|column| (field.id as u32, column)),
        );
        field
            .children
            .iter()
            .for_each(|child| self.add_physical_columns(child, columns));
    }
}

impl Fragment {
    pub(crate) fn new(bases: &Arc<Bases>, lance: lance::Fragment) -> Result<Arc<Self>> {
        let rows = lance.physical_rows.unwrap_or(0);
        let deleted = lance
            .deletion_file
            .as_ref()
            .and_then(|file| file.num_deleted_rows)
            .unwrap_or(0);
        // Leave headroom, so that rounding a row number up to a whole zone can't overflow a `u32`.
        if rows > (u32::MAX / 2) as usize || deleted > rows {
            return Err(Error::damaged(format!(
                "fragment {} claims {rows} rows, {deleted} of them deleted",
                lance.id
            )));
        }
        if !lance.overlays.is_empty() {
            return Err(Error::unsupported(format!(
                "{} uses data overlay files, which Pennon does not support",
                bases.root.root()
            )));
        }
        let mut fragment = Self {
            bases: bases.clone(),
            lance,
            rows: rows as u32,
        };
        if let (None, Some(file)) = (
            fragment.lance.physical_rows,
            fragment.lance.files.first().map(FileEntry),
        ) {
            // Protobuf can't tell a count of zero from a missing count, so ask the data file.
            fragment.rows =
                u32::try_from(fragment.open_any_size(file)?.rows()).map_err(Error::damaged)?;
        }
        Ok(Arc::new(fragment))
    }

    /// The folder of the dataset whose manifest lists this fragment.
    pub fn store(&self) -> &Store {
        &self.bases.root
    }

    pub fn id(&self) -> u64 {
        self.lance.id
    }

    /// Stored rows, deleted ones included.
    pub fn rows(&self) -> u32 {
        self.rows
    }

    pub fn live_rows(&self) -> Result<u32> {
        let deleted = match &self.lance.deletion_file {
            None => 0,
            Some(lance::DeletionFile {
                num_deleted_rows: Some(count),
                ..
            }) => *count as u64,
            Some(_) => self.deleted()?.map_or(0, |rows| rows.len()),
        };
        Ok(self.rows.saturating_sub(deleted as u32))
    }

    pub fn deleted(&self) -> Result<Option<Arc<RoaringBitmap>>> {
        let Some(file) = &self.lance.deletion_file else {
            return Ok(None);
        };
        deletions::read(
            &self.bases.store(file.base_id)?.0,
            self.id(),
            file,
            self.rows,
        )
        .map(Some)
    }

    /// The same rows, with none deleted.
    pub fn without_deletions(&self) -> Arc<Self> {
        let lance = lance::Fragment {
            deletion_file: None,
            ..self.lance.clone()
        };
        Arc::new(Self {
            bases: self.bases.clone(),
            lance,
            rows: self.rows,
        })
    }

    /// The same rows, as if no file held these fields.
    pub(crate) fn without_fields(&self, fields: &[&Field]) -> Arc<Self> {
        let is_hidden = |id| {
            fields
                .iter()
                .any(|field| field.id == id || field.field_by_id(id).is_some())
        };
        let mut lance = self.lance.clone();
        for file in &mut lance.files {
            file.fields = file
                .fields
                .iter()
                .map(|&id| if is_hidden(id) { DROPPED_FIELD } else { id })
                .collect();
        }
        Arc::new(Self {
            bases: self.bases.clone(),
            lance,
            rows: self.rows,
        })
    }

    pub fn deletion_path(&self) -> Option<String> {
        self.lance
            .deletion_file
            .as_ref()
            .map(|file| deletions::path(self.id(), file))
    }

    pub fn files(&self) -> impl Iterator<Item = FileEntry<'_>> {
        self.lance.files.iter().map(FileEntry)
    }

    /// The file and the physical column of a flat field. `None` if the field was added later, and
    /// is all NULL.
    pub fn locate(&self, column: &Column) -> Option<(FileEntry<'_>, u32)> {
        self.files()
            .find_map(|file| Some((file, file.position(column)?)))
    }

    fn place_of(&self, file: FileEntry) -> Result<(Store, String)> {
        let (store, is_dataset) = self.bases.store(file.0.base_id)?;
        Ok((
            store,
            [if is_dataset { "data/" } else { "" }, file.name()].concat(),
        ))
    }

    /// The file's size as the manifest records it, or else as the store reports it.
    pub fn size_of(&self, file: FileEntry) -> Result<u64> {
        if let Some(size) = file.size() {
            return Ok(size);
        }
        let (store, path) = self.place_of(file)?;
        Ok(store.stamp(&path, None)?.size)
    }

    /// Reads the deletion file, bypassing the cache, and the stable row ids. Fails if either
    /// disagrees with the fragment.
    pub fn check_row_lists(&self) -> Result<()> {
        if let Some(file) = &self.lance.deletion_file {
            deletions::check(
                &self.bases.store(file.base_id)?.0,
                self.id(),
                file,
                self.rows,
            )?;
        }
        let Some(lance::RowIdMeta::Inline(ids)) = &self.lance.row_id_meta else {
            return Ok(());
        };
        if !parse(|| lance_table::rowids::read_row_ids(ids))
            .is_ok_and(|ids| ids.len() == u64::from(self.rows))
        {
            let root = self.store().root();
            return Err(Error::damaged(format!(
                "{root} has lost the row ids of fragment {}",
                self.id()
            )));
        }
        Ok(())
    }

    /// Opens a data file without checking its row count against the fragment's.
    fn open_any_size(&self, file: FileEntry) -> Result<Arc<DataFile>> {
        let (store, path) = self.place_of(file)?;
        DataFile::open(&store, &path, file.size())
    }

    fn open(&self, file: FileEntry) -> Result<Arc<DataFile>> {
        let file = self.open_any_size(file)?;
        if file.rows() != u64::from(self.rows) {
            let message = format!(
                "it has {} rows, but its fragment has {}",
                file.rows(),
                self.rows
            );
            return Err(Error::damaged(message).in_file(&file.name));
        }
        Ok(file)
    }

    /// The files that hold some of a field, each with its physical columns by field id.
    fn holders(&self, field: &Field) -> impl Iterator<Item = (FileEntry<'_>, BTreeMap<u32, u32>)> {
        self.files().filter_map(|entry| {
            let mut physical = BTreeMap::new();
            entry.add_physical_columns(field, &mut physical);
            (!physical.is_empty()).then_some((entry, physical))
        })
    }

    /// The names of the files that hold some of a column. Its values change only if these do.
    pub fn files_of(&self, column: &Column) -> Vec<&str> {
        let top = column.top().map_or(column, Arc::as_ref);
        self.holders(&top.lance)
            .map(|(file, _)| file.name())
            .collect()
    }

    /// Whether the column is a field of a struct that lies in several files. Another file may then
    /// say which structs are NULL, so the field's own file does not settle its values.
    pub fn is_split(&self, column: &Column) -> bool {
        self.lance.files.len() > 1 && column.top().is_some() && self.files_of(column).len() > 1
    }

    pub fn reader(&self, column: &Arc<Column>) -> Result<ColumnReader> {
        let stored = if self.is_split(column) {
            column.top()
        } else {
            column.narrowed()
        };
        let stored = stored.unwrap_or(column);
        let files = self
            .holders(&stored.lance)
            .map(|(entry, physical)| Ok((self.open(entry)?, physical)))
            .collect::<Result<Vec<_>>>()?;
        if files.is_empty() && !column.field.is_nullable() && self.rows > 0 {
            let root = self.store().root();
            let name = column.field.name();
            return Err(Error::damaged(format!(
                "{root} is damaged: fragment {} has no file for column {name}",
                self.id()
            )));
        }
        ColumnReader::stored(column, stored, files)
    }
}
