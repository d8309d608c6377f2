//! `upsert`, `delete`, `flush` and `set-aside`: the commands of the fresh tier.

use std::io::{self, Write as _};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use clap::{ArgGroup, Args};
use pennon::{Error, Source, UpsertOptions, Writer, WriterOptions, Written};

use crate::console::{counted, say};
use crate::failure::Result;
use crate::flags::{Extra, Input, Writing, apply, perform};
use crate::values;

#[derive(Args)]
pub struct Write {
    /// A Parquet, CSV, JSON Lines or Arrow file, a Lance dataset, or '-' for standard input
    source: String,
    /// The dataset to change, which must have a key
    dataset: String,
    /// The most rows that are written as one batch, whole or not at all [default: 65536]
    #[arg(long, value_name = "N", value_parser = values::positive)]
    batch_rows: Option<usize>,
    /// Print how many rows are durable after each batch, and nothing else
    #[arg(long)]
    ack: bool,
    /// Leave flushing and compacting to the commands for them
    #[arg(long)]
    no_maintenance: bool,
    /// After each compaction, vacuum what is older than this, such as 12h [default: never]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, conflicts_with = "no_maintenance")]
    retention: Option<Duration>,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Args)]
pub struct Upsert {
    #[command(flatten)]
    write: Write,
    /// Keep the values that the source lacks. In JSON, an absent key keeps and null clears
    #[arg(long)]
    partial: bool,
    /// Rows for which this condition holds delete their keys, in the source's order
    #[arg(long, value_name = "SQL")]
    delete_when: Option<String>,
    #[command(flatten)]
    extra: Extra,
}

impl Upsert {
    pub fn run(self) -> Result<()> {
        let options = UpsertOptions::default()
            .partial(self.partial)
            .add_columns(self.extra.add_columns)
            .ignore_extra(self.extra.ignore_extra);
        let summary = match self.delete_when {
            Some(_) => |rows| format!("Applied {} to", counted(rows, "change")),
            None => |rows| format!("Upserted {} into", counted(rows, "row")),
        };
        let options = apply(options, self.delete_when, UpsertOptions::delete_when);
        self.write.run(
            |writer, source| writer.upsert_with(source, &options),
            summary,
        )
    }
}

impl Write {
    pub fn delete(self) -> Result<()> {
        self.run(Writer::delete, |rows| {
            format!("Deleted {} from", counted(rows, "key"))
        })
    }

    fn run(
        self,
        write: impl FnOnce(&Writer, Source) -> pennon::Result<Written>,
        summary: fn(u64) -> String,
    ) -> Result<()> {
        let source = self.input.source(&[self.source])?;
        let durable = Arc::new(AtomicU64::new(0));
        let count = durable.clone();
        let prints = self.ack;
        let on_durable = move |rows| {
            count.store(rows, Ordering::Relaxed);
            // Unlike a closed pipe after a query, this leaves work undone, so it is a failure.
            let printed = if prints {
                writeln!(io::stdout(), "{rows}")
            } else {
                Ok(())
            };
            printed.map_err(|error| Error::io("write to", "standard output", &error))
        };
        let options = WriterOptions::default()
            .maintenance(!self.no_maintenance)
            .on_durable(on_durable);
        let options = apply(options, self.batch_rows, WriterOptions::batch_rows);
        let options = apply(options, self.retention, WriterOptions::retention);

        let session = self.writing.session().read_options(self.input.options());
        let written = perform(session, |session| {
            let writer = session.open(&self.dataset)?.writer(options)?;
            let written =
                write(&writer, source).map_err(|error| match durable.load(Ordering::Relaxed) {
                    0 => error,
                    rows => Error::new(
                        error.kind(),
                        format!("{error} (after {} had been written)", counted(rows, "row")),
                    ),
                })?;
            writer.close()?;
            Ok(written)
        })?;
        self.writing.work.report(written.stats);
        if self.ack {
            Ok(())
        } else {
            say(&format!("{} {}", summary(written.rows), self.dataset))
        }
    }
}

#[derive(Args)]
pub struct Flush {
    /// The dataset to flush
    dataset: String,
    #[command(flatten)]
    writing: Writing,
}

impl Flush {
    pub fn run(self) -> Result<()> {
        let done = perform(self.writing.session(), |session| {
            session.open(&self.dataset)?.flush()
        })?;
        self.writing.work.report(done.stats);
        if done.generations == 0 {
            return say("Nothing to flush");
        }
        let rows = counted(done.rows, "row");
        let generations = counted(done.generations, "generation");
        say(&format!("Flushed {rows} into {generations}"))
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("choice").args(["keep", "drop"]).required(true))]
pub struct SetAside {
    /// The dataset that was restored
    dataset: String,
    /// Write them again, but for the keys that have been changed since the restore
    #[arg(long)]
    keep: bool,
    /// Remove them for good
    #[arg(long)]
    drop: bool,
    #[command(flatten)]
    writing: Writing,
}

impl SetAside {
    pub fn run(self) -> Result<()> {
        if self.keep {
            let kept = perform(self.writing.session(), |session| {
                session.open(&self.dataset)?.keep_set_aside()
            })?;
            self.writing.work.report(kept.stats);
            return say(&format!(
                "Kept the set-aside writes of {}",
                counted(kept.rows, "key")
            ));
        }
        let was_any = perform(self.writing.session(), |session| {
            session.open(&self.dataset)?.drop_set_aside()
        })?;
        say(if was_any {
            "Dropped the set-aside writes"
        } else {
            "Nothing is set aside"
        })
    }
}
