//! Decodes a zone of a column into a vector.

use multiversion::multiversion;
use pennon_format::{
    Piece, Plain, Result, Selection, Values, Word, ZONE_ROWS, for_each_bit, low_bits,
};

use super::totals::SINK;
use super::vector::{Form, Vector, room};
use crate::Order;
use crate::reader::Reader;

/// The rows of a zone that are loaded into vectors. A slot is such a row's position in a vector.
pub(super) struct Slots {
    pub(super) rows: Selection,
    pub(super) len: usize,
    /// The slots whose rows were not selected.
    pub(super) absent: Option<Selection>,
}

impl Slots {
    /// When most rows are selected, computing on all of them costs less than picking those out.
    pub(super) fn new(selection: &Selection, zone_rows: usize, may_have_absent: bool) -> Self {
        let len = selection.count();
        if !may_have_absent || len == zone_rows || len * 2 < zone_rows {
            return Self {
                rows: selection.clone(),
                len,
                absent: None,
            };
        }
        let rows = Selection::whole(selection.zone(), selection.first_row() + zone_rows as u32);
        let mut absent = rows.clone();
        absent.remove(selection);
        Self {
            rows,
            len: zone_rows,
            absent: Some(absent),
        }
    }

    /// The slots whose rows are not among some.
    pub(super) fn all_but(&self, rows: &Selection) -> Selection {
        let mut others = self.rows.clone();
        others.remove(rows);
        if self.rows.span() == (0..self.len) {
            return others;
        }
        let (mut slots, mut slot) = (Selection::none(0), 0);
        self.rows.for_each(0, ZONE_ROWS, |row| {
            if others.window(row, 1) == 1 {
                slots.insert(slot);
            }
            slot += 1;
        });
        slots
    }

    /// Moves the slots of unselected rows to the [`SINK`] group.
    pub(super) fn sink_absent<'a>(&self, groups: &'a mut [u32]) -> &'a [u32] {
        self.absent
            .iter()
            .for_each(|absent| absent.for_each(0, ZONE_ROWS, |slot| groups[slot] = SINK));
        groups
    }

    /// Calls `visit` with each piece of a column, the piece's first slot, and its part of `out`.
    pub(super) fn visit<T>(
        &self,
        reader: &mut Reader,
        column: usize,
        out: &mut [T],
        mut visit: impl FnMut(&Piece, usize, &mut [T]),
    ) -> Result<()> {
        let mut first = 0;
        reader
            .decoding(column, &self.rows)?
            .visit(&self.rows, &mut |piece| {
                let count = self.rows.count_in(piece.at, piece.len);
                visit(&piece, first, &mut out[first..first + count]);
                first += count;
                Ok(())
            })
    }

    /// Maps `items`, one for each row of the piece, into `out`. Rows without a slot are skipped.
    #[inline(always)]
    pub(super) fn map<S: Copy, T>(
        &self,
        piece: &Piece,
        items: &[S],
        out: &mut [T],
        mut map: impl FnMut(S) -> T,
    ) {
        if out.len() == piece.len {
            return out
                .iter_mut()
                .zip(items)
                .for_each(|(out, &item)| *out = map(item));
        }
        self.map_rows(piece, out, |row| map(items[row]));
    }

    #[inline(always)]
    pub(super) fn map_rows<T>(
        &self,
        piece: &Piece,
        out: &mut [T],
        mut map: impl FnMut(usize) -> T,
    ) {
        let mut slot = 0;
        self.rows
            .for_each_window(piece.at, piece.len, |offset, len, bits| {
                if bits == low_bits(len) {
                    out[slot..slot + len]
                        .iter_mut()
                        .zip(offset..)
                        .for_each(|(out, row)| *out = map(row));
                    slot += len;
                    return;
                }
                for_each_bit(bits, |bit| {
                    out[slot] = map(offset + bit);
                    slot += 1;
                });
            });
    }

    /// Calls `visit` with the slot of each NULL, counted from the piece's first.
    #[inline(always)]
    pub(super) fn for_each_null(&self, piece: &Piece, mut visit: impl FnMut(usize)) {
        let Some(nulls) = piece.nulls else { return };
        let mut slot = 0;
        self.rows.for_each(piece.at, piece.len, |row| {
            if nulls[row] != 0 {
                visit(slot);
            }
            slot += 1;
        });
    }

    /// Adds the piece's NULL slots to `nulls`, and zeroes their values.
    fn note_nulls<T: Default>(
        &self,
        piece: &Piece,
        first: usize,
        out: &mut [T],
        nulls: &mut Option<Selection>,
    ) {
        self.for_each_null(piece, |slot| {
            nulls
                .get_or_insert_with(|| Selection::none(0))
                .insert(first + slot);
            out[slot] = T::default();
        });
    }
}

/// Loads one column. Caches its last dictionary by id, as 64-bit integers if all the values fit.
#[derive(Default)]
pub(super) struct Loader {
    dictionary: Option<(u64, Option<Vec<i64>>)>,
}

