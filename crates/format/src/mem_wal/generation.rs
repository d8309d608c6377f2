//! A flushed part of a log: a dataset of one version, whose fields have the table's ids.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};

use super::layout::TOMBSTONE;
use super::{Layout, Listed, Shard, key_index};
use crate::versions::VersionFile;
use crate::{Fragment, FragmentWriter, Manifest, Result, Staging, if_found, write};

pub struct Generation {
    /// The generation's own manifest, whose schema is used to read its key and deletion flags.
    pub manifest: Arc<Manifest>,
    /// The generation's fragments, without the fields whose ids mean something else in the table.
    pub fragments: Vec<Arc<Fragment>>,
}

impl Generation {
    /// The folder of the B-tree of its keys, whose entries are positions among its rows.
    pub const KEY_INDEX: &str = "_pk_index";

    pub fn open(shard: &Shard, folder: &str, layout: &Layout) -> Result<Self> {
        let store = shard.store.child(folder);
        let manifest = if_found(VersionFile::FIRST.load(&store))?
            .map_or_else(|| Manifest::latest(&store), Ok)?;
        let mut foreign = Vec::new();
        let by_id: HashMap<_, _> = layout
            .manifest
            .schema
            .lance
            .fields
            .iter()
            .map(|field| (field.id, field))
            .collect();
        for stored in &manifest.schema.lance.fields {
            let in_table = by_id.get(&stored.id);
            let is_same = match in_table.filter(|_| stored.name != TOMBSTONE) {
                Some(field) => layout.is_same_column(field, &stored.name, &stored.data_type())?,
                None => false,
            };
            foreign.extend((!is_same).then_some(stored));
        }
        let fragments = manifest
            .fragments
            .iter()
            .map(|fragment| fragment.without_fields(&foreign))
            .collect();
        Ok(Self {
            manifest,
            fragments,
        })
    }

    /// The position of the deletion-flag column in the generation's own schema, if there is one.
    pub fn flags(&self) -> Option<usize> {
        self.manifest.schema.arrow.index_of(TOMBSTONE).ok()
    }
}

/// Writes a generation's files, which are removed again unless `staging` is told to keep them.
pub struct GenerationWriter<'a> {
    staging: &'a Staging,
    layout: &'a Layout,
    fragment: FragmentWriter,
}

impl<'a> GenerationWriter<'a> {
    /// `staging` must be rooted at the generation's folder.
    pub fn create(staging: &'a Staging, layout: &'a Layout) -> Result<Self> {
        Ok(Self {
            staging,
            layout,
            fragment: FragmentWriter::of_version(
                staging,
                &layout.schema,
                layout.generation_version(),
            )?,
        })
    }

    /// Reserves dictionary space for all the rows that will be written, which must be one run of
    /// [`crate::split_by_dictionaries`].
    pub fn admit(&mut self, rows: &RecordBatch) -> Result<()> {
        self.fragment.admit(rows).map(drop)
    }

    /// Writes rows in the layout's schema. Their keys must be strictly ascending.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.fragment.write(rows)
    }

    /// Writes the key index and the manifest. `keys` are the key columns of all the rows written.
    pub fn finish(self, keys: &[ArrayRef]) -> Result<Arc<Fragment>> {
        let fragment = self.fragment.finish()?;
        key_index::write(self.staging, keys)?;
        write::only_version(
            self.staging,
            &self.layout.schema,
            &fragment,
            self.layout.generation_version(),
        )?;
        Ok(fragment)
    }
}

impl Listed {
    /// A new generation, with a random folder name so that competing flushes don't collide.
    pub fn new(number: u64) -> Self {
        Self {
            number,
            folder: format!("{:08x}_gen_{number}", rand::random::<u32>()),
            rows: None,
        }
    }
}
