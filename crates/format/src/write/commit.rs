//! Commits: builds and stores the version that follows a given one.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use lance_file::version::ConcreteFileVersion;
use lance_table::format::{self as lance, DataStorageFormat, ManifestBuildConfig, pb};
use lance_table::system_index::mem_wal::CompactedSsTable;
use lance_table::transaction::{
    self, Operation, RewriteGroup, Transaction, UpdateMode, UpdatedFragmentOffsets,
};
use prost::Message;
use roaring::RoaringBitmap;

use super::file::DEFAULT_VERSION;
use super::{Cover, NewColumns, NewFragment, NewSegment, Staging, encode, indices, lineage};
use crate::error::lance_message;
use crate::versions::VersionFile;
use crate::{Error, Manifest, Result, TableSchema, deletions, flags, mem_wal};

/// Rows to delete, by fragment id.
type Deleted = BTreeMap<u64, RoaringBitmap>;

/// The change that one commit makes to a dataset.
pub enum Edit {
    Overwrite {
        schema: Arc<TableSchema>,
        added: Vec<NewFragment>,
    },
    Append {
        added: Vec<NewFragment>,
    },
    Delete {
        deleted: Deleted,
    },
    /// `folded` says how much more of the MemWAL the base now includes.
    Update {
        deleted: Deleted,
        added: Vec<NewFragment>,
        rewritten: Vec<NewColumns>,
        folded: Vec<mem_wal::Folded>,
    },
    /// A compaction. Each group has the ids of some fragments, and the new fragments that replace
    /// them with the same live rows.
    Rewrite {
        groups: Vec<(Vec<u64>, Vec<NewFragment>)>,
    },
    /// Changes the columns. `written` has values for those that need any, in the fragments' order.
    Columns {
        schema: Arc<TableSchema>,
        written: Vec<NewColumns>,
    },
    /// Adds segments of indices, and drops those that have some folders.
    Indices {
        added: Vec<NewSegment>,
        removed: Vec<String>,
    },
    /// Adds the MemWAL index, which gives the dataset a fresh tier.
    StartMemWal,
    /// Changes no row. It marks a restore as dealt with, and clears the watermarks of the shards in
    /// `restarted`.
    Settle {
        restarted: Vec<mem_wal::Folded>,
    },
}

/// Commits the edit as the version after `previous`. `None` if another writer took that version.
///
/// A returned version is known to be in the history of the latest one. `staging` holds the edit's
/// data files, and keeps them if the version does or might exist.
pub fn commit(
    staging: &Staging,
    previous: Option<&Manifest>,
    edit: &Edit,
) -> Result<Option<Arc<Manifest>>> {
    commit_covering(staging, previous, edit, None)
}

/// Like [`commit`], and the same version gains the segments that `cover` writes.
pub fn commit_covering(
    staging: &Staging,
    previous: Option<&Manifest>,
    edit: &Edit,
    cover: Option<Cover>,
) -> Result<Option<Arc<Manifest>>> {
    let store = &staging.store;
    let _span = tracing::info_span!(
        "commit",
        dataset = store.root(),
        after = previous.map(Manifest::version)
    )
    .entered();
    previous.map(Manifest::check_writable).transpose()?;
    let attempt = Attempt::new(staging, previous);
    let read_version = previous.map_or(0, Manifest::version);
    let refused = |error| {
        Error::invalid(format!(
            "cannot commit to {}: {}",
            store.root(),
            lance_message(error)
        ))
    };

    let mut operation = attempt.operation(edit)?;
    let mut lance_previous = previous.map(|manifest| Cow::Borrowed(&manifest.lance));
    if let Some(lance) = lance_previous
        .as_mut()
        .filter(|lance| lance.next_row_id != attempt.next_row_id.get())
    {
        lance.to_mut().next_row_id = attempt.next_row_id.get();
    }
    let carried = previous.map_or(0, |manifest| {
        manifest.lance.writer_feature_flags & flags::POSITIONAL_INDICES
    });
    lance_previous
        .iter_mut()
        .filter(|_| carried != 0)
        .for_each(|lance| lance.to_mut().writer_feature_flags ^= carried);
    let lance_previous = lance_previous.as_deref();
    transaction::canonicalize_non_reusable_field_ids(lance_previous, &mut operation, None)
        .map_err(refused)?;
    transaction::validate_operation(lance_previous, &operation).map_err(refused)?;
    let transaction = Transaction::new(read_version, operation, None);
    let record = record_name(&transaction);
    let indices = previous.map_or(Ok(Vec::new()), |manifest| indices::before(manifest, edit))?;
    let (mut next, mut indices) = transaction
        .build_manifest(lance_previous, indices, &record, &attempt.config())
        .map_err(refused)?;
    next.writer_feature_flags |= carried;
    let folded = match edit {
        Edit::Update { folded, .. } | Edit::Settle { restarted: folded } => &folded[..],
        _ => &[],
    };
    let file = previous.map_or(VersionFile::FIRST, |manifest| VersionFile {
        version: read_version + 1,
        ..manifest.file
    });
    if let Some(cover) = cover {
        // Only now do the new fragments and their rows have their ids.
        let draft = encode::manifest_file(next.clone(), &indices, previous, folded)?;
        let draft = Arc::new(Manifest::parse(store, file, draft.into())?);
        indices::add(&cover(&draft, &attempt.staging)?, &draft, &mut indices);
    }
    let bytes = bytes::Bytes::from(encode::manifest_file(next, &indices, previous, folded)?);

    attempt.record(&transaction)?;
    attempt.publish(file, bytes)
}

