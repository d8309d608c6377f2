//! Searches indices for a predicate's tests, where that is expected to beat the scan, and combines
//! what they find.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pennon_format::{Result, Selection, ZONE_ROWS};
use roaring::RoaringBitmap;

use super::{Budget, Segment};
use crate::predicate::Matcher;
use crate::{Addresses, Counters, Meter, Order, Predicate, Scan, Source, Sources, Test};

/// A candidate costs the scan about as much as this many consecutive rows, since values are decoded
/// a chunk at a time.
const NUMBERS_PER_CANDIDATE: usize = 512;
const OTHERS_PER_CANDIDATE: usize = 32;
/// A search may always take this many nanoseconds, which are lost in the cost of any statement.
const FREE_TIME: usize = 25_000;

/// Rows, by their source's position in the scan. A source that is absent has not been narrowed.
type Found = BTreeMap<usize, RoaringBitmap>;

/// The only rows of some sources that can pass a predicate.
#[derive(Default)]
pub(crate) struct Candidates {
    by_source: BTreeMap<u64, RoaringBitmap>,
    /// The indices that were searched.
    pub(crate) names: BTreeSet<String>,
}

impl Candidates {
    pub(crate) fn given(rows: &Addresses, sources: &Sources) -> Self {
        let own =
            |(position, source): (usize, &Arc<Source>)| (source.id, rows.of(position).clone());
        Self {
            by_source: sources.iter().enumerate().map(own).collect(),
            names: BTreeSet::new(),
        }
    }

    pub(crate) fn narrow_any(&self) -> bool {
        !self.by_source.is_empty()
    }

    /// `None` if the source has not been narrowed.
    pub(crate) fn of(&self, source: &Source) -> Option<&RoaringBitmap> {
        self.by_source.get(&source.id)
    }

    pub(crate) fn in_zone(&self, source: &Source, zone: u32) -> Option<Selection> {
        let mut selection = Selection::none(zone);
        let first = selection.first_row();
        for row in self.of(source)?.range(first..first + ZONE_ROWS as u32) {
            selection.insert((row - first) as usize);
        }
        Some(selection)
    }
}

pub(crate) struct Search<'a> {
    scan: &'a Scan,
    threads: usize,
    meter: &'a Meter,
    names: BTreeSet<String>,
}

impl<'a> Search<'a> {
    pub(crate) fn new(scan: &'a Scan, threads: usize, meter: &'a Meter) -> Self {
        Self {
            scan,
            threads,
            meter,
            names: BTreeSet::new(),
        }
    }

    /// `rows` says how many rows of each source the scan would otherwise test.
    pub(crate) fn run(mut self, predicate: &Predicate, rows: &[usize]) -> Candidates {
        let sources = &self.scan.sources;
        if !self.scan.options.indices || sources.iter().all(|source| source.indices.is_none()) {
            return Candidates::default();
        }
        let found = self.find(predicate, rows);
        if found.is_empty() {
            return Candidates::default();
        }
        let by_id = |(source, rows): (usize, RoaringBitmap)| (sources[source].id, rows);
        Candidates {
            by_source: found.into_iter().map(by_id).collect(),
            names: self.names,
        }
    }

    fn find(&mut self, predicate: &Predicate, rows: &[usize]) -> Found {
        match predicate {
            Predicate::All(terms) => self.find_all(terms, rows.to_vec()),
            Predicate::Any(terms) if terms.iter().all(may_be_indexed) => {
                self.find_any(terms, rows.to_vec())
            }
            Predicate::Test(test) => self.find_tested(test, rows),
            _ => Found::new(),
        }
    }

    fn find_all(&mut self, terms: &[Predicate], mut rows: Vec<usize>) -> Found {
        let mut all = Found::new();
        for term in terms {
            for (source, mut found) in self.find(term, &rows) {
                if let Some(earlier) = all.get(&source) {
                    found &= earlier;
                }
                // Later terms have that much less to save.
                rows[source] = rows[source].min(found.len() as usize * NUMBERS_PER_CANDIDATE);
                all.insert(source, found);
            }
        }
        all
    }

