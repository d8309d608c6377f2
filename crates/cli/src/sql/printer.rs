//! Writing each statement's result in the chosen format.

use std::fs::File;
use std::io::{BufWriter, IsTerminal, Write};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use clap::ValueEnum;
use pennon_files::{Compression, Encoder, FileFormat, Output, Separated, format_extension};
use terminal_size::terminal_size_of;

use super::destination::{self, Staged};
use crate::failure::{Failure, Result};
use crate::flags::Work;
use crate::{render, signals};

const USUAL_TERMINAL_WIDTH: u16 = 80;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Tsv,
    Jsonl,
    Markdown,
    Arrow,
    Feather,
    Parquet,
}

impl Format {
    fn of_path(path: &Path) -> Result<Self> {
        let extension = format_extension(path).unwrap_or_default();
        match (extension.as_str(), FileFormat::of_path(path)) {
            ("lance", _) => Err(Failure::Usage(
                "--output can't write .lance: use COPY (SELECT ...) TO 'NAME.lance'".into(),
            )),
            ("tsv", _) => Ok(Self::Tsv),
            ("feather", _) => Ok(Self::Feather),
            ("md" | "markdown", _) => Ok(Self::Markdown),
            (_, Some(FileFormat::Csv)) => Ok(Self::Csv),
            (_, Some(FileFormat::JsonLines)) => Ok(Self::Jsonl),
            (_, Some(FileFormat::Arrow)) => Ok(Self::Arrow),
            (_, Some(FileFormat::Parquet)) => Ok(Self::Parquet),
            _ if extension.parse::<FileFormat>().is_ok() => Err(Failure::Usage(
                "only text can be written as .gz or .zst: for Parquet, use COPY with COMPRESSION"
                    .into(),
            )),
            _ => Ok(Self::Table),
        }
    }

    /// A binary file has one schema, so it holds exactly one result.
    fn is_binary(self) -> bool {
        matches!(self, Self::Arrow | Self::Feather | Self::Parquet)
    }
}

pub struct Printer {
    out: BufWriter<File>,
    staged: Option<Staged>,
    pub format: Format,
    has_printed: bool,
    compression: Option<Compression>,
    escapes_formulas: bool,
}

impl Printer {
    pub fn open(path: Option<&Path>, format: Option<Format>, work: &Work) -> Result<Self> {
        let format = match (format, path) {
            (Some(format), _) => format,
            (None, Some(path)) => Format::of_path(path)?,
            (None, None) => Format::Table,
        };
        let (file, staged) = match path.filter(|path| *path != Path::new("-")) {
            Some(path)
                if let Some(url) = path.to_str().filter(|path| pennon_format::is_url(path)) =>
            {
                destination::create_remote(url, &work.store_options())?
            }
            Some(path) => destination::create(path)
                .map_err(|error| Failure::io(format!("cannot write {}", path.display()), error))?,
            None => (destination::standard_output()?, None),
        };
        if format.is_binary() && file.is_terminal() {
            return Err(Failure::Usage(
                "Arrow and Parquet can't go to a terminal: pass -o FILE, or use a pipe".into(),
            ));
        }
        Ok(Self {
            out: BufWriter::with_capacity(BUFFER_BYTES, file),
            staged,
            format,
            has_printed: false,
            compression: path
                .and_then(Compression::of_path)
                .filter(|_| !format.is_binary()),
            escapes_formulas: false,
        })
    }

    /// Fails for another format than CSV, where the user would rely on it in vain.
    pub fn escape_formulas(&mut self) -> Result<()> {
        if !matches!(self.format, Format::Csv | Format::Tsv) {
            return Err(Failure::Usage(
                "--escape-formulas is for results in csv or tsv; COPY has the option ESCAPE_FORMULAS".into(),
            ));
        }
        self.escapes_formulas = true;
        Ok(())
    }

    pub fn print(
        &mut self,
        schema: SchemaRef,
        mut batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        if schema.fields().is_empty() {
            // A statement with no result must still run to its end.
            return batches.try_for_each(|batch| batch.map(drop));
        }
        // A query that fails before its first row leaves no header behind.
        let first = batches.next().transpose()?;
        let written = self.write(schema, first.map(Ok).into_iter().chain(batches));
        self.has_printed = true;
        let flushed = self.out.flush();
        written.and(flushed.map_err(Failure::from))
    }

    /// Puts an output file in place. Without this call, none appears.
    pub fn finish(mut self, sync: bool) -> Result<()> {
        let Some(staged) = self.staged else {
            return Ok(());
        };
        if self.format.is_binary() && !self.has_printed {
            return Err(Failure::Failed(
                "no statement gave a result to write".into(),
            ));
        }
        if !self.has_printed {
            // Even no text at all has a header once it is compressed.
            Encoder::new(self.compression, &mut self.out)?.finish()?;
        }
        if sync {
            self.out.get_ref().sync_all()?;
        }
        signals::check()?;
        staged.commit()
    }

    fn write(
        &mut self,
        schema: SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        if self.has_printed && self.format.is_binary() {
            let message = "Arrow and Parquet output holds one result, but a second statement gave one: \
                           run it separately, or write each result with COPY ... TO";
            return Err(Failure::Failed(message.into()));
        }
        let terminal_width = self.terminal_width();
        // Each result is compressed by itself, and the readers of both formats join such pieces.
        let mut encoder = Encoder::new(self.compression, &mut self.out)?;
        let out = &mut encoder;
        if self.has_printed && matches!(self.format, Format::Table | Format::Markdown) {
            writeln!(out)?;
        }
        let separated_by = |separator| Separated {
            escapes_formulas: self.escapes_formulas,
            ..Separated::by(separator)
        };
        match self.format {
            Format::Table => render::table(out, &schema, batches, terminal_width),
            Format::Markdown => render::markdown(out, &schema, batches),
            Format::Csv => fill(Output::separated(out, schema, separated_by(b','))?, batches),
            Format::Tsv => fill(
                Output::separated(out, schema, separated_by(b'\t'))?,
                batches,
            ),
            Format::Jsonl => fill(Output::new(FileFormat::JsonLines, out, schema)?, batches),
            Format::Arrow => fill(Output::new(FileFormat::Arrow, out, schema)?, batches),
            Format::Feather => fill(Output::arrow_file(out, schema)?, batches),
            Format::Parquet => fill(Output::new(FileFormat::Parquet, out, schema)?, batches),
        }?;
        Ok(encoder.finish()?)
    }

    /// Asked anew for each result, since the shell's window may be resized.
    fn terminal_width(&self) -> Option<usize> {
        let file = self.out.get_ref();
        file.is_terminal().then(|| {
            terminal_size_of(file)
                .map_or(USUAL_TERMINAL_WIDTH, |(width, _)| width.0)
                .into()
        })
    }
}

fn fill(
    mut output: Output<impl Write + Send>,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<()> {
    for batch in batches {
        output.write(&batch?)?;
    }
    Ok(output.finish()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_follows_the_extension() {
        let format = |name| Format::of_path(Path::new(name));
        assert_eq!(
            ["a.csv", "a.MD", "a.out"].map(format),
            [Format::Csv, Format::Markdown, Format::Table].map(Ok)
        );
        assert!(matches!(format("a.lance"), Err(Failure::Usage(_))));
    }
}
