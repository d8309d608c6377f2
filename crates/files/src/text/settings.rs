//! The options for text files, checked once.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use encoding_rs::Encoding;

use super::number::DecimalMark;
use super::time::DateFormat;
use super::type_name::parse_type;
use crate::batch::BatchLimit;
use crate::call::CallOptions;
use crate::error::{Error, Result};
use crate::names;
use crate::options::ReadOptions;

const UNKNOWN_TYPE: &str = "unknown type; try text, bigint, double, decimal(18,2), boolean, \
                            date, timestamp or float[768]";

#[derive(Clone)]
pub(crate) struct Settings {
    pub options: ReadOptions,
    pub call: Arc<CallOptions>,
    pub encoding: Option<&'static Encoding>,
    pub mark: Option<DecimalMark>,
    pub date_format: Option<Arc<DateFormat>>,
    /// The columns of the table that is being added to.
    pub expected: Fields,
    overrides: Fields,
    leading_types: Vec<DataType>,
}

impl Settings {
    pub fn new(options: &ReadOptions, expected: Option<&Schema>) -> Result<Self> {
        Self::check(options, expected).map_err(Error::Invalid)
    }

    fn check(
        options: &ReadOptions,
        expected: Option<&Schema>,
    ) -> std::result::Result<Self, String> {
        if options
            .delimiter
            .is_some_and(|byte| !byte.is_ascii() || b"\"\r\n".contains(&byte))
        {
            return Err("--delimiter must be an ASCII character, and no quote or line end".into());
        }
        let encoding = options.encoding.as_ref().map(|label| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                format!("--encoding {label:?} is unknown; try utf-8, utf-16le or windows-1252")
            })
        });
        let mark = options.decimal_separator.map(|mark| match mark {
            '.' => Ok(DecimalMark::Point),
            ',' => Ok(DecimalMark::Comma),
            _ => Err(format!(
                "--decimal-separator must be '.' or ',', not {mark:?}"
            )),
        });
        let overrides = options.column_types.iter().rev().map(|(column, name)| {
            let data_type = parse_type(name).ok_or_else(|| match options.call {
                Some(_) => format!("{name} for the column {column}: {UNKNOWN_TYPE}"),
                None => format!("--type {column}={name}: {UNKNOWN_TYPE}"),
            })?;
            Ok(Field::new(column, data_type, true))
        });
        let call = Arc::new(options.call.clone().unwrap_or_default());
        let leading_type =
            |name: &String| parse_type(name).ok_or_else(|| format!("{name}: {UNKNOWN_TYPE}"));
        let leading_types = call.types.iter().map(leading_type);
        let leading_types = leading_types.collect::<std::result::Result<_, _>>()?;
        let date_format = options
            .date_format
            .as_deref()
            .map(DateFormat::new)
            .transpose()?;
        Ok(Self {
            options: options.clone(),
            call,
            leading_types,
            encoding: encoding.transpose()?,
            mark: mark.transpose()?,
            date_format: date_format.map(Arc::new),
            expected: expected
                .map(|schema| schema.fields().clone())
                .unwrap_or_default(),
            overrides: overrides.collect::<std::result::Result<_, String>>()?,
        })
    }

    /// The field for a column whose type is given, by the table or by an override.
    pub fn declared(&self, name: &str) -> Option<Field> {
        let find = |fields: &Fields| Some(Field::clone(&fields[names::position(fields, name)?]));
        if !self.wants(name) {
            // As text, it can be neither malformed nor ambiguous.
            return Some(Field::new(name, DataType::Utf8, true));
        }
        let field = match (find(&self.expected), find(&self.overrides)) {
            (Some(field), Some(chosen)) => field.with_data_type(chosen.data_type().clone()),
            (None, Some(chosen)) => chosen.with_name(name),
            (field, None) => field?,
        };
        Some(field.with_nullable(true))
    }

    /// Like [`Settings::declared`] for a CSV column, whose type may also be given by its position.
    pub fn declared_at(&self, position: usize, name: &str) -> Option<Field> {
        self.declared(name).or_else(|| {
            let given = self.leading_types.get(position).cloned();
            let data_type = given.or(self.call.all_text.then_some(DataType::Utf8))?;
            Some(Field::new(name, data_type, true))
        })
    }

    /// The limit on a batch of a text file.
    pub fn batch_limit(&self) -> BatchLimit {
        self.options
            .batch_rows
            .map_or(BatchLimit::DEFAULT, BatchLimit::chosen)
    }

    /// Whether the caller needs the column's values.
    pub fn wants(&self, name: &str) -> bool {
        self.options
            .wanted
            .as_ref()
            .is_none_or(|wanted| wanted.iter().any(|column| names::alike(column, name)))
    }

    /// Fails if `--type` names a column that `fields` lacks. A misspelled name would otherwise do
    /// nothing, unnoticed.
    pub fn check_overrides(&self, name: &str, fields: &Fields) -> Result<()> {
        let option = match self.options.call {
            Some(_) => "an argument",
            None => "--type",
        };
        let mut columns = self.overrides.iter().map(|field| field.name());
        match columns.find(|column| names::position(fields, column).is_none()) {
            Some(column) => Err(Error::in_file(
                name,
                format_args!("{option} names the column \"{column}\", which it doesn't have"),
            )),
            None => Ok(()),
        }
    }
}
