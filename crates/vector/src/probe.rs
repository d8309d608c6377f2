//! Estimates distances in the partitions nearest to a query, until further ones have little to add.
//!
//! How many that takes depends on the data, the query, the filter and the dead rows. So each search
//! measures it: it stops once the later half of the partitions that it has probed holds almost none
//! of its best candidates. Neighbours thin out with a partition's rank by a power law, so all the
//! rest then hold about as few.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::ScalarBuffer;
use multiversion::multiversion;
use pennon_format::{Result, for_each_bit};
use pennon_scan::Hit;

use crate::ahead::Ahead;
use crate::codes::List;
use crate::estimate::{Estimator, Target};
use crate::{Centroids, Member, Request, Space};

const FIRST_PROBES: usize = 8;
/// The fewest candidates to judge by. Fewer would make the share a matter of chance.
const LEAST_CANDIDATES: usize = 100;
/// The share of them that the later half may hold. It keeps recall at about 0.97.
const LATE_SHARE: f64 = 0.03;

/// One list's estimates.
struct Scanned<'a> {
    member: &'a Member,
    places: ScalarBuffer<u64>,
    estimates: Vec<f32>,
}

/// The estimates for every row of the probed partitions. A candidate is a [`Hit`] whose score is its
/// estimate's negative.
pub(crate) struct Probed<'a> {
    request: &'a Request<'a>,
    scanned: Vec<Scanned<'a>>,
    /// The best live candidates, each with the number of its list among those scanned. They are cut
    /// down to the `wanted` now and then, which is quicker than a heap.
    best: Vec<(Hit, usize)>,
    wanted: usize,
    /// Every candidate with a lower estimate is among the best.
    pub(crate) limit: f32,
    /// Whether the request was for every partition.
    pub(crate) is_exhaustive: bool,
}

impl<'a> Probed<'a> {
    /// `items` are the query's, prepared for its metric.
    pub(crate) fn find(space: &'a Space, items: &[f32], request: &'a Request) -> Result<Self> {
        let mut groups = space.groups.iter();
        let mut probed = Self {
            request,
            scanned: Vec::new(),
            best: Vec::new(),
            limit: f32::INFINITY,
            wanted: request.count.saturating_mul(2).max(LEAST_CANDIDATES),
            is_exhaustive: groups.all(|(centroids, _)| request.probes >= centroids.count()),
        };
        for (centroids, members) in &space.groups {
            probed.probe(space, centroids, members, items)?;
        }
        Ok(probed)
    }

    fn probe(
        &mut self,
        space: &Space,
        centroids: &Centroids,
        members: &'a [Member],
        items: &[f32],
    ) -> Result<()> {
        let target = Target::new(centroids, items);
        let estimator = |member: &'a Member| Estimator::new(&target, &member.codes.quantizer);
        let estimators: Vec<_> = members.iter().map(estimator).collect();
        let mut order = Order::new(&target, centroids.count());

        // How many lists had been scanned before each probe.
        let mut marks = Vec::new();
        let mut end = Some(self.request.probes)
            .filter(|&probes| probes > 0)
            .unwrap_or(FIRST_PROBES);
        while marks.len() < centroids.count() {
            let partitions = order.next(marks.len()..end.min(centroids.count()));
            let lists = load(space, members, &partitions, self.request)?;
            let mut ahead = Ahead::new(&lists);
            for (partition, lists) in partitions.into_iter().zip(lists.chunks(members.len())) {
                marks.push(self.scanned.len());
                for ((member, estimator), list) in members.iter().zip(&estimators).zip(lists) {
                    if let Some(list) = list {
                        self.keep_best(Scanned {
                            member,
                            places: member.places(list)?,
                            estimates: estimator.estimate(partition, list, &mut ahead),
                        });
                    }
                }
            }
            self.cut_best();
            if self.has_enough(marks[marks.len() / 2]) {
                break;
            }
            // On an object store, each step takes a round trip.
            end += if space.store.is_remote() {
                end
            } else {
                end.div_ceil(10)
            };
        }
        Ok(())
    }

    /// `first_late` is the number of the first list of the later half.
    fn has_enough(&self, first_late: usize) -> bool {
        if self.request.probes > 0 {
            return self.best.len() >= self.request.count;
        }
        let late = self
            .best
            .iter()
            .filter(|(_, list)| *list >= first_late)
            .count();
        self.best.len() == self.wanted && late as f64 <= LATE_SHARE * self.wanted as f64
    }

