//! What a CSV column's cells say about its type and spelling.
//!
//! Every way to read the column is tried at once, and each drops out at its first failure.

use arrow::datatypes::{DataType, Field, TimeUnit};

use crate::error::{Error, Result, excerpt};
use crate::text::number::{DecimalMark, Number, NumberSummary, is_special};
use crate::text::time::{DateOrder, DateSummary, DateTime, clock};
use crate::text::{Cells, Settings, Spelling, is_missing, parse_bool};

/// Two ways to read the same cells, such as day first and month first.
struct Candidates<K, T> {
    pair: [Candidate<K, T>; 2],
    /// The line and text of the first cell that they both accept, with different results.
    disputed: Option<(u64, String)>,
}

/// One way to read the cells. `key` names it, and `summary` gathers what it has read.
struct Candidate<K, T> {
    key: K,
    summary: T,
    /// The line of the first cell that it can't read.
    failed: Option<u64>,
}

impl<K: Copy + PartialEq, T: Default> Candidates<K, T> {
    /// If one is `chosen`, the other is out from the start.
    fn new(keys: [K; 2], chosen: Option<K>) -> Self {
        let failed = |key| chosen.filter(|chosen| *chosen != key).map(|_| 0);
        let pair = keys.map(|key| Candidate {
            key,
            summary: T::default(),
            failed: failed(key),
        });
        Self {
            pair,
            disputed: None,
        }
    }

    fn add<V: PartialEq>(&mut self, line: u64, text: &str, read: impl Fn(K, &mut T) -> Option<V>) {
        let results = self.pair.each_mut().map(|candidate| {
            let result = candidate
                .failed
                .is_none()
                .then(|| read(candidate.key, &mut candidate.summary))?;
            candidate.failed = result.is_none().then_some(line);
            result
        });
        if let ([Some(a), Some(b)], None) = (&results, &self.disputed)
            && a != b
        {
            self.disputed = Some((line, text.to_owned()));
        }
    }

    /// The candidate that reads every cell, if only one does.
    fn proven(&self) -> Option<K> {
        match &self.pair {
            [a, b] if a.failed.is_some() == b.failed.is_some() => None,
            [a, b] => Some(if a.failed.is_none() { a.key } else { b.key }),
        }
    }

    /// The candidate that got furthest, so that an error names the cell that is really at fault. A
    /// tie goes to `preferred`. Without that, a cell on which both succeed but disagree is the
    /// error.
    fn winner(
        &self,
        preferred: Option<K>,
    ) -> std::result::Result<&Candidate<K, T>, &(u64, String)> {
        let [a, b] = &self.pair;
        let reach = |candidate: &Candidate<K, T>| candidate.failed.unwrap_or(u64::MAX);
        match (&self.disputed, preferred) {
            (Some(cell), None) if a.failed.is_none() && b.failed.is_none() => Err(cell),
            _ if reach(a) == reach(b) && preferred == Some(b.key) => Ok(b),
            _ => Ok(if reach(a) >= reach(b) { a } else { b }),
        }
    }
}

struct ColumnEvidence {
    name: String,
    declared: Option<Field>,
    has_values: bool,
    has_missing_words: bool,
    has_comma: bool,
    all_booleans: bool,
    all_times: bool,
    all_in_date_format: bool,
    numbers: Candidates<DecimalMark, NumberSummary>,
    dates: Candidates<DateOrder, DateSummary>,
}

/// The evidence for all the columns of a file.
pub(super) struct Evidence {
    columns: Vec<ColumnEvidence>,
    settings: Settings,
    delimiter: u8,
}

impl Evidence {
    pub fn new(names: &[String], delimiter: u8, settings: &Settings) -> Self {
        let order = settings
            .date_format
            .as_ref()
            .and_then(|format| format.order());
        let column = |name: &String| ColumnEvidence {
            name: name.clone(),
            declared: settings.declared(name),
            has_values: false,
            has_missing_words: false,
            has_comma: false,
            all_booleans: true,
            all_times: true,
            all_in_date_format: settings.date_format.is_some(),
            numbers: Candidates::new([DecimalMark::Point, DecimalMark::Comma], settings.mark),
            dates: Candidates::new([DateOrder::DayFirst, DateOrder::MonthFirst], order),
        };
        Self {
            columns: names.iter().map(column).collect(),
            settings: settings.clone(),
            delimiter,
        }
    }

    pub fn add(&mut self, cells: &Cells) {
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
}

fn unanimous<T: PartialEq>(mut votes: impl Iterator<Item = T>) -> Option<T> {
    let first = votes.next()?;
    votes.all(|vote| vote == first).then_some(first)
}

impl ColumnEvidence {
    fn add(&mut self, line: u64, text: &str, settings: &Settings) {
        if text.is_empty() {
            return;
        } else if settings.options.null.is_none() && is_missing(text) {
            self.has_missing_words = true;
            return;
        }
        self.has_values = true;
        self.all_booleans = self.all_booleans && parse_bool(text).is_some();
        self.all_times = self.all_times && is_time(text);
        let format = settings.date_format.as_deref();
        self.all_in_date_format =
            self.all_in_date_format && format.and_then(|f| f.parse(text)).is_some();
        if self
            .numbers
            .pair
            .iter()
            .any(|candidate| candidate.failed.is_none())
        {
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
            missing_words: settings.options.null.is_none(),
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
            _ if !self.has_values && self.has_missing_words => DataType::Utf8,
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
