//! Gives each distinct key a group number. Each column's values are numbered separately, and the
//! columns are then combined by numbering pairs of those numbers.

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;
use foldhash::HashMap;
use pennon_format::{Piece, Plain, Result, Values, Word, ZONE_ROWS, to_array};

use super::load::Slots;
use crate::key::{abbreviation, is_long};
use crate::reader::Reader;

/// Marks a value that has no number yet. Numbers count from 1, as groups do.
const UNKNOWN: u32 = 0;

/// Maps 64-bit words to numbers. An open-addressing hash table, kept sparse so that the first probe
/// nearly always hits.
struct Words {
    slots: Vec<(u64, u32)>,
    used: usize,
}

impl Default for Words {
    fn default() -> Self {
        Self {
            slots: vec![(0, UNKNOWN); 1024],
            used: 0,
        }
    }
}

impl Words {
    #[inline(always)]
    fn slot(&self, word: u64) -> usize {
        let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
        ((product as u64 ^ (product >> 64) as u64).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 40)
            as usize
            & (self.slots.len() - 1)
    }

    #[inline(always)]
    fn number(&mut self, word: u64, new: impl FnOnce() -> u32) -> u32 {
        let mut slot = self.slot(word);
        loop {
            match self.slots[slot] {
                (_, UNKNOWN) => return self.insert(slot, word, new()),
                (known, number) if known == word => return number,
                _ => slot = (slot + 1) & (self.slots.len() - 1),
            }
        }
    }

    #[inline(never)]
    fn insert(&mut self, slot: usize, word: u64, number: u32) -> u32 {
        self.slots[slot] = (word, number);
        self.used += 1;
        if self.used * 4 > self.slots.len() {
            let old = std::mem::replace(
                self,
                Self {
                    slots: vec![(0, UNKNOWN); self.slots.len() * 4],
                    used: 0,
                },
            );
            for (word, number) in old
                .slots
                .into_iter()
                .filter(|(_, number)| *number != UNKNOWN)
            {
                self.number(word, || number);
            }
        }
        number
    }
}

/// A column's distinct values, in the order of their numbers.
#[derive(Default)]
struct Distinct {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The number of NULL, or `UNKNOWN` until a NULL is seen.
    null: u32,
}

impl Distinct {
    fn push(&mut self, value: &[u8]) -> u32 {
        self.bytes.extend_from_slice(value);
        self.ends.push(self.bytes.len());
        self.ends.len() as u32
    }

    fn get(&self, number: u32) -> Option<&[u8]> {
        let index = number as usize - 1;
        let start = index
            .checked_sub(1)
            .map_or(0, |previous| self.ends[previous]);
        (number != self.null).then(|| &self.bytes[start..self.ends[index]])
    }
}

/// Numbers one column's values: by a 64-bit word if one identifies the value, or else by its bytes.
#[derive(Default)]
struct Numbering {
    distinct: Distinct,
    short: Words,
    long: HashMap<Box<[u8]>, u32>,
}

impl Numbering {
    #[inline(always)]
    fn number(&mut self, values: &Plain, index: usize) -> u32 {
        let word = match *values {
            Plain::Fixed { width: 8, bytes } => Some(u64::load(u64::view(bytes)[index])),
            Plain::Fixed { width: 4, bytes } => Some(u32::load(u32::view(bytes)[index]).into()),
            _ => Some(abbreviation(values, index)).filter(|&short| !is_long(short)),
        };
        match word {
            Some(word) => self
                .short
                .number(word, || self.distinct.push(values.get(index))),
            None => self.number_long(values.get(index)),
        }
    }

    fn number_long(&mut self, value: &[u8]) -> u32 {
        let known = self.long.get(value).copied();
        known.unwrap_or_else(|| {
            *self
                .long
                .entry(value.into())
                .or_insert(self.distinct.push(value))
        })
    }
}

struct KeyColumn {
    column: usize,
    /// Values are rounded down to a multiple of this.
    unit: i64,
    numbering: Numbering,
    /// The id of the last dictionary seen, and the number of each of its codes, filled in on first
    /// use.
    dictionary: (u64, Vec<u32>),
    /// The number of each one-byte value.
    bytes: [u32; 256],
    near: Near,
}

/// A direct lookup table for the integers around the first one seen, which spares hashing them.
#[derive(Default)]
struct Near {
    least: u64,
    numbers: Vec<u32>,
}

