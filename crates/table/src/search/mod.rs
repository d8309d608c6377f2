//! Searches a snapshot: ranks its live rows that pass a filter, and gives them best first.

mod column;
mod hits;
mod ranker;
mod text;
mod vector;

use std::fmt;

use arrow::datatypes::{DataType, Field};
use pennon_format::{Error, Result, TableSchema};
use pennon_scan::Window;

pub use hits::{Ending, Hits};
pub use text::TextQuery;
pub use vector::VectorQuery;

use crate::{Job, Snapshot};

/// What to search for: words, a vector, or both.
#[derive(Clone, Debug)]
pub struct Search {
    pub text: Option<TextQuery>,
    pub vector: Option<VectorQuery>,
    /// If given, the vectors are a batch, and this is the window of each one's hits.
    pub batch: Option<Window>,
    /// How many partitions of a vector index to probe. With 0, each search finds that out.
    pub probes: usize,
    /// How many hits of each of its two rankings a hybrid search fuses.
    pub hybrid_depth: usize,
}

impl Search {
    pub const HYBRID_DEPTH: usize = 200;
    /// Among a scan's columns, this stands for the place of a hit's vector in a batch.
    pub const QUERY_INDEX: usize = usize::MAX;

    pub fn new(text: Option<TextQuery>, vector: Option<VectorQuery>) -> Self {
        Self {
            text,
            vector,
            batch: None,
            probes: 0,
            hybrid_depth: Self::HYBRID_DEPTH,
        }
    }

    /// Whether hits have a distance, which is least for the best, rather than a score.
    pub fn ranks_by_distance(&self) -> bool {
        self.text.is_none()
    }

    /// A column that the search adds to the table's, by its position among a scan's columns. That
    /// of the addresses stands for the score or the distance.
    pub fn own_field(&self, position: usize) -> Field {
        match position {
            Self::QUERY_INDEX => Field::new("query_index", DataType::Int32, false),
            _ if self.ranks_by_distance() => Field::new("_distance", DataType::Float32, false),
            _ => Field::new("_score", DataType::Float32, false),
        }
    }

    pub fn own_columns(&self, schema: &TableSchema) -> Vec<usize> {
        let query_index = self.batch.map(|_| Self::QUERY_INDEX);
        query_index
            .into_iter()
            .chain([schema.columns.len()])
            .collect()
    }

    /// The position of the search's own column of some name.
    pub fn own_column(&self, schema: &TableSchema, name: &str) -> Option<usize> {
        let mut own = self.own_columns(schema).into_iter();
        own.find(|&position| self.own_field(position).name() == name)
    }

    /// The table's columns, but for those that the search's own hide, and then its own.
    pub fn all_columns(&self, schema: &TableSchema) -> Vec<usize> {
        let is_shown = |&position: &usize| {
            self.own_column(schema, schema.column(position).field.name())
                .is_none()
        };
        let stored = (0..schema.columns.len()).filter(is_shown);
        stored.chain(self.own_columns(schema)).collect()
    }

    /// Fails unless the table has what the search needs.
    pub fn check(&self, schema: &TableSchema) -> Result<()> {
        if self.text.is_none() && self.vector.is_none() {
            return Err(Error::invalid("a search needs a text, a vector, or both"));
        }
        if self
            .batch
            .is_some_and(|each| self.text.is_some() || each.fetch.is_none())
        {
            return Err(Error::invalid(
                "a batch of vectors needs a limit, and takes no text",
            ));
        }
        self.text
            .iter()
            .try_for_each(|text| text.positions(schema).map(drop))?;
        self.vector
            .iter()
            .try_for_each(|vector| vector.resolve(schema).map(drop))
    }

    /// The names of the indices on the searched columns.
    pub fn indices(&self, snapshot: &Snapshot) -> Vec<String> {
        let of_text = self.text.iter().flat_map(|text| text.indices(snapshot));
        of_text
            .chain(self.vector.iter().flat_map(|of| of.index(snapshot)))
            .collect()
    }
}

impl fmt::Display for Search {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let words = |of: &TextQuery| format!("words={:?} in [{}]", of.words, of.columns.join(", "));
        let vector = |of: &VectorQuery| format!("nearest={}", of.column);
        let parts: Vec<_> = self
            .text
            .iter()
            .map(words)
            .chain(self.vector.iter().map(vector))
            .collect();
        formatter.write_str(&parts.join(", "))
    }
}

/// Stores what a search needs beside each large generation that lacks it, so that a new process need
/// not read all their text and vectors.
pub(crate) fn index_generations(snapshot: &Snapshot, job: &Job) -> Result<()> {
    text::index_generations(snapshot, job)?;
    vector::index_generations(snapshot, job)
}