    /// A source is narrowed only if every term narrows it.
    fn find_any(&mut self, terms: &[Predicate], mut rows: Vec<usize>) -> Found {
        let mut any = Found::new();
        for term in terms {
            let mut found = self.find(term, &rows);
            for (source, rows) in rows.iter_mut().enumerate() {
                match found.remove(&source) {
                    Some(found) => *any.entry(source).or_default() |= found,
                    None => {
                        any.remove(&source);
                        *rows = 0;
                    }
                }
            }
        }
        any
    }

    fn find_tested(&mut self, test: &Test, rows: &[usize]) -> Found {
        let mut found = Found::new();
        let Some(sought) = sought(test) else {
            return found;
        };
        for (segment, sources) in self.segments(test.column, rows) {
            let rows = sources.iter().map(|&source| rows[source]).sum();
            // One zone is scanned as fast as one block of an index.
            if rows <= ZONE_ROWS {
                continue;
            }
            match self.search(&*segment, sought, self.budget(test, rows), &sources) {
                Ok(more) => found.extend(more),
                Err(error) => {
                    let name = segment.name();
                    self.meter
                        .warn(&format!("index {name} is not used: {error}"));
                }
            }
        }
        found
    }

    /// The segments that cover a column in the sources that have rows to test, each with those
    /// sources.
    fn segments(&self, column: usize, rows: &[usize]) -> Vec<(Arc<dyn Segment>, Vec<usize>)> {
        let column = self.scan.schema.column(column);
        let mut segments: Vec<(Arc<dyn Segment>, Vec<usize>)> = Vec::new();
        for (position, source) in self.scan.sources.iter().enumerate() {
            let indexed = source.indices.as_ref().zip(source.fragment());
            let segment = indexed
                .filter(|_| rows[position] > 0)
                .and_then(|(indices, fragment)| indices.covering(fragment, column, self.meter));
            let Some(segment) = segment else { continue };
            match segments
                .iter_mut()
                .find(|(known, _)| Arc::ptr_eq(known, &segment))
            {
                Some((_, sources)) => sources.push(position),
                None => segments.push((segment, vec![position])),
            }
        }
        segments
    }

    /// A search runs on one thread, and may take half as long as the scan of `rows` on all of them.
    fn budget(&self, test: &Test, rows: usize) -> Budget {
        let is_number = test.order != Order::Bytes && test.uses_statistics();
        Budget {
            time: (test.time_for(rows) / self.threads / 2).max(FREE_TIME),
            rows: rows
                / if is_number {
                    NUMBERS_PER_CANDIDATE
                } else {
                    OTHERS_PER_CANDIDATE
                },
        }
    }

    fn search(
        &mut self,
        segment: &dyn Segment,
        test: &Test,
        budget: Budget,
        sources: &[usize],
    ) -> Result<Found> {
        let mut found = Found::new();
        let Some(mut hits) = segment.search(test, budget, self.meter)? else {
            return Ok(found);
        };
        for &source in sources {
            if let Some(fragment) = self.scan.sources[source].fragment() {
                let mut rows = hits.remove(&(fragment.id() as u32)).unwrap_or_default();
                if let Some(unlisted) = segment.unlisted(fragment)? {
                    rows |= &*unlisted;
                }
                rows.remove_range(fragment.rows()..);
                found.insert(source, rows);
            }
        }
        self.names.insert(segment.name().to_owned());
        self.meter.add(Counters {
            index_searches: 1,
            ..Counters::default()
        });
        Ok(found)
    }
}

/// The test that an index's keys must pass for their rows to pass `test`, if an index can tell.
fn sought(test: &Test) -> Option<&Test> {
    match &test.values {
        Matcher::Set(..) | Matcher::Among(_) => Some(test),
        Matcher::AnyItem {
            item,
            negated: false,
        } => Some(item),
        Matcher::AnyItem { .. } | Matcher::Like { .. } => None,
    }
}

fn may_be_indexed(predicate: &Predicate) -> bool {
    match predicate {
        Predicate::All(terms) => terms.iter().any(may_be_indexed),
        Predicate::Any(terms) => terms.iter().all(may_be_indexed),
        Predicate::Test(test) => sought(test).is_some(),
        Predicate::Opaque(_) => false,
    }
}
