//! Each change to the base table, on a table with a fresh tier and on one without, dies at every
//! step in turn.

use std::sync::Mutex;

use pennon_scan::{Key, Order, Predicate, Set};
use pennon_table::{MergeOptions, Mode, check, compact, merge, transact};
use rand::prelude::*;

use super::disk::Disk;
use super::*;

fn fails_whole(change: impl Fn(&Store) -> Result<()>, expect: impl Fn(&mut Map)) {
    for has_tier in [false, true] {
        for steps in 0.. {
            let (_folder, store) = create(6, 2);
            if has_tier {
                upsert(&store, all([1, 20], 7));
            }
            let before = read(&store);
            let disk = Arc::new(Mutex::new(Disk::default()));
            let mut after = before.clone();
            expect(&mut after);

            disk.lock().unwrap().steps_left = Some(steps);
            let outcome = change(&Disk::store(&disk, store.root()));
            let has_failed = disk.lock().unwrap().has_failed;
            disk.lock()
                .unwrap()
                .cut_power(&mut StdRng::seed_from_u64(steps.into()));

            let store = elsewhere(&store);
            let found = read(&store);
            let case = format!("after {steps} steps, tier: {has_tier}, {outcome:?}");
            assert!(
                found == after || found == before && outcome.is_err(),
                "{case}: {found:?}"
            );
            assert!(
                outcome
                    .err()
                    .is_none_or(|error| error.to_string().contains("the process has died")),
                "{case}"
            );
            assert!(
                check(&Snapshot::latest(&store).unwrap(), &job())
                    .unwrap()
                    .problems
                    .is_empty(),
                "{case}"
            );
            if found != after {
                change(&store).expect(&case);
                assert_eq!(read(&store), after, "{case}");
            }
            if !has_failed {
                assert!(steps > 5, "the disk saw too little");
                break;
            }
        }
    }
}

#[test]
fn an_append() {
    let options = ImportOptions::default()
        .mode(Mode::Append)
        .rows_per_fragment(2);
    fails_whole(
        |store| import(store, feed(all(6..9, 1)), &options, &job()).map(drop),
        |map| map.extend(all(6..9, 1)),
    );
}

#[test]
fn an_overwrite() {
    let options = ImportOptions::default().mode(Mode::Overwrite);
    let overwrite = |store: &Store| import(store, feed(all(6..9, 1)), &options, &job()).map(drop);
    fails_whole(overwrite, |map| *map = as_map(&all(6..9, 1)));
}

#[test]
fn a_merge() {
    let upsert = |store: &Store| {
        merge(
            store,
            feed(all([1, 4, 9], 1)),
            &MergeOptions::default(),
            &job(),
        )
        .map(drop)
    };
    fails_whole(upsert, |map| map.extend(all([1, 4, 9], 1)));
}

#[test]
fn a_delete() {
    let delete = |store: &Store| {
        let job = job();
        let change = transact(store, &job, |transaction| {
            let three = Set::points(vec![Key::Number(3)]);
            let scan = Scan {
                filter: Predicate::within(0, Order::Signed(8), three, false),
                ..transaction.snapshot.scan(vec![2])
            };
            let queue = Queue::new(Arc::new(Plan::new(scan, 1, &job.meter)?), &job.meter);
            transaction.apply(pennon_table::RowChanges {
                deleted: Some(Box::new(Worker::new(&queue))),
                ..Default::default()
            })
        });
        change.map(drop)
    };
    fails_whole(delete, |map| _ = map.remove(&3));
}

#[test]
fn a_compaction_and_a_vacuum() {
    fails_whole(
        |store| {
            compact(store, &job())
                .and_then(|_| vacuum_all(store))
                .map(drop)
        },
        |_| {},
    );
}
