//! What a scan asks of indices, and what it lends them to search with.
//!
//! An index only ever saves time. It names candidate rows, which the scan then tests as it would
//! any others, so a candidate too many does no harm.

mod candidates;
mod directory;
mod read;
mod work;

use std::sync::Arc;

use pennon_format::{Column, ColumnReader, Fragment, Result, RowSet, Selection};
use roaring::RoaringBitmap;

pub(crate) use candidates::{Candidates, Search};
pub use directory::{Block, Directory};
pub use read::read_columns;
pub use work::{Work, ids_of, positions_of};

use crate::filter::Evaluator;
use crate::{Meter, Test};

/// The indices that may cover some sources.
pub trait Indices: Send + Sync {
    /// A segment that lists the values which a column has in a fragment, or the items of its lists.
    fn covering(
        &self,
        fragment: &Fragment,
        column: &Column,
        meter: &Meter,
    ) -> Option<Arc<dyn Segment>>;
}

/// The part of an index that covers some fragments.
pub trait Segment: Send + Sync {
    /// The name of its index.
    fn name(&self) -> &str;

    /// Every row that passes a test, by its fragment's id. `None` if finding them would go over the
    /// budget.
    fn search(&self, test: &Test, budget: Budget, meter: &Meter) -> Result<Option<RowSet>>;

    /// The live rows of a covered fragment that the segment may have left out, since they were
    /// deleted in its own version.
    fn unlisted(&self, fragment: &Fragment) -> Result<Option<Arc<RoaringBitmap>>>;
}

/// What a search may cost and find, if it is to beat the scan.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Roughly in nanoseconds.
    pub time: usize,
    pub rows: usize,
}

impl Budget {
    /// The time that it takes to turn one entry into a candidate.
    const ENTRY_TIME: usize = 20;

    /// Whether a search may spend some time, and then list some entries.
    pub fn allows(self, time: usize, entries: usize) -> bool {
        entries <= self.rows && time + entries * Self::ENTRY_TIME <= self.time
    }
}

impl Test {
    /// Roughly how many nanoseconds it takes to decode and test some values.
    pub fn time_for(&self, values: usize) -> usize {
        values * self.cost() as usize / 2
    }

    /// Removes the rows that fail from some selections of a column that is not the table's own.
    pub fn keep(&self, column: &mut ColumnReader, selections: &mut Vec<Selection>) -> Result<()> {
        let mut evaluator = Evaluator::default();
        for selection in selections.iter_mut() {
            evaluator.keep_in_column(self, column, None, selection)?;
        }
        selections.retain(|selection| !selection.is_empty());
        Ok(())
    }
}
