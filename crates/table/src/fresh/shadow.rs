//! Turns the keys of newer layers into a mask on one source.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use pennon_format::{CacheKey, Result, ZONE_ROWS};
use pennon_scan::{Hidden, Meter, Predicate, Scan, Source, Sources, locate};
use roaring::RoaringBitmap;

use super::key_set::{KeySet, Screen, hash, range};
use super::layer::{Columns, Layer, Part, read};
use crate::keys::KeyColumns;

/// The ids of a screen's layers. The base's fragments mostly lack the masks of the same layers, and
/// so share one screen.
#[derive(Hash, PartialEq, Eq)]
struct ScreenKey(Vec<u64>);

impl CacheKey for ScreenKey {
    type Value = Arc<Screen>;
}

/// Computes the hidden rows of one part: those whose keys newer layers have, and those that its own
/// layer deletes or supersedes.
pub(super) struct Shadow {
    pub(super) columns: Arc<Columns>,
    pub(super) part: Part,
    /// The layer that the part belongs to, and the part's index in it. `None` for a base fragment.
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

    /// The rows that each newer layer hides. One pass over the part's keys finds the masks of many
    /// layers.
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
        for group in self.in_groups(&lacking) {
            for (layer, mask) in group.iter().zip(self.search(key, group, meter)?) {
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

    /// Splits the layers into groups whose keys fit in the allowance together.
    fn in_groups<'a>(&self, mut layers: &'a [&'a Arc<Layer>]) -> Vec<&'a [&'a Arc<Layer>]> {
        let mut groups = Vec::new();
        while !layers.is_empty() {
            let mut bytes = 0;
            let fitting = layers.iter().take_while(|layer| {
                bytes += layer.key_bytes();
                bytes <= self.columns.allowance.bytes()
            });
            let group;
            (group, layers) = layers.split_at(fitting.count().max(1));
            groups.push(group);
        }
        groups
    }

    /// Scans the part's keys once, and returns the rows that each of the layers hides.
    fn search(
        &self,
        key: &KeyColumns,
        layers: &[&Arc<Layer>],
        meter: &Arc<Meter>,
    ) -> Result<Vec<RoaringBitmap>> {
        let table = self.columns.table();
        let store = &self.columns.layout.manifest.store;
        let sets: Vec<Arc<KeySet>> = store.map_requests(layers, |layer| layer.keys(key, meter))?;
        let source = self.part.physical(table);
        let screen = || {
            Screen::of(table, key, &sets)
                .map(|screen| (screen.heap_bytes(), screen))
                .map(|(bytes, screen)| (Arc::new(screen), bytes))
        };
        // Base fragments share a screen. A layer's screen would serve that layer alone, so it is
        // built only if the layer has more rows than there are keys to seek.
        let keys: usize = sets.iter().map(|set| set.values.num_rows()).sum();
        let is_large = source.rows() as usize > ZONE_ROWS;
        let screen =
            (is_large && (self.own.is_none() || keys < source.rows() as usize)).then(|| {
                store.cache().get_or_load(
                    ScreenKey(layers.iter().map(|layer| layer.id).collect()),
                    screen,
                )
            });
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
            let keys = key.encode(keys)?;
            let addresses = addresses[0].as_primitive::<UInt64Type>().values();
            let hashes: Vec<_> = keys.iter().map(hash).collect();
            let mut suspects = vec![Vec::new(); sets.len()];
            match &screen {
                Some(screen) => hashes.iter().enumerate().for_each(|(row, &hash)| {
                    screen.sets_for(hash, sets.len(), |set| suspects[set].push(row))
                }),
                None => {
                    for (bloom_filter, rows) in
                        sets.iter().map(|set| set.bloom_filter()).zip(&mut suspects)
                    {
                        rows.extend(
                            (0..hashes.len()).filter(|&row| bloom_filter.may_contain(hashes[row])),
                        );
                    }
                }
            }
            // Probe set by set, so that one hash table at a time stays in the CPU's cache.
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
