//! Folds the fresh tier into the base, and rewrites fragments that are small or have many deleted
//! rows. Each of those versions indexes the rows that it writes. Indices of a kind that Pennon can't
//! write stay valid.

use std::sync::Arc;

use pennon_format::{Edit, Fragment, Manifest, NewFragment, Result, Staging, Store};
use pennon_scan::{Scan, Worker};

use crate::job::Tally;
use crate::snapshot::sources_of;
use crate::write::{Destination, FRAGMENT_BYTES, FRAGMENT_ROWS, commit_rebasing};
use crate::{Job, Snapshot, Stats, fresh, index};

/// What `compact` did.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Compaction {
    pub version: u64,
    /// Rows that moved from the fresh tier into the base.
    pub fresh_rows_folded: u64,
    /// Rows of the base that the fresh tier had replaced or deleted.
    pub stale_rows_removed: u64,
    /// Rows that plain Lance readers still can't see, such as those written meanwhile.
    pub fresh_rows_left: u64,
    pub fragments_removed: u64,
    pub fragments_added: u64,
    /// Fragments that were worth rewriting, but whose rows an index that
    /// Pennon can't write refers to by position.
    pub fragments_left_for_indices: u64,
    pub stats: Stats,
}

pub fn compact(store: &Store, job: &Job) -> Result<Compaction> {
    let _span = tracing::info_span!("compact", dataset = store.root()).entered();
    Manifest::latest(store)?.check_writable()?;
    let mut covering = job.clone();
    covering.covers_rows = true;
    let (fresh_rows_folded, stale_rows_removed) = fresh::fold(store, &covering)?;
    let mut done = fresh::on_settled(store, job, |latest| attempt(latest, &covering))?;
    done.version = done.version.max(index::catch_up(store, job)?.unwrap_or(0));
    let fresh_rows_left = Snapshot::latest(store)?.fresh_rows(job)?;
    Ok(Compaction {
        fresh_rows_folded,
        stale_rows_removed,
        fresh_rows_left,
        stats: job.stats(),
        ..done
    })
}

fn attempt(manifest: &Arc<Manifest>, job: &Job) -> Result<Option<Compaction>> {
    let mut done = Compaction {
        version: manifest.version(),
        ..Compaction::default()
    };
    let (runs, left): (Vec<_>, Vec<_>) = runs(manifest)?
        .into_iter()
        .partition(|run| manifest.can_move(&run[0]));
    done.fragments_left_for_indices = left.iter().map(|run| run.len() as u64).sum();
    if runs.is_empty() {
        return Ok(Some(done));
    }
    let rows = runs
        .iter()
        .flatten()
        .map(|fragment| fragment.live_rows().map(u64::from))
        .sum::<Result<_>>()?;
    let staging = Staging::new(&manifest.store);
    let tally = job.tally(Some(rows));
    let mut groups = Vec::new();
    for run in &runs {
        let added = rewrite(&staging, manifest, run, &tally, job)?;
        done.fragments_removed += run.len() as u64;
        done.fragments_added += added.len() as u64;
        groups.push((run.iter().map(|fragment| fragment.id()).collect(), added));
    }
    let committed = commit_rebasing(
        &staging,
        manifest,
        &Edit::Rewrite { groups },
        &|_| Ok(true),
        job,
    )?;
    Ok(committed.map(|manifest| Compaction {
        version: manifest.version(),
        ..done
    }))
}

/// Runs of adjacent fragments that are worth rewriting together. Each index that Pennon can't write
/// covers all of a run or none of it.
fn runs(manifest: &Manifest) -> Result<Vec<Vec<Arc<Fragment>>>> {
    let mut marked = Vec::new();
    for fragment in &manifest.fragments {
        let stored = fragment.rows() as usize;
        let live = fragment.live_rows()? as usize;
        let bytes = fragment.files().filter_map(|file| file.size()).sum::<u64>() as usize;
        let is_sparse = live * 4 < stored * 3;
        let is_small = live < FRAGMENT_ROWS / 2 && bytes < FRAGMENT_BYTES / 4;
        marked.push((
            fragment,
            is_sparse,
            (is_sparse || is_small).then(|| manifest.foreign_coverage(fragment)),
        ));
    }
    let runs = marked
        .chunk_by(|a, b| a.2 == b.2)
        .filter(|run| run[0].2.is_some() && (run.len() > 1 || run[0].1));
    Ok(runs
        .map(|run| {
            run.iter()
                .map(|(fragment, ..)| Arc::clone(fragment))
                .collect()
        })
        .collect())
}

fn rewrite(
    staging: &Staging,
    manifest: &Manifest,
    run: &[Arc<Fragment>],
    tally: &Tally,
    job: &Job,
) -> Result<Vec<NewFragment>> {
    let scan = Scan::new(
        &manifest.schema,
        &sources_of(run),
        (0..manifest.schema.columns.len()).collect(),
    );
    let mut added = Destination::of(staging, manifest).write(
        Box::new(Worker::new(&job.queue(scan)?)),
        tally,
        job,
    )?;
    if manifest.has_stable_row_ids() {
        let deleted = run
            .iter()
            .map(|fragment| Ok(fragment.deleted()?.unwrap_or_default()))
            .collect::<Result<Vec<_>>>()?;
        let mut origins = run.iter().zip(&deleted).flat_map(|(fragment, deleted)| {
            (0..fragment.rows())
                .filter(|&row| !deleted.contains(row))
                .map(|row| fragment.id() << 32 | u64::from(row))
        });
        added.iter_mut().for_each(|new| {
            new.origins = origins
                .by_ref()
                .take(new.fragment.rows() as usize)
                .collect()
        });
    }
    Ok(added)
}
