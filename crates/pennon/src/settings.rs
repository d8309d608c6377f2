//! What `SET pennon.name` changes. No switch changes an answer, but for `integer_division` and for
//! how near a vector index comes.

use datafusion::common::config::{ConfigExtension, ConfigOptions};
use datafusion::common::extensions_options;
use pennon_scan::Options;
use pennon_table::Search;

use crate::Session;

extensions_options! {
    /// Pennon's optimizations.
    pub(crate) struct Settings {
        /// Decode common encodings with Pennon's own decoders.
        pub fast_decode: bool, default = true
        /// Skip zones by their statistics.
        pub pruning: bool, default = true
        /// Find rows through indices.
        pub indices: bool, default = true
        /// Read only the fields of a struct that a query uses.
        pub struct_fields: bool, default = true
        /// Unnest a list with no copy of its items.
        pub flatten: bool, default = true
        /// Plan a lookup once, whatever its constants.
        pub plan_reuse: bool, default = true
        /// Let top-k, joins, min and max filter a scan as they run.
        pub dynamic_filters: bool, default = true
        /// Fetch the other columns of a top-k for its survivors alone.
        pub late_materialization: bool, default = true
        /// Apply LIMIT and OFFSET in the scan.
        pub limit_pushdown: bool, default = true
        /// Aggregate inside the scan.
        pub fused_aggregate: bool, default = true
        /// Order joins by their estimated sizes.
        pub join_order: bool, default = true
        /// Run large aggregates and windows on a few buckets of their keys at a time.
        pub buckets: bool, default = true
        /// Let a hash join spill.
        pub join_spill: bool, default = true
        /// Search a tree for the pairs of a join on inequalities.
        pub range_join: bool, default = true
        /// Sort only the rows near a page with a large OFFSET.
        pub deep_pages: bool, default = true
        /// Compute equal parts of a query once.
        pub shared_plans: bool, default = true
        /// Compute coarser grouping sets from finer ones.
        pub rollup: bool, default = true
        /// Aggregate by the keys of a join before it.
        pub eager_aggregate: bool, default = true
        /// Group the strings of a joined table by their codes in a dictionary.
        pub string_codes: bool, default = true
        /// Treat every input as too large for memory, so that tests on small tables reach that code.
        pub stress: bool, default = false
        /// Let `/` on two integers drop the remainder.
        pub integer_division: bool, default = true
        /// How many partitions of a vector index to probe. With 0, each search finds that out.
        pub probes: usize, default = 0
        /// How many hits of each of its two rankings a hybrid search fuses.
        pub hybrid_depth: usize, default = Search::HYBRID_DEPTH
    }
}

impl ConfigExtension for Settings {
    const PREFIX: &'static str = "pennon";
}

impl Settings {
    pub(crate) fn scan(&self) -> Options {
        Options {
            fast_decode: self.fast_decode,
            pruning: self.pruning,
            indices: self.indices,
        }
    }

    pub(crate) fn tune(&self, search: Search) -> Search {
        Search {
            probes: self.probes,
            hybrid_depth: self.hybrid_depth,
            ..search
        }
    }

    pub(crate) fn of_session(session: &Session) -> Self {
        Self::of(session.0.context.state_ref().read().config_options())
    }

    /// The settings in `options`, or the defaults in a context that is not Pennon's own.
    pub(crate) fn of(options: &ConfigOptions) -> Self {
        options
            .extensions
            .get::<Self>()
            .cloned()
            .unwrap_or_default()
    }
}