impl Near {
    fn assign<W: Word + Into<u64>>(
        &mut self,
        (slots, piece, bytes): (&Slots, &Piece, &[u8]),
        numbering: &mut Numbering,
        out: &mut [u32],
    ) {
        const SPAN: usize = 1 << 16;
        if let (true, Some(&first)) = (self.numbers.is_empty(), W::view(bytes).first()) {
            *self = Self {
                least: W::load(first).into().wrapping_sub(SPAN as u64 / 2),
                numbers: vec![UNKNOWN; SPAN],
            };
        }
        let least = self.least;
        let numbers = &mut self.numbers[..];
        slots.map(piece, W::view(bytes), out, |stored| {
            let mut number = || {
                numbering.number(
                    &Plain::Fixed {
                        width: size_of::<W>(),
                        bytes: bytemuck::bytes_of(&stored),
                    },
                    0,
                )
            };
            match numbers.get_mut(W::load(stored).into().wrapping_sub(least) as usize) {
                Some(known) => remember(known, number),
                None => number(),
            }
        });
    }
}

impl KeyColumn {
    fn assign(&mut self, slots: &Slots, piece: &Piece, out: &mut [u32]) {
        let numbering = &mut self.numbering;
        match piece.values {
            _ if self.unit > 1 => assign_rounded((slots, piece, self.unit), numbering, out),
            Values::Coded { dictionary, codes } => {
                let values = dictionary.values();
                if self.dictionary.0 != dictionary.id() {
                    self.dictionary = (dictionary.id(), vec![UNKNOWN; values.count()]);
                }
                let known = &mut self.dictionary.1[..];
                slots.map(piece, codes, out, |code| {
                    remember(&mut known[code as usize], || {
                        numbering.number(&values, code as usize)
                    })
                });
            }
            Values::Plain(Plain::Fixed { width: 2, bytes }) => {
                self.near
                    .assign::<u16>((slots, piece, bytes), numbering, out)
            }
            Values::Plain(Plain::Fixed { width: 4, bytes }) => {
                self.near
                    .assign::<u32>((slots, piece, bytes), numbering, out)
            }
            Values::Plain(Plain::Fixed { width: 8, bytes }) => {
                self.near
                    .assign::<u64>((slots, piece, bytes), numbering, out)
            }
            Values::Plain(values) => match single_bytes(values) {
                Some(bytes) => slots.map(piece, bytes, out, |byte| {
                    remember(&mut self.bytes[usize::from(byte)], || {
                        numbering.number(
                            &Plain::Fixed {
                                width: 1,
                                bytes: &[byte],
                            },
                            0,
                        )
                    })
                }),
                None => slots.map_rows(piece, out, |row| numbering.number(&values, row)),
            },
        }
        let distinct = &mut numbering.distinct;
        slots.for_each_null(piece, |slot| {
            if distinct.null == UNKNOWN {
                distinct.null = distinct.push(&[]);
            }
            out[slot] = distinct.null;
        });
    }
}

fn assign_rounded(
    (slots, piece, unit): (&Slots, &Piece, i64),
    numbering: &mut Numbering,
    out: &mut [u32],
) {
    // Times mostly come in order, so a value is likely to round as the one before it did.
    let (mut same, mut number) = (0..0, UNKNOWN);
    let mut round = |value: i64| {
        if !same.contains(&value) {
            let floor = value.saturating_sub(value.rem_euclid(unit));
            same = floor..value.saturating_add(unit - value.rem_euclid(unit));
            let bytes = &floor.to_le_bytes();
            number = numbering.number(&Plain::Fixed { width: 8, bytes }, 0);
        }
        number
    };
    match piece.values {
        Values::Plain(Plain::Fixed { width: 8, bytes }) => {
            slots.map(piece, i64::view(bytes), out, |stored| {
                round(i64::load(stored))
            })
        }
        _ => slots.map_rows(piece, out, |row| {
            let stored = piece.get(row).and_then(|stored| stored.try_into().ok());
            round(stored.map_or(0, i64::from_le_bytes))
        }),
    }
}

/// Returns the number cached in `known`, and computes it on first use.
#[inline(always)]
fn remember(known: &mut u32, number: impl FnOnce() -> u32) -> u32 {
    #[cold]
    #[inline(never)]
    fn first_time(number: impl FnOnce() -> u32) -> u32 {
        number()
    }
    if *known == UNKNOWN {
        *known = first_time(number);
    }
    *known
}

/// The values, if each is one byte long.
fn single_bytes(values: Plain<'_>) -> Option<&[u8]> {
    match values {
        Plain::Fixed { width, bytes } => (width == 1).then_some(bytes),
        Plain::Strings(strings) => {
            let lengths = strings
                .offsets
                .iter()
                .zip(&strings.offsets[1..])
                .map(|(start, end)| end.wrapping_sub(*start));
            let bytes = strings.joined(0..strings.count());
            (bytes.len() == strings.count()
                && lengths.fold(0, |others, length| others | length ^ 1) == 0)
                .then_some(bytes)
        }
    }
}

