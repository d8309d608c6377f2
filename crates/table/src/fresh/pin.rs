//! A pin is a snapshot serialized in a few bytes, from which another process rebuilds the same
//! sources in the same order.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use pennon_format::mem_wal::{Listed, Shard, Tier, Uuid};
use pennon_format::{Cursor, Error, Manifest, Result, Store, Version};

use super::Fresh;
use super::layer::{Columns, Layer};
use super::tail::{Start, Tail};
use super::view::{ShardView, assemble, open_generations, recent, remember};
use crate::Snapshot;

/// The version of the pin's encoding.
const FORMAT: u64 = 1;

fn push(pin: &mut Vec<u8>, numbers: impl IntoIterator<Item = u64>) {
    pin.extend(numbers.into_iter().flat_map(u64::to_le_bytes));
}

fn number(pin: &mut Cursor) -> Result<u64> {
    pin.uint(8)
        .map(|number| number as u64)
        .map_err(|_| Error::invalid("a snapshot's pin is cut short"))
}

fn list<T>(pin: &mut Cursor, mut item: impl FnMut(&mut Cursor) -> Result<T>) -> Result<Vec<T>> {
    (0..number(pin)?).map(|_| item(pin)).collect()
}

/// The commit time, which tells a version from one of the same number in a recreated dataset.
fn time_of(manifest: &Manifest) -> u64 {
    manifest
        .time()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_nanos() as u64
}

impl Snapshot {
    /// Serializes the snapshot. The pin names files and holds no rows, so it is valid until
    /// `vacuum` removes one of those files.
    pub fn pin(&self) -> Vec<u8> {
        let mut pin = Vec::new();
        push(
            &mut pin,
            [FORMAT, self.manifest.version(), time_of(&self.manifest)],
        );
        let shards = self.fresh.iter().flat_map(|fresh| &fresh.shards);
        for view in shards.filter(|view| view.layers().next().is_some()) {
            let (high, low) = view.shard.id.as_u64_pair();
            push(
                &mut pin,
                [
                    high,
                    low,
                    view.tail.start.next_generation,
                    view.generations.len() as u64,
                ],
            );
            for Listed { number, folder, .. } in
                view.generations.iter().filter_map(|layer| layer.listed())
            {
                push(&mut pin, [*number, folder.len() as u64]);
                pin.extend(folder.as_bytes());
            }
            push(&mut pin, [view.tail.layers.len() as u64]);
            let runs = view.tail.layers.iter().filter_map(|layer| layer.run());
            push(
                &mut pin,
                runs.flat_map(|run| [*run.positions.start(), *run.positions.end()]),
            );
        }
        pin
    }

    /// Rebuilds a snapshot from its pin, for reading only. `store` is the pinned snapshot's
    /// `manifest.store`.
    pub fn from_pin(store: &Store, bytes: &[u8]) -> Result<Arc<Self>> {
        let known = recent(store, true);
        if let Some(same) = [recent(store, false), known.clone()]
            .into_iter()
            .flatten()
            .find(|known| known.pin() == bytes)
        {
            return Ok(same);
        }
        let pin = &mut Cursor::new(bytes);
        if number(pin)? != FORMAT {
            return Err(Error::invalid(
                "a snapshot's pin comes from another release of Pennon",
            ));
        }
        let manifest = Manifest::at(store, &Version::Number(number(pin)?))?;
        if number(pin)? != time_of(&manifest) {
            return Err(Error::not_found(format!(
                "version {} of {} is not the one that was pinned",
                manifest.version(),
                store.root()
            )));
        }
        let Some(tier) = Tier::of(&manifest)?.filter(|_| !pin.rest().is_empty()) else {
            return Ok(Self::base(manifest));
        };
        let known = known.as_ref().and_then(|known| known.fresh.as_ref());
        let columns = Fresh::columns_for(known, &manifest)?;
        let known =
            known.filter(|known| Arc::ptr_eq(&known.columns, &columns) && known.tier == tier);
        let mut shards = Vec::new();
        while !pin.rest().is_empty() {
            let shard = Shard::new(
                store,
                &tier.folder,
                Uuid::from_u64_pair(number(pin)?, number(pin)?),
            );
            shards.push(read_shard(
                pin,
                &columns,
                known.and_then(|known| known.shard(&shard)),
                shard,
            )?);
        }
        let snapshot = assemble(manifest, tier, columns, shards);
        remember(store, true, &snapshot);
        Ok(snapshot)
    }
}

fn read_shard(
    pin: &mut Cursor,
    columns: &Arc<Columns>,
    known: Option<&ShardView>,
    shard: Shard,
) -> Result<ShardView> {
    let next_generation = number(pin)?;
    let listed = list(pin, |pin| {
        Ok(Listed {
            number: number(pin)?,
            folder: String::from_utf8_lossy(pin.prefixed(8)?).into_owned(),
            rows: None,
        })
    })?;
    let runs = list(pin, |pin| Ok(number(pin)?..=number(pin)?))?;
    let generations = open_generations(&shard, &listed, columns, known)?;

    let known_layers = match known.map(|known| &known.tail) {
        Some(tail)
            if tail.start.next_generation == next_generation && tail.still_stands(&shard)? =>
        {
            &tail.layers[..]
        }
        _ => &[],
    };
    let mut layers = Vec::new();
    for positions in &runs {
        if let Some(layer) = known_layers
            .iter()
            .find(|layer| layer.run().is_some_and(|run| run.positions == *positions))
        {
            layers.push(layer.clone());
            continue;
        }
        let start = Start {
            after: positions.start().saturating_sub(1),
            next_generation,
        };
        let end = start.read(
            &shard,
            &columns.layout,
            *positions.end(),
            usize::MAX,
            |run| {
                layers.push(Layer::of_run(columns, run)?);
                Ok(())
            },
        )?;
        if end < *positions.end() {
            return Err(shard.missing_entry(end + 1));
        }
    }
    let tail = Tail::of(
        &shard,
        Start {
            after: 0,
            next_generation,
        },
        runs.last().map_or(0, |run| *run.end()),
        layers,
    )?;
    Ok(ShardView {
        shard,
        manifest: Default::default(),
        is_live: true,
        generations,
        tail,
    })
}
