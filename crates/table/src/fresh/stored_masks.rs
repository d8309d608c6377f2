//! The file in a generation's folder that stores the masks which the generation makes, so that a
//! new process need not compute them again.
//!
//! All numbers are little-endian. The header names the key's fields and the generation's data
//! files. Each mask is then its name and a Roaring bitmap, each after its length (4 bytes). A
//! CRC-32 of all that ends the file.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use pennon_format::mem_wal::{Generation, Listed};
use pennon_format::{Cursor, Error, Result};
use pennon_scan::{Hidden, in_parallel};
use roaring::RoaringBitmap;

use super::Fresh;
use super::layer::{Body, IN_MEMORY, Layer, Masks, Part};
use super::shadow::Shadow;
use crate::Job;

const PATH: &str = "_pennon/masks";
const MAGIC_AND_VERSION: &[u8] = b"PNMK\x01\0\0\0";

fn append_prefixed(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend(bytes);
}

fn header(layer: &Layer) -> Vec<u8> {
    let table = layer.columns.table();
    let mut header = MAGIC_AND_VERSION.to_vec();
    header.extend(
        table
            .key
            .iter()
            .flat_map(|&column| table.columns[column].id().to_le_bytes()),
    );
    layer
        .parts()
        .iter()
        .for_each(|part| append_prefixed(&mut header, part.name(table).as_bytes()));
    header
}

/// `None` if the file is missing, damaged, of another version, or about other rows.
pub(super) fn load(layer: &Layer) -> Option<Masks> {
    let Body::Generation(_, generation) = &layer.body else {
        return None;
    };
    let bytes = generation.manifest.store.read(PATH).ok()?;
    let (body, checksum) = bytes.split_last_chunk()?;
    let masks = body
        .strip_prefix(&header(layer)[..])
        .filter(|_| crc32fast::hash(body) == u32::from_le_bytes(*checksum))?;
    let mut cursor = Cursor::new(masks);
    let mut masks = Masks::default();
    while !cursor.rest().is_empty() {
        let name = str::from_utf8(cursor.prefixed(4).ok()?).ok()?;
        masks.insert(
            name.to_owned(),
            Arc::new(RoaringBitmap::deserialize_from(cursor.prefixed(4).ok()?).ok()?),
        );
    }
    Some(masks)
}

/// Stores the layer's own masks and those named in `wanted`, unless the file already has them all.
fn store(layer: &Layer, generation: &Generation, wanted: &HashSet<String>) -> Result<()> {
    let is_wanted = |name: &String| {
        wanted.contains(name)
            || (0..generation.fragments.len()).any(|part| *name == layer.own_mask_name(part))
    };
    let masks: BTreeMap<_, _> = layer
        .masks()
        .clone()
        .into_iter()
        .filter(|(name, _)| is_wanted(name))
        .collect();
    if load(layer).is_some_and(|stored| masks.keys().all(|name| stored.contains_key(name))) {
        return Ok(());
    }
    let mut out = header(layer);
    for (name, mask) in masks {
        append_prefixed(&mut out, name.as_bytes());
        out.extend((mask.serialized_size() as u32).to_le_bytes());
        mask.serialize_into(&mut out).map_err(Error::internal)?;
    }
    out.extend(crc32fast::hash(&out).to_le_bytes());
    generation.manifest.store.put_unsynced(PATH, out)
}

impl Fresh {
    /// Computes and stores every mask that the chosen generations make on stored parts.
    pub(crate) fn store_masks(&self, is_chosen: impl Fn(&Listed) -> bool, job: &Job) -> Result<()> {
        let is_chosen = |layer: &Arc<Layer>| layer.listed().is_some_and(&is_chosen);
        let narrow = |shadow: &Arc<Shadow>| Shadow {
            columns: shadow.columns.clone(),
            part: shadow.part.clone(),
            own: shadow.own.clone().filter(|(layer, _)| is_chosen(layer)),
            newer: shadow
                .newer
                .iter()
                .filter(|layer| is_chosen(layer))
                .cloned()
                .collect(),
        };
        let shadows: Vec<_> = self
            .shadows
            .iter()
            .filter(|shadow| matches!(shadow.part, Part::Stored(..)))
            .map(narrow)
            .collect();
        in_parallel(job.threads, shadows.len(), |index| {
            shadows[index].rows(&job.meter).map(drop)
        })?;
        let names = shadows
            .iter()
            .map(|shadow| shadow.part.name(self.columns.table()));
        let wanted = names.filter(|name| !name.starts_with(IN_MEMORY)).collect();
        self.layers()
            .filter(|layer| is_chosen(layer))
            .try_for_each(|layer| match &layer.body {
                Body::Generation(_, generation) => store(layer, generation, &wanted),
                Body::Log(_) => Ok(()),
            })
    }
}
