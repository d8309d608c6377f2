//! Readies a search of any kind, under its filter, and gives its best hits.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use pennon_format::{Error, Result};
use pennon_scan::{Addresses, Hit, Scan, Window, Worker, in_parallel};
use pennon_vector::{Query, Request, Space};

use super::Search;
use crate::{Job, Snapshot};

/// In reciprocal rank fusion, a ranking adds `1 / (FUSION_K + rank)` to each of its rows.
const FUSION_K: f64 = 60.0;

/// Which hits to rank.
#[derive(Clone, Copy)]
pub(super) struct Page<'a> {
    pub(super) count: usize,
    /// The rows of earlier pages.
    pub(super) given: &'a Addresses,
    /// Whether a vector index may not be used, since it may miss a row.
    pub(super) is_exact: bool,
}

pub(super) struct Nearest {
    space: Arc<Space>,
    queries: Vec<Option<Query<'static>>>,
    allowed: Option<Arc<Addresses>>,
    probes: usize,
}

impl Nearest {
    fn best(&self, query: usize, page: Page, threads: usize, job: &Job) -> Result<Vec<Hit>> {
        let Some(Some(query)) = self.queries.get(query) else {
            return Ok(Vec::new());
        };
        self.space.nearest(&Request {
            query,
            count: page.count,
            allowed: self.allowed.as_ref(),
            given: page.given,
            probes: self.probes,
            is_exact: page.is_exact,
            threads,
            meter: &job.meter,
        })
    }
}

pub(super) enum Ranker {
    Text(pennon_text::Ranker),
    Vector(Nearest),
    /// Every hit of a hybrid search, best first.
    Fused(Vec<Hit>),
}

impl Ranker {
    /// `scan` has the filter and the options.
    pub(super) fn new(
        search: &Search,
        snapshot: &Snapshot,
        scan: &Scan,
        job: &Job,
    ) -> Result<Self> {
        let matches = search
            .text
            .as_ref()
            .map(|text| text.matches(snapshot, scan.options, job));
        let matches = matches.transpose()?;
        let filter = || {
            let of_words = matches.as_ref().filter(|_| search.vector.is_none());
            passing(scan, of_words.and_then(|matches| matches.few_rows()), job)
        };
        let allowed = (!scan.filter.is_true()).then(filter).transpose()?;
        let text = matches.map(|matches| matches.ranker(allowed.clone(), &job.meter));
        let mut nearest = None;
        if let Some(vector) = &search.vector {
            let (space, queries) = vector.open(snapshot, scan.options, job)?;
            nearest = Some(Nearest {
                space,
                queries,
                allowed: allowed.map(Arc::new),
                probes: search.probes,
            });
        }
        match (text.transpose()?.map(Self::Text), nearest.map(Self::Vector)) {
            (Some(text), Some(vector)) => fuse([text, vector], search.hybrid_depth, job),
            (text, vector) => text
                .or(vector)
                .ok_or_else(|| Error::internal("nothing is searched for")),
        }
    }

    pub(super) fn best(&self, page: Page, job: &Job) -> Result<Vec<Hit>> {
        match self {
            Self::Text(ranker) => ranker.best(page.count, page.given, job.threads, &job.meter),
            Self::Vector(nearest) => nearest.best(0, page, job.threads, job),
            Self::Fused(hits) => {
                let left = hits.iter().filter(|hit| !page.given.contains(hit.address));
                Ok(left.take(page.count).copied().collect())
            }
        }
    }

    /// The best hits of each vector of a batch. Each thread takes whole queries.
    pub(super) fn best_of_each(&self, page: Page, job: &Job) -> Result<Vec<Vec<Hit>>> {
        let Self::Vector(nearest) = self else {
            return Err(Error::internal("a batch has no vectors"));
        };
        let queries = nearest.queries.len();
        let threads_each = job.threads / queries.max(1);
        in_parallel(job.threads, queries, |query| {
            nearest.best(query, page, threads_each, job)
        })
    }
}

/// Fuses the first hits of two rankings. The depth does not follow the limit, so pages agree.
fn fuse(rankers: [Ranker; 2], depth: usize, job: &Job) -> Result<Ranker> {
    let page = Page {
        count: depth,
        given: &Addresses::default(),
        is_exact: false,
    };
    let mut scores = BTreeMap::<u64, f64>::new();
    for ranker in rankers {
        for (hit, rank) in ranker.best(page, job)?.into_iter().zip(1_u32..) {
            *scores.entry(hit.address).or_default() += 1.0 / (FUSION_K + f64::from(rank));
        }
    }
    let hit = |(address, score): (u64, f64)| Hit {
        score: score as f32,
        address,
    };
    let mut hits: Vec<_> = scores.into_iter().map(hit).collect();
    hits.sort_unstable();
    Ok(Ranker::Fused(hits))
}

/// The live rows that pass a scan's filter, `within` some if those are given.
fn passing(scan: &Scan, within: Option<Addresses>, job: &Job) -> Result<Addresses> {
    /// Starting a thread costs about as much as testing this many rows.
    const ROWS_PER_THREAD: usize = 1 << 16;
    let queue = job.queue(Scan {
        columns: vec![scan.schema.columns.len()],
        within: within.map(Arc::new),
        window: Window::default(),
        ..scan.clone()
    })?;
    let useful = queue.plan.most_rows().div_ceil(ROWS_PER_THREAD);
    let workers = queue.plan.workers().min(useful);
    let parts = in_parallel(workers, workers, |_| {
        let mut rows = Addresses::default();
        for batch in Worker::new(&queue) {
            let batch = batch?;
            let addresses = batch.column(0).as_primitive::<UInt64Type>().values();
            rows.extend(addresses.iter().copied());
        }
        Ok(rows)
    })?;
    let mut all = Addresses::default();
    parts.iter().for_each(|rows| all.add(rows));
    Ok(all)
}
