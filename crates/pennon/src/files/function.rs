//! `read_parquet`, `read_csv` and `read_json`.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::logical_expr::Expr;
use datafusion::prelude::SessionContext;
use pennon_files::{CallOptions, Compression};

use super::arguments::{Argument, texts};
use crate::FileFormat::{self, Csv, JsonLines, Parquet};
use crate::catalog::Catalog;
use crate::error::{EngineResult, to_engine};
use crate::{Error, ReadOptions, Result};

const FUNCTIONS: [(&str, FileFormat); 8] = [
    ("read_parquet", Parquet),
    ("parquet_scan", Parquet),
    ("read_csv", Csv),
    ("read_csv_auto", Csv),
    ("read_json", JsonLines),
    ("read_json_auto", JsonLines),
    ("read_ndjson", JsonLines),
    ("read_ndjson_auto", JsonLines),
];

/// Other names for an argument, and its main one.
const ALIASES: [(&str, &str); 7] = [
    ("sep", "delim"),
    ("delimiter", "delim"),
    ("dtypes", "types"),
    ("column_types", "types"),
    ("column_names", "names"),
    ("date_format", "dateformat"),
    ("timestamp_format", "timestampformat"),
];

/// Pairs of arguments that would set the same thing.
const RIVALS: [[&str; 2]; 3] = [
    ["columns", "names"],
    ["columns", "types"],
    ["dateformat", "timestampformat"],
];

#[derive(Debug)]
struct ReadFunction {
    name: &'static str,
    format: FileFormat,
    catalog: Arc<Catalog>,
}

pub(crate) fn register_functions(context: &SessionContext, catalog: &Arc<Catalog>) {
    for (name, format) in FUNCTIONS {
        let function = ReadFunction {
            name,
            format,
            catalog: catalog.clone(),
        };
        context.register_udtf(name, Arc::new(function));
    }
}

impl TableFunctionImpl for ReadFunction {
    fn call_with_args(&self, args: TableFunctionArgs) -> EngineResult<Arc<dyn TableProvider>> {
        self.open(args.exprs()).map_err(to_engine)
    }
}

impl ReadFunction {
    fn open(&self, values: &[Expr]) -> Result<Arc<dyn TableProvider>> {
        let misuse = || {
            Error::invalid(format!(
                "{} takes a path, a glob or a list of them, and then named arguments",
                self.name
            ))
        };
        let (paths, named) = values.split_first().ok_or_else(misuse)?;
        let paths = paths.as_literal().and_then(texts).ok_or_else(misuse)?;
        let named = named.iter().map(|value| Argument::of(self.name, value));
        let arguments: Vec<_> = named.collect::<Option<_>>().ok_or_else(misuse)?;
        self.refuse_repeats(&arguments)?;

        let mut options = self.catalog.read_options().clone().format(self.format);
        // The other arguments take precedence over these defaults, wherever they stand.
        let detection = arguments.iter().find(|given| given.name == "auto_detect");
        if detection.map(Argument::flag).transpose()? == Some(false) {
            options = options
                .header(false)
                .delimiter(b',')
                .skip_rows(0)
                .skip_footer(0);
        }
        let mut call = CallOptions::default();
        for argument in &arguments {
            options = self.apply(argument, options, &mut call)?;
        }
        self.catalog.open_files(&paths, &options.for_call(call))
    }

    fn refuse_repeats(&self, arguments: &[Argument]) -> Result<()> {
        let mut given = HashSet::new();
        for name in arguments.iter().map(main_name) {
            if !given.insert(name) {
                return Err(Error::invalid(format!(
                    "{} is given {name} twice",
                    self.name
                )));
            }
        }
        let are_both_given = |pair: &&[&str; 2]| pair.iter().all(|name| given.contains(name));
        match RIVALS.iter().find(are_both_given) {
            Some([one, other]) => Err(Error::unsupported(format!(
                "not supported: {} with both {one} and {other}",
                self.name
            ))),
            None => Ok(()),
        }
    }

