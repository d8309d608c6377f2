//! Finds the bounds of some rows.

use multiversion::multiversion;
use pennon_format::{
    ColumnReader, Piece, Plain, Result, Selection, Strings, Values, Word, for_each_bit,
};

use super::Zone;
use crate::key::{abbreviate, abbreviation, is_long};
use crate::{Key, Order};

/// The exact bounds and the NULL count of the selected rows.
pub(crate) fn measure(
    reader: &mut ColumnReader,
    order: Order,
    selection: &Selection,
) -> Result<Zone> {
    let mut zone = Zone::default();
    reader.visit(selection, &mut |piece| {
        zone.include(&measure_piece(&piece, order, selection));
        Ok(())
    })?;
    Ok(zone)
}

pub(super) fn measure_piece(piece: &Piece, order: Order, selection: &Selection) -> Zone {
    let is_dense = piece.nulls.is_none() && selection.all_in(piece.at, piece.len);
    let mut nulls = 0;
    let mut bounds = Bounds {
        order,
        numbers: [i128::MAX, i128::MIN],
        strings: None,
    };
    let values = match piece.values {
        Values::Plain(values) => values,
        Values::Coded { dictionary, .. } => dictionary.values(),
    };
    match piece.values {
        Values::Plain(Plain::Fixed { bytes, .. }) if is_dense && order != Order::Bytes => {
            bounds.numbers = extremes(order, bytes)
        }
        Values::Plain(Plain::Strings(strings)) if is_dense => {
            return Zone {
                bounds: string_extremes(strings),
                ..Zone::default()
            };
        }
        Values::Coded { codes, .. } if is_dense && values.count() <= 64 => {
            for_each_bit(used(codes), |code| bounds.add(&values, code))
        }
        _ => selection.for_each(piece.at, piece.len, |row| match piece.values {
            _ if piece.nulls.is_some_and(|nulls| nulls[row] != 0) => nulls += 1,
            Values::Plain(_) => bounds.add(&values, row),
            Values::Coded { codes, .. } => bounds.add(&values, codes[row] as usize),
        }),
    }
    let strings = bounds
        .strings
        .map(|ends| ends.map(|(_, index)| Key::Bytes(values.get(index).into())));
    let numbers = (bounds.numbers[0] <= bounds.numbers[1]).then(|| bounds.numbers.map(Key::Number));
    Zone {
        bounds: strings.or(numbers),
        shortened: [false; 2],
        nulls,
    }
}

struct Bounds {
    order: Order,
    numbers: [i128; 2],
    /// The abbreviation and the index of the least and of the greatest string.
    strings: Option<[(u64, usize); 2]>,
}

impl Bounds {
    #[inline(always)]
    fn add(&mut self, values: &Plain, index: usize) {
        if self.order != Order::Bytes {
            let number = self.order.number(values.get(index));
            self.numbers = [self.numbers[0].min(number), self.numbers[1].max(number)];
            return;
        }
        let short = abbreviation(values, index);
        let [least, greatest] = self.strings.get_or_insert([(short, index); 2]);
        if short < least.0
            || is_long(short) && short == least.0 && values.get(index) < values.get(least.1)
        {
            *least = (short, index);
        }
        if short > greatest.0
            || is_long(short) && short == greatest.0 && values.get(index) > values.get(greatest.1)
        {
            *greatest = (short, index);
        }
    }
}

/// Finds the least and the greatest abbreviation with vector instructions, and then compares only
/// the strings that have those abbreviations.
#[multiversion(targets = "simd")]
fn string_extremes(strings: Strings) -> Option<[Key; 2]> {
    let ends = strings.offsets.iter().zip(&strings.offsets[1..]);
    let short = |(&start, &end): (&u32, &u32)| {
        abbreviate(&strings.bytes[start as usize..], (end - start) as usize)
    };
    let shorts: Vec<_> = ends.map(short).collect();
    let (least, greatest) = shorts
        .iter()
        .fold((u64::MAX, 0), |(a, b), &short| (a.min(short), b.max(short)));
    let having = |wanted: u64| {
        let rows = shorts
            .iter()
            .enumerate()
            .filter(move |(_, short)| **short == wanted);
        rows.map(|(row, _)| strings.get(row))
            .take(if is_long(wanted) { usize::MAX } else { 1 })
    };
    Some([having(least).min()?, having(greatest).max()?].map(|bound| Key::Bytes(bound.into())))
}

/// A bit for each code that occurs. The codes must be below 64.
#[multiversion(targets = "simd")]
fn used(codes: &[u32]) -> u64 {
    codes.iter().fold(0, |used, code| used | 1 << (code % 64))
}

fn extremes(order: Order, bytes: &[u8]) -> [i128; 2] {
    match order {
        Order::Unsigned(1) => fold_extremes(bytes, |word: u8| word),
        Order::Unsigned(2) => fold_extremes(bytes, |word: u16| word),
        Order::Unsigned(4) => fold_extremes(bytes, |word: u32| word),
        Order::Unsigned(_) => fold_extremes(bytes, |word: u64| word),
        Order::Signed(1) => fold_extremes(bytes, |word: i8| word),
        Order::Signed(2) => fold_extremes(bytes, |word: i16| word),
        Order::Signed(4) => fold_extremes(bytes, |word: i32| word),
        Order::Signed(8) => fold_extremes(bytes, |word: i64| word),
        Order::Float(2) => fold_extremes(bytes, |bits: i16| bits ^ (bits >> 15 & i16::MAX)),
        Order::Float(4) => fold_extremes(bytes, |bits: i32| bits ^ (bits >> 31 & i32::MAX)),
        Order::Float(_) => fold_extremes(bytes, |bits: i64| bits ^ (bits >> 63 & i64::MAX)),
        _ => wide_extremes(bytes),
    }
}

#[multiversion(targets = "simd")]
fn fold_extremes<T: Word + Into<i128>, F: Fn(T) -> T>(bytes: &[u8], key: F) -> [i128; 2] {
    let mut keys = T::view(bytes).iter().map(|&stored| key(T::load(stored)));
    let Some(first) = keys.next() else {
        return [i128::MAX, i128::MIN];
    };
    let (least, greatest) = keys.fold((first, first), |(least, greatest), key| {
        (least.min(key), greatest.max(key))
    });
    [least.into(), greatest.into()]
}

/// The extremes of 128-bit integers. Decimals nearly always fit in their low halves, which vector
/// instructions can compare.
#[multiversion(targets = "simd")]
fn wide_extremes(bytes: &[u8]) -> [i128; 2] {
    let mut least = i64::MAX;
    let mut greatest = i64::MIN;
    let mut excess = 0;
    for &[low, high] in i64::view(bytes).as_chunks::<2>().0 {
        let low = i64::load(low);
        let high = i64::load(high);
        least = least.min(low);
        greatest = greatest.max(low);
        excess |= high ^ (low >> 63);
    }
    if excess == 0 {
        [least.into(), greatest.into()]
    } else {
        fold_extremes(bytes, |word: i128| word)
    }
}
