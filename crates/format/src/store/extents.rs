//! A cache of extents: byte ranges of remote files, downloaded or in flight. It is bounded in
//! bytes, and evicts the oldest first.
//!
//! An extent that a reader holds is never evicted, since readers have budgets of their own.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, MutexGuard, OnceLock, PoisonError};

use bytes::Bytes;

use super::client::Client;
use super::download::Download;
use crate::threads::waiting;
use crate::{Result, unique_id};

/// How many extents to search for one that covers a range. Extents may overlap, so it need not be
/// the last one to start before the range.
const CANDIDATES: usize = 32;
/// Downloading a gap of up to this many bytes costs less than a separate request.
const CHEAPER_THAN_A_REQUEST: u64 = 8 << 10;
/// The largest request that ranges are merged into. Past this, two connections are faster than one.
const MOST_JOINED_BYTES: u64 = 12 << 20;

/// A file's id, and a range's start and end.
type Key = (u64, u64, u64);
/// The result of a request, set when its reply arrives.
type Arrival = Arc<OnceLock<Result<Download>>>;

/// A batch of prefetches. It keeps the requested ranges from being evicted before they are read.
#[derive(Default)]
pub struct Fetch {
    pub(super) held: Vec<Arrival>,
    pub(super) announced: Vec<(Arc<RemoteFile>, Range<u64>)>,
}

impl Fetch {
    /// Requests all the announced ranges. Nearby ranges share a request, even across columns.
    pub fn start(&mut self) {
        self.announced.sort_by_key(|(file, _)| file.id);
        for of_file in std::mem::take(&mut self.announced).chunk_by(|a, b| a.0.id == b.0.id) {
            let ranges = of_file.iter().map(|(_, range)| range.clone()).collect();
            of_file[0]
                .0
                .request(ranges, CHEAPER_THAN_A_REQUEST, &mut self.held);
        }
    }
}

#[derive(Default)]
pub(crate) struct Extents {
    by_place: BTreeMap<Key, Arrival>,
    by_age: VecDeque<Key>,
    bytes: u64,
    capacity: u64,
}

impl Extents {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            capacity: capacity as u64,
            ..Self::default()
        }
    }

    /// Finds an extent that includes the range and has not failed. Returns its start and its reply.
    fn covering(&self, file: u64, range: &Range<u64>) -> Option<(u64, Arrival)> {
        let mut earlier = self
            .by_place
            .range((file, 0, 0)..=(file, range.start, u64::MAX))
            .rev()
            .take(CANDIDATES);
        let found = earlier
            .find(|(key, arrival)| key.2 >= range.end && !matches!(arrival.get(), Some(Err(_))));
        found.map(|(key, arrival)| (key.1, arrival.clone()))
    }

    fn make_room(&mut self, bytes: u64) {
        let mut unseen = self.by_age.len();
        while self.bytes + bytes > self.capacity
            && unseen > 0
            && let Some(oldest) = self.by_age.pop_front()
        {
            unseen -= 1;
            if self
                .by_place
                .get(&oldest)
                .is_some_and(|arrival| Arc::strong_count(arrival) > 1)
            {
                self.by_age.push_back(oldest);
            } else {
                self.by_place.remove(&oldest);
                self.bytes -= oldest.2 - oldest.1;
            }
        }
    }
}

pub(crate) struct RemoteFile {
    id: u64,
    client: Arc<Client>,
    url: String,
    pub(super) size: u64,
}

impl std::fmt::Debug for RemoteFile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.url)
    }
}

impl RemoteFile {
    pub(super) fn new(client: &Arc<Client>, url: &str, size: u64) -> Arc<Self> {
        Arc::new(Self {
            id: unique_id(),
            client: client.clone(),
            url: url.to_owned(),
            size,
        })
    }

    fn extents(&self) -> MutexGuard<'_, Extents> {
        self.client
            .resources
            .extents
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Requests the ranges that no extent covers yet, merging those at most `gap` bytes apart. Adds
    /// the extents of all the ranges to `held`.
    pub(super) fn request(&self, mut ranges: Vec<Range<u64>>, gap: u64, held: &mut Vec<Arrival>) {
        let mut extents = self.extents();
        ranges.retain(|range| {
            extents
                .covering(self.id, range)
                .map(|(_, arrival)| held.push(arrival))
                .is_none()
        });
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, joined| {
            let joins =
                next.start <= joined.end + gap && next.end - joined.start <= MOST_JOINED_BYTES;
            if joins {
                joined.end = joined.end.max(next.end);
            }
            joins
        });
        held.extend(
            ranges
                .into_iter()
                .map(|range| self.start(range, &mut extents)),
        );
    }

    fn start(&self, range: Range<u64>, extents: &mut Extents) -> Arrival {
        let key = (self.id, range.start, range.end);
        let arrival = Arrival::default();
        extents.make_room(range.end - range.start);
        extents.bytes += range.end - range.start;
        extents.by_age.push_back(key);
        extents.by_place.insert(key, arrival.clone());
        let filled = arrival.clone();
        self.client
            .fetch_range(&self.url, range, move |download| drop(filled.set(download)));
        arrival
    }

    pub(super) fn window(&self, range: Range<u64>) -> Result<(u64, Bytes)> {
        let mut extents = self.extents();
        let found = extents.covering(self.id, &range);
        let (start, arrival) =
            found.unwrap_or_else(|| (range.start, self.start(range.clone(), &mut extents)));
        drop(extents);
        let download = arrival.get().unwrap_or_else(|| waiting(|| arrival.wait()));
        let download = download.as_ref().map_err(Clone::clone)?;
        let (offset, bytes) = download.window(range.start - start..range.end - start);
        Ok((start + offset, bytes))
    }
}