    fn keep_best(&mut self, list: Scanned<'a>) {
        let number = self.scanned.len();
        for (chunk, estimates) in list.estimates.chunks(64).enumerate() {
            for_each_bit(at_most(estimates, self.limit), |bit| {
                let hit = candidate(&list, 64 * chunk + bit, estimates[bit], self.request);
                self.best.extend(hit.map(|hit| (hit, number)));
            });
            if self.best.len() / 2 >= self.wanted {
                self.cut_best();
            }
        }
        self.scanned.push(list);
    }

    fn cut_best(&mut self) {
        if self.best.len() >= self.wanted {
            let (_, (worst, _), _) = self
                .best
                .select_nth_unstable_by_key(self.wanted - 1, |of| of.0);
            self.limit = -worst.score;
            self.best.truncate(self.wanted);
        }
    }

    pub(crate) fn best(&self) -> Vec<Hit> {
        self.best.iter().map(|(hit, _)| *hit).collect()
    }

    /// The candidates whose estimates lie between two, both included.
    pub(crate) fn between(&self, least: f32, most: f32) -> Vec<Hit> {
        let mut found = Vec::new();
        for list in &self.scanned {
            for (chunk, estimates) in list.estimates.chunks(64).enumerate() {
                for_each_bit(at_most(estimates, most), |bit| {
                    let hit = candidate(list, 64 * chunk + bit, estimates[bit], self.request);
                    found.extend(hit.filter(|_| estimates[bit] >= least));
                });
            }
        }
        found
    }
}

/// The partitions by their distance from a query, sorted only as far as they are probed.
struct Order {
    partitions: Vec<(f32, u32)>,
    sorted: usize,
}

impl Order {
    fn new(target: &Target, count: usize) -> Self {
        let near = |partition: usize| (target.to_centroid(partition), partition as u32);
        Self {
            partitions: (0..count).map(near).collect(),
            sorted: 0,
        }
    }

    /// The partitions of some ranks, which follow those of the last call.
    fn next(&mut self, ranks: Range<usize>) -> Vec<usize> {
        if ranks.end > self.sorted {
            let by_distance = |a: &(f32, u32), b: &(f32, u32)| a.0.total_cmp(&b.0);
            let rest = &mut self.partitions[self.sorted..];
            let more = rest.len().min(4 * ranks.end);
            rest.select_nth_unstable_by(more - 1, by_distance);
            rest[..more].sort_unstable_by(by_distance);
            self.sorted += more;
        }
        let ranked = self.partitions[ranks].iter();
        ranked.map(|&(_, partition)| partition as usize).collect()
    }
}

/// A row of a list, if it may be a hit.
#[inline]
fn candidate(list: &Scanned, row: usize, estimate: f32, request: &Request) -> Option<Hit> {
    let address = list.member.address(list.places[row])?;
    let is_allowed = request
        .allowed
        .is_none_or(|allowed| allowed.contains(address));
    (is_allowed && !request.given.contains(address)).then_some(Hit {
        score: -estimate,
        address,
    })
}

/// A bit for each of up to 64 estimates that does not exceed a limit.
#[multiversion(targets("x86_64+avx512f+avx2", "x86_64+avx2"))]
fn at_most(estimates: &[f32], limit: f32) -> u64 {
    let bit = |(at, &estimate): (usize, &f32)| u64::from(estimate <= limit) << at;
    match <&[f32; 64]>::try_from(estimates) {
        // Most chunks have none, and that is the quicker question.
        Ok(whole) if !whole.iter().fold(false, |any, &of| any | (of <= limit)) => 0,
        _ => estimates
            .iter()
            .enumerate()
            .map(bit)
            .fold(0, |bits, bit| bits | bit),
    }
}

/// For each partition, each member's list, unless that is empty.
fn load(
    space: &Space,
    members: &[Member],
    partitions: &[usize],
    request: &Request,
) -> Result<Vec<Option<Arc<List>>>> {
    request.meter.check()?;
    let cache = space.store.cache();
    let mut lists = Vec::new();
    let mut missing = Vec::new();
    for &partition in partitions {
        for Member { codes, .. } in members {
            let has_rows = codes.rows_in(partition) > 0;
            let cached = has_rows.then(|| codes.cached(partition, cache)).flatten();
            missing.extend((has_rows && cached.is_none()).then_some((
                lists.len(),
                codes,
                partition,
            )));
            lists.push(cached);
        }
    }
    let read = space
        .store
        .map_requests(&missing, |(_, codes, partition)| {
            codes.list(*partition, cache, request.meter)
        })?;
    for ((place, ..), list) in missing.into_iter().zip(read) {
        lists[place] = Some(list);
    }
    Ok(lists)
}
