//! A long stream of one-row statements keeps its rows, their order and its versions, and leaves few
//! fragments.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::fixture::Database;

#[test]
fn tiny_fragments_are_absorbed_by_the_statements_that_follow() {
    let first = Database::new(2);
    first.rows("CREATE TABLE t (id BIGINT PRIMARY KEY, step BIGINT)");
    // Each must see the other's commits, also once it has stopped listing the versions.
    let second = Database::new(1);
    second.session.register("t", &first.path("t")).unwrap();
    let table = first.session.open(&first.path("t")).unwrap();

    let mut random = StdRng::seed_from_u64(5);
    // Each row's id, by the step that last wrote it. That is also their stored order.
    let mut model = BTreeMap::new();
    let mut most_fragments = 0;
    for step in 0..800 {
        let database = [&first, &second][random.random_range(0..2)];
        let chosen = model
            .keys()
            .nth(random.random_range(0..=model.len()))
            .copied();
        match (random.random_range(0..10), chosen) {
            (0, Some(old)) => {
                database.rows(&format!("DELETE FROM t WHERE step = {old}"));
                model.remove(&old);
            }
            (1..5, Some(old)) => {
                database.rows(&format!("UPDATE t SET step = {step} WHERE step = {old}"));
                let id = model.remove(&old).unwrap();
                model.insert(step, id);
            }
            _ => {
                database.rows(&format!("INSERT INTO t VALUES ({step}, {step})"));
                model.insert(step, step);
            }
        }
        assert_eq!(table.version().unwrap(), step + 2);
        most_fragments = most_fragments.max(table.info().unwrap().fragments);
    }

    let expected: Vec<_> = model
        .iter()
        .map(|(step, id)| format!("{id} {step}"))
        .collect();
    assert_eq!(first.rows("SELECT * FROM t"), expected);
    assert!(expected.len() > 300);
    assert_eq!(most_fragments, 256);
}
