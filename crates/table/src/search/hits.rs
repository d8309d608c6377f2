//! Gives a search's hits as rows, best first.
//!
//! With a limit, they are ranked once. A reader that names none may stop at any time, so it gets
//! pages that grow, each ranked without the hits of those before.

use std::sync::Arc;

use arrow::array::{Float32Array, Int32Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use pennon_format::Result;
use pennon_scan::{Addresses, Hit, Scan, Take, Window};

use super::Search;
use super::ranker::{Page, Ranker};
use crate::{Job, Snapshot};

const FIRST_PAGE: usize = 128;
const PAGE_GROWTH: usize = 32;
const BATCH_ROWS: usize = 8192;

/// Where a reader of hits stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// At the end of the window.
    Window,
    /// After the hits that rank as the window's last does.
    Ties,
    /// Most likely within the first page, though it names no limit.
    Unknown,
}

pub struct Hits {
    search: Search,
    snapshot: Arc<Snapshot>,
    scan: Arc<Scan>,
    schema: SchemaRef,
    job: Job,
    ending: Ending,
    ranker: Option<Ranker>,
    /// What is left of the scan's window.
    window: Window,
    /// The last page, how many of its hits are done with, and the rows of the pages before it.
    page: Vec<Hit>,
    done: usize,
    given: Addresses,
    /// For a batch, the place of each hit's vector in it.
    queries: Vec<i32>,
    /// The score of the last hit that was wanted.
    last_score: Option<f32>,
    is_last_page: bool,
    /// Reads the rows of the page's next hits.
    take: Option<Take>,
}

impl Hits {
    /// `scan` has the filter, the window and the columns, the search's own among them.
    pub fn new(
        search: &Search,
        snapshot: &Arc<Snapshot>,
        scan: Scan,
        ending: Ending,
        job: Job,
    ) -> Self {
        Self {
            schema: Self::schema(search, &scan),
            search: search.clone(),
            snapshot: snapshot.clone(),
            window: scan.window,
            scan: Arc::new(scan),
            job,
            ending,
            ranker: None,
            page: Vec::new(),
            done: 0,
            given: Addresses::default(),
            queries: Vec::new(),
            last_score: None,
            is_last_page: false,
            take: None,
        }
    }

    pub fn schema(search: &Search, scan: &Scan) -> SchemaRef {
        let field = |&position: &usize| match scan.schema.get(position) {
            Some(column) => column.field.clone(),
            None => Arc::new(search.own_field(position)),
        };
        let fields: Vec<_> = scan.columns.iter().map(field).collect();
        let metadata = scan.schema.arrow.metadata().clone();
        Arc::new(Schema::new_with_metadata(fields, metadata))
    }

    /// Ranks the next page, and cuts it to the window.
    fn turn_page(&mut self) -> Result<()> {
        let Window { skip, fetch } = self.window;
        let keeps_ties = self.ending == Ending::Ties;
        let grown = (self.page.len() * PAGE_GROWTH).max(FIRST_PAGE);
        let wanted = match fetch {
            Some(0) if !keeps_ties || self.last_score.is_none() => {
                self.is_last_page = true;
                return Ok(());
            }
            None | Some(0) => grown,
            // One more shows whether there is a tie.
            Some(fetch) => fetch.saturating_add(keeps_ties.into()),
        };
        let most = self.job.buffer_bytes() / size_of::<Hit>();
        let count = skip.saturating_add(wanted).min(most);

        // A row that an index has missed would come out of order on a later page.
        let is_only_page = fetch.is_some() && count < most || self.ending == Ending::Unknown;
        let is_exact = self.ranker.is_some() || !is_only_page;
        let ranker = match self.ranker.take() {
            Some(ranker) => ranker,
            None => Ranker::new(&self.search, &self.snapshot, &self.scan, &self.job)?,
        };
        self.given.extend(self.page.iter().map(|hit| hit.address));
        let page = Page {
            count,
            given: &self.given,
            is_exact,
        };
        self.page = ranker.best(page, &self.job)?;
        self.ranker = Some(ranker);
        self.is_last_page = self.page.len() < count;

        self.done = skip.min(self.page.len());
        self.window.skip -= self.done;
        if let Some(fetch) = &mut self.window.fetch {
            let mut end = self.done + (self.page.len() - self.done).min(*fetch);
            *fetch -= end - self.done;
            if end > self.done {
                self.last_score = Some(self.page[end - 1].score);
            }
            let is_tie = |hit: &Hit| keeps_ties && Some(hit.score) == self.last_score;
            end += self.page[end..].partition_point(is_tie);
            self.is_last_page |= end < self.page.len();
            self.page.truncate(end);
        }
        Ok(())
    }

    /// Ranks the one page of a batch: each vector's window in turn.
    fn rank_batch(&mut self, each: Window) -> Result<()> {
        self.is_last_page = true;
        let page = Page {
            count: each.skip.saturating_add(each.fetch.unwrap_or(usize::MAX)),
            given: &self.given,
            is_exact: false,
        };
        let ranker = Ranker::new(&self.search, &self.snapshot, &self.scan, &self.job)?;
        for (query, hits) in (0..).zip(ranker.best_of_each(page, &self.job)?) {
            self.page.extend(hits.into_iter().skip(each.skip));
            self.queries.resize(self.page.len(), query);
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(rows) = self.take.as_mut().and_then(Take::next) {
                return self.with_scores(rows?).map(Some);
            }
            if self.done < self.page.len() {
                let hits = self.page[self.done..].iter().take(BATCH_ROWS);
                let addresses = hits.map(|hit| hit.address).collect();
                self.take = Some(Take::new(&self.scan, addresses, &self.job.meter));
            } else if self.is_last_page {
                return Ok(None);
            } else if let Some(each) = self.search.batch {
                self.rank_batch(each)?;
            } else {
                self.turn_page()?;
            }
        }
    }

    /// Fills in the search's own columns for the next hits.
    fn with_scores(&mut self, rows: RecordBatch) -> Result<RecordBatch> {
        let (_, mut columns, count) = rows.into_parts();
        let hits = self.done..self.done + count;
        self.done = hits.end;
        let sign = if self.search.ranks_by_distance() {
            -1.0
        } else {
            1.0
        };
        for (values, &position) in columns.iter_mut().zip(&self.scan.columns) {
            if position == Search::QUERY_INDEX {
                *values = Arc::new(Int32Array::from(self.queries[hits.clone()].to_vec()));
            } else if self.scan.schema.get(position).is_none() {
                let scores = self.page[hits.clone()].iter().map(|hit| sign * hit.score);
                *values = Arc::new(Float32Array::from_iter_values(scores));
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns,
            &options,
        )?)
    }
}

impl Iterator for Hits {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.next_batch();
        if batch.is_err() {
            (self.take, self.done, self.is_last_page) = (None, self.page.len(), true);
        }
        batch.transpose()
    }
}
