//! One worker's copy of a scan's static and dynamic conditions, ordered by cost and observed
//! selectivity.

mod evaluate;
mod kernels;

use std::sync::Arc;

use pennon_format::{Result, Selection};

pub(crate) use self::evaluate::Evaluator;
use crate::index::Candidates;
use crate::predicate::Verdict;
use crate::reader::Reader;
use crate::{Dynamic, Predicate, Scan};

/// The terms are sorted by rank again after every this many zones.
const REVIEW_ZONES: u32 = 16;
/// An idle dynamic term is still tried on one zone in this many.
const RETRY_ZONES: u32 = 64;

/// One conjunct of the filter.
struct Term {
    predicate: Predicate,
    cost: u32,
    /// The index of the dynamic filter that the term came from. Such a term may be skipped.
    origin: Option<usize>,
    /// A decaying count of the zones tested.
    tested: f32,
    /// A decaying sum of the share of rows that passed, so `passed / tested` is the selectivity.
    passed: f32,
}

impl Term {
    fn all_of(predicate: Predicate, origin: Option<usize>) -> impl Iterator<Item = Self> {
        let terms = if let Predicate::All(terms) = predicate {
            terms
        } else {
            vec![predicate]
        };
        terms.into_iter().map(move |predicate| Self {
            cost: predicate.cost(),
            predicate,
            origin,
            tested: 2.0,
            passed: 1.0,
        })
    }

    /// The cost of dropping a row: lower ranks run first. Terms that can raise an error keep their
    /// order, after all the others.
    fn rank(&self) -> u32 {
        match self.cost {
            Predicate::CAN_FAIL => u32::MAX,
            cost => ((cost as f32 * 1024.0 / (1.001 - self.passed / self.tested)) as u32)
                .min(u32::MAX - 1),
        }
    }

    /// Whether this is a dynamic term that drops too few rows to be worth testing.
    fn is_idle(&self) -> bool {
        self.origin.is_some() && self.passed > 0.8 * self.tested
    }
}

pub(crate) struct Filter {
    terms: Vec<Term>,
    /// Each dynamic filter, and its generation when its terms were last read.
    dynamic: Vec<(Arc<dyn Dynamic>, Option<u64>)>,
    /// What indices have said. A row must be among each of these.
    pub(crate) candidates: Vec<Arc<Candidates>>,
    evaluator: Evaluator,
    zones: u32,
}

impl Filter {
    pub(crate) fn new(scan: &Scan) -> Self {
        let dynamic = scan
            .dynamic
            .iter()
            .map(|filter| (filter.clone(), None))
            .collect();
        Self {
            terms: Term::all_of(scan.filter.clone(), None).collect(),
            dynamic,
            candidates: Vec::new(),
            evaluator: Evaluator::default(),
            zones: 0,
        }
    }

    /// Replaces the terms of each dynamic filter that has changed. Returns whether any has.
    pub(crate) fn refresh(&mut self) -> bool {
        let mut has_changed = false;
        for (index, (filter, seen)) in self.dynamic.iter_mut().enumerate() {
            let generation = Some(filter.generation());
            if std::mem::replace(seen, generation) != generation {
                self.terms.retain(|term| term.origin != Some(index));
                self.terms
                    .extend(Term::all_of(filter.current(), Some(index)));
                self.terms.sort_by_key(Term::rank);
                self.evaluator.forget();
                has_changed = true;
            }
        }
        has_changed
    }

    /// The rows of a zone that indices leave. `None` if none has a say on the source.
    pub(crate) fn candidates_in(&self, reader: &Reader, zone: u32) -> Option<Selection> {
        let known = self.candidates.iter();
        let selections = known.filter_map(|known| known.in_zone(&reader.source, zone));
        selections.reduce(|mut all, more| {
            all.intersect(&more);
            all
        })
    }

    /// The columns of the terms that statistics don't settle for the zone.
    pub(crate) fn undecided_columns(&self, reader: &Reader, zone: u32) -> Vec<usize> {
        let is_open = |term: &&Term| {
            term.predicate.verdict(&|column| reader.zone(column, zone)) == Verdict::Unknown
        };
        let mut columns = Vec::new();
        self.terms
            .iter()
            .filter(is_open)
            .for_each(|term| term.predicate.columns(false, &mut columns));
        columns
    }

    /// Whether indices or statistics show that no row of the zone passes.
    pub(crate) fn rules_out(&self, reader: &Reader, zone: u32) -> bool {
        let mut terms = self.terms.iter();
        self.candidates_in(reader, zone)
            .is_some_and(|rows| rows.is_empty())
            || terms.any(|term| reader.rules_out(&term.predicate, zone))
    }

    /// The live rows of a zone that pass.
    pub(crate) fn passing(&mut self, reader: &mut Reader, zone: u32) -> Result<Selection> {
        let whole = || Selection::whole(zone, reader.source.rows());
        let mut selection = self.candidates_in(reader, zone).unwrap_or_else(whole);
        // Computing a mask is costly, so put it off until some row passes, unless a term could
        // raise an error on a dead row.
        let masks_first = reader.is_mask_at_hand()
            || self
                .terms
                .iter()
                .any(|term| term.cost == Predicate::CAN_FAIL);
        if masks_first {
            reader.drop_dead(&mut selection)?;
        }
        self.keep(reader, &mut selection)?;
        if !masks_first {
            reader.drop_dead(&mut selection)?;
        }
        Ok(selection)
    }

    /// Removes the rows that fail from `selection`, without consulting the mask.
    pub(crate) fn keep(&mut self, reader: &mut Reader, selection: &mut Selection) -> Result<()> {
        self.zones = self.zones.wrapping_add(1);
        for term in &mut self.terms {
            let tested = selection.count();
            if tested == 0 {
                break;
            }
            if term.is_idle() && !self.zones.is_multiple_of(RETRY_ZONES) {
                continue;
            }
            self.evaluator.keep(&term.predicate, reader, selection)?;
            // Recent zones count for most.
            term.tested = term.tested * 0.9 + 1.0;
            term.passed = term.passed * 0.9 + selection.count() as f32 / tested as f32;
        }
        if self.zones.is_multiple_of(REVIEW_ZONES) {
            self.terms.sort_by_key(Term::rank);
        }
        Ok(())
    }
}
