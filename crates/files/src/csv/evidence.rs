//! What a CSV column's cells say about its type and spelling.
//!
//! Every way to read the column is tried at once, and each drops out at its first failure.

use arrow::datatypes::{DataType, Field, TimeUnit};

use super::candidates::Candidates;
use super::strays::{self, CellKind, Strays};
use crate::error::{Error, Result, excerpt};
use crate::text::number::{DecimalMark, Number, NumberSummary, is_special};
use crate::text::time::{DateFormat, DateOrder, DateSummary, DateTime, clock};
use crate::text::{Cells, Settings, Spelling, is_missing, parse_bool};

struct ColumnEvidence {
    name: String,
    declared: Option<Field>,
    has_values: bool,
    /// The words such as `n/a` that were met, in each spelling.
    missing_words: Vec<String>,
    has_comma: bool,
    all_booleans: bool,
    all_times: bool,
    all_in_date_format: bool,
    numbers: Candidates<DecimalMark, NumberSummary>,
    dates: Candidates<DateOrder, DateSummary>,
    strays: Strays,
}

/// The evidence for all the columns of a file.
pub(super) struct Evidence {
    columns: Vec<ColumnEvidence>,
    settings: Settings,
    delimiter: u8,
    first_line: Option<u64>,
}

impl Evidence {
    pub fn new(names: &[String], delimiter: u8, settings: &Settings) -> Self {
        let order = settings
            .date_format
            .as_ref()
            .and_then(|format| format.order());
        let column = |(position, name): (usize, &String)| ColumnEvidence {
            name: name.clone(),
            declared: settings.declared_at(position, name),
            has_values: false,
            missing_words: Vec::new(),
            has_comma: false,
            all_booleans: true,
            all_times: true,
            all_in_date_format: settings.date_format.is_some(),
            numbers: Candidates::new([DecimalMark::Point, DecimalMark::Comma], settings.mark),
            dates: Candidates::new([DateOrder::DayFirst, DateOrder::MonthFirst], order),
            strays: Strays::default(),
        };
        Self {
            columns: names.iter().enumerate().map(column).collect(),
            settings: settings.clone(),
            delimiter,
            first_line: None,
        }
    }

    pub fn add(&mut self, cells: &Cells) {
        self.first_line = self.first_line.or(cells.lines.first().copied());
        for (index, column) in self.columns.iter_mut().enumerate() {
            for (cell, line) in cells.column(index).zip(&cells.lines) {
                column.add(*line, cell.unwrap_or_default().trim(), &self.settings);
            }
        }
    }

    /// Each column's field and spelling. One that is ambiguous follows the file's other columns.
    pub fn conclude(&self, name: &str) -> Result<Vec<(Field, Spelling)>> {
        let columns = || self.columns.iter().filter(|column| column.may_be_typed());
        let marks = || {
            columns()
                .filter_map(|column| column.numbers.proven().filter(|_| column.has_fractions()))
        };
        let order = unanimous(columns().filter_map(|column| column.dates.proven()));
        let conclude = |column: &ColumnEvidence| {
            // Semicolons are the sign of a locale where 1.234 may be over a thousand.
            let usual = (self.delimiter != b';' && !column.has_comma).then_some(DecimalMark::Point);
            let mark = self.settings.mark.or_else(|| unanimous(marks())).or(usual);
            column.conclude(name, mark, order, &self.settings)
        };
        self.columns.iter().map(conclude).collect()
    }

    /// What to tell the user about the `fields` that only a few cells have made text.
    pub fn warnings(&self, name: &str, fields: &[Field], has_header: bool) -> Vec<String> {
        let mut suspects = Vec::new();
        let mut nulls = self.settings.options.nulls.clone();
        for (column, field) in self.columns.iter().zip(fields) {
            let is_text = field.data_type().is_string();
            let is_suspect = is_text && column.declared.is_none() && column.strays.are_few();
            if is_suspect {
                suspects.push((column.name.as_str(), &column.strays));
            }
            if is_suspect || !is_text {
                nulls.extend_from_slice(&column.missing_words);
            }
        }
        nulls.sort();
        nulls.dedup();
        let has_values = |line| {
            self.columns
                .iter()
                .any(|column| column.strays.has_value_on(line))
        };
        let units_line = self
            .first_line
            .filter(|line| has_header && !has_values(*line));
        strays::warnings(name, &suspects, units_line, &nulls)
    }
}

fn unanimous<T: PartialEq>(mut votes: impl Iterator<Item = T>) -> Option<T> {
    let first = votes.next()?;
    votes.all(|vote| vote == first).then_some(first)
}

