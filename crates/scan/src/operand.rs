//! SQL's tests of a column against constants, as predicates. Every host's translator builds on
//! these.

use crate::{Comparison, Key, Order, Predicate, Set};

/// An orderable column, as a condition sees it.
///
/// A SQL condition is true, false or NULL. Each test passes just the rows for which the condition
/// equals `wanted`, so a host translates `NOT` by flipping `wanted`. A constant is `None` if it is
/// NULL.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    column: usize,
    order: Order,
    is_canonical: bool,
    factor: i128,
}

impl Operand {
    /// A position in the table's schema, whose values are compared as they are stored.
    pub fn new(column: usize, order: Order) -> Self {
        Self {
            column,
            order,
            is_canonical: false,
            factor: 1,
        }
    }

    /// Compares floats as SQL does: the two zeros are equal, and every NaN is one value above all
    /// numbers.
    ///
    /// The constants must then be [canonical](Order::canonical) too.
    pub fn canonical(self) -> Self {
        Self {
            is_canonical: true,
            ..self
        }
    }

    /// Multiplies the stored integers by `factor` before comparing them, as a cast to a finer
    /// decimal or time unit does.
    pub fn scaled(self, factor: i128) -> Self {
        Self { factor, ..self }
    }

    pub fn column(self) -> usize {
        self.column
    }

    pub fn order(self) -> Order {
        self.order
    }

    /// `operand comparison constant`, which is NULL for a NULL row.
    pub fn compare(self, comparison: Comparison, constant: Key, wanted: bool) -> Predicate {
        self.test(self.stored_values(comparison, constant), wanted, false)
    }

    /// `operand IS NULL`, which is never NULL.
    pub fn is_null(self, wanted: bool) -> Predicate {
        self.test(Set::nothing(), wanted, wanted)
    }

    /// `operand IS DISTINCT FROM constant`, which is never NULL.
    pub fn is_distinct_from(self, constant: Option<Key>, wanted: bool) -> Predicate {
        match constant {
            Some(constant) => self.test(
                self.stored_values(Comparison::NotEqual, constant),
                wanted,
                wanted,
            ),
            None => self.is_null(!wanted),
        }
    }

    /// `operand IN (constants)`, which is NULL for a NULL row, and is never false if a constant is
    /// NULL.
    pub fn is_in(self, constants: Vec<Option<Key>>, wanted: bool) -> Predicate {
        if !wanted && constants.contains(&None) {
            return Predicate::constant(false);
        }
        let stored = constants.into_iter().flatten().filter_map(|constant| {
            let (floor, is_exact) = self.unscale(constant);
            is_exact.then_some(floor)
        });
        self.test(Set::points(stored.collect()), wanted, false)
    }

    /// The greatest stored value that, once scaled, is at most the constant, and whether it equals
    /// the constant exactly.
    fn unscale(self, constant: Key) -> (Key, bool) {
        match constant {
            Key::Number(number) if self.factor > 1 => (
                Key::Number(number.div_euclid(self.factor)),
                number % self.factor == 0,
            ),
            unscaled => (unscaled, true),
        }
    }

    /// The stored values for which `operand comparison constant` is true.
    fn stored_values(self, comparison: Comparison, constant: Key) -> Set {
        use Comparison::*;
        let (floor, is_exact) = self.unscale(constant);
        match comparison {
            _ if is_exact => Set::comparing(comparison, floor),
            Equal => Set::nothing(),
            NotEqual => Set::everything(),
            Less | LessOrEqual => Set::comparing(LessOrEqual, floor),
            Greater | GreaterOrEqual => Set::comparing(Greater, floor),
        }
    }

