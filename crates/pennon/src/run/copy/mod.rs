//! COPY ... TO, for datasets and for files.

mod groups;
mod options;
mod partition;
mod place;

use std::path::Path;

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement as Syntax};
use datafusion::sql::sqlparser::ast;
use pennon_files::{Compression, format_extension};

use self::options::{Encoding, Options};
use self::partition::Partitioning;
use self::place::Place;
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

/// What the target's name calls its format. Only text may have `.gz` or `.zst` after that.
fn format_in_name(target: &Path) -> Option<String> {
    let is_plain = Compression::of_path(target).is_none();
    format_extension(target).filter(|_| is_plain || FileFormat::of_path(target).is_some())
}

impl Run {
    pub(super) fn copy(&self, statement: &CopyToStatement, plan: LogicalPlan) -> Result<u64> {
        let target = &statement.target;
        let mut options = Options::of(statement);
        let given = options.take("format");
        let name = given
            .clone()
            .or_else(|| format_in_name(Path::new(target)))
            .unwrap_or_default()
            .to_lowercase();
        let format = match name.parse() {
            _ if name == "lance" => return self.copy_to_dataset(target, options, plan),
            Ok(format) => format,
            Err(error) if given.is_some() => return Err(from_files(error)),
            Err(_) => {
                let advice = "add (FORMAT lance), or parquet, csv, tsv, jsonl, arrow or feather";
                return Err(Error::invalid(format!(
                    "the name {target} shows no format; {advice}"
                )));
            }
        };
        let encoding = Encoding::take(format, &name, &mut options)?;
        let partitioning = match format {
            // Each file would get the dictionaries of all partitions.
            FileFormat::Arrow => None,
            _ => Partitioning::take(&mut options)?,
        };
        options.refuse_the_rest()?;
        let place = Place::of(target, &self.session)?;
        let rows = || self.rows(self.state.clone(), plan);
        match partitioning {
            Some(partitioning) => partitioning.write(target, &place, &encoding, rows()?, &self.job),
            None => place.write(target, |sink| {
                let rows = rows()?;
                encoding.write(target, sink, rows.schema(), rows)
            }),
        }
    }

    fn copy_to_dataset(
        &self,
        target: &str,
        mut options: Options,
        plan: LogicalPlan,
    ) -> Result<u64> {
        let key = options.take("key");
        let mode = options.take("mode");
        options.refuse_the_rest()?;
        let key = key.as_ref().map(|names| names.split(',').map(str::trim));
        let mode = match mode.map(|mode| mode.to_lowercase()).as_deref() {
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
}
