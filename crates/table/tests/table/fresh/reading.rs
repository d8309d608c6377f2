//! Queries over a fresh tier.

use std::fs;

use pennon_format::{ErrorKind, Version, ZONE_ROWS};
use pennon_scan::{Counters, Key, Order, Predicate, Set};
use pennon_table::{analyze, compact, flush, info};

use super::*;

const ZONE: i64 = ZONE_ROWS as i64;

fn lookup(snapshot: &Snapshot, column: usize, value: i64) -> Scan {
    let filter = Predicate::within(
        column,
        Order::Signed(8),
        Set::points(vec![Key::Number(value.into())]),
        false,
    );
    Scan {
        filter,
        ..snapshot.scan(vec![0, 1])
    }
}

fn measured(scan: Scan) -> (Vec<Row>, Counters) {
    let meter = Arc::default();
    (run(scan, &meter).unwrap(), meter.counters())
}

/// The number of live rows, and the rows that were scanned to find the masks.
fn count(store: &Store) -> (u32, u64) {
    let snapshot = Snapshot::latest(store).unwrap();
    let meter = Arc::default();
    (
        snapshot
            .sources
            .iter()
            .map(|source| source.live_rows(&meter).unwrap())
            .sum(),
        meter.counters().rows_scanned,
    )
}

/// Ten zones in two fragments, under three generations that each touch every zone.
fn with_generations() -> (TempDir, Store) {
    let (folder, store) = create(10 * ZONE, 5 * ZONE_ROWS);
    for generation in 1..=3 {
        upsert(
            &store,
            all((0..10 * ZONE).step_by(10 * generation as usize), generation),
        );
        flush(&store, &job()).unwrap();
    }
    (folder, store)
}

#[test]
fn stored_order_is_newest_first() {
    let (_folder, store) = create(3, 10);
    upsert(&store, all([6, 1, 5], 1));
    flush(&store, &job()).unwrap();
    upsert(&store, all([9, 8], 2));
    upsert(&store, [(7, Some(3)), (5, Some(3)), (7, None)]);
    let expected = [
        vec![(5, Some(3)), (7, None)],
        all([9, 8], 2),
        all([1, 6], 1),
        all([0, 2], 0),
    ]
    .concat();
    assert_eq!(rows(&Snapshot::latest(&store).unwrap()), expected);
}

#[test]
fn a_page_opens_only_the_sources_that_fill_it() {
    let (_folder, store) = with_generations();
    files(&store, "_pennon")
        .iter()
        .for_each(|path| store.delete(path).unwrap());
    let (found, counters) = measured(page(&Snapshot::latest(&elsewhere(&store)).unwrap(), 10, 3));
    assert_eq!(
        (found, counters.sources_opened),
        (all([300, 330, 360], 3), 1)
    );
}

#[test]
fn a_page_is_full_however_many_rows_are_hidden() {
    let (_folder, store) = create(3 * ZONE, ZONE_ROWS * 2);
    delete(&store, 0..3 * ZONE - 3);
    let snapshot = Snapshot::latest(&store).unwrap();
    assert_eq!(
        measured(page(&snapshot, 0, 3)).0,
        all(3 * ZONE - 3..3 * ZONE, 0)
    );
    assert_eq!(measured(page(&snapshot, 2, 3)).0, all([3 * ZONE - 1], 0));
}

#[test]
fn a_new_write_extends_the_masks_through_a_pruned_scan() {
    let (_folder, store) = with_generations();
    assert_eq!(count(&store), (10 * ZONE as u32, 0));
    for id in 1..=20 {
        delete(&store, [id]);
        let (rows, scanned) = count(&store);
        assert_eq!(i64::from(rows), 10 * ZONE - id);
        assert!(scanned < 3 * ZONE as u64, "{scanned} rows were scanned");
    }
    assert_eq!(count(&store).1, 0);
    assert!(Snapshot::latest(&store).unwrap().fresh_sources().len() < 10);
}

#[test]
fn masks_that_are_missing_or_damaged_are_found_again() {
    let (_folder, store) = with_generations();
    let expected = read(&store);
    let masks = files(&store, "masks");
    assert_eq!(count(&elsewhere(&store)), (10 * ZONE as u32, 0));
    let mut bytes = store.read(&masks[0]).unwrap().to_vec();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    // One is another generation's.
    fs::copy(store.locate(&masks[0]), store.locate(&masks[1])).unwrap();
    fs::write(store.locate(&masks[0]), bytes).unwrap();
    store.delete(&masks[2]).unwrap();
    assert_eq!(read(&elsewhere(&store)), expected);
    assert!(count(&elsewhere(&store)).1 > 10 * ZONE as u64);
    assert_eq!(
        files(&store, "masks").len(),
        2,
        "a read wrote to the dataset"
    );

    analyze(&Snapshot::latest(&elsewhere(&store)).unwrap(), &job()).unwrap();
    assert_eq!(count(&elsewhere(&store)), (10 * ZONE as u32, 0));
}

