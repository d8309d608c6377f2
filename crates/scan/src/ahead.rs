//! Read-ahead: fetches a remote scan's bytes before its workers need them, within a budget.
//!
//! A stretch is a run of a morsel's zones that is fetched together. Each worker prefetches its own
//! morsel one stretch ahead. Meanwhile the I/O threads open the sources of the next unclaimed
//! morsels, and fetch the first stretch of each. Nothing here changes an answer: a worker fetches
//! whatever it finds missing, so an error in the background can be ignored.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pennon_format::{Resources, Result, Share, ZONE_ROWS};

use crate::filter::Filter;
use crate::plan::Morsel;
use crate::preference::LEADING_ZONES;
use crate::reader::{Fetched, Reader, Sweep, Wanted};
use crate::{Plan, Queue};

/// The most unclaimed morsels to read ahead.
const AHEAD_MORSELS: usize = 32;
/// The memory budget for the first stretches of unclaimed morsels.
const AHEAD: Share = Share {
    one_in: 4,
    most_bytes: 128 << 20,
};
/// The memory budget for one stretch of every worker, which the workers split evenly.
const ALL_STRETCHES: Share = Share {
    one_in: 8,
    most_bytes: 64 << 20,
};
/// The lower and upper limits on one worker's part of `ALL_STRETCHES`.
const STRETCH_BYTES: [usize; 2] = [2 << 20, 16 << 20];
/// A scan that may end early reads little ahead at first: this many times the zones or morsels that
/// it has finished.
const GROWTH: usize = 4;
/// Output columns of at most this many bytes a row are fetched with the filter's columns, since
/// waiting to see which rows pass would cost more.
const NARROW_ROW_BYTES: usize = 32;
/// Output columns are also fetched with the filter's if they total at most this many bytes.
const SMALL_BYTES: usize = 1 << 20;
/// Output of any size is fetched with the filter's columns once at least one tested zone in this
/// many has passing rows.
const COMMON_ZONES: usize = 8;

/// The read-ahead state that all the workers of a queue share.
pub(crate) struct Ahead {
    resources: Arc<Resources>,
    /// Whether a limit or a top-k threshold is likely to make most of the plan needless.
    may_end_early: bool,
    /// For each source, whether the scan expects to read every one of its zones.
    is_swept: Vec<bool>,
    /// A stretch ends with the zone that brings it to this many stored bytes.
    stretch_bytes: usize,
    zones_tested: AtomicUsize,
    zones_with_rows: AtomicUsize,
    slots: Mutex<Slots>,
}

/// The unclaimed morsels that are being read ahead, by their index in the plan.
#[derive(Default)]
struct Slots {
    budget: usize,
    first_unclaimed: usize,
    by_morsel: BTreeMap<usize, Slot>,
}

#[derive(Default)]
struct Slot {
    /// The size of the morsel's first stretch, or 0 until its source is open.
    bytes: usize,
    /// Whether the stretch did not fit in the budget, and waits for a later claim to make room.
    is_waiting: bool,
    /// Keeps the fetched bytes in memory until the morsel is claimed.
    fetched: Option<Fetched>,
}

impl Slots {
    /// Reserves `bytes` of the budget for a morsel, or marks it as waiting. Room must remain for
    /// each earlier unclaimed morsel at the same size, so that later ones can't crowd it out.
    fn reserve(&mut self, morsel: usize, bytes: usize) -> bool {
        let others = self
            .by_morsel
            .iter()
            .filter(|(other, slot)| **other != morsel && !slot.is_waiting);
        let held = others.map(|(_, slot)| slot.bytes).sum::<usize>();
        let nearer = morsel.saturating_sub(self.first_unclaimed) * bytes;
        let Some(slot) = self.by_morsel.get_mut(&morsel) else {
            return false;
        };
        slot.bytes = bytes;
        slot.is_waiting = held.max(nearer) + bytes > self.budget;
        !slot.is_waiting
    }
}

/// Some of a morsel's next zones, and what to fetch of them.
#[derive(Default)]
struct Stretch {
    zones: usize,
    bytes: usize,
    wanted: Wanted,
    sweep: Option<Sweep>,
    /// Whether some zone's output columns were left out, to be fetched once its rows are known.
    lacks_output: bool,
}

/// How far a worker has prefetched its morsel, as positions in the morsel's list of zones.
#[derive(Default)]
pub(crate) struct Requested {
    /// The zones before this position have been requested.
    end: usize,
    /// When the worker reaches this position, it requests the next stretch.
    due: usize,
    lacks_output: bool,
}

