//! Random writes, upkeep, takeovers, crashes and power cuts, checked against a map after every
//! step.

use std::sync::Mutex;

use pennon_format::{ErrorKind, Version};
use pennon_table::{
    MergeOptions, Mode, WhenMatched, WhenNotMatched, analyze, check, compact, flush, merge,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::disk::Disk;
use super::*;

const KEYS: i64 = 60;
const STEPS: usize = 80;

#[derive(Clone, Debug)]
enum Action {
    Write(usize, Write, Vec<Row>),
    Merge(Write, Vec<Row>),
    Overwrite(Vec<Row>),
    Flush,
    Compact,
    Analyze,
    Vacuum,
    ChangeMachine,
}

impl Action {
    fn random(random: &mut StdRng) -> Self {
        let count = if random.random_bool(0.1) {
            50
        } else {
            random.random_range(1..6)
        };
        let mut row = || {
            (
                random.random_range(0..KEYS),
                Some(random.random_range(0..1000)).filter(|value| value % 9 != 0),
            )
        };
        let rows: Vec<Row> = (0..count).map(|_| row()).collect();
        let distinct = rows.iter().copied().collect::<Map>().into_iter().collect();
        let kind = if random.random_bool(0.7) {
            Write::Upsert
        } else {
            Write::Delete
        };
        match random.random_range(0..100) {
            ..56 => Self::Write(random.random_range(0..2), kind, rows),
            56..62 => Self::Merge(kind, distinct),
            62..64 => Self::Overwrite(distinct),
            64..78 => Self::Flush,
            78..85 => Self::Compact,
            85..88 => Self::Analyze,
            88..96 => Self::Vacuum,
            _ => Self::ChangeMachine,
        }
    }

    fn apply(&self, mut map: Map) -> Map {
        match self {
            Self::Write(_, Write::Upsert, rows) | Self::Merge(Write::Upsert, rows) => {
                map.extend(rows.iter().copied())
            }
            Self::Write(_, Write::Delete, rows) | Self::Merge(Write::Delete, rows) => {
                map.retain(|id, _| rows.iter().all(|row| row.0 != *id))
            }
            Self::Overwrite(rows) => map = rows.iter().copied().collect(),
            _ => {}
        }
        map
    }
}

struct World {
    disk: Arc<Mutex<Disk>>,
    store: Store,
    writers: [Option<Writer>; 2],
    /// A process that only reads, and keeps what it has read.
    reader: Store,
    /// What the table may hold. A write that failed may have happened, and until it is synced may
    /// be undone.
    possible: Vec<Map>,
}

impl World {
    fn perform(&mut self, action: &Action) -> Result<()> {
        let store = &self.store;
        let job = &Job::new(1, &RESOURCES);
        match action.clone() {
            Action::Write(index, kind, rows) => write(
                self.writers[index].get_or_insert_with(|| writer(store)),
                kind,
                rows,
            ),
            Action::Merge(Write::Upsert, rows) => {
                merge(store, feed(rows), &MergeOptions::default(), job).map(drop)
            }
            Action::Merge(Write::Delete, rows) => {
                let options = MergeOptions::default()
                    .when_matched(WhenMatched::Delete)
                    .when_not_matched(WhenNotMatched::Ignore);
                merge(store, feed(rows), &options, job).map(drop)
            }
            Action::Overwrite(rows) => import(
                store,
                feed(rows),
                &ImportOptions::default().key(["id"]).mode(Mode::Overwrite),
                job,
            )
            .map(drop),
            Action::Flush => flush(store, job).map(drop),
            Action::Compact => compact(store, job).map(|done| {
                assert_eq!(done.fresh_rows_left, 0);
                let base = Snapshot::at(store, &Version::Number(done.version)).unwrap();
                assert_eq!(as_map(&rows(&base)), read(store));
            }),
            Action::Analyze => analyze(&*Snapshot::latest(store)?, job).map(drop),
            Action::Vacuum => vacuum_all(store).map(drop),
            Action::ChangeMachine => {
                change_machine(&self.reader);
                Ok(())
            }
        }
    }

    fn step(&mut self, random: &mut StdRng) {
        let action = Action::random(random);
        let most_steps = if matches!(action, Action::Write(..)) {
            12
        } else {
            70
        };
        let steps_left = random
            .random_bool(0.25)
            .then(|| random.random_range(0..most_steps));
        self.disk.lock().unwrap().steps_left = steps_left;
        let outcome = self.perform(&action);
        println!("{action:?} with {steps_left:?} steps: {outcome:?}");
        let has_died = {
            let mut disk = self.disk.lock().unwrap();
            disk.steps_left = None;
            std::mem::take(&mut disk.has_failed)
        };
        let after: Vec<_> = self
            .possible
            .iter()
            .map(|map| action.apply(map.clone()))
            .collect();
        match (&outcome, &action) {
            (Ok(()), _) => self.possible = after,
            (Err(_), _) if has_died => self.possible.extend(after),
            (Err(error), Action::Write(index, ..)) if error.kind() == ErrorKind::Conflict => {
                self.writers[*index] = None
            }
            (Err(error), _) => panic!("{error}"),
        }
        self.possible.sort();
        self.possible.dedup();
        if has_died {
            // One of the writers may be another process.
            self.writers[0] = None;
            self.store = Disk::store(&self.disk, self.store.root());
        }
        let cuts_power = random.random_bool(if has_died { 0.5 } else { 0.05 });
        if cuts_power {
            println!("the power is cut");
            self.disk.lock().unwrap().cut_power(random);
            self.writers = [None, None];
            self.reader = elsewhere(&self.reader);
            self.store = Disk::store(&self.disk, self.store.root());
        }
        let found = self.verify(random);
        if cuts_power {
            self.possible = vec![found];
        }
    }

    fn verify(&self, random: &mut StdRng) -> Map {
        let snapshot = Snapshot::latest(&self.reader).unwrap();
        let stored = rows(&snapshot);
        assert!(
            self.possible.contains(&as_map(&stored)),
            "{:?} is none of {:?}",
            as_map(&stored),
            self.possible
        );

        let skip = random.random_range(0..KEYS as usize);
        let fetch = random.random_range(1..12);
        let expected: Vec<_> = stored.iter().copied().skip(skip).take(fetch).collect();
        let anew = Snapshot::latest(&elsewhere(&self.reader)).unwrap();
        assert_eq!(
            run(page(&anew, skip, fetch), &Arc::default()).unwrap(),
            expected
        );

        let pinned = Snapshot::from_pin(&self.store, &snapshot.pin()).unwrap();
        assert!(
            pinned
                .sources
                .iter()
                .map(|source| source.rows())
                .eq(snapshot.sources.iter().map(|source| source.rows()))
        );
        assert_eq!(rows(&pinned), stored);
        as_map(&stored)
    }
}

#[test]
fn every_acknowledged_write_is_read_whatever_happens() {
    let seeds = std::env::var("PENNON_SEEDS").map_or(12, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        let (_folder, reader) = create(KEYS / 2, 12);
        let disk = Arc::default();
        let store = Disk::store(&disk, reader.root());
        let possible = vec![read(&reader)];
        let mut world = World {
            disk,
            store,
            writers: [None, None],
            reader,
            possible,
        };
        (0..STEPS).for_each(|_| world.step(&mut random));
        assert_eq!(
            check(&Snapshot::latest(&world.reader).unwrap(), &job())
                .unwrap()
                .problems,
            [""; 0]
        );
    }
}
