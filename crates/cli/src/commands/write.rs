//! `import` and `merge`: the commands that write a source's rows to a dataset.

use clap::{Args, ValueEnum};
use indicatif::HumanCount;
use pennon::{ImportOptions, MergeOptions};

use crate::console::{counted, say};
use crate::failure::Result;
use crate::flags::{Extra, Input, Writing, apply, perform};
use crate::values;

#[derive(Args)]
pub struct Import {
    /// Parquet, CSV, JSON Lines or Arrow files, globs, Lance datasets, or '-' for standard input
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,
    /// The dataset to write
    dataset: String,
    /// How to treat a dataset that exists
    #[arg(long, value_enum, default_value_t = Mode::Create)]
    mode: Mode,
    /// The columns that identify a row: never NULL, never repeated
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    key: Option<Vec<String>>,
    /// The most rows in one fragment
    #[arg(long, value_name = "N", value_parser = values::positive)]
    rows_per_fragment: Option<usize>,
    #[command(flatten)]
    extra: Extra,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    Create,
    Append,
    Overwrite,
}

impl Import {
    pub fn run(self) -> Result<()> {
        let source = self.input.source(&self.sources)?;
        let mut options = ImportOptions::default().mode(match self.mode {
            Mode::Create => pennon::Mode::Create,
            Mode::Append => pennon::Mode::Append,
            Mode::Overwrite => pennon::Mode::Overwrite,
        });
        options = options
            .add_columns(self.extra.add_columns)
            .ignore_extra(self.extra.ignore_extra);
        options = apply(options, self.key, ImportOptions::key);
        options = apply(
            options,
            self.rows_per_fragment,
            ImportOptions::rows_per_fragment,
        );

        let session = self.writing.session().read_options(self.input.options());
        let change = perform(session, |session| {
            session.import(source, &self.dataset, options)
        })?;
        self.writing.work.report(change.stats);
        say(&format!(
            "Imported {} into {} (version {})",
            counted(change.inserted, "row"),
            self.dataset,
            change.version
        ))
    }
}

#[derive(Args)]
pub struct Merge {
    /// A Parquet, CSV, JSON Lines or Arrow file, a Lance dataset, or '-' for standard input
    source: String,
    /// The dataset to change
    dataset: String,
    /// The columns to match rows on [default: the dataset's key]
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    on: Option<Vec<String>>,
    /// What to do with a row of the dataset whose key is in the source
    #[arg(long, value_name = "ACTION", value_enum, default_value_t = WhenMatched::Update)]
    when_matched: WhenMatched,
    /// What to do with a row of the source whose key is not in the dataset
    #[arg(long, value_name = "ACTION", value_enum, default_value_t = WhenNotMatched::Insert)]
    when_not_matched: WhenNotMatched,
    /// Also keep the struct fields that the source lacks, and in JSON the keys that a row leaves out
    #[arg(long)]
    partial: bool,
    #[command(flatten)]
    extra: Extra,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Clone, Copy, ValueEnum)]
enum WhenMatched {
    Update,
    Delete,
    Ignore,
}

#[derive(Clone, Copy, ValueEnum)]
enum WhenNotMatched {
    Insert,
    Ignore,
}

impl Merge {
    pub fn run(self) -> Result<()> {
        let source = self.input.source(&[self.source])?;
        let options = apply(MergeOptions::default(), self.on, MergeOptions::on)
            .partial(self.partial)
            .add_columns(self.extra.add_columns)
            .ignore_extra(self.extra.ignore_extra)
            .when_matched(match self.when_matched {
                WhenMatched::Update => pennon::WhenMatched::Update,
                WhenMatched::Delete => pennon::WhenMatched::Delete,
                WhenMatched::Ignore => pennon::WhenMatched::Ignore,
            })
            .when_not_matched(match self.when_not_matched {
                WhenNotMatched::Insert => pennon::WhenNotMatched::Insert,
                WhenNotMatched::Ignore => pennon::WhenNotMatched::Ignore,
            });

        let session = self.writing.session().read_options(self.input.options());
        let change = perform(session, |session| {
            session.open(&self.dataset)?.merge(source, options)
        })?;
        self.writing.work.report(change.stats);
        let [inserted, updated, deleted] =
            [change.inserted, change.updated, change.deleted].map(HumanCount);
        say(&format!(
            "Merged into {}: {inserted} inserted, {updated} updated, {deleted} deleted (version {})",
            self.dataset, change.version
        ))
    }
}
