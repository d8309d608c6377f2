//! A generation or a run of log entries: some rows, their keys, and the masks that those are known to make.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use foldhash::HashMap;
use pennon_format::mem_wal::{Generation, Layout, Listed};
use pennon_format::{Fragment, Manifest, Result, TableSchema, unique_id};
use pennon_scan::{Hidden, Meter, Plan, Queue, Scan, Source, Sources, Worker};
use roaring::RoaringBitmap;

use super::key_set::{BYTES_PER_KEY, KeySet};
use super::stored_masks;
use super::tail::Run;
use crate::keys::KeyColumns;

/// By the [`Part::name`] of what they lie on.
pub(super) type Masks = HashMap<String, Arc<RoaringBitmap>>;

/// What the layers of one table have in common.
pub(super) struct Columns {
    pub(super) layout: Arc<Layout>,
    /// Without a key, rows only add up.
    pub(super) key: Option<KeyColumns>,
}

impl Columns {
    pub(super) fn of(manifest: &Arc<Manifest>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            layout: Layout::of(manifest)?,
            key: KeyColumns::of(&manifest.schema)?,
        }))
    }

    pub(super) fn table(&self) -> &Arc<TableSchema> {
        &self.layout.manifest.schema
    }
}

/// The rows of one source, before any mask.
#[derive(Clone)]
pub(super) enum Part {
    Stored(Arc<Fragment>),
    /// With its layer's id.
    Memory(u64, RecordBatch),
}

impl Part {
    /// The same for exactly those parts that have the same keys in the same places.
    pub(super) fn name(&self, table: &TableSchema) -> String {
        match self {
            Self::Memory(id, _) => format!("{IN_MEMORY}{id}"),
            Self::Stored(fragment) => {
                let files = table
                    .key
                    .iter()
                    .map(|&column| fragment.locate(&table.columns[column]));
                let files = files
                    .map(|file| file.map(|(file, position)| format!("{}:{position}", file.name())));
                format!(
                    "{} {}",
                    fragment.rows(),
                    files
                        .map(Option::unwrap_or_default)
                        .collect::<Vec<_>>()
                        .join(" ")
                )
            }
        }
    }

    pub(super) fn source(
        &self,
        table: &TableSchema,
        hidden: Option<Arc<dyn Hidden>>,
    ) -> Arc<Source> {
        match self {
            Self::Stored(fragment) => Source::stored(fragment.clone(), hidden),
            Self::Memory(_, rows) => {
                let columns = table
                    .columns
                    .iter()
                    .map(|column| column.id())
                    .zip(rows.columns().iter().cloned());
                Source::in_memory(rows.num_rows() as u32, columns.collect(), hidden)
            }
        }
    }

    /// Every stored row, whatever a deletion file says.
    pub(super) fn physical(&self, table: &TableSchema) -> Arc<Source> {
        match self {
            Self::Stored(fragment) => Source::stored(fragment.without_deletions(), None),
            Self::Memory(..) => self.source(table, None),
        }
    }
}

/// Starts the name of a part that means nothing to another process.
pub(super) const IN_MEMORY: char = '#';

/// Reads on the caller's thread, which may be a worker of another scan.
pub(super) fn read(scan: Scan, meter: &Arc<Meter>) -> Result<Worker> {
    Ok(Worker::new(&Queue::new(
        Arc::new(Plan::new(scan, 1, meter)?),
        meter,
    )))
}

pub(super) enum Body {
    Generation(Listed, Generation),
    Log(Run),
}

pub(super) struct Layer {
    pub(super) id: u64,
    pub(super) columns: Arc<Columns>,
    pub(super) body: Body,
    keys: Mutex<Option<Arc<KeySet>>>,
    masks: OnceLock<Mutex<Masks>>,
}

impl Layer {
    pub(super) fn new(columns: &Arc<Columns>, body: Body) -> Arc<Self> {
        Arc::new(Self {
            id: unique_id(),
            columns: columns.clone(),
            body,
            keys: Mutex::default(),
            masks: OnceLock::new(),
        })
    }

