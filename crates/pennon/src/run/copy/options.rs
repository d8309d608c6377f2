//! The options of COPY, and the encoding of a file that they ask for.

use std::num::NonZeroUsize;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::sql::parser::CopyToStatement;
use parquet::basic::Compression as Codec;
use pennon_files::{Compression, Encoder, Output, Separated};

use super::place::Sink;
use crate::error::from_files;
use crate::{Error, FileFormat, Result};

/// The options that have not been taken yet, by their names in lower case. What is left over is
/// refused.
pub(super) struct Options<'a> {
    target: &'a str,
    given: Vec<(String, String)>,
}

impl<'a> Options<'a> {
    pub fn of(statement: &'a CopyToStatement) -> Self {
        let mut given = Vec::new();
        given.extend(
            statement
                .stored_as
                .clone()
                .map(|name| ("format".to_owned(), name)),
        );
        for (name, value) in &statement.options {
            let text = value.clone().into_string();
            given.push((main_name(name), text.unwrap_or_else(|| value.to_string())));
        }
        if !statement.partitioned_by.is_empty() {
            given.push(("PARTITIONED BY".to_owned(), String::new()));
        }
        Self {
            target: &statement.target,
            given,
        }
    }

    /// Every value of an option. The parser repeats one that was given a list.
    pub fn take_all(&mut self, name: &str) -> Vec<String> {
        let taken = self.given.extract_if(.., |(given, _)| given == name);
        taken.map(|(_, value)| value).collect()
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.take_all(name).pop()
    }

    pub fn take_flag(&mut self, name: &str, default: bool) -> Result<bool> {
        match self.take(name).map(|value| value.to_lowercase()).as_deref() {
            None => Ok(default),
            Some("true" | "1") => Ok(true),
            Some("false" | "0") => Ok(false),
            Some(other) => Err(Error::invalid(format!(
                "{} is true or false, not {other}",
                name.to_uppercase()
            ))),
        }
    }

    pub fn refuse_the_rest(self) -> Result<()> {
        match self.given.first() {
            Some((name, _)) => Err(Error::unsupported(format!(
                "not supported: the option {name} of COPY to {}",
                self.target
            ))),
            None => Ok(()),
        }
    }
}

/// DuckDB has several names for some options.
fn main_name(name: &str) -> String {
    match name.to_lowercase().as_str() {
        "sep" | "delim" => "delimiter",
        "codec" => "compression",
        other => other,
    }
    .to_owned()
}

/// How rows become the bytes of a file.
pub(super) struct Encoding {
    layout: Layout,
    compression: Option<Compression>,
    /// For the files that COPY names itself, such as `csv.gz`.
    pub extension: String,
}

enum Layout {
    Separated(Separated),
    /// With the most rows of a row group.
    Parquet(Codec, Option<NonZeroUsize>),
    ArrowFile,
    Plain(FileFormat),
}

impl Encoding {
    /// `name` is what the statement calls the format, such as `tsv`.
    pub fn take(format: FileFormat, name: &str, options: &mut Options) -> Result<Self> {
        let layout = match format {
            FileFormat::Csv => Layout::Separated(Separated {
                separator: separator(name, options)?,
                has_header: options.take_flag("header", true)?,
                escapes_formulas: options.take_flag("escape_formulas", false)?,
            }),
            FileFormat::Parquet => Layout::Parquet(codec(options)?, group_rows(options)?),
            _ if name == "feather" => Layout::ArrowFile,
            _ => Layout::Plain(format),
        };
        let compression = match format {
            FileFormat::Csv | FileFormat::JsonLines => compression(options)?,
            _ => None,
        };
        let extension = match compression {
            Some(compression) => format!("{name}.{}", compression.extension()),
            None => name.to_owned(),
        };
        Ok(Self {
            layout,
            compression,
            extension,
        })
    }

    /// Writes a whole file, and counts its rows.
    pub fn write(
        &self,
        target: &str,
        sink: Sink,
        schema: SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<u64> {
        let failed = |error| Error::io("write", target, &error);
        let mut encoder = Encoder::new(self.compression, sink).map_err(failed)?;
        let sink = &mut encoder;
        let output = match self.layout {
            Layout::Separated(style) => Output::separated(sink, schema, style),
            Layout::Parquet(codec, rows) => Output::parquet(sink, schema, codec, rows),
            Layout::ArrowFile => Output::arrow_file(sink, schema),
            Layout::Plain(format) => Output::new(format, sink, schema),
        };
        let mut output = output.map_err(from_files)?;
        let mut count = 0;
        for batch in batches {
            let batch = batch?;
            count += batch.num_rows() as u64;
            output.write(&batch).map_err(from_files)?;
        }
        output.finish().map_err(from_files)?;
        encoder.finish().map_err(failed)?;
        Ok(count)
    }
}

fn separator(format: &str, options: &mut Options) -> Result<u8> {
    match options.take("delimiter").as_deref().map(str::as_bytes) {
        None => Ok(if format == "tsv" { b'\t' } else { b',' }),
        Some(b"\\t") => Ok(b'\t'),
        Some(&[byte]) if !b"\"\r\n".contains(&byte) => Ok(byte),
        Some(_) => Err(Error::invalid(
            "DELIMITER must be one ASCII character, and no quote or line end",
        )),
    }
}

fn compression(options: &mut Options) -> Result<Option<Compression>> {
    let name = options.take("compression").map(|name| name.to_lowercase());
    match name.as_deref() {
        None | Some("auto") => Ok(Compression::of_path(Path::new(options.target))),
        Some("none" | "uncompressed") => Ok(None),
        Some(name) => Compression::named(name).map(Some).ok_or_else(|| {
            Error::invalid(format!(
                "COMPRESSION of text is gzip, zstd or none, not {name}"
            ))
        }),
    }
}

fn codec(options: &mut Options) -> Result<Codec> {
    let name = options.take("compression").map(|name| name.to_lowercase());
    match name.as_deref() {
        None | Some("snappy") => Ok(Codec::SNAPPY),
        Some("zstd") => Ok(Codec::ZSTD(Default::default())),
        Some("gzip") => Ok(Codec::GZIP(Default::default())),
        Some("brotli") => Ok(Codec::BROTLI(Default::default())),
        // The format has given up its other framing of LZ4.
        Some("lz4" | "lz4_raw") => Ok(Codec::LZ4_RAW),
        Some("none" | "uncompressed") => Ok(Codec::UNCOMPRESSED),
        Some(other) => Err(Error::invalid(format!(
            "COMPRESSION of Parquet is snappy, zstd, gzip, brotli, lz4 or none, not {other}"
        ))),
    }
}

fn group_rows(options: &mut Options) -> Result<Option<NonZeroUsize>> {
    // The footer is held in memory, and has an entry for each group.
    const FEWEST: NonZeroUsize = NonZeroUsize::new(2048).unwrap();
    let parse = |rows: String| match rows.parse::<NonZeroUsize>() {
        Ok(rows) => Ok(rows.max(FEWEST)),
        Err(_) => Err(Error::invalid(format!(
            "ROW_GROUP_SIZE is a number of rows, not {rows}"
        ))),
    };
    options.take("row_group_size").map(parse).transpose()
}
