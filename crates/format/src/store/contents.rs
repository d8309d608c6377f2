//! A file's bytes, whether it is mapped or remote.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::extents::{Fetch, RemoteFile};
use crate::{Error, Result};

/// Random access to an immutable file.
#[derive(Clone, Debug)]
pub(crate) enum Contents {
    Mapped(Bytes),
    Remote(Arc<RemoteFile>),
}

impl Contents {
    pub(crate) fn size(&self) -> u64 {
        match self {
            Self::Mapped(bytes) => bytes.len() as u64,
            Self::Remote(file) => file.size,
        }
    }

    fn holds(&self, range: &Range<u64>) -> bool {
        range.start <= range.end && range.end <= self.size()
    }

    /// Returns a buffer that includes the range, and the file offset at which it starts.
    pub(crate) fn window(&self, range: Range<u64>) -> Result<(u64, Bytes)> {
        match self {
            _ if !self.holds(&range) => Err(Error::damaged(format!(
                "bytes {range:?} lie outside the file"
            ))),
            Self::Mapped(bytes) => Ok((0, bytes.clone())),
            Self::Remote(_) if range.is_empty() => Ok((range.start, Bytes::new())),
            Self::Remote(file) => file.window(range),
        }
    }

    pub(crate) fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let (start, bytes) = self.window(range.clone())?;
        Ok(bytes.slice((range.start - start) as usize..(range.end - start) as usize))
    }

    pub(crate) fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_))
    }

    /// Reads several ranges in one round trip.
    pub(crate) fn read_all(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let mut fetch = Fetch::default();
        self.announce(ranges, &mut fetch);
        fetch.start();
        ranges
            .iter()
            .map(|range| self.read(range.clone()))
            .collect()
    }

    /// Queues ranges of a remote file, for [`Fetch::start`] to request.
    pub(crate) fn announce(&self, ranges: &[Range<u64>], fetch: &mut Fetch) {
        if let Self::Remote(file) = self {
            fetch
                .announced
                .extend(self.readable(ranges).map(|range| (file.clone(), range)));
        }
    }

    /// Starts fetching exactly these ranges of a remote file.
    pub(crate) fn prefetch(&self, ranges: &[Range<u64>], fetch: &mut Fetch) {
        if let Self::Remote(file) = self {
            file.request(self.readable(ranges).collect(), 0, &mut fetch.held);
        }
    }

    fn readable(&self, ranges: &[Range<u64>]) -> impl Iterator<Item = Range<u64>> {
        ranges
            .iter()
            .filter(|range| !range.is_empty() && self.holds(range))
            .cloned()
    }
}
