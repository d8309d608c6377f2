//! The unflushed end of a log, in memory. However many entries it has, they make only a few
//! sources.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use pennon_format::mem_wal::{Layout, Shard, ShardManifest, Watermark};
use pennon_format::{Result, Share, Stamp, split_by_dictionaries};

use super::layer::{Columns, Layer};

/// Runs are joined up to about this size.
const RUN: Share = Share {
    one_in: 32,
    most_bytes: 32 << 20,
};

pub(super) fn run_bytes(shard: &Shard) -> usize {
    shard.store.resources().share(RUN).max(1 << 20)
}

/// The rows of some consecutive entries.
///
/// The newest entry comes first, with its rows in their own order. So the order of a tail's rows
/// does not depend on how it is cut into runs, and pages that different processes read fit
/// together.
#[derive(Clone)]
pub(super) struct Run {
    pub(super) positions: RangeInclusive<u64>,
    pub(super) rows: RecordBatch,
    pub(super) bytes: usize,
    /// How many rows each entry has, newest entry first.
    lengths: Vec<u32>,
}

impl Run {
    /// Concatenates one or more runs, which are given oldest first.
    fn join(runs: &[Self]) -> Result<Self> {
        let rows = concat_batches(
            runs[0].rows.schema_ref(),
            runs.iter().rev().map(|run| &run.rows),
        )?;
        Ok(Self {
            positions: *runs[0].positions.start()..=*runs[runs.len() - 1].positions.end(),
            bytes: rows.get_array_memory_size(),
            lengths: runs
                .iter()
                .rev()
                .flat_map(|run| &run.lengths)
                .copied()
                .collect(),
            rows,
        })
    }

    /// Joins the runs into one, or into several if a column's text does not fit in one array.
    fn join_most(runs: &[Self]) -> Vec<Self> {
        if runs.len() < 2 {
            return runs.to_vec();
        }
        let (older, newer) = runs.split_at(runs.len() / 2);
        Self::join(runs).map_or_else(
            |_| [Self::join_most(older), Self::join_most(newer)].concat(),
            |run| vec![run],
        )
    }

    /// Splits the run, oldest first, so that one file can hold each piece's dictionaries. For a
    /// flush only: every piece keeps the `positions` of the whole run.
    pub(super) fn split_by_dictionaries(self, layout: &Layout) -> Result<Vec<Self>> {
        let declared = &layout.schema.declared;
        if *declared == layout.schema.arrow {
            return Ok(vec![self]);
        }
        let mut oldest_first: Vec<_> = self.newest_first().collect();
        oldest_first.reverse();
        let rows = take_record_batch(&self.rows, &UInt32Array::from(oldest_first))?;
        let run = |rows: RecordBatch| Self {
            positions: self.positions.clone(),
            bytes: rows.get_array_memory_size(),
            lengths: vec![rows.num_rows() as u32],
            rows,
        };
        Ok(split_by_dictionaries(declared, &rows)?
            .into_iter()
            .map(run)
            .collect())
    }

    /// The indices of the run's rows, from the last written to the first.
    pub(super) fn newest_first(&self) -> impl Iterator<Item = u32> {
        let entries = self.lengths.iter().scan(0, |end, length| {
            Some(std::mem::replace(end, *end + length)..*end)
        });
        entries.flat_map(Iterator::rev)
    }
}

/// Where a log's tail starts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Start {
    /// Only the entries after this position are read.
    pub(super) after: u64,
    /// Entries that name an earlier generation than this are already flushed, and are skipped.
    pub(super) next_generation: u64,
}

impl Start {
    pub(super) fn of(manifest: &ShardManifest, folded: Watermark) -> Self {
        Self {
            after: manifest.tail_start(folded),
            next_generation: manifest.next_generation(),
        }
    }

    /// Calls `visit` with runs of about `run_bytes`, oldest first, up to position `last` or the end
    /// of the log. Returns the last position read.
    pub(super) fn read(
        self,
        shard: &Shard,
        layout: &Layout,
        last: u64,
        run_bytes: usize,
        mut visit: impl FnMut(Run) -> Result<()>,
    ) -> Result<u64> {
        let mut waiting = Vec::new();
        let mut bytes = 0;
        let end = shard.replay(self.after, last, |position, entry| {
            if entry.is_unflushed(self.next_generation) {
                let rows = concat_batches(&layout.schema.arrow, &layout.rows_of(&entry)?)?;
                waiting.push(Run {
                    positions: position..=position,
                    lengths: vec![rows.num_rows() as u32],
                    bytes: entry.bytes,
                    rows,
                });
                bytes += entry.bytes;
            }
            if bytes >= run_bytes {
                bytes = 0;
                Run::join_most(&std::mem::take(&mut waiting))
                    .into_iter()
                    .try_for_each(&mut visit)?;
            }
            Ok(())
        })?;
        Run::join_most(&waiting).into_iter().try_for_each(visit)?;
        Ok(end)
    }
}

