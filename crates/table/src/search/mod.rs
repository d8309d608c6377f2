//! Searches a snapshot: ranks its live rows that pass a filter, and gives them best first.

mod corpus;
mod hits;
mod uncovered;

use std::fmt;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, UInt64Type};
use pennon_format::{Error, Manifest, Result, TableSchema};
use pennon_scan::{Addresses, Counters, Scan, Window, Worker, in_parallel};
use pennon_text::{Matches, Ranker, Segment};

pub use hits::Hits;
pub(crate) use uncovered::index_generations;

use crate::{Job, Snapshot};

/// What to search for.
#[derive(Clone, Debug)]
pub struct Search {
    /// The names of the columns of text.
    pub columns: Vec<String>,
    pub words: String,
}

impl fmt::Display for Search {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "words={:?} in [{}]",
            self.words,
            self.columns.join(", ")
        )
    }
}

impl Search {
    /// The column that a search adds to the table's.
    pub fn rank_field(&self) -> Field {
        Field::new("_score", DataType::Float32, false)
    }

    /// The positions of the table's columns, but for one that the search's own hides, and then that
    /// of the addresses, which stands for its own.
    pub fn all_columns(&self, schema: &TableSchema) -> Vec<usize> {
        let hidden = schema.position(self.rank_field().name());
        let positions = 0..=schema.columns.len();
        positions
            .filter(|&position| Some(position) != hidden)
            .collect()
    }

    /// The names of the indices on the searched columns.
    pub fn indices(&self, snapshot: &Snapshot) -> Vec<String> {
        let positions = self
            .positions(snapshot.schema())
            .unwrap_or_default()
            .into_iter();
        let segments = positions.filter_map(|column| corpus::segments_on(snapshot, column).pop());
        segments
            .map(|segment| segment.record().name.clone())
            .collect()
    }

    /// The column that a search means if it names none: the only one that has an inverted index, or
    /// else the only one of text.
    pub fn only_text_column(manifest: &Arc<Manifest>) -> Result<String> {
        let mut columns: Vec<_> = Segment::all(manifest).map(|of| of.column).collect();
        if columns.is_empty() {
            columns = manifest.schema.columns.to_vec();
            columns.retain(|column| column.holds_text());
        }
        let mut names: Vec<_> = columns.iter().map(|of| of.field.name().as_str()).collect();
        names.sort_unstable();
        names.dedup();
        let root = manifest.store.root();
        match names[..] {
            [only] => Ok(only.to_owned()),
            [] => Err(Error::invalid(format!("{root} has no column of text"))),
            _ => Err(Error::invalid(format!(
                "name the text_column to search, since {root} has several: {}",
                names.join(", ")
            ))),
        }
    }

    /// Fails unless the table has what the search needs.
    pub fn check(&self, schema: &TableSchema) -> Result<()> {
        self.positions(schema).map(drop)
    }

    fn positions(&self, schema: &TableSchema) -> Result<Vec<usize>> {
        if self.columns.is_empty() {
            return Err(Error::invalid("a search needs at least one column"));
        }
        let mut positions = Vec::new();
        for name in &self.columns {
            let unknown = || Error::invalid(format!("there is no column {name} to search"));
            let position = schema.find_path(name).ok_or_else(unknown)?;
            let column = schema.column(position);
            if !column.holds_text() {
                return Err(Error::invalid(format!(
                    "column {name} has type {}, and words can be searched for in text alone",
                    column.field.data_type()
                )));
            }
            positions.push(position);
        }
        positions.sort_unstable();
        positions.dedup();
        Ok(positions)
    }

    /// Reads what the ranking needs. `scan` has the filter and the options.
    fn prepare(&self, snapshot: &Snapshot, scan: &Scan, job: &Job) -> Result<Ranker> {
        let positions = self.positions(snapshot.schema())?;
        let mut damaged = Vec::new();
        let matches = loop {
            let open =
                |&column: &usize| corpus::open(snapshot, column, scan.options, &damaged, job);
            let corpora = positions.iter().map(open).collect::<Result<Vec<_>>>()?;
            let segments: usize = corpora.iter().map(|corpus| corpus.segments()).sum();
            match Matches::find(corpora, &self.words, &job.meter)? {
                Ok(matches) => {
                    job.meter.add(Counters {
                        index_searches: segments as u64,
                        ..Counters::default()
                    });
                    break matches;
                }
                Err(damage) => damaged.push(damage),
            }
        };
        let is_filtered = !scan.filter.is_true();
        let allowed = is_filtered.then(|| passing(scan, matches.few_rows(), job));
        matches.ranker(allowed.transpose()?, &job.meter)
    }
}

/// The live rows that pass a scan's filter, `within` some if those are given.
fn passing(scan: &Scan, within: Option<Addresses>, job: &Job) -> Result<Addresses> {
    /// Starting a thread costs about as much as testing this many rows.
    const ROWS_PER_THREAD: usize = 1 << 16;
    let queue = job.queue(Scan {
        columns: vec![scan.schema.columns.len()],
        within: within.map(Arc::new),
        window: Window::default(),
        ..scan.clone()
    })?;
    let useful = queue.plan.most_rows().div_ceil(ROWS_PER_THREAD);
    let workers = queue.plan.workers().min(useful);
    let parts = in_parallel(workers, workers, |_| {
        let mut rows = Addresses::default();
        for batch in Worker::new(&queue) {
            let batch = batch?;
            let addresses = batch.column(0).as_primitive::<UInt64Type>().values();
            rows.extend(addresses.iter().copied());
        }
        Ok(rows)
    })?;
    let mut all = Addresses::default();
    parts.iter().for_each(|rows| all.add(rows));
    Ok(all)
}
