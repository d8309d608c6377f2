//! A top-k by distance, as part of a scan's message.

use pennon_distance::{Metric, Query};
use pennon_format::TableSchema;
use pennon_scan::Nearest;
use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub(super) struct SentNearest {
    #[prost(uint32, tag = "1")]
    column: u32,
    #[prost(string, tag = "2")]
    function: String,
    #[prost(double, repeated, tag = "3")]
    query: Vec<f64>,
    #[prost(bool, tag = "4")]
    is_negated: bool,
    #[prost(bool, tag = "5")]
    descending: bool,
    #[prost(bool, tag = "6")]
    nulls_first: bool,
    #[prost(uint64, tag = "7")]
    count: u64,
}

impl SentNearest {
    pub(super) fn of(nearest: &Nearest) -> Self {
        Self {
            column: nearest.column as u32,
            function: nearest.query.metric().function().to_owned(),
            query: nearest.query.items().to_vec(),
            is_negated: nearest.is_negated,
            descending: nearest.descending,
            nulls_first: nearest.nulls_first,
            count: nearest.count as u64,
        }
    }

    /// `None` if it does not fit the table. The scan then gives every row, which is as right.
    pub(super) fn nearest(&self, table: &TableSchema) -> Option<Nearest> {
        let metric = Metric::ALL
            .into_iter()
            .find(|metric| metric.function() == self.function)?;
        let nearest = Nearest {
            column: self.column as usize,
            query: Query::new(metric, self.query.clone()),
            is_negated: self.is_negated,
            descending: self.descending,
            nulls_first: self.nulls_first,
            count: self.count as usize,
        };
        nearest.fits(table).then_some(nearest)
    }
}
