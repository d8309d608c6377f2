//! Tests the rows of one piece, 64 at a time.

use std::ops::BitXor;

use multiversion::multiversion;
use pennon_format::{Piece, Plain, Selection, Strings, Word, for_each_bit, test_each, test_window};

use crate::key::{abbreviate, abbreviation, is_long};
use crate::predicate::{Like, Matcher, SetBitmap, Test};
use crate::zones::Zone;
use crate::{Integers, Key, Order};

/// Up to this many cuts, comparing with each costs less than searching.
const FEW_CUTS: usize = 16;

/// The selected rows of a piece, and where to drop those that fail.
pub(super) struct Rows<'a> {
    pub(super) piece: &'a Piece<'a>,
    pub(super) nulls_pass: bool,
    pub(super) kept: &'a mut Selection,
}

impl Rows<'_> {
    /// `passing(offset, wanted)` returns a bit for each of the 64 rows from `offset`. Only the bits
    /// in `wanted` need be right.
    #[inline(always)]
    fn keep_windows(self, mut passing: impl FnMut(usize, u64) -> u64) {
        let Self {
            piece,
            nulls_pass,
            kept,
        } = self;
        for offset in (0..piece.len).step_by(64) {
            let selected = kept.window(piece.at + offset, piece.len - offset);
            if selected != 0 {
                let nulls = piece.nulls.map_or(0, |nulls| {
                    test_window(&nulls[offset..], selected, |null| null != 0)
                });
                let passed = passing(offset, selected & !nulls) & !nulls
                    | if nulls_pass { nulls } else { 0 };
                kept.clear_window(piece.at + offset, selected & !passed);
            }
        }
    }

    #[inline(always)]
    fn keep_each(self, mut passes: impl FnMut(usize) -> bool) {
        self.keep_windows(|offset, wanted| test_each(wanted, |bit| passes(offset + bit)));
    }
}

/// `passing` has a bit for each value of the dictionary.
#[multiversion(targets = "simd")]
pub(super) fn keep_codes(rows: Rows, codes: &[u32], passing: &[u32]) {
    match *passing {
        [low] => rows.keep_windows(|offset, wanted| {
            test_window(&codes[offset..], wanted, |code| low >> (code % 32) & 1 == 1)
        }),
        [low, high] => rows.keep_windows(|offset, wanted| {
            test_window(
                &codes[offset..],
                wanted,
                |code| if code < 32 { low } else { high } >> (code % 32) & 1 == 1,
            )
        }),
        [] => rows.keep_each(|_| false),
        _ => {
            // Clamping the word spares a check of its bounds.
            let last = passing.len() - 1;
            let passes = |code: u32| passing[last.min(code as usize / 32)] >> (code % 32) & 1 == 1;
            rows.keep_windows(|offset, wanted| match wanted.count_ones() {
                ..32 => test_each(wanted, |bit| passes(codes[offset + bit])),
                _ => test_window(&codes[offset..], wanted, passes),
            })
        }
    }
}

