//! Sets of rows: as a bitmap of one zone, and as runs.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;

/// The rows of a zone: the unit of statistics, of filtering and of decoding.
pub const ZONE_ROWS: usize = 4096;
const WORDS: usize = ZONE_ROWS / 64;

/// Some rows of one zone. Deletes, filters and limits all narrow the same selection.
///
/// Positions count from the zone's first row unless a name says `row`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    zone: u32,
    /// One bit per position. A spare word at the end lets a 64-bit window start at any position.
    words: [u64; WORDS + 1],
}

/// A mask of the lowest `count` bits.
#[inline(always)]
pub fn low_bits(count: usize) -> u64 {
    if count >= 64 {
        u64::MAX
    } else {
        (1 << count) - 1
    }
}

/// Calls `visit` with the index of each set bit, lowest first.
#[inline(always)]
pub fn for_each_bit(mut bits: u64, mut visit: impl FnMut(usize)) {
    while bits != 0 {
        visit(bits.trailing_zeros() as usize);
        bits &= bits - 1;
    }
}

impl Selection {
    pub fn none(zone: u32) -> Self {
        Self {
            zone,
            words: [0; WORDS + 1],
        }
    }

    /// Every row that a source of `source_rows` rows has in the zone.
    pub fn whole(zone: u32, source_rows: u32) -> Self {
        let mut selection = Self::none(zone);
        let len = (source_rows.saturating_sub(selection.first_row()) as usize).min(ZONE_ROWS);
        selection.words[..len / 64].fill(u64::MAX);
        selection.words[len / 64] = low_bits(len % 64);
        selection
    }

    /// One selection for each zone that the ascending `rows` touch.
    pub fn of_rows(rows: impl IntoIterator<Item = u32>) -> Vec<Self> {
        let mut selections: Vec<Self> = Vec::new();
        for row in rows {
            let zone = row / ZONE_ROWS as u32;
            let position = row as usize % ZONE_ROWS;
            if selections.last().is_none_or(|last| last.zone != zone) {
                selections.push(Self::none(zone));
            }
            if let Some(last) = selections.last_mut() {
                last.insert(position);
            }
        }
        selections
    }

    /// One selection for each zone that the ascending `runs` of rows touch.
    pub fn of_runs(runs: &[Range<u32>]) -> Vec<Self> {
        let mut selections: Vec<Self> = Vec::new();
        for run in runs {
            let mut rest = run.start as usize..run.end as usize;
            while !rest.is_empty() {
                let zone = (rest.start / ZONE_ROWS) as u32;
                let position = rest.start % ZONE_ROWS;
                let len = rest.len().min(ZONE_ROWS - position);
                let last = selections.pop_if(|last| last.zone == zone);
                let mut selection = last.unwrap_or_else(|| Self::none(zone));
                selection.insert_range(position..position + len);
                selections.push(selection);
                rest.start += len;
            }
        }
        selections
    }

    /// The runs of the rows that ascending selections hold.
    pub fn runs(selections: &[Self]) -> Vec<Range<u32>> {
        let mut runs = Vec::new();
        for selection in selections {
            selection.append_runs(0, &mut runs);
        }
        runs
    }

    pub fn zone(&self) -> u32 {
        self.zone
    }

    pub fn first_row(&self) -> u32 {
        self.zone * ZONE_ROWS as u32
    }

    pub fn count(&self) -> usize {
        count_bits(&self.words)
    }

    pub fn is_empty(&self) -> bool {
        self.words.iter().fold(0, |any, word| any | word) == 0
    }

    /// From the first selected position to just past the last.
    pub fn span(&self) -> Range<usize> {
        let first = self.words.iter().position(|&word| word != 0);
        let last = self.words.iter().rposition(|&word| word != 0);
        first.zip(last).map_or(0..0, |(first, last)| {
            first * 64 + self.words[first].trailing_zeros() as usize
                ..(last + 1) * 64 - self.words[last].leading_zeros() as usize
        })
    }

    /// The bits of `len` positions, at most 64, starting at `at`.
    #[inline(always)]
    pub fn window(&self, at: usize, len: usize) -> u64 {
        let word = at / 64 % WORDS;
        let shift = at % 64;
        (self.words[word] >> shift | self.words[word + 1] << 1 << (63 - shift)) & low_bits(len)
    }

    /// Drops the positions whose bits are set in a window that starts at `at`.
    #[inline(always)]
    pub fn clear_window(&mut self, at: usize, bits: u64) {
        let word = at / 64 % WORDS;
        let shift = at % 64;
        self.words[word] &= !(bits << shift);
        self.words[word + 1] &= !(bits >> 1 >> (63 - shift));
    }

    /// Calls `visit(offset, len, bits)` for each window of the range that has a selected position.
    #[inline(always)]
    pub fn for_each_window(&self, at: usize, len: usize, mut visit: impl FnMut(usize, usize, u64)) {
        for offset in (0..len).step_by(64) {
            let width = (len - offset).min(64);
            let bits = self.window(at + offset, width);
            if bits != 0 {
                visit(offset, width, bits);
            }
        }
    }

    /// Calls `visit` with each selected position of the range, counted from `at`.
    #[inline(always)]
    pub fn for_each(&self, at: usize, len: usize, mut visit: impl FnMut(usize)) {
        self.for_each_window(at, len, |offset, _, bits| {
            for_each_bit(bits, |bit| visit(offset + bit))
        });
    }

