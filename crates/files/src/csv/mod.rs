//! Reading CSV: a first pass settles the dialect and types, and a second one parses.

mod candidates;
mod columns;
mod dialect;
mod evidence;
mod footer;
mod record;
mod rows;
mod strays;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};

use crate::batch::{BatchLimit, Batches, assemble, generate};
use crate::error::{Error, Result};
use crate::location::Location;
use crate::text::{Cell, Cells, Settings, Spelling, TextReader, limit_for_fields, parse_column};
use evidence::Evidence;
use rows::RowReader;

/// What the first pass over a file found.
pub(crate) struct CsvFile {
    pub fields: Fields,
    pub rows: u64,
    pub warnings: Vec<String>,
    spellings: Vec<Spelling>,
    footer_line: Option<u64>,
    settings: Settings,
}

impl CsvFile {
    pub fn open(location: &Location, settings: &Settings) -> Result<Self> {
        let footer_line = match settings.options.skip_footer {
            None | Some(0) => None,
            Some(lines) => Some(footer::first_line(
                location.text(settings.encoding)?,
                lines,
            )?),
        };
        let mut reader = RowReader::new(location.text(settings.encoding)?, footer_line, settings)?;
        let mut evidence = Evidence::new(&reader.dialect.names, reader.dialect.delimiter, settings);
        let mut rows = 0;
        while let Some(cells) = reader.next(BatchLimit::DEFAULT)? {
            evidence.add(&cells);
            rows += cells.rows() as u64;
        }
        if settings.options.skip_footer.is_none() {
            reader.footer.check(&location.name)?;
        }
        let (fields, spellings): (Vec<_>, _) =
            evidence.conclude(&location.name)?.into_iter().unzip();
        let mut warnings = evidence.warnings(&location.name, &fields, reader.dialect.has_header);
        warnings.extend(reader.warning());
        Ok(Self {
            warnings,
            fields: fields.into(),
            rows,
            spellings,
            footer_line,
            settings: settings.clone(),
        })
    }

    /// Reads the given columns, in the types of `schema`.
    pub fn read(
        &self,
        location: &Location,
        columns: Vec<usize>,
        schema: SchemaRef,
    ) -> Result<Batches> {
        let mut reader = RowReader::new(
            location.text(self.settings.encoding)?,
            self.footer_line,
            &self.settings,
        )?;
        if reader.dialect.names.len() != self.fields.len() {
            return Err(Error::in_file(
                &location.name,
                "it changed while it was being read",
            ));
        }
        let spellings = self.spellings.clone();
        let limit = limit_for_fields(self.settings.batch_limit(), schema.fields());
        Ok(generate(move || {
            let cells = reader.next(limit)?;
            let columns = columns.iter().map(|&index| (index, &spellings[index]));
            cells
                .map(|cells| parse(&reader.text.name, &cells, columns, &schema))
                .transpose()
        }))
    }
}

/// Reads a live pipe. Spellings follow from the rows so far, and unexpected columns are text.
pub(crate) fn stream(text: TextReader, settings: &Settings, limit: BatchLimit) -> Result<Batches> {
    if settings.options.skip_footer.is_some_and(|lines| lines > 0) {
        return Err(Error::in_file(
            &text.name,
            "--skip-footer needs a file, since these rows are taken as they arrive",
        ));
    }
    let mut reader = RowReader::new(text, None, settings)?;
    let names = &reader.dialect.names;
    let field = |name: &String| {
        settings
            .declared(name)
            .unwrap_or(Field::new(name, DataType::Utf8, true))
    };
    let schema = Arc::new(Schema::new(names.iter().map(field).collect::<Fields>()));
    let limit = limit_for_fields(limit, schema.fields());
    let mut settings = settings.clone();
    if !settings.options.takes_extra {
        settings.expected = schema.fields().clone();
    }
    let mut evidence = Evidence::new(names, reader.dialect.delimiter, &settings);
    Ok(generate(move || {
        let Some(cells) = reader.next(limit)? else {
            return Ok(None);
        };
        evidence.add(&cells);
        let columns = evidence.conclude(&reader.text.name)?;
        let schema = match settings.options.takes_extra {
            true => Arc::new(Schema::new(Fields::from_iter(
                columns.iter().map(|(field, _)| field.clone()),
            ))),
            false => schema.clone(),
        };
        let spellings = columns.iter().map(|(_, spelling)| spelling).enumerate();
        parse(&reader.text.name, &cells, spellings, &schema).map(Some)
    }))
}

fn parse<'a>(
    name: &str,
    cells: &Cells,
    columns: impl Iterator<Item = (usize, &'a Spelling)>,
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let columns = columns
        .zip(schema.fields())
        .map(|((index, spelling), field)| {
            let column: Vec<Cell> = cells
                .column(index)
                .map(|cell| cell.map(Cow::Borrowed))
                .collect();
            parse_column(&column, field.data_type(), spelling)
                .map_err(|bad| cells.blame(name, field.name(), bad))
        });
    assemble(
        schema.clone(),
        columns.collect::<Result<_>>()?,
        cells.rows(),
    )
    .map_err(|error| Error::in_file(name, error))
}
