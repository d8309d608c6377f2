//! The vectors of one column of a snapshot: the codes that cover some sources, and the sources that
//! have none.

use std::sync::Arc;

use arrow::buffer::ScalarBuffer;
use foldhash::HashMap;
use pennon_distance::Query;
use pennon_format::{IndexKind, Manifest, Result, Store};
use pennon_scan::{Addresses, Counters, Hit, Mask, Meter, Scan, Sources, Top, address};
use roaring::RoaringBitmap;

use crate::codes::List;
use crate::probe::Probed;
use crate::vectors::prepare;
use crate::{Centroids, Codes, Segment, exact, rerank};

/// Measuring this many vectors takes no longer than any search of codes.
const FEW_ROWS: u64 = 1024;
/// Reading and measuring a vector takes about as long as estimating this many.
const CODES_PER_VECTOR: u64 = 100;
/// A search of codes measures about this many vectors for each hit.
const VECTORS_PER_HIT: u64 = 8;

/// Some codes, as one snapshot sees them.
pub struct Member {
    pub(crate) codes: Arc<Codes>,
    /// The name of its index, if it is a segment.
    name: Option<String>,
    /// The version and the covered fragments, if ids are not addresses.
    version: Option<(Arc<Manifest>, RoaringBitmap)>,
    /// For each fragment that counts, its source's position, its count of rows and its dead ones.
    sources: HashMap<u32, (usize, u32, Arc<Mask>)>,
}

impl Member {
    /// `own` has the fragments that count, each with its source's position. Without a segment, the
    /// ids are positions in fragment 0.
    pub fn new(
        codes: Arc<Codes>,
        segment: Option<&Segment>,
        own: &[(u32, usize)],
        sources: &Sources,
        meter: &Arc<Meter>,
    ) -> Result<Self> {
        let mut version = None;
        if let Some(Segment { manifest, .. }) = segment
            && !manifest.names_addresses(IndexKind::IvfRq.layout())
        {
            version = Some((manifest.clone(), own.iter().map(|of| of.0).collect()));
        }
        let describe = |&(fragment, at): &(u32, usize)| {
            Ok((fragment, (at, sources[at].rows(), sources[at].dead(meter)?)))
        };
        Ok(Self {
            codes,
            name: segment.map(|segment| segment.record().name.clone()),
            version,
            sources: own.iter().map(describe).collect::<Result<_>>()?,
        })
    }

    /// The fragment and the row of each entry of a list.
    pub(crate) fn places(&self, list: &List) -> Result<ScalarBuffer<u64>> {
        let Some((manifest, covered)) = &self.version else {
            return Ok(list.ids.clone());
        };
        list.addresses(manifest, |ids| {
            let found = manifest.addresses_of(IndexKind::IvfRq.layout(), ids, covered)?;
            Ok(found.into_iter().map(|at| at.unwrap_or(u64::MAX)).collect())
        })
    }

    /// The address in the snapshot of the row at a place, if that is live.
    #[inline]
    pub(crate) fn address(&self, place: u64) -> Option<u64> {
        let (source, rows, dead) = self.sources.get(&((place >> 32) as u32))?;
        let row = place as u32;
        (row < *rows && !dead.contains(row)).then(|| address(*source, row))
    }
}

/// What one search asks for.
pub struct Request<'a> {
    pub query: &'a Query<'a>,
    pub count: usize,
    /// `None` for all the live rows.
    pub allowed: Option<&'a Arc<Addresses>>,
    /// The rows of earlier pages.
    pub given: &'a Addresses,
    /// How many partitions to probe at least. With 0, the search finds that out as it goes.
    pub probes: usize,
    /// Whether to measure every vector.
    pub is_exact: bool,
    pub threads: usize,
    pub meter: &'a Arc<Meter>,
}

pub struct Space {
    pub(crate) store: Store,
    /// The column's vectors, and their addresses.
    pub(crate) scan: Arc<Scan>,
    /// The members that have the same centroids are probed together.
    pub(crate) groups: Vec<(Arc<Centroids>, Vec<Member>)>,
    /// Every row of the sources that no member covers.
    uncovered: Arc<Addresses>,
}

impl Space {
    pub fn new(store: &Store, scan: Scan, members: Vec<Member>) -> Self {
        let mut uncovered = Addresses::all(&scan.sources);
        let mut groups: Vec<(Arc<Centroids>, Vec<Member>)> = Vec::new();
        for member in members {
            member
                .sources
                .values()
                .for_each(|&(source, ..)| uncovered.clear(source));
            let centroids = &member.codes.centroids;
            match groups
                .iter_mut()
                .find(|(known, _)| known.is_same(centroids))
            {
                Some((_, members)) => members.push(member),
                None => groups.push((centroids.clone(), vec![member])),
            }
        }
        Self {
            store: store.clone(),
            scan: Arc::new(scan),
            groups,
            uncovered: Arc::new(uncovered),
        }
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.groups.iter().flat_map(|(_, members)| members)
    }

    /// The memory that it holds on to.
    pub fn bytes(&self) -> usize {
        let bytes = |member: &Member| member.codes.bytes() + member.codes.centroids.bytes();
        self.members().map(bytes).sum()
    }

    /// The nearest rows that have not been given yet. A hit's score is its distance's negative.
    pub fn nearest(&self, request: &Request) -> Result<Vec<Hit>> {
        let mut items: Vec<f32> = request.query.items().iter().map(|&of| of as f32).collect();
        if self.codes_pay(request) && prepare(&mut items, request.query.metric()) {
            match Probed::find(self, &items, request) {
                Ok(probed) => return self.nearest_by_codes(probed, request),
                Err(error) if error.is_permanent() => {
                    let name = self.members().find_map(|member| member.name.as_deref());
                    let name = name.unwrap_or_default();
                    request
                        .meter
                        .warn(&format!("index {name} is not used: {error}"));
                }
                Err(error) => return Err(error),
            }
        }
        let top = Top::new(request.count, request.given);
        exact::measure(&self.scan, request.allowed.cloned(), request, &top)?;
        Ok(top.into_hits())
    }

    /// Whether the codes would beat measuring every row that may be a hit.
    fn codes_pay(&self, request: &Request) -> bool {
        let stored: u64 = self
            .scan
            .sources
            .iter()
            .map(|of| u64::from(of.rows()))
            .sum();
        let is_few =
            |allowed: &Arc<Addresses>| allowed.count() <= (stored / CODES_PER_VECTOR).max(FEW_ROWS);
        let eligible = request.allowed.map_or(stored, |allowed| allowed.count());
        !request.is_exact
            && !self.groups.is_empty()
            && !request.allowed.is_some_and(is_few)
            && (request.count as u64) < eligible / VECTORS_PER_HIT
    }

    fn nearest_by_codes(&self, probed: Probed, request: &Request) -> Result<Vec<Hit>> {
        let top = Top::new(request.count, request.given);
        let mut uncovered = self.uncovered.clone();
        if let Some(allowed) = request.allowed.filter(|_| uncovered.count() > 0) {
            Arc::make_mut(&mut uncovered).intersect(allowed);
        }
        if uncovered.count() > 0 {
            exact::measure(&self.scan, Some(uncovered), request, &top)?;
        }
        rerank::rerank(&self.scan, probed, request, &top)?;
        request.meter.add(Counters {
            index_searches: self.members().filter(|of| of.name.is_some()).count() as u64,
            ..Counters::default()
        });
        Ok(top.into_hits())
    }
}
