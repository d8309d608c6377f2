//! Reading CSV: a first pass settles the layout and types, and a second one parses.

mod evidence;
mod footer;
mod layout;
mod record;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};

use crate::batch::{BATCH_ROWS, Batches, assemble, generate, rows_per_batch, slots};
use crate::error::{Error, Result};
use crate::location::Location;
use crate::text::{Cell, Cells, Settings, Spelling, Text, parse_column};
use evidence::Evidence;
use footer::Footer;
use layout::Layout;
use record::Record;

/// What the first pass over a file found.
pub(crate) struct CsvFile {
    pub fields: Fields,
    pub rows: u64,
    spellings: Vec<Spelling>,
    footer_line: Option<u64>,
    settings: Settings,
}

impl CsvFile {
    pub fn open(location: &Location, settings: &Settings) -> Result<Self> {
        let footer_line = match settings.options.skip_footer {
            None | Some(0) => None,
            Some(lines) => Some(footer::first_line(text_of(location, settings)?, lines)?),
        };
        let mut table = Table::new(text_of(location, settings)?, footer_line, settings)?;
        let mut evidence = Evidence::new(&table.layout.names, table.layout.delimiter, settings);
        let mut rows = 0;
        while let Some(cells) = table.next(BATCH_ROWS)? {
            evidence.add(&cells);
            rows += cells.rows() as u64;
        }
        if settings.options.skip_footer.is_none() {
            table.footer.check(&location.name)?;
        }
        let (fields, spellings): (Vec<_>, _) =
            evidence.conclude(&location.name)?.into_iter().unzip();
        Ok(Self {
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
        let mut table = Table::new(
            text_of(location, &self.settings)?,
            self.footer_line,
            &self.settings,
        )?;
        if table.layout.names.len() != self.fields.len() {
            return Err(Error::in_file(
                &location.name,
                "it changed while it was being read",
            ));
        }
        let spellings = self.spellings.clone();
        let batch_rows = rows_per_batch(slots(schema.fields()).saturating_mul(4));
        let batch_rows = self.settings.options.batch_rows.unwrap_or(batch_rows);
        Ok(generate(move || {
            let cells = table.next(batch_rows)?;
            let columns = columns.iter().map(|&index| (index, &spellings[index]));
            cells
                .map(|cells| parse(&table.text.name, &cells, columns, &schema))
                .transpose()
        }))
    }
}

fn text_of(location: &Location, settings: &Settings) -> Result<Text> {
    Ok(Text::new(
        &location.name,
        location.open()?,
        settings.encoding,
    ))
}

/// Reads a live pipe. Spellings follow from the rows so far, and unexpected columns are text.
pub(crate) fn stream(text: Text, settings: &Settings, batch_rows: usize) -> Result<Batches> {
    if settings.options.skip_footer.is_some_and(|lines| lines > 0) {
        return Err(Error::in_file(
            &text.name,
            "--skip-footer needs a file, since these rows are taken as they arrive",
        ));
    }
    let mut table = Table::new(text, None, settings)?;
    let names = &table.layout.names;
    let field = |name: &String| {
        settings
            .declared(name)
            .unwrap_or(Field::new(name, DataType::Utf8, true))
    };
    let schema = Arc::new(Schema::new(names.iter().map(field).collect::<Fields>()));
    let mut settings = settings.clone();
    settings.expected = schema.fields().clone();
    let mut evidence = Evidence::new(names, table.layout.delimiter, &settings);
    Ok(generate(move || {
        let Some(cells) = table.next(batch_rows)? else {
            return Ok(None);
        };
        evidence.add(&cells);
        let columns = evidence.conclude(&table.text.name)?;
        let spellings = columns.iter().map(|(_, spelling)| spelling).enumerate();
        parse(&table.text.name, &cells, spellings, &schema).map(Some)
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

/// The rows of data in a file.
struct Table {
    text: Text,
    layout: Layout,
    null: Option<String>,
    /// Where the lines that the user wants skipped begin.
    footer_line: Option<u64>,
    footer: Footer,
}

impl Table {
    fn new(mut text: Text, footer_line: Option<u64>, settings: &Settings) -> Result<Self> {
        let layout = Layout::detect(&mut text, settings)?;
        Ok(Self {
            text,
            layout,
            null: settings.options.null.clone(),
            footer_line,
            footer: Footer::default(),
        })
    }

    /// Waits for one row, and adds those that are ready.
    fn next(&mut self, max_rows: usize) -> Result<Option<Cells>> {
        let (mut cells, mut record) = (Cells::default(), Record::default());
        let (delimiter, width) = (self.layout.delimiter, self.layout.names.len());
        let keeps_empty_rows = self.null.as_deref() == Some("");
        let null = self.null.as_deref().filter(|null| !null.is_empty());
        while !cells.is_full(max_rows)
            && self
                .footer_line
                .is_none_or(|footer| self.text.line() < footer)
        {
            let (line, wait) = (self.text.line(), cells.rows() == 0);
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
            if line < self.layout.first_line || self.layout.is_header_again(&record) {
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
                .add(line, &record, self.layout.starts_with_value);
            let row = record.cells().take(width);
            cells.push_row(
                line,
                row.map(|cell| cell.filter(|cell| Some(*cell) != null)),
            );
        }
        Ok((cells.rows() > 0).then_some(cells))
    }

    fn ragged(&self, fields: usize) -> String {
        let (width, delimiter) = (self.layout.names.len(), char::from(self.layout.delimiter));
        let plural = if width == 1 { "" } else { "s" };
        format!(
            "expected {width} field{plural} separated by {delimiter:?}, but found {fields}; \
             correct the row, or give --delimiter, --skip-rows or --skip-footer if the table was misjudged"
        )
    }
}
