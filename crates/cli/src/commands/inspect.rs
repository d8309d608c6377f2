//! `info` and `history`: the commands that describe a dataset without reading its rows.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use chrono::{DateTime, SecondsFormat};
use clap::Args;
use indicatif::{HumanBytes, HumanCount};
use pennon::Version;
use serde_json::{Value, json};

use crate::console::say;
use crate::failure::Result;
use crate::flags::{Storage, perform};
use crate::render::{self, Column, Kind};
use crate::values;

#[derive(Args)]
pub struct Info {
    /// The dataset to describe
    dataset: String,
    /// An earlier version: its number, its tag, or a time such as 2026-01-31T12:00:00Z
    #[arg(long, value_name = "N|TAG|TIME", value_parser = values::version)]
    version: Option<Version>,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    storage: Storage,
}

impl Info {
    pub fn run(self) -> Result<()> {
        let info = perform(self.storage.session(), |session| match self.version {
            Some(version) => session.open_at(&self.dataset, version)?.info(),
            None => session.open(&self.dataset)?.info(),
        })?;
        if self.json {
            return say(&format!("{:#}", info_as_json(&info)));
        }
        for (label, value) in facts(&info).iter().filter(|(_, value)| !value.is_empty()) {
            say(&format!("{label:<16}{}", render::text::escape(value)))?;
        }
        render::print_columns(&info.schema)
    }
}

/// The label and the value of each line. A line whose value is empty is left out.
fn facts(info: &pennon::Info) -> Vec<(&'static str, String)> {
    let count = |number| HumanCount(number).to_string();
    let unless_zero = |rows, meaning| {
        if rows == 0 {
            String::new()
        } else {
            format!("{}, {meaning}", count(rows))
        }
    };
    let tags: Vec<_> = info
        .tags
        .iter()
        .map(|(name, version)| format!("{name} (version {version})"))
        .collect();
    vec![
        ("Path", info.path.clone()),
        ("Version", info.version.to_string()),
        ("Time", timestamp(info.time).unwrap_or_default()),
        ("Rows", count(info.rows)),
        (
            "Fresh rows",
            unless_zero(
                info.fresh_rows,
                "which plain Lance readers can't see until the next compact",
            ),
        ),
        (
            "Stale rows",
            unless_zero(
                info.stale_rows,
                "replaced or deleted, which plain Lance readers still see",
            ),
        ),
        ("Deleted rows", count(info.deleted_rows)),
        ("Fragments", count(info.fragments)),
        (
            "Data files",
            format!(
                "{} ({} with zone maps)",
                count(info.data_files),
                count(info.analyzed_files)
            ),
        ),
        ("Size", HumanBytes(info.bytes).to_string()),
        ("File version", info.file_version.clone()),
        (
            "Stable row ids",
            if info.stable_row_ids { "yes" } else { "no" }.into(),
        ),
        ("Key", info.key.join(", ")),
        ("Indices", info.indices.join(", ")),
        ("Tags", tags.join(", ")),
    ]
}

fn info_as_json(info: &pennon::Info) -> Value {
    let columns = info.schema.fields().iter().map(|field| {
        json!({
            "name": field.name(),
            "type": field.data_type().to_string(),
            "nullable": field.is_nullable(),
        })
    });
    json!({
        "path": info.path,
        "version": info.version,
        "time": timestamp(info.time),
        "rows": info.rows,
        "fresh_rows": info.fresh_rows,
        "stale_rows": info.stale_rows,
        "deleted_rows": info.deleted_rows,
        "fragments": info.fragments,
        "data_files": info.data_files,
        "analyzed_files": info.analyzed_files,
        "bytes": info.bytes,
        "file_version": info.file_version,
        "stable_row_ids": info.stable_row_ids,
        "columns": columns.collect::<Value>(),
        "key": info.key,
        "indices": info.indices,
        "tags": info.tags.iter().cloned().collect::<BTreeMap<_, _>>(),
    })
}

#[derive(Args)]
pub struct History {
    /// The dataset whose versions to list
    dataset: String,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    storage: Storage,
}

impl History {
    pub fn run(self) -> Result<()> {
        let commits = perform(self.storage.session(), |session| {
            session.open(&self.dataset)?.history()
        })?;
        if self.json {
            let objects = commits.into_iter().map(|commit| {
                json!({
                    "version": commit.version,
                    "time": timestamp(commit.time),
                    "operation": commit.operation,
                    "rows": commit.rows,
                    "writer": commit.writer,
                    "tags": commit.tags,
                })
            });
            return say(&format!("{:#}", objects.collect::<Value>()));
        }
        let number = |name| Column::new(name, Kind::Number);
        let text = |name| Column::new(name, Kind::Text);
        let columns = [
            number("version"),
            text("time"),
            text("operation"),
            number("rows"),
            text("writer"),
            text("tags"),
        ];
        let rows = commits.into_iter().map(|commit| {
            let version = commit.version.to_string();
            let rows = HumanCount(commit.rows).to_string();
            let time = timestamp(commit.time).unwrap_or_default();
            [
                version,
                time,
                commit.operation,
                rows,
                commit.writer,
                commit.tags.join(", "),
            ]
        });
        render::print_listing(columns, rows)
    }
}

/// RFC 3339 in UTC, unrounded so that `--version` finds the same version from it. None for an
/// absurd time.
fn timestamp(time: SystemTime) -> Option<String> {
    let elapsed = time.duration_since(UNIX_EPOCH).ok()?;
    let time =
        DateTime::from_timestamp(elapsed.as_secs().try_into().ok()?, elapsed.subsec_nanos())?;
    Some(time.to_rfc3339_opts(SecondsFormat::AutoSi, true))
}
