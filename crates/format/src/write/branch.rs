//! The first version of a branch, which refers to its parent's files.

use lance_table::feature_flags::FLAG_BASE_PATHS;
use lance_table::format::BasePath;
use lance_table::transaction::{Operation, Transaction};

use super::commit::{Attempt, record_name};
use super::{Staging, encode};
use crate::error::parse;
use crate::{Manifest, Result, Store, mem_wal};

/// Stores a copy of `parent`, without its fresh tier, in a branch's folder. False if that version
/// is there already.
pub(crate) fn start_branch(parent: &Manifest, name: &str, folder: &Store) -> Result<bool> {
    parent.check_writable()?;
    let (parent_name, parent_path) = (&parent.lance.branch, parent.store.root());
    let operation = Operation::Clone {
        is_shallow: true,
        ref_name: parent_name.clone(),
        ref_version: parent.version(),
        ref_path: parent_path.to_owned(),
        branch_name: Some(name.to_owned()),
    };
    let transaction = Transaction::new(parent.version(), operation, None);
    let base = parse(|| BasePath::unused_id(parent.lance.base_paths.keys().copied()))?;
    let mut first = parent.lance.shallow_clone(
        parent_name.clone(),
        parent_path.to_owned(),
        base,
        Some(name.to_owned()),
        record_name(&transaction),
    );
    first.reader_feature_flags = parent.lance.reader_feature_flags | FLAG_BASE_PATHS;
    first.writer_feature_flags = parent.lance.writer_feature_flags | FLAG_BASE_PATHS;
    let mut indices = Vec::new();
    for index in parent
        .indices
        .iter()
        .filter(|index| index.name != mem_wal::INDEX_NAME)
    {
        let mut metadata = index.metadata()?;
        metadata.base_id.get_or_insert(base);
        indices.push(metadata);
    }
    let bytes = encode::manifest_file(first, &indices, Some(parent), &[])?;

    let staging = Staging::new(folder);
    let attempt = Attempt::new(&staging, None);
    attempt.record(&transaction)?;
    Ok(attempt.publish(parent.file, bytes.into())?.is_some())
}
