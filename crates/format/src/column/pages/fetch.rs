//! Says which bytes of a remote file hold some rows of a physical column.

use std::ops::Range;
use std::sync::Arc;

use super::Pages;
use crate::decode::PageIndex;
use crate::selection::joined;
use crate::{Fetch, Reach, Result, Usage};

/// A page this small costs less than separate requests for its index, its dictionary and a chunk.
const SMALL_PAGE_BYTES: u64 = 512 << 10;
/// A page counts as small only if its file is at least this many times its size.
const SMALL_PAGES_PER_FILE: u64 = 128;

impl Pages {
    pub(in crate::column) fn page_bytes(&self, runs: &[Range<u32>]) -> u64 {
        self.column
            .pages_of_runs(runs)
            .into_iter()
            .map(|page| self.column.pages[page].bytes())
            .sum()
    }

    /// Announces each page that the runs touch: whole if `reach` or the runs call for that, or else
    /// only its index. Returns whether every page was announced whole.
    pub(in crate::column) fn announce(
        &self,
        runs: &[Range<u32>],
        reach: Reach,
        fetch: &mut Fetch,
    ) -> bool {
        let small_bytes = SMALL_PAGE_BYTES.min(self.file.contents.size() / SMALL_PAGES_PER_FILE);
        let mut are_whole = true;
        for index in self.column.pages_of_runs(runs) {
            let page = &self.column.pages[index];
            let within = page.runs_within(runs);
            let is_covered = within.iter().map(Range::len).sum::<usize>() == page.rows.len();
            let is_small = reach == Reach::SmallPages && page.bytes() <= small_bytes;
            if reach == Reach::Pages || is_small || is_covered {
                self.file.announce_whole_page(page, fetch);
            } else {
                are_whole = false;
                self.file
                    .announce_page_index((&self.column, index), self.leaf, &within, fetch);
            }
        }
        are_whole
    }

    /// Starts fetching the rows, now that their pages' indices have been announced.
    pub(in crate::column) fn prefetch(
        &mut self,
        runs: &[Range<u32>],
        usage: &mut Usage,
        fetch: &mut Fetch,
    ) -> Result<()> {
        let near = joined(runs);
        let mut chunks = Vec::new();
        for number in self.column.pages_of_runs(runs) {
            let index: Option<Arc<PageIndex>> = self.index(number, usage)?.cloned();
            let page = &self.column.pages[number];
            match index.as_deref() {
                Some(PageIndex::Chunks(index)) => {
                    let runs = page.runs_within(&near).into_iter();
                    chunks.extend(runs.map(|run| index.bytes(index.holding(run))));
                }
                // Rows that are this large are not worth reading across.
                Some(PageIndex::Zipped(index)) => {
                    let rows = self.locate(index, &page.runs_within(runs))?;
                    self.file.contents.announce(&rows, fetch);
                }
                Some(PageIndex::Constant(_)) => {}
                None => self.file.prefetch_page(page, &near, fetch),
            }
        }
        fetch.start();
        self.file.contents.prefetch(&chunks, fetch);
        Ok(())
    }
}
