//! A writer stalls just before or just after its manifest takes its name, while others commit and
//! vacuum.

use std::path::Path;
use std::sync::Mutex;

use pennon_format::{ErrorKind, Step, list_versions};
use pennon_table::{MergeOptions, Mode, WhenMatched, WhenNotMatched, check, compact, merge};

use super::*;

const BEFORE: Step = Step::Publish;
const AFTER: Step = Step::SyncFolder;

/// The same table, whose first commit calls `meanwhile` at one step.
fn stalling(store: &Store, at: Step, meanwhile: impl FnOnce(&Store) + Send + 'static) -> Store {
    let others = elsewhere(store);
    let pending = Mutex::new(Some(meanwhile));
    let has_reached_manifest = Mutex::new(false);
    let watcher = Arc::new(move |step, path: &Path| {
        let mut has_reached_manifest = has_reached_manifest.lock().unwrap();
        *has_reached_manifest |=
            step == Step::Publish && path.parent() == Some(others.locate("_versions").as_ref());
        if let Some(meanwhile) = pending
            .lock()
            .unwrap()
            .take_if(|_| *has_reached_manifest && step == at)
        {
            // The clock of a file system ticks only every few milliseconds.
            std::thread::sleep(std::time::Duration::from_millis(20));
            change_machine(&others);
            meanwhile(&others);
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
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

fn append(store: &Store, id: i64) -> Result<u64> {
    let options = ImportOptions::default().mode(Mode::Append);
    import(store, feed(all([id], 1)), &options, &job()).map(|change| change.version)
}

fn remove(store: &Store, id: i64) -> Result<u64> {
    let options = MergeOptions::default()
        .when_matched(WhenMatched::Delete)
        .when_not_matched(WhenNotMatched::Ignore);
    merge(store, feed(all([id], 1)), &options, &job()).map(|change| change.deleted)
}

fn append_twice_and_vacuum(store: &Store) {
    append(store, 10).unwrap();
    append(store, 11).unwrap();
    vacuum_all(store).unwrap();
}

fn assert_holds(
    store: &Store,
    old: impl IntoIterator<Item = i64>,
    new: impl IntoIterator<Item = i64>,
) {
    vacuum_all(store).unwrap();
    assert_eq!(
        read(&elsewhere(store)),
        as_map(&[all(old, 0), all(new, 1)].concat())
    );
    assert_eq!(
        check(&Snapshot::latest(&elsewhere(store)).unwrap(), &job())
            .unwrap()
            .problems,
        [""; 0]
    );
}

#[test]
fn an_append_into_a_freed_number_is_made_again() {
    let (_folder, store) = create(3, 10);
    assert_eq!(
        append(&stalling(&store, BEFORE, append_twice_and_vacuum), 5).unwrap(),
        4
    );
    let versions: Vec<_> = list_versions(&store)
        .unwrap()
        .iter()
        .map(|file| file.version)
        .collect();
    assert_eq!(versions, [3, 4]);
    assert_holds(&store, 0..3, [5, 10, 11]);
}

#[test]
fn an_append_that_others_built_on_is_not_made_again() {
    let (_folder, store) = create(3, 10);
    assert_eq!(
        append(&stalling(&store, AFTER, append_twice_and_vacuum), 5).unwrap(),
        2
    );
    assert_holds(&store, 0..3, [5, 10, 11]);
}

#[test]
fn a_delete_counts_once_on_either_side() {
    for at in [BEFORE, AFTER] {
        for vacuums in [false, true] {
            let (_folder, store) = create(4, 10);
            let delete_others = move |store: &Store| {
                remove(store, 1).unwrap();
                if vacuums {
                    append_twice_and_vacuum(store);
                }
            };
            let outcome = remove(&stalling(&store, at, delete_others), 0);
            // With its deletion file replaced and its version gone, nothing shows who deleted the
            // row.
            match (at, vacuums) {
                (AFTER, true) => {
                    assert!(outcome.unwrap_err().to_string().contains("may or may not"))
                }
                _ => assert_eq!(outcome.unwrap(), 1),
            }
            assert_holds(&store, 2..4, (10..12).filter(|_| vacuums));
        }
    }
}

#[test]
fn a_freed_number_shows_through_a_compaction() {
    let (_folder, store) = create(3, 10);
    let compact_too = |store: &Store| {
        append(store, 10).unwrap();
        compact(store, &job()).unwrap();
        vacuum_all(store).unwrap();
    };
    append(&stalling(&store, BEFORE, compact_too), 5).unwrap();
    assert_holds(&store, 0..3, [5, 10]);
}

#[test]
fn a_fold_into_a_freed_number_trims_nothing() {
    let (_folder, store) = create(3, 10);
    upsert(&store, all([1, 5], 1));
    let commit_without_folding = |store: &Store| {
        for _ in 0..2 {
            let latest = pennon_format::Manifest::latest(store).unwrap();
            let nothing = pennon_format::Edit::Append { added: Vec::new() };
            pennon_format::commit(&pennon_format::Staging::new(store), Some(&latest), &nothing)
                .unwrap()
                .unwrap();
        }
        vacuum_all(store).unwrap();
    };
    let done = compact(&stalling(&store, BEFORE, commit_without_folding), &job()).unwrap();
    assert_eq!((done.fresh_rows_folded, done.fresh_rows_left), (2, 0));
    assert_holds(&store, [0, 2], [1, 5]);
}

#[test]
fn a_creation_into_a_freed_number_is_refused() {
    let (folder, _) = create(0, 10);
    let store = Store::open(
        folder.path().join("new.lance").to_str().unwrap(),
        &StoreOptions::new(&RESOURCES),
    )
    .unwrap();
    let created = import(
        &stalling(&store, BEFORE, append_twice_and_vacuum),
        feed([]),
        &Default::default(),
        &job(),
    );
    assert_eq!(created.unwrap_err().kind(), ErrorKind::Invalid);
    assert_holds(&store, [], [10, 11]);
}