#[test]
fn a_source_in_which_no_row_passes_needs_no_mask() {
    let (_folder, store) = with_generations();
    files(&store, "masks")
        .iter()
        .for_each(|path| store.delete(path).unwrap());
    let snapshot = Snapshot::latest(&elsewhere(&store)).unwrap();
    assert_eq!(measured(lookup(&snapshot, 0, 7)).0, all([7], 0));
    let is_masked: Vec<_> = snapshot
        .sources
        .iter()
        .map(|source| source.known_live_rows().is_some())
        .collect();
    assert_eq!(is_masked, [false, false, false, true, false]);
}

#[test]
fn a_filter_never_enters_a_mask() {
    let (_folder, store) = create(2 * ZONE, ZONE_ROWS * 2);
    upsert(&store, all([7, ZONE + 7], 1));
    let snapshot = Snapshot::latest(&store).unwrap();
    assert_eq!(measured(lookup(&snapshot, 0, 7)).0, all([7], 1));
    assert_eq!(
        measured(lookup(&snapshot, 0, ZONE + 7)).0,
        all([ZONE + 7], 1)
    );
    assert_eq!(
        measured(lookup(&snapshot, 1, 0)).0.len() as i64,
        2 * ZONE - 2
    );
}

#[test]
fn a_snapshot_and_its_pin_outlast_writes_but_not_their_files() {
    let (_folder, store) = with_generations();
    upsert(&store, all([1], 4));
    let [before, untouched] =
        [&store, &elsewhere(&store)].map(|store| Snapshot::latest(store).unwrap());
    let expected = rows(&before);
    delete(&store, 0..100);
    compact(&store, &job()).unwrap();
    assert_eq!(
        rows(&Snapshot::from_pin(&elsewhere(&store), &before.pin()).unwrap()),
        expected
    );

    vacuum_all(&store).unwrap();
    assert_eq!(
        run(untouched.scan(vec![0, 1]), &Arc::default())
            .unwrap_err()
            .kind(),
        ErrorKind::NotFound
    );
    assert!(Snapshot::from_pin(&elsewhere(&store), &before.pin()).is_err());
    assert!(Snapshot::from_pin(&store, &before.pin()[..20]).is_err());
}

#[test]
fn a_version_that_was_asked_for_is_the_base_alone() {
    let (_folder, store) = create(3, 10);
    upsert(&store, all([2, 3], 1));
    delete(&store, [0]);
    let latest = Snapshot::latest(&store).unwrap();
    let described = info(&latest).unwrap();
    assert_eq!(
        (described.rows, described.fresh_rows, described.stale_rows),
        (3, 2, 2)
    );
    let base = Snapshot::at(&store, &Version::Number(described.version)).unwrap();
    assert_eq!(
        (
            rows(&base),
            base.omits_fresh_rows(),
            latest.omits_fresh_rows()
        ),
        (all(0..3, 0), true, false)
    );
    compact(&store, &job()).unwrap();
    assert!(!base.omits_fresh_rows());
}

#[test]
fn any_damage_to_an_entry_is_an_error() {
    let (_folder, store) = create(3, 10);
    (1..=3).for_each(|id| upsert(&store, all([id], 1)));
    let path = files(&store, "/wal/").swap_remove(2);
    let place = store.locate(&path);
    let bytes = store.read(&path).unwrap();
    let is_refused = |what: &str| {
        let error = Snapshot::latest(&elsewhere(&store))
            .err()
            .unwrap_or_else(|| panic!("{what} went unnoticed"));
        assert!(
            error.kind() == ErrorKind::Damaged && error.to_string().contains(&place),
            "{what}: {error}"
        );
    };
    const TRAILER_BYTES: usize = 16;
    for at in 0..bytes.len() {
        let mut flipped = bytes.to_vec();
        flipped[at] ^= 1 << (at % 8);
        fs::write(&place, flipped).unwrap();
        is_refused(&format!("a flip in byte {at}"));
        if at != bytes.len() - TRAILER_BYTES {
            fs::write(&place, &bytes[..at]).unwrap();
            is_refused(&format!("a cut at byte {at}"));
        }
    }
    fs::remove_file(&place).unwrap();
    is_refused("a gap");
    assert_eq!(
        flush(&store, &job()).unwrap_err().kind(),
        ErrorKind::Damaged
    );
    assert_eq!(
        write(&writer(&store), Write::Upsert, all([9], 9))
            .unwrap_err()
            .kind(),
        ErrorKind::Damaged
    );
}