impl ColumnEvidence {
    fn add(&mut self, line: u64, text: &str, settings: &Settings) {
        if text.is_empty() {
            return;
        } else if settings.options.nulls.is_empty() && is_missing(text) {
            if !self.missing_words.iter().any(|word| word == text) {
                self.missing_words.push(text.to_owned());
            }
            return;
        }
        self.has_values = true;
        self.all_booleans = self.all_booleans && parse_bool(text).is_some();
        self.all_times = self.all_times && is_time(text);
        let format = settings.date_format.as_deref();
        self.all_in_date_format =
            self.all_in_date_format && format.and_then(|f| f.parse(text)).is_some();
        if self.numbers.any_left() {
            self.has_comma = self.has_comma || text.contains(',');
        }
        let declared = self.declared.is_some();
        self.numbers.add(line, text, |mark, summary| {
            if is_special(text) {
                summary.add_special();
                return Some(false);
            }
            let number = Number::parse(text, mark).filter(|number| declared || !number.is_code)?;
            summary.add(&number);
            Some(number.has_fraction())
        });
        self.dates.add(line, text, |order, summary| {
            DateTime::parse(text, Some(order), format).inspect(|date_time| summary.add(date_time))
        });
        // Until the first stray, the candidates have told the cell's kind already.
        self.strays.add(line, text, || {
            match (self.dates.any_left(), self.numbers.any_left()) {
                (_, true) if !self.all_in_date_format => CellKind::Number,
                (true, _) => CellKind::Date,
                _ => kind_of(text, format),
            }
        });
    }

    fn may_be_typed(&self) -> bool {
        self.declared
            .as_ref()
            .is_none_or(|field| field.data_type().is_primitive())
    }

    fn has_fractions(&self) -> bool {
        let mut pair = self.numbers.pair.iter();
        pair.any(|candidate| candidate.failed.is_none() && candidate.summary.has_fractions())
    }

    fn conclude(
        &self,
        name: &str,
        mark: Option<DecimalMark>,
        order: Option<DateOrder>,
        settings: &Settings,
    ) -> Result<(Field, Spelling)> {
        let declared = self.declared.as_ref().map(Field::data_type);
        let ambiguous = |(line, text): &(u64, String), doubt: &str| {
            Error::at_cell(
                name,
                *line,
                &self.name,
                format_args!("{} {doubt}", excerpt(text)),
            )
        };
        let numbers = match declared {
            Some(data_type) if !data_type.is_numeric() => None,
            _ => Some(
                self.numbers
                    .winner(mark)
                    .map_err(|cell| ambiguous(cell, AMBIGUOUS_NUMBER))?,
            ),
        };
        let dates = match declared {
            Some(data_type) if !data_type.is_temporal() => None,
            _ => Some(
                self.dates
                    .winner(order)
                    .map_err(|cell| ambiguous(cell, AMBIGUOUS_DATE))?,
            ),
        };
        let spelling = Spelling {
            mark: numbers.map(|candidate| candidate.key).unwrap_or_default(),
            order: dates.map(|candidate| candidate.key),
            date_format: settings.date_format.clone(),
            missing_words: settings.options.nulls.is_empty(),
        };
        // With a decimal comma, 192.168.100.200 would be a number. Without any sign of one in the
        // file, it is text.
        let plausible =
            |key| key == DecimalMark::Point || self.has_comma || mark != Some(DecimalMark::Point);
        let numbers =
            numbers.filter(|candidate| candidate.failed.is_none() && plausible(candidate.key));
        let inferred = match (
            numbers,
            dates.filter(|candidate| candidate.failed.is_none()),
        ) {
            _ if !self.has_values && !self.missing_words.is_empty() => DataType::Utf8,
            _ if !self.has_values => DataType::Null,
            _ if self.all_booleans => DataType::Boolean,
            _ if self.all_times => DataType::Time64(TimeUnit::Microsecond),
            (Some(numbers), _) if !self.all_in_date_format => numbers.summary.data_type(),
            (_, Some(dates)) => dates.summary.data_type(),
            _ => DataType::Utf8,
        };
        let field = self
            .declared
            .clone()
            .map(|field| field.with_name(&self.name));
        Ok((
            field.unwrap_or_else(|| Field::new(&self.name, inferred, true)),
            spelling,
        ))
    }
}

fn kind_of(text: &str, format: Option<&DateFormat>) -> CellKind {
    let marks = [DecimalMark::Point, DecimalMark::Comma];
    let orders = [DateOrder::DayFirst, DateOrder::MonthFirst];
    let is_date = |order| DateTime::parse(text, Some(order), format).is_some();
    match marks.into_iter().find_map(|mark| Number::parse(text, mark)) {
        _ if format.is_some_and(|format| format.parse(text).is_some()) => CellKind::Date,
        Some(number) if number.is_code => CellKind::Code,
        Some(_) => CellKind::Number,
        None if is_special(text) => CellKind::Number,
        None if orders.into_iter().any(is_date) => CellKind::Date,
        None => CellKind::Word,
    }
}

const AMBIGUOUS_NUMBER: &str = "could have a decimal mark or a thousands separator; \
                                give --decimal-separator '.' or --decimal-separator ','";
const AMBIGUOUS_DATE: &str = "could have the day or the month first; \
                              give --date-format '%d/%m/%Y' or --date-format '%m/%d/%Y'";

/// Requires seconds, AM or PM, since 12:30 could as well be a score or minutes and seconds.
fn is_time(text: &str) -> bool {
    let exact = |time: chrono::NaiveTime| chrono::Timelike::nanosecond(&time).is_multiple_of(1000);
    clock(text).is_some_and(|(time, rest)| rest.is_empty() && exact(time))
        && (text.matches(':').count() == 2 || text.ends_with(['m', 'M']))
}
