//! Commits that change a table's columns, or some columns' values, and leave the rows where they are.

use std::collections::HashSet;
use std::sync::Arc;

use lance_core::datatypes::Schema;
use lance_table::format as lance;
use lance_table::transaction::Operation;
use roaring::RoaringBitmap;

use super::commit::Attempt;
use crate::fragment::DROPPED_FIELD;
use crate::{Error, Fragment, Result, TableSchema};

/// A file with some columns for every stored row of a fragment.
#[derive(Clone)]
pub struct NewColumns {
    /// The id of the fragment that gains the file.
    pub fragment: u64,
    pub columns: Arc<TableSchema>,
    /// The file, as a fragment by itself.
    pub file: Arc<Fragment>,
    /// The rows whose values an update has changed.
    pub updated: RoaringBitmap,
}

impl NewColumns {
    pub(super) fn field_ids(&self) -> Vec<i32> {
        self.columns.lance.field_ids()
    }
}

/// Whether a file holds any of some fields.
fn holds_any(file: &lance::DataFile, ids: &HashSet<i32>) -> bool {
    file.fields.iter().any(|id| ids.contains(id))
}

impl Attempt<'_> {
    /// Gives a fragment a new file, in place of what its other files hold of the same columns.
    pub(super) fn add_file(&self, fragment: &mut lance::Fragment, new: &NewColumns) -> Result<()> {
        let ids = new.field_ids();
        for file in &mut fragment.files {
            let mark = |id: &i32| if ids.contains(id) { DROPPED_FIELD } else { *id };
            file.fields = file.fields.iter().map(mark).collect();
        }
        for mut file in new.file.lance.files.clone() {
            self.secure(&mut file)?;
            fragment.files.push(file);
        }
        Ok(())
    }

    /// `written` must be in the order of the fragments.
    pub(super) fn change_columns(
        &self,
        schema: &Schema,
        written: &[NewColumns],
    ) -> Result<Operation> {
        let previous = self.previous()?;
        let before = |id| previous.lance.schema.field_by_id(id);
        let ids: HashSet<_> = schema.field_ids().into_iter().collect();
        let mut fragments = Vec::clone(&previous.lance.fragments);
        let has_new_files = !written.is_empty();
        let mut written = written.iter().peekable();
        for fragment in &mut fragments {
            if let Some(new) = written.next_if(|new| new.fragment == fragment.id) {
                self.add_file(fragment, new)?;
            }
            fragment.files.retain(|file| holds_any(file, &ids));
            if fragment.files.is_empty() {
                return Err(Error::invalid(
                    "some rows would have no stored column left; give another column values first",
                ));
            }
        }

        // A racing Lance writer's rows may then lack a value that is now required.
        let preserves_nullability = schema
            .fields_pre_order()
            .all(|field| field.nullable || before(field.id).is_some_and(|old| !old.nullable));
        let schema = schema.clone();
        Ok(
            if has_new_files || ids.iter().any(|&id| before(id).is_none()) {
                Operation::Merge {
                    fragments,
                    schema,
                    preserves_nullability,
                }
            } else {
                Operation::Project {
                    schema,
                    preserves_nullability,
                }
            },
        )
    }
}