impl Ahead {
    /// `None` if the plan reads nothing remote.
    pub(crate) fn of(plan: &Plan) -> Option<Self> {
        let scan = &plan.scan;
        let store = plan
            .morsels
            .iter()
            .find_map(|morsel| scan.sources[morsel.source].remote_store())?;
        let resources = store.resources().clone();
        let is_ranked = scan
            .preference
            .filter(|_| scan.options.pruning)
            .is_some_and(|preference| {
                let best = &plan.morsels[0];
                let column = scan.schema.column(preference.column);
                scan.sources[best.source]
                    .zone_map(column)
                    .get(best.zones[0])
                    .is_some()
            });
        let stretch_bytes = (resources.share(ALL_STRETCHES) / plan.workers())
            .clamp(STRETCH_BYTES[0], STRETCH_BYTES[1]);
        let may_end_early = is_ranked || plan.window_left.fetch.is_some();
        let mut zones = vec![0; scan.sources.len()];
        for morsel in plan
            .morsels
            .iter()
            .filter(|morsel| !may_end_early && !wants_few_rows(morsel))
        {
            zones[morsel.source] += morsel.zones.len();
        }
        let is_swept = scan
            .sources
            .iter()
            .zip(zones)
            .map(|(source, zones)| source.zones() as usize == zones)
            .collect();
        Some(Self {
            may_end_early,
            is_swept,
            stretch_bytes,
            zones_tested: AtomicUsize::new(0),
            zones_with_rows: AtomicUsize::new(0),
            slots: Mutex::new(Slots {
                budget: resources.share(AHEAD),
                ..Slots::default()
            }),
            resources,
        })
    }

    fn slots(&self) -> MutexGuard<'_, Slots> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records whether any row of a tested zone passed the filter.
    pub(crate) fn note_zone(&self, has_rows: bool) {
        self.zones_tested.fetch_add(1, Ordering::Relaxed);
        self.zones_with_rows
            .fetch_add(has_rows.into(), Ordering::Relaxed);
    }

    fn rows_are_common(&self) -> bool {
        let with_rows = self.zones_with_rows.load(Ordering::Relaxed);
        with_rows > 1 && with_rows * COMMON_ZONES >= self.zones_tested.load(Ordering::Relaxed)
    }

    /// Moves the read-ahead past a morsel that has just been claimed, and starts on the next ones.
    pub(crate) fn pass(&self, queue: &Arc<Queue>, claimed: usize) {
        let finished = (claimed + 1).saturating_sub(queue.plan.workers());
        let depth = if self.may_end_early {
            AHEAD_MORSELS.min(finished * GROWTH)
        } else {
            AHEAD_MORSELS
        };
        let depth = if claimed < queue.plan.leaders {
            queue.plan.leaders - claimed - 1
        } else {
            depth
        };
        let mut slots = self.slots();
        let first = slots.first_unclaimed.max(claimed + 1);
        slots.first_unclaimed = first;
        slots.by_morsel = slots.by_morsel.split_off(&first);
        for morsel in first..queue.plan.morsels().min(first + depth) {
            let starts = match slots.by_morsel.get(&morsel) {
                Some(&Slot {
                    bytes, is_waiting, ..
                }) => is_waiting && slots.reserve(morsel, bytes),
                None => slots.by_morsel.insert(morsel, Slot::default()).is_none(),
            };
            if starts {
                let queue = Arc::downgrade(queue);
                self.resources.in_background(move || {
                    drop(queue.upgrade().map(|queue| prepare(&queue, morsel)))
                });
            }
        }
    }

    /// Prefetches the stretches that are due when a worker is at position `at` of its morsel.
    pub(crate) fn request(
        &self,
        (plan, morsel, at): (&Plan, &Morsel, usize),
        requested: &mut Requested,
        filter: &Filter,
        reader: &mut Reader,
    ) -> Result<()> {
        // Passing rows have proved common, so request the rest again with its output columns.
        let is_narrowed = filter.candidates_in(reader, morsel.zones[at]).is_some();
        if requested.lacks_output
            && self.rows_are_common()
            && !wants_few_rows(morsel)
            && !is_narrowed
        {
            *requested = Requested {
                end: at,
                due: at,
                lacks_output: false,
            };
        }
        while at >= requested.due && requested.end < morsel.zones.len() {
            let stretch = self.stretch((plan, morsel, requested.end), filter, reader)?;
            reader.prefetch(stretch.wanted, stretch.sweep)?;
            let end = requested.end + stretch.zones;
            let due = if self.may_end_early {
                end
            } else {
                requested.end
            };
            *requested = Requested {
                end,
                due,
                lacks_output: requested.lacks_output || stretch.lacks_output,
            };
        }
        Ok(())
    }