/// Drops the rows that fail the test. The bounds of `zone`, if given, narrow a large set to the
/// cuts that lie within them.
pub(super) fn keep_values(rows: Rows, values: Plain, test: &Test, zone: Option<&Zone>) {
    let (set, bitmap) = match &test.values {
        Matcher::Set(set, bitmap) => (set, bitmap),
        Matcher::Among(integers) => {
            return match integers.exact() {
                Some(bits) => keep_among(rows, values, test.order, bits.tester()),
                None => keep_among(rows, values, test.order, integers.tester()),
            };
        }
        Matcher::Like { pattern, negated } => return keep_like(rows, values, pattern, *negated),
        // Lists are not values.
        Matcher::AnyItem { .. } => return,
    };
    let (inside, cuts) = match zone.and_then(|zone| zone.bounds.as_ref()) {
        Some([least, greatest]) => set.between(least, greatest),
        None => (set.starts_inside, &set.cuts[..]),
    };
    let bitmap = if cuts.len() > FEW_CUTS {
        bitmap.get_or_init(|| SetBitmap::of(set)).as_ref()
    } else {
        None
    };
    let is_inside = |passed: usize| inside ^ (passed % 2 == 1);
    match (test.order, values) {
        (Order::Bytes, _) | (_, Plain::Strings(_)) if cuts.len() <= FEW_CUTS => {
            keep_few_strings(rows, values, inside, cuts)
        }
        (Order::Bytes, _) | (_, Plain::Strings(_)) => rows.keep_each(|row| match values.get(row) {
            text if bitmap.is_some_and(|bitmap| !bitmap.may_hold_bytes(text)) => set.starts_inside,
            text => is_inside(cuts.partition_point(|cut| cut.bytes() <= text)),
        }),
        (order, Plain::Fixed { width, bytes }) if cuts.len() <= FEW_CUTS => match width {
            1 => keep_ranges::<u8>(rows, bytes, order, inside, cuts),
            2 => keep_ranges::<u16>(rows, bytes, order, inside, cuts),
            4 => keep_ranges::<u32>(rows, bytes, order, inside, cuts),
            8 => keep_ranges::<u64>(rows, bytes, order, inside, cuts),
            _ => keep_ranges::<u128>(rows, bytes, order, inside, cuts),
        },
        (order, _)
            if Integers::suit(order)
                && !set.starts_inside
                && let Some(bits) = bitmap.and_then(SetBitmap::exact) =>
        {
            keep_among(rows, values, order, bits.tester())
        }
        (order, Plain::Fixed { bytes, .. }) => {
            let passes = |number: i128| match bitmap.and_then(|bitmap| bitmap.holds_number(number))
            {
                Some(is_in_a_range) => is_in_a_range != set.starts_inside,
                None => is_inside(cuts.partition_point(|cut| cut.number() <= number)),
            };
            match order {
                Order::Signed(4) => {
                    rows.keep_each(|row| passes(i32::load(i32::view(bytes)[row]).into()))
                }
                Order::Signed(8) => {
                    rows.keep_each(|row| passes(i64::load(i64::view(bytes)[row]).into()))
                }
                _ => rows.keep_each(|row| passes(order.number(values.get(row)))),
            }
        }
    }
}

#[multiversion(targets = "simd")]
fn keep_among<F: Fn(i64) -> bool + Copy>(rows: Rows, values: Plain, order: Order, holds: F) {
    #[inline(always)]
    fn keep<T: Word + Into<i64>>(rows: Rows, bytes: &[u8], holds: impl Fn(i64) -> bool) {
        let values = T::view(bytes);
        let holds = |stored| holds(T::load(stored).into());
        rows.keep_windows(|offset, wanted| match wanted.count_ones() {
            ..24 => test_each(wanted, |bit| holds(values[offset + bit])),
            _ => test_window(&values[offset..], wanted, holds),
        });
    }
    match (order, values) {
        (Order::Signed(4), Plain::Fixed { bytes, .. }) => keep::<i32>(rows, bytes, holds),
        (Order::Signed(8), Plain::Fixed { bytes, .. }) => keep::<i64>(rows, bytes, holds),
        _ => rows.keep_each(|row| holds(order.number(values.get(row)) as i64)),
    }
}

/// An unsigned integer as wide as a stored value, for range tests that vectorize.
trait Lane: Word + BitXor<Output = Self> {
    fn truncate(number: i128) -> Self;
    /// The wrapping distance from `start`.
    fn above(self, start: Self) -> Self;
    /// Returns `bits` if the highest bit of `self` is set, and otherwise 0.
    fn if_negative(self, bits: Self) -> Self;
}

macro_rules! lanes {
    ($($lane:ty),*) => {$(
        impl Lane for $lane {
            #[inline(always)]
            fn truncate(number: i128) -> Self {
                number as Self
            }

            #[inline(always)]
            fn above(self, start: Self) -> Self {
                self.wrapping_sub(start)
            }

            #[inline(always)]
            fn if_negative(self, bits: Self) -> Self {
                (self.cast_signed() >> (Self::BITS - 1)).cast_unsigned() & bits
            }
        }
    )*};
}
lanes!(u8, u16, u32, u64, u128);

