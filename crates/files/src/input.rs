//! One or more files, read as one table.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{Field, FieldRef, Fields, Schema, SchemaRef};

use crate::batch::{Batches, assemble, generate};
use crate::csv::CsvFile;
use crate::error::{Error, Result, guard};
use crate::ipc::IpcReader;
use crate::json::JsonFile;
use crate::location::{Location, STANDARD_INPUT};
use crate::options::{FileFormat, ReadOptions};
use crate::parquet::ParquetFile;
use crate::text::Settings;
use crate::unify;

/// Files with one schema, in parts that can be read independently and more than once.
pub struct Input {
    schema: SchemaRef,
    files: Vec<File>,
    parts: Vec<Part>,
}

struct File {
    location: Location,
    schema: SchemaRef,
    reader: Reader,
}

enum Reader {
    Parquet(ParquetFile),
    Arrow,
    Csv(CsvFile),
    Json(JsonFile),
}

struct Part {
    file: usize,
    row_group: usize,
    rows: Option<u64>,
}

impl Input {
    /// Opens files and matches their columns by name. Text files are read through once here, to
    /// settle their types.
    ///
    /// A text file's column that `expected` has, in any letter case, takes its name and type.
    pub fn open(
        paths: &[PathBuf],
        options: &ReadOptions,
        expected: Option<&Schema>,
    ) -> Result<Self> {
        let settings = Settings::new(options, expected)?;
        let files = paths.iter().map(|path| {
            let location = Location::of_path(path)?;
            let format = options.format.or_else(|| FileFormat::of_path(path));
            let format = required(format, &location.name)?;
            File::open(location, format, &settings)
        });
        Self::new(files.collect::<Result<_>>()?, &settings)
    }

    /// Like [`Input::open`] for standard input, which is first copied to a temporary file.
    pub fn spool(
        reader: impl Read,
        options: &ReadOptions,
        expected: Option<&Schema>,
    ) -> Result<Self> {
        let settings = Settings::new(options, expected)?;
        let format = required(options.format, STANDARD_INPUT)?;
        let location = Location::spool(STANDARD_INPUT.to_owned(), reader)?;
        Self::new(vec![File::open(location, format, &settings)?], &settings)
    }

    fn new(files: Vec<File>, settings: &Settings) -> Result<Self> {
        let Some(first) = files.first() else {
            return Err(Error::Invalid("no input file was given".to_owned()));
        };
        let mut fields = first.schema.fields().clone();
        for file in &files[1..] {
            fields = unify::merge(&fields, file.schema.fields())
                .map_err(|problem| Error::in_file(&file.location.name, problem))?;
        }
        if let Some(file) = files.iter().find(|file| file.is_text()) {
            if fields.is_empty() {
                return Err(Error::in_file(
                    &file.location.name,
                    "it is empty, so it has no columns",
                ));
            }
            settings.check_overrides(&file.location.name, &fields)?;
            fields = fields.iter().map(unify::without_null_types).collect();
        }
        let schema = Arc::new(Schema::new_with_metadata(
            fields,
            first.schema.metadata().clone(),
        ));
        let mut parts = Vec::new();
        for (file, File { reader, .. }) in files.iter().enumerate() {
            let sizes = match reader {
                Reader::Parquet(parquet) => parquet.row_group_sizes().map(Some).collect(),
                Reader::Arrow => vec![None],
                Reader::Csv(csv) => vec![Some(csv.rows)],
                Reader::Json(json) => vec![Some(json.rows)],
            };
            let sizes = sizes.into_iter().enumerate();
            parts.extend(sizes.map(|(row_group, rows)| Part {
                file,
                row_group,
                rows,
            }));
        }
        Ok(Self {
            schema,
            files,
            parts,
        })
    }

    /// The columns of all the files. A file that lacks one has NULLs there.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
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

