//! A session over a temporary folder, and results as text.

use pennon::arrow::array::{RecordBatch, RecordBatchIterator};
use pennon::arrow::util::display::{ArrayFormatter, FormatOptions};
use pennon::{ImportOptions, Result, Session, SessionBuilder, Source, Stats};
use tempfile::TempDir;

pub const SWITCHES: [&str; 19] = [
    "fast_decode",
    "pruning",
    "dynamic_filters",
    "late_materialization",
    "limit_pushdown",
    "fused_aggregate",
    "join_order",
    "indices",
    "struct_fields",
    "plan_reuse",
    "flatten",
    "buckets",
    "join_spill",
    "range_join",
    "deep_pages",
    "shared_plans",
    "rollup",
    "string_codes",
    "eager_aggregate",
];

pub struct Database {
    pub session: Session,
    pub folder: TempDir,
}

pub fn text(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in batches {
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
            .collect();
        rows.extend((0..batch.num_rows()).map(|row| {
            columns
                .iter()
                .map(|column| column.value(row).to_string())
                .collect()
        }));
    }
    rows
}

pub fn source(batch: RecordBatch) -> Source {
    Source::batches(RecordBatchIterator::new(
        [Ok(batch.clone())],
        batch.schema(),
    ))
}

impl Database {
    pub fn new(threads: usize) -> Self {
        Self::with(Session::builder().threads(threads))
    }

    pub fn with(builder: SessionBuilder) -> Self {
        let folder = TempDir::new().unwrap();
        let session = builder.sync(false).folder(folder.path().to_str().unwrap());
        Self {
            session: session.build().unwrap(),
            folder,
        }
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}.lance", self.folder.path().display())
    }

    pub fn import(&self, name: &str, batch: RecordBatch, rows_per_fragment: usize) {
        let options = ImportOptions::default().rows_per_fragment(rows_per_fragment);
        self.session
            .import(source(batch), &self.path(name), options)
            .unwrap();
        self.session.register(name, &self.path(name)).unwrap();
    }

    pub fn attempt(&self, sql: &str) -> Result<(Vec<Vec<String>>, Stats)> {
        let mut rows = self.session.sql(sql)?;
        Ok((
            text(&rows.by_ref().collect::<Result<Vec<_>>>()?),
            rows.stats(),
        ))
    }

    /// With a space between the values of a row.
    pub fn rows(&self, sql: &str) -> Vec<String> {
        let (rows, _) = self
            .attempt(sql)
            .unwrap_or_else(|error| panic!("{sql}: {error}"));
        rows.iter().map(|row| row.join(" ")).collect()
    }

    /// Turns the given switches off, and the others on.
    pub fn switch_off(&self, off: &[&str]) {
        for switch in SWITCHES {
            self.rows(&format!("SET pennon.{switch} = {}", !off.contains(&switch)));
        }
    }
}