    /// Plans the stretch that begins at position `start` of the morsel.
    fn stretch(
        &self,
        (plan, morsel, start): (&Plan, &Morsel, usize),
        filter: &Filter,
        reader: &mut Reader,
    ) -> Result<Stretch> {
        let most_zones = if self.may_end_early && morsel.zones.len() > LEADING_ZONES {
            GROWTH * start.max(1)
        } else {
            usize::MAX
        };
        let zones = morsel.zones[start..]
            .iter()
            .copied()
            .enumerate()
            .take(most_zones);
        let mut stretch = Stretch {
            zones: zones.len(),
            ..Stretch::default()
        };
        let live: Vec<_> = zones
            .filter(|&(_, zone)| !filter.rules_out(reader, zone))
            .collect();
        if live.is_empty() || reader.source.remote_store().is_none() {
            return Ok(stretch);
        }
        let output = &plan.scan.columns;
        let output_bytes = reader.stored_row_bytes(output)?;
        let is_cheap = output_bytes <= NARROW_ROW_BYTES
            || output_bytes * ZONE_ROWS * live.len() <= SMALL_BYTES;
        for (position, zone) in live {
            let mut columns = filter.undecided_columns(reader, zone);
            let wants_few = wants_few_rows(morsel) || filter.candidates_in(reader, zone).is_some();
            columns.extend(plan.scan.nearest.iter().map(|nearest| nearest.column));
            if (columns.is_empty() || is_cheap || self.rows_are_common()) && !wants_few {
                columns.extend(output)
            } else {
                stretch.lacks_output = true
            }
            columns.sort_unstable();
            columns.dedup();
            stretch.bytes += reader.stored_row_bytes(&columns)? * reader.source.zone_rows(zone);
            columns
                .into_iter()
                .for_each(|column| stretch.wanted.entry(column).or_default().push(zone));
            if stretch.bytes >= self.stretch_bytes {
                stretch.zones = position + 1;
                break;
            }
        }
        // Whole pages reach into the neighbouring morsels, so allow more than a stretch's bytes.
        let sweep = Sweep {
            zones: stretch.zones,
            most_bytes: 2 * self.stretch_bytes,
        };
        Ok(Stretch {
            sweep: self.is_swept[morsel.source].then_some(sweep),
            ..stretch
        })
    }
}

/// Whether a limit wants less than a zone's worth of rows from the morsel. If so, the output
/// columns are fetched only once those rows are known.
fn wants_few_rows(morsel: &Morsel) -> bool {
    morsel.window.fetch.is_some_and(|rows| rows < ZONE_ROWS)
}

/// Opens an unclaimed morsel's source, fetches its first stretch if the budget allows, and loads
/// its deletions. Runs on an I/O thread.
fn prepare(queue: &Queue, index: usize) -> Result<()> {
    let plan = &*queue.plan;
    let morsel = &queue.plan.morsels[index];
    let source = &plan.scan.sources[morsel.source];
    let Some(ahead) = queue
        .ahead
        .as_ref()
        .filter(|_| source.remote_store().is_some())
    else {
        return Ok(());
    };
    queue.meter.check()?;
    let mut reader = Reader::new(&plan.scan.schema, source, plan.scan.options, &queue.meter);
    let mut filter = Filter::new(&plan.scan);
    filter.refresh();
    filter.candidates = queue.known_candidates();
    if morsel
        .zones
        .iter()
        .all(|&zone| filter.rules_out(&reader, zone))
    {
        return Ok(());
    }
    let stretch = ahead.stretch((plan, morsel, 0), &filter, &mut reader)?;
    if ahead.slots().reserve(index, stretch.bytes) {
        let fetched = reader.fetch(stretch.wanted, stretch.sweep)?;
        if let Some(slot) = ahead.slots().by_morsel.get_mut(&index) {
            slot.fetched = Some(fetched);
        }
    }
    source
        .fragment()
        .map(|fragment| fragment.deleted())
        .transpose()
        .map(drop)
}
