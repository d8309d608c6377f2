//! Reading CSV: a first pass settles the dialect and types, and a second one parses.

mod candidates;
mod columns;
mod dialect;
mod evidence;
mod footer;
mod record;
mod strays;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};

use crate::batch::{BatchLimit, Batches, assemble, generate};
use crate::call::Quoting;
use crate::error::{Error, Result};
use crate::location::Location;
use crate::text::{Cell, Cells, Settings, Spelling, TextReader, limit_for_fields, parse_column};
use dialect::Dialect;
use evidence::Evidence;
use footer::FooterDetector;
use record::Record;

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
        Ok(Self {
            warnings: evidence.warnings(&location.name, &fields, reader.dialect.has_header),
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

/// Reads the rows of data, leaving out titles, headers, empty rows and a skipped footer.
struct RowReader {
    text: TextReader,
    dialect: Dialect,
    quoting: Quoting,
    nulls: Vec<String>,
    rows_after_header: usize,
    /// How many of those are still to come.
    rows_to_skip: usize,
    /// Where the lines that the user wants skipped begin.
    footer_line: Option<u64>,
    footer: FooterDetector,
}

impl RowReader {
    fn new(mut text: TextReader, footer_line: Option<u64>, settings: &Settings) -> Result<Self> {
        let dialect = Dialect::sniff(&mut text, settings)?;
        let rows_after_header = settings.options.skip_after_header;
        if rows_after_header > 0 && !dialect.has_header && !dialect.names.is_empty() {
            let problem = "it seems to have no header, which --skip-after-header needs; \
                           give --header, or --skip-rows instead";
            return Err(Error::in_file(&text.name, problem));
        }
        Ok(Self {
            text,
            dialect,
            quoting: settings.call.quoting,
            nulls: settings.options.nulls.clone(),
            rows_after_header,
            rows_to_skip: rows_after_header,
            footer_line,
            footer: FooterDetector::default(),
        })
    }

    /// Waits for one row, and adds those that are ready.
    fn next(&mut self, limit: BatchLimit) -> Result<Option<Cells>> {
        let mut cells = Cells::default();
        let mut record = Record::new(self.quoting);
        let delimiter = self.dialect.delimiter;
        let width = self.dialect.names.len();
        let keeps_empty_rows = self.nulls.iter().any(String::is_empty);
        let is_null = |cell: &str| !cell.is_empty() && self.nulls.iter().any(|null| null == cell);
        while !cells.is_full(limit)
            && self
                .footer_line
                .is_none_or(|footer| self.text.line() < footer)
        {
            let line = self.text.line();
            let wait = cells.rows() == 0;
            if !self
                .text
                .next(wait, |ahead, ended| record.parse(ahead, delimiter, ended))?
            {
                break;
            }
            // DOS programs end a file with Ctrl-Z.
            let is_empty = record
                .cells()
                .all(|cell| matches!(cell, None | Some("\u{1a}")));
            if line < self.dialect.first_line {
                continue;
            } else if self.dialect.is_header_again(&record) {
                self.rows_to_skip = self.rows_after_header;
                continue;
            } else if self.rows_to_skip > 0 {
                self.rows_to_skip -= usize::from(!is_empty);
                continue;
            } else if is_empty && !(keeps_empty_rows && record.len() >= width) {
                self.footer.add_gap();
                continue;
            }
            let overflows = || {
                record
                    .cells()
                    .skip(width)
                    .flatten()
                    .any(|cell| !cell.is_empty())
            };
            if record.len() < width || (record.len() > width && overflows()) {
                return Err(Error::at_line(
                    &self.text.name,
                    line,
                    self.ragged(record.len()),
                ));
            }
            self.footer
                .add(line, &record, self.dialect.starts_with_value);
            let row = record.cells().take(width);
            cells.push_row(line, row.map(|cell| cell.filter(|cell| !is_null(cell))));
        }
        Ok((cells.rows() > 0).then_some(cells))
    }

    fn ragged(&self, fields: usize) -> String {
        let width = self.dialect.names.len();
        let delimiter = char::from(self.dialect.delimiter);
        let plural = if width == 1 { "" } else { "s" };
        format!(
            "expected {width} field{plural} separated by {delimiter:?}, but found {fields}; \
             correct the row, or give --delimiter, --skip-rows or --skip-footer if the table was misjudged"
        )
    }
}
