//! Finds the best documents by block-max MaxScore, a window of documents at a time.
//!
//! In each window, the weakest terms whose bounds together stay under the top-k's threshold can't
//! make a hit by themselves. So only the other terms' documents are read, and the weak terms are
//! looked up for those that could still reach the threshold.

use std::ops::Range;
use std::sync::Arc;

use pennon_format::Result;
use pennon_scan::{Addresses, Hit, Meter, Top, in_parallel};

use crate::Corpus;
use crate::bits::Bits;
use crate::bm25::Bm25;
use crate::postings::{Block, Cursor, Postings};

const WINDOW: u32 = 4096;
/// Scores and bounds round differently, so the threshold is lowered to this share of itself.
const SLACK: f64 = 1.0 - 1e-5;
/// Starting a thread costs about as much as a search of this many postings.
const POSTINGS_PER_THREAD: u64 = 1 << 20;

pub(crate) struct Term {
    pub(crate) postings: Arc<Postings>,
    pub(crate) weight: f32,
    /// For a phrase's token, the documents that have the phrase.
    pub(crate) gate: Option<Arc<Bits>>,
}

/// The terms of a search in one member of a corpus.
pub(crate) struct Part {
    pub(crate) corpus: Arc<Corpus>,
    pub(crate) member: usize,
    pub(crate) terms: Vec<Term>,
    /// `None` for all the live documents.
    pub(crate) allowed: Option<Bits>,
}

/// A search that is ready to give its hits.
pub struct Ranker {
    columns: Vec<Vec<Part>>,
}

impl Ranker {
    pub(crate) fn new(columns: Vec<Vec<Part>>) -> Self {
        Self { columns }
    }

    /// The best hits that have not been `given` yet. A row's score is its best in any column.
    pub fn best(
        &self,
        count: usize,
        given: &Addresses,
        threads: usize,
        meter: &Meter,
    ) -> Result<Vec<Hit>> {
        let mut hits = Vec::new();
        for parts in &self.columns {
            let terms = parts.iter().flat_map(|part| &part.terms);
            let postings: u64 = terms.map(|term| u64::from(term.postings.count)).sum();
            let threads = threads.min((postings / POSTINGS_PER_THREAD) as usize);
            let top = Top::new(count, given);
            in_parallel(threads, parts.len(), |index| parts[index].rank(&top, meter))?;
            hits.extend(top.into_hits());
        }
        if self.columns.len() > 1 {
            hits.sort_unstable_by_key(|&hit| (hit.address, hit));
            hits.dedup_by_key(|hit| hit.address);
            hits.sort_unstable();
            hits.truncate(count);
        }
        Ok(hits)
    }
}

/// A document and its score so far. Sums of a few `f32` are exact in an `f64`, so a score does not
/// depend on the order of its terms.
type Candidate = (u32, f64);

impl Part {
    fn rank(&self, top: &Top, meter: &Meter) -> Result<()> {
        let member = &self.corpus.members[self.member];
        let allowed = self.allowed.as_ref().or(member.live());
        let mut scorers: Vec<_> = self
            .terms
            .iter()
            .map(|term| Scorer::new(self, term))
            .collect();
        let mut sums = None;
        let mut candidates: Vec<Candidate> = Vec::new();
        let mut start = 0;
        while (start as usize) < member.partition.documents() {
            meter.check()?;
            let window = start..start + WINDOW;
            let floor = f64::from(top.threshold()) * SLACK;
            scorers.iter_mut().for_each(|scorer| scorer.enter(&window));
            scorers.sort_by(|a, b| a.bound.total_cmp(&b.bound));
            let mut below = 0.0;
            for scorer in &mut scorers {
                scorer.weaker = below;
                below += scorer.bound;
            }
            let weak =
                scorers.partition_point(|of| of.bound == 0.0 || of.weaker + of.bound < floor);
            let (weak, strong) = scorers.split_at_mut(weak);

            candidates.clear();
            match strong {
                [] => {}
                [only] => {
                    let least = floor - only.weaker;
                    only.read(&window, least, |document, score| {
                        if score >= least {
                            candidates.push((document, score));
                        }
                    });
                }
                _ => {
                    let sums = sums.get_or_insert_with(Sums::new);
                    for scorer in strong {
                        let least = floor - (below - scorer.bound);
                        scorer.read(&window, least, |of, score| sums.add(of - start, score));
                    }
                    sums.drain(|at, score| candidates.push((start + at, score)));
                }
            }
            if let Some(allowed) = allowed {
                candidates.retain(|&(document, _)| allowed.contains(document));
            }
            for scorer in weak.iter_mut().rev().filter(|scorer| scorer.bound > 0.0) {
                let least = floor - (scorer.weaker + scorer.bound);
                candidates.retain(|&(_, score)| score >= least);
                scorer.add_to(&mut candidates);
            }
            for &(document, score) in &candidates {
                let score = score as f32;
                if score >= top.threshold()
                    && let Some(address) = member.address(document)
                {
                    top.offer(Hit { score, address });
                }
            }

            let next = scorers
                .iter()
                .map(|scorer| scorer.cursor.least_left())
                .min();
            start = window.end.max(next.unwrap_or(u32::MAX));
        }
        Ok(())
    }
}

