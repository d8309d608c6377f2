//! The unflushed end of a log, in memory. However many entries it has, they make only a few sources.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use pennon_format::mem_wal::{Layout, Shard, ShardManifest, Tier};
use pennon_format::{Result, Stamp};

use super::layer::{Body, Columns, Layer};

/// Runs are joined up to about this size.
pub(super) const RUN_BYTES: usize = 32 << 20;

/// The rows of some consecutive entries.
///
/// The newest entry comes first, with its rows in their own order. So the order of a tail's rows does not depend on
/// how it is cut into runs, and pages that different processes read fit together.
#[derive(Clone)]
pub(super) struct Run {
    pub(super) positions: RangeInclusive<u64>,
    pub(super) rows: RecordBatch,
    pub(super) bytes: usize,
    /// How many rows each entry has, in that order.
    lengths: Vec<u32>,
}

impl Run {
    /// The runs come oldest first, and are at least one.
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

    /// One run if possible. The dictionaries of a column may not fit in one.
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

    /// The positions of its rows, from the last that was written to the first.
    pub(super) fn newest_first(&self) -> impl Iterator<Item = u32> {
        let entries = self.lengths.iter().scan(0, |end, length| {
            Some(std::mem::replace(end, *end + length)..*end)
        });
        entries.flat_map(Iterator::rev)
    }
}

/// Which entries of a log count.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Start {
    pub(super) after: u64,
    pub(super) next_generation: u64,
}

impl Start {
    pub(super) fn of(shard: &Shard, manifest: &ShardManifest, tier: &Tier) -> Self {
        // A generation that was flushed after such a fold hides the base, so the entries after it must count again.
        let is_all_folded = manifest
            .generations_after(tier.folded_generation(shard.id))
            .is_empty();
        let after = manifest.flushed_through().max(if is_all_folded {
            tier.folded_log(shard.id)
        } else {
            0
        });
        Self {
            after,
            next_generation: manifest.next_generation(),
        }
    }

    /// Shows `visit` runs of about `run_bytes`, oldest first, up to `last` or the end. Gives the last position.
    pub(super) fn read(
        self,
        shard: &Shard,
        layout: &Layout,
        last: u64,
        run_bytes: usize,
        mut visit: impl FnMut(Run) -> Result<()>,
    ) -> Result<u64> {
        let (mut waiting, mut bytes) = (Vec::new(), 0);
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

#[derive(Clone, Default)]
pub(super) struct Tail {
    pub(super) start: Start,
    pub(super) end: u64,
    /// That of the last entry, which shows if the dataset was put back from a copy.
    stamp: Option<Stamp>,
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
        Ok(Self {
            start,
            end,
            stamp: if end > start.after {
                shard.entry_stamp(end)?
            } else {
                None
            },
            layers,
        })
    }

    pub(super) fn still_stands(&self, shard: &Shard) -> Result<bool> {
        Ok(self.end == self.start.after || shard.entry_stamp(self.end)? == self.stamp)
    }

    /// Reads only the entries that `known` lacks.
    pub(super) fn read(
        shard: &Shard,
        start: Start,
        columns: &Arc<Columns>,
        known: Option<&Self>,
    ) -> Result<Self> {
        let known = match known {
            Some(known) if known.start == start && known.still_stands(shard)? => Some(known),
            _ => None,
        };
        let (after, mut added) = (known.map_or(start.after, |known| known.end), Vec::new());
        let end =
            Start { after, ..start }.read(shard, &columns.layout, u64::MAX, RUN_BYTES, |run| {
                added.push(Layer::new(columns, Body::Log(run)));
                Ok(())
            })?;
        shard.check_end(end, known.is_none())?;
        match known {
            Some(known) if end == after => Ok(known.clone()),
            Some(known) => Self::of(
                shard,
                start,
                end,
                [consolidate(known.layers.clone()), added].concat(),
            ),
            None => Self::of(shard, start, end, added),
        }
    }
}

/// Joins the newest layers until each is much smaller than the one before, so that a row is copied only a few times.
fn consolidate(mut layers: Vec<Arc<Layer>>) -> Vec<Arc<Layer>> {
    while let [.., older, newer] = &layers[..]
        && let (Some(first), Some(second)) = (older.run(), newer.run())
        && first.rows.num_rows() <= 2 * second.rows.num_rows()
        && first.bytes + second.bytes <= RUN_BYTES
        && let Ok(run) = Run::join(&[first.clone(), second.clone()])
    {
        let joined = Layer::new(&older.columns, Body::Log(run));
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
