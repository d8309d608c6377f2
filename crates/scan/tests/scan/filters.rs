//! Static and dynamic predicates, and the zones that they skip.

use std::sync::Arc;

use pennon_scan::{Comparison, Dynamic, Key, Like, Options, Order, Predicate, Scan, Set};

use crate::fixture::{ID, NUMBER, TEXT, live_ids, number, run, scan, text};

/// A predicate, and the same condition on a row's id.
type Condition = (Predicate, Box<dyn Fn(i64) -> bool>);

fn compare(column: usize, comparison: Comparison, value: i128, nulls_pass: bool) -> Predicate {
    let set = Set::comparing(comparison, Key::Number(value));
    Predicate::within(column, Order::Signed(8), set, nulls_pass)
}

fn like(pattern: &str, negated: bool) -> Predicate {
    Predicate::like(TEXT, Like::parse(pattern, None).unwrap(), negated)
}

fn conditions() -> Vec<Condition> {
    vec![
        (
            compare(ID, Comparison::Less, 4097, false),
            Box::new(|id| id < 4097),
        ),
        (
            compare(ID, Comparison::Equal, 20_001, false),
            Box::new(|id| id == 20_001),
        ),
        (
            compare(NUMBER, Comparison::Greater, 40, false),
            Box::new(|id| number(id).is_some_and(|n| n > 40)),
        ),
        (
            compare(NUMBER, Comparison::NotEqual, 45, true),
            Box::new(|id| number(id) != Some(45)),
        ),
        (
            Predicate::within(NUMBER, Order::Signed(8), Set::nothing(), true),
            Box::new(|id| number(id).is_none()),
        ),
        (
            like("é1%", false),
            Box::new(|id| text(id).is_some_and(|text| text.starts_with("é1"))),
        ),
        (
            like("%6-%", true),
            Box::new(|id| text(id).is_some_and(|text| !text.contains("6-"))),
        ),
    ]
}

#[test]
fn every_pair_of_conditions_passes_the_rows_that_a_loop_does() {
    let scan = scan(&Arc::default());
    let conditions = conditions();
    let pairs = conditions
        .iter()
        .flat_map(|first| conditions.iter().map(move |second| (first, second)));
    for (index, ((first, passes_first), (second, passes_second))) in pairs.enumerate() {
        let options = Options {
            pruning: index % 2 == 0,
            ..Options::default()
        };
        let passing = |filter| {
            run(
                Scan {
                    filter,
                    options,
                    ..scan.clone()
                },
                1 + index % 3,
            )
            .0
        };
        let terms = [first.clone(), second.clone()];

        let both: Vec<_> = live_ids()
            .filter(|&id| passes_first(id) && passes_second(id))
            .collect();
        assert_eq!(passing(Predicate::all(terms.clone())), both, "pair {index}");
        let either: Vec<_> = live_ids()
            .filter(|&id| passes_first(id) || passes_second(id))
            .collect();
        assert_eq!(passing(Predicate::any(terms)), either, "pair {index}");
    }
}

#[test]
fn a_second_scan_skips_zones_by_what_the_first_saw() {
    let scan = Scan {
        filter: compare(ID, Comparison::Equal, 5000, false),
        ..scan(&Arc::default())
    };
    assert_eq!(run(scan.clone(), 2).0, [5000]);
    let (ids, counters) = run(scan, 2);
    assert_eq!(ids, [5000]);
    assert_eq!(counters.zones_skipped, 8);
    assert!(counters.rows_scanned <= 4096);
}

struct Fixed(Predicate);

impl Dynamic for Fixed {
    fn generation(&self) -> u64 {
        1
    }

    fn current(&self) -> Predicate {
        self.0.clone()
    }
}

#[test]
fn a_dynamic_filter_drops_rows_as_a_static_one_does() {
    let threshold = Arc::new(Fixed(compare(
        ID,
        Comparison::GreaterOrEqual,
        29_990,
        false,
    )));
    let (ids, _) = run(
        Scan {
            dynamic: vec![threshold],
            ..scan(&Arc::default())
        },
        1,
    );
    assert_eq!(
        ids,
        live_ids().filter(|&id| id >= 29_990).collect::<Vec<_>>()
    );
}

#[test]
fn the_greatest_number_is_a_key_like_any_other() {
    let greatest = Key::Number(i128::MAX);
    let passes = |comparison| Set::comparing(comparison, greatest.clone()).contains(&greatest);
    assert!(passes(Comparison::Equal) && passes(Comparison::LessOrEqual));
    assert!(!passes(Comparison::NotEqual) && !passes(Comparison::Greater));
}
