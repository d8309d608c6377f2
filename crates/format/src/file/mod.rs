//! One Lance data file: its footer, its columns' pages, and Lance's own decoder for them.

pub(crate) mod blob;
mod footer;
mod reference;
mod stitch;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use lance_encoding::format::pb21::PageLayout;
use lance_file::format::pbfile;
use lance_file::version::ConcreteFileVersion;
use prost::Message;

pub(crate) use reference::{Reference, block_on, metadata};

use self::footer::Footer;
use crate::decode::{PageEncoding, PageIndex};
use crate::error::parse;
use crate::store::{Contents, Stamp};
use crate::{CacheKey, Error, Fetch, Leaf, Result, Store, unique_id};

/// Each open file is charged at least the cache's size divided by this, since a process may have
/// only so many memory mappings.
const MOST_OPEN_FILES: usize = 8192;

#[derive(Hash, PartialEq, Eq)]
struct FileKey {
    name: String,
    stamp: Stamp,
    /// A fingerprint of the store's options. A file holds its store, so only users of the same
    /// options may share it.
    options: usize,
}

impl CacheKey for FileKey {
    type Value = Arc<DataFile>;
}

#[derive(Hash, PartialEq, Eq)]
struct PageKey {
    column: u64,
    page: usize,
}

impl CacheKey for PageKey {
    /// `None` for a page that only the reference decoder reads.
    type Value = Option<Arc<PageIndex>>;
}

pub(crate) struct DataFile {
    pub(crate) id: u64,
    store: Store,
    /// The path relative to the store.
    path: String,
    /// The full path or URL, for messages.
    pub(crate) name: String,
    pub(crate) contents: Contents,
    footer: Footer,
    /// Each physical column's pages, parsed on first use.
    columns: Vec<OnceLock<Result<Arc<StoredColumn>>>>,
    /// The file's metadata as the reference decoder wants it, read on first use.
    reference: OnceLock<Result<Arc<lance_file::reader::CachedFileMetadata>>>,
}

/// The pages of one physical column.
pub(crate) struct StoredColumn {
    id: u64,
    pub(crate) pages: Vec<Page>,
    pub(crate) rows: usize,
    pub(crate) bytes: u64,
}

pub(crate) struct Page {
    pub(crate) rows: Range<usize>,
    buffers: Vec<Range<u64>>,
    /// `None` in file versions whose pages we don't decode.
    layout: Option<PageLayout>,
}

impl Page {
    /// The parts of ascending runs of rows that lie in the page, counted from its start.
    pub(crate) fn runs_within(&self, runs: &[Range<u32>]) -> Vec<Range<usize>> {
        let Range { start, end } = self.rows;
        let first = runs.partition_point(|run| run.end as usize <= start);
        runs[first..]
            .iter()
            .take_while(|run| (run.start as usize) < end)
            .map(|run| (run.start as usize).max(start) - start..(run.end as usize).min(end) - start)
            .collect()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.buffers
            .iter()
            .map(|buffer| buffer.end - buffer.start)
            .sum()
    }
}

impl DataFile {
    /// Opens a file through the cache. `size` is its size according to the manifest, if recorded.
    pub(crate) fn open(store: &Store, path: &str, size: Option<u64>) -> Result<Arc<Self>> {
        let name = store.locate(path);
        let stamp = store.stamp(path, size)?;
        if let Some(size) = size.filter(|&size| size != stamp.size) {
            return Err(Error::damaged(format!(
                "it has {} bytes, but was written with {size}",
                stamp.size
            ))
            .in_file(&name));
        }
        let key = FileKey {
            name: name.clone(),
            stamp,
            options: store.options().fingerprint(),
        };
        store.cache().get_or_load(key, || {
            let contents = store.contents(path, stamp.size)?;
            let footer = Footer::read(&contents).map_err(|error| error.in_file(&name))?;
            let weight = (store.resources().full_cache_bytes() / MOST_OPEN_FILES)
                .max(footer.heap_bytes() * 4);
            let columns = footer.columns.iter().map(|_| OnceLock::new()).collect();
            let store = store.clone();
            let path = path.to_owned();
            let name = name.clone();
            let file = Self {
                id: unique_id(),
                store,
                path,
                name,
                contents,
                footer,
                columns,
                reference: OnceLock::new(),
            };
            Ok((Arc::new(file), weight))
        })
    }

    /// Whether the file's version is one whose pages the fast decoders know.
    pub(crate) fn has_layouts(&self) -> bool {
        matches!(
            self.footer.version,
            ConcreteFileVersion::V2_1 | ConcreteFileVersion::V2_2
        )
    }

    pub(crate) fn rows(&self) -> u64 {
        self.footer.rows
    }

    pub(crate) fn column(&self, index: u32) -> Result<Arc<StoredColumn>> {
        let missing = || Error::damaged(format!("it has no column {index}")).in_file(&self.name);
        let slot = self.columns.get(index as usize).ok_or_else(missing)?;
        slot.get_or_init(|| {
            self.parse_column(&self.footer.columns[index as usize])
                .map_err(|error| error.in_file(&self.name))
        })
        .clone()
    }

