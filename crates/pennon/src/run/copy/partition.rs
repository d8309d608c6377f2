//! COPY with PARTITION_BY: one file in each of a tree of `key=value` folders.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use pennon_format::find_column;
use pennon_table::Job;

use super::groups::Groups;
use super::options::{Encoding, Options};
use super::place::Place;
use crate::{Error, Result, Rows};

pub(super) struct Partitioning {
    keys: Vec<String>,
    writes_keys: bool,
    existing: Existing,
}

/// What becomes of the files that the folder has already.
#[derive(Clone, Copy, PartialEq)]
enum Existing {
    Refuse,
    /// They stay, and the new files get names of their own.
    Append,
    /// Those of the partitions that are written are replaced.
    Replace,
}

impl Partitioning {
    pub fn take(options: &mut Options) -> Result<Option<Self>> {
        let keys = options.take_all("partition_by");
        if keys.is_empty() {
            return Ok(None);
        }
        let appends = options.take_flag("append", false)?;
        let replaces = options.take_flag("overwrite_or_ignore", false)?;
        let existing = match (appends, replaces) {
            (false, false) => Existing::Refuse,
            (true, false) => Existing::Append,
            (false, true) => Existing::Replace,
            (true, true) => {
                return Err(Error::invalid(
                    "give APPEND or OVERWRITE_OR_IGNORE, not both",
                ));
            }
        };
        Ok(Some(Self {
            keys,
            writes_keys: options.take_flag("write_partition_columns", false)?,
            existing,
        }))
    }

    /// Nothing is written before the last row has come, and then only one file is open at a time.
    pub fn write(
        &self,
        target: &str,
        place: &Place,
        encoding: &Encoding,
        rows: Rows,
        job: &Job,
    ) -> Result<u64> {
        let (keys, kept) = self.columns(&rows.schema())?;
        let schema = Arc::new(rows.schema().project(&kept)?);
        if self.existing == Existing::Refuse && !place.is_empty(target)? {
            return Err(Error::invalid(format!(
                "the folder {target} is not empty; add APPEND to keep its files, \
                 or OVERWRITE_OR_IGNORE to replace those of the same partitions"
            )));
        }
        let groups = Groups::of(rows, &keys, &kept, job.buffer_bytes())?;
        let stem = match self.existing {
            Existing::Append => uuid::Uuid::new_v4().to_string(),
            Existing::Refuse | Existing::Replace => "data_0".to_owned(),
        };

        let mut made = Made {
            place,
            paths: Vec::new(),
        };
        made.folder(target)?;
        let mut count = 0;
        for group in &groups.groups {
            let mut path = target.trim_end_matches('/').to_owned();
            for folder in &group.folders {
                path = format!("{path}/{folder}");
                made.folder(&path)?;
            }
            path = format!("{path}/{stem}.{}", encoding.extension);
            let is_new = self.existing != Existing::Replace;
            // On a disk that ignores letter case, two values may share a folder.
            if is_new && Path::new(&path).exists() {
                return Err(Error::invalid(format!("{path} exists already")));
            }
            let batches = groups
                .rows_of(group)
                .map(|batch| job.meter.check().map(|()| batch));
            count += place.write(&path, |sink| {
                encoding.write(&path, sink, schema.clone(), batches)
            })?;
            made.paths.extend(is_new.then_some(path));
        }
        made.paths.clear();
        Ok(count)
    }

    /// The columns that name the folders, and those that go into the files.
    fn columns(&self, schema: &Schema) -> Result<(Vec<usize>, Vec<usize>)> {
        let mut keys = Vec::new();
        for name in &self.keys {
            let key = find_column(schema, name).ok_or_else(|| {
                Error::invalid(format!(
                    "PARTITION_BY names the column {name}, which the rows don't have"
                ))
            })?;
            let data_type = schema.field(key).data_type();
            if keys.contains(&key) {
                return Err(Error::invalid(format!("PARTITION_BY names {name} twice")));
            } else if !can_name_folder(data_type) {
                return Err(Error::unsupported(format!(
                    "not supported: PARTITION_BY {name}, which is {data_type}"
                )));
            }
            keys.push(key);
        }
        let is_kept = |column: &usize| self.writes_keys || !keys.contains(column);
        let kept: Vec<_> = (0..schema.fields().len()).filter(is_kept).collect();
        if kept.is_empty() {
            return Err(Error::invalid(
                "PARTITION_BY leaves no column for the files; add WRITE_PARTITION_COLUMNS",
            ));
        }
        Ok((keys, kept))
    }
}

fn can_name_folder(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => can_name_folder(values),
        DataType::Null | DataType::Boolean => true,
        other => other.is_primitive() || other.is_string(),
    }
}

/// The new files and folders of a COPY that is not complete yet. Dropping it removes them.
struct Made<'a> {
    place: &'a Place,
    paths: Vec<String>,
}

impl Made<'_> {
    fn folder(&mut self, path: &str) -> Result<()> {
        let is_new = self.place.create_folder(path)?;
        self.paths.extend(is_new.then(|| path.to_owned()));
        Ok(())
    }
}

impl Drop for Made<'_> {
    fn drop(&mut self) {
        for path in self.paths.iter().rev() {
            self.place.discard(path);
        }
    }
}
