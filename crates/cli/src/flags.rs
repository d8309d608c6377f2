//! The groups of flags that several commands share.

use std::io;

use clap::Args;
use pennon::{FileFormat, ReadOptions, Session, SessionBuilder, Source, Stats};
use pennon_format::{Resources, StoreOptions};
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::{console, signals, values};

/// Flags of every command.
#[derive(Args)]
pub struct Storage {
    /// A setting of the object store, such as region=eu-west-1 (repeatable)
    #[arg(long = "storage-option", value_name = "KEY=VALUE", value_parser = values::Setting, help_heading = "Execution")]
    options: Vec<(String, String)>,
}

impl Storage {
    pub fn session(&self) -> SessionBuilder {
        let session = Session::builder().storage_options(self.options.clone());
        session.on_warning(|warning| console::note(&format!("warning: {warning}")))
    }
}

/// Flags of every command that does work.
#[derive(Args)]
#[command(next_help_heading = "Execution")]
pub struct Work {
    /// Threads to work with [default: one a core]
    #[arg(long, value_name = "N", value_parser = values::threads)]
    threads: Option<usize>,
    /// Spill to disk past this much memory, such as 500MB or 4GiB
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    memory_limit: Option<usize>,
    /// Print the time and counters as JSON on standard error
    #[arg(long)]
    stats: bool,
    #[command(flatten)]
    storage: Storage,
}

impl Work {
    pub fn session(&self) -> SessionBuilder {
        let session = apply(
            self.storage.session(),
            self.threads,
            SessionBuilder::threads,
        );
        apply(session, self.memory_limit, SessionBuilder::memory_limit)
    }

    /// How to reach an object store without a session.
    pub fn store_options(&self) -> StoreOptions {
        StoreOptions {
            remote: self.storage.options.iter().cloned().collect(),
            ..StoreOptions::new(&Resources::new(self.memory_limit))
        }
    }

    pub fn report(&self, stats: Stats) {
        self.report_with_workers(stats, Vec::new());
    }

    pub fn report_with_workers(&self, stats: Stats, workers: Vec<(String, Stats)>) {
        let counters = |stats: Stats| {
            json!({
                "partitions": stats.partitions,
                "rows_scanned": stats.rows_scanned,
                "bytes_read": stats.bytes_read,
                "zones_skipped": stats.zones_skipped,
                "sources_opened": stats.sources_opened,
                "fallback_values": stats.fallback_values,
                "index_searches": stats.index_searches,
            })
        };
        if self.stats {
            let mut report = counters(stats);
            report["seconds"] = stats.seconds.into();
            if !workers.is_empty() {
                report["workers"] = workers
                    .into_iter()
                    .map(|(address, part)| (address, counters(part)))
                    .collect();
            }
            console::note(&report.to_string());
        }
    }
}

/// Flags of every command that may write.
#[derive(Args)]
pub struct Writing {
    #[command(flatten)]
    pub work: Work,
    /// Don't wait for the disk: faster, but a power cut may lose or damage what was written
    #[arg(long, help_heading = "Execution")]
    pub no_sync: bool,
}

impl Writing {
    pub fn session(&self) -> SessionBuilder {
        self.work.session().sync(!self.no_sync)
    }
}

/// Flags that settle what the readers of files would otherwise detect.
#[derive(Args)]
#[command(next_help_heading = "Input files")]
pub struct Input {
    /// parquet, csv, jsonl or arrow [default: by the file's extension]
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<FileFormat>,
    /// The character between CSV fields, or 'tab'
    #[arg(long, value_name = "CHAR", value_parser = values::delimiter)]
    delimiter: Option<u8>,
    /// The text encoding, such as utf-16le or windows-1252
    #[arg(long, value_name = "LABEL")]
    encoding: Option<String>,
    /// Rows to skip at the top of a CSV file
    #[arg(long, value_name = "N")]
    skip_rows: Option<usize>,
    /// Rows to skip below a CSV file's header, such as one of units
    #[arg(long, value_name = "N")]
    skip_after_header: Option<usize>,
    /// Lines to skip at the end of a CSV file, not counting empty ones
    #[arg(long, value_name = "N")]
    skip_footer: Option<usize>,
    /// The first CSV row names the columns
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The first CSV row is data
    #[arg(long)]
    no_header: bool,
    /// How dates are spelled, such as %d/%m/%Y
    #[arg(long, value_name = "STRFTIME")]
    date_format: Option<String>,
    /// The decimal mark in numbers: '.' or ','
    #[arg(long, value_name = "CHAR", value_parser = values::decimal_separator)]
    decimal_separator: Option<char>,
    /// A text that stands for NULL (repeatable)
    #[arg(long, value_name = "TEXT", allow_negative_numbers = true)]
    null: Vec<String>,
    /// The type of one column, such as zip=text (repeatable)
    #[arg(long = "type", value_name = "COL=TYPE", value_parser = values::column_type)]
    types: Vec<(String, String)>,
}

impl Input {
    pub fn options(&self) -> ReadOptions {
        let mut options = apply(
            ReadOptions::default(),
            self.input_format,
            ReadOptions::format,
        );
        options = apply(options, self.delimiter, ReadOptions::delimiter);
        options = apply(options, self.encoding.as_deref(), ReadOptions::encoding);
        options = apply(options, self.skip_rows, ReadOptions::skip_rows);
        options = apply(
            options,
            self.skip_after_header,
            ReadOptions::skip_after_header,
        );
        options = apply(options, self.skip_footer, ReadOptions::skip_footer);
        options = apply(
            options,
            (self.header || self.no_header).then_some(self.header),
            ReadOptions::header,
        );
        options = apply(
            options,
            self.date_format.as_deref(),
            ReadOptions::date_format,
        );
        options = apply(
            options,
            self.decimal_separator,
            ReadOptions::decimal_separator,
        );
        options = options.nulls(&self.null);
        self.types.iter().fold(options, |options, (column, name)| {
            options.column_type(column, name)
        })
    }

    /// The SOURCE arguments of a command, where `-` is standard input.
    pub fn source(&self, paths: &[String]) -> Result<Source> {
        if paths.iter().all(|path| path != "-") {
            Ok(Source::paths(paths))
        } else if paths.len() > 1 {
            Err(Failure::Usage(
                "standard input ('-') must be the only source".into(),
            ))
        } else if self.input_format.is_none() {
            Err(Failure::Usage(
                "reading standard input needs --input-format: parquet, csv, jsonl or arrow".into(),
            ))
        } else {
            Ok(Source::reader(io::stdin()))
        }
    }
}

/// What becomes of the columns that a source has and its dataset lacks.
#[derive(Args)]
pub struct Extra {
    /// Add the columns and struct fields that the dataset lacks
    #[arg(long)]
    pub add_columns: bool,
    /// Leave those out instead
    #[arg(long, conflicts_with = "add_columns")]
    pub ignore_extra: bool,
}

/// Calls a builder's method if its flag was given, so that defaults live in the library alone.
pub fn apply<B, T>(builder: B, value: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => set(builder, value),
        None => builder,
    }
}

/// Makes one call to the library, under a progress bar and open to Ctrl-C.
pub fn perform<T>(
    session: SessionBuilder,
    call: impl FnOnce(&Session) -> pennon::Result<T>,
) -> Result<T> {
    let bar = console::Bar::default();
    let session = bar.follow(session).build()?;
    let outcome = signals::interruptible(session, |session| Ok(call(session)?));
    bar.clear();
    outcome
}
