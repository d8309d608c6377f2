//! What a scan reads, and how that is cut into morsels.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use pennon_format::{Column, Error, Fragment, Result, Store, TableSchema, ZONE_ROWS};

use crate::index::{Candidates, Search};
use crate::predicate::Verdict;
use crate::reader::Reader;
use crate::{Addresses, Dynamic, Meter, Nearest, Predicate, Preference, Source, Sources, address};

/// Enough morsels for a slow one not to leave the other workers idle.
const MORSELS_PER_THREAD: usize = 4;
const MORSEL_ZONES: usize = 32;
/// A request to an object store costs about as much as reading this many zones of a column.
const REMOTE_MORSEL_ZONES: usize = 128;
/// With at most `EARLY_FILES` remote sources, the footers of files of at least `EARLY_FILE_BYTES`
/// are fetched along with the zone maps. That spares a round trip and wastes little.
const EARLY_FILES: usize = 16;
const EARLY_FILE_BYTES: u64 = 16 << 20;
/// Reading this many single rows takes less time than sharing them among threads.
const FEW_CANDIDATES: u64 = 32;

/// Switches for optimizations. None changes an answer.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub fast_decode: bool,
    pub pruning: bool,
    pub indices: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            fast_decode: true,
            pruning: true,
            indices: true,
        }
    }
}

/// OFFSET and LIMIT, in stored order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd)]
pub struct Window {
    pub skip: usize,
    pub fetch: Option<usize>,
}

/// What to read: the sources, the columns and the conditions on rows.
#[derive(Clone)]
pub struct Scan {
    pub schema: Arc<TableSchema>,
    pub sources: Sources,
    /// Positions in the schema. The position just past the top-level columns stands for each row's
    /// [`address`](crate::address).
    pub columns: Vec<usize>,
    pub filter: Predicate,
    /// If given, no other rows are tested. A scan with these must have no window.
    pub within: Option<Arc<Addresses>>,
    pub dynamic: Vec<Arc<dyn Dynamic>>,
    /// With a preference, rows don't come in stored order.
    pub preference: Option<Preference>,
    pub nearest: Option<Arc<Nearest>>,
    /// The host must still apply whatever [`Plan::window_left`] leaves of this window.
    pub window: Window,
    pub options: Options,
    /// Only the zones whose first row's [`address`] is in this range are read. A scan with a window
    /// must have [`Self::WHOLE`].
    pub share: Range<u64>,
}

impl Scan {
    /// The name of the output column that holds the rows' addresses.
    pub const ADDRESS: &str = "__pennon_row";
    pub const WHOLE: Range<u64> = 0..u64::MAX;

    /// Every live row of some columns.
    pub fn new(schema: &Arc<TableSchema>, sources: &Sources, columns: Vec<usize>) -> Self {
        let schema = schema.clone();
        let sources = sources.clone();
        Self {
            schema,
            sources,
            columns,
            filter: Predicate::default(),
            within: None,
            dynamic: Vec::new(),
            preference: None,
            nearest: None,
            window: Window::default(),
            options: Options::default(),
            share: Self::WHOLE,
        }
    }

    /// The live rows of one column of some fragments, each with its address among them.
    pub fn of_column(
        schema: &Arc<TableSchema>,
        column: &Column,
        fragments: &[Arc<Fragment>],
    ) -> Result<Self> {
        let position = schema.position_of_id(column.id());
        let position = position.ok_or_else(|| Error::internal("an indexed column is gone"))?;
        let source = |fragment: &Arc<Fragment>| Source::stored(fragment.clone(), None);
        let sources = fragments.iter().map(source).collect();
        Ok(Self::new(
            schema,
            &sources,
            vec![position, schema.columns.len()],
        ))
    }

    /// The store that holds the rows, if reading any of them takes requests.
    pub(crate) fn remote_store(&self) -> Option<&Store> {
        self.sources.iter().find_map(|source| source.remote_store())
    }

    /// The zones of a source that lie in the scan's `share`.
    fn shared_zones(&self, source: usize) -> Range<u32> {
        let zones = u64::from(self.sources[source].zones());
        let zone = |at: u64| {
            at.saturating_sub(address(source, 0))
                .div_ceil(ZONE_ROWS as u64)
                .min(zones) as u32
        };
        zone(self.share.start)..zone(self.share.end)
    }

