//! Makes the zone maps and the masks that a dataset lacks.

use pennon_format::Result;
use pennon_scan::{in_parallel, zones};

use crate::{Job, Snapshot, Stats, search};

/// What `analyze` did.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Analysis {
    pub files_analyzed: u64,
    /// Data files that had zone maps already.
    pub files_skipped: u64,
    pub stats: Stats,
}

/// Stores zone maps for the data files that lack sound ones, and the fresh tier's masks and
/// indices. It makes no new version.
pub fn analyze(snapshot: &Snapshot, job: &Job) -> Result<Analysis> {
    let schema = snapshot.schema();
    let store = &snapshot.manifest.store;
    let fragments = snapshot
        .sources
        .iter()
        .filter_map(|source| source.fragment());
    let files: Vec<_> = fragments
        .flat_map(|fragment| fragment.files().map(move |file| (fragment, file)))
        .collect();
    let lacks = store.map_requests(&files, |&(fragment, file)| {
        Ok(!zones::is_analyzed(schema, fragment, file))
    })?;
    let lacking: Vec<_> = files
        .iter()
        .zip(lacks)
        .filter_map(|(file, lacks)| lacks.then_some(*file))
        .collect();
    let tally = job.tally(Some(
        lacking
            .iter()
            .map(|(fragment, _)| u64::from(fragment.rows()))
            .sum(),
    ));
    in_parallel(job.threads, lacking.len(), |index| {
        let (fragment, file) = lacking[index];
        zones::analyze(schema, fragment, file, &job.meter)?;
        tally.add(fragment.rows() as usize)
    })?;
    snapshot
        .fresh
        .iter()
        .try_for_each(|fresh| fresh.store_masks(|_| true, job))?;
    search::index_generations(snapshot, job)?;
    let files_analyzed = lacking.len() as u64;
    let files_skipped = (files.len() - lacking.len()) as u64;
    Ok(Analysis {
        files_analyzed,
        files_skipped,
        stats: job.stats(),
    })
}
