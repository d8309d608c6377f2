//! Turns the keys of newer layers into a mask on one source.

use std::sync::{Arc, LazyLock};

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use pennon_format::{Cache, Result, ZONE_ROWS};
use pennon_scan::{Hidden, Meter, Predicate, Scan, Source, Sources, locate};
use roaring::RoaringBitmap;

use super::key_set::{KeySet, Screen, hash, range};
use super::layer::{Columns, Layer, Part, read};
use crate::keys::KeyColumns;

/// By the ids of their layers. The fragments of a base mostly lack the same masks, and so share one.
static SCREENS: LazyLock<Cache<Vec<u64>, Arc<Screen>>> = LazyLock::new(|| Cache::new(64));

pub(super) struct Shadow {
    pub(super) columns: Arc<Columns>,
    pub(super) part: Part,
    /// The layer that the part belongs to, and its place there. `None` in the base.
    pub(super) own: Option<(Arc<Layer>, usize)>,
    pub(super) newer: Arc<[Arc<Layer>]>,
}

impl Hidden for Shadow {
    fn rows(&self, meter: &Arc<Meter>) -> Result<RoaringBitmap> {
        let own = self
            .own
            .as_ref()
            .map(|(layer, part)| layer.own_mask(*part, meter))
            .transpose()?;
        Ok(self
            .masks(meter)?
            .iter()
            .chain(&own)
            .fold(RoaringBitmap::new(), |hidden, mask| hidden | &**mask))
    }
}

impl Shadow {
    pub(super) fn source(self: &Arc<Self>) -> Arc<Source> {
        let may_hide = self.own.is_some() || !self.newer.is_empty() && self.columns.key.is_some();
        self.part
            .source(self.columns.table(), may_hide.then(|| self.clone() as _))
    }

    /// What each newer layer hides. One pass over the part's keys finds all that are not known yet.
    fn masks(&self, meter: &Arc<Meter>) -> Result<Vec<Arc<RoaringBitmap>>> {
        let Some(key) = &self.columns.key else {
            return Ok(Vec::new());
        };
        let name = self.part.name(self.columns.table());
        let known = self
            .columns
            .layout
            .manifest
            .store
            .map_requests(&self.newer, |layer| Ok(layer.masks().get(&name).cloned()))?;
        let lacking: Vec<_> = self
            .newer
            .iter()
            .zip(&known)
            .filter_map(|(layer, mask)| mask.is_none().then_some(layer))
            .collect();
        let mut masks: Vec<_> = known.into_iter().flatten().collect();
        if !lacking.is_empty() {
            for (layer, mask) in lacking.iter().zip(self.search(key, &lacking, meter)?) {
                masks.push(
                    layer
                        .masks()
                        .entry(name.clone())
                        .or_insert(Arc::new(mask))
                        .clone(),
                );
            }
        }
        Ok(masks)
    }

    fn search(
        &self,
        key: &KeyColumns,
        layers: &[&Arc<Layer>],
        meter: &Arc<Meter>,
    ) -> Result<Vec<RoaringBitmap>> {
        let table = self.columns.table();
        let sets: Vec<Arc<KeySet>> = self
            .columns
            .layout
            .manifest
            .store
            .map_requests(layers, |layer| layer.keys(key, meter))?;
        let source = self.part.physical(table);
        let screen = || {
            Screen::of(table, key, &sets)
                .map(|screen| (screen.heap_bytes(), screen))
                .map(|(bytes, screen)| (Arc::new(screen), bytes))
        };
        // Each layer has other layers above it, so its screen would serve it alone.
        let keys: usize = sets.iter().map(|set| set.values.num_rows()).sum();
        let is_large = source.rows() as usize > ZONE_ROWS;
        let screen = (is_large && (self.own.is_none() || keys < source.rows() as usize))
            .then(|| SCREENS.get_or_load(&layers.iter().map(|layer| layer.id).collect(), screen));
        let screen = screen.transpose()?;

        let columns = key
            .columns
            .iter()
            .copied()
            .chain([table.columns.len()])
            .collect();
        let filter = match &screen {
            Some(screen) => screen.filter.clone(),
            None if is_large => range(table, &sets)?,
            None => Predicate::default(),
        };
        let mut found = vec![Vec::new(); sets.len()];
        for batch in read(
            Scan {
                filter,
                ..Scan::new(table, &Sources::from([source]), columns)
            },
            meter,
        )? {
            let batch = batch?;
            let (keys, addresses) = batch.columns().split_at(key.columns.len());
            let (keys, addresses) = (
                key.encode(keys)?,
                addresses[0].as_primitive::<UInt64Type>().values(),
            );
            let hashes: Vec<_> = keys.iter().map(hash).collect();
            let mut suspects = vec![Vec::new(); sets.len()];
            match &screen {
                Some(screen) => hashes.iter().enumerate().for_each(|(row, &hash)| {
                    screen.sets_for(hash, sets.len(), |set| suspects[set].push(row))
                }),
                None => {
                    for (sieve, rows) in sets.iter().map(|set| set.sieve()).zip(&mut suspects) {
                        rows.extend((0..hashes.len()).filter(|&row| sieve.admits(hashes[row])));
                    }
                }
            }
            // Set by set, so that one hash table at a time stays in the cache.
            for ((set, suspects), found) in sets.iter().zip(suspects).zip(&mut found) {
                let hidden = suspects
                    .into_iter()
                    .filter(|&row| set.contains(keys.row(row), hashes[row]));
                found.extend(hidden.map(|row| locate(addresses[row]).1));
            }
        }
        Ok(found.into_iter().map(RoaringBitmap::from_iter).collect())
    }
}
