//! Reading JSON Lines, or one JSON array of objects.

mod infer;
mod marks;
pub(crate) mod syntax;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};

use crate::batch::{BatchLimit, Batches, assemble, generate};
use crate::error::{Error, Result, excerpt};
use crate::live::Expected;
use crate::location::Location;
use crate::text::{
    BadCell, Cells, RecordLength, Settings, Spelling, TextReader, limit_for_fields, parse_column,
    split_objects,
};
use infer::Inference;

/// What a first pass over a file found.
pub(crate) struct JsonFile {
    pub fields: Fields,
    pub rows: u64,
    settings: Settings,
}

impl JsonFile {
    pub fn open(location: &Location, settings: &Settings) -> Result<Self> {
        let mut objects = ObjectReader::new(location.text(settings.encoding)?);
        let mut inference = Inference::new(settings);
        let mut rows = 0;
        while let Some(cells) = objects.next(BatchLimit::DEFAULT)? {
            if !settings.call.names_all {
                infer(&mut inference, &location.name, &cells)?;
            }
            rows += cells.rows() as u64;
        }
        let fields = if settings.call.names_all {
            let names = settings.call.names.iter();
            names.filter_map(|name| settings.declared(name)).collect()
        } else if rows == 0 {
            // An empty file has no keys, so it takes the expected columns, and adds no rows to them.
            expected_fields(settings)
        } else {
            inference.fields()
        };
        Ok(Self {
            fields: with_marks(&fields, settings),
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
        let text = location.text(self.settings.encoding)?;
        let parser = RowParser::new(self.fields.clone(), columns, schema, &self.settings);
        Ok(parser.batches(text, self.settings.batch_limit()))
    }
}

fn infer(inference: &mut Inference, name: &str, cells: &Cells) -> Result<()> {
    for (object, line) in cells.column(0).flatten().zip(&cells.lines) {
        inference
            .add(object)
            .map_err(|problem| Error::at_line(name, *line, problem))?;
    }
    Ok(())
}

/// The keys, and then the column of marks if that is wanted.
fn with_marks(keys: &Fields, settings: &Settings) -> Fields {
    let marks = settings.options.marks;
    let marks = marks.map(|name| Arc::new(Field::new_struct(name, marks::fields_for(keys), true)));
    keys.iter().cloned().chain(marks).collect()
}

/// Reads a live pipe. Each batch has the columns that are expected when it arrives, or if extra ones
/// are wanted, those that its own rows have.
pub(crate) fn stream(
    text: TextReader,
    mut settings: Settings,
    limit: BatchLimit,
    expected: Expected,
) -> Batches {
    let mut objects = ObjectReader::new(text);
    generate(move || {
        let Some(cells) = objects.next(limit_for_fields(limit, &settings.expected))? else {
            return Ok(None);
        };
        let name = &objects.text.name;
        settings.expected = expected().unwrap_or_else(|| settings.expected.clone());
        let mut keys = expected_fields(&settings);
        if settings.options.takes_extra {
            let mut inference = Inference::new(&settings);
            infer(&mut inference, name, &cells)?;
            keys = inference.fields();
        }
        let fields = with_marks(&keys, &settings);
        let columns = (0..fields.len()).collect();
        let schema = Arc::new(Schema::new(fields.clone()));
        RowParser::new(fields, columns, schema, &settings)
            .parse(name, &cells)
            .map(Some)
    })
}

fn expected_fields(settings: &Settings) -> Fields {
    settings
        .expected
        .iter()
        .filter_map(|field| settings.declared(field.name()))
        .collect()
}

struct RowParser {
    /// Every key that a row may have.
    keys: Fields,
    skips_other_keys: bool,
    columns: Vec<usize>,
    schema: SchemaRef,
    spelling: Spelling,
}

impl RowParser {
    fn new(fields: Fields, columns: Vec<usize>, schema: SchemaRef, settings: &Settings) -> Self {
        let date_format = settings.date_format.clone();
        let order = date_format.as_ref().and_then(|format| format.order());
        let spelling = Spelling {
            order,
            date_format,
            ..Spelling::default()
        };
        let has_marks = settings.options.marks.is_some();
        Self {
            keys: fields[..fields.len() - usize::from(has_marks)].into(),
            skips_other_keys: settings.options.wanted.is_some() || settings.call.names_all,
            columns,
            schema,
            spelling,
        }
    }

    fn batches(self, text: TextReader, limit: BatchLimit) -> Batches {
        let mut objects = ObjectReader::new(text);
        let limit = limit_for_fields(limit, &self.keys);
        generate(move || {
            let cells = objects.next(limit)?;
            cells
                .map(|cells| self.parse(&objects.text.name, &cells))
                .transpose()
        })
    }

    fn parse(&self, name: &str, cells: &Cells) -> Result<RecordBatch> {
        let split = split_objects(cells.column(0), &self.keys, self.skips_other_keys)
            .map_err(|bad| Error::at_line(name, cells.lines[bad.row], bad.problem))?;
        let columns = self
            .columns
            .iter()
            .zip(self.schema.fields())
            .map(|(&index, field)| {
                let parsed = match (split.get(index), field.data_type()) {
                    (Some(values), data_type) => parse_column(values, data_type, &self.spelling),
                    (None, DataType::Struct(keys)) => {
                        marks::of(&Vec::from_iter(cells.column(0)), keys, None)
                    }
                    (None, _) => Err(BadCell::new(0, "it is no key of the file")),
                };
                parsed.map_err(|bad| cells.blame(name, field.name(), bad))
            });
        assemble(
            self.schema.clone(),
            columns.collect::<Result<_>>()?,
            cells.rows(),
        )
        .map_err(|error| Error::in_file(name, error))
    }
}

/// Reads the text of each row. An object may span lines, so that pretty-printed files work.
struct ObjectReader {
    text: TextReader,
    in_array: bool,
}

impl ObjectReader {
    fn new(text: TextReader) -> Self {
        Self {
            text,
            in_array: false,
        }
    }

    /// Waits for one row, and adds those that are ready.
    fn next(&mut self, limit: BatchLimit) -> Result<Option<Cells>> {
        let mut cells = Cells::default();
        while !cells.is_full(limit) {
            let line = self.text.line();
            let wait = cells.rows() == 0;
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
fn token(text: &str, ended: bool, in_array: &mut bool) -> RecordLength {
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
