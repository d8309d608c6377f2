//! Holes in a log, and damage to a shard's manifest.

use std::fs;

use pennon_format::{ErrorKind, Version};
use pennon_table::{check_latest, compact, flush};

use super::*;

fn assert_damaged<T>(outcome: Result<T>, naming: &str) {
    let error = outcome.err().expect("the damage went unnoticed");
    assert!(
        error.kind() == ErrorKind::Damaged && error.to_string().contains(naming),
        "{error}"
    );
}

#[test]
fn a_hole_of_any_length_is_an_error() {
    const ENTRIES: usize = 150;
    for hole in [
        0..9,
        3..12,
        1..ENTRIES,
        60..131,
        131..ENTRIES,
        100..ENTRIES + 1,
    ] {
        let (_folder, store) = create(3, 10);
        let writer = writer(&store);
        write(&writer, Write::Upsert, all([0], 1)).unwrap();
        // This process has then read the log up to its second entry.
        read(&store);
        (1..ENTRIES as i64).for_each(|id| write(&writer, Write::Upsert, all([id], 1)).unwrap());
        files(&store, "/wal/")[hole]
            .iter()
            .for_each(|path| store.delete(path).unwrap());

        assert_damaged(Snapshot::latest(&store), "gap");
        assert_damaged(Snapshot::latest(&elsewhere(&store)), "gap");
        assert_damaged(flush(&store, &job()), "gap");
        assert_damaged(compact(&store, &job()), "gap");
        assert_damaged(
            write(&super::writer(&store), Write::Upsert, all([0], 2)),
            "gap",
        );
        let problems = check_latest(&store, &job()).unwrap().problems;
        assert!(
            matches!(&problems[..], [problem] if problem.contains("gap")),
            "{problems:?}"
        );
        assert_eq!(
            rows(&Snapshot::at(&store, &Version::Number(2)).unwrap()),
            all(0..3, 0)
        );
    }
}

#[test]
fn any_damage_to_a_shards_manifest_is_an_error() {
    let (_folder, store) = create(3, 10);
    upsert(&store, all([1], 1));
    flush(&store, &job()).unwrap();
    let place = store.locate(&files(&store, ".binpb").pop().unwrap());
    let bytes = fs::read(&place).unwrap();
    for bit in 0..bytes.len() * 8 {
        let mut flipped = bytes.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        fs::write(&place, flipped).unwrap();
        assert_damaged(Snapshot::latest(&elsewhere(&store)), &place);
    }
    for length in 0..bytes.len() {
        fs::write(&place, &bytes[..length]).unwrap();
        assert_damaged(Snapshot::latest(&elsewhere(&store)), &place);
    }
    files(&store, "/manifest/")
        .iter()
        .for_each(|path| store.delete(path).unwrap());
    assert_damaged(Snapshot::latest(&elsewhere(&store)), "no manifest");
}

#[test]
fn check_reads_what_this_process_has_cached_or_hidden() {
    let (_folder, store) = create(3, 10);
    let (data, _) = store.walk("data").unwrap().remove(0);
    upsert(&store, all(0..3, 1));
    assert_eq!(read(&store), as_map(&all(0..3, 1)));
    let entry = files(&store, "/wal/").remove(0);
    for path in [&data, &entry] {
        let bytes = store.read(path).unwrap();
        fs::write(store.locate(path), &bytes[..bytes.len() / 2]).unwrap();
        let problems = check_latest(&store, &job()).unwrap().problems;
        assert!(
            problems.iter().any(|problem| problem.contains(path)),
            "{problems:?}"
        );
    }
}
