//! COPY ... TO, for datasets and for files.

use std::collections::HashMap;
use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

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
        CopyToSource::Query(query) => Ok(Syntax::Statement(Box::new(ast::Statement::Query(query.clone())))),
        CopyToSource::Relation(name) => pennon_sql::parse(&format!("SELECT * FROM {name}")).map_err(from_engine),
    }
}

impl Run {
    pub(super) fn copy(&self, statement: &CopyToStatement, plan: LogicalPlan) -> Result<u64> {
        let text = |value: &ast::Value| value.clone().into_string().unwrap_or_else(|| value.to_string());
        let options = statement.options.iter().map(|(name, value)| (name.to_lowercase(), text(value)));
        let mut options: HashMap<_, _> = options.collect();
        let target = &statement.target;
        let format = match options.remove("format").or(statement.stored_as.clone()).map(|name| name.to_lowercase()) {
            Some(name) if name == "lance" => None,
            Some(name) => Some(name.parse().map_err(Error::invalid)?),
            None if target.trim_end_matches('/').ends_with(".lance") => None,
            None => Some(FileFormat::of_path(Path::new(target)).ok_or_else(|| {
                Error::invalid(format!(
                    "the name {target} shows no format; add (FORMAT lance), or parquet, csv, jsonl or arrow"
                ))
            })?),
        };
        let known: &[_] = if format.is_none() { &["mode", "key"] } else { &[] };
        let unknown = options.keys().map(String::as_str).find(|name| !known.contains(name));
        if let Some(name) = unknown.or((!statement.partitioned_by.is_empty()).then_some("PARTITIONED BY")) {
            return Err(Error::unsupported(format!("not supported: the option {name} of COPY to {target}")));
        }
        match format {
            Some(format) => self.copy_to_file(target, format, plan),
            None => self.copy_to_dataset(target, &options, plan),
        }
    }

    fn copy_to_dataset(&self, target: &str, options: &HashMap<String, String>, plan: LogicalPlan) -> Result<u64> {
        let key = options.get("key").map(|names| names.split(',').map(str::trim));
        let mode = match options.get("mode").map(|mode| mode.to_lowercase()).as_deref() {
            None | Some("create") => Some(Mode::Create),
            Some("append") => Some(Mode::Append),
            Some("overwrite") => Some(Mode::Overwrite),
            Some("upsert") => None,
            Some(other) => {
                return Err(Error::invalid(format!("MODE is create, append, overwrite or upsert, not {other}")));
            }
        };
        let (store, feed) = (self.session.store(target)?, self.rows(self.state.clone(), plan)?.into_nullable_feed());
        let change = match (mode, key) {
            (None, key) => {
                let options = key.into_iter().fold(MergeOptions::default(), MergeOptions::on);
                pennon_table::merge(&store, feed, &options, &self.job)
            }
            (Some(Mode::Append), None) => {
                pennon_table::import(&store, feed, &ImportOptions::default().mode(Mode::Append), &self.job)
            }
            // A query may repeat the key of a table that it reads, so the new table has none unless it is told.
            (Some(mode), key) => pennon_table::import(
                &store,
                feed,
                &ImportOptions::default().mode(mode).key(key.into_iter().flatten()),
                &self.job,
            ),
        }?;
        Ok(change.inserted + change.updated)
    }

    /// The file appears whole, or not at all.
    fn copy_to_file(&self, target: &str, format: FileFormat, plan: LogicalPlan) -> Result<u64> {
        if pennon_format::is_url(target) {
            return Err(Error::unsupported(format!("{target}: only Lance datasets can be written to an object store")));
        }
        let failed = |error: io::Error| Error::io("write", target, &error);
        let path = Path::new(target).canonicalize().or_else(|_| std::path::absolute(target)).map_err(failed)?;
        let Some(folder) = path.parent().filter(|_| path.is_file() || !path.exists()) else {
            return Err(Error::invalid(format!("cannot write {target}: it is not a regular file")));
        };
        let permissions = path.metadata().map_or(Permissions::from_mode(0o666), |old| old.permissions());
        let file =
            tempfile::Builder::new().prefix(".pennon-").permissions(permissions).tempfile_in(folder).map_err(failed)?;
        let (rows, mut count, mut sink) = (self.rows(self.state.clone(), plan)?, 0, BufWriter::new(file.as_file()));
        let mut output = Output::new(format, &mut sink, rows.schema()).map_err(from_files)?;
        for batch in rows {
            let batch = batch?;
            count += batch.num_rows() as u64;
            output.write(&batch).map_err(from_files)?;
        }
        output.finish().map_err(from_files)?;
        sink.flush().map_err(failed)?;
        drop(sink);
        let sync = |file: &File| if self.session.syncs() { file.sync_all() } else { Ok(()) };
        sync(file.as_file())
            .and_then(|()| Ok(file.persist(&path)?))
            .and_then(|_| sync(&File::open(folder)?))
            .map_err(failed)?;
        Ok(count)
    }
}
