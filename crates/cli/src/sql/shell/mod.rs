//! The interactive shell.

mod commands;
mod complete;
mod prompt;
mod words;

use std::time::Instant;

use pennon::Session;
use rustyline::error::ReadlineError;

use self::commands::Settings;
use self::prompt::Prompt;
use super::printer::Printer;
use crate::console::note;
use crate::failure::{Failure, Result, catch_panic};
use crate::signals;

/// Hands each entry to `run_script` until the user leaves.
pub fn run(
    session: &Session,
    printer: &mut Printer,
    run_script: impl Fn(&str, &mut Printer) -> Result<()>,
) -> Result<()> {
    let unusable = |error| Failure::Failed(format!("cannot read from the terminal: {error}"));
    let mut prompt = Prompt::new().map_err(unusable)?;
    note(concat!(
        "Pennon ",
        env!("CARGO_PKG_VERSION"),
        ". End a statement with ';'. Enter .help for help."
    ));
    let mut settings = Settings {
        printer,
        is_timed: false,
    };
    loop {
        let entry = prompt.read(session);
        signals::begin_shell_entry();
        let entry = match entry {
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(unusable(error)),
        };
        let outcome = match commands::parse(&entry) {
            Some(("quit" | "exit", _)) => return Ok(()),
            Some((name, argument)) => commands::run(session, &mut settings, name, argument),
            None if settings.is_timed => catch_panic(|| {
                time_each(&entry, |statement| run_script(statement, settings.printer))
            }),
            None => catch_panic(|| run_script(&entry, settings.printer)),
        };
        match outcome {
            Ok(()) => {}
            Err(Failure::ClosedPipe) => return outcome,
            Err(failure) => failure.report(),
        }
    }
}

fn time_each(script: &str, mut run: impl FnMut(&str) -> Result<()>) -> Result<()> {
    for statement in pennon::split_statements(script)? {
        let started = Instant::now();
        run(statement)?;
        let seconds = started.elapsed().as_secs_f64();
        note(&format!("Run Time (s): real {seconds:.3}"));
    }
    Ok(())
}
