//! The interactive shell.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::{env, fs, mem};

use pennon::Session;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::{FileHistory, History};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, Config, Editor, Helper};

use crate::console::{note, say};
use crate::failure::{Failure, Result, catch_panic};
use crate::{render, signals};

const HISTORY_ENTRIES: usize = 1000;
const HELP: &str = "\
End a statement with ';'. Ctrl-C cancels the line or the running statement.
.help            Show this help
.tables          List the named tables
.schema [TABLE]  Show the columns of one table, or of all
.quit            Leave, as Ctrl-D does";

/// Hands each entry to `run_script` until the user leaves.
pub fn run(session: &Session, mut run_script: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let unusable = |error| Failure::Failed(format!("cannot read from the terminal: {error}"));
    let mut prompt = Prompt::new().map_err(unusable)?;
    note(concat!(
        "Pennon ",
        env!("CARGO_PKG_VERSION"),
        ". End a statement with ';'. Enter .help for help."
    ));
    loop {
        let entry = prompt.read();
        signals::begin_shell_entry();
        let entry = match entry {
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(unusable(error)),
        };
        let outcome = match dot_command(&entry) {
            Some(("quit" | "exit", _)) => return Ok(()),
            Some((name, argument)) => run_dot_command(session, name, argument),
            None => catch_panic(|| run_script(&entry)),
        };
        match outcome {
            Ok(()) => {}
            Err(Failure::ClosedPipe) => return outcome,
            Err(failure) => failure.report(),
        }
    }
}

/// The name and the argument of an entry such as `.schema events`.
fn dot_command(entry: &str) -> Option<(&str, &str)> {
    let command = entry.trim().strip_prefix('.')?.trim_end_matches(';');
    let (name, argument) = command
        .split_once(char::is_whitespace)
        .unwrap_or((command, ""));
    Some((name, argument.trim()))
}

fn run_dot_command(session: &Session, name: &str, argument: &str) -> Result<()> {
    let mut tables = session.table_names();
    tables.sort();
    match (name, argument) {
        ("help", _) => say(HELP),
        ("tables" | "schema", "") if tables.is_empty() => {
            say("No table is named. Use -t, --dir or FROM 'path'.")
        }
        ("tables", _) => tables.iter().try_for_each(|table| say(table)),
        ("schema", "") => tables.iter().try_for_each(|table| {
            say(table)?;
            print_schema(session, &quoted(table))
        }),
        ("schema", _) if tables.iter().any(|table| table == argument) => {
            print_schema(session, &quoted(argument))
        }
        ("schema", _) => print_schema(session, argument),
        _ => Err(Failure::Failed(format!(
            "there is no command .{name}: enter .help for a list"
        ))),
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn print_schema(session: &Session, table: &str) -> Result<()> {
    render::print_columns(
        &session
            .sql(&format!("SELECT * FROM {table} LIMIT 0"))?
            .schema(),
    )
}

/// Reads entries and remembers them. The shell works without a history file, so that file's errors
/// are ignored.
struct Prompt {
    config: Config,
    history: FileHistory,
    history_file: Option<PathBuf>,
}

impl Prompt {
    fn new() -> rustyline::Result<Self> {
        // `PreferTerm` keeps the prompt out of a redirected standard output.
        let behavior = if io::stdout().is_terminal() {
            Behavior::Stdio
        } else {
            Behavior::PreferTerm
        };
        let config = Config::builder()
            .max_history_size(HISTORY_ENTRIES)?
            .behavior(behavior)
            .build();
        let mut history = FileHistory::with_config(&config);
        let history_file = history_file();
        if let Some(file) = &history_file {
            let _ = history.load(file);
        }
        Ok(Self {
            config,
            history,
            history_file,
        })
    }

    fn read(&mut self) -> rustyline::Result<String> {
        // An editor takes over SIGINT for as long as it lives, so none may be alive while a
        // statement runs.
        let mut editor = Editor::with_history(self.config.clone(), mem::take(&mut self.history))?;
        editor.set_helper(Some(UntilSemicolon));
        let entry = editor.readline("pennon> ");
        self.history = mem::take(editor.history_mut());
        let entry = entry?;
        if self.history.add(entry.trim())?
            && let Some(file) = &self.history_file
        {
            let _ = self.history.append(file);
        }
        Ok(entry)
    }
}

fn history_file() -> Option<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute());
    let folder = state
        .or_else(|| Some(env::home_dir()?.join(".local/state")))?
        .join("pennon");
    fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}

/// Makes Enter start a new line until the statement is complete, so that history holds it as one
/// entry.
struct UntilSemicolon;

impl Validator for UntilSemicolon {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let entry = context.input();
        let is_complete =
            entry.trim().is_empty() || dot_command(entry).is_some() || pennon::is_complete(entry);
        Ok(if is_complete {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

impl Completer for UntilSemicolon {
    type Candidate = String;
}

impl Hinter for UntilSemicolon {
    type Hint = String;
}

impl Highlighter for UntilSemicolon {}

impl Helper for UntilSemicolon {}