    #[inline]
    pub fn any_in(&self, at: usize, len: usize) -> bool {
        (0..len)
            .step_by(64)
            .any(|offset| self.window(at + offset, len - offset) != 0)
    }

    #[inline]
    pub fn all_in(&self, at: usize, len: usize) -> bool {
        (0..len)
            .step_by(64)
            .all(|offset| self.window(at + offset, len - offset) == low_bits(len - offset))
    }

    pub fn count_in(&self, at: usize, len: usize) -> usize {
        (0..len)
            .step_by(64)
            .map(|offset| self.window(at + offset, len - offset).count_ones() as usize)
            .sum()
    }

    pub fn for_each_row(&self, mut visit: impl FnMut(u32)) {
        self.for_each(0, ZONE_ROWS, |position| {
            visit(self.first_row() + position as u32)
        });
    }

    /// Appends the runs of selected rows, joining two that at most `gap` rows separate.
    pub fn append_runs(&self, gap: u32, runs: &mut Vec<Range<u32>>) {
        self.for_each_window(0, ZONE_ROWS, |offset, _, mut bits| {
            while bits != 0 {
                let skipped = bits.trailing_zeros();
                let len = (bits >> skipped).trailing_ones();
                let start = self.first_row() + offset as u32 + skipped;
                match runs.last_mut() {
                    Some(last) if start - last.end <= gap => last.end = start + len,
                    _ => runs.push(start..start + len),
                }
                bits &= !low_bits((skipped + len) as usize);
            }
        });
    }

    #[inline(always)]
    pub fn insert(&mut self, position: usize) {
        self.words[position / 64 % WORDS] |= 1 << (position % 64);
    }

    pub fn insert_range(&mut self, positions: Range<usize>) {
        let mut position = positions.start;
        while position < positions.end {
            let len = (64 - position % 64).min(positions.end - position);
            self.words[position / 64 % WORDS] |= low_bits(len) << (position % 64);
            position += len;
        }
    }

    /// Drops the positions that `other` lacks.
    pub fn intersect(&mut self, other: &Self) {
        self.words
            .iter_mut()
            .zip(&other.words)
            .for_each(|(word, other)| *word &= other);
    }

    pub fn add(&mut self, other: &Self) {
        self.words
            .iter_mut()
            .zip(&other.words)
            .for_each(|(word, other)| *word |= other);
    }

    pub fn remove(&mut self, other: &Self) {
        self.words
            .iter_mut()
            .zip(&other.words)
            .for_each(|(word, other)| *word &= !other);
    }

    /// Keeps the nth selected row if the nth bit of `keep` is set.
    pub fn retain(&mut self, keep: &BooleanBuffer) {
        let mut keep = keep.iter();
        for word in &mut self.words {
            for_each_bit(*word, |bit| {
                *word ^= u64::from(keep.next() != Some(true)) << bit
            });
        }
    }

    /// Removes the first `count` selected rows, and returns them as a new selection.
    pub fn split_front(&mut self, mut count: usize) -> Self {
        let mut front = Self::none(self.zone);
        for (word, moved) in self.words.iter_mut().zip(&mut front.words) {
            let ones = word.count_ones() as usize;
            let rest = if ones <= count {
                0
            } else {
                (0..count).fold(*word, |bits, _| bits & (bits - 1))
            };
            *moved = *word ^ rest;
            *word = rest;
            count = count.saturating_sub(ones);
        }
        front
    }

    /// Keeps the first `count` selected rows across `selections`, and returns the rest.
    pub fn truncate_all(selections: &mut Vec<Self>, mut count: usize) -> Vec<Self> {
        let mut whole = 0;
        while let Some(rest) = selections
            .get(whole)
            .and_then(|selection| count.checked_sub(selection.count()))
        {
            count = rest;
            whole += 1;
        }
        let mut others = selections.split_off(whole);
        if let Some(divided) = others.first_mut().filter(|_| count > 0) {
            selections.push(divided.split_front(count));
        }
        others
    }
}

/// Joins the runs that lie so close that fetching the small rows between them costs less than
/// another request.
pub(crate) fn joined(runs: &[Range<u32>]) -> Vec<Range<u32>> {
    const GAP_ROWS: u32 = ZONE_ROWS as u32 / 4;
    let mut runs = runs.to_vec();
    runs.dedup_by(|next, last| {
        let is_near = next.start - last.end <= GAP_ROWS;
        if is_near {
            last.end = next.end;
        }
        is_near
    });
    runs
}

/// Removes the first `count` rows from `runs`, and returns them.
pub(crate) fn split_front(runs: &mut Vec<Range<u32>>, mut count: usize) -> Vec<Range<u32>> {
    let mut front = Vec::new();
    for run in runs.iter_mut() {
        if count == 0 {
            break;
        }
        let moved = run.len().min(count);
        front.push(run.start..run.start + moved as u32);
        run.start += moved as u32;
        count -= moved;
    }
    runs.retain(|run| !run.is_empty());
    front
}

#[multiversion::multiversion(targets("x86_64+popcnt"))]
fn count_bits(words: &[u64; WORDS + 1]) -> usize {
    words.iter().map(|word| word.count_ones() as usize).sum()
}
