//! The ranges of remote files that have arrived or are on their way, bounded in bytes, oldest out first.
//!
//! Those that a reader holds stay, whatever the bound: the readers have budgets of their own.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bytes::Bytes;

use super::client::Client;
use crate::process::PerProcess;
use crate::{Result, unique_id};

const MAX_BYTES: u64 = 192 << 20;
/// Extents may overlap, so the one that covers a range need not be the last to start before it.
const CANDIDATES: usize = 32;

/// A file's id, and a range's start and end.
type Key = (u64, u64, u64);
type Arrival = Arc<OnceLock<Result<Bytes>>>;

/// Keeps ranges that were asked for from being forgotten before they are read.
#[derive(Default)]
pub struct Fetch(pub(super) Vec<Arrival>);

#[derive(Default)]
struct Extents {
    by_place: BTreeMap<Key, Arrival>,
    by_age: VecDeque<Key>,
    bytes: u64,
}

impl Extents {
    fn make_room(&mut self, bytes: u64) {
        let mut unseen = self.by_age.len();
        while self.bytes + bytes > MAX_BYTES
            && unseen > 0
            && let Some(oldest) = self.by_age.pop_front()
        {
            unseen -= 1;
            if self.by_place.get(&oldest).is_some_and(|arrival| Arc::strong_count(arrival) > 1) {
                self.by_age.push_back(oldest);
            } else {
                self.by_place.remove(&oldest);
                self.bytes -= oldest.2 - oldest.1;
            }
        }
    }
}

fn extents() -> MutexGuard<'static, Extents> {
    static EXTENTS: PerProcess<Mutex<Extents>> = PerProcess::new();
    EXTENTS.get(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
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
        Arc::new(Self { id: unique_id(), client: client.clone(), url: url.to_owned(), size })
    }

    /// Finds or starts a request that covers the range, and says where that request starts.
    pub(super) fn request(&self, range: Range<u64>) -> (u64, Arrival) {
        let mut extents = extents();
        let earlier = extents.by_place.range((self.id, 0, 0)..=(self.id, range.start, u64::MAX)).rev().take(CANDIDATES);
        let mut usable = earlier.filter(|(key, arrival)| key.2 >= range.end && !matches!(arrival.get(), Some(Err(_))));
        if let Some((key, arrival)) = usable.next() {
            return (key.1, arrival.clone());
        }
        let (key, arrival) = ((self.id, range.start, range.end), Arrival::default());
        extents.make_room(range.end - range.start);
        extents.bytes += range.end - range.start;
        extents.by_age.push_back(key);
        extents.by_place.insert(key, arrival.clone());
        drop(extents);
        let filled = arrival.clone();
        self.client.fetch_range(&self.url, range.clone(), move |bytes| drop(filled.set(bytes)));
        (range.start, arrival)
    }

    pub(super) fn window(&self, range: Range<u64>) -> Result<(u64, Bytes)> {
        let (start, arrival) = self.request(range);
        Ok((start, arrival.wait().clone()?))
    }
}
