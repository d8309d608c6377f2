//! Reading JSON Lines, or one JSON array of objects.

mod shape;
pub(crate) mod syntax;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema, SchemaRef};

use crate::batch::{BATCH_BYTES, BATCH_ROWS, Batches, assemble, generate, slots};
use crate::error::{Error, Result, excerpt};
use crate::location::Location;
use crate::text::{Cell, Cells, Settings, Spelling, Step, Text, parse_column, split_objects};
use shape::Inference;

/// What a first pass over a file found.
pub(crate) struct JsonFile {
    pub fields: Fields,
    pub rows: u64,
    settings: Settings,
}

impl JsonFile {
    pub fn open(location: &Location, settings: &Settings) -> Result<Self> {
        let mut objects = Objects::new(Text::new(
            &location.name,
            location.open()?,
            settings.encoding,
        ));
        let (mut inference, mut rows) = (Inference::new(settings), 0);
        while let Some(cells) = objects.next(BATCH_ROWS)? {
            for (object, line) in cells.column(0).flatten().zip(&cells.lines) {
                inference
                    .add(object)
                    .map_err(|problem| Error::at_line(&location.name, *line, problem))?;
            }
            rows += cells.rows() as u64;
        }
        // With no rows there are no keys, but there is nothing that wouldn't fit the table either.
        let fields = if rows == 0 {
            expected_fields(settings)
        } else {
            inference.fields()
        };
        Ok(Self {
            fields,
            rows,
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
        let text = Text::new(&location.name, location.open()?, self.settings.encoding);
        let parser = Parser::new(self.fields.clone(), columns, schema, &self.settings);
        Ok(parser.batches(text, self.settings.options.batch_rows.unwrap_or(BATCH_ROWS)))
    }
}

/// Reads a live pipe as the expected columns.
pub(crate) fn stream(text: Text, settings: &Settings, batch_rows: usize) -> Batches {
    let fields = expected_fields(settings);
    let (columns, schema) = (
        (0..fields.len()).collect(),
        Arc::new(Schema::new(fields.clone())),
    );
    Parser::new(fields, columns, schema, settings).batches(text, batch_rows)
}

fn expected_fields(settings: &Settings) -> Fields {
    settings
        .expected
        .iter()
        .filter_map(|field| settings.declared(field.name()))
        .collect()
}

struct Parser {
    /// Every key that a row may have.
    keys: Fields,
    columns: Vec<usize>,
    schema: SchemaRef,
    spelling: Spelling,
}

impl Parser {
    fn new(keys: Fields, columns: Vec<usize>, schema: SchemaRef, settings: &Settings) -> Self {
        let date_format = settings.date_format.clone();
        let order = date_format.as_ref().and_then(|format| format.order());
        Self {
            keys,
            columns,
            schema,
            spelling: Spelling {
                order,
                date_format,
                ..Spelling::default()
            },
        }
    }

    fn batches(self, text: Text, batch_rows: usize) -> Batches {
        let mut objects = Objects::new(text);
        // An absent key takes no text, but does take a cell.
        let row_bytes = slots(&self.keys).saturating_mul(size_of::<Cell>() / 4);
        let batch_rows = batch_rows.min(BATCH_BYTES / row_bytes.max(1)).max(1);
        generate(move || {
            let cells = objects.next(batch_rows)?;
            cells
                .map(|cells| self.parse(&objects.text.name, &cells))
                .transpose()
        })
    }

    fn parse(&self, name: &str, cells: &Cells) -> Result<RecordBatch> {
        let split = split_objects(cells.column(0), &self.keys)
            .map_err(|bad| Error::at_line(name, cells.lines[bad.row], bad.problem))?;
        let columns = self
            .columns
            .iter()
            .zip(self.schema.fields())
            .map(|(&index, field)| {
                parse_column(&split[index], field.data_type(), &self.spelling)
                    .map_err(|bad| cells.blame(name, field.name(), bad))
            });
        assemble(
            self.schema.clone(),
            columns.collect::<Result<_>>()?,
            cells.rows(),
        )
        .map_err(|error| Error::in_file(name, error))
    }
}

/// The text of each row. An object may span lines, so that pretty-printed files work.
struct Objects {
    text: Text,
    in_array: bool,
}

impl Objects {
    fn new(text: Text) -> Self {
        Self {
            text,
            in_array: false,
        }
    }

    /// Waits for one row, and adds those that are ready.
    fn next(&mut self, max_rows: usize) -> Result<Option<Cells>> {
        let mut cells = Cells::default();
        while !cells.is_full(max_rows) {
            let (line, wait) = (self.text.line(), cells.rows() == 0);
            let found = self.text.next(wait, |ahead, ended| {
                let length = token(ahead, ended, &mut self.in_array)?;
                if let Some(length) = length.filter(|_| ahead.starts_with('{')) {
                    cells.push_row(line, [Some(&ahead[..length])]);
                }
                Ok(length)
            })?;
            if !found {
                break;
            }
        }
        if cells.rows() == 0 && self.in_array {
            return Err(self.text.error("the input ends before its JSON array does"));
        }
        Ok((cells.rows() > 0).then_some(cells))
    }
}

/// Measures an object, or something that may stand between objects.
fn token(text: &str, ended: bool, in_array: &mut bool) -> Step {
    match (text.chars().next().unwrap_or_default(), *in_array) {
        ('{', _) => match syntax::measure(text)? {
            None if ended => Err("the input ends in the middle of this JSON object".to_owned()),
            length => Ok(length),
        },
        ('[', false) | (']', true) => {
            *in_array = !*in_array;
            Ok(Some(1))
        }
        // Files joined end to end have byte-order marks in the middle.
        (gap, _) if gap.is_whitespace() || gap == ',' || gap == '\u{feff}' => {
            Ok(Some(gap.len_utf8()))
        }
        _ => {
            let found = excerpt(text.lines().next().unwrap_or_default());
            Err(format!("each row must be a JSON object, but found {found}"))
        }
    }
}
