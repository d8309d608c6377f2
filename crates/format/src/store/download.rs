//! The bytes of a reply, kept in the buffers that they arrived in.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore};

pub(super) struct Download {
    /// Each buffer with its offset in the reply. No buffer is empty.
    buffers: Vec<(u64, Bytes)>,
}

impl Download {
    /// Downloads an object or a range, starting again if the body breaks off. `object_store`
    /// resumes only within `client_retry_timeout` of the start, which a slow download outlasts.
    pub(super) async fn get(
        store: Arc<dyn ObjectStore>,
        path: Path,
        range: Option<Range<u64>>,
        mut retries: u32,
    ) -> object_store::Result<Self> {
        loop {
            let reply = store
                .get_opts(&path, GetOptions::new().with_range(range.clone()))
                .await?;
            match reply.into_stream().try_collect().await {
                Err(_) if retries > 0 => {
                    tracing::warn!(%path, "a download broke off, and starts again");
                    retries -= 1;
                }
                buffers => return buffers.map(Self::of),
            }
        }
    }

    fn of(buffers: Vec<Bytes>) -> Self {
        let mut download = Self {
            buffers: Vec::with_capacity(buffers.len()),
        };
        for buffer in buffers.into_iter().filter(|buffer| !buffer.is_empty()) {
            download.buffers.push((download.len(), buffer));
        }
        download
    }

    pub(super) fn len(&self) -> u64 {
        self.buffers
            .last()
            .map_or(0, |(start, buffer)| start + buffer.len() as u64)
    }

    /// Returns a buffer that includes the range, and its offset in the reply. Copies only if the
    /// range spans buffers.
    pub(super) fn window(&self, range: Range<u64>) -> (u64, Bytes) {
        let first = self
            .buffers
            .partition_point(|(start, buffer)| start + buffer.len() as u64 <= range.start);
        let end = self
            .buffers
            .partition_point(|(start, _)| *start < range.end)
            .max(first);
        if let [only] = &self.buffers[first..end] {
            return only.clone();
        }
        let mut joined = Vec::with_capacity((range.end - range.start) as usize);
        for (start, buffer) in &self.buffers[first..end] {
            let from = range.start.saturating_sub(*start) as usize;
            let to = buffer.len().min((range.end - start) as usize);
            joined.extend_from_slice(&buffer[from..to]);
        }
        (range.start, joined.into())
    }

    pub(super) fn bytes(&self, range: Range<u64>) -> Bytes {
        let (start, bytes) = self.window(range.clone());
        bytes.slice((range.start - start) as usize..(range.end - start) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_range_has_its_bytes_and_one_within_a_buffer_is_not_copied() {
        let whole = Bytes::from_static(b"0123456789");
        let download = Download::of(
            [0..3, 3..3, 3..4, 4..10]
                .map(|range| whole.slice(range))
                .to_vec(),
        );
        for end in 0..=10 {
            for start in 0..=end {
                assert_eq!(download.bytes(start as u64..end as u64), whole[start..end]);
            }
        }
        assert_eq!(download.bytes(5..9).as_ptr(), whole[5..].as_ptr());
    }
}
