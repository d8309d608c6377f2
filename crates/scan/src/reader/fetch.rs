//! Asks an object store for the bytes of many columns in one round trip, before any is decoded.

use std::collections::BTreeMap;
use std::ops::Range;

use pennon_format::{ColumnReader, Fetch, Reach, Result, Selection};

use super::Reader;

/// The zones to fetch, by column.
pub(crate) type Wanted = BTreeMap<usize, Vec<u32>>;

/// Says that a fetch is part of reading a source from end to end, so whole pages are worth getting.
#[derive(Clone, Copy)]
pub(crate) struct Sweep {
    /// How many zones the fetch spans.
    pub(crate) zones: usize,
    /// Pages are not fetched whole if they would total more than this.
    pub(crate) most_bytes: usize,
}

/// Keeps the fetched bytes of some zones in memory until it is dropped.
#[derive(Default)]
pub(crate) struct Fetched {
    wanted: Wanted,
    _fetch: Fetch,
}

impl Fetched {
    fn has(&self, column: usize, zone: u32) -> bool {
        self.wanted
            .get(&column)
            .is_some_and(|zones| zones.binary_search(&zone).is_ok())
    }
}

/// What to fetch of one column.
struct Request {
    column: usize,
    runs: Vec<Range<u32>>,
    reach: Reach,
}

impl Reader {
    /// Roughly how many bytes must be fetched for a row of the columns.
    pub(crate) fn stored_row_bytes(&mut self, columns: &[usize]) -> Result<usize> {
        self.sum_over(columns, ColumnReader::stored_row_bytes)
    }

    /// Starts fetching the selected rows of the zones that were not prefetched.
    pub(super) fn fetch_lacking(
        &mut self,
        columns: &[usize],
        selections: &[Selection],
    ) -> Result<Fetch> {
        if self.source.remote_store().is_none() {
            return Ok(Fetch::default());
        }
        let mut requests = Vec::new();
        for &column in columns.iter().filter(|&&column| self.is_stored(column)) {
            let mut runs = Vec::new();
            for selection in selections {
                if !self
                    .fetched
                    .iter()
                    .any(|fetched| fetched.has(column, selection.zone()))
                {
                    selection.append_runs(0, &mut runs);
                }
            }
            requests.push(Request {
                column,
                runs,
                reach: Reach::SmallPages,
            });
        }
        self.send(requests)
    }

    /// Starts fetching whole zones of a remote source.
    ///
    /// A column that is wanted in every zone of the `sweep` is likely to be wanted in the next
    /// zones too, so its pages are fetched whole if they fit.
    pub(crate) fn fetch(&mut self, mut wanted: Wanted, sweep: Option<Sweep>) -> Result<Fetched> {
        let mut requests = Vec::new();
        let mut page_bytes = 0;
        for (&column, zones) in &mut wanted {
            zones.sort_unstable();
            if !self.is_stored(column) {
                continue;
            }
            let mut runs = Vec::new();
            for &zone in zones.iter() {
                Selection::whole(zone, self.source.rows()).append_runs(0, &mut runs);
            }
            page_bytes += self.column(column)?.page_bytes(&runs);
            let is_swept = sweep.is_some_and(|sweep| sweep.zones == zones.len());
            requests.push(Request {
                column,
                runs,
                reach: if is_swept { Reach::Pages } else { Reach::Rows },
            });
        }
        if sweep.is_some_and(|sweep| page_bytes > sweep.most_bytes as u64) {
            requests
                .iter_mut()
                .for_each(|request| request.reach = Reach::Rows);
        }
        Ok(Fetched {
            _fetch: self.send(requests)?,
            wanted,
        })
    }

    /// Calls [`Self::fetch`] if the source is remote, and keeps the bytes of this call and of the
    /// previous one.
    pub(crate) fn prefetch(&mut self, wanted: Wanted, sweep: Option<Sweep>) -> Result<()> {
        if self.source.remote_store().is_some() {
            self.fetched.swap(0, 1);
            self.fetched[1] = self.fetch(wanted, sweep)?;
        }
        Ok(())
    }

    /// One round trip gets whole pages and page indices. A second gets the chunks that those
    /// indices point to.
    fn send(&mut self, requests: Vec<Request>) -> Result<Fetch> {
        let mut fetch = Fetch::default();
        let mut in_chunks = Vec::new();
        for request in requests
            .into_iter()
            .filter(|request| !request.runs.is_empty())
        {
            let is_whole =
                self.column(request.column)?
                    .announce(&request.runs, request.reach, &mut fetch);
            if !is_whole {
                in_chunks.push(request);
            }
        }
        fetch.start();
        for request in in_chunks {
            self.column(request.column)?
                .prefetch(&request.runs, &mut fetch)?;
        }
        Ok(fetch)
    }
}
