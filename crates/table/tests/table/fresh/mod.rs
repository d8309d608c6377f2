//! The fresh tier, on a table of keys and values that a map stands in for.

mod damage;
mod disk;
mod faults;
mod reading;
mod simulation;
mod stalls;
mod writing;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use pennon_format::{Resources, Result, Store, StoreOptions};
use pennon_scan::{Meter, Plan, Queue, Scan, Window, Worker};
use pennon_table::{
    Feed, ImportOptions, Job, Snapshot, VacuumOptions, Write, Writer, import, vacuum,
};
use tempfile::TempDir;

type Row = (i64, Option<i64>);
type Map = BTreeMap<i64, Option<i64>>;

static RESOURCES: LazyLock<Arc<Resources>> = LazyLock::new(|| Resources::new(None));

fn job() -> Job {
    Job::new(2, &RESOURCES)
}

fn feed(rows: impl IntoIterator<Item = Row>) -> Feed<'static> {
    let (ids, values): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let columns = [
        ("id", Arc::new(Int64Array::from(ids)) as _, true),
        ("v", Arc::new(Int64Array::from(values)) as _, true),
    ];
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    Feed::new(batch.schema(), [Ok(batch)].into_iter())
}

fn all(ids: impl IntoIterator<Item = i64>, value: i64) -> Vec<Row> {
    ids.into_iter().map(|id| (id, Some(value))).collect()
}

/// A table whose keys count from 0, each with the value 0.
fn create(rows: i64, rows_per_fragment: usize) -> (TempDir, Store) {
    let folder = TempDir::new().unwrap();
    let options = StoreOptions {
        sync: false,
        ..StoreOptions::new(&RESOURCES)
    };
    let store = Store::open(folder.path().join("t.lance").to_str().unwrap(), &options).unwrap();
    let options = ImportOptions::default()
        .key(["id"])
        .rows_per_fragment(rows_per_fragment);
    import(&store, feed(all(0..rows, 0)), &options, &job()).unwrap();
    (folder, store)
}

/// The same table with none of its snapshots or masks in memory, as another process has it.
fn elsewhere(store: &Store) -> Store {
    let mut options = store.options().clone();
    options
        .remote
        .insert("process".into(), pennon_format::unique_id().to_string());
    Store::open(store.root(), &options).unwrap()
}

fn writer(store: &Store) -> Writer {
    Writer::open(store, None, &job()).unwrap()
}

fn write(writer: &Writer, kind: Write, rows: impl IntoIterator<Item = Row>) -> Result<()> {
    writer.write(kind, feed(rows), |_| Ok(()), &job()).map(drop)
}

fn upsert(store: &Store, rows: impl IntoIterator<Item = Row>) {
    write(&writer(store), Write::Upsert, rows).unwrap();
}

fn delete(store: &Store, ids: impl IntoIterator<Item = i64>) {
    write(&writer(store), Write::Delete, all(ids, 0)).unwrap();
}

fn vacuum_all(store: &Store) -> Result<Vec<String>> {
    vacuum(
        store,
        &VacuumOptions::default().older_than(Default::default()),
        &job(),
    )
    .map(|done| done.files)
}

/// The writers that come after this count as another machine's.
fn change_machine(store: &Store) {
    store.delete("_pennon/writers.lock").unwrap();
}

fn run(scan: Scan, meter: &Arc<Meter>) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for batch in Worker::new(&Queue::new(Arc::new(Plan::new(scan, 1, meter)?), meter)) {
        let batch = batch?;
        let [ids, values] = [0, 1].map(|column| batch.column(column).as_primitive::<Int64Type>());
        rows.extend(ids.values().iter().copied().zip(values));
    }
    Ok(rows)
}

fn page(snapshot: &Snapshot, skip: usize, fetch: usize) -> Scan {
    Scan {
        window: Window {
            skip,
            fetch: Some(fetch),
        },
        ..snapshot.scan(vec![0, 1])
    }
}

/// In stored order.
fn rows(snapshot: &Snapshot) -> Vec<Row> {
    run(snapshot.scan(vec![0, 1]), &Arc::default()).unwrap()
}

/// Checks that no key comes twice.
fn as_map(rows: &[Row]) -> Map {
    let map: Map = rows.iter().copied().collect();
    assert_eq!(map.len(), rows.len(), "a key is repeated in {rows:?}");
    map
}

fn read(store: &Store) -> Map {
    as_map(&rows(&Snapshot::latest(store).unwrap()))
}

/// The paths of the tier's files that have some text in them.
fn files(store: &Store, part: &str) -> Vec<String> {
    let mut paths: Vec<_> = store
        .walk("_mem_wal")
        .unwrap()
        .into_iter()
        .map(|(path, _)| path)
        .filter(|path| path.contains(part))
        .collect();
    // The digits of a number in a name are reversed.
    paths.sort_by_key(|path| path.chars().rev().collect::<String>());
    paths
}