/// A log's unflushed entries up to position `end`, as layers.
#[derive(Clone, Default)]
pub(super) struct Tail {
    pub(super) start: Start,
    pub(super) end: u64,
    /// The stamp of the last entry's file, which changes if the dataset is replaced by a copy.
    stamp: Option<Stamp>,
    /// The [`Shard::log_stamp`] from before the last search for a gap.
    searched: Arc<Mutex<Option<Stamp>>>,
    /// Oldest first.
    pub(super) layers: Vec<Arc<Layer>>,
}

impl Tail {
    pub(super) fn of(
        shard: &Shard,
        start: Start,
        end: u64,
        layers: Vec<Arc<Layer>>,
    ) -> Result<Self> {
        let stamp = if end > start.after {
            shard.entry_stamp(end)?
        } else {
            None
        };
        Ok(Self {
            start,
            end,
            stamp,
            searched: Arc::default(),
            layers,
        })
    }

    /// Whether the last entry's file is still the one that was read.
    pub(super) fn still_stands(&self, shard: &Shard) -> Result<bool> {
        Ok(self.end == self.start.after || shard.entry_stamp(self.end)? == self.stamp)
    }

    /// Reads the log's tail. Reuses `known` if it is still valid, and then reads only newer
    /// entries.
    pub(super) fn read(
        shard: &Shard,
        manifest: &ShardManifest,
        start: Start,
        columns: &Arc<Columns>,
        known: Option<&Self>,
    ) -> Result<Self> {
        let known = match known {
            Some(known) if known.start == start && known.still_stands(shard)? => Some(known),
            _ => None,
        };
        let log_stamp = shard.log_stamp()?;
        let after = known.map_or(start.after, |known| known.end);
        let mut added = Vec::new();
        let end = Start { after, ..start }.read(
            shard,
            &columns.layout,
            u64::MAX,
            run_bytes(shard),
            |run| {
                added.push(Layer::of_run(columns, run)?);
                Ok(())
            },
        )?;
        let tail = match known {
            Some(known) if end == after => known.clone(),
            Some(known) => Self::of(
                shard,
                start,
                end,
                [consolidate(known.layers.clone(), run_bytes(shard)), added].concat(),
            )?,
            None => Self::of(shard, start, end, added)?,
        };
        // A full search for gaps costs many requests on an object store, and a listing of the whole
        // log if another tool writes it.
        let is_cheap = log_stamp.is_some() && (manifest.log_limit().is_some() || end == after);
        let searched = || tail.searched.lock().unwrap_or_else(PoisonError::into_inner);
        if known.is_some() && !is_cheap {
            shard.check_up_to(manifest, end, end + 2)?;
        } else if known.is_none() || *searched() != log_stamp {
            shard.check_end(manifest, end)?;
            *searched() = log_stamp;
        }
        Ok(tail)
    }
}

/// Joins the newest layers until each is much smaller than the one before, so that a row is copied
/// only a few times.
fn consolidate(mut layers: Vec<Arc<Layer>>, most_bytes: usize) -> Vec<Arc<Layer>> {
    while let [.., older, newer] = &layers[..]
        && let (Some(first), Some(second)) = (older.run(), newer.run())
        && first.rows.num_rows() <= 2 * second.rows.num_rows()
        && first.bytes + second.bytes <= most_bytes
        && let Ok(run) = Run::join(&[first.clone(), second.clone()])
        && let Ok(joined) = Layer::of_run(&older.columns, run)
    {
        let newer_masks = newer.masks().clone();
        let unite = |(name, mask): (String, Arc<_>)| {
            Some((
                name.clone(),
                Arc::new(&*mask | &**older.masks().get(&name)?),
            ))
        };
        joined
            .masks()
            .extend(newer_masks.into_iter().filter_map(unite));
        layers.splice(layers.len() - 2.., [joined]);
    }
    layers
}
