//! Writing batches in any of the file formats.

mod lines;
mod value;

use std::io::{BufWriter, Write};
use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use arrow::ipc::writer::{FileWriter, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{DEFAULT_MAX_ROW_GROUP_ROW_COUNT, WriterProperties};

use crate::batch::assemble;
use crate::error::{Fallible, Result, guard};
use crate::options::FileFormat;
use crate::{names, unify};

/// A Parquet row group is held in memory until it is written.
const ROW_GROUP_BYTES: usize = 128 << 20;

/// Writes batches to a file or pipe. The output is complete only after [`Output::finish`].
pub struct Output<W: Write + Send> {
    schema: SchemaRef,
    writer: Writer<W>,
}

/// How to write text with separated fields.
#[derive(Clone, Copy)]
pub struct Separated {
    /// An ASCII character other than a quote or the end of a line.
    pub separator: u8,
    /// Whether the first line names the columns.
    pub has_header: bool,
    /// Whether text that a spreadsheet would take for a formula gets an apostrophe before it.
    pub escapes_formulas: bool,
}

impl Separated {
    /// With a header, and all text as it is.
    pub fn by(separator: u8) -> Self {
        Self {
            separator,
            has_header: true,
            escapes_formulas: false,
        }
    }
}

enum Writer<W: Write + Send> {
    Csv(W, Separated),
    JsonLines(W),
    Parquet(Box<ArrowWriter<W>>),
    ArrowStream(StreamWriter<BufWriter<W>>),
    ArrowFile(FileWriter<BufWriter<W>>),
}

impl<W: Write + Send> Output<W> {
    /// Starts Parquet, CSV, JSON Lines or an Arrow IPC stream.
    ///
    /// Parquet and JSON can't repeat a name, so there a second `a` becomes `a_2`.
    pub fn new(format: FileFormat, sink: W, schema: SchemaRef) -> Result<Self> {
        let (writer, schema) = match format {
            FileFormat::Csv => return Self::separated(sink, schema, Separated::by(b',')),
            FileFormat::JsonLines => (Writer::JsonLines(sink), with_distinct_names(&schema)),
            FileFormat::Arrow => (
                Writer::ArrowStream(writing(|| {
                    Ok(StreamWriter::try_new_buffered(sink, &schema)?)
                })?),
                schema,
            ),
            FileFormat::Parquet => return Self::parquet(sink, schema, Compression::SNAPPY, None),
        };
        Ok(Self { schema, writer })
    }

    /// Starts Parquet whose pages have this codec, and whose row groups have at most `group_rows`.
    pub fn parquet(
        sink: W,
        schema: SchemaRef,
        codec: Compression,
        group_rows: Option<NonZeroUsize>,
    ) -> Result<Self> {
        let schema = with_distinct_names(&schema);
        let group_rows = group_rows.map_or(DEFAULT_MAX_ROW_GROUP_ROW_COUNT, NonZeroUsize::get);
        let properties = WriterProperties::builder()
            .set_compression(codec)
            .set_max_row_group_row_count(Some(group_rows))
            .build();
        let writer = writing(|| {
            Ok(ArrowWriter::try_new(
                sink,
                schema.clone(),
                Some(properties),
            )?)
        })?;
        Ok(Self {
            schema,
            writer: Writer::Parquet(Box::new(writer)),
        })
    }

    /// Starts text with separated fields.
    pub fn separated(mut sink: W, schema: SchemaRef, style: Separated) -> Result<Self> {
        if style.has_header {
            writing(|| lines::csv_header(&schema, style, &mut sink))?;
        }
        Ok(Self {
            schema,
            writer: Writer::Csv(sink, style),
        })
    }

    /// Starts an Arrow IPC file, also known as Feather.
    ///
    /// Dictionary columns are stored as their values, since the format can't replace a dictionary.
    pub fn arrow_file(sink: W, schema: SchemaRef) -> Result<Self> {
        let fields: Fields = schema.fields().iter().map(without_dictionaries).collect();
        let schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
        let writer = writing(|| {
            Ok(Writer::ArrowFile(FileWriter::try_new_buffered(
                sink, &schema,
            )?))
        })?;
        Ok(Self { schema, writer })
    }

    /// Writes a batch that has the schema's columns.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let conformed = || {
            let columns = batch.columns().iter().zip(self.schema.fields());
            let columns = columns.map(|(column, field)| unify::conform(column, field.data_type()));
            Fallible::Ok(assemble(
                self.schema.clone(),
                columns.collect::<Fallible<_>>()?,
                batch.num_rows(),
            )?)
        };
        writing(|| match &mut self.writer {
            Writer::Csv(sink, style) => lines::csv_rows(batch, *style, sink),
            Writer::JsonLines(sink) => lines::json_rows(&self.schema, batch, sink),
            Writer::ArrowStream(writer) => {
                writer.write(&conformed()?)?;
                Ok(writer.flush()?)
            }
            Writer::ArrowFile(writer) => Ok(writer.write(&conformed()?)?),
            Writer::Parquet(writer) => {
                writer.write(&conformed()?)?;
                if writer.memory_size() >= ROW_GROUP_BYTES {
                    writer.flush()?;
                }
                Ok(())
            }
        })
    }

    /// Writes the format's footer, if it has one, and flushes.
    pub fn finish(self) -> Result<()> {
        writing(|| {
            match self.writer {
                Writer::Csv(mut sink, _) | Writer::JsonLines(mut sink) => sink.flush()?,
                Writer::ArrowStream(writer) => writer.into_inner()?.flush()?,
                Writer::ArrowFile(writer) => writer.into_inner()?.flush()?,
                Writer::Parquet(mut writer) => {
                    writer.finish()?;
                    writer.sync()?;
                }
            }
            Ok(())
        })
    }
}

fn writing<T>(run: impl FnOnce() -> Fallible<T>) -> Result<T> {
    guard("output", "the rows can't be written in this format", run)
}

fn with_distinct_names(schema: &Schema) -> SchemaRef {
    let names: Vec<String> = schema
        .fields()
        .iter()
        .map(|field| field.name().clone())
        .collect();
    let renamed = schema.fields().iter().zip(names::distinct(&names));
    let fields: Fields = renamed
        .map(|(field, name)| Field::clone(field).with_name(name))
        .collect();
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

fn without_dictionaries(field: &FieldRef) -> FieldRef {
    unify::map_leaves(field, &|data_type| match data_type {
        DataType::Dictionary(_, values) => DataType::clone(values),
        other => other.clone(),
    })
}