/// The name of a transaction's record.
pub(super) fn record_name(transaction: &Transaction) -> String {
    format!("{}-{}.txn", transaction.read_version, transaction.uuid)
}

pub(super) fn now_nanos() -> u128 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_nanos()
}

/// Writes the manifest of a one-fragment dataset, in a folder that no other writer uses. Unlike in
/// a commit, the fields keep their ids.
pub(crate) fn only_version(
    staging: &Staging,
    schema: &TableSchema,
    fragment: &crate::Fragment,
    version: ConcreteFileVersion,
) -> Result<()> {
    let fragments = Arc::new(vec![fragment.lance.clone()]);
    let format = DataStorageFormat::new(version);
    let mut manifest =
        lance::Manifest::new(schema.lance.clone(), fragments, format, Default::default());
    manifest.set_timestamp(now_nanos());
    manifest.update_max_fragment_id();
    staging.put(
        &VersionFile::FIRST.path(),
        &encode::manifest_file(manifest, &[], None, &[])?,
    )
}

/// One try at committing an edit on top of `previous`.
pub(super) struct Attempt<'a> {
    /// The edit's data files.
    pub(super) data: &'a Staging,
    /// The files that serve only this attempt.
    pub(super) staging: Staging,
    pub(super) previous: Option<&'a Manifest>,
    next_row_id: Cell<u64>,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(data: &'a Staging, previous: Option<&'a Manifest>) -> Self {
        Self {
            data,
            staging: Staging::new(&data.store),
            previous,
            next_row_id: Cell::new(previous.map_or(0, |manifest| manifest.lance.next_row_id)),
        }
    }

    /// Another Lance writer reads this record to decide whether its own change still applies.
    pub(super) fn record(&self, transaction: &Transaction) -> Result<()> {
        let stored = pb::Transaction::try_from(transaction).map_err(Error::internal)?;
        let path = format!("_transactions/{}", record_name(transaction));
        self.staging.put(&path, &stored.encode_to_vec())
    }

    fn config(&self) -> ManifestBuildConfig {
        ManifestBuildConfig {
            auto_set_feature_flags: true,
            timestamp_nanos: now_nanos(),
            use_stable_row_ids: self.previous.is_some_and(Manifest::has_stable_row_ids),
            use_legacy_format: None,
            storage_format: self
                .previous
                .is_none()
                .then(|| DataStorageFormat::new(DEFAULT_VERSION)),
            disable_transaction_file: false,
            migration_next_row_id: None,
            activate_non_reusable_field_ids: false,
            spilled_row_lineage: Arc::default(),
        }
    }

    pub(super) fn previous(&self) -> Result<&Manifest> {
        self.previous
            .ok_or_else(|| Error::internal("only an overwrite can create a dataset"))
    }

    fn existing(&self, id: u64) -> Result<&crate::Fragment> {
        self.previous()?
            .fragment(id)
            .map(Arc::as_ref)
            .ok_or_else(|| Error::internal(format!("fragment {id} is gone")))
    }

    fn operation(&self, edit: &Edit) -> Result<Operation> {
        Ok(match edit {
            Edit::Overwrite { schema, added } => Operation::Overwrite {
                fragments: self.fragments(added)?,
                schema: schema.lance.clone(),
                config_upsert_values: None,
                initial_bases: None,
            },
            Edit::Append { added } => Operation::Append {
                fragments: self.fragments(added)?,
            },
            Edit::Delete { deleted } => {
                let (updated_fragments, deleted_fragment_ids) = self.delete(deleted)?;
                Operation::Delete {
                    updated_fragments,
                    deleted_fragment_ids,
                    predicate: String::new(),
                }
            }
            Edit::Update {
                deleted,
                added,
                rewritten,
                folded,
            } => self.update(deleted, added, rewritten, folded)?,
            Edit::Columns { schema, written } => self.change_columns(&schema.lance, written)?,
            Edit::Rewrite { groups } => Operation::Rewrite {
                groups: self.rewrite(groups)?,
                rewritten_indices: Vec::new(),
                frag_reuse_index: None,
            },
            Edit::Settle { .. } => Operation::Append {
                fragments: Vec::new(),
            },
            Edit::Indices { added, removed } => self.change_indices(added, removed)?,
            Edit::StartMemWal => Operation::CreateIndex {
                new_indices: vec![mem_wal::new_index(self.previous()?)?],
                removed_indices: Vec::new(),
            },
        })
    }

    fn update(
        &self,
        deleted: &Deleted,
        added: &[NewFragment],
        rewritten: &[NewColumns],
        folded: &[mem_wal::Folded],
    ) -> Result<Operation> {
        let (mut updated_fragments, removed_fragment_ids) = self.delete(deleted)?;
        let mut fields_modified = BTreeSet::new();
        for new in rewritten {
            let place = updated_fragments
                .iter()
                .position(|of| of.id == new.fragment);
            let mut fragment = match place {
                Some(place) => updated_fragments.swap_remove(place),
                None => self.existing(new.fragment)?.lance.clone(),
            };
            self.add_file(&mut fragment, new)?;
            updated_fragments.push(fragment);
            fields_modified.extend(new.field_ids().into_iter().map(|id| id as u32));
        }
        let offsets = rewritten
            .iter()
            .map(|new| (new.fragment, new.updated.clone()));
        let generation = |folded: &mem_wal::Folded| {
            Some(CompactedSsTable::new(
                folded.shard,
                folded.generation.as_ref()?.number,
            ))
        };
        let all_fields = self.previous()?.lance.schema.fields_pre_order();
        Ok(Operation::Update {
            removed_fragment_ids,
            updated_fragments,
            new_fragments: self.fragments(added)?,
            fields_modified: fields_modified.into_iter().collect(),
            compacted_sstables: folded.iter().filter_map(generation).collect(),
            // Any field may have changed, so no index may claim to cover the new fragments.
            fields_for_preserving_frag_bitmap: all_fields.map(|field| field.id as u32).collect(),
            update_mode: Some(match rewritten {
                [] => UpdateMode::RewriteRows,
                _ => UpdateMode::RewriteColumns,
            }),
            inserted_rows_filter: None,
            updated_fragment_offsets: (!rewritten.is_empty())
                .then(|| UpdatedFragmentOffsets(offsets.collect())),
        })
    }

    fn fragments(&self, added: &[NewFragment]) -> Result<Vec<lance::Fragment>> {
        let describe = |new: &NewFragment| {
            let mut fragment = new.fragment.lance.clone();
            fragment
                .files
                .iter_mut()
                .try_for_each(|file| self.secure(file))?;
            if let Some(previous) = self
                .previous
                .filter(|previous| previous.has_stable_row_ids() && !new.origins.is_empty())
            {
                lineage::carry_ids(previous, &new.origins, &self.next_row_id, &mut fragment)?;
            }
            Ok(fragment)
        };
        added.iter().map(describe).collect()
    }

    /// The fragments that get a new deletion file, and the ids of those that have no row left.
    fn delete(&self, deleted: &Deleted) -> Result<(Vec<lance::Fragment>, Vec<u64>)> {
        let mut updated = Vec::new();
        let mut emptied = Vec::new();
        let mut files = Vec::new();
        for (&id, rows) in deleted {
            let fragment = self.existing(id)?;
            let rows = fragment
                .deleted()?
                .map_or_else(|| rows.clone(), |earlier| &*earlier | rows);
            if rows.len() == u64::from(fragment.rows()) {
                emptied.push(id);
                continue;
            }
            let (file, bytes) = deletions::encode(&rows, self.previous()?.version())?;
            files.push((deletions::path(id, &file), bytes));
            updated.push(lance::Fragment {
                deletion_file: Some(file),
                ..fragment.lance.clone()
            });
        }
        let staging = &self.staging;
        staging
            .store
            .map_requests(&files, |(path, bytes)| staging.put(path, bytes))?;
        Ok((updated, emptied))
    }

    fn rewrite(&self, groups: &[(Vec<u64>, Vec<NewFragment>)]) -> Result<Vec<RewriteGroup>> {
        let previous = self.previous()?;
        // Assign the new fragments' ids here: Lance updates the indices' fragment lists from them.
        let mut next_id = previous.lance.max_fragment_id().map_or(0, |id| id + 1);
        let group = |(old, added): &(Vec<u64>, Vec<NewFragment>)| {
            let mut new_fragments = self.fragments(added)?;
            for (fragment, new) in new_fragments.iter_mut().zip(added) {
                fragment.id = next_id;
                next_id += 1;
                if previous.has_stable_row_ids() {
                    lineage::carry_versions(previous, &new.origins, fragment)?;
                }
            }
            let old_fragments = old
                .iter()
                .map(|&id| Ok(self.existing(id)?.lance.clone()))
                .collect::<Result<_>>()?;
            Ok(RewriteGroup {
                old_fragments,
                new_fragments,
            })
        };
        groups.iter().map(group).collect()
    }
}
