//! One or more files, read as one table.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{Field, FieldRef, Fields, Schema, SchemaRef};

use crate::batch::{Batches, assemble, cut, generate};
use crate::error::{Error, Result, guard};
use crate::file::{InputFile, require_format};
use crate::hive::Partitions;
use crate::location::{Location, STANDARD_INPUT};
use crate::options::ReadOptions;
use crate::paths::InputPath;
use crate::size::{min_value_bytes, total, value_bytes};
use crate::statistics::ColumnStatistics;
use crate::text::Settings;
use crate::unify;

/// More warnings than this are only counted.
const MOST_WARNINGS: usize = 5;

/// Files with one schema, in parts that can be read independently and more than once.
pub struct Input {
    schema: SchemaRef,
    declared: SchemaRef,
    files: Vec<InputFile>,
    partitions: Partitions,
    parts: Vec<Part>,
}

/// A Parquet row group, or the whole of another file.
struct Part {
    /// An index into [`Input::files`].
    file: usize,
    row_group: usize,
    rows: Option<u64>,
}

impl Input {
    /// Opens files and matches their columns by name. Text files are read through once here, to
    /// settle their types. Folders named `key=value` become columns too.
    ///
    /// A text file's column that `expected` has, in any letter case, takes its name and type.
    pub fn open(
        paths: &[impl Clone + Into<InputPath>],
        options: &ReadOptions,
        expected: Option<&Schema>,
    ) -> Result<Self> {
        let settings = Settings::new(options, expected)?;
        let inputs: Vec<InputPath> = paths.iter().cloned().map(Into::into).collect();
        let files = InputFile::open_all(&inputs, &settings)?;
        let paths: Vec<_> = inputs.into_iter().map(|input| input.path).collect();
        Self::new(files, &paths, &settings)
    }

    /// Like [`Input::open`] for standard input, which is first copied to a temporary file.
    pub fn spool(
        reader: impl Read,
        options: &ReadOptions,
        expected: Option<&Schema>,
    ) -> Result<Self> {
        let settings = Settings::new(options, expected)?;
        let format = require_format(options.format, STANDARD_INPUT)?;
        let location = Location::spool(STANDARD_INPUT.to_owned(), reader)?;
        Self::new(
            vec![InputFile::open(location, format, &settings)?],
            &[],
            &settings,
        )
    }

    fn new(files: Vec<InputFile>, paths: &[PathBuf], settings: &Settings) -> Result<Self> {
        let Some(first) = files.first() else {
            return Err(Error::Invalid("no input file was given".to_owned()));
        };
        let mut fields = first.schema.fields().clone();
        for file in &files[1..] {
            fields = unify::merge(&fields, file.schema.fields())
                .map_err(|problem| Error::in_file(&file.location.name, problem))?;
        }
        let text_file = files.iter().find(|file| file.is_text());
        if let Some(file) = text_file.filter(|_| fields.is_empty()) {
            return Err(Error::in_file(
                &file.location.name,
                "it is empty, so it has no columns",
            ));
        }
        let partitions = Partitions::of(paths, &fields, settings)?;
        fields = fields
            .iter()
            .cloned()
            .chain(partitions.new_fields())
            .collect();
        if let Some(file) = text_file {
            settings.check_overrides(&file.location.name, &fields)?;
            fields = fields.iter().map(unify::without_null_types).collect();
        }
        let declared = Arc::new(Schema::new_with_metadata(
            fields,
            first.schema.metadata().clone(),
        ));
        let mut parts = Vec::new();
        for (index, file) in files.iter().enumerate() {
            for (row_group, rows) in file.part_rows().into_iter().enumerate() {
                parts.push(Part {
                    file: index,
                    row_group,
                    rows,
                });
            }
        }
        Ok(Self {
            schema: with_wide_keys(&declared),
            declared,
            files,
            partitions,
            parts,
        })
    }

    /// The columns of all the files. A file that lacks one has NULLs there.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The same, with each dictionary's keys as the files declare them. As read, they have at least
    /// 32 bits.
    pub fn declared_schema(&self) -> SchemaRef {
        self.declared.clone()
    }

    /// The keys of folders named `key=value` that are left out, since the expected columns lack
    /// them.
    pub fn unused_partitions(&self) -> &[String] {
        &self.partitions.unused
    }

    /// What the user should know of how the files were read.
    pub fn warnings(&self) -> Vec<String> {
        let mut all = self.files.iter().flat_map(InputFile::warnings);
        let mut warnings: Vec<_> = all.by_ref().take(MOST_WARNINGS).cloned().collect();
        let more = all.count();
        warnings.extend((more > 0).then(|| format!("and {more} more like these")));
        warnings
    }

    /// The exact number of rows. It is unknown for Arrow files.
    pub fn rows(&self) -> Option<u64> {
        self.parts
            .iter()
            .try_fold(0u64, |sum, part| sum.checked_add(part.rows?))
    }

    /// How many parts there are: one for each Parquet row group, and one for each other file.
    pub fn parts(&self) -> usize {
        self.parts.len()
    }

    /// The exact number of rows in a part, where it is known.
    pub fn part_rows(&self, part: usize) -> Option<u64> {
        self.parts.get(part)?.rows
    }