/// Tests numbers against a few ranges. Each takes one unsigned comparison, signed or not:
/// `value - first <= span`, with a wrapping subtraction.
#[multiversion(targets = "simd")]
fn keep_ranges<T: Lane>(rows: Rows, bytes: &[u8], order: Order, inside: bool, cuts: &[Key]) {
    let (least, greatest) = order.limits();
    let mut ranges = [(T::zeroed(), T::zeroed()); FEW_CUTS / 2];
    let mut count = 0;
    for range in cuts.chunks(2) {
        let first = range[0].number().max(least);
        let last = range
            .get(1)
            .map_or(greatest, |end| greatest.min(end.number().saturating_sub(1)));
        if first <= last {
            ranges[count] = (T::truncate(first), T::truncate(last.wrapping_sub(first)));
            count += 1;
        }
    }
    let reflection = T::truncate(if let Order::Float(_) = order {
        greatest
    } else {
        0
    });
    let values = T::view(bytes);
    rows.keep_windows(|offset, wanted| {
        let mut passed = if inside { u64::MAX } else { 0 };
        // When few rows are wanted, testing the whole window would load needless cache lines.
        let is_sparse = (wanted.count_ones() as usize) < size_of::<T>();
        for &(first, span) in &ranges[..count] {
            let holds = |stored| {
                (T::load(stored) ^ T::load(stored).if_negative(reflection)).above(first) <= span
            };
            passed ^= if is_sparse {
                test_each(wanted, |bit| holds(values[offset + bit]))
            } else {
                test_window(&values[offset..], wanted, holds)
            };
        }
        passed
    });
}

/// Compares strings with each cut by their abbreviations, and in full only on a tie.
#[multiversion(targets = "simd")]
fn keep_few_strings(rows: Rows, values: Plain, inside: bool, cuts: &[Key]) {
    let short_cuts: Vec<u64> = cuts
        .iter()
        .map(|cut| abbreviate(cut.bytes(), cut.bytes().len()))
        .collect();
    let mut shorts = [0; 64];
    rows.keep_windows(|offset, wanted| {
        for_each_bit(wanted, |bit| {
            shorts[bit] = abbreviation(&values, offset + bit)
        });
        let mut passed = if inside { u64::MAX } else { 0 };
        for (&short_cut, cut) in short_cuts.iter().zip(cuts) {
            passed ^= test_window(&shorts, wanted, |short| short >= short_cut);
            if is_long(short_cut) {
                let tied = wanted & test_window(&shorts, wanted, |short| short == short_cut);
                passed ^= test_each(tied, |bit| values.get(offset + bit) < cut.bytes());
            }
        }
        passed
    });
}

fn keep_like(rows: Rows, values: Plain, pattern: &Like, negated: bool) {
    let is_dense = rows.kept.count_in(rows.piece.at, rows.piece.len) * 8 > rows.piece.len;
    let (Plain::Strings(strings), Some(anchor), true) = (values, pattern.anchor(), is_dense) else {
        return rows.keep_each(|row| pattern.matches(values.get(row)) != negated);
    };
    // Search all the strings' bytes at once for the anchor, and match the whole pattern only
    // against the strings where it is found.
    let Strings { offsets, bytes } = strings;
    let mut matching = Selection::none(0);
    let mut row = 0;
    while let Some(found) = anchor.find(strings.joined(row..strings.count())) {
        let found = offsets[row] as usize + found;
        row += offsets[row + 1..]
            .iter()
            .take_while(|&&end| end as usize <= found)
            .count();
        if pattern.matches(&bytes[offsets[row] as usize..offsets[row + 1] as usize]) {
            matching.insert(row);
        }
        row += 1;
    }
    rows.keep_windows(|offset, _| matching.window(offset, 64) ^ if negated { u64::MAX } else { 0 });
}
