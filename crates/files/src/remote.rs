//! Reading a file whose every request is slow, in few and large requests.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

/// What one reader holds of a file, unless it has very many spans.
const HELD_BYTES: u64 = 64 << 20;
const SMALLEST_WINDOW: u64 = 64 << 10;
const LARGEST_WINDOW: u64 = 8 << 20;

/// A file in an object store.
pub trait RemoteFile: Send + Sync {
    /// The file's length in bytes.
    fn size(&self) -> u64;
    /// Reads each of the ranges whole, in one round trip.
    fn read_all(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>>;
}

/// A remote file, and a window onto each span of it that is being read from front to back, such as
/// the columns of a row group.
pub(crate) struct Windows {
    pub file: Arc<dyn RemoteFile>,
    /// Sorted by their starts.
    spans: Vec<Span>,
    window_bytes: u64,
}

struct Span {
    range: Range<u64>,
    /// The bytes that were fetched last, and where they start in the file.
    window: Mutex<(u64, Bytes)>,
}

impl Windows {
    /// The whole file as one span, of which nothing is fetched yet.
    pub fn whole(file: Arc<dyn RemoteFile>) -> Self {
        let span = Span {
            range: 0..file.size(),
            window: Mutex::default(),
        };
        Self {
            file,
            spans: vec![span],
            window_bytes: LARGEST_WINDOW,
        }
    }

    /// Fetches the first window of every span, all at once.
    pub fn onto(file: Arc<dyn RemoteFile>, mut ranges: Vec<Range<u64>>) -> io::Result<Self> {
        // The ranges may come from a damaged footer.
        ranges.retain(|range| !range.is_empty() && range.end <= file.size());
        ranges.sort_by_key(|range| range.start);
        let share = HELD_BYTES / ranges.len().max(1) as u64;
        let window_bytes = share.clamp(SMALLEST_WINDOW, LARGEST_WINDOW);
        let first_window =
            |range: &Range<u64>| range.start..range.end.min(range.start + window_bytes);
        let windows = file.read_all(&Vec::from_iter(ranges.iter().map(first_window)))?;
        let spans = ranges.into_iter().zip(windows).map(|(range, bytes)| Span {
            window: Mutex::new((range.start, bytes)),
            range,
        });
        Ok(Self {
            file,
            spans: spans.collect(),
            window_bytes,
        })
    }

    /// Reads some bytes, or none at the end of the file.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let end = offset.saturating_add(buffer.len() as u64);
        let wanted = offset..end.min(self.file.size());
        if wanted.is_empty() {
            return Ok(0);
        }
        let earlier = self
            .spans
            .partition_point(|span| span.range.start <= offset);
        let bytes = match self.spans[..earlier].last() {
            Some(span) if span.range.contains(&offset) => self.window_from(span, offset)?,
            _ => self.fetch(wanted)?,
        };
        let count = bytes.len().min(buffer.len());
        buffer[..count].copy_from_slice(&bytes[..count]);
        Ok(count)
    }

    /// The span's window from `offset` on. It is moved there if it lies elsewhere.
    fn window_from(&self, span: &Span, offset: u64) -> io::Result<Bytes> {
        let mut window = span.window.lock().unwrap_or_else(PoisonError::into_inner);
        let (start, bytes) = &mut *window;
        if !(*start..*start + bytes.len() as u64).contains(&offset) {
            *bytes = self.fetch(offset..span.range.end.min(offset + self.window_bytes))?;
            *start = offset;
        }
        Ok(bytes.slice((offset - *start) as usize..))
    }

    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        Ok(self.file.read_all(&[range])?.pop().unwrap_or_default())
    }
}
