//! Fetches a remote scan's bytes before its workers need them, within a budget.
//!
//! A worker asks for its own morsel a stretch of zones at a time, one stretch ahead. Meanwhile the I/O threads open the
//! sources of the morsels that come next, and ask for the first stretch of each. Nothing here changes an answer: a
//! worker fetches for itself whatever it finds missing, and so meets any error itself.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pennon_format::{Result, ZONE_ROWS, in_background};

use crate::filter::Filter;
use crate::plan::Morsel;
use crate::preference::LEADING_ZONES;
use crate::reader::{Fetched, Reader, Sweep, Wanted};
use crate::{Plan, Queue};

/// For the morsels that nobody has claimed yet.
const AHEAD_MORSELS: usize = 32;
const AHEAD_BYTES: usize = 128 << 20;
/// For one stretch of all the workers together, and for that of each.
const ALL_STRETCHES_BYTES: usize = 64 << 20;
const STRETCH_BYTES: [usize; 2] = [2 << 20, 16 << 20];
/// A scan that may end early starts this small, and grows by this factor.
const GROWTH: usize = 4;
/// Output this narrow is fetched with the filter's columns, since waiting to see which rows pass would cost more.
const NARROW_ROW_BYTES: usize = 32;
const SMALL_BYTES: usize = 1 << 20;
/// So is any output, once rows have passed in one zone of this many.
const COMMON_ZONES: usize = 8;

pub(crate) struct Ahead {
    /// Whether a limit or a top-k threshold is likely to make most of the plan needless.
    may_end_early: bool,
    /// For each source, whether the plan has all its zones.
    is_swept: Vec<bool>,
    stretch_bytes: usize,
    zones_tested: AtomicUsize,
    zones_with_rows: AtomicUsize,
    slots: Mutex<Slots>,
}

#[derive(Default)]
struct Slots {
    first_unclaimed: usize,
    by_morsel: BTreeMap<usize, Slot>,
}

#[derive(Default)]
struct Slot {
    /// Those of its first stretch, once its source is open.
    bytes: usize,
    /// Whether they did not fit in the budget.
    is_waiting: bool,
    fetched: Option<Fetched>,
}

impl Slots {
    /// Takes the bytes from the budget if they fit, and if nearer morsels of that size would too.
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
        (slot.bytes, slot.is_waiting) = (bytes, held.max(nearer) + bytes > AHEAD_BYTES);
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
    lacks_output: bool,
}

/// How far a worker has asked for its morsel, by positions in the morsel's zones.
#[derive(Default)]
pub(crate) struct Requested {
    end: usize,
    /// Where to ask for more.
    due: usize,
    lacks_output: bool,
}

impl Ahead {
    /// `None` if the plan reads nothing remote.
    pub(crate) fn of(plan: &Plan) -> Option<Self> {
        let scan = &plan.scan;
        plan.morsels
            .iter()
            .find_map(|morsel| scan.sources[morsel.source].remote_store())?;
        let is_ranked = scan
            .preference
            .filter(|_| scan.options.pruning)
            .is_some_and(|preference| {
                let (best, column) = (&plan.morsels[0], &scan.schema.columns[preference.column]);
                scan.sources[best.source]
                    .zone_map(column)
                    .get(best.zones[0])
                    .is_some()
            });
        let (zones_tested, zones_with_rows, slots) = Default::default();
        let stretch_bytes =
            (ALL_STRETCHES_BYTES / plan.workers()).clamp(STRETCH_BYTES[0], STRETCH_BYTES[1]);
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
            zones_tested,
            zones_with_rows,
            slots,
        })
    }

    fn slots(&self) -> MutexGuard<'_, Slots> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn note_zone(&self, has_rows: bool) {
        self.zones_tested.fetch_add(1, Ordering::Relaxed);
        self.zones_with_rows
            .fetch_add(has_rows.into(), Ordering::Relaxed);
    }

    fn rows_are_common(&self) -> bool {
        let with_rows = self.zones_with_rows.load(Ordering::Relaxed);
        with_rows > 1 && with_rows * COMMON_ZONES >= self.zones_tested.load(Ordering::Relaxed)
    }

    /// Starts on the morsels after one that has just been claimed.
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
        (slots.first_unclaimed, slots.by_morsel) = (first, slots.by_morsel.split_off(&first));
        for morsel in first..queue.plan.morsels().min(first + depth) {
            let starts = match slots.by_morsel.get(&morsel) {
                Some(&Slot {
                    bytes, is_waiting, ..
                }) => is_waiting && slots.reserve(morsel, bytes),
                None => slots.by_morsel.insert(morsel, Slot::default()).is_none(),
            };
            if starts {
                let queue = Arc::downgrade(queue);
                in_background(move || drop(queue.upgrade().map(|queue| prepare(&queue, morsel))));
            }
        }
    }

    /// Asks for what a worker needs at a position in its morsel, unless that is done.
    pub(crate) fn request(
        &self,
        (plan, morsel, at): (&Plan, &Morsel, usize),
        requested: &mut Requested,
        filter: &Filter,
        reader: &mut Reader,
    ) -> Result<()> {
        if requested.lacks_output && self.rows_are_common() && !wants_few_rows(morsel) {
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
        let output_bytes = reader.row_bytes(output)?;
        let is_cheap = output_bytes <= NARROW_ROW_BYTES
            || output_bytes * ZONE_ROWS * live.len() <= SMALL_BYTES;
        for (position, zone) in live {
            let mut columns = filter.undecided_columns(reader, zone);
            match (columns.is_empty() || is_cheap || self.rows_are_common())
                && !wants_few_rows(morsel)
            {
                true => columns.extend(output),
                false => stretch.lacks_output = true,
            }
            columns.sort_unstable();
            columns.dedup();
            stretch.bytes += reader.row_bytes(&columns)? * reader.source.zone_rows(zone);
            columns
                .into_iter()
                .for_each(|column| stretch.wanted.entry(column).or_default().push(zone));
            if stretch.bytes >= self.stretch_bytes {
                stretch.zones = position + 1;
                break;
            }
        }
        // The morsels on either side share the pages at its ends.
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

/// Then only those rows are fetched, once they are known.
fn wants_few_rows(morsel: &Morsel) -> bool {
    morsel.window.fetch.is_some_and(|rows| rows < ZONE_ROWS)
}

/// Runs on an I/O thread.
fn prepare(queue: &Queue, index: usize) -> Result<()> {
    let (plan, morsel) = (&*queue.plan, &queue.plan.morsels[index]);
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
