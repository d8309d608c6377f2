//! The shell's own commands, which start with a dot.

use arrow::datatypes::SchemaRef;
use pennon::Session;

use super::words::quoted;
use crate::console::say;
use crate::failure::{Failure, Result};
use crate::render;
use crate::sql::printer::{Format, Printer};

pub const COMMANDS: [&str; 7] = ["exit", "help", "mode", "quit", "schema", "tables", "timer"];

/// The values of `.mode`: those of `--format`, and then DuckDB's names for the same.
pub const MODES: [(&str, Format); 9] = [
    ("table", Format::Table),
    ("csv", Format::Csv),
    ("tsv", Format::Tsv),
    ("jsonl", Format::Jsonl),
    ("markdown", Format::Markdown),
    ("duckbox", Format::Table),
    ("box", Format::Table),
    ("tabs", Format::Tsv),
    ("jsonlines", Format::Jsonl),
];

const HELP: &str = "\
End a statement with ';'. Tab completes a word. Ctrl-C cancels the line or the running statement.
.help            Show this help
.tables          List the named tables
.schema [TABLE]  Show the columns of one table, or of all
.mode [FORMAT]   Print results as table, csv, tsv, jsonl or markdown
.timer on|off    Show how long each statement takes
.quit            Leave, as Ctrl-D does";

/// What the commands change.
pub struct Settings<'a> {
    pub printer: &'a mut Printer,
    pub is_timed: bool,
}

/// The name and the argument of an entry such as `.schema events`.
pub fn parse(entry: &str) -> Option<(&str, &str)> {
    let command = entry.trim().strip_prefix('.')?.trim_end_matches(';');
    let (name, argument) = command
        .split_once(char::is_whitespace)
        .unwrap_or((command, ""));
    Some((name, argument.trim()))
}

pub fn run(session: &Session, settings: &mut Settings, name: &str, argument: &str) -> Result<()> {
    let tables = session.table_names();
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
        ("mode", "") => say(&format!("{:?}", settings.printer.format).to_lowercase()),
        ("mode", _) => {
            settings.printer.format = format_named(argument)?;
            Ok(())
        }
        ("timer", _) => {
            settings.is_timed = is_on(argument)?;
            Ok(())
        }
        _ => Err(Failure::Failed(format!(
            "there is no command .{name}: enter .help for a list"
        ))),
    }
}

fn format_named(mode: &str) -> Result<Format> {
    let mut modes = MODES.into_iter();
    let found = modes.find(|(name, _)| name.eq_ignore_ascii_case(mode));
    found.map(|(_, format)| format).ok_or_else(|| {
        Failure::Failed(format!(
            "there is no mode {mode}: choose table, csv, tsv, jsonl or markdown"
        ))
    })
}

fn is_on(switch: &str) -> Result<bool> {
    match switch.to_lowercase().as_str() {
        "on" | "yes" | "true" | "1" => Ok(true),
        "off" | "no" | "false" | "0" => Ok(false),
        _ => Err(Failure::Failed(".timer takes on or off".into())),
    }
}

/// `table` is SQL: a name, or a path in quotes.
pub fn columns_of(session: &Session, table: &str) -> Result<SchemaRef> {
    let rows = session.sql(&format!("SELECT * FROM {table} LIMIT 0"))?;
    Ok(rows.schema())
}

fn print_schema(session: &Session, table: &str) -> Result<()> {
    let columns = columns_of(session, table)?;
    render::print_columns(&columns)
}
