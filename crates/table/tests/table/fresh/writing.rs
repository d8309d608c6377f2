//! Upserts, flushes and folds.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Duration;

use pennon_format::{ErrorKind, Step};
use pennon_table::{MergeOptions, Mode, compact, flush, merge};

use super::*;

/// The same table, with a call before each step on a log entry.
fn watching_entries(store: &Store, watch: impl Fn(Step) + Send + Sync + 'static) -> Store {
    let watcher = Arc::new(move |step, path: &Path| {
        path.extension()
            .filter(|&extension| extension == "arrow")
            .inspect(|_| watch(step));
        Ok(())
    });
    Store::open(
        store.root(),
        &StoreOptions {
            watcher: Some(watcher),
            ..StoreOptions::new(&RESOURCES)
        },
    )
    .unwrap()
}

fn assert_fenced(outcome: Result<()>) {
    let error = outcome.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Conflict && error.to_string().contains("fenced"),
        "{error}"
    );
}

#[test]
fn writes_that_wait_together_share_a_sync() {
    const THREADS: usize = 16;
    let (_folder, store) = create(0, 10);
    let slow = watching_entries(&store, |step| {
        thread::sleep(Duration::from_millis(if step == Step::Sync {
            200
        } else {
            0
        }))
    });
    let writer = &writer(&slow);
    let start = &Barrier::new(THREADS);
    thread::scope(|scope| {
        for id in 0..THREADS as i64 {
            scope.spawn(move || {
                start.wait();
                write(writer, Write::Upsert, all([id], 1)).unwrap();
            });
        }
    });
    assert_eq!(read(&store), as_map(&all(0..THREADS as i64, 1)));
    assert!(files(&store, "/wal/").len() < THREADS / 2);
}

#[test]
fn the_writers_of_one_machine_share_an_epoch() {
    let (_folder, store) = create(0, 10);
    let streaming = writer(&store);
    for id in (0..30).step_by(3) {
        write(&streaming, Write::Upsert, all([id], 1)).unwrap();
        upsert(&store, all([id + 1], 1));
        merge(
            &store,
            feed(all([id + 2], 1)),
            &MergeOptions::default(),
            &job(),
        )
        .unwrap();
        vacuum_all(&store).unwrap();
    }
    assert_eq!(read(&store), as_map(&all(0..30, 1)));
    assert_eq!(
        files(&store, "/wal/").len(),
        2,
        "only the epoch's first entry and the last one stay"
    );
}

#[test]
fn a_write_into_a_vacuumed_position_is_not_lost() {
    let (_folder, store) = create(0, 10);
    let idle = writer(&store);
    write(&idle, Write::Upsert, all([0], 1)).unwrap();
    (1..4).for_each(|id| upsert(&store, all([id], 1)));
    compact(&store, &job()).unwrap();
    vacuum_all(&store).unwrap();
    write(&idle, Write::Upsert, all([4], 1)).unwrap();
    assert_eq!(read(&store), as_map(&all(0..5, 1)));
}

#[test]
fn another_machine_fences_a_writer_for_good() {
    let (_folder, store) = create(0, 10);
    let first = writer(&store);
    write(&first, Write::Upsert, all([0], 1)).unwrap();
    change_machine(&store);
    compact(&store, &job()).unwrap();
    write(&first, Write::Upsert, all([1], 1)).unwrap();
    assert!(first.is_current().unwrap());

    upsert(&store, all([2], 1));
    compact(&store, &job()).unwrap();
    vacuum_all(&store).unwrap();
    assert!(!first.is_current().unwrap());
    (0..2).for_each(|_| assert_fenced(write(&first, Write::Upsert, all([3], 1))));
    assert_eq!(read(&store), as_map(&all(0..3, 1)));
}

#[test]
fn a_write_is_not_acknowledged_if_the_table_was_overwritten_under_it() {
    let (_folder, store) = create(2, 10);
    let interference = Arc::new(Mutex::new(None::<Store>));
    let pending = interference.clone();
    let overwrite = move |step| {
        if let Some(store) = pending.lock().unwrap().take_if(|_| step == Step::Publish) {
            change_machine(&store);
            import(
                &store,
                feed(all([9], 9)),
                &ImportOptions::default().key(["id"]).mode(Mode::Overwrite),
                &job(),
            )
            .unwrap();
        }
    };
    let streaming = writer(&watching_entries(&store, overwrite));
    write(&streaming, Write::Upsert, all([5], 1)).unwrap();
    *interference.lock().unwrap() = Some(store.clone());
    assert_fenced(write(&streaming, Write::Upsert, all([6], 1)));
    upsert(&store, all([8], 9));
    assert_eq!(read(&store), as_map(&all([8, 9], 9)));
}

