//! The few cells that turn a column of numbers or dates into text, such as `#DIV/0!` or a unit.
//!
//! They may be data too, so the user is warned, and only a flag takes them away.

use crate::error::excerpt;

/// A column with more different words than this is text by design.
const MOST_WORDS: usize = 4;
/// How many columns a warning about units names.
const NAMED_COLUMNS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CellKind {
    Number,
    Date,
    /// Digits that are meant as text, such as `007`.
    Code,
    Word,
}

/// Counts the kinds of a column's cells, for as long as it may be numbers or dates at heart.
#[derive(Default)]
pub(super) struct Strays {
    is_text: bool,
    value_kind: Option<CellKind>,
    values: u64,
    first_value_line: Option<u64>,
    words: Vec<Word>,
}

struct Word {
    text: String,
    first_line: u64,
    count: u64,
}

impl Strays {
    /// `kind` is not called once the column is plainly text.
    pub fn add(&mut self, line: u64, text: &str, kind: impl FnOnce() -> CellKind) {
        if self.is_text {
            return;
        }
        match kind() {
            CellKind::Code => self.is_text = true,
            CellKind::Word => self.add_word(line, text),
            kind => {
                self.is_text = *self.value_kind.get_or_insert(kind) != kind;
                self.first_value_line.get_or_insert(line);
                self.values += 1;
            }
        }
    }

    fn add_word(&mut self, line: u64, text: &str) {
        if let Some(word) = self.words.iter_mut().find(|word| word.text == text) {
            word.count += 1;
        } else if self.words.len() == MOST_WORDS {
            self.is_text = true;
        } else {
            self.words.push(Word {
                text: text.to_owned(),
                first_line: line,
                count: 1,
            });
        }
    }

    /// Whether there are words, and at least twice as many values.
    pub fn are_few(&self) -> bool {
        let words: u64 = self.words.iter().map(|word| word.count).sum();
        !self.is_text && words > 0 && words * 2 <= self.values
    }

    pub fn has_value_on(&self, line: u64) -> bool {
        self.first_value_line == Some(line)
    }

    /// Whether the column has a word on this line alone, which is no error of a spreadsheet.
    fn has_unit_on(&self, line: u64) -> bool {
        self.words.first().is_some_and(|word| {
            let is_error = word.text.starts_with('#') && word.text.len() > 1;
            word.first_line == line && word.count == 1 && !is_error
        })
    }
}

/// What to tell the user about the `columns` of a file that have few strays.
///
/// `units_line` is the first line of data, if it has no values. `nulls` are the words that stand
/// for NULL so far, which `--null` would replace.
pub(super) fn warnings(
    file: &str,
    columns: &[(&str, &Strays)],
    units_line: Option<u64>,
    nulls: &[String],
) -> Vec<String> {
    let has_unit = |strays: &Strays| units_line.is_some_and(|line| strays.has_unit_on(line));
    let mut warnings = Vec::new();
    let with_units = columns.iter().filter(|(_, strays)| has_unit(strays));
    let units: Vec<_> = with_units
        .take(NAMED_COLUMNS)
        .map(|(name, strays)| format!("{} in {}", excerpt(&strays.words[0].text), excerpt(name)))
        .collect();
    if let Some(line) = units_line.filter(|_| !units.is_empty()) {
        warnings.push(format!(
            "{file}, line {line}: this looks like a row of units, which makes its columns text ({}); \
             give --skip-after-header 1 to leave it out (skip_after_header in read_csv)",
            units.join(", ")
        ));
    }
    for (name, strays) in columns {
        let words = &strays.words[usize::from(has_unit(strays))..];
        let Some(first) = words.first() else { continue };
        let texts = words.iter().map(|word| &word.text).chain(nulls);
        let flags: Vec<_> = texts.map(|text| null_flag(text)).collect();
        let values = match strays.value_kind {
            Some(CellKind::Date) => "dates",
            _ => "numbers",
        };
        warnings.push(format!(
            "{file}, line {}, column {}: {} makes this column of {values} text; \
             give {} to read such cells as NULL (nullstr in read_csv), or --type to keep the text",
            first.first_line,
            excerpt(name),
            excerpt(&first.text),
            flags.join(" "),
        ));
    }
    warnings
}

/// The flag as it is typed in a shell. A word that can't be shown as it is gets a placeholder.
fn null_flag(word: &str) -> String {
    const LONGEST_WORD: usize = 60;
    if word.len() > LONGEST_WORD || word.contains(char::is_control) {
        return "--null TEXT".to_owned();
    }
    // After a space, a word such as `--` would be taken for a flag.
    let joint = if word.starts_with('-') { '=' } else { ' ' };
    format!("--null{joint}'{}'", word.replace('\'', r"'\''"))
}
