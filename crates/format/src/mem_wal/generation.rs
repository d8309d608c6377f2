//! A flushed part of a log: a dataset of one version, whose fields have the table's ids.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};

use super::layout::TOMBSTONE;
use super::{Layout, Listed, Shard, key_index};
use crate::versions::VersionFile;
use crate::{Error, Fragment, FragmentWriter, Manifest, Result, Staging, if_found, write};

pub struct Generation {
    /// Its own, by whose schema its key and its deletion flags are read.
    pub manifest: Arc<Manifest>,
    /// Its fragments, without the fields whose ids mean something else in the table.
    pub fragments: Vec<Arc<Fragment>>,
}

impl Generation {
    pub fn open(shard: &Shard, folder: &str, layout: &Layout) -> Result<Self> {
        if folder.contains('/') || folder.starts_with('.') {
            return Err(Error::damaged(format!(
                "{} lists a generation {folder}",
                shard.store.root()
            )));
        }
        let store = shard.store.child(folder);
        let manifest = if_found(VersionFile::FIRST.load(&store))?
            .map_or_else(|| Manifest::latest(&store), Ok)?;
        let mut foreign = Vec::new();
        for stored in &manifest.schema.lance.fields {
            let in_table = layout
                .manifest
                .schema
                .lance
                .fields
                .iter()
                .find(|field| field.id == stored.id);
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

    /// The position of the deletion flags in its own schema, if it has them.
    pub fn flags(&self) -> Option<usize> {
        self.manifest.schema.arrow.index_of(TOMBSTONE).ok()
    }
}

/// Its files are removed again unless `staging` keeps them.
pub struct GenerationWriter<'a> {
    staging: &'a Staging,
    layout: &'a Layout,
    fragment: FragmentWriter,
}

impl<'a> GenerationWriter<'a> {
    /// `staging` is that of the generation's folder.
    pub fn create(staging: &'a Staging, layout: &'a Layout) -> Result<Self> {
        Ok(Self {
            staging,
            layout,
            fragment: FragmentWriter::create(staging, &layout.schema, Some(&layout.manifest))?,
        })
    }

    /// Rows of the layout, whose keys ascend and never repeat.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.fragment.write(rows)
    }

    /// `keys` are those of all the rows.
    pub fn finish(self, keys: &[ArrayRef]) -> Result<Arc<Fragment>> {
        let fragment = self.fragment.finish()?;
        key_index::write(self.staging, keys)?;
        write::only_version(
            self.staging,
            &self.layout.schema,
            &fragment,
            &self.layout.manifest,
        )?;
        Ok(fragment)
    }
}

impl Listed {
    /// With a folder that no rival picks.
    pub fn new(number: u64) -> Self {
        Self {
            number,
            folder: format!("{:08x}_gen_{number}", rand::random::<u32>()),
            rows: None,
        }
    }
}
