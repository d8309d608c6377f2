//! Writing each statement's result in the chosen format.

use std::fs::File;
use std::io::{BufWriter, IsTerminal, Write};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use clap::ValueEnum;
use pennon_files::{FileFormat, Output};
use terminal_size::terminal_size_of;

use super::destination::{self, Staged};
use crate::failure::{Failure, Result};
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
        let extension = path
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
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
}

impl Printer {
    pub fn open(path: Option<&Path>, format: Option<Format>) -> Result<Self> {
        let format = match (format, path) {
            (Some(format), _) => format,
            (None, Some(path)) => Format::of_path(path)?,
            (None, None) => Format::Table,
        };
        let (file, staged) = match path.filter(|path| *path != Path::new("-")) {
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
        })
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
    pub fn finish(self, sync: bool) -> Result<()> {
        let Some(staged) = self.staged else {
            return Ok(());
        };
        if self.format.is_binary() && !self.has_printed {
            return Err(Failure::Failed(
                "no statement gave a result to write".into(),
            ));
        }
        if sync {
            self.out.get_ref().sync_all()?;
        }
        signals::check()?;
        Ok(staged.commit()?)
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
        let out = &mut self.out;
        if self.has_printed && matches!(self.format, Format::Table | Format::Markdown) {
            writeln!(out)?;
        }
        let mut output = match self.format {
            Format::Table => return render::table(out, &schema, batches, terminal_width),
            Format::Markdown => return render::markdown(out, &schema, batches),
            Format::Csv => Output::new(FileFormat::Csv, out, schema),
            Format::Tsv => Output::separated(out, schema, b'\t', true),
            Format::Jsonl => Output::new(FileFormat::JsonLines, out, schema),
            Format::Arrow => Output::new(FileFormat::Arrow, out, schema),
            Format::Feather => Output::arrow_file(out, schema),
            Format::Parquet => Output::new(FileFormat::Parquet, out, schema),
        }?;
        for batch in batches {
            output.write(&batch?)?;
        }
        Ok(output.finish()?)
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