/// The scores of a window's documents, by their places in it.
struct Sums {
    scores: Vec<f64>,
    present: Bits,
}

impl Sums {
    fn new() -> Self {
        Self {
            scores: vec![0.0; WINDOW as usize],
            present: Bits::none(WINDOW as usize),
        }
    }

    #[inline]
    fn add(&mut self, at: u32, score: f64) {
        self.scores[at as usize] += score;
        self.present.insert(at);
    }

    fn drain(&mut self, mut visit: impl FnMut(u32, f64)) {
        let take = |at: usize| visit(at as u32, std::mem::take(&mut self.scores[at]));
        self.present.drain(take);
    }
}

/// Scores one term's documents.
struct Scorer<'a> {
    cursor: Cursor<'a>,
    weight: f32,
    gate: Option<&'a Bits>,
    lengths: &'a [u32],
    bm25: Bm25,
    /// Turns a block's least cost under its partition's statistics into a bound under the corpus's.
    cost_share: f32,
    /// The most that the term adds to a document of the window, and that the weaker terms do.
    bound: f64,
    weaker: f64,
}

impl<'a> Scorer<'a> {
    fn new(part: &'a Part, term: &'a Term) -> Self {
        let partition = &part.corpus.members[part.member].partition;
        Self {
            cursor: Cursor::new(&term.postings),
            weight: term.weight,
            gate: term.gate.as_deref(),
            lengths: &partition.lengths,
            bm25: part.corpus.bm25,
            cost_share: part.corpus.bm25.least_share_of(partition.bm25),
            bound: 0.0,
            weaker: 0.0,
        }
    }

    fn bound_at(&self, cost: f32) -> f64 {
        (self.weight / (1.0 + self.cost_share * cost)).into()
    }

    fn enter(&mut self, window: &Range<u32>) {
        self.cursor.skip_to(window.start);
        let mut least = f32::INFINITY;
        if self.cursor.least_left() < window.end {
            for &Block { last, least_cost } in self.cursor.blocks() {
                least = least.min(least_cost);
                if last >= window.end - 1 {
                    break;
                }
            }
        }
        self.bound = self.bound_at(least);
    }

    /// Calls `visit` with the window's documents and their scores, but for the blocks where none
    /// can score `least`.
    #[inline]
    fn read(&mut self, window: &Range<u32>, least: f64, mut visit: impl FnMut(u32, f64)) {
        while let Some(block) = self.cursor.blocks().first() {
            if self.bound_at(block.least_cost) >= least {
                let (documents, frequencies) = self.cursor.take(window.clone());
                for (&document, &frequency) in documents.iter().zip(frequencies) {
                    if self.gate.is_none_or(|gate| gate.contains(document)) {
                        let length = self.lengths[document as usize];
                        visit(
                            document,
                            self.bm25.score(self.weight, frequency, length).into(),
                        );
                    }
                }
            } else if block.last < window.end {
                self.cursor.skip_block();
            }
            if block.last >= window.end - 1 {
                break;
            }
        }
    }

    fn add_to(&mut self, candidates: &mut [Candidate]) {
        for (document, score) in candidates {
            if let Some((found, frequency)) = self.cursor.seek(*document)
                && found == *document
                && self.gate.is_none_or(|gate| gate.contains(found))
            {
                let length = self.lengths[found as usize];
                *score += f64::from(self.bm25.score(self.weight, frequency, length));
            }
        }
    }
}