    pub fn output_schema(&self) -> SchemaRef {
        let address = || Arc::new(Field::new(Self::ADDRESS, DataType::UInt64, false));
        let fields = self.columns.iter().map(|&column| {
            self.schema
                .get(column)
                .map_or_else(address, |column| column.field.clone())
        });
        Arc::new(Schema::new_with_metadata(
            fields.collect::<Vec<_>>(),
            self.schema.arrow.metadata().clone(),
        ))
    }
}

/// Some zones of one source.
#[derive(Clone)]
pub(crate) struct Morsel {
    pub(crate) source: usize,
    pub(crate) zones: Vec<u32>,
    /// Which of the zones' passing rows are wanted.
    pub(crate) window: Window,
}

/// A scan's morsels, without the zones that statistics or indices rule out for its static filter.
#[derive(Clone)]
pub struct Plan {
    pub scan: Scan,
    pub(crate) morsels: Vec<Morsel>,
    /// How many of the first morsels hold a remote top-k's best zones.
    pub(crate) leaders: usize,
    /// What indices say of the static filter.
    pub(crate) candidates: Arc<Candidates>,
    pub(crate) zones_skipped: u64,
    threads: usize,
    /// The OFFSET and LIMIT that the host must still apply to the morsels' rows, taken in order.
    /// Without a filter the plan applies them itself, and leaves nothing.
    pub window_left: Window,
}

impl Plan {
    pub fn new(scan: Scan, threads: usize, meter: &Arc<Meter>) -> Result<Self> {
        let mut plan = Self {
            scan,
            morsels: Vec::new(),
            leaders: 0,
            candidates: Arc::default(),
            zones_skipped: 0,
            threads: threads.max(1),
            window_left: Window::default(),
        };
        if plan.scan.filter.is_true() && plan.scan.window != Window::default() {
            plan.cut_window(meter)?;
        } else {
            plan.cut_pruned(meter)?;
        }
        Ok(plan)
    }

    pub fn workers(&self) -> usize {
        self.threads.min(self.morsels.len()).max(1)
    }

    pub fn morsels(&self) -> usize {
        self.morsels.len()
    }

    /// The names of the indices that have narrowed the scan.
    pub fn indices(&self) -> impl Iterator<Item = &str> {
        self.candidates.names.iter().map(String::as_str)
    }

    /// Searches indices for a condition that was not known when the plan was made.
    pub(crate) fn search(&self, predicate: &Predicate, meter: &Meter) -> Candidates {
        let mut rows = vec![0; self.scan.sources.len()];
        for morsel in &self.morsels {
            rows[morsel.source] += self.morsel_rows(morsel);
        }
        Search::new(&self.scan, self.threads, meter).run(predicate, &rows)
    }

    /// An upper bound on the rows that the morsels hold.
    pub fn most_rows(&self) -> usize {
        self.morsels
            .iter()
            .map(|morsel| self.morsel_rows(morsel))
            .sum()
    }

    /// Splits the plan into `count` plans with about equal numbers of rows. Their address ranges
    /// cover the snapshot without gaps.
    pub fn shares(&self, count: usize) -> Vec<Self> {
        let start = |source, zone: u32| address(source, zone * ZONE_ROWS as u32);
        let mut zones = Vec::new();
        for Morsel {
            source, zones: own, ..
        } in &self.morsels
        {
            zones.extend(own.iter().map(|&zone| {
                (
                    start(*source, zone),
                    self.scan.sources[*source].zone_rows(zone),
                )
            }));
        }
        zones.sort_unstable();
        let total = self.most_rows();
        let mut before = 0;
        let mut cuts = vec![0];
        for (at, rows) in zones {
            if cuts.len() < count && before * count >= total * cuts.len() {
                cuts.push(at);
            }
            before += rows;
        }
        cuts.resize(count + 1, u64::MAX);
        let share = |share: Range<u64>| {
            let within = |morsel: &Morsel| {
                let zones = morsel
                    .zones
                    .iter()
                    .copied()
                    .filter(|&zone| share.contains(&start(morsel.source, zone)));
                Some(Morsel {
                    zones: zones.collect(),
                    ..*morsel
                })
                .filter(|morsel| !morsel.zones.is_empty())
            };
            let morsels = self.morsels.iter().filter_map(within).collect();
            Self {
                scan: Scan {
                    share,
                    ..self.scan.clone()
                },
                morsels,
                candidates: self.candidates.clone(),
                zones_skipped: 0,
                ..*self
            }
        };
        cuts.windows(2)
            .map(|ends| share(ends[0]..ends[1]))
            .collect()
    }

