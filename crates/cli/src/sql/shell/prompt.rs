//! The line editor, and its history.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::{env, fs, mem};

use pennon::Session;
use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::{FileHistory, History};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Context, Editor, Helper};

use super::commands;
use super::complete::complete;

const HISTORY_ENTRIES: usize = 1000;

/// Reads entries and remembers them. The shell works without a history file, so that file's errors
/// are ignored.
pub struct Prompt {
    config: Config,
    history: FileHistory,
    history_file: Option<PathBuf>,
}

impl Prompt {
    pub fn new() -> rustyline::Result<Self> {
        // `PreferTerm` keeps the prompt out of a redirected standard output.
        let behavior = if io::stdout().is_terminal() {
            Behavior::Stdio
        } else {
            Behavior::PreferTerm
        };
        let config = Config::builder()
            .max_history_size(HISTORY_ENTRIES)?
            .behavior(behavior)
            .completion_type(CompletionType::List)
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

    pub fn read(&mut self, session: &Session) -> rustyline::Result<String> {
        // An editor takes over SIGINT for as long as it lives, so none may be alive while a
        // statement runs.
        let mut editor = Editor::with_history(self.config.clone(), mem::take(&mut self.history))?;
        editor.set_helper(Some(Sql(session)));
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

/// What the editor knows of SQL.
struct Sql<'a>(&'a Session);

/// Makes Enter start a new line until the statement is complete, so that history holds it as one
/// entry.
impl Validator for Sql<'_> {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let entry = context.input();
        let is_complete = entry.trim().is_empty()
            || commands::parse(entry).is_some()
            || pennon::is_complete(entry);
        Ok(if is_complete {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

impl Completer for Sql<'_> {
    type Candidate = String;

    fn complete(
        &self,
        entry: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(complete(self.0, entry, cursor))
    }
}

impl Hinter for Sql<'_> {
    type Hint = String;
}

impl Highlighter for Sql<'_> {}

impl Helper for Sql<'_> {}
