//! Working out from the first rows where a CSV file's table is, and what separates its fields.

use std::cmp::Reverse;
use std::path::Path;

use csv_nose::Sniffer;

use super::columns::{header_names, made_up_names, with_given_names};
use super::record::Record;
use crate::call::Quoting;
use crate::compression::format_extension;
use crate::error::{Error, Result};
use crate::names;
use crate::text::number::{DecimalMark, Number};
use crate::text::time::{DateOrder, DateTime};
use crate::text::{Settings, TextReader, is_missing, line_ends, parse_bool};

const DELIMITERS: [u8; 4] = *b",\t;|";
const SAMPLE_BYTES: usize = 128 << 10;
const SAMPLE_ROWS: usize = 100;

/// How a CSV file writes its table.
#[derive(Clone)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub names: Vec<String>,
    /// The rows of data start on this line or after it.
    pub first_line: u64,
    pub has_header: bool,
    /// Whether the first row of data starts with a number, date or boolean.
    pub starts_with_value: bool,
    /// The header as it is written, if no row of data could be the same.
    header: Option<Vec<String>>,
}

impl Dialect {
    /// Files that were joined end to end repeat their header, perhaps after a byte-order mark.
    pub fn is_header_again(&self, record: &Record) -> bool {
        let cells = record.cells().map(|cell| {
            cell.unwrap_or_default()
                .trim_matches(['\u{feff}', '"', ' '])
        });
        self.header
            .as_ref()
            .is_some_and(|header| cells.eq(header.iter().map(String::as_str)))
    }

    /// Works out the dialect from the first rows. It consumes only the lines that [`skip_preamble`]
    /// does.
    pub fn sniff(text: &mut TextReader, settings: &Settings) -> Result<Self> {
        let options = &settings.options;
        let declared = skip_preamble(text, options.skip_rows.unwrap_or(0) as u64)?;
        let name = text.name.clone();
        let quoting = settings.call.quoting;
        let line = text.line();
        let (sample, ended) = text.peek(SAMPLE_BYTES)?;
        let delimiter = options.delimiter.or(declared);
        let delimiter = delimiter.unwrap_or_else(|| find_delimiter(&name, sample, quoting, ended));
        // Waits for the whole first row without consuming it. It may be longer than the sample, or
        // malformed.
        text.next(true, |ahead, ended| {
            Ok(Record::new(quoting)
                .parse(ahead, delimiter, ended)?
                .map(|_| 0))
        })?;
        let (sample, ended) = text.peek(SAMPLE_BYTES)?;

        let rows = sample_rows(sample, delimiter, quoting, ended);
        let start = if options.skip_rows.is_some() {
            0
        } else {
            table_start(&rows)
        };
        let Some((first, below)) = rows[start..].split_first() else {
            return Ok(Self {
                delimiter,
                names: settings.call.names.clone(),
                first_line: line,
                has_header: false,
                starts_with_value: false,
                header: None,
            });
        };
        let below = &below[options.skip_after_header.min(below.len())..];
        let header = options
            .header
            .or_else(|| is_header(first, below, settings))
            .ok_or_else(|| {
                let problem = "can't tell whether this row holds column names or data; \
                           give --header or --no-header";
                Error::at_line(&name, line + first.line, problem)
            })?;
        let names = if header {
            header_names(first, below, settings)
        } else {
            made_up_names(first, settings)
        };
        let names = with_given_names(names, settings)
            .map_err(|problem| Error::at_line(&name, line + first.line, problem))?;
        let data = if header { below.first() } else { Some(first) };
        Ok(Self {
            delimiter,
            names,
            first_line: line + first.line + u64::from(header),
            has_header: header,
            starts_with_value: data.is_some_and(|row| is_value(&row.cells[0])),
            header: (header && first.cells.len() > 1 && is_header_above_values(first, below))
                .then(|| first.cells.clone()),
        })
    }
}