    /// Reads one part: all its columns, or those given, which may be none.
    pub fn read(&self, part: usize, columns: Option<&[usize]>) -> Result<Batches> {
        let no_part = || Error::Invalid(format!("the input has no part {part}"));
        let part = self.parts.get(part).ok_or_else(no_part)?;
        let file = &self.files[part.file];
        let all: Vec<usize> = (0..self.schema.fields().len()).collect();
        let columns = columns.unwrap_or(&all);
        let schema = self.schema.project(columns);
        let schema = Arc::new(schema.map_err(|error| Error::Invalid(error.to_string()))?);

        // The file's own columns, in its own order, and where each lands in the result.
        let sources = unify::sources(self.schema.fields(), file.schema.fields());
        let mut wanted: Vec<(usize, FieldRef)> = (columns.iter().zip(schema.fields()))
            .filter_map(|(&column, field)| Some((sources[column]?, field.clone())))
            .collect();
        wanted.sort_by_key(|(own, _)| *own);
        wanted.dedup_by_key(|(own, _)| *own);
        let place = |own| wanted.binary_search_by_key(&own, |(own, _)| *own).ok();
        let places: Vec<_> = columns
            .iter()
            .map(|&column| place(sources[column]?))
            .collect();

        let mut batches = file.read(part.row_group, &wanted)?;
        let name = file.location.name.clone();
        Ok(generate(move || {
            let batch = batches.next().transpose()?;
            batch
                .map(|batch| arrange(&name, &batch, &places, &schema))
                .transpose()
        }))
    }
}

impl File {
    fn open(location: Location, format: FileFormat, settings: &Settings) -> Result<Self> {
        let of_fields = |fields: &Fields| Arc::new(Schema::new(fields.clone()));
        let (schema, reader) = match format {
            FileFormat::Parquet => {
                let parquet = ParquetFile::open(&location)?;
                (parquet.schema(), Reader::Parquet(parquet))
            }
            FileFormat::Arrow => (IpcReader::open(&location)?.schema, Reader::Arrow),
            FileFormat::Csv => {
                let csv = CsvFile::open(&location, settings)?;
                (of_fields(&csv.fields), Reader::Csv(csv))
            }
            FileFormat::JsonLines => {
                let json = JsonFile::open(&location, settings)?;
                (of_fields(&json.fields), Reader::Json(json))
            }
        };
        Ok(Self {
            location,
            schema,
            reader,
        })
    }

    fn is_text(&self) -> bool {
        matches!(self.reader, Reader::Csv(_) | Reader::Json(_))
    }

    fn read(&self, row_group: usize, wanted: &[(usize, FieldRef)]) -> Result<Batches> {
        let columns: Vec<usize> = wanted.iter().map(|(own, _)| *own).collect();
        // Text is parsed straight to the common type, so that 1.50 stays "1.50" where another
        // file has words. Numbers are cast afterwards instead, which notices any rounding.
        let parsed = wanted.iter().map(|(index, common)| {
            let own = self.schema.field(*index).data_type();
            let numeric = own.is_numeric() && common.data_type().is_numeric();
            let data_type = if numeric { own } else { common.data_type() };
            Field::new(common.name(), data_type.clone(), true)
        });
        let parsed = || Arc::new(Schema::new(parsed.collect::<Fields>()));
        match &self.reader {
            Reader::Parquet(parquet) => parquet.read(&self.location, row_group, &columns),
            Reader::Arrow => Ok(IpcReader::open(&self.location)?.batches(columns)),
            Reader::Csv(csv) => csv.read(&self.location, columns, parsed()),
            Reader::Json(json) => json.read(&self.location, columns, parsed()),
        }
    }
}

/// Puts a file's columns in the order and types of `schema`.
fn arrange(
    name: &str,
    batch: &RecordBatch,
    places: &[Option<usize>],
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    guard(name, "its columns don't fit the common schema", || {
        let mut columns = Vec::with_capacity(places.len());
        for (place, field) in places.iter().zip(schema.fields()) {
            let data_type = field.data_type();
            columns.push(match place {
                Some(index) => {
                    unify::conform(batch.column(*index), data_type).map_err(|cause| {
                        format!("column \"{}\" as {data_type}: {cause}", field.name())
                    })?
                }
                None => new_null_array(data_type, batch.num_rows()),
            });
        }
        Ok(assemble(schema.clone(), columns, batch.num_rows())?)
    })
}

pub(crate) fn required(format: Option<FileFormat>, name: &str) -> Result<FileFormat> {
    let problem = "can't tell its format; give --input-format parquet, csv, jsonl or arrow";
    format.ok_or_else(|| Error::in_file(name, problem))
}