    /// What Parquet footers and `key=value` folders say of a column in each part. A nested column
    /// has no statistics.
    pub fn statistics(&self, column: usize) -> Option<ColumnStatistics> {
        let field = self
            .schema
            .fields()
            .get(column)
            .filter(|field| !field.data_type().is_nested())?;
        let data_type = field.data_type();
        let mut runs = Vec::new();
        for parts in self.parts.chunk_by(|a, b| a.file == b.file) {
            let index = parts[0].file;
            let file = &self.files[index];
            match unify::source(self.schema.fields(), file.schema.fields(), column) {
                Some(own) => {
                    let unknown = || ColumnStatistics::unknown(data_type, parts.len());
                    runs.push(
                        file.statistics(own)
                            .map_or_else(unknown, |own| own.cast(data_type)),
                    );
                }
                None => {
                    let value = self.partitions.value(field.name(), index);
                    let value = value.unwrap_or_else(|| new_null_array(data_type, 1));
                    runs.extend(
                        parts.iter().map(|part| {
                            ColumnStatistics::constant(&value, part.rows).cast(data_type)
                        }),
                    );
                }
            }
        }
        ColumnStatistics::concat(&runs)
    }

    /// Reads one part: all its columns, or those given, which may be none.
    pub fn read(&self, part: usize, columns: Option<&[usize]>) -> Result<Batches> {
        let no_part = || Error::Invalid(format!("the input has no part {part}"));
        let part = self.parts.get(part).ok_or_else(no_part)?;
        let file = &self.files[part.file];
        let all: Vec<usize> = (0..self.schema.fields().len()).collect();
        let columns = columns.unwrap_or(&all);
        let schema = self.schema.project(columns);
        let schema = Arc::new(schema.map_err(|error| Error::Invalid(error.to_string()))?);

        // Readers give the file's own columns once each, and in the file's order.
        let sources = unify::sources(self.schema.fields(), file.schema.fields());
        let mut wanted: Vec<(usize, FieldRef)> = Vec::new();
        for (&column, field) in columns.iter().zip(schema.fields()) {
            if let Some(own) = sources[column] {
                wanted.push((own, field.clone()));
            }
        }
        wanted.sort_by_key(|(own, _)| *own);
        wanted.dedup_by_key(|(own, _)| *own);
        let origin = |&column: &usize| match sources[column] {
            Some(own) => ColumnOrigin::Own(wanted.partition_point(|(other, _)| *other < own)),
            None => {
                let value = self
                    .partitions
                    .value(self.schema.field(column).name(), part.file);
                value.map_or(ColumnOrigin::Absent, ColumnOrigin::Constant)
            }
        };
        let origins: Vec<_> = columns.iter().map(origin).collect();

        // Cut before arranging, which may widen values, expand dictionaries and add columns.
        let row_bytes = total(
            origins
                .iter()
                .zip(schema.fields())
                .map(|(origin, field)| origin.min_bytes(field)),
        );
        let limit = file.batch_limit.for_rows_of(row_bytes);
        let mut batches = cut(file.read(part.row_group, &wanted)?, limit);
        let name = file.location.name.clone();
        Ok(generate(move || {
            let batch = batches.next().transpose()?;
            batch
                .map(|batch| arrange(&name, &batch, &origins, &schema))
                .transpose()
        }))
    }
}

/// Where one column of the result comes from.
pub(crate) enum ColumnOrigin {
    /// A column of the file's batches.
    Own(usize),
    /// One value for all of the file's rows.
    Constant(ArrayRef),
    /// The file lacks the column, so it is all NULL.
    Absent,
}

impl ColumnOrigin {
    /// The least that a row of the column takes in the result.
    fn min_bytes(&self, field: &Field) -> usize {
        match self {
            Self::Constant(value) => value_bytes(value, 0),
            Self::Own(_) | Self::Absent => min_value_bytes(field.data_type()),
        }
    }
}

pub(crate) fn with_wide_keys(schema: &Schema) -> SchemaRef {
    let fields: Fields = schema.fields().iter().map(unify::with_wide_keys).collect();
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

/// Puts a file's columns in the order and types of `schema`.
pub(crate) fn arrange(
    name: &str,
    batch: &RecordBatch,
    origins: &[ColumnOrigin],
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    guard(name, "its columns don't fit the common schema", || {
        let mut columns = Vec::with_capacity(origins.len());
        for (origin, field) in origins.iter().zip(schema.fields()) {
            let data_type = field.data_type();
            let column = match origin {
                ColumnOrigin::Own(index) => batch.column(*index).clone(),
                ColumnOrigin::Constant(value) => {
                    take(value, &UInt32Array::from_value(0, batch.num_rows()), None)?
                }
                ColumnOrigin::Absent => new_null_array(data_type, batch.num_rows()),
            };
            let column = unify::conform(&column, data_type);
            columns.push(
                column.map_err(|cause| {
                    format!("column \"{}\" as {data_type}: {cause}", field.name())
                })?,
            );
        }
        Ok(assemble(schema.clone(), columns, batch.num_rows())?)
    })
}
