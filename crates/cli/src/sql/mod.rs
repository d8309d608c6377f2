//! `sql`: statements from an argument, a file, standard input or a shell.

mod destination;
mod printer;
mod script;
mod shell;

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use pennon::{Session, SessionBuilder};

use self::printer::{Format, Printer};
use crate::console::Bar;
use crate::failure::{Failure, Result};
use crate::flags::{Input, Work, Writing, apply};
use crate::{console, signals, values};

const EXAMPLES: &str = "\
Examples:
  pennon sql \"SELECT * FROM 'events.lance' ORDER BY score DESC LIMIT 10\"
  pennon sql -t e=events.lance \"SELECT * FROM e WHERE kind = 'click'\" -o clicks.parquet
  pennon sql --dir warehouse -f report.sql --format markdown";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Sql {
    /// Statements separated by ';' [default: standard input, or a shell on a terminal]
    sql: Option<String>,
    /// Read the statements from a file
    #[arg(short, long, conflicts_with = "sql")]
    file: Option<PathBuf>,
    /// Name a dataset or a file as a table (repeatable)
    #[arg(short, long = "table", value_name = "NAME=PATH", value_parser = values::named_path)]
    tables: Vec<(String, String)>,
    /// Name every NAME.lance in a folder, and create new tables there
    #[arg(long)]
    dir: Option<PathBuf>,
    /// How to write results [default: by the extension of --output, or else table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write results to a file, which appears only if every statement succeeds
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write CSV for a spreadsheet: text that starts like a formula gets an apostrophe before it
    #[arg(long)]
    escape_formulas: bool,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    writing: Writing,
    #[cfg(feature = "distributed")]
    #[command(flatten)]
    cluster: crate::commands::worker::Cluster,
}

impl Sql {
    pub fn run(self) -> Result<()> {
        let script = self.script()?;
        let mut printer = Printer::open(self.output.as_deref(), self.format, &self.writing.work)?;
        if self.escape_formulas {
            printer.escape_formulas()?;
        }
        let folder = self.dir.as_ref().map(|dir| dir.to_string_lossy());
        let session = apply(self.writing.session(), folder, SessionBuilder::folder);
        #[cfg(feature = "distributed")]
        let session = self.cluster.join(session);
        let bar = Bar::default();
        let session = bar.follow(session);
        let session = session.read_options(self.input.options()).build()?;
        signals::interruptible(session, |session| {
            self.register_tables(session)?;
            let run = |script: &str, printer: &mut Printer| {
                run_script(session, script, printer, &bar, &self.writing.work)
            };
            match &script {
                Some(script) => run(script, &mut printer),
                None => shell::run(session, &mut printer, run),
            }
        })?;
        printer.finish(!self.writing.no_sync)
    }

    /// The statements to run, or `None` if the shell should ask for them.
    fn script(&self) -> Result<Option<String>> {
        match (&self.sql, &self.file) {
            (Some(sql), _) => Ok(Some(sql.clone())),
            (_, Some(file)) if file != Path::new("-") => script::from_file(file).map(Some),
            (_, None) if io::stdin().is_terminal() => match self.output {
                Some(_) => Err(Failure::Usage(
                    "--output needs SQL as an argument, from --file or from a pipe".into(),
                )),
                None => Ok(None),
            },
            _ => script::read(io::stdin(), "standard input").map(Some),
        }
    }

    fn register_tables(&self, session: &Session) -> Result<()> {
        let mut named = HashSet::new();
        for (name, path) in &self.tables {
            if !named.insert(name) {
                return Err(Failure::Usage(format!("the table {name} is named twice")));
            }
            session.register(name, path)?;
        }
        let Some(dir) = &self.dir else { return Ok(()) };
        let datasets = session.datasets_in(&dir.to_string_lossy())?;
        for (name, path) in datasets.iter().filter(|(name, _)| !named.contains(name)) {
            // One unreadable dataset must not put its neighbours out of reach.
            if let Err(error) = session.register(name, path) {
                signals::check()?;
                console::note(&format!("warning: leaving out the table {name}: {error}"));
            }
        }
        Ok(())
    }
}

/// Runs statements in order, up to the first that fails. A closed pipe ends only the query that
/// meets it.
fn run_script(
    session: &Session,
    script: &str,
    printer: &mut Printer,
    bar: &Bar,
    work: &Work,
) -> Result<()> {
    let mut outcome = Ok(());
    for statement in pennon::split_statements(script)? {
        signals::check()?;
        // Only a change shows progress, and it is done by the time that it gives its rows.
        let rows = session.sql(statement);
        bar.clear();
        let mut rows = rows?;
        // A Ctrl-C that came just before the statement began found nothing to stop.
        signals::check()?;
        let schema = rows.schema();
        let batches = rows
            .by_ref()
            .map(|batch| signals::check().and(batch.map_err(Failure::from)));
        match printer.print(schema, batches) {
            Ok(()) => work.report_with_workers(rows.stats(), rows.worker_stats()),
            Err(Failure::ClosedPipe) => outcome = Err(Failure::ClosedPipe),
            Err(failure) => return Err(failure),
        }
    }
    outcome
}
