//! A search for the nearest vectors.

mod space;
mod uncovered;

use std::sync::Arc;

use pennon_format::{Error, Result, TableSchema};
use pennon_scan::Options;
use pennon_vector::{Metric, Query, Segment, Space, dimension_of, holds_vectors, parse_metric};

pub(super) use uncovered::index_generations;

use super::column::{Content, Searched};
use crate::{Job, Snapshot};

const VECTORS: Content = Content {
    name: "vectors",
    argument: "vector_column",
    is_in: holds_vectors,
};

#[derive(Clone, Debug)]
pub struct VectorQuery {
    pub column: String,
    /// One, or a batch. An empty one stands for NULL, which nothing is near.
    pub vectors: Arc<[Vec<f64>]>,
    /// By default, that of the column's index, or else L2.
    pub metric: Option<String>,
}

impl VectorQuery {
    /// The column that a search means if it names none.
    pub fn only_column(snapshot: &Snapshot) -> Result<String> {
        let indexed = Segment::all(&snapshot.manifest).map(|segment| segment.column);
        VECTORS.only_column(snapshot, indexed)
    }

    /// The column's position, and the metric if one was asked for.
    pub(super) fn resolve(&self, schema: &TableSchema) -> Result<(usize, Option<Metric>)> {
        let position = VECTORS.position(schema, &self.column)?;
        let mut lengths = self.vectors.iter().map(Vec::len).filter(|&len| len > 0);
        if let Some(dimension) = dimension_of(schema.column(position))
            && let Some(len) = lengths.find(|&len| len != dimension)
        {
            return Err(Error::invalid(format!(
                "the query vector has {len} items, and those of column {} have {dimension}",
                self.column
            )));
        }
        Ok((
            position,
            self.metric.as_deref().map(parse_metric).transpose()?,
        ))
    }

    /// The name of the index that serves the search.
    pub(super) fn index(&self, snapshot: &Snapshot) -> Option<String> {
        let (position, metric) = self.resolve(snapshot.schema()).ok()?;
        let segment = segments_on(Searched { snapshot, position }, metric).pop()?;
        Some(segment.record().name.clone())
    }

    /// Where to search, and a query for each vector. One that has no distance to anything is `None`.
    pub(super) fn open(
        &self,
        snapshot: &Snapshot,
        options: Options,
        job: &Job,
    ) -> Result<(Arc<Space>, Vec<Option<Query<'static>>>)> {
        let (position, metric) = self.resolve(snapshot.schema())?;
        let column = Searched { snapshot, position };
        let mut segments = segments_on(column, metric);
        let metric = metric
            .or(segments.first().map(|of| of.metric))
            .unwrap_or(Metric::L2);
        segments.retain(|_| options.indices);
        let space = space::open(column, &segments, options, self.vectors.len(), job)?;
        let query = |items: &Vec<f64>| {
            let has_direction = metric != Metric::Cosine || items.iter().any(|&item| item != 0.0);
            let is_finite = !items.is_empty() && items.iter().all(|item| item.is_finite());
            (is_finite && has_direction).then(|| Query::new(metric, items.clone()))
        };
        Ok((space, self.vectors.iter().map(query).collect()))
    }
}

/// The segments of the first vector index on a column that has some metric, or any.
fn segments_on(column: Searched, metric: Option<Metric>) -> Vec<Segment> {
    let mut segments: Vec<_> = Segment::all(&column.snapshot.manifest).collect();
    segments
        .retain(|of| of.column.id() == column.field() && metric.is_none_or(|it| it == of.metric));
    let name = segments.iter().map(|of| of.record().name.clone()).min();
    segments.retain(|segment| Some(&segment.record().name) == name.as_ref());
    segments
}