    fn morsel_rows(&self, morsel: &Morsel) -> usize {
        let stored: usize = morsel
            .zones
            .iter()
            .map(|&zone| self.scan.sources[morsel.source].zone_rows(zone))
            .sum();
        stored.min(morsel.window.fetch.unwrap_or(usize::MAX))
    }

    fn morsel_zones(&self, zones: usize) -> usize {
        if self.scan.remote_store().is_some() {
            REMOTE_MORSEL_ZONES
        } else {
            (zones / (self.threads * MORSELS_PER_THREAD)).clamp(1, MORSEL_ZONES)
        }
    }

    /// Makes morsels for an unfiltered scan with a window. Skips by counts of live rows, and reads
    /// the masks of no more sources than it takes to fill the window.
    fn cut_window(&mut self, meter: &Arc<Meter>) -> Result<()> {
        let Window { mut skip, fetch } = self.scan.window;
        let mut wanted = fetch.unwrap_or(usize::MAX);
        let size = self.morsel_zones(usize::MAX);
        for (index, source) in self.scan.sources.iter().enumerate() {
            if wanted == 0 {
                break;
            }
            if skip > 0
                && let Some(rest) = skip.checked_sub(source.live_rows(meter)? as usize)
            {
                skip = rest;
                continue;
            }
            let dead = source.dead(meter)?;
            for zone in 0..source.zones() {
                let live = dead.live(zone, source.rows()).count();
                let skipped = skip.min(live);
                let taken = live.saturating_sub(skip).min(wanted);
                skip -= skipped;
                wanted -= taken;
                match self.morsels.last_mut() {
                    _ if taken == 0 && wanted == 0 => break,
                    _ if taken == 0 => {}
                    Some(last) if last.source == index && last.zones.len() < size => {
                        last.zones.push(zone);
                        last.window.fetch = last.window.fetch.map(|rows| rows + taken);
                    }
                    _ => self.morsels.push(Morsel {
                        source: index,
                        zones: vec![zone],
                        window: Window {
                            skip: skipped,
                            fetch: Some(taken),
                        },
                    }),
                }
            }
        }
        Ok(())
    }

    /// Makes morsels of the zones that statistics don't rule out, best first if the scan has a
    /// preference.
    fn cut_pruned(&mut self, meter: &Arc<Meter>) -> Result<()> {
        let scan = &self.scan;
        self.request_zone_maps()?;
        let readers: Vec<_> = scan
            .sources
            .iter()
            .map(|source| Reader::new(&scan.schema, source, scan.options, meter))
            .collect();
        let shared: Vec<_> = (0..scan.sources.len())
            .map(|source| scan.shared_zones(source))
            .collect();
        let mut surviving: Vec<_> = shared
            .iter()
            .zip(&readers)
            .map(|(zones, reader)| surviving_zones(&scan.filter, reader, zones.clone()))
            .collect();
        self.candidates = Arc::new(self.narrow(&mut surviving, meter));
        if self.reads_few_rows(&surviving) {
            self.threads = 1;
        }
        let zones = surviving.iter().map(Vec::len).sum();
        self.zones_skipped = (shared.iter().map(Range::len).sum::<usize>() - zones) as u64;

        self.window_left = scan.window;
        let window = Window {
            skip: 0,
            fetch: scan
                .window
                .fetch
                .map(|fetch| fetch.saturating_add(scan.window.skip)),
        };
        let size = self.morsel_zones(zones);
        if let Some(preference) = scan.preference.filter(|_| scan.remote_store().is_some()) {
            let leading = preference
                .take_leaders(&mut surviving, &readers)
                .into_iter();
            self.morsels.extend(leading.map(|(source, zones)| Morsel {
                source,
                zones,
                window,
            }));
            self.leaders = self.morsels.len();
        }
        for (source, mut zones) in surviving
            .into_iter()
            .enumerate()
            .filter(|_| scan.window.fetch != Some(0))
        {
            if let Some(preference) = scan.preference {
                let of = |&zone: &u32| readers[source].zone(preference.column, zone);
                zones
                    .chunks_mut(size)
                    .for_each(|morsel| morsel.sort_by(|a, b| preference.compare(of(a), of(b))));
            }
            self.morsels.extend(zones.chunks(size).map(|zones| Morsel {
                source,
                zones: zones.to_vec(),
                window,
            }));
        }
        if let Some(preference) = scan.preference {
            let best =
                |morsel: &Morsel| readers[morsel.source].zone(preference.column, morsel.zones[0]);
            self.morsels[self.leaders..].sort_by(|a, b| preference.compare(best(a), best(b)));
        }
        Ok(())
    }