/// Consumes `skipped_lines`, and any empty or `sep=` lines after them. Returns the delimiter that
/// `sep=` names.
fn skip_preamble(text: &mut TextReader, skipped_lines: u64) -> Result<Option<u8>> {
    let mut declared = None;
    let mut at_table = false;
    while !at_table {
        let is_skipped = text.line() <= skipped_lines;
        let found = text.next(true, |ahead, ended| {
            let Some(length) = line_length(ahead, ended) else {
                return Ok(None);
            };
            match ahead[..length]
                .trim_matches(['\r', '\n', '"', ' '])
                .as_bytes()
            {
                [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', byte] => declared = Some(*byte),
                line => at_table = !is_skipped && !line.is_empty(),
            }
            // A length of 0 leaves the table's first line unread.
            Ok(Some(if at_table { 0 } else { length }))
        })?;
        at_table |= !found;
    }
    Ok(declared)
}

/// The length of the first line with its line end, or `None` if more of it may follow.
pub(super) fn line_length(text: &str, ended: bool) -> Option<usize> {
    text.find(['\n', '\r'])
        .map(|at| at + 1)
        .or(ended.then_some(text.len()))
}

/// A row of the sample that is not empty.
pub(super) struct SampleRow {
    /// Counted from the start of the sample.
    line: u64,
    pub cells: Vec<String>,
    after_gap: bool,
}

impl SampleRow {
    /// Whether the cell is there and not empty.
    pub fn has(&self, column: usize) -> bool {
        self.cells.get(column).is_some_and(|cell| !cell.is_empty())
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn has_value(&self) -> bool {
        self.cells.iter().any(|cell| is_value(cell))
    }
}

/// Whether a cell is a number, date or boolean, as a column's name seldom is.
pub(super) fn is_value(cell: &str) -> bool {
    let is_number = [DecimalMark::Point, DecimalMark::Comma]
        .iter()
        .any(|mark| Number::parse(cell, *mark).is_some());
    is_number || is_date(cell) || parse_bool(cell).is_some()
}

fn is_date(cell: &str) -> bool {
    let orders = [DateOrder::DayFirst, DateOrder::MonthFirst];
    orders
        .into_iter()
        .any(|order| DateTime::parse(cell, Some(order), None).is_some())
}

/// Stops at a malformed row, which the real pass will report.
fn sample_rows(mut text: &str, delimiter: u8, quoting: Quoting, ended: bool) -> Vec<SampleRow> {
    let mut rows = Vec::new();
    let mut record = Record::new(quoting);
    let mut line = 0;
    let mut after_gap = false;
    while !text.is_empty()
        && rows.len() < SAMPLE_ROWS
        && let Ok(Some(length)) = record.parse(text, delimiter, ended)
    {
        let cells = record
            .cells()
            .map(|cell| cell.unwrap_or_default().trim().to_owned());
        let row = SampleRow {
            line,
            cells: cells.collect(),
            after_gap,
        };
        after_gap = row.filled() == 0;
        if !after_gap {
            rows.push(row);
        }
        line += line_ends(&text[..length]);
        text = &text[length..];
    }
    rows
}

/// The most common number of fields above one, and how many rows have it.
fn usual_width(rows: &[SampleRow]) -> Option<(usize, usize)> {
    let widths = || {
        rows.iter()
            .map(|row| row.cells.len())
            .filter(|width| *width > 1)
    };
    let counted = widths().map(|width| (width, widths().filter(|other| *other == width).count()));
    counted.min_by_key(|(_, count)| Reverse(*count))
}

/// The delimiter that splits the most rows into the same number of fields.
///
/// `csv_nose` only breaks ties, because it finds a delimiter even in a single column of words or
/// dates.
fn find_delimiter(name: &str, sample: &str, quoting: Quoting, ended: bool) -> u8 {
    let scores = DELIMITERS.map(|delimiter| {
        let rows = sample_rows(sample, delimiter, quoting, ended);
        let (_, even) = usual_width(&rows)?;
        (rows[0].cells.len() > 1 || even * 2 >= rows.len()).then_some(even)
    });
    let top = scores.iter().flatten().max().copied();
    let best = DELIMITERS
        .into_iter()
        .zip(scores)
        .filter(|(_, score)| top.is_some() && *score == top);
    match best.map(|(delimiter, _)| delimiter).collect::<Vec<_>>()[..] {
        [] if format_extension(Path::new(name)).as_deref() == Some("tsv") => b'\t',
        [] => b',',
        [only] => only,
        ref tied @ [.., rarest] => {
            let head = &sample[..sample.floor_char_boundary(SAMPLE_BYTES)];
            let sniffed = Sniffer::new().sniff_bytes(head.as_bytes()).ok();
            let sniffed = sniffed.map(|found| found.dialect.delimiter);
            sniffed
                .filter(|delimiter| tied.contains(delimiter))
                .unwrap_or(rarest)
        }
    }
}

/// How many rows are titles or notes. Without good evidence there are none, and a narrow first
/// row then makes the second one an error.
fn table_start(rows: &[SampleRow]) -> usize {
    let Some((width, _)) = usual_width(&rows[rows.len() / 2..]) else {
        return 0;
    };
    // The first column may have no name, as a data frame's index doesn't.
    let used: Vec<usize> = (1..width)
        .filter(|&i| rows.iter().any(|row| row.has(i)))
        .collect();
    let is_full =
        |row: &SampleRow| row.cells.len() > 1 && used.iter().all(|&column| row.has(column));
    let start = rows.iter().position(is_full).unwrap_or(0);
    let notes = &rows[..start];
    let first = &rows[start];
    let below = &rows[start + 1..];
    let is_title = |row: &SampleRow| {
        let is_phrase = row.cells.iter().any(|cell| cell.contains(' '));
        row.filled() == 1 && (first.after_gap || is_phrase || (width > 2 && !first.has_value()))
    };
    let is_remark = |row: &SampleRow| row.cells[0].starts_with('#');
    let set_apart = first.after_gap && !first.has_value();
    let only_titles = notes.iter().all(|row| is_title(row) || is_remark(row));
    if is_header_above_values(first, below) || set_apart || only_titles {
        start
    } else {
        0
    }
}

/// Whether the row is all words, and one of them stands above a column that is mostly values.
fn is_header_above_values(row: &SampleRow, below: &[SampleRow]) -> bool {
    let is_mostly_values = |column: usize| {
        let cells = below.iter().filter_map(|row| row.cells.get(column));
        let cells = cells.filter(|cell| !cell.is_empty() && !is_missing(cell));
        cells.clone().filter(|cell| is_value(cell)).count() * 2 > cells.count()
    };
    !row.has_value()
        && (0..row.cells.len())
            .filter(|&i| row.has(i) && !is_missing(&row.cells[i]))
            .any(is_mostly_values)
}

/// Whether the first row holds names. That is unknown for one such as `country,2023,2024` above
/// rows of a word and two numbers.
fn is_header(first: &SampleRow, below: &[SampleRow], settings: &Settings) -> Option<bool> {
    let is_name = |(column, cell): (usize, &String)| {
        let mut cells = below
            .iter()
            .filter(|row| row.has(column))
            .map(|row| &row.cells[column]);
        let above_values = cells.next().is_some_and(|c| is_value(c)) && cells.all(|c| is_value(c));
        let is_word = !cell.is_empty() && !is_value(cell) && !is_missing(cell);
        (is_word && above_values) || names::position(&settings.expected, cell).is_some()
    };
    if !first.has_value() || first.cells.iter().enumerate().any(is_name) {
        return Some(true);
    }
    let is_period = |cell: &str| {
        is_date(cell)
            || cell
                .parse()
                .is_ok_and(|year: u16| (1900..2100).contains(&year))
    };
    let values: Vec<&String> = first.cells.iter().filter(|cell| is_value(cell)).collect();
    let mixed = values.len() < first.filled();
    let periods = values.iter().all(|cell| is_period(cell)) && (mixed || values.len() > 1);
    (!periods).then_some(false)
}