#[test]
fn vacuum_counts_from_the_fold() {
    let (_folder, store) = create(2, 10);
    (0..3).for_each(|id| upsert(&store, all([id], 1)));
    flush(&store, &job()).unwrap();
    let age_tier = || {
        for path in files(&store, "") {
            let file = std::fs::File::open(store.locate(&path)).unwrap();
            file.set_modified(std::time::SystemTime::now() - Duration::from_secs(30 * 24 * 3600))
                .unwrap();
        }
    };
    age_tier();
    compact(&store, &job()).unwrap();
    vacuum(&store, &VacuumOptions::default(), &job()).unwrap();
    assert_eq!(
        (files(&store, "/data/").len(), files(&store, "/wal/").len()),
        (1, 2)
    );
    age_tier();
    vacuum(&store, &VacuumOptions::default(), &job()).unwrap();
    assert_eq!(
        (files(&store, "_gen_").len(), files(&store, ".binpb").len()),
        (0, 1)
    );
    upsert(&store, all([3], 1));
    assert_eq!(read(&store), as_map(&all(0..4, 1)));
}

#[test]
fn a_writer_keeps_the_tier_small() {
    let (_folder, store) = create(100, 1000);
    let writer = Writer::open(&store, Some(Default::default()), &job()).unwrap();
    for round in 1..=20 {
        (0..260).for_each(|id| write(&writer, Write::Upsert, all([id], round)).unwrap());
        writer.finish().unwrap();
        let snapshot = Snapshot::latest(&elsewhere(&store)).unwrap();
        let unflushed = snapshot
            .sources
            .iter()
            .filter(|source| source.fragment().is_none())
            .map(|source| source.rows());
        assert!(snapshot.sources.len() <= 9 && unflushed.sum::<u32>() <= 256);
    }
    assert_eq!(read(&store), as_map(&all(0..260, 20)));
}

/// Each write sets every key to the next number, so a consistent snapshot has one value, and never
/// an old one.
#[test]
fn readers_see_whole_writes_beside_compactors_and_vacuum() {
    let (_folder, store) = create(50, 20);
    let store = &store;
    let acknowledged = &AtomicI64::new(0);
    let is_done = &AtomicBool::new(false);
    // Vacuum removes files from under the others, which is an error for them, and never a wrong
    // answer.
    let may_lose_files = |outcome: Result<()>| {
        outcome.err().inspect(|error| {
            assert!(
                matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Conflict),
                "{error}"
            )
        })
    };
    let look = |store: &Store| {
        let at_least = acknowledged.load(Ordering::SeqCst);
        let found = run(Snapshot::latest(store)?.scan(vec![0, 1]), &Arc::default())?;
        assert!(found[0].1 >= Some(at_least));
        assert_eq!(as_map(&found), as_map(&all(0..50, found[0].1.unwrap())));
        Ok(())
    };
    let chores: [&(dyn Fn() -> Result<()> + Sync); 6] = [
        &|| look(store),
        &|| look(&elsewhere(store)),
        &|| compact(store, &job()).map(drop),
        &|| compact(store, &job()).map(drop),
        &|| flush(store, &job()).map(drop),
        &|| vacuum_all(store).map(drop),
    ];
    thread::scope(|scope| {
        for chore in chores {
            scope.spawn(move || {
                while !is_done.load(Ordering::SeqCst) {
                    may_lose_files(chore());
                    thread::sleep(Duration::from_millis(2));
                }
            });
        }
        let writer = writer(store);
        let written = (1..=400).try_for_each(|value| {
            thread::sleep(Duration::from_millis(3));
            write(&writer, Write::Upsert, all(0..50, value))
                .map(|()| acknowledged.store(value, Ordering::SeqCst))
        });
        is_done.store(true, Ordering::SeqCst);
        written.unwrap();
    });
    assert_eq!(read(store), as_map(&all(0..50, 400)));
}