    /// Searches indices for the static filter, and drops each source's zones that have no
    /// candidate.
    fn narrow(&self, zones: &mut [Vec<u32>], meter: &Meter) -> Candidates {
        let sources = &self.scan.sources;
        let rows = zones.iter().zip(sources.iter());
        let rows =
            rows.map(|(zones, source)| (zones.len() * ZONE_ROWS).min(source.rows() as usize));
        let search = Search::new(&self.scan, self.threads, meter);
        let candidates = match &self.scan.within {
            Some(within) => Candidates::given(within, sources),
            None => search.run(&self.scan.filter, &rows.collect::<Vec<_>>()),
        };
        for (zones, source) in zones.iter_mut().zip(sources.iter()) {
            if let Some(rows) = candidates.of(source) {
                let mut holding: Vec<_> = rows.iter().map(|row| row / ZONE_ROWS as u32).collect();
                holding.dedup();
                holding.retain(|zone| zones.binary_search(zone).is_ok());
                *zones = holding;
            }
        }
        candidates
    }

    /// Whether indices leave only a few rows of each source's `zones`, and those are at hand.
    fn reads_few_rows(&self, zones: &[Vec<u32>]) -> bool {
        let sources = zones.iter().zip(self.scan.sources.iter());
        let read = sources.filter(|(zones, _)| !zones.is_empty());
        let counts = read.map(|(_, source)| Some(self.candidates.of(source)?.len()));
        let rows: Option<u64> = counts.sum();
        rows.is_some_and(|rows| rows <= FEW_CANDIDATES) && self.scan.remote_store().is_none()
    }

    /// Fetches the remote sources' zone maps concurrently, since pruning would fetch them one by
    /// one.
    fn request_zone_maps(&self) -> Result<()> {
        let scan = &self.scan;
        let mut columns: Vec<_> = scan
            .preference
            .iter()
            .map(|preference| preference.column)
            .collect();
        scan.filter.columns(true, &mut columns);
        match (scan.remote_store(), columns.first()) {
            (Some(store), Some(&column)) if scan.options.pruning => {
                let shared: Vec<_> = (0..scan.sources.len())
                    .filter(|&at| !scan.shared_zones(at).is_empty())
                    .collect();
                for fragment in shared
                    .iter()
                    .filter(|_| shared.len() <= EARLY_FILES)
                    .filter_map(|&at| scan.sources[at].fragment())
                {
                    let fragment = fragment.clone();
                    let column = scan.schema.column(column).clone();
                    if fragment.locate(&column).and_then(|(file, _)| file.size())
                        >= Some(EARLY_FILE_BYTES)
                    {
                        store
                            .resources()
                            .in_background(move || drop(fragment.reader(&column)));
                    }
                }
                store
                    .map_requests(&shared, |&at| {
                        Ok(scan.sources[at].zone_map(scan.schema.column(column)))
                    })
                    .map(drop)
            }
            _ => Ok(()),
        }
    }
}

/// The zones in `all` that statistics don't rule out.
pub(crate) fn surviving_zones(filter: &Predicate, reader: &Reader, all: Range<u32>) -> Vec<u32> {
    if all.is_empty() {
        return Vec::new();
    }
    match filter.verdict(&|column| reader.zone_map(column)?.whole()) {
        Verdict::None => Vec::new(),
        Verdict::All => all.collect(),
        Verdict::Unknown => all
            .filter(|&zone| !reader.rules_out(filter, zone))
            .collect(),
    }
}
