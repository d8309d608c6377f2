//! A layer is a generation or a run of log entries. It has rows, their keys, and a cache of the
//! masks that those keys make on older sources.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use foldhash::HashMap;
use pennon_format::mem_wal::{Generation, Layout, Listed};
use pennon_format::{Fragment, Manifest, Result, TableSchema, spill, unique_id};
use pennon_index::KeyIndex;
use pennon_scan::index::Indices;
use pennon_scan::{Hidden, Meter, Plan, Queue, Scan, Source, Sources, Worker};
use roaring::RoaringBitmap;

use super::allowance::{Allowance, Claim};
use super::key_set::{BYTES_PER_KEY, KeySet};
use super::stored_masks;
use super::tail::Run;
use crate::keys::KeyColumns;

/// A layer's masks, by the [`Part::name`] of the part whose rows they hide.
pub(super) type Masks = HashMap<String, Arc<RoaringBitmap>>;

/// What the layers of one table have in common.
pub(super) struct Columns {
    pub(super) layout: Arc<Layout>,
    /// `None` if the table has no key. Its tier then only appends, and no row hides another.
    pub(super) key: Option<KeyColumns>,
    pub(super) allowance: Allowance,
}

impl Columns {
    pub(super) fn of(manifest: &Arc<Manifest>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            layout: Layout::of(manifest)?,
            key: KeyColumns::of(&manifest.schema)?,
            // A snapshot that did not fit in the cache would be read anew for every query.
            allowance: Allowance::new(manifest.store.resources().full_cache_bytes() / 2),
        }))
    }

    pub(super) fn table(&self) -> &Arc<TableSchema> {
        &self.layout.manifest.schema
    }
}

/// The rows of one source, before any mask.
#[derive(Clone)]
pub(super) enum Part {
    /// A fragment, with the indices that may cover it.
    Stored(Arc<Fragment>, Option<Arc<dyn Indices>>),
    /// A run's rows, with the id of its layer.
    Memory(u64, RecordBatch),
}

impl Part {
    /// A name that two parts share only if they have the same keys at the same positions, so that a
    /// mask on one also fits the other.
    pub(super) fn name(&self, table: &TableSchema) -> String {
        match self {
            Self::Memory(id, _) => format!("{IN_MEMORY}{id}"),
            Self::Stored(fragment, _) => {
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
            Self::Stored(fragment, indices) => {
                Source::indexed(fragment.clone(), hidden, indices.clone())
            }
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

    /// A source of every stored row, including those that a deletion file lists.
    pub(super) fn physical(&self, table: &TableSchema) -> Arc<Source> {
        match self {
            Self::Stored(fragment, indices) => {
                Source::indexed(fragment.without_deletions(), None, indices.clone())
            }
            Self::Memory(..) => self.source(table, None),
        }
    }
}

/// The prefix of names that are valid only in this process, whose masks must not be stored.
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
    /// The allowance that a run's rows take, if they fitted in it.
    _claim: Option<Claim>,
    /// The layer's keys, cached only if they fit in the allowance.
    keys: Mutex<Option<(Arc<KeySet>, Claim)>>,
    masks: OnceLock<Mutex<Masks>>,
}

impl Layer {
    pub(super) fn of_generation(
        columns: &Arc<Columns>,
        listed: Listed,
        generation: Generation,
    ) -> Arc<Self> {
        Self::new(columns, Body::Generation(listed, generation), None)
    }

    pub(super) fn of_run(columns: &Arc<Columns>, mut run: Run) -> Result<Arc<Self>> {
        /// A smaller run is not worth a file. Small runs are joined, so there are few.
        const LEAST_SPILLED_BYTES: usize = 256 << 10;
        let claim = columns.allowance.claim(run.bytes);
        if claim.is_none() && run.bytes >= LEAST_SPILLED_BYTES {
            run.rows = spill(std::slice::from_ref(&run.rows))?
                .pop()
                .unwrap_or(run.rows);
        }
        Ok(Self::new(columns, Body::Log(run), claim))
    }

    fn new(columns: &Arc<Columns>, body: Body, claim: Option<Claim>) -> Arc<Self> {
        Arc::new(Self {
            id: unique_id(),
            columns: columns.clone(),
            body,
            _claim: claim,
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
            Body::Generation(_, generation) => {
                let index = KeyIndex::of(generation, &self.columns.layout.manifest);
                let part = |fragment: &Arc<_>| Part::Stored(Arc::clone(fragment), index.clone());
                generation.fragments.iter().map(part).collect()
            }
            Body::Log(run) => vec![Part::Memory(self.id, run.rows.clone())],
        }
    }

    /// The masks known so far. A generation's stored masks are loaded on first use.
    pub(super) fn masks(&self) -> MutexGuard<'_, Masks> {
        let masks = self
            .masks
            .get_or_init(|| Mutex::new(stored_masks::load(self).unwrap_or_default()));
        masks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The layer's keys, including those of deletions.
    pub(super) fn keys(&self, key: &KeyColumns, meter: &Arc<Meter>) -> Result<Arc<KeySet>> {
        let mut known = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((keys, _)) = &*known {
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
        let keys = Arc::new(keys);
        *known = self
            .columns
            .allowance
            .claim(keys.heap_bytes())
            .map(|claim| (keys.clone(), claim));
        Ok(keys)
    }

    /// The rows of one of the layer's own parts that are deletions, or that a later row of the
    /// layer supersedes.
    pub(super) fn own_mask(&self, part: usize, meter: &Arc<Meter>) -> Result<Arc<RoaringBitmap>> {
        let name = self.own_mask_name(part);
        if let Some(mask) = self.masks().get(&name) {
            return Ok(mask.clone());
        }
        let mut mask = RoaringBitmap::new();
        let mut first = 0;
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
            // A generation's superseded rows are already in its deletion file.
            Body::Generation(_, generation) => {
                let schema = &generation.manifest.schema;
                let fragment = &generation.manifest.fragments[part];
                let sources = Sources::from([Source::stored(fragment.without_deletions(), None)]);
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

    /// Roughly the bytes that the layer's keys take in memory.
    pub(super) fn key_bytes(&self) -> usize {
        let rows = match &self.body {
            Body::Log(run) => run.rows.num_rows(),
            Body::Generation(_, generation) => generation
                .fragments
                .iter()
                .map(|part| part.rows() as usize)
                .sum(),
        };
        rows * BYTES_PER_KEY
    }

    /// Roughly the bytes that the layer would hold in memory if the allowance were unlimited.
    pub(super) fn wanted_bytes(&self) -> usize {
        self.run().map_or(0, |run| run.bytes) + self.key_bytes()
    }
}
