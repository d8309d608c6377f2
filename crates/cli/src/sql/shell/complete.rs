//! What Tab offers: keywords, functions, tables, columns, paths and the shell's own commands.

use arrow::array::AsArray;
use pennon::Session;
use rustyline::completion::FilenameCompleter;

use super::commands::{COMMANDS, MODES, columns_of};
use super::words::{KEYWORDS, Word, quoted, spelled, words};

/// `SHOW FUNCTIONS` lists every other kind of function.
const TABLE_FUNCTIONS: &str = "generate_series pennon_hybrid pennon_nearest pennon_scan \
                               pennon_search range read_csv read_json read_parquet";
/// Until a statement names a table, the columns of all are offered, unless opening so many would
/// make Tab slow.
const MOST_TABLES: usize = 32;

/// Where the word at the cursor starts, and what could stand in its place.
pub fn complete(session: &Session, entry: &str, cursor: usize) -> (usize, Vec<String>) {
    let typed = &entry[..cursor];
    let mut before = words(typed);
    let word = before.pop_if(|last| last.end() == cursor).unwrap_or(Word {
        start: cursor,
        text: "",
    });
    let mut offers = match before.last() {
        _ if word.is_closed() => Vec::new(),
        _ if word.is_string() => return (word.start + 1, paths(word.text)),
        command if typed.trim_start().starts_with('.') => for_command(session, command, &word),
        _ if typed[..word.start].ends_with('.') => names(columns(session, entry), &word),
        Some(previous) if previous.precedes_a_table() => {
            let tables = names(session.table_names(), &word);
            [tables, starting(TABLE_FUNCTIONS.split(' '), &word)].concat()
        }
        // Every keyword and function would be too many to choose from.
        _ if word.text.is_empty() => names(columns(session, entry), &word),
        None => keywords(&word),
        Some(_) => [
            names(columns(session, entry), &word),
            names(session.table_names(), &word),
            keywords(&word),
            starting(functions(session).iter().map(String::as_str), &word),
        ]
        .concat(),
    };
    // A name could otherwise send commands to the terminal.
    offers.retain(|offer| !offer.contains(char::is_control));
    offers.sort();
    offers.dedup();
    (word.start, offers)
}

fn for_command(session: &Session, command: Option<&Word>, word: &Word) -> Vec<String> {
    match command.map(|command| command.text) {
        None => starting(COMMANDS, word),
        Some("mode") => starting(MODES.map(|(name, _)| name), word),
        Some("timer") => starting(["off", "on"], word),
        Some("schema") => names(session.table_names(), word),
        Some(_) => Vec::new(),
    }
}

fn starting<'a>(choices: impl IntoIterator<Item = &'a str>, word: &Word) -> Vec<String> {
    let typed = word.text.to_lowercase();
    let fitting = |choice: &&str| choice.to_lowercase().starts_with(&typed);
    let choices = choices.into_iter().filter(fitting);
    choices.map(str::to_owned).collect()
}

/// In lower case, for a user who types so.
fn keywords(word: &Word) -> Vec<String> {
    if word.text.contains(char::is_uppercase) {
        starting(KEYWORDS.split(' '), word)
    } else {
        starting(KEYWORDS.to_lowercase().split(' '), word)
    }
}

fn names(names: Vec<String>, word: &Word) -> Vec<String> {
    let typed = word.name();
    let spell = if word.text.starts_with('"') {
        quoted
    } else {
        spelled
    };
    let fitting = |name: &&String| name.to_lowercase().starts_with(&typed);
    let names = names.iter().filter(fitting);
    names.map(|name| spell(name)).collect()
}

/// The files and folders that an open string may name. Only a folder leaves it open.
fn paths(string: &str) -> Vec<String> {
    let found = FilenameCompleter::new().complete_path(string, string.len());
    let found = found.into_iter().filter(|(start, _)| *start == 1);
    let paths = found.flat_map(|(_, paths)| paths);
    let paths = paths.map(|path| path.replacement.replace('\'', "''"));
    let close = |path: String| match path.strip_suffix('/') {
        Some(dataset) if dataset.ends_with(".lance") => format!("{dataset}'"),
        Some(_) => path,
        None => format!("{path}'"),
    };
    let paths = paths.filter(|path| !path.contains(char::is_control));
    paths.map(close).collect()
}

/// The columns of the tables that the entry names, before the cursor or after it.
fn columns(session: &Session, entry: &str) -> Vec<String> {
    let words = words(entry);
    let known = session.table_names();
    let is_named = |table: &&String| words.iter().any(|word| word.name() == table.to_lowercase());
    let mut tables: Vec<_> = known.iter().filter(is_named).map(|of| quoted(of)).collect();
    for pair in words.windows(2) {
        if pair[0].precedes_a_table() && pair[1].is_string() && pair[1].is_closed() {
            tables.push(pair[1].text.to_owned());
        }
    }
    if tables.is_empty() && known.len() <= MOST_TABLES {
        tables.extend(known.iter().map(|table| quoted(table)));
    }
    // A table that can't be opened offers nothing. Running the statement will say why.
    let schemas = tables.iter().flat_map(|table| columns_of(session, table));
    let mut columns = Vec::new();
    for schema in schemas {
        columns.extend(schema.fields().iter().map(|field| field.name().clone()));
    }
    columns
}

fn functions(session: &Session) -> Vec<String> {
    let rows = session.sql("SHOW FUNCTIONS");
    let mut functions = Vec::new();
    for batch in rows.into_iter().flatten().flatten() {
        let names = batch.column(0).as_string_opt::<i32>().into_iter();
        functions.extend(names.flatten().flatten().map(str::to_owned));
    }
    functions.dedup();
    functions
}
