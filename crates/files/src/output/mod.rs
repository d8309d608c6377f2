//! Writing batches in any of the file formats.

mod lines;
mod value;

use std::io::{BufWriter, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use arrow::ipc::writer::{FileWriter, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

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

enum Writer<W: Write + Send> {
    Csv(W, u8),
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
        let distinct = with_distinct_names(&schema);
        let (writer, schema) = match format {
            FileFormat::Csv => return Self::separated(sink, schema, b',', true),
            FileFormat::JsonLines => (Writer::JsonLines(sink), distinct),
            FileFormat::Arrow => (
                Writer::ArrowStream(writing(|| {
                    Ok(StreamWriter::try_new_buffered(sink, &schema)?)
                })?),
                schema,
            ),
            FileFormat::Parquet => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .build();
                let writer = writing(|| {
                    Ok(ArrowWriter::try_new(
                        sink,
                        distinct.clone(),
                        Some(properties),
                    )?)
                })?;
                (Writer::Parquet(Box::new(writer)), distinct)
            }
        };
        Ok(Self { schema, writer })
    }

    /// Starts text whose fields are set apart by an ASCII character other than a quote or the end
    /// of a line.
    pub fn separated(
        mut sink: W,
        schema: SchemaRef,
        separator: u8,
        has_header: bool,
    ) -> Result<Self> {
        if has_header {
            writing(|| lines::csv_header(&schema, separator, &mut sink))?;
        }
        Ok(Self {
            schema,
            writer: Writer::Csv(sink, separator),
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
            Writer::Csv(sink, separator) => lines::csv_rows(batch, *separator, sink),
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