/// Numbers each distinct pair of the earlier columns' combined number and the next column's number.
#[derive(Default)]
struct Pairs {
    words: Words,
    /// A direct lookup table for pairs whose members are both small.
    grid: Vec<u32>,
    width: usize,
    /// The pair behind each number, at that number minus one.
    members: Vec<[u32; 2]>,
}

impl Pairs {
    /// Lays the grid out anew for numbers up to these, unless it would be too large.
    fn make_room(&mut self, most_earlier: usize, most_next: usize) {
        const MOST_CELLS: usize = 1 << 19;
        let width = (most_next + 1).next_power_of_two();
        let cells = (most_earlier + 1).next_power_of_two() * width;
        if cells <= self.grid.len() || cells > MOST_CELLS {
            return;
        }
        (self.width, self.grid) = (width, vec![UNKNOWN; cells]);
        for (number, &[earlier, next]) in (1..).zip(&self.members) {
            self.grid[earlier as usize * width + next as usize] = number;
        }
    }

    fn assign(&mut self, earlier: &mut [u32], next: &[u32]) {
        for (out, &next) in earlier.iter_mut().zip(next) {
            let pair = [*out, next];
            let mut new = || {
                self.members.push(pair);
                self.members.len() as u32
            };
            let cell = self
                .grid
                .get_mut(*out as usize * self.width + next as usize);
            *out = match cell {
                Some(cell) if (next as usize) < self.width => remember(cell, &mut new),
                _ => self
                    .words
                    .number(u64::from(*out) << 32 | u64::from(next), new),
            };
        }
    }
}

/// Maps the values of the key columns to group numbers, and back.
pub(super) struct Groups {
    columns: Vec<KeyColumn>,
    /// One for each column after the first.
    pairs: Vec<Pairs>,
    numbers: Vec<u32>,
}

impl Groups {
    pub(super) fn new(keys: &[usize], units: &[i64]) -> Self {
        let column = |(place, &column): (usize, _)| KeyColumn {
            column,
            unit: units.get(place).copied().unwrap_or(1),
            numbering: Numbering::default(),
            dictionary: (0, Vec::new()),
            bytes: [UNKNOWN; 256],
            near: Near::default(),
        };
        let pairs = keys.iter().skip(1).map(|_| Pairs::default()).collect();
        Self {
            columns: keys.iter().enumerate().map(column).collect(),
            pairs,
            numbers: Vec::new(),
        }
    }

    /// Writes each slot's group to `groups`, and returns the number of groups so far.
    pub(super) fn assign(
        &mut self,
        reader: &mut Reader,
        slots: &Slots,
        groups: &mut [u32],
    ) -> Result<usize> {
        self.numbers.resize(ZONE_ROWS, UNKNOWN);
        let mut count = 0;
        for (index, key) in self.columns.iter_mut().enumerate() {
            let out = if index == 0 {
                &mut *groups
            } else {
                &mut self.numbers[..slots.len]
            };
            slots.visit(reader, key.column, out, |piece, _, out| {
                key.assign(slots, piece, out)
            })?;
            let own = key.numbering.distinct.ends.len();
            count = match index
                .checked_sub(1)
                .map(|previous| &mut self.pairs[previous])
            {
                Some(pairs) => {
                    pairs.make_room(count, own);
                    pairs.assign(groups, &self.numbers);
                    pairs.members.len()
                }
                None => own,
            };
        }
        Ok(count)
    }

    /// The distinct values of the key that has the most.
    pub(super) fn most_values(&self) -> usize {
        let counts = self
            .columns
            .iter()
            .map(|key| key.numbering.distinct.ends.len());
        counts.max().unwrap_or(0)
    }

    /// The keys of some groups, in the types of the schema's first fields.
    pub(super) fn keys(&self, schema: &Schema, groups: &[usize]) -> Result<Vec<ArrayRef>> {
        let mut numbers: Vec<_> = groups.iter().map(|&group| group as u32).collect();
        let mut arrays: Vec<_> = Vec::new();
        for (index, key) in self.columns.iter().enumerate().rev() {
            let own = numbers.iter_mut().map(|number| {
                let Some(previous) = index.checked_sub(1) else {
                    return *number;
                };
                let [earlier, own] = self.pairs[previous].members[*number as usize - 1];
                *number = earlier;
                own
            });
            arrays.insert(
                0,
                to_array(
                    schema.field(index).data_type(),
                    own.map(|own| key.numbering.distinct.get(own)),
                )?,
            );
        }
        Ok(arrays)
    }
}
