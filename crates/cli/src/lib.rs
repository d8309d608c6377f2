//! The `pennon` command: a thin front on the `pennon` crate. Internal to Pennon.

mod commands;
mod console;
mod failure;
mod flags;
mod render;
mod signals;
mod sql;
mod values;

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::failure::{Failure, Result};

const EXAMPLES: &str = "\
Examples:
  pennon import events.parquet events.lance --key id
  pennon sql \"SELECT kind, count(*) FROM 'events.lance' GROUP BY kind\"
  pennon merge changes.csv events.lance

Exit status: 0 done, 1 failed, 2 wrong usage, 130 interrupted.";

/// Fast SQL on Lance datasets
#[derive(Parser)]
#[command(name = "pennon", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// Runs a command line, whose first word is the program's name, and returns its exit status.
///
/// This takes over the process's signals and panic hook, and exits by itself for help and for wrong
/// usage.
///
/// `set_variable` sets a variable of the environment. It is called before the command has started
/// any thread.
pub fn main(
    arguments: impl IntoIterator<Item = OsString>,
    set_variable: impl FnOnce(&str, &str),
) -> u8 {
    let matches = Cli::command().get_matches_from(arguments);
    let command = Cli::from_arg_matches(&matches)
        .unwrap_or_else(|error| error.exit())
        .command;

    // Lance's encoder runs on a pool of its own, which only the environment can size.
    let threads = matches
        .subcommand()
        .and_then(|(_, flags)| flags.try_get_one::<usize>("threads").ok()?.copied());
    let threads =
        threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
    set_variable("LANCE_CPU_THREADS", &threads.to_string());

    pennon_format::diagnostics::install();
    failure::catch_panic(|| run(command))
        .inspect_err(Failure::report)
        .err()
        .map_or(0, |failure| failure.status())
}

fn run(command: Command) -> Result<()> {
    signals::install().map_err(|error| Failure::io("cannot handle signals", error))?;
    // Ctrl-C also ends the other programs of a pipeline, so a failure that follows it is only a
    // symptom.
    command
        .run()
        .or_else(|failure| signals::check().and(Err(failure)))
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use super::*;

    fn refusal(line: &str) -> Option<ErrorKind> {
        Cli::try_parse_from(line.split(' '))
            .err()
            .map(|error| error.kind())
    }

    #[test]
    fn every_command_that_does_work_takes_the_common_flags() {
        Cli::command().debug_assert();
        for command in [
            "sql",
            "import a b d",
            "merge a d",
            "upsert a d",
            "delete a d",
            "flush d",
            "compact d",
            "analyze d",
            "check d",
            "vacuum d",
        ] {
            assert_eq!(
                refusal(&format!(
                    "pennon {command} --threads 2 --memory-limit 1GB --stats"
                )),
                None
            );
        }
    }

    #[test]
    fn wrong_usage_is_refused() {
        assert_eq!(
            refusal("pennon sql --threads 0"),
            Some(ErrorKind::ValueValidation)
        );
        assert_eq!(
            refusal("pennon sql query -f file"),
            Some(ErrorKind::ArgumentConflict)
        );
        assert_eq!(
            refusal("pennon import d"),
            Some(ErrorKind::MissingRequiredArgument)
        );
    }
}
