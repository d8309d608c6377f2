use std::sync::atomic::{AtomicU64, Ordering};

use pennon_format::{ErrorKind, Result};
use pennon_scan::{Scan, Sources};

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

/// Decodes every live row, and goes on past what is damaged.
pub fn check(snapshot: &Snapshot, job: &Job) -> Result<Check> {
    let (manifest, width) = (&snapshot.manifest, snapshot.schema().columns.len());
    let tally = job.tally(Some(
        snapshot
            .sources
            .iter()
            .map(|source| u64::from(source.rows()))
            .sum(),
    ));
    let (mut rows, mut problems) = (0, Vec::new());
    for source in snapshot.sources.iter() {
        let scan =
            |columns| Scan::new(snapshot.schema(), &Sources::from([source.clone()]), columns);
        if let Ok(read) = read(scan((0..width).collect()), Some(&tally), job) {
            rows += read;
            continue;
        }
        // A fragment's columns may lie in several files.
        for error in (0..width).filter_map(|column| read(scan(vec![column]), None, job).err()) {
            if error.kind() == ErrorKind::Interrupted {
                return Err(error);
            }
            problems.extend(Some(error.to_string()).filter(|problem| !problems.contains(problem)));
        }
    }
    if let Some(fresh) = &snapshot.fresh {
        problems.extend(fresh.problems(snapshot.fresh_sources(), job)?);
    }
    // A clone's indices may lie in another dataset's folder.
    for index in manifest
        .indices
        .iter()
        .filter(|index| !index.is_system() && manifest.base_paths().next().is_none())
    {
        let folder = format!("_indices/{}", index.folder);
        if manifest.store.list(&folder)?.is_empty() {
            problems.push(format!(
                "index {} has no files in {}",
                index.name,
                manifest.store.locate(&folder)
            ));
        }
    }
    Ok(Check {
        version: manifest.version(),
        rows,
        problems,
        stats: job.stats(),
    })
}

fn read(scan: Scan, tally: Option<&Tally>, job: &Job) -> Result<u64> {
    let rows = AtomicU64::new(0);
    job.queue(scan)?.for_each(|batch| {
        rows.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
        tally.map_or(Ok(()), |tally| tally.add(batch.num_rows()))
    })?;
    Ok(rows.into_inner())
}
