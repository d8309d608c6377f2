//! A search for words.

mod corpus;
mod uncovered;

use pennon_format::{Column, Error, Result, TableSchema};
use pennon_scan::{Counters, Options};
use pennon_text::{Matches, Segment};

pub(super) use uncovered::index_generations;

use super::column::Content;
use crate::{Job, Snapshot};

const TEXT: Content = Content {
    name: "text",
    argument: "text_column",
    is_in: Column::holds_text,
};

#[derive(Clone, Debug)]
pub struct TextQuery {
    /// The names of the columns to look in.
    pub columns: Vec<String>,
    pub words: String,
}

impl TextQuery {
    /// The column that a search means if it names none.
    pub fn only_column(snapshot: &Snapshot) -> Result<String> {
        let indexed = Segment::all(&snapshot.manifest).map(|segment| segment.column);
        TEXT.only_column(snapshot, indexed)
    }

    pub(super) fn positions(&self, schema: &TableSchema) -> Result<Vec<usize>> {
        if self.columns.is_empty() {
            return Err(Error::invalid("a search needs at least one column"));
        }
        let positions = self.columns.iter().map(|name| TEXT.position(schema, name));
        let mut positions = positions.collect::<Result<Vec<_>>>()?;
        positions.sort_unstable();
        positions.dedup();
        Ok(positions)
    }

    /// The names of the indices on the columns.
    pub(super) fn indices(&self, snapshot: &Snapshot) -> Vec<String> {
        let positions = self
            .positions(snapshot.schema())
            .unwrap_or_default()
            .into_iter();
        let segments = positions.filter_map(|column| corpus::segments_on(snapshot, column).pop());
        segments
            .map(|segment| segment.record().name.clone())
            .collect()
    }

    /// Reads the words' posting lists. An index that proves damaged is done without.
    pub(super) fn matches(
        &self,
        snapshot: &Snapshot,
        options: Options,
        job: &Job,
    ) -> Result<Matches> {
        let positions = self.positions(snapshot.schema())?;
        let mut damaged = Vec::new();
        loop {
            let open = |&column: &usize| corpus::open(snapshot, column, options, &damaged, job);
            let corpora = positions.iter().map(open).collect::<Result<Vec<_>>>()?;
            let segments: usize = corpora.iter().map(|corpus| corpus.segments()).sum();
            match Matches::find(corpora, &self.words, &job.meter)? {
                Ok(matches) => {
                    job.meter.add(Counters {
                        index_searches: segments as u64,
                        ..Counters::default()
                    });
                    return Ok(matches);
                }
                Err(damage) => damaged.push(damage),
            }
        }
    }
}
