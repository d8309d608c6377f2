//! Commits an earlier version again.

use std::sync::Arc;

use lance_table::feature_flags::inherit_sticky_feature_flags;
use lance_table::transaction::{Operation, Transaction};

use super::commit::{Attempt, now_nanos, record_name};
use super::{Staging, encode};
use crate::error::parse;
use crate::versions::VersionFile;
use crate::{Error, Index, Manifest, Result, if_found, mem_wal};

/// Commits a copy of `old` as the version after `latest`, whose fresh tier must be empty. `None` if
/// another writer took that version.
///
/// The tier's record stays the latest one, so that nothing which was folded since counts as fresh
/// again. A version with another key gets no tier.
pub fn restore(latest: &Manifest, old: &Manifest) -> Result<Option<Arc<Manifest>>> {
    let store = &latest.store;
    latest.check_writable()?;
    old.check_writable()?;
    let version = old.version();
    let refuse = |cause| Error::invalid(format!("cannot restore version {version}: {cause}"));
    if latest.has_stable_row_ids() && !old.has_stable_row_ids() {
        return Err(refuse("stable row ids were turned on after it"));
    }
    if latest.lance.uses_non_reusable_field_ids() && !old.lance.uses_non_reusable_field_ids() {
        return Err(refuse("field ids were made non-reusable after it"));
    }

    let transaction = Transaction::new(latest.version(), Operation::Restore { version }, None);
    let mut next = old.lance.clone();
    next.version = latest.version() + 1;
    next.set_timestamp(now_nanos());
    next.tag = None;
    next.transaction_file = Some(record_name(&transaction));
    next.transaction_section = None;
    // No id that a later version has used may be given out again.
    next.max_fragment_id = next.max_fragment_id.max(latest.lance.max_fragment_id);
    next.next_row_id = next.next_row_id.max(latest.lance.next_row_id);
    next.max_allocated_field_id = next
        .max_allocated_field_id
        .max(latest.lance.max_allocated_field_id);
    parse(|| inherit_sticky_feature_flags(&mut next, &latest.lance))?;

    let is_tier = |index: &Index| index.name == mem_wal::INDEX_NAME;
    let mut section = encode::records_of(old, |index| !is_tier(index))?;
    if old.schema.has_key_like(&latest.schema) {
        section.extend(encode::records_of(latest, is_tier)?);
    }
    let bytes = encode::with_section(next, &section, Some(old))?;

    let staging = Staging::new(store);
    let attempt = Attempt::new(&staging, Some(latest));
    attempt.record(&transaction)?;
    // A cleanup removes a version's manifest before its files.
    if if_found(store.stamp(&old.path(), None))?.is_none() {
        return Err(refuse("a cleanup has just removed it"));
    }
    let file = VersionFile {
        version: latest.version() + 1,
        ..latest.file
    };
    attempt.publish(file, bytes.into())
}