    pub(super) fn listed(&self) -> Option<&Listed> {
        if let Body::Generation(listed, _) = &self.body {
            Some(listed)
        } else {
            None
        }
    }

    pub(super) fn run(&self) -> Option<&Run> {
        if let Body::Log(run) = &self.body {
            Some(run)
        } else {
            None
        }
    }

    pub(super) fn parts(&self) -> Vec<Part> {
        match &self.body {
            Body::Generation(_, generation) => generation
                .fragments
                .iter()
                .cloned()
                .map(Part::Stored)
                .collect(),
            Body::Log(run) => vec![Part::Memory(self.id, run.rows.clone())],
        }
    }

    pub(super) fn masks(&self) -> MutexGuard<'_, Masks> {
        let masks = self
            .masks
            .get_or_init(|| Mutex::new(stored_masks::load(self).unwrap_or_default()));
        masks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those of deletions too.
    pub(super) fn keys(&self, key: &KeyColumns, meter: &Arc<Meter>) -> Result<Arc<KeySet>> {
        let mut known = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(keys) = &*known {
            return Ok(keys.clone());
        }
        let keys = match &self.body {
            Body::Log(run) => {
                KeySet::new(key, run.rows.project(&key.columns)?, run.newest_first())?
            }
            Body::Generation(..) => {
                let table = self.columns.table();
                let sources: Sources = self
                    .parts()
                    .iter()
                    .map(|part| part.physical(table))
                    .collect();
                let scan = Scan::new(table, &sources, key.columns.clone());
                let values = concat_batches(
                    &scan.output_schema(),
                    &read(scan, meter)?.collect::<Result<Vec<_>>>()?,
                )?;
                let rows = 0..values.num_rows() as u32;
                KeySet::new(key, values, rows.rev())?
            }
        };
        Ok(known.insert(Arc::new(keys)).clone())
    }

    /// The rows of one of its own parts that are deletions, or that a later row of the layer supersedes.
    pub(super) fn own_mask(&self, part: usize, meter: &Arc<Meter>) -> Result<Arc<RoaringBitmap>> {
        let name = self.own_mask_name(part);
        if let Some(mask) = self.masks().get(&name) {
            return Ok(mask.clone());
        }
        let (mut mask, mut first) = (RoaringBitmap::new(), 0);
        let mut add_deletions = |rows: &RecordBatch| {
            let flags = rows
                .columns()
                .last()
                .and_then(|flags| flags.as_boolean_opt());
            mask.extend(
                flags
                    .iter()
                    .flat_map(|flags| flags.values().set_indices_u32())
                    .map(|row| first + row),
            );
            first += rows.num_rows() as u32;
        };
        match &self.body {
            Body::Log(run) => add_deletions(&run.rows),
            // Its deletion file has the superseded rows.
            Body::Generation(_, generation) => {
                let (schema, fragment) = (
                    &generation.manifest.schema,
                    &generation.manifest.fragments[part],
                );
                let sources = Sources::from([Part::Stored(fragment.clone()).physical(schema)]);
                for rows in read(
                    Scan::new(schema, &sources, generation.flags().into_iter().collect()),
                    meter,
                )? {
                    add_deletions(&rows?);
                }
            }
        }
        if let (Body::Log(_), Some(key)) = (&self.body, &self.columns.key) {
            mask |= &self.keys(key, meter)?.superseded;
        }
        Ok(self.masks().entry(name).or_insert(Arc::new(mask)).clone())
    }

    pub(super) fn own_mask_name(&self, part: usize) -> String {
        if self.run().is_some() {
            format!("{IN_MEMORY}own {}", self.id)
        } else {
            format!("own {part}")
        }
    }

    /// Roughly what it holds in memory once its keys are read.
    pub(super) fn heap_bytes(&self) -> usize {
        match &self.body {
            Body::Log(run) => run.bytes + run.rows.num_rows() * BYTES_PER_KEY,
            Body::Generation(_, generation) => generation
                .fragments
                .iter()
                .map(|fragment| fragment.rows() as usize * BYTES_PER_KEY)
                .sum(),
        }
    }
}