    fn parse_column(&self, stored: &Bytes) -> Result<Arc<StoredColumn>> {
        let mut column = StoredColumn {
            id: unique_id(),
            pages: Vec::new(),
            rows: 0,
            bytes: 0,
        };
        for page in parse(|| pbfile::ColumnMetadata::decode(stored.clone()))?.pages {
            let places = page.buffer_offsets.iter().zip(&page.buffer_sizes);
            let buffers: Vec<_> = places
                .map(|(&start, &size)| start..start.saturating_add(size))
                .collect();
            let end = column.rows.checked_add(page.length as usize);
            let Some(end) = end.filter(|_| {
                buffers
                    .iter()
                    .all(|buffer| buffer.end <= self.contents.size())
            }) else {
                return Err(Error::damaged("a page lies outside the file"));
            };
            column.bytes += buffers
                .iter()
                .map(|buffer| buffer.end - buffer.start)
                .sum::<u64>();
            let layout = match page.encoding.and_then(|encoding| encoding.location) {
                Some(pbfile::encoding::Location::Direct(direct)) if self.has_layouts() => {
                    Some(parse(|| {
                        prost_types::Any::decode(&direct.encoding[..])?.to_msg()
                    })?)
                }
                _ => None,
            };
            if end > column.rows {
                column.pages.push(Page {
                    rows: column.rows..end,
                    buffers,
                    layout,
                });
            }
            column.rows = end;
        }
        Ok(Arc::new(column))
    }

    pub(crate) fn announce_whole_page(&self, page: &Page, fetch: &mut Fetch) {
        self.contents.announce(&page.buffers, fetch);
    }

    /// Announces what must be read before some runs of a page's rows can be located.
    pub(crate) fn announce_page_index(
        &self,
        (column, page): (&StoredColumn, usize),
        leaf: Leaf,
        runs: &[Range<usize>],
        fetch: &mut Fetch,
    ) {
        let Page {
            rows,
            buffers,
            layout: Some(layout),
        } = &column.pages[page]
        else {
            return;
        };
        let key = PageKey {
            column: column.id,
            page,
        };
        let ranges = match self.store.cache().get(key) {
            Some(index) => match index.as_deref() {
                Some(PageIndex::Zipped(page)) => page.offset_ranges(runs),
                _ => return,
            },
            None => match PageEncoding::of(layout, leaf, rows.len(), buffers) {
                Some(PageEncoding::Zipped(page)) => page.offset_ranges(runs),
                Some(layout) => PageIndex::ranges(&layout, buffers),
                None => return,
            },
        };
        self.contents.announce(&ranges, fetch);
    }

    /// Announces a whole page for the reference decoder, if the runs cover at least an eighth of
    /// its rows.
    pub(crate) fn prefetch_page(&self, page: &Page, runs: &[Range<u32>], fetch: &mut Fetch) {
        const LEAST_SHARE: usize = 8;
        let wanted: usize = page.runs_within(runs).iter().map(Range::len).sum();
        if wanted * LEAST_SHARE >= page.rows.len() {
            self.announce_whole_page(page, fetch);
        }
    }

    /// Loads a page's index through the cache, and adds any bytes read to `bytes_read`. `None` for
    /// a page that only the reference decoder reads.
    pub(crate) fn page_index(
        &self,
        column: &StoredColumn,
        page: usize,
        leaf: Leaf,
        bytes_read: &mut u64,
    ) -> Result<Option<Arc<PageIndex>>> {
        let Page {
            rows,
            buffers,
            layout: Some(layout),
        } = &column.pages[page]
        else {
            return Ok(None);
        };
        let loaded = self.store.cache().get_or_load(
            PageKey {
                column: column.id,
                page,
            },
            || {
                let Some(layout) = PageEncoding::of(layout, leaf, rows.len(), buffers) else {
                    return Ok((None, 0));
                };
                let index = PageIndex::load(layout, rows.len(), buffers, |ranges| {
                    *bytes_read += ranges
                        .iter()
                        .map(|range| range.end - range.start)
                        .sum::<u64>();
                    self.contents.read_all(ranges)
                })?;
                let weight = index.as_ref().map_or(0, PageIndex::heap_bytes);
                Ok((index.map(Arc::new), weight))
            },
        );
        loaded.map_err(|error| error.in_file(&self.name))
    }
}

impl StoredColumn {
    /// The pages that overlap any of the runs, which must be in ascending order.
    pub(crate) fn pages_of_runs(&self, runs: &[Range<u32>]) -> Vec<usize> {
        let mut pages: Vec<_> = runs
            .iter()
            .flat_map(|run| self.pages_holding(&(run.start as usize..run.end as usize)))
            .collect();
        pages.dedup();
        pages
    }

    /// The pages that overlap `rows`.
    pub(crate) fn pages_holding(&self, rows: &Range<usize>) -> Range<usize> {
        self.pages
            .partition_point(|page| page.rows.end <= rows.start)
            ..self
                .pages
                .partition_point(|page| page.rows.start < rows.end)
    }
}