    /// A condition that is true of the values in the set, and false of all others.
    fn test(self, mut set: Set, wanted: bool, nulls_pass: bool) -> Predicate {
        if self.is_canonical {
            set = set.of_canonical(self.order);
        }
        if !wanted {
            set = set.complement();
        }
        Predicate::within(self.column, self.order, set, nulls_pass)
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering;

    use super::*;

    type Holds = fn(Ordering) -> bool;

    const COMPARISONS: [(Comparison, Holds); 6] = [
        (Comparison::Equal, Ordering::is_eq),
        (Comparison::NotEqual, Ordering::is_ne),
        (Comparison::Less, Ordering::is_lt),
        (Comparison::LessOrEqual, Ordering::is_le),
        (Comparison::Greater, Ordering::is_gt),
        (Comparison::GreaterOrEqual, Ordering::is_ge),
    ];
    const DOUBLE: Order = Order::Float(8);

    fn passes(predicate: &Predicate, row: Option<Key>) -> bool {
        match (predicate, row) {
            (Predicate::Test(test), Some(key)) => test.set().unwrap().contains(&key),
            (Predicate::Test(test), None) => test.nulls_pass,
            (constant, _) => constant.is_true(),
        }
    }

    /// Checks a test against `sql`, which gives its three-valued answer for a row's scaled value.
    fn check(
        test: impl Fn(Operand, bool) -> Predicate,
        sql: impl Fn(Option<i128>) -> Option<bool>,
    ) {
        for factor in [1, 10] {
            for wanted in [true, false] {
                let predicate = test(Operand::new(0, Order::Signed(8)).scaled(factor), wanted);
                for row in (-25..=25).map(Some).chain([None]) {
                    let expected = sql(row.map(|stored| stored * factor)) == Some(wanted);
                    assert_eq!(
                        passes(&predicate, row.map(Key::Number)),
                        expected,
                        "{row:?} x {factor} is {wanted}"
                    );
                }
            }
        }
    }

    fn double(number: f64) -> Key {
        DOUBLE.key(&number.to_le_bytes())
    }

    #[test]
    fn a_comparison_is_null_for_a_null_row() {
        for (comparison, holds) in COMPARISONS {
            for constant in -21..=21 {
                check(
                    |operand, wanted| operand.compare(comparison, Key::Number(constant), wanted),
                    |row| Some(holds(row?.cmp(&constant))),
                );
            }
        }
    }

    #[test]
    fn tests_for_null_and_distinctness_are_never_null() {
        check(Operand::is_null, |row| Some(row.is_none()));
        for constant in [None, Some(-10), Some(-3), Some(0), Some(20)] {
            check(
                |operand, wanted| operand.is_distinct_from(constant.map(Key::Number), wanted),
                |row| Some(row != constant),
            );
        }
    }

    #[test]
    fn a_list_with_a_null_is_never_false() {
        for list in [
            &[Some(20), Some(-10), Some(3), Some(4)][..],
            &[Some(10), None],
            &[None],
        ] {
            let keys: Vec<_> = list.iter().map(|item| item.map(Key::Number)).collect();
            let sql = |row: Option<i128>| {
                let is_found = list.contains(&Some(row?));
                (is_found || !list.contains(&None)).then_some(is_found)
            };
            check(|operand, wanted| operand.is_in(keys.clone(), wanted), sql);
        }
    }

    #[test]
    fn canonical_floats_have_one_zero_and_one_nan() {
        let ranked = [
            (f64::NEG_INFINITY, 0),
            (-1.5, 1),
            (-0.0, 2),
            (0.0, 2),
            (f64::INFINITY, 3),
            (f64::NAN, 4),
            (-f64::NAN, 4),
        ];
        let operand = Operand::new(0, DOUBLE).canonical();
        for (comparison, holds) in COMPARISONS {
            for (constant, constant_rank) in ranked {
                for wanted in [true, false] {
                    let predicate =
                        operand.compare(comparison, DOUBLE.canonical(double(constant)), wanted);
                    for (row, rank) in ranked {
                        let expected = holds(i32::cmp(&rank, &constant_rank)) == wanted;
                        assert_eq!(
                            passes(&predicate, Some(double(row))),
                            expected,
                            "{row} {comparison:?} {constant}"
                        );
                    }
                }
            }
        }
    }

    #[test]
    fn other_floats_keep_their_total_order() {
        let negative = Operand::new(0, DOUBLE).compare(Comparison::Less, double(0.0), true);
        assert!(passes(&negative, Some(double(-0.0))));
        assert!(passes(&negative, Some(double(-f64::NAN))));
    }
}