impl Loader {
    pub(super) fn load(
        &mut self,
        reader: &mut Reader,
        column: usize,
        order: Order,
        slots: &Slots,
        out: &mut Vector,
    ) -> Result<()> {
        let nulls = &mut out.nulls;
        *nulls = None;
        match order {
            Order::Bytes => {
                let none = &mut [(); ZONE_ROWS];
                return slots.visit(reader, column, none, |piece, first, none| {
                    slots.note_nulls(piece, first, none, nulls)
                });
            }
            Order::Float(width) => {
                out.form = Form::Float;
                return slots.visit(
                    reader,
                    column,
                    room(&mut out.floats, slots.len),
                    |piece, first, out| {
                        match width {
                            4 => load_words(slots, piece, out, |bits: u32| {
                                f32::from_bits(bits).into()
                            }),
                            _ => load_words(slots, piece, out, f64::from_bits),
                        }
                        slots.note_nulls(piece, first, out, nulls);
                    },
                );
            }
            _ => {}
        }
        let narrow = room(&mut out.narrow, slots.len);
        let mut all_fit = true;
        slots.visit(reader, column, narrow, |piece, first, out| {
            all_fit &= self.load_narrow(slots, piece, order, out);
            slots.note_nulls(piece, first, out, nulls);
        })?;
        if all_fit {
            out.form = bounds(narrow);
            return Ok(());
        }
        out.form = Form::Wide;
        slots.visit(
            reader,
            column,
            room(&mut out.wide, slots.len),
            |piece, _, out| {
                slots.map_rows(piece, out, |row| {
                    piece.get(row).map_or(0, |stored| order.number(stored))
                });
            },
        )
    }

    /// Loads a piece as 64-bit integers, and returns whether every value fitted.
    fn load_narrow(&mut self, slots: &Slots, piece: &Piece, order: Order, out: &mut [i64]) -> bool {
        match (piece.values, order) {
            (Values::Coded { dictionary, codes }, _) => {
                let values = dictionary.values();
                let narrow = |index| i64::try_from(order.number(values.get(index))).ok();
                self.dictionary.take_if(|(id, _)| *id != dictionary.id());
                let (_, known) = self.dictionary.get_or_insert_with(|| {
                    (dictionary.id(), (0..values.count()).map(narrow).collect())
                });
                return known
                    .as_ref()
                    .map(|values| look_up(slots, piece, codes, values, out))
                    .is_some();
            }
            (Values::Plain(Plain::Fixed { bytes, .. }), Order::Signed(16)) => {
                return load_halves(slots, piece, bytes, out);
            }
            (_, Order::Signed(1)) => load_words(slots, piece, out, |word: i8| word.into()),
            (_, Order::Signed(2)) => load_words(slots, piece, out, |word: i16| word.into()),
            (_, Order::Signed(4)) => load_words(slots, piece, out, |word: i32| word.into()),
            (_, Order::Unsigned(1)) => load_words(slots, piece, out, |word: u8| word.into()),
            (_, Order::Unsigned(2)) => load_words(slots, piece, out, |word: u16| word.into()),
            (_, Order::Unsigned(4)) => load_words(slots, piece, out, |word: u32| word.into()),
            _ => load_words(slots, piece, out, |word: i64| word),
        }
        order != Order::Unsigned(8) || out.iter().fold(0, |signs, word| signs | word) >= 0
    }
}

#[multiversion(targets = "simd")]
fn load_words<W: Word, T, F: Fn(W) -> T>(slots: &Slots, piece: &Piece, out: &mut [T], convert: F) {
    match piece.values {
        Values::Plain(Plain::Fixed { bytes, .. }) => {
            slots.map(piece, W::view(bytes), out, |word| convert(W::load(word)))
        }
        Values::Coded { dictionary, codes } => {
            let Plain::Fixed { bytes, .. } = dictionary.values() else {
                return;
            };
            slots.map(piece, codes, out, |code| {
                convert(W::load(W::view(bytes)[code as usize]))
            });
        }
        Values::Plain(Plain::Strings(_)) => {}
    }
}

/// Loads the low halves of 128-bit integers, and returns whether every value fitted in its half.
#[multiversion(targets = "simd")]
fn load_halves(slots: &Slots, piece: &Piece, bytes: &[u8], out: &mut [i64]) -> bool {
    let mut excess = 0;
    slots.map(
        piece,
        i64::view(bytes).as_chunks::<2>().0,
        out,
        |[low, high]| {
            excess |= i64::load(high) ^ i64::load(low) >> 63;
            i64::load(low)
        },
    );
    excess == 0
}

#[multiversion(targets = "simd")]
pub(super) fn look_up<T: Copy>(
    slots: &Slots,
    piece: &Piece,
    codes: &[u32],
    values: &[T],
    out: &mut [T],
) {
    // Clamping the code spares a check of its bounds, which would keep the loop from being
    // vectorized.
    let Some(last) = values.len().checked_sub(1) else {
        return;
    };
    slots.map(piece, codes, out, |code| values[last.min(code as usize)]);
}

#[multiversion(targets = "simd")]
fn bounds(values: &[i64]) -> Form {
    let (least, greatest) = values.iter().fold((i64::MAX, i64::MIN), |(a, b), &value| {
        (a.min(value), b.max(value))
    });
    Form::Narrow(least, greatest)
}
