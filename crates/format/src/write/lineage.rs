//! Gives moved rows the stable ids, and the versions, that they had before.

use std::cell::Cell;
use std::collections::HashMap;

use lance_table::format::{
    self as lance, RowDatasetVersionMeta, RowDatasetVersionSequence, RowIdMeta,
};
use lance_table::rowids::{RowIdSequence, read_row_ids, write_row_ids};

use super::NewFragment;
use crate::error::parse;
use crate::{Error, Manifest, Result};

/// Looks up each origin's row in the per-row values that `list` gives for its fragment.
fn trace(
    manifest: &Manifest,
    origins: &[u64],
    list: impl Fn(&lance::Fragment) -> lance_core::Result<Vec<u64>>,
) -> Result<Vec<u64>> {
    // Grouped, so that only one fragment's list is in memory at a time.
    let mut by_fragment: HashMap<u64, Vec<usize>> = HashMap::new();
    for (index, origin) in origins
        .iter()
        .enumerate()
        .filter(|(_, origin)| **origin != NewFragment::NO_ORIGIN)
    {
        by_fragment.entry(origin >> 32).or_default().push(index);
    }
    let lost = || {
        Error::damaged(format!(
            "{} has lost the row ids of a fragment",
            manifest.store.root()
        ))
    };
    let mut traced = vec![0; origins.len()];
    for (id, indices) in by_fragment {
        let fragment = manifest.fragment(id).ok_or_else(lost)?;
        let listed = parse(|| list(&fragment.lance))?;
        for index in indices {
            traced[index] = *listed
                .get(origins[index] as u32 as usize)
                .ok_or_else(lost)?;
        }
    }
    Ok(traced)
}

/// Gives each row its origin's stable id. A row with no origin takes the next one from `next_id`.
pub(super) fn carry_ids(
    manifest: &Manifest,
    origins: &[u64],
    next_id: &Cell<u64>,
    fragment: &mut lance::Fragment,
) -> Result<()> {
    let mut ids = trace(manifest, origins, |old| match &old.row_id_meta {
        Some(RowIdMeta::Inline(stored)) => Ok(read_row_ids(stored)?.iter().collect()),
        _ => Ok(Vec::new()),
    })?;
    for (id, _) in ids
        .iter_mut()
        .zip(origins)
        .filter(|(_, origin)| **origin == NewFragment::NO_ORIGIN)
    {
        *id = next_id.replace(next_id.get() + 1);
    }
    fragment.row_id_meta = Some(RowIdMeta::Inline(
        write_row_ids(&RowIdSequence::from(&ids[..])).into(),
    ));
    Ok(())
}

/// Carries over the created-at and last-updated-at versions of rows that moved unchanged.
pub(super) fn carry_versions(
    manifest: &Manifest,
    origins: &[u64],
    fragment: &mut lance::Fragment,
) -> Result<()> {
    let carry = |stored: fn(&lance::Fragment) -> &Option<RowDatasetVersionMeta>| {
        let versions = trace(manifest, origins, |old| match stored(old) {
            Some(versions) => Ok(versions.load_sequence()?.versions().collect()),
            // Lance treats rows with no record as dating from version 1.
            None => Ok(vec![1; old.physical_rows.unwrap_or(0)]),
        })?;
        parse(|| {
            RowDatasetVersionMeta::from_sequence(&RowDatasetVersionSequence::from_versions(
                &versions,
            ))
        })
        .map(Some)
    };
    fragment.created_at_version_meta = carry(|old| &old.created_at_version_meta)?;
    fragment.last_updated_at_version_meta = carry(|old| &old.last_updated_at_version_meta)?;
    Ok(())
}
