//! Optimistic commits. An edit moves on to a newer version if nothing that it relied on changed,
//! and is redone if not.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pennon_format::{
    Cover, Edit, Error, ErrorKind, Fragment, Index, Manifest, Result, Staging, Store,
    commit_covering, mem_wal,
};
use pennon_scan::Sources;
use roaring::RoaringBitmap;

use crate::Job;
use crate::snapshot::sources_of;

const MOST_ATTEMPTS: u32 = 50;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Calls `attempt` until it returns `Some`, or fails with a conflict after `MOST_ATTEMPTS`. Backs
/// off for a random time that grows with the number and the duration of the attempts.
pub(crate) fn retrying<T>(
    store: &Store,
    job: &Job,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    for attempts in 1..=MOST_ATTEMPTS {
        job.meter.check()?;
        let started = Instant::now();
        if let Some(done) = attempt()? {
            return Ok(done);
        }
        tracing::debug!(
            dataset = store.root(),
            attempts,
            "another writer got in between"
        );
        std::thread::sleep(
            (started.elapsed() * attempts)
                .min(LONGEST_PAUSE)
                .mul_f64(rand::random()),
        );
    }
    let root = store.root();
    let message = format!(
        "other writers changed {root} during each of {MOST_ATTEMPTS} attempts; nothing was written"
    );
    Err(Error::new(ErrorKind::Conflict, message))
}

/// Commits an edit that was made for `base`. `None` if it must be redone.
///
/// `allows` sees the rows that other commits have added meanwhile, and says whether the edit still
/// stands.
pub(crate) fn commit_rebasing(
    staging: &Staging,
    base: &Arc<Manifest>,
    edit: &Edit,
    allows: &dyn Fn(&Sources) -> Result<bool>,
    job: &Job,
) -> Result<Option<Arc<Manifest>>> {
    let mut checked = base.clone();
    // Indexing keeps a commit open for long, so after one lost race it is left to a later version.
    let cover = |draft: &_, staging: &_| crate::index::cover(draft, staging, job);
    let has_indices = base.segments().next().is_some();
    let mut cover = (job.covers_rows && has_indices).then_some(&cover as Cover);
    retrying(&staging.store, job, || {
        // Checking the latest version first avoids committing to a number that vacuum has freed,
        // which would have to be undone.
        let latest = Manifest::latest(&staging.store)?;
        if latest.version() != checked.version() || latest.time() != checked.time() {
            if !still_applies(edit, &checked, &latest)?
                || !allows(&added_between(&checked, &latest)?)?
            {
                return Ok(Some(None));
            }
            checked = latest;
        }
        Ok(commit_covering(staging, Some(&checked), edit, cover.take())?.map(Some))
    })
}

/// The same fragment in another version, if none of its files has changed.
fn twin<'a>(fragment: &Fragment, other: &'a Manifest) -> Option<&'a Arc<Fragment>> {
    other
        .fragment(fragment.id())
        .filter(|twin| twin.files().eq(fragment.files()))
}

fn still_applies(edit: &Edit, old: &Manifest, new: &Manifest) -> Result<bool> {
    let tier = |manifest: &Manifest| {
        manifest
            .indices
            .iter()
            .find(|index| index.name == mem_wal::INDEX_NAME)
            .map(|index| index.folder.clone())
    };
    let same_kind = old.has_stable_row_ids() == new.has_stable_row_ids()
        && old.file_version() == new.file_version();
    // An index is of the base alone.
    let same_tier = tier(old) == tier(new) || matches!(edit, Edit::Indices { .. });
    if !same_kind || !old.schema.same_columns(&new.schema) || !same_tier {
        return Ok(false);
    }
    // An unknown operation may affect the edit in any way, and a restore must be settled first.
    if !new.follows_plainly(old)? {
        return Ok(false);
    }
    let kept = |id: u64| {
        old.fragment(id)
            .and_then(|before| Some((before, twin(before, new)?)))
    };
    let has_all = |(&id, rows): (&u64, &RoaringBitmap)| -> Result<bool> {
        let Some((_, after)) = kept(id) else {
            return Ok(false);
        };
        Ok(after
            .deleted()?
            .is_none_or(|theirs| theirs.is_disjoint(rows)))
    };
    match edit {
        Edit::Delete { deleted } => all(deleted.iter().map(has_all)),
        Edit::Update {
            deleted, rewritten, ..
        } => {
            let in_place = rewritten.iter().map(|new| (&new.fragment, &new.updated));
            all(deleted.iter().chain(in_place).map(has_all))
        }
        Edit::Rewrite { groups } => {
            let same_indices = old
                .indices
                .iter()
                .map(|index| &index.folder)
                .eq(new.indices.iter().map(|index| &index.folder));
            let untouched = |&id: &u64| {
                kept(id)
                    .is_some_and(|(before, after)| before.deletion_path() == after.deletion_path())
            };
            Ok(same_indices && groups.iter().flat_map(|(ids, _)| ids).all(untouched))
        }
        Edit::Indices { added, removed } => {
            let is_touched = |index: &&Index| {
                removed.contains(&index.folder) || added.iter().any(|new| new.name == index.name)
            };
            // A deferred compaction would hand the new segments fragments that they never read.
            let folders = |manifest: &Manifest| -> Vec<_> {
                let touched = manifest.segments().filter(is_touched);
                let bearing = touched.chain(manifest.record_of_moves());
                bearing.map(|index| index.folder.clone()).collect()
            };
            // A restore may have brought back rows that the new segments lack.
            let fragments = old
                .fragments
                .iter()
                .filter_map(|before| Some((before, new.fragment(before.id())?)));
            Ok(folders(old) == folders(new)
                && all(fragments.map(|(before, after)| has_no_new_rows(before, after)))?)
        }
        Edit::Append { .. } => Ok(true),
        Edit::Overwrite { .. } | Edit::Columns { .. } | Edit::StartMemWal | Edit::Settle { .. } => {
            Ok(false)
        }
    }
}

/// The fragments that may have a live row which the older version lacks.
fn added_between(old: &Manifest, new: &Manifest) -> Result<Sources> {
    let mut added = Vec::new();
    for after in &new.fragments {
        let is_known =
            twin(after, old).map_or(Ok(false), |before| has_no_new_rows(before, after))?;
        added.extend((!is_known).then_some(after));
    }
    Ok(sources_of(added))
}

/// Whether every row that was deleted in a fragment still is.
fn has_no_new_rows(before: &Fragment, after: &Fragment) -> Result<bool> {
    if before.deletion_path() == after.deletion_path() {
        return Ok(true);
    }
    let deleted = |fragment: &Fragment| fragment.deleted().map(Option::unwrap_or_default);
    Ok(deleted(before)?.is_subset(&*deleted(after)?))
}

fn all(mut checks: impl Iterator<Item = Result<bool>>) -> Result<bool> {
    checks
        .find(|check| !matches!(check, Ok(true)))
        .unwrap_or(Ok(true))
}
