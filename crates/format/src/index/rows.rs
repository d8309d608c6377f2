//! Finds the rows that an index's entries name, by their addresses or by their stable ids.

use std::collections::BTreeMap;
use std::sync::Arc;

use lance_table::format::RowIdMeta;
use lance_table::rowids::read_row_ids;
use lance_table::rowids::segment::U64Segment;
use roaring::RoaringBitmap;

use crate::error::parse;
use crate::{CacheKey, Error, Fragment, IndexLayout, Manifest, Result};

/// A set of 64-bit ids, as their low halves by their high halves. For addresses, that is each
/// fragment's rows by its id.
pub type RowSet = BTreeMap<u32, RoaringBitmap>;

/// A dataset, and the id and the first file of one of its fragments.
#[derive(Hash, PartialEq, Eq)]
struct RowIdsKey(String, u64, Option<String>);

impl CacheKey for RowIdsKey {
    type Value = Arc<RowIds>;
}

/// Consecutive rows that have consecutive ids.
#[derive(Clone, Copy)]
struct Run {
    id: u64,
    row: u32,
    len: u32,
}

/// The stable ids of a fragment's rows.
pub struct RowIds {
    by_row: Vec<Run>,
    /// The places of the runs, in the order of their ids.
    by_id: Vec<u32>,
}

impl RowIds {
    pub fn of(fragment: &Fragment) -> Result<Arc<Self>> {
        let store = fragment.store();
        let file = fragment.files().next().map(|file| file.name().to_owned());
        let key = RowIdsKey(store.root().to_owned(), fragment.id(), file);
        store.cache().get_or_load(key, || {
            let ids = Self::read(fragment)?;
            let bytes = size_of_val(&ids.by_row[..]) + size_of_val(&ids.by_id[..]);
            Ok((Arc::new(ids), bytes))
        })
    }

    fn read(fragment: &Fragment) -> Result<Self> {
        let root = fragment.store().root();
        let Some(RowIdMeta::Inline(stored)) = &fragment.lance.row_id_meta else {
            return Err(Error::unsupported(format!(
                "{root} keeps row ids outside its manifest, where Pennon does not read them"
            )));
        };
        let sequence = parse(|| read_row_ids(stored))?;
        if sequence.len() != u64::from(fragment.rows()) {
            let id = fragment.id();
            return Err(Error::damaged(format!(
                "{root} has lost the row ids of fragment {id}"
            )));
        }
        let mut by_row: Vec<Run> = Vec::new();
        let mut row = 0;
        let mut append = |id: u64, len: u32| {
            match by_row.last_mut() {
                Some(last) if last.id.checked_add(last.len.into()) == Some(id) => last.len += len,
                _ => by_row.extend((len > 0).then_some(Run { id, row, len })),
            }
            row += len;
        };
        for segment in sequence.segments() {
            match segment {
                U64Segment::Range(ids) => append(ids.start, segment.len() as u32),
                _ => segment.iter().for_each(|id| append(id, 1)),
            }
        }
        let mut by_id: Vec<_> = (0..by_row.len() as u32).collect();
        by_id.sort_by_key(|&place| by_row[place as usize].id);
        Ok(Self { by_row, by_id })
    }

    /// The id of a row, which must be one of the fragment's.
    pub fn id_of(&self, row: u32) -> u64 {
        let run = self.by_row[self.by_row.partition_point(|run| run.row <= row) - 1];
        run.id.wrapping_add((row - run.row).into())
    }

    /// The rows that have one of some ascending ids.
    fn rows_of(&self, ids: &[u64]) -> RoaringBitmap {
        let mut rows = Vec::new();
        self.for_each_row(ids, |_, row| rows.push(row));
        rows.sort_unstable();
        rows.into_iter().collect()
    }

    /// Calls `visit` with the place of each of some ascending ids that a row has, and with that row.
    fn for_each_row(&self, all: &[u64], mut visit: impl FnMut(usize, u32)) {
        let run_at = |place: &u32| self.by_row[*place as usize];
        let is_before = |run: Run, id: u64| run.id.saturating_add(run.len.into()) <= id;
        let mut ids = all;
        let mut places = &self.by_id[..];
        // Each side leaps to where the other is, so the work follows the smaller of the two.
        while let Some(&id) = ids.first() {
            places = &places[places.partition_point(|place| is_before(run_at(place), id))..];
            let Some(run) = places.first().map(run_at) else {
                break;
            };
            let first = ids.partition_point(|&id| id < run.id);
            let end = ids.partition_point(|&id| !is_before(run, id));
            for (at, id) in ids.iter().enumerate().take(end).skip(first) {
                visit(all.len() - ids.len() + at, run.row + (id - run.id) as u32);
            }
            ids = &ids[end..];
        }
    }
}

impl Manifest {
    /// The rows that some of a segment's entries name, within `fragments`. Deleted rows may be
    /// among them.
    pub fn rows_named(
        &self,
        layout: IndexLayout,
        entries: RowSet,
        fragments: &RoaringBitmap,
    ) -> Result<RowSet> {
        let mut rows = match self.moves()? {
            _ if layout.holds_stable_ids(self) => self.rows_with_ids(&entries, fragments)?,
            Some(moves) => moves.follow_rows(entries),
            None => entries,
        };
        rows.retain(|&id, rows| {
            let fragment = self.fragment(id.into()).filter(|_| fragments.contains(id));
            rows.remove_range(fragment.map_or(0, |fragment| fragment.rows())..);
            !rows.is_empty()
        });
        Ok(rows)
    }

    /// Whether a segment's entries are its rows' addresses in this version.
    pub fn names_addresses(&self, layout: IndexLayout) -> bool {
        !layout.holds_stable_ids(self) && self.record_of_moves().is_none()
    }

    /// The address of the row that each of a segment's entries names, if it has one. With stable
    /// ids, that is a live row within `fragments`.
    pub fn addresses_of(
        &self,
        layout: IndexLayout,
        entries: &[u64],
        fragments: &RoaringBitmap,
    ) -> Result<Vec<Option<u64>>> {
        if !layout.holds_stable_ids(self) {
            let moves = self.moves()?;
            let follow = |&old: &u64| moves.map_or(Some(old), |moves| moves.follow_row(old));
            return Ok(entries.iter().map(follow).collect());
        }
        let mut order: Vec<usize> = (0..entries.len()).collect();
        order.sort_by_key(|&place| entries[place]);
        let ids: Vec<u64> = order.iter().map(|&place| entries[place]).collect();
        let mut addresses = vec![None; entries.len()];
        for fragment in fragments.iter().filter_map(|id| self.fragment(id.into())) {
            let deleted = fragment.deleted()?.unwrap_or_default();
            RowIds::of(fragment)?.for_each_row(&ids, |place, row| {
                if !deleted.contains(row) {
                    addresses[order[place]] = Some(fragment.id() << 32 | u64::from(row));
                }
            });
        }
        Ok(addresses)
    }

    fn rows_with_ids(&self, ids: &RowSet, fragments: &RoaringBitmap) -> Result<RowSet> {
        let whole = |(&high, lows): (&u32, &RoaringBitmap)| {
            let lows = lows.clone().into_iter();
            lows.map(move |low| u64::from(high) << 32 | u64::from(low))
        };
        let ids: Vec<u64> = ids.iter().flat_map(whole).collect();
        let mut rows = RowSet::new();
        for id in fragments.iter().filter(|_| !ids.is_empty()) {
            if let Some(fragment) = self.fragment(id.into()) {
                rows.insert(id, RowIds::of(fragment)?.rows_of(&ids));
            }
        }
        Ok(rows)
    }
}
