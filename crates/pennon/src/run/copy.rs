//! COPY ... TO, for datasets and for files.

use std::collections::HashMap;
use std::fs::{File, Permissions};
use std::io::{self, BufWriter};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement as Syntax};
use datafusion::sql::sqlparser::ast;
use pennon_files::Output;

use super::Run;
use crate::error::{from_engine, from_files};
use crate::{Error, FileFormat, ImportOptions, MergeOptions, Mode, Result};

/// The query whose rows are copied.
pub(super) fn query(statement: &CopyToStatement) -> Result<Syntax> {
    match &statement.source {
        CopyToSource::Query(query) => Ok(Syntax::Statement(Box::new(ast::Statement::Query(
            query.clone(),
        )))),
        CopyToSource::Relation(name) => {
            pennon_sql::parse(&format!("SELECT * FROM {name}")).map_err(from_engine)
        }
    }
}

fn separator(format: &str, options: &HashMap<String, String>) -> Result<u8> {
    match options.get("delimiter").map(String::as_bytes) {
        None => Ok(if format == "tsv" { b'\t' } else { b',' }),
        Some(b"\\t") => Ok(b'\t'),
        Some(&[byte]) if !b"\"\r\n".contains(&byte) => Ok(byte),
        Some(_) => Err(Error::invalid(
            "DELIMITER must be one ASCII character, and no quote or line end",
        )),
    }
}

fn has_header(options: &HashMap<String, String>) -> Result<bool> {
    match options
        .get("header")
        .map(|value| value.to_lowercase())
        .as_deref()
    {
        None | Some("true" | "1") => Ok(true),
        Some("false" | "0") => Ok(false),
        Some(other) => Err(Error::invalid(format!(
            "HEADER is true or false, not {other}"
        ))),
    }
}

impl Run {
    pub(super) fn copy(&self, statement: &CopyToStatement, plan: LogicalPlan) -> Result<u64> {
        let text = |value: &ast::Value| {
            value
                .clone()
                .into_string()
                .unwrap_or_else(|| value.to_string())
        };
        let options = statement
            .options
            .iter()
            .map(|(name, value)| (name.to_lowercase(), text(value)));
        let mut options: HashMap<_, _> = options.collect();
        let target = &statement.target;
        let extension = || Some(Path::new(target).extension()?.to_str()?.to_owned());
        let given = options.remove("format").or(statement.stored_as.clone());
        let name = given
            .clone()
            .or_else(extension)
            .unwrap_or_default()
            .to_lowercase();
        let format = match name.parse() {
            _ if name == "lance" => None,
            Ok(format) => Some(format),
            Err(error) if given.is_some() => return Err(from_files(error)),
            Err(_) => {
                let advice = "add (FORMAT lance), or parquet, csv, tsv, jsonl, arrow or feather";
                return Err(Error::invalid(format!(
                    "the name {target} shows no format; {advice}"
                )));
            }
        };
        let known: &[_] = match format {
            None => &["mode", "key"],
            Some(FileFormat::Csv) => &["delimiter", "header"],
            Some(_) => &[],
        };
        let unknown = options
            .keys()
            .map(String::as_str)
            .find(|name| !known.contains(name));
        if let Some(name) =
            unknown.or((!statement.partitioned_by.is_empty()).then_some("PARTITIONED BY"))
        {
            return Err(Error::unsupported(format!(
                "not supported: the option {name} of COPY to {target}"
            )));
        }
        match format {
            Some(FileFormat::Csv) => {
                let separator = separator(&name, &options)?;
                let has_header = has_header(&options)?;
                self.copy_to_file(target, plan, |sink, schema| {
                    Output::separated(sink, schema, separator, has_header)
                })
            }
            Some(_) if name == "feather" => self.copy_to_file(target, plan, Output::arrow_file),
            Some(format) => self.copy_to_file(target, plan, |sink, schema| {
                Output::new(format, sink, schema)
            }),
            None => self.copy_to_dataset(target, &options, plan),
        }
    }

    fn copy_to_dataset(
        &self,
        target: &str,
        options: &HashMap<String, String>,
        plan: LogicalPlan,
    ) -> Result<u64> {
        let key = options
            .get("key")
            .map(|names| names.split(',').map(str::trim));
        let mode = match options
            .get("mode")
            .map(|mode| mode.to_lowercase())
            .as_deref()
        {
            None | Some("create") => Some(Mode::Create),
            Some("append") => Some(Mode::Append),
            Some("overwrite") => Some(Mode::Overwrite),
            Some("upsert") => None,
            Some(other) => {
                return Err(Error::invalid(format!(
                    "MODE is create, append, overwrite or upsert, not {other}"
                )));
            }
        };
        let store = self.session.store(target)?;
        let feed = self.rows(self.state.clone(), plan)?.into_nullable_feed();
        let change = match (mode, key) {
            (None, key) => {
                let options = key
                    .into_iter()
                    .fold(MergeOptions::default(), MergeOptions::on);
                pennon_table::merge(&store, feed, &options, &self.job)
            }
            (Some(Mode::Append), None) => pennon_table::import(
                &store,
                feed,
                &ImportOptions::default().mode(Mode::Append),
                &self.job,
            ),
            // A query may repeat its source table's key values, so the new table has a key only if
            // the KEY option names one.
            (Some(mode), key) => pennon_table::import(
                &store,
                feed,
                &ImportOptions::default()
                    .mode(mode)
                    .key(key.into_iter().flatten()),
                &self.job,
            ),
        }?;
        Ok(change.inserted + change.updated)
    }

    /// Writes a temporary file and renames it, so that the target appears whole or not at all.
    fn copy_to_file(
        &self,
        target: &str,
        plan: LogicalPlan,
        start: impl FnOnce(BufWriter<File>, SchemaRef) -> pennon_files::Result<Output<BufWriter<File>>>,
    ) -> Result<u64> {
        if pennon_format::is_url(target) {
            return Err(Error::unsupported(format!(
                "{target}: only Lance datasets can be written to an object store"
            )));
        }
        let failed = |error: io::Error| Error::io("write", target, &error);
        let path = Path::new(target)
            .canonicalize()
            .or_else(|_| std::path::absolute(target))
            .map_err(failed)?;
        let Some(folder) = path.parent().filter(|_| path.is_file() || !path.exists()) else {
            return Err(Error::invalid(format!(
                "cannot write {target}: it is not a regular file"
            )));
        };
        let permissions = path
            .metadata()
            .map_or(Permissions::from_mode(0o666), |old| old.permissions());
        let file = tempfile::Builder::new()
            .prefix(".pennon-")
            .permissions(permissions)
            .tempfile_in(folder)
            .map_err(failed)?;
        let rows = self.rows(self.state.clone(), plan)?;
        let mut count = 0;
        let sink = BufWriter::new(file.as_file().try_clone().map_err(failed)?);
        let mut output = start(sink, rows.schema()).map_err(from_files)?;
        for batch in rows {
            let batch = batch?;
            count += batch.num_rows() as u64;
            output.write(&batch).map_err(from_files)?;
        }
        output.finish().map_err(from_files)?;
        let sync = |file: &File| {
            if self.session.syncs() {
                file.sync_all()
            } else {
                Ok(())
            }
        };
        sync(file.as_file())
            .and_then(|()| Ok(file.persist(&path)?))
            .and_then(|_| sync(&File::open(folder)?))
            .map_err(failed)?;
        Ok(count)
    }
}
