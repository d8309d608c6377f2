//! One input file, of any format.

use std::panic::resume_unwind;
use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef, Fields, Schema, SchemaRef};

use crate::batch::{BatchLimit, Batches};
use crate::csv::CsvFile;
use crate::error::{Error, Result};
use crate::ipc::IpcReader;
use crate::json::JsonFile;
use crate::location::Location;
use crate::options::FileFormat;
use crate::parquet::ParquetFile;
use crate::paths::InputPath;
use crate::statistics::ColumnStatistics;
use crate::text::Settings;

const OPENING_THREADS: usize = 8;

pub(crate) struct InputFile {
    pub location: Location,
    pub schema: SchemaRef,
    reader: Reader,
    pub batch_limit: BatchLimit,
}

enum Reader {
    Parquet(ParquetFile),
    Arrow,
    Csv(CsvFile),
    Json(JsonFile),
}

impl InputFile {
    /// Opens files, and fails for the first that is bad. Remote ones are opened side by side, since
    /// most of that is waiting.
    pub fn open_all(paths: &[InputPath], settings: &Settings) -> Result<Vec<Self>> {
        let open = |input: &InputPath| {
            let location = Location::of(input)?;
            let format = settings.options.format;
            let format = format.or_else(|| FileFormat::of_path(&input.path));
            let format = require_format(format, &location.name)?;
            Self::open(location, format, settings)
        };
        let open_each = |paths: &[InputPath]| paths.iter().map(open).collect::<Result<Vec<_>>>();
        if paths.len() < 2 || paths.iter().all(|path| path.remote.is_none()) {
            return open_each(paths);
        }
        std::thread::scope(|scope| {
            let shares = paths.chunks(paths.len().div_ceil(OPENING_THREADS));
            let threads: Vec<_> = shares
                .map(|share| scope.spawn(move || open_each(share)))
                .collect();
            let mut files = Vec::with_capacity(paths.len());
            for thread in threads {
                files.extend(thread.join().unwrap_or_else(|panic| resume_unwind(panic))?);
            }
            Ok(files)
        })
    }

    pub fn open(location: Location, format: FileFormat, settings: &Settings) -> Result<Self> {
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
        let batch_limit = match reader {
            Reader::Csv(_) | Reader::Json(_) => settings.batch_limit(),
            Reader::Parquet(_) | Reader::Arrow => BatchLimit::DEFAULT,
        };
        Ok(Self {
            location,
            schema,
            reader,
            batch_limit,
        })
    }

    /// The rows in each part, where that is known.
    pub fn part_rows(&self) -> Vec<Option<u64>> {
        match &self.reader {
            Reader::Parquet(parquet) => parquet.row_group_rows().map(Some).collect(),
            Reader::Arrow => vec![None],
            Reader::Csv(csv) => vec![Some(csv.rows)],
            Reader::Json(json) => vec![Some(json.rows)],
        }
    }

    pub fn warnings(&self) -> &[String] {
        match &self.reader {
            Reader::Csv(csv) => &csv.warnings,
            Reader::Parquet(_) | Reader::Arrow | Reader::Json(_) => &[],
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self.reader, Reader::Csv(_) | Reader::Json(_))
    }

    pub fn statistics(&self, column: usize) -> Option<ColumnStatistics> {
        match &self.reader {
            Reader::Parquet(parquet) => parquet.statistics(&self.location, column),
            Reader::Arrow | Reader::Csv(_) | Reader::Json(_) => None,
        }
    }

    pub fn read(&self, row_group: usize, wanted: &[(usize, FieldRef)]) -> Result<Batches> {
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

pub(crate) fn require_format(format: Option<FileFormat>, name: &str) -> Result<FileFormat> {
    let problem = "can't tell its format; give --input-format parquet, csv, jsonl or arrow";
    format.ok_or_else(|| Error::in_file(name, problem))
}
