//! Measures candidates in the order of their estimates, until the rest are too far to get in.
//!
//! How far an estimate may be off depends on the codes and the data. So each search measures that
//! too, on the candidates that it has reranked.

use std::sync::Arc;

use foldhash::HashSet;
use pennon_format::Result;
use pennon_scan::{Hit, Scan, Take, Top};

use crate::probe::Probed;
use crate::{Request, exact};

/// The fewest candidates to judge the error by.
const FIRST_ROWS: usize = 32;
/// A candidate is measured if it might get in with this many times the typical error.
const MARGIN: f64 = 2.0;

/// How far the estimates have been off.
#[derive(Default)]
struct Errors {
    squares: f64,
    count: usize,
}

impl Errors {
    /// The highest estimate that is still worth measuring.
    fn limit(&self, top: &Top) -> f32 {
        let typical = (self.squares / self.count as f64).sqrt();
        let limit = (MARGIN * typical) as f32 - top.threshold();
        if limit.is_nan() {
            f32::INFINITY
        } else {
            limit.next_up()
        }
    }
}

pub(crate) fn rerank(scan: &Arc<Scan>, probed: Probed, request: &Request, top: &Top) -> Result<()> {
    let mut errors = Errors::default();
    let mut seen = HashSet::default();
    // Worst first. Those that have a lower estimate than `listed` are all here, or measured.
    let mut waiting: Vec<Hit> = Vec::new();
    let mut listed = probed.limit;
    let mut more = probed.best();
    loop {
        waiting.extend(more.drain(..).filter(|hit| seen.insert(hit.address)));
        waiting.sort_unstable_by(|a, b| b.cmp(a));
        let limit = if probed.is_exhaustive {
            f32::INFINITY
        } else {
            errors.limit(top)
        };
        if waiting.is_empty() && limit > listed {
            more = probed.between(listed, limit);
            listed = limit;
            continue;
        }

        // The limit falls as rows are measured, so each step no more than doubles the work.
        let step = errors.count.max(request.count).max(FIRST_ROWS);
        let too_far = waiting.partition_point(|hit| -hit.score > limit);
        let mut next = waiting.split_off(too_far.max(waiting.len().saturating_sub(step)));
        if next.is_empty() {
            return Ok(());
        }
        next.sort_unstable_by_key(|hit| hit.address);
        let addresses = next.iter().map(|hit| hit.address).collect();
        let mut done = 0;
        for batch in Take::new(scan, addresses, request.meter) {
            let batch = batch?;
            exact::offer(&batch, request.query, top, |row, distance| {
                errors.squares += f64::from(distance + next[done + row].score).powi(2);
                errors.count += 1;
            })?;
            done += batch.num_rows();
        }
    }
}