    fn apply(
        &self,
        argument: &Argument,
        mut options: ReadOptions,
        call: &mut CallOptions,
    ) -> Result<ReadOptions> {
        match (main_name(argument), self.format) {
            ("filename", _) => {
                call.path_column = match argument.text() {
                    Ok(name) => Some(name),
                    Err(_) => argument.flag()?.then(|| "filename".to_owned()),
                }
            }
            ("hive_partitioning", _) => call.ignores_folders = !argument.flag()?,
            ("hive_types", _) => options = with_types(options, &argument.types()?),
            ("columns", Csv | JsonLines) => {
                let columns = argument.types()?;
                options = with_types(options, &columns);
                call.names = columns.into_iter().map(|(name, _)| name).collect();
                call.names_all = true;
            }
            ("dateformat" | "timestampformat", Csv | JsonLines) => {
                options = options.date_format(&argument.text()?)
            }
            ("header", Csv) => options = options.header(argument.flag()?),
            ("delim", Csv) => {
                let delimiter = argument.character()?;
                let delimiter = delimiter.ok_or_else(|| argument.must_be("one character"))?;
                options = options.delimiter(delimiter);
            }
            ("quote", Csv) => call.quoting.quote = argument.character()?,
            ("escape", Csv) => call.quoting.escape = argument.character()?,
            ("skip", Csv) => options = options.skip_rows(argument.count()?),
            ("skip_after_header", Csv) => options = options.skip_after_header(argument.count()?),
            ("skip_footer", Csv) => options = options.skip_footer(argument.count()?),
            ("nullstr", Csv) => options = options.nulls(argument.texts()?),
            ("names", Csv) => call.names = argument.texts()?,
            ("types", Csv) => match argument.texts() {
                Ok(types) => call.types = types,
                Err(_) => options = with_types(options, &argument.types()?),
            },
            ("all_varchar", Csv) => call.all_text = argument.flag()?,
            ("null_padding", Csv) => call.pads_rows = argument.flag()?,
            ("ignore_errors", Csv) => call.skips_ragged_rows = argument.flag()?,
            ("encoding", Csv) => {
                // DuckDB's name for it is no WHATWG label.
                options = options.encoding(&argument.text()?.replace("latin-1", "latin1"))
            }
            ("decimal_separator", Csv) => match argument.character()? {
                Some(mark @ (b'.' | b',')) => options = options.decimal_separator(mark.into()),
                _ => return Err(argument.must_be("'.' or ','")),
            },
            _ => self.check_hint(argument)?,
        }
        Ok(options)
    }

    /// Checks an argument that asks for what the readers do by themselves, and refuses any other.
    fn check_hint(&self, argument: &Argument) -> Result<()> {
        match (argument.name.as_str(), self.format) {
            ("union_by_name", _) | ("auto_detect", Csv | JsonLines) => argument.flag().map(drop),
            ("sample_size", Csv | JsonLines) => argument.integer().map(drop),
            ("compression", Csv | JsonLines) => match argument.text()?.to_lowercase().as_str() {
                "auto" | "auto_detect" | "none" | "uncompressed" => Ok(()),
                name if Compression::named(name).is_some() => Ok(()),
                _ => Err(argument.must_be("'auto', 'none', 'gzip' or 'zstd'")),
            },
            ("format", JsonLines) => match argument.text()?.to_lowercase().as_str() {
                "auto" | "array" | "newline_delimited" | "nd" | "unstructured" => Ok(()),
                _ => {
                    Err(argument.must_be("'auto', 'array', 'newline_delimited' or 'unstructured'"))
                }
            },
            (name, _) => Err(Error::unsupported(format!(
                "not supported: the argument {name} of {}",
                self.name
            ))),
        }
    }
}

fn main_name(argument: &Argument) -> &str {
    let alias = ALIASES.iter().find(|(alias, _)| *alias == argument.name);
    alias.map_or(&argument.name, |(_, main)| main)
}

fn with_types(options: ReadOptions, types: &[(String, String)]) -> ReadOptions {
    types.iter().fold(options, |options, (column, type_name)| {
        options.column_type(column, type_name)
    })
}
