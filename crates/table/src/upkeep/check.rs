//! Reads all of a dataset, to find what is damaged.

use pennon_format::{Error, ErrorKind, Manifest, References, Result, Store};
use pennon_scan::{Scan, Source, Sources};

use crate::fresh::{self, SetAside};
use crate::job::Tally;
use crate::{Job, Snapshot, Stats};

/// What `check` found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    pub version: u64,
    /// The live rows that could be read whole.
    pub rows: u64,
    /// Each names a file and what is wrong with it. Empty for a sound dataset.
    pub problems: Vec<String>,
    pub stats: Stats,
}

/// Checks the latest version and its tier, as a new process would find them.
pub fn check_latest(store: &Store, job: &Job) -> Result<Check> {
    fresh::forget(store);
    let mut problems = Problems::default();
    let snapshot = match problems.note(Snapshot::latest(store))? {
        Some(snapshot) => snapshot,
        None => Snapshot::base(Manifest::latest(store)?),
    };
    problems.note(SetAside::all(store))?;
    check_rest(&snapshot, problems, job)
}

/// Decodes every stored row, and goes on past what is damaged.
pub fn check(snapshot: &Snapshot, job: &Job) -> Result<Check> {
    check_rest(snapshot, Problems::default(), job)
}

#[derive(Default)]
struct Problems(Vec<String>);

impl Problems {
    /// Records an error as a problem, once. Fails only if the job was interrupted.
    fn note<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
            Err(error) => {
                self.0
                    .extend(Some(error.to_string()).filter(|problem| !self.0.contains(problem)));
                Ok(None)
            }
        }
    }
}

fn check_rest(snapshot: &Snapshot, mut problems: Problems, job: &Job) -> Result<Check> {
    let manifest = &snapshot.manifest;
    let width = snapshot.schema().columns.len();
    let tally = job.tally(Some(
        snapshot
            .sources
            .iter()
            .map(|source| u64::from(source.rows()))
            .sum(),
    ));
    let mut rows = 0;
    for source in snapshot.sources.iter() {
        // A query may decode dead rows too, before it knows them to be dead.
        let stored = match source.fragment() {
            Some(fragment) => {
                problems.note(fragment.check_row_lists())?;
                Source::stored(fragment.without_deletions(), None)
            }
            None => source.clone(),
        };
        let scan =
            |columns| Scan::new(snapshot.schema(), &Sources::from([stored.clone()]), columns);
        if problems
            .note(read(scan((0..width).collect()), Some(&tally), job))?
            .is_some()
        {
            rows += u64::from(problems.note(source.live_rows(&job.meter))?.unwrap_or(0));
            continue;
        }
        // Try each column alone to find all the damage, since they may lie in several files.
        for column in 0..width {
            problems.note(read(scan(vec![column]), None, job))?;
        }
    }
    if let Some(fresh) = &snapshot.fresh {
        let found = problems.note(fresh.problems(snapshot.fresh_sources(), job))?;
        problems.0.extend(found.into_iter().flatten());
    }
    for (place, index) in manifest.indices.iter().enumerate() {
        if !index.is_system() {
            let named =
                |error: Error| Error::new(error.kind(), format!("index {}: {error}", index.name));
            problems.note(crate::index::check(manifest, place, job).map_err(named))?;
        }
    }
    problems.note(References::of(manifest).pinned())?;
    Ok(Check {
        version: manifest.version(),
        rows,
        problems: problems.0,
        stats: job.stats(),
    })
}

fn read(scan: Scan, tally: Option<&Tally>, job: &Job) -> Result<()> {
    job.queue(scan)?
        .for_each(|batch| tally.map_or(Ok(()), |tally| tally.add(batch.num_rows())))
}
